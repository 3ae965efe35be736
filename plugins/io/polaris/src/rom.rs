//! Reads and checks tool definition (`.rom`) files, which describe the markers of passive tools.

use madake_module::Result;
use std::{fs::File, io::Read, path::Path};

/// The size in bytes of the virtual SROM in which a device stores a tool definition.
const SROM_SIZE: usize = 1024;
const CHECKSUM_END: usize = 6;

pub(crate) struct ToolDefinition {
    /// The tool's name, which is the stem of the file's name.
    pub(crate) name: String,
    pub(crate) bytes: [u8; SROM_SIZE],
}

impl ToolDefinition {
    /// Reads each file. Fails if two files would give their tools the same name.
    pub(crate) fn read_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<Self>> {
        let mut roms = Vec::<Self>::new();
        for path in paths {
            let rom = Self::read(path.as_ref())?;
            if roms.iter().any(|other| other.name == rom.name) {
                return Err(format!("two .rom files are named {:?}; rename one", rom.name).into());
            }
            roms.push(rom);
        }
        Ok(roms)
    }

    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let shown = path.display();
        File::open(path)
            .and_then(|file| file.take(SROM_SIZE as u64 + 1).read_to_end(&mut bytes))
            .map_err(|why| format!("cannot read {shown}: {why}"))?;
        let bytes = Self::check(&bytes).map_err(|fault| format!("{shown} {fault}"))?;
        Ok(Self { name: path.file_stem().unwrap_or_default().to_string_lossy().into(), bytes })
    }

    /// Checks a file's signature and checksum, and returns its bytes padded to [`SROM_SIZE`]. The
    /// text of an error is meant to follow the file's name.
    fn check(bytes: &[u8]) -> Result<[u8; SROM_SIZE], &'static str> {
        if !bytes.starts_with(b"NDI\0") || !(CHECKSUM_END..=SROM_SIZE).contains(&bytes.len()) {
            return Err("is no tool definition; give the .rom file that came with the tool");
        }
        if bytes[4..CHECKSUM_END] != checksum(&bytes[CHECKSUM_END..]) {
            return Err("is damaged: its checksum is wrong; copy it again");
        }
        Ok(std::array::from_fn(|nth| bytes.get(nth).copied().unwrap_or(0)))
    }
}

fn checksum(body: &[u8]) -> [u8; 2] {
    body.iter().fold(0_u16, |sum, byte| sum.wrapping_add((*byte).into())).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(body: &[u8]) -> Vec<u8> {
        [&b"NDI\0"[..], &checksum(body), body].concat()
    }

    #[test]
    fn a_damaged_definition_is_refused_or_stored_whole() {
        let fullest = file(&[7; SROM_SIZE - CHECKSUM_END]);
        assert!(ToolDefinition::check(&file(&[7; SROM_SIZE - CHECKSUM_END + 1])).is_err());
        madake_fuzz::bytes(&[file(b"markers"), fullest], 2000, |bytes| {
            let mended = file(bytes.get(CHECKSUM_END..).unwrap_or_default());
            for bytes in [bytes, mended.as_slice()] {
                assert!(
                    ToolDefinition::check(bytes)
                        .ok()
                        .is_none_or(|stored| stored.starts_with(bytes))
                );
            }
            ToolDefinition::check(bytes).is_ok()
        });
    }
}
