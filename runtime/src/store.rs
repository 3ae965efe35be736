//! The store: this machine's lasting copy of a session. `docs/keeping.md` describes it for users, and
//! `docs/formats.md` specifies its files.

mod bundles;
mod flush;
mod folder;
mod host_record;
mod journal;
mod keyring_file;
mod recovery;
mod session_store;
mod writer;

pub(crate) use bundles::restore_bundles;
pub(crate) use folder::SessionFolder;
pub(crate) use host_record::HostRecord;
pub(crate) use keyring_file::KeyringFile;
pub(crate) use session_store::{OpenedStore, SessionStore};
