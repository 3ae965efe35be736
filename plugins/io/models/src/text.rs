//! Reads text and numbers as exporters write them.

use crate::errors::{ends_early, not_a_number};
use madake_files::decode_text;
use madake_module::Result;
use std::borrow::Cow;

/// Removes the byte order mark from a file that may go on in binary. UTF-16, which can only be text,
/// becomes UTF-8.
pub(crate) fn without_bom(bytes: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(bytes) {
        None => bytes.into(),
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => bytes[length..].into(),
        Some(_) => decode_text(bytes).into_owned().into_bytes().into(),
    }
}

/// Parses a number. It may have a decimal comma, or be a NaN or an infinity as C libraries print
/// them, such as `-1.#IND` and `nan(ind)`.
pub(crate) fn parse_number(word: &str) -> Option<f64> {
    if let Ok(number) = word.parse() {
        return Some(number);
    }
    let word = word.trim_end_matches(',').replace(',', ".");
    let unsigned = word.trim_start_matches(['-', '+']);
    if unsigned.starts_with("1.#") || unsigned.starts_with("nan(") {
        return Some(f64::NAN);
    }
    word.parse().ok()
}

/// A position in a file that may mix lines of text with binary data.
#[derive(Clone, Copy)]
pub(crate) struct ByteCursor<'a> {
    pub(crate) rest: &'a [u8],
}

impl<'a> ByteCursor<'a> {
    /// Reads a line and its end, which is LF, CR, or an LF after one or two CRs. None at the end of the file.
    pub(crate) fn line(&mut self) -> Option<&'a [u8]> {
        if self.rest.is_empty() {
            return None;
        }
        let length = self.rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let (line, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        let after_lf = rest.strip_prefix(b"\r\n").or(rest.strip_prefix(b"\r\r\n"));
        self.rest = after_lf.or(rest.get(1..)).unwrap_or_default();
        Some(line)
    }

    /// Reads the next word, and not the white space after it. None at the end of the file.
    pub(crate) fn word(&mut self) -> Option<&'a [u8]> {
        let text = self.rest.trim_ascii_start();
        let length = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
        let (word, rest) = text.split_at(length);
        self.rest = rest;
        (!word.is_empty()).then_some(word)
    }

    /// Reads the next word as a number, and skips any comments before it.
    pub(crate) fn number(&mut self) -> Result<f64> {
        let mut word = self.word().ok_or_else(ends_early)?;
        while word.starts_with(b"#") || word == b"comment" {
            self.line();
            word = self.word().ok_or_else(ends_early)?;
        }
        let number = std::str::from_utf8(word).ok().and_then(parse_number);
        number.ok_or_else(|| not_a_number(&String::from_utf8_lossy(word)))
    }

    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(ends_early)
    }
}

/// Splits text at each LF, CR LF or CR.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}
