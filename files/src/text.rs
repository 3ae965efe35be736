//! Reads text as editors and shells save it. Notepad may add a byte-order mark, and Windows
//! PowerShell's `>` writes UTF-16.

use crate::FileError;
use std::{borrow::Cow, fs, io, path::Path};

/// Decodes UTF-8, or the UTF-16 that a byte-order mark announces, and strips the mark. What is
/// malformed becomes U+FFFD. Line ends stay as they are.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Reads a text file as [`decode_text`] does, but refuses one that is malformed.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let failed = FileError::of("read", path);
    let bytes = fs::read(path).map_err(&failed)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let why = "it is no text in UTF-8 or UTF-16; check the file's name, or save it as UTF-8";
        return Err(failed(io::Error::new(io::ErrorKind::InvalidData, why)));
    }
    Ok(text.into_owned())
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
            assert_eq!(decode_text(bytes), TEXT);
        }
    }

    #[test]
    fn another_encoding_is_refused_with_a_remedy() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("settings.toml");
        for bytes in [&b"Zo\xeb"[..], b"\xff\xfe\x00\xd8"] {
            fs::write(&path, bytes).unwrap();
            assert!(read_text(&path).unwrap_err().to_string().ends_with("save it as UTF-8"));
        }
    }
}
