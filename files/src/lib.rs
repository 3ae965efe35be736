//! Safe access to local files, for the program and the standard modules. Every call may block on
//! the disk.
//!
//! - Writes are atomic: a file is replaced whole or not at all.
//! - Call [`FileKind::check`] before writing to a path that a user has named, so that only a file
//!   of the same type is ever overwritten.
//! - A file that holds a session's contents is readable by its owner only.
//! - [`sweep`] deletes the temporary files that a killed process has left behind.
//! - [`read_text`] and [`decode_text`] take text as editors and shells save it.

mod atomic_write;
mod error;
mod kinds;
mod locks;
mod names;
mod open;
mod permissions;
mod platform;
mod temporary;
mod text;

pub use atomic_write::{
    create_private_file, create_unsynced_private_file, rename_over, replace_file, write_file,
    write_private_file,
};
pub use error::FileError;
pub use kinds::{FileKind, keep_under_numbered_name};
pub use locks::{is_locked, lock, try_lock};
pub use open::open_private_file;
pub use permissions::{ReadPermission, keep_private, let_everyone_read};
pub use temporary::{ScratchFolder, sweep};
pub use text::{decode_text, read_text};
