//! Where the tests find their inputs.

use std::path::Path;

/// The root folder of this repository.
pub(crate) const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A file of the outside data that `MADAKE_TEST_DATA` names.
pub(crate) fn data(path: &str) -> String {
    let folder = std::env::var("MADAKE_TEST_DATA").expect("set MADAKE_TEST_DATA");
    Path::new(&folder).canonicalize().unwrap().join(path).to_str().unwrap().to_owned()
}
