//! Builds the bundles that tests use, both valid and deliberately broken.

use super::modules::{describe_probe, prebuilt, probe_library};
use super::{FinishedCommand, User};
use madake_registry::{Content, Draft, read_project};
use madake_signing::Library;
use std::io::{Cursor, Read, Write};
use std::process::Command;

impl User {
    /// Packs `examples/drone` and signs it, as `drone.bar`.
    pub(crate) fn make_drone(&self) {
        std::fs::copy(prebuilt("drone"), self.path("drone.bar")).unwrap();
        self.succeed(&["sign", "drone.bar"]);
    }

    /// Packs and signs a module with no code, and returns its file's name: the last segment of
    /// `name`, plus `.bar`. `rest` is appended to the module's `madake.toml`.
    pub(crate) fn make_data(&self, name: &str, version: &str, rest: &str) -> String {
        let short = name.rsplit('/').next().unwrap();
        let (project, file) = (
            format!("[module]\nname = '{name}'\nversion = '{version}'\n{rest}"),
            format!("{short}.bar"),
        );
        self.write(&format!("{short}/madake.toml"), project);
        self.succeed(&["pack", short, "-o", &file]);
        self.succeed(&["sign", &file]);
        file
    }

    /// Makes a module with [`Self::make_data`], and publishes it to the folder `registry`.
    pub(crate) fn release(&self, name: &str, version: &str, rest: &str) {
        self.succeed(&["publish", &self.make_data(name, version, rest), "--to", "registry"]);
    }

    /// Packs `session.bar`, which depends on the modules and version ranges in `needs`, from
    /// `registry`. Signs the bundle if packing succeeds, and returns the outcome of `madake pack`.
    pub(crate) fn try_session(&self, registry: &str, needs: &[(&str, &str)]) -> FinishedCommand {
        let head = "[module]\nname = 'ward/session'\nversion = '1.0.0'\n[[objects]]\nname = 'cube'\nmodule = 'madake/rigid'";
        self.write("session/madake.toml", format!("{head}\n{}", dependency_table(registry, needs)));
        let packed = self.run(&["pack", "session", "-o", "session.bar"]);
        if packed.code == Some(0) {
            self.succeed(&["sign", "session.bar"]);
        }
        packed
    }

    /// The `acme` modules that `session.bar` pins, each as `NAME/VERSION`.
    pub(crate) fn pins(&self) -> Vec<String> {
        let report = self.report(&["inspect", "session.bar"]);
        let pins = report["manifest"]["pins"].as_object().unwrap().values();
        let tail = |url: &str| url.split_once("/acme/").unwrap().1.replace(".bar", "");
        pins.map(|pin| tail(pin["url"].as_str().unwrap())).collect()
    }

    /// Writes and signs `NAME.bar`, the module `test/NAME` with `code` as its library, and returns
    /// the bundle's bytes. `rest` is appended to the module's `madake.toml`.
    pub(crate) fn make_module(
        &self,
        name: &str,
        rest: &str,
        library: Library,
        code: &[u8],
    ) -> Vec<u8> {
        let project = format!("[module]\nname = 'test/{name}'\nversion = '1.0.0'\n{rest}");
        let (mut draft, file) =
            (Draft::new(read_project(&project).unwrap().0), format!("{name}.bar"));
        draft.add_library(library, Content::Bytes(code.into())).unwrap();
        draft.write(&self.path(&file), None).unwrap();
        self.succeed(&["sign", &file]);
        std::fs::read(self.path(&file)).unwrap()
    }

    pub(crate) fn make_probe(&self, name: &str, rest: &str) -> Vec<u8> {
        self.make_module(name, rest, describe_probe(), probe_library())
    }

    /// Compiles a native library that creates the file `sprung` as soon as it is loaded. Its entry
    /// point declares a module interface version that does not exist yet.
    pub(crate) fn compile_marker_library(&self) -> Vec<u8> {
        let marker = self.path("sprung");
        let source = format!(
            "#include <stdio.h>\nconst unsigned madake_entry_probe[8] = {{99}};\n\
             __attribute__((constructor)) static void spring(void) {{ fclose(fopen({marker:?}, \"w\")); }}\n"
        );
        self.write("tripwire.c", source);
        let mut compiler = Command::new("cc");
        compiler
            .args(["-shared", "-fPIC", "-o"])
            .args([self.path("tripwire.so"), self.path("tripwire.c")]);
        assert!(compiler.status().unwrap().success());
        std::fs::read(self.path("tripwire.so")).unwrap()
    }
}

/// The `[dependencies]` table of a `madake.toml`, for these modules and version ranges in
/// `registry`.
pub(crate) fn dependency_table(registry: &str, needs: &[(&str, &str)]) -> String {
    let line = |(name, range): &(&str, &str)| {
        format!("'{name}' = {{ version = '{range}', registry = '{registry}' }}\n")
    };
    format!("[dependencies]\n{}", needs.iter().map(line).collect::<String>())
}

/// Incompressible pseudo-random bytes, the same on every run.
pub(crate) fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// Copies a bundle to a valid zip archive, applying `edit` to each entry whose name starts with
/// `entry`.
pub(crate) fn rezip(bundle: &[u8], entry: &str, edit: impl Fn(&mut Vec<u8>)) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bundle)).unwrap();
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let (mut file, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        let name = file.name().unwrap().into_owned();
        if name.starts_with(entry) {
            edit(&mut bytes);
        }
        writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(&bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
