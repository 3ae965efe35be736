//! The reasons for which a file is refused as a bundle.

use madake_signing::{ManifestError, NewerFormat};
use std::io;

/// Why a file could not be opened as an intact bundle.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is HTML, as a captive portal or an error page would send.
    #[error(
        "it is a web page and not a bundle; check the link, and whether the network wants you to sign in first"
    )]
    WebPage,
    /// The file is not a zip, or has no manifest.
    #[error("it is not a bundle; check the link, or make one with `madake pack`")]
    NotABundle,
    /// The file is sealed, and the key is missing or wrong, or the file is truncated.
    #[error(
        "it is private, and the link's key is missing or wrong, or the file is cut; copy the link again, whole, and put it in quotes. If it is whole, it has been replaced, as when the owner dismisses somebody; ask for the new one"
    )]
    Sealed,
    /// The file was sealed in a newer format than this release reads.
    #[error("its seal has {0}")]
    NewerFormat(NewerFormat),
    /// The bundle's contents do not match its manifest.
    #[error("it was altered or damaged ({0}); get a fresh copy from its author")]
    Altered(String),
    /// The bundle exceeds the size limit that the text names.
    #[error("it is over the limit of {0}; its author must make it smaller")]
    TooLarge(&'static str),
    /// The bundle's manifest is invalid, or in a newer format.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
}
