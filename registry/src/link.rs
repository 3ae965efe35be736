//! `http(s)://HOST/PATH.bar#digest=…&key=…&via=…`. The fragment never reaches a server.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use madake_signing::Digest;
use std::{fmt, path::Path, str::FromStr};
use url::Url;

/// Why text is no link. It never repeats the text, which may hold a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// It does not parse as a URL.
    #[error("the link is malformed ({0}); copy it again, whole")]
    Malformed(url::ParseError),
    /// It has a scheme that we do not fetch.
    #[error("a link starts with http:// or https://, and this one with {0}:")]
    Scheme(String),
    /// Part of its fragment is cut or garbled.
    #[error(
        "the link's {0} is cut short or garbled; copy the link again, whole, and put it in quotes"
    )]
    Fragment(&'static str),
    /// It is no URL, and no file either.
    #[error("there is no file {0:?}, and a link would start with http:// or https://")]
    NoSuchFile(String),
}

/// The secret of a private session. It has no `Display` or `Debug`, so that it stays out of logs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionKey(pub [u8; 32]);

/// Where a bundle is, and what its link says about it.
#[derive(Clone, PartialEq, Eq)]
pub struct Link {
    /// With no fragment. A local file has a `file:` URL.
    pub url: Url,
    /// The bundle that must be found there.
    pub digest: Option<Digest>,
    /// Makes the session private.
    pub key: Option<SessionKey>,
    /// Participants or relays.
    pub via: Vec<String>,
}

impl Link {
    /// A link that says nothing but where the bundle is.
    pub fn to(url: Url) -> Self {
        Self { url, digest: None, key: None, via: Vec::new() }
    }

    /// What the local user typed: a link, or the path of a file.
    pub fn typed(text: &str) -> Result<Self, LinkError> {
        if text.contains("://") {
            return text.parse();
        }
        let path = Path::new(text).canonicalize().ok().filter(|path| path.is_file());
        let url = path.and_then(|path| Url::from_file_path(path).ok());
        url.map(Self::to).ok_or_else(|| LinkError::NoSuchFile(text.split('#').take(1).collect()))
    }
}

/// Only `http` and `https` links parse, so that a peer cannot name a local file.
impl FromStr for Link {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let mut url =
            Url::parse(text.trim().trim_start_matches("madake:")).map_err(LinkError::Malformed)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(LinkError::Scheme(url.scheme().into()));
        }
        let fragment = url.fragment().unwrap_or_default().to_owned();
        url.set_fragment(None);
        let mut link = Self::to(url);
        for (name, value) in url::form_urlencoded::parse(fragment.as_bytes()) {
            match name.as_ref() {
                "digest" => {
                    link.digest = Some(value.parse().or(Err(LinkError::Fragment("digest")))?)
                }
                "key" => {
                    let bytes =
                        BASE64.decode(value.as_ref()).ok().and_then(|it| it.try_into().ok());
                    link.key = Some(SessionKey(bytes.ok_or(LinkError::Fragment("key"))?));
                }
                "via" => {
                    link.via.extend(value.split(',').filter(|it| !it.is_empty()).map(String::from))
                }
                // A later release may say more.
                _ => {}
            }
        }
        Ok(link)
    }
}

/// The whole link, key included.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.digest.map(|digest| format!("digest={digest}")),
            self.key.map(|key| format!("key={}", BASE64.encode(key.0))),
            (!self.via.is_empty()).then(|| format!("via={}", self.via.join(","))),
        ];
        let fragment = parts.into_iter().flatten().collect::<Vec<_>>().join("&");
        write!(f, "{}{}{fragment}", self.url, if fragment.is_empty() { "" } else { "#" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link() -> Link {
        Link {
            url: "https://example.org/a.bar".parse().unwrap(),
            digest: Some(Digest::of(b"")),
            key: Some(SessionKey([251; 32])),
            via: vec!["192.0.2.1:9".into(), "[2001:db8::1]:9".into()],
        }
    }

    #[test]
    fn a_link_survives_printing_pasting_and_the_browser_form() {
        for text in
            [format!("{}", link()), format!(" {}\r\n", link()), format!("madake:{}&new=1", link())]
        {
            assert!(text.parse::<Link>().unwrap() == link());
        }
    }

    #[test]
    fn a_cut_key_is_an_error_and_not_a_public_session() {
        let whole = link().to_string();
        let cut = &whole[..whole.find("&via").unwrap() - 4];
        assert_eq!(cut.parse::<Link>().err(), Some(LinkError::Fragment("key")));
    }

    #[test]
    fn no_link_names_a_local_file() {
        assert_eq!("file:///a.bar".parse::<Link>().err(), Some(LinkError::Scheme("file".into())));
    }
}
