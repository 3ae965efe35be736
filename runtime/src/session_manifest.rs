//! What makes a bundle a session, for programs that pack one themselves.

use crate::home::Home;
use anyhow::Result;
use madake_contents::ENVIRONMENT;
use madake_registry::Draft;
use madake_signing::{Dependency, Manifest};
use url::Url;

/// How the description of a saved session begins.
pub(crate) const SAVED_SESSION_PREFIX: &str = "A saved session of ";

/// Whether a manifest was written by saving a running session.
pub fn is_saved_session(manifest: &Manifest) -> bool {
    manifest.module.description.starts_with(SAVED_SESSION_PREFIX)
}

/// Makes a manifest depend on `madake/environment`, as every session does.
pub fn make_session(manifest: &mut Manifest) -> Result<()> {
    let revision = Dependency { version: "1".parse()?, ..Dependency::default() };
    manifest.dependencies.entry(ENVIRONMENT.parse()?).or_insert(revision);
    Ok(())
}

/// Pins a session's modules to the newest versions that fit. Relative URLs start from `base`.
pub fn pin_modules(session: &mut Draft, base: &Url, home: &Home) -> Result<()> {
    Ok(home.resolve(None, &home.trust()?, |resolver| resolver.pin(session, base))?)
}
