//! Text and colour conversions that the parsers share.

/// Decodes a file as UTF-8, without its byte order mark. Invalid bytes are replaced: names and
/// comments come in any encoding, and only the ASCII syntax matters.
pub(crate) fn decode_text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(strip_bom(bytes))
}

pub(crate) fn strip_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Converts a colour channel in the range 0 to 1 to a byte. Values outside the range saturate.
pub(crate) fn to_unorm8(channel: f64) -> u8 {
    (channel * 255.0).round() as u8
}
