//! Bytes that a release has put on record.

use serde::Serialize;
use std::fmt::Display;

/// Compares named samples with their record, in a file of the crate that is being tested. A file that
/// is not there yet is written, for committing.
///
/// # Panics
///
/// If a recorded sample is not among these, or there was no record.
pub fn pin(path: &str, samples: impl IntoIterator<Item = (impl Display, Vec<u8>)>) {
    let lines = samples.into_iter().map(|(name, bytes)| format!("{name} {}\n", hex::encode(bytes)));
    let text = String::from_iter(lines);
    let Ok(recorded) = std::fs::read_to_string(path) else {
        std::fs::write(path, text).expect("the crate's folder is writable");
        panic!("{path} is new: read it, and commit it");
    };
    for line in recorded.lines() {
        assert!(
            text.lines().any(|it| it == line),
            "released programs rely on\n{line}\nbut now:\n{text}"
        );
    }
}

/// Likewise, for values that go by postcard.
pub fn pin_serialised(path: &str, samples: &[(&str, impl Serialize)]) {
    let encode = |value| postcard::to_stdvec(value).expect("a sample serialises");
    pin(path, samples.iter().map(|(name, value)| (name, encode(value))));
}
