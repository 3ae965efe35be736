//! The service `registries/1`, which lists what a registry offers. A browser lacks it.

use abi_stable::StableAbi;
use madake_module::abi::{RStr, RString, RVec};
use madake_module::{Reply, interface};
use serde::Serialize;

/// The newest version of an object module in a registry. The registry's own word is all that stands behind
/// this, and trust is decided when the bundle is loaded.
#[repr(C)]
#[derive(Clone, Debug, Serialize, StableAbi)]
pub struct OfferedObject {
    /// The module's name, as `owner/name`.
    pub name: RString,
    /// Its version.
    pub version: RString,
    /// Its description, with no control characters.
    pub description: RString,
    /// The fingerprints of its signers.
    pub signers: RVec<RString>,
    /// Whether it has a sandboxed form, which runs in browsers and on every system.
    pub portable: bool,
    /// The link by which it is added.
    pub url: RString,
}

interface! {
    /// Reads the registries that the local user names.
    pub struct Registries = "registries/1";
    pub trait RegistriesProvider {
        /// Lists the object modules of the registry at this URL or in this folder, by name.
        fn list_objects(&mut self, address: RStr<'_>, reply: Reply<RVec<OfferedObject>>) -> Result<()>;
    }
}
