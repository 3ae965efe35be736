//! The names of Madake's temporary files.

/// The start of the name of every temporary file and folder. Nothing else is ever swept.
pub(crate) const TEMPORARY_PREFIX: &str = ".tmp-madake-";
/// The file in a temporary folder that is locked in its place, where a folder cannot be.
pub(crate) const FOLDER_LOCK: &str = ".lock";
