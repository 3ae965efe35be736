//! Links to the files of this machine.

use crate::link::{Link, LinkError, strip_desktop_scheme};
use std::path::PathBuf;
use url::Url;

impl Link {
    /// Parses what the local user typed, which may be a link or the path of a file.
    pub fn typed(text: &str) -> Result<Self, LinkError> {
        // A desktop's file manager passes a file as a `file:` URL.
        let file = Url::parse(text).ok().as_ref().and_then(local_path);
        if strip_desktop_scheme(text).is_some() || file.is_none() && text.contains("://") {
            return text.parse();
        }
        let (path, fragment) =
            text.split_once('#').filter(|(path, _)| path.ends_with(".bar")).unwrap_or((text, ""));
        let file = file.unwrap_or(path.into()).canonicalize().ok().filter(|file| file.is_file());
        let url = file.and_then(|file| Url::from_file_path(file).ok());
        let missing = || {
            let name = text.split('#').next().unwrap_or_default();
            // The text may be a URL without its scheme, so anything like `user:password@` is
            // hidden.
            let after_login = name.rsplit_once('@').filter(|(login, _)| login.contains(':'));
            LinkError::NoSuchFile(after_login.map_or(name, |(_, rest)| rest).into())
        };
        Self::to(url.ok_or_else(missing)?).with_fragment(fragment)
    }
}

/// The path that a `file:` URL names. `Url::to_file_path` alone would also accept
/// `http://localhost/…`.
pub fn local_path(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}
