//! Bundles that the participant makes in the user's name.

use crate::home::Home;
use anyhow::{Context, Result};
use madake_registry::{Draft, Fetched, SessionKey};
use madake_signing::{Manifest, ModuleName};

pub(crate) fn login_name() -> String {
    whoami::username().unwrap_or_else(|_| "someone".into())
}

/// An empty bundle in the user's name, for files that have no manifest of their own.
pub fn draft_titled(title: &str) -> Draft {
    let name = ModuleName::nearest(&login_name(), title);
    Draft::new(Manifest::new(name, semver::Version::new(1, 0, 0)))
}

/// The key of `[metadata]` that has the name by which others see a bundle's maker in a session.
const AUTHOR: &str = "author";

pub(crate) fn set_author(draft: &mut Draft, name: Option<&str>) {
    draft.manifest.metadata.extend(name.map(|name| (AUTHOR.into(), name.into())));
}

pub(crate) fn author_of(manifest: &Manifest) -> Option<&str> {
    manifest.metadata.get(AUTHOR)?.as_str()
}

/// Signs a bundle with the user's key, and puts it in the cache, sealed with `key` if there is one.
pub(crate) fn pack(draft: &Draft, home: &Home, key: Option<SessionKey>) -> Result<Fetched> {
    let cache = home.cache_for(key);
    let bundle = cache.pack(draft, &home.key()?)?;
    let path = cache.path(bundle.signed().digest());
    let url =
        url::Url::from_file_path(&path).ok().context("the cache's folder must be absolute")?;
    Ok(Fetched::at(url, bundle))
}
