//! What makes a bundle a session.

use madake_signing::Manifest;

/// The standard module on which every session depends.
pub const ENVIRONMENT: &str = "madake/environment";

/// Whether a manifest describes a session, and not a module.
pub fn is_session(manifest: &Manifest) -> bool {
    let needs_environment = manifest.dependencies.keys().any(|name| name.as_str() == ENVIRONMENT);
    manifest.world.is_some()
        || !manifest.objects.is_empty()
        || needs_environment && manifest.module.offers.is_empty()
}
