//! Reads and writes local files, for the program and the standard modules alike.
//!
//! - A file is replaced whole or not at all.
//! - Before writing to a path that a user has named, [`FileKind::check`] it: only a file of the same
//!   kind is ever replaced.
//! - What holds a session's contents is written for its owner alone.
//! - What a killed process leaves half written is [swept](sweep).

mod atomic_write;
mod error;
mod kinds;
mod open;
mod permissions;
mod temporary;

pub use atomic_write::{create_private_file, replace_file, write_file, write_private_file};
pub use error::FileError;
pub use kinds::{FileKind, keep_under_numbered_name};
pub use open::{lock, open_private_file, read_text};
pub use permissions::{Readers, keep_private, let_everyone_read};
pub use temporary::{ScratchFolder, sweep};
