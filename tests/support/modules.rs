//! Real libraries in a kernel inside this process.

use madake_kernel::Report;
use madake_kernel_native::{Candidate, NativeKernel, Plan, TARGET};
use madake_module::kernel::ABI_VERSION;
use madake_registry::Bundle;
use madake_signing::{Decision, Digest, Library, Manifest, Signed, TrustStore};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Packs a folder of this repository as its author would, and returns the unsigned bundle.
pub(crate) fn pack(folder: &str, options: &[&str]) -> PathBuf {
    let bundle =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{folder}-{}.bar", options.len()));
    let mut command = Command::new(env!("CARGO_BIN_EXE_madake"));
    command
        .args(["pack", "--debug", folder, "-o"])
        .arg(&bundle)
        .args(options)
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    bundle
}

/// The library of `tests/probe`.
pub(crate) fn probe_library() -> &'static [u8] {
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let bundle = Bundle::open(&pack("tests/probe", &[]), None).unwrap();
        bundle.read(&bundle.signed().manifest().libraries[0].file).unwrap()
    });
    &LIBRARY
}

pub(crate) fn describe_probe() -> Library {
    let [target, entry, file] = [TARGET, "madake_entry_probe", "probe.so"].map(String::from);
    Library { target, abi: ABI_VERSION, glibc: None, entry, file }
}

/// Copies of the probe under any names, all trusted.
pub(crate) struct Probes {
    folder: tempfile::TempDir,
    library: Digest,
    candidates: Vec<(String, Digest, Candidate)>,
}

impl Probes {
    /// Each module is listed with its dependencies, which must come before it.
    pub(crate) fn new(modules: &[(&str, &[&str])]) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let library = Digest::of(probe_library());
        std::fs::write(Candidate::library_path(folder.path(), library), probe_library()).unwrap();
        let mut probes = Self { folder, library, candidates: Vec::new() };
        modules.iter().for_each(|(name, dependencies)| probes.add(name, dependencies));
        probes
    }

    fn add(&mut self, name: &str, dependencies: &[&str]) {
        let mut manifest =
            Manifest::new(format!("test/{name}").parse().unwrap(), semver::Version::new(1, 0, 0));
        manifest.files.insert(describe_probe().file, self.library);
        manifest.libraries.push(describe_probe());
        let (signed, mut trust) =
            (Signed::check(&manifest.to_bytes().unwrap(), &[]).unwrap(), TrustStore::default());
        trust.assume_digest(signed.digest());
        let Ok(Decision::Trusted(approved)) = trust.decide(&signed) else {
            panic!("it is trusted")
        };
        let dependencies = dependencies.iter().map(|name| self.find(name).1).collect();
        let candidate = Candidate::new(approved, dependencies, self.folder.path()).unwrap();
        self.candidates.push((name.into(), signed.digest(), candidate));
    }

    fn find(&self, name: &str) -> &(String, Digest, Candidate) {
        self.candidates.iter().find(|(known, ..)| known == name).unwrap()
    }

    pub(crate) fn plan(&self, name: &str) -> Plan {
        let all: Vec<_> = self.candidates.iter().map(|(.., candidate)| candidate.clone()).collect();
        Plan::new(&self.find(name).2, &all).unwrap()
    }

    /// Figure 2 of Watsen and Zyda's Bamboo paper.
    pub(crate) fn of_the_paper() -> Self {
        Self::new(&[
            ("m1", &[]),
            ("m2", &[]),
            ("m3", &["m1", "m2"]),
            ("m4", &["m3"]),
            ("m5", &["m3"]),
        ])
    }
}

/// A kernel that tells `hear` of each module that starts or stops.
pub(crate) fn kernel(hear: impl Fn(String) + 'static) -> NativeKernel {
    let observer = move |name: &str, report: Report<'_>| {
        let name = name.trim_start_matches("test/");
        hear(match report {
            Report::Loaded => format!("+{name}"),
            Report::Unloaded => format!("-{name}"),
            Report::DependencyFailed(_) => format!("{name} is stranded"),
            Report::Failed(why) => format!("{name} failed: {why}"),
            Report::Log(_, text) => format!("{name} {text}"),
        });
    };
    NativeKernel::new(Default::default(), observer).unwrap()
}
