//! Reads text as editors and shells save it. Notepad may add a byte-order mark, and Windows
//! PowerShell's `>` writes UTF-16.

use crate::FileError;
use std::{fs, io, path::Path};

/// Decodes UTF-8, or the UTF-16 that a byte-order mark announces, and strips the mark. `None` if
/// `bytes` are neither. Line ends stay as they are.
///
/// UTF-16 may end in half a code unit, which is left out, so a line may be cut at its `\n` byte.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).ok()?,
    };
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

fn decode_utf16(bytes: &[u8], to_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, _) = bytes.as_chunks::<2>();
    let units = pairs.iter().copied().map(to_unit);
    char::decode_utf16(units).map(Result::ok).collect()
}

/// Reads a text file, and decodes it as [`decode_text`] does.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let failed = FileError::of("read", path);
    let bytes = fs::read(path).map_err(&failed)?;
    decode_text(&bytes).ok_or_else(|| {
        let why = "it is no text in UTF-8 or UTF-16; check the file's name, or save it as UTF-8";
        failed(io::Error::new(io::ErrorKind::InvalidData, why))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "Zoë 顎 🦷\r\n";

    #[test]
    fn text_reads_alike_however_it_was_saved() {
        let marked = format!("\u{feff}{TEXT}");
        let little = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        let big = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_be_bytes));
        for bytes in [TEXT.as_bytes(), marked.as_bytes(), little.as_slice(), big.as_slice()] {
            assert_eq!(decode_text(bytes).as_deref(), Some(TEXT));
        }
        assert_eq!(decode_text(b"\xff\xfea\0\n").as_deref(), Some("a"));
    }

    #[test]
    fn another_encoding_is_refused_with_a_remedy() {
        assert_eq!(decode_text(b"\xff\xfe\x00\xd8"), None);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("settings.toml");
        fs::write(&path, b"Zo\xeb").unwrap();
        assert!(read_text(&path).unwrap_err().to_string().ends_with("save it as UTF-8"));
    }
}
