//! Where the tests find their inputs.

use std::path::Path;

/// The root folder of this repository.
pub(crate) const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A file of the outside data that `MADAKE_TEST_DATA` names.
pub(crate) fn data(path: &str) -> String {
    let folder = std::env::var("MADAKE_TEST_DATA").expect("set MADAKE_TEST_DATA");
    Path::new(&folder).canonicalize().unwrap().join(path).to_str().unwrap().to_owned()
}

/// The package whose name ends so, in the folder that `MADAKE_TEST_PACKAGES` names.
pub(crate) fn package(ending: &str) -> String {
    let folder = std::env::var("MADAKE_TEST_PACKAGES").expect("set MADAKE_TEST_PACKAGES");
    let entries = Path::new(&folder).canonicalize().unwrap().read_dir().unwrap();
    let mut paths = entries.map(|entry| entry.unwrap().path().display().to_string());
    paths.find(|path| path.ends_with(ending)).expect("run packaging/build")
}
