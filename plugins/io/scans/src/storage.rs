//! Where the files of a scan are.

use madake_module::Result;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

const BUFFER_BYTES: usize = 1 << 16;

/// What the paths of a scan's source refer to.
pub enum Storage<'a> {
    /// This machine's files and folders.
    Disk,
    /// These files, as a web page has them.
    Memory(BTreeMap<&'a Path, &'a [u8]>),
}

pub(crate) trait OpenFile: BufRead + Seek {}

impl<T: BufRead + Seek> OpenFile for T {}

impl<'a> Storage<'a> {
    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        matches!(self, Self::Disk) && path.is_dir()
    }

    pub(crate) fn open(&self, path: &Path) -> Result<Box<dyn OpenFile + 'a>> {
        Ok(match self {
            // Opening a pipe would wait for ever.
            Self::Disk if !path.metadata()?.is_file() => {
                return Err("it is no ordinary file".into());
            }
            Self::Disk => Box::new(BufReader::with_capacity(BUFFER_BYTES, File::open(path)?)),
            Self::Memory(files) => {
                Box::new(Cursor::new(*files.get(path).ok_or("there is no such file")?))
            }
        })
    }
}
