//! Bundles that the program makes in the user's name.

use crate::runtime::Shared;
use anyhow::Context;
use madake_registry::{Draft, Fetched};
use madake_signing::{Manifest, ModuleName};

pub(crate) fn login() -> String {
    whoami::username().unwrap_or_else(|_| "someone".into())
}

/// An empty bundle in the user's name, for files that have no manifest of their own.
pub(crate) fn titled(title: &str) -> Draft {
    Draft::new(Manifest::new(ModuleName::nearest(&login(), title), semver::Version::new(1, 0, 0)))
}

/// Signs a bundle with the user's key, into the cache.
pub(crate) fn pack(shared: &Shared, draft: &Draft) -> anyhow::Result<Fetched> {
    let (home, cache) = (&shared.loader.home, shared.loader.home.cache_for(shared.loader.key));
    let bundle = cache.pack(draft, &home.key()?)?;
    let path = cache.path(bundle.signed().digest());
    let url =
        url::Url::from_file_path(&path).ok().context("the cache's folder must be absolute")?;
    Ok(Fetched::at(url, bundle))
}
