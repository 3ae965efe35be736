//! Encodings.

/// A file's text. Names and comments come in any encoding, and only the ASCII matters.
pub(crate) fn decode_text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(strip_bom(bytes))
}

pub(crate) fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// A colour channel from 0 to 1 as a byte.
pub(crate) fn to_unorm8(channel: f64) -> u8 {
    (channel * 255.0).round() as u8
}
