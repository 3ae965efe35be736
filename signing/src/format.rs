//! Version numbers of file formats. A file's `format` is checked before the rest is parsed, because
//! a newer format may hold anything.

use serde::de::DeserializeOwned;

/// The error for a file whose format is newer than this release reads. Its text is meant to follow
/// "it has".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("format {found}, and this Madake reads format {ours}; upgrade Madake")]
pub struct NewerFormat {
    found: u32,
    ours: u32,
}

/// Why a file does not have the supported format.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// The file was written by a newer release.
    #[error("it has {0}")]
    NewerFormat(NewerFormat),
    /// The file does not parse, for the given one-line reason.
    #[error("{0}")]
    Malformed(String),
}

/// The version of a file format that this release reads and writes.
#[derive(Clone, Copy)]
pub struct Format {
    /// The version number, counted from 1.
    pub number: u32,
    is_optional: bool,
}

impl Format {
    /// A format whose files must state their version, as files that programs write do.
    pub const fn required(number: u32) -> Self {
        Self { number, is_optional: false }
    }

    /// A format whose files may omit their version, which then means 1. Use this for files that
    /// people write.
    pub const fn optional(number: u32) -> Self {
        Self { number, is_optional: true }
    }

    /// Checks the version `found` in a file, and fails unless it is the supported version.
    pub fn check(self, found: Option<u32>) -> Result<(), FormatError> {
        let ours = self.number;
        match found.or(self.is_optional.then_some(1)) {
            Some(found) if found == ours => Ok(()),
            Some(found) if found > ours => {
                Err(FormatError::NewerFormat(NewerFormat { found, ours }))
            }
            _ => Err(FormatError::Malformed(format!("its `format` must be {ours}"))),
        }
    }

    /// Checks the `format` of a TOML document, and then parses all of it.
    pub fn parse<T: DeserializeOwned>(self, text: &str) -> Result<T, FormatError> {
        #[derive(serde::Deserialize)]
        struct FormatField {
            format: Option<u32>,
        }
        self.check(parse_toml::<FormatField>(text)?.format)?;
        parse_toml(text)
    }
}

fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, FormatError> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        FormatError::Malformed(format!("line {line}: {}", error.message()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_supported_version_passes_and_only_optional_formats_may_omit_it() {
        let allowed = |format: Format| {
            [None, Some(0), Some(1), Some(2)].map(|found| format.check(found).is_ok())
        };
        assert_eq!(allowed(Format::required(1)), [false, false, true, false]);
        assert_eq!(allowed(Format::optional(1)), [true, false, true, false]);
    }
}
