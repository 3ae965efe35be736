//! Golden-file checks, which keep an encoding the same as in released versions.
//!
//! A golden file (`*.pinned`) has one line for each sample: its name, a space, and its bytes in
//! hexadecimal. The order of the lines does not matter.

use serde::Serialize;
use std::fmt::Display;

/// Checks that the named samples are exactly those in the golden file at `path`, which is relative
/// to the crate under test.
///
/// The file is never written, so a failing check cannot pass by being run again. To add a sample,
/// copy its line from the panic message.
///
/// # Panics
///
/// If there are no samples, if the file is missing or empty, if a sample has changed or gone, or if
/// the file lacks a sample.
#[track_caller]
pub fn pin(path: &str, samples: impl IntoIterator<Item = (impl Display, Vec<u8>)>) {
    let to_line = |(name, bytes)| format!("{name} {}", hex::encode(bytes));
    let lines = Vec::from_iter(samples.into_iter().map(to_line));
    assert!(!lines.is_empty(), "there are no samples to compare with {path}");
    let current = lines.join("\n");

    let recorded = match std::fs::read_to_string(path) {
        Ok(recorded) => recorded,
        Err(why) => panic!("cannot read {path}: {why}. If it is new, save this there:\n{current}"),
    };
    assert!(!recorded.trim().is_empty(), "{path} is empty. The samples are:\n{current}");
    for recorded_line in recorded.lines() {
        assert!(
            lines.iter().any(|line| line == recorded_line),
            "released programs rely on\n{recorded_line}\nbut now:\n{current}"
        );
    }
    for line in &lines {
        assert!(
            recorded.lines().any(|recorded_line| recorded_line == line),
            "{path} lacks a sample. Check this line, and add it:\n{line}"
        );
    }
}

/// Serialises each sample with postcard, and checks the bytes as [`pin`] does.
#[track_caller]
pub fn pin_serialised(path: &str, samples: &[(&str, impl Serialize)]) {
    let encode = |value| postcard::to_stdvec(value).expect("a sample serialises");
    pin(path, samples.iter().map(|(name, value)| (name, encode(value))));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks `samples` against a temporary golden file that holds `recorded`.
    fn check(recorded: &str, samples: &[(&str, u8)]) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, recorded).unwrap();
        pin_serialised(file.path().to_str().unwrap(), samples);
    }

    #[test]
    fn the_recorded_samples_pass_in_any_order() {
        check("ping 01\npong 02\n", &[("pong", 2), ("ping", 1)]);
    }

    #[test]
    fn a_missing_file_fails_every_time_and_is_not_created() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new.pinned");
        for _ in 0..2 {
            let run = || pin(path.to_str().unwrap(), [("ping", vec![1])]);
            let message = std::panic::catch_unwind(run).unwrap_err().downcast::<String>().unwrap();
            assert!(message.starts_with("cannot read") && message.ends_with("\nping 01"));
        }
        assert!(!path.exists());
    }

    #[test]
    #[should_panic = "is empty"]
    fn an_empty_file_fails() {
        check("", &[("ping", 1)]);
    }

    #[test]
    #[should_panic = "there are no samples"]
    fn an_empty_list_of_samples_fails() {
        check("ping 01\n", &[]);
    }

    #[test]
    #[should_panic = "there are no samples"]
    fn an_empty_list_of_samples_does_not_match_an_empty_file() {
        check("", &[]);
    }

    #[test]
    #[should_panic = "lacks a sample. Check this line, and add it:\npong 02"]
    fn a_sample_that_the_file_lacks_fails() {
        check("ping 01\n", &[("ping", 1), ("pong", 2)]);
    }

    #[test]
    #[should_panic = "released programs rely on\nping 01"]
    fn a_changed_sample_fails() {
        check("ping 01\n", &[("ping", 3)]);
    }

    #[test]
    #[should_panic = "released programs rely on\npong 02"]
    fn a_removed_sample_fails() {
        check("ping 01\npong 02\n", &[("ping", 1)]);
    }
}
