//! The files that define passive tools.

use madake_module::Result;
use std::{fs::File, io::Read, path::Path};

/// What a device stores for a tool.
const SIZE: usize = 1024;
const CHECKSUM_END: usize = 6;

pub(crate) struct Rom {
    /// The file's stem.
    pub(crate) name: String,
    pub(crate) bytes: [u8; SIZE],
}

impl Rom {
    /// Each gets a name of its own.
    pub(crate) fn read_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Vec<Self>> {
        let mut roms = Vec::<Self>::new();
        for path in paths {
            let rom = Self::read(path.as_ref())?;
            if roms.iter().any(|it| it.name == rom.name) {
                return Err(format!("two .rom files are named {:?}; rename one", rom.name).into());
            }
            roms.push(rom);
        }
        Ok(roms)
    }

    fn read(path: &Path) -> Result<Self> {
        let (mut bytes, shown) = (Vec::new(), path.display());
        File::open(path)
            .and_then(|file| file.take(SIZE as u64 + 1).read_to_end(&mut bytes))
            .map_err(|why| format!("cannot read {shown}: {why}"))?;
        if !bytes.starts_with(b"NDI\0") || !(CHECKSUM_END..=SIZE).contains(&bytes.len()) {
            return Err(format!(
                "{shown} is no tool definition; give the .rom file that came with the tool"
            )
            .into());
        }
        let sum =
            bytes[CHECKSUM_END..].iter().fold(0_u16, |sum, byte| sum.wrapping_add((*byte).into()));
        if bytes[4..CHECKSUM_END] != sum.to_le_bytes() {
            return Err(format!("{shown} is damaged: its checksum is wrong; copy it again").into());
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Self { name, bytes: std::array::from_fn(|nth| bytes.get(nth).copied().unwrap_or(0)) })
    }
}
