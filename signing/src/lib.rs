//! Manifests, keys, signatures and the trust decision that approves a bundle for loading. Nothing
//! here touches the network.
//!
//! A [`SignedManifest`] goes into [`TrustStore::decide`]. Only that call, or the user's consent through
//! [`Question::approve`], yields an [`Approved`], and the kernel loads nothing else. `approval.rs`
//! lists the steps of the decision.

mod approval;
mod date;
mod digest;
mod format;
mod grant;
mod key;
mod manifest;
mod name;
mod revocation;
mod signed_manifest;
mod statement;
mod store;

pub use approval::{Approved, Decision, Question, Refusal, UntrustedReason};
pub use date::Date;
pub use digest::Digest;
pub use format::{Format, FormatError, NewerFormat};
pub use grant::{Grant, GrantTerms};
pub use key::{KeyError, PublicKey, Purpose, Signature, SigningKey};
pub use manifest::{
    Contents, Dependency, Library, ListedObject, Manifest, ManifestError, Metadata, ModuleHeader,
    Pin, Pins, Tier, World,
};
pub use name::{ModuleName, NameError, Scope};
pub use revocation::{ListedRevocation, Revocable, Revocation, RevocationList};
pub use signed_manifest::SignedManifest;
pub use statement::{Document, Statement, StatementError};
pub use store::{FollowedList, StoreError, Trust, TrustFile, TrustStore};
