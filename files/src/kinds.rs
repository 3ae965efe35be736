//! Overwrite protection for paths that a user names: only a file of the same kind is replaced.

use crate::FileError;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{ffi::OsString, fs};

/// A file type that a command writes, with a test that recognises an existing file of that type.
#[derive(Clone, Copy)]
pub struct FileKind {
    /// The type's name in messages, such as `PNG picture`.
    pub name: &'static str,
    /// Tests, by its contents, whether the file at a path is of this type.
    pub matches: fn(&Path) -> bool,
}

impl FileKind {
    /// PNG pictures, such as screenshots.
    pub const PNG: Self =
        Self { name: "PNG picture", matches: |path| Self::starts_with(path, b"\x89PNG\r\n\x1a\n") };

    /// Whether the file at `path` begins with the magic bytes `signature`.
    pub fn starts_with(path: &Path, signature: &[u8]) -> bool {
        let mut start = vec![0; signature.len()];
        let read = fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == signature
    }

    /// Fails if writing a file of this type to `path` would overwrite a non-empty file of another
    /// type.
    pub fn check(self, path: &Path) -> Result<(), FileError> {
        let has_contents = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
        if has_contents && !(self.matches)(path) {
            let why = format!("it is no {}; choose another name, or delete it first", self.name);
            return Err(FileError::of("replace", path)(io::Error::other(why)));
        }
        Ok(())
    }
}

/// Rotates a file: renames `poses.csv` to the first free name of `poses-1.csv`, `poses-2.csv` and
/// so on, and returns the new path. Returns `None` if `path` is not a regular file, or is an empty
/// one, which is deleted.
pub fn keep_under_numbered_name(path: &Path) -> Result<Option<PathBuf>, FileError> {
    let failed = FileError::of("rename", path);
    let Some(old) = path.metadata().ok().filter(fs::Metadata::is_file) else { return Ok(None) };
    let path = if path.is_symlink() { path.canonicalize().map_err(&failed)? } else { path.into() };
    if old.len() == 0 {
        return fs::remove_file(path).map(|()| None).map_err(failed);
    }
    let mut number = 1_u64;
    loop {
        let mut name = OsString::from(path.file_stem().unwrap_or_default());
        name.push(format!("-{number}"));
        let numbered =
            path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default());
        // Creating the numbered file before the rename keeps another process from choosing the same
        // name.
        match fs::File::create_new(&numbered).map(drop) {
            Ok(()) => return fs::rename(&path, &numbered).map(|()| Some(numbered)).map_err(failed),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(failed(error)),
        }
    }
}
