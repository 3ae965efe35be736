//! Reads the parts of a 3MF file, which is a zip archive.

use crate::decompression::DecompressionBudget;
use crate::errors::damaged;
use crate::xml::{XmlEvent, XmlReader};
use madake_files::decode_text;
use madake_module::Result;
use std::collections::HashMap;
use std::io::Cursor;
use zip::ZipArchive;

pub(super) struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// Each entry's index, by its [`part_name`].
    entries: HashMap<String, usize>,
}

/// The form in which part names compare: unescaped, in lowercase and without a leading slash.
pub(super) fn part_name(path: &str) -> String {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    path.trim_start_matches('/').to_lowercase()
}

impl<'a> Package<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let mut entries = HashMap::new();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(damaged)?;
            entries.insert(part_name(&String::from_utf8_lossy(entry.name_raw())), index);
        }
        Ok(Self { archive, entries })
    }

    pub(super) fn read(&mut self, path: &str, budget: &mut DecompressionBudget) -> Result<Vec<u8>> {
        let index = self.entries.get(&part_name(path));
        let index = index.ok_or_else(|| damaged(format!("it lacks the part {path:?}")))?;
        budget.read_to_end(self.archive.by_index(*index).map_err(damaged)?)
    }

    /// The path of the root model part, as the package's relationships give it.
    pub(super) fn root_part(&mut self, budget: &mut DecompressionBudget) -> Result<String> {
        let bytes = self.read("_rels/.rels", budget)?;
        let text = decode_text(&bytes);
        let mut reader = XmlReader::new(text.as_bytes());
        while let Some(event) = reader.next()? {
            if let XmlEvent::Start(tag) = event
                && tag.text("Type").is_some_and(|kind| kind.ends_with("/3dmodel"))
                && let Some(target) = tag.text("Target")
            {
                return Ok(target.into());
            }
        }
        Err(damaged("it names no model part"))
    }
}
