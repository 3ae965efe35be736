//! A bundle's files.

use madake_bundle::Bundle;
use madake_module::{Error, abi::RArc};
use madake_world::bundles::{Archive, Digest, Files};

/// The files of the bundle with this digest, as modules read them. A standard module has no `bundle`.
pub fn archive_of(digest: Digest, bundle: Option<Bundle>) -> Archive {
    let paths = bundle.iter().flat_map(|bundle| bundle.signed().manifest().files.keys());
    Archive {
        digest,
        paths: RArc::new(paths.map(|path| path.as_str().into()).collect()),
        files: Files::new(move |path| {
            bundle.as_ref().ok_or("it has no files")?.read(path).map_err(Error::new)
        }),
    }
}
