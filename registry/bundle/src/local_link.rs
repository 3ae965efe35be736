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
        let (path, fragment) = split_fragment(text);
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

/// Splits a typed path from the fragment that follows its extension. Any other `#` is part of a name.
fn split_fragment(text: &str) -> (&str, &str) {
    match text.to_ascii_lowercase().find(".bar#") {
        Some(start) => (&text[..start + ".bar".len()], &text[start + ".bar#".len()..]),
        None => (text, ""),
    }
}

/// The path that a `file:` URL names. `Url::to_file_path` alone would also accept
/// `http://localhost/…`.
pub fn local_path(url: &Url) -> Option<PathBuf> {
    url.to_file_path().ok().filter(|_| url.scheme() == "file")
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_signing::Digest;

    #[test]
    fn a_fragment_is_read_after_an_upper_case_extension_and_after_a_hash_in_a_name() {
        let folder = tempfile::tempdir().unwrap();
        let digest = Digest::of(b"");
        for name in ["jaw.bar", "SKULL.BAR", "case #2.bar"] {
            let file = folder.path().join(name);
            std::fs::write(&file, b"").unwrap();
            let bare = Link::typed(&file.to_string_lossy()).unwrap();
            let link = Link::typed(&format!("{}#digest={digest}", file.display())).unwrap();
            assert_eq!((link.url, link.digest), (bare.url, Some(digest)), "{name}");
        }
    }
}
