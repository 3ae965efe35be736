//! Manifests, keys, signatures and the trust decision. Nothing here touches the network.
//!
//! A [`Signed`] manifest goes into [`TrustStore::decide`]. Only that, or the user's answer to its
//! [`Question`], yields an [`Approved`] one, and the kernel loads nothing else.

mod decision;
mod digest;
mod format;
mod grant;
mod key;
mod manifest;
mod name;
mod revocation;
mod signed;
mod statement;
mod store;
mod time;

pub use decision::{Approved, Decision, Doubt, Question, Refusal};
pub use digest::Digest;
pub use format::{Format, FormatError, Newer};
pub use grant::{Grant, Terms};
pub use key::{KeyError, PublicKey, Purpose, Signature, SigningKey};
pub use manifest::{
    About, Contents, Dependency, Library, ListedObject, Manifest, ManifestError, Metadata, Pin,
    Pins, Tier, World,
};
pub use name::{ModuleName, NameError, Scope};
pub use revocation::{ListedRevocation, Revocable, Revocation, RevocationList};
pub use signed::Signed;
pub use statement::{Document, Statement, StatementError};
pub use store::{Followed, StoreError, Stored, Trust, TrustStore};
pub use time::Date;
