//! Modules that cargo has built along with the tests: as bundles, and in a kernel inside this process.

use madake_embed::shared_library;
use madake_kernel::Report;
use madake_kernel_native::{Candidate, NativeKernel, Plan, TARGET};
use madake_module::kernel::ABI_VERSION;
use madake_registry::{Content, Draft};
use madake_runtime::standard::{self, EmbeddedModule};
use madake_signing::{Decision, Digest, Library, Manifest, SignedManifest, TrustStore};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

macro_rules! embed {
    ($folder:literal, $crate_name:ident) => {
        EmbeddedModule::new(
            include_str!(concat!("../../", $folder, "/", stringify!($crate_name), "/madake.toml")),
            shared_library!($crate_name),
        )
    };
}

static TEST_MODULES: &[EmbeddedModule] = &[
    embed!("examples", acuity),
    embed!("examples", breath),
    embed!("examples", drone),
    embed!("examples", handball),
    embed!("examples", lung),
    embed!("tests", alarm),
    embed!("tests", counter),
    embed!("tests", probe),
    embed!("tests", rti),
    embed!("tests", ticker),
];

pub(crate) fn embedded(crate_name: &str) -> &'static EmbeddedModule {
    let mut all = TEST_MODULES.iter().chain(madake_standard::MODULES);
    all.find(|module| module.crate_name == crate_name).unwrap()
}

/// The path of the unsigned bundle of an example or a test module.
pub(crate) fn prebuilt(crate_name: &str) -> PathBuf {
    let (manifest, _) = standard::describe(embedded(crate_name));
    prebuilt_as(crate_name, manifest.module.name.as_str())
}

/// The path of the unsigned bundle of any module of this workspace, under `name`. It is written once in
/// a run, so that no test replaces a file that another has open.
pub(crate) fn prebuilt_as(crate_name: &str, name: &str) -> PathBuf {
    static WRITTEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("prebuilt/{name}.bar"));
    let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    if !written.contains(&path) {
        draft_of(crate_name, name).write(&path, None).unwrap();
        written.insert(path.clone());
    }
    path
}

fn draft_of(crate_name: &str, name: &str) -> Draft {
    let module = embedded(crate_name);
    let (mut manifest, library) = standard::describe(module);
    manifest.module.name = name.parse().unwrap();
    let mut draft = Draft::new(manifest);
    draft.add_library(library, Content::Bytes(module.library.into())).unwrap();
    let sounds =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("examples/{crate_name}/sounds"));
    for file in sounds.read_dir().into_iter().flatten().flatten() {
        let name = format!("sounds/{}", file.file_name().display());
        draft.add_file(&name, Content::Bytes(std::fs::read(file.path()).unwrap())).unwrap();
    }
    draft
}

/// The library of `tests/probe`.
pub(crate) fn probe_library() -> &'static [u8] {
    embedded("probe").library
}

/// The manifest's entry for [`probe_library`].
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
        for (name, dependencies) in modules {
            probes.add(name, dependencies);
        }
        probes
    }

    fn add(&mut self, name: &str, dependencies: &[&str]) {
        let mut manifest =
            Manifest::new(format!("test/{name}").parse().unwrap(), semver::Version::new(1, 0, 0));
        manifest.files.insert(describe_probe().file, self.library);
        manifest.libraries.push(describe_probe());
        let signed = SignedManifest::check(&manifest.to_bytes().unwrap(), &[]).unwrap();
        let mut trust = TrustStore::default();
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

    /// The dependency graph in figure 2 of Watsen and Zyda's Bamboo paper.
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

/// A kernel that passes `hear` a line for each module that starts, stops, fails or logs.
pub(crate) fn kernel(hear: impl Fn(String) + 'static) -> NativeKernel {
    let observer = move |name: &str, report: Report<'_>| {
        let name = name.trim_start_matches("test/");
        hear(match report {
            Report::Loaded => format!("+{name}"),
            Report::Unloaded => format!("-{name}"),
            Report::DependencyFailed(_) => format!("{name} lost a dependency"),
            Report::Failed(why) => format!("{name} failed: {why}"),
            Report::Log(_, text) => format!("{name} {text}"),
        });
    };
    NativeKernel::new(Default::default(), observer).unwrap()
}
