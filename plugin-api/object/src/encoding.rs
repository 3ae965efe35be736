//! A compact encoding for messages and saved states, for authors who want none of their own.

use serde::{Deserialize, Serialize};

/// Encodes a value in [postcard](https://postcard.jamesmunns.com/wire-format). A value that postcard cannot
/// encode, such as one with `#[serde(flatten)]`, gives no bytes.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap_or_default()
}

/// Decodes what [`encode`] has made. Bytes that follow the value are ignored, so a later version of a module
/// may append fields.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}
