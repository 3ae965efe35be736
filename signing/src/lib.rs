//! Manifests, keys, signatures and the trust decision. Nothing here touches the network.
//!
//! A [`Signed`] manifest goes into [`TrustStore::decide`]. Only that, or the user's answer to its
//! [`Question`], yields an [`Approved`] one, and the kernel loads nothing else.

mod decision;
mod digest;
mod files;
mod key;
mod manifest;
mod name;
mod store;

pub use decision::{Approved, Decision, Question, Refusal, Signed};
pub use digest::Digest;
pub use files::{FileError, parse_toml, read_text, replace_file};
pub use key::{KeyError, PublicKey, Signature, SigningKey};
pub use manifest::{
    About, Contents, Dependency, Library, ListedObject, Manifest, ManifestError, Tier,
};
pub use name::{ModuleName, NameError, Scope};
pub use store::{StoreError, Trust, TrustStore};
