//! The files among which DICOM images are looked for: those of folders, of a zip, or of a list.

use crate::storage::{OpenFile, Storage};
use madake_kit::has_extension;
use madake_module::{Error, Result, abi::RString};
use std::io::Read;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;
use zip::ZipArchive;

const MAX_FILES: usize = 100_000;
/// A zip's entry is read up to this length, which the largest scan does not reach.
const MAX_ENTRY_BYTES: u64 = 1 << 32;

pub(super) struct FileSet<'a> {
    storage: &'a Storage<'a>,
    /// The files' paths in the storage, or in the zip.
    paths: Vec<PathBuf>,
    zip: Option<ZipArchive<Box<dyn OpenFile + 'a>>>,
    /// The folder or the zip, if the user has named one.
    root: Option<PathBuf>,
}

fn describe_zip_error(error: zip::result::ZipError) -> Error {
    format!("the zip cannot be read ({error}); unpack it, and give its folder").into()
}

impl<'a> FileSet<'a> {
    pub(super) fn of(storage: &'a Storage, paths: &[RString]) -> Result<Self> {
        let mut set = Self { storage, paths: Vec::new(), zip: None, root: None };
        for text in paths {
            let path = Path::new(text.as_str());
            if storage.is_folder(path) {
                set.root = Some(path.into());
                let files = WalkDir::new(path).sort_by_file_name().into_iter().flatten();
                let files = files.map(walkdir::DirEntry::into_path).filter(|path| path.is_file());
                set.paths.extend(files.take(MAX_FILES + 1));
            } else if paths.len() == 1 && has_extension(text, &[".zip"]) {
                let mut zip = ZipArchive::new(storage.open(path)?).map_err(describe_zip_error)?;
                for index in 0..zip.len().min(MAX_FILES + 1) {
                    set.paths.push(
                        zip.by_index_raw(index)
                            .map_err(describe_zip_error)?
                            .mangled_name()
                            .map_err(describe_zip_error)?,
                    );
                }
                set.zip = Some(zip);
                set.root = Some(path.into());
            } else {
                storage.open(path)?;
                set.paths.push(path.into());
            }
        }
        if set.paths.len() > MAX_FILES {
            return Err(
                format!("it has over {MAX_FILES} files; give the folder of one study").into()
            );
        }
        Ok(set)
    }

    pub(super) fn len(&self) -> usize {
        self.paths.len()
    }

    /// Whether the user has named a folder or a zip.
    pub(super) fn is_collection(&self) -> bool {
        self.root.is_some()
    }

    /// A file's path within the folder or the zip, for a message.
    pub(super) fn name(&self, file: usize) -> String {
        let path = &self.paths[file];
        let within = self.root.as_ref().and_then(|root| path.strip_prefix(root).ok());
        format!("{:?}", within.unwrap_or(path))
    }

    /// Whether two files are in the same folder.
    pub(super) fn are_neighbours(&self, one: usize, other: usize) -> bool {
        self.paths[one].parent() == self.paths[other].parent()
    }

    pub(super) fn open(&mut self, file: usize) -> Result<Box<dyn Read + '_>> {
        let name = self.name(file);
        Ok(match &mut self.zip {
            Some(zip) => {
                Box::new(zip.by_index(file).map_err(describe_zip_error)?.take(MAX_ENTRY_BYTES))
            }
            None => self.storage.open(&self.paths[file]).map_err(|why| format!("{name}: {why}"))?,
        })
    }
}
