//! The rule for a path that a user names: only a file of the same kind is replaced.

use crate::FileError;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{ffi::OsString, fs};

/// A kind of file that a command writes.
#[derive(Clone, Copy)]
pub struct FileKind {
    /// What users call it, such as `PNG picture`.
    pub name: &'static str,
    /// Whether the file at a path is one, by its contents.
    pub matches: fn(&Path) -> bool,
}

impl FileKind {
    /// What a screenshot is.
    pub const PNG: Self =
        Self { name: "PNG picture", matches: |path| Self::starts_with(path, b"\x89PNG\r\n\x1a\n") };

    /// Whether the file at `path` begins with these bytes.
    pub fn starts_with(path: &Path, signature: &[u8]) -> bool {
        let mut start = vec![0; signature.len()];
        let read = fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start == signature
    }

    /// Fails if writing a file of this kind to `path` would destroy a file of another.
    pub fn check(self, path: &Path) -> Result<(), FileError> {
        let has_contents = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
        if has_contents && !(self.matches)(path) {
            let why = format!("it is no {}; choose another name, or delete it first", self.name);
            return Err(FileError::of("replace", path)(io::Error::other(why)));
        }
        Ok(())
    }
}

/// Moves `poses.csv` to the first of `poses-1.csv`, `poses-2.csv` and so on that is free, and returns
/// that. None if there is no ordinary file at `path`, or nothing in it.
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
        // Creating it first keeps another run from choosing the same name.
        match fs::File::create_new(&numbered) {
            Ok(_) => return fs::rename(&path, &numbered).map(|()| Some(numbered)).map_err(failed),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            Err(error) => return Err(failed(error)),
        }
    }
}
