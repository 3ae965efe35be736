//! Parses and prints links: `http(s)://HOST/PATH.bar#digest=…&key=…&transport=…&via=…`. The
//! session's key is in the fragment, which is never sent to a server.

use crate::Login;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use madake_crypto::KeyChain;
use madake_signing::{Digest, Format, FormatError, ModuleName, NewerFormat};
use std::{fmt, str::FromStr};
use url::Url;

/// The newest link format that this release reads. A link in format 1 omits its `format` field.
const FORMAT: Format = Format::optional(1);

/// Why some text is not a valid link. The messages never quote the fragment, which may hold a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// The text is not a URL.
    #[error("the link is malformed ({0}); copy it again, whole")]
    Malformed(url::ParseError),
    /// The URL has this scheme, and not `http` or `https`.
    #[error("a link starts with http:// or https://, and this one with {0}:")]
    Scheme(String),
    /// The named field of the fragment is truncated or malformed.
    #[error(
        "the link's {0} is cut short or garbled; copy the link again, whole, and put it in quotes"
    )]
    Fragment(&'static str),
    /// The link is in a newer format than this release reads.
    #[error("the link has {0}")]
    NewerFormat(NewerFormat),
    /// The text is neither a URL nor the path of an existing file.
    #[error("there is no file {0:?}, and a link would start with http:// or https://")]
    NoSuchFile(String),
}

/// The symmetric key of a private session. It has no `Display` or `Debug`, so it cannot be logged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionKey(pub [u8; 32]);

impl SessionKey {
    /// Generates a key from the operating system's random source.
    pub fn generate() -> std::io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(std::io::Error::other)?;
        Ok(Self(bytes))
    }
}

/// The part of a link that a session with an owner adds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LinkRole {
    /// The owner's public key.
    pub owner: [u8; 32],
    /// What the link's holder may do.
    pub key: RoleKey,
}

/// The key that gives a link its role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoleKey {
    /// The secret capability, from which the key that signs changes derives.
    Editor([u8; 32]),
    /// The public key that checks those signatures.
    Viewer([u8; 32]),
}

impl LinkRole {
    fn parse(text: &str, role_key: fn([u8; 32]) -> RoleKey) -> Result<Self, LinkError> {
        match BASE64.decode(text).unwrap_or_default().as_chunks() {
            (&[owner, key], []) => Ok(Self { owner, key: role_key(key) }),
            _ => Err(LinkError::Fragment("role")),
        }
    }

    fn field(self) -> String {
        let (name, key) = match self.key {
            RoleKey::Editor(key) => ("editor", key),
            RoleKey::Viewer(key) => ("viewer", key),
        };
        format!("{name}={}", BASE64.encode([self.owner, key].concat()))
    }
}

/// The value of a link's `transport` field.
#[derive(Clone, PartialEq, Eq)]
pub enum TransportName {
    /// A standard transport, written by its short name: `mesh` means `madake/mesh`.
    Standard(ModuleName),
    /// A third-party transport, written `owner/name@digest`. Its bundle is served beside the
    /// session's.
    Other(ModuleName, Digest),
}

impl FromStr for TransportName {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let name = match text.split_once('@') {
            Some((name, digest)) => name
                .parse()
                .ok()
                .zip(digest.parse().ok())
                .map(|(name, digest)| Self::Other(name, digest)),
            None => format!("madake/{text}").parse().ok().map(Self::Standard),
        };
        name.ok_or(LinkError::Fragment("transport"))
    }
}

impl fmt::Display for TransportName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard(name) => f.write_str(name.short()),
            Self::Other(name, digest) => write!(f, "{name}@{digest}"),
        }
    }
}

/// A parsed link: a bundle's URL, and the session's parameters from the fragment.
#[derive(Clone, PartialEq, Eq)]
pub struct Link {
    /// The bundle's URL, without fragment or login. A local file has a `file:` URL.
    pub url: Url,
    /// The login for the server of `url`. It is never printed.
    pub login: Option<Login>,
    /// The digest that the bundle at `url` must have.
    pub digest: Option<Digest>,
    /// The session's key, if the session is private.
    pub key: Option<SessionKey>,
    /// How often the session's key had changed when it became `key`.
    pub generation: u32,
    /// The owner and the holder's role, if the session has an owner.
    pub role: Option<LinkRole>,
    /// Whether the host made the session public. A link that merely lacks a key is not public.
    pub is_public: bool,
    /// Whether the server of `url` is a relay that carries the session.
    pub is_relayed: bool,
    /// The addresses of participants or relays to contact first.
    pub via: Vec<String>,
    /// The session's transport, or `None` for the default.
    pub transport: Option<TransportName>,
}

impl Link {
    /// Makes a link to `url` with an empty fragment. Any login is moved from the URL to `login`.
    pub fn to(mut url: Url) -> Self {
        let login = Login::take_from(&mut url);
        Self {
            url,
            login,
            digest: None,
            key: None,
            generation: 0,
            role: None,
            is_public: false,
            is_relayed: false,
            via: Vec::new(),
            transport: None,
        }
    }

    /// The link's key, with the earlier ones.
    pub fn key_chain(&self) -> Option<KeyChain> {
        self.key.map(|key| KeyChain { key: key.0, generation: self.generation })
    }

    /// The fragment, including `#`, of a link to a published bundle: only a digest and a key.
    pub fn fragment_of(digest: Digest, key: Option<SessionKey>) -> String {
        fragment(Some(digest), key, [])
    }

    /// Fills in the fields that `fragment` gives. The `format` field is checked before any other.
    pub(crate) fn with_fragment(mut self, fragment: &str) -> Result<Self, LinkError> {
        let fields = url::form_urlencoded::parse(fragment.as_bytes());
        for (_, number) in fields.filter(|(name, _)| name == "format") {
            let number = number.parse().or(Err(LinkError::Fragment("format")))?;
            FORMAT.check(Some(number)).map_err(|error| match error {
                FormatError::NewerFormat(newer) => LinkError::NewerFormat(newer),
                FormatError::Malformed(_) => LinkError::Fragment("format"),
            })?;
        }
        for (name, value) in fields {
            match name.as_ref() {
                "digest" => {
                    self.digest = Some(value.parse().or(Err(LinkError::Fragment("digest")))?)
                }
                "key" => {
                    let bytes =
                        BASE64.decode(value.as_ref()).ok().and_then(|bytes| bytes.try_into().ok());
                    self.key = Some(SessionKey(bytes.ok_or(LinkError::Fragment("key"))?));
                }
                "via" => self.via.extend(
                    value.split(',').filter(|contact| !contact.is_empty()).map(String::from),
                ),
                "generation" => {
                    let number =
                        value.parse().ok().filter(|number| *number <= KeyChain::LAST_GENERATION);
                    self.generation = number.ok_or(LinkError::Fragment("generation"))?;
                }
                "editor" => self.role = Some(LinkRole::parse(&value, RoleKey::Editor)?),
                "viewer" => self.role = Some(LinkRole::parse(&value, RoleKey::Viewer)?),
                "public" => self.is_public = value == "1",
                "relay" => self.is_relayed = value == "1",
                "transport" => self.transport = Some(value.parse()?),
                // Unknown fields are ignored, so that a newer release can add optional ones.
                _ => {}
            }
        }
        self.is_public &= self.key.is_none();
        Ok(self)
    }
}

/// The URL path at which a participant serves a bundle. It cannot be guessed without the digest.
pub fn participant_path(digest: Digest) -> String {
    format!("/{digest:.32}.bar")
}

/// Whether `url` is plain HTTP with a path like those of [`participant_path`].
pub fn is_participant_url(url: &Url) -> bool {
    let name = url.path().strip_prefix('/').and_then(|path| path.strip_suffix(".bar"));
    let is_digest =
        |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    url.scheme() == "http" && name.is_some_and(is_digest)
}

/// Resolves `source`, a URL in the manifest of the bundle at `base`. The result must be HTTP or
/// HTTPS, except that a local bundle may also name a local file. A file on another server is not
/// local, and Windows would give that server the user's credentials.
pub fn resolve_source(base: &Url, source: &str) -> Option<Url> {
    let is_beside = |url: &Url| url.scheme() == base.scheme() && url.host() == base.host();
    base.join(source).ok().filter(|url| ["http", "https"].contains(&url.scheme()) || is_beside(url))
}

/// What follows `madake:` in a link that a desktop has passed on. Any web page can have made it, so it
/// must never be taken for a path.
pub fn strip_desktop_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.trim().split_once(':')?;
    scheme.eq_ignore_ascii_case("madake").then_some(rest)
}

/// Only `http` and `https` links parse, so that a peer cannot name a local file.
impl FromStr for Link {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let mut url = Url::parse(strip_desktop_scheme(text).unwrap_or(text.trim()))
            .map_err(LinkError::Malformed)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(LinkError::Scheme(url.scheme().into()));
        }
        let fragment = url.fragment().unwrap_or_default().to_owned();
        url.set_fragment(None);
        Self::to(url).with_fragment(&fragment)
    }
}

/// Formats a fragment, including `#`. The result is empty if there are no fields.
fn fragment(
    digest: Option<Digest>,
    key: Option<SessionKey>,
    more: impl IntoIterator<Item = String>,
) -> String {
    let digest = digest.map(|digest| format!("digest={digest}"));
    let key = key.map(|key| format!("key={}", BASE64.encode(key.0)));
    let parts: Vec<_> = digest.into_iter().chain(key).chain(more).collect();
    if parts.is_empty() { String::new() } else { format!("#{}", parts.join("&")) }
}

/// Percent-encodes only what a fragment's value requires, so that addresses stay readable.
fn escape(value: &str) -> String {
    let escape = |byte: u8| {
        let is_plain = byte.is_ascii_graphic() && !b"%&+".contains(&byte);
        if is_plain { char::from(byte).to_string() } else { format!("%{byte:02X}") }
    };
    value.bytes().map(escape).collect()
}

/// Prints the link for sharing: with the session's key, and without the login.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let session = [
            (self.generation > 0).then(|| format!("generation={}", self.generation)),
            self.role.map(LinkRole::field),
            self.is_public.then(|| "public=1".to_owned()),
            self.is_relayed.then(|| "relay=1".to_owned()),
            self.transport.as_ref().map(|name| format!("transport={name}")),
            (!self.via.is_empty()).then(|| format!("via={}", escape(&self.via.join(",")))),
        ];
        write!(f, "{}{}", self.url, fragment(self.digest, self.key, session.into_iter().flatten()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_page_nor_a_bundle_can_name_a_file_of_its_choice() {
        for text in ["madake:x/../Cargo.toml", "MADAKE:x/../Cargo.toml", "madake:file:///a.bar"] {
            let error = Link::typed(text).err().unwrap();
            assert!(matches!(error, LinkError::Malformed(_) | LinkError::Scheme(_)), "{error}");
        }
        let base = "file:///C:/plans/a.bar".parse().unwrap();
        assert!(resolve_source(&base, "b.bar").is_some());
        for source in ["file://server/share/b.bar", "//server/share/b.bar"] {
            assert_eq!(resolve_source(&base, source), None);
        }
    }

    fn link() -> Link {
        Link {
            url: "https://example.org/a.bar".parse().unwrap(),
            login: None,
            is_public: false,
            is_relayed: false,
            digest: Some(Digest::of(b"")),
            key: Some(SessionKey([251; 32])),
            generation: 2,
            role: Some(LinkRole { owner: [1; 32], key: RoleKey::Viewer([2; 32]) }),
            via: vec!["192.0.2.1:9".into(), "[2001:db8::1]:9".into()],
            transport: Some(format!("acme/pigeon@{}", Digest::of(b"coo")).parse().unwrap()),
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
        for (next, field) in [("&generation", "key"), ("&transport", "role")] {
            let cut = &whole[..whole.find(next).unwrap() - 4];
            assert_eq!(cut.parse::<Link>().err(), Some(LinkError::Fragment(field)));
        }
    }

    #[test]
    fn a_link_is_public_only_if_it_says_so_and_has_no_key() {
        let public = Link { key: None, is_public: true, ..link() };
        let texts = [
            public.to_string(),
            Link { is_public: false, ..public }.to_string(),
            format!("{}&public=1", link()),
        ];
        assert_eq!(texts.map(|text| text.parse::<Link>().unwrap().is_public), [true, false, false]);
    }

    #[test]
    fn no_link_names_a_local_file() {
        assert_eq!("file:///a.bar".parse::<Link>().err(), Some(LinkError::Scheme("file".into())));
    }

    #[test]
    fn a_newer_link_format_asks_for_an_upgrade_before_other_fields_are_checked() {
        assert!(format!("{}&format=1", link()).parse::<Link>().unwrap() == link());
        let later = "https://example.org/a.bar#key=longer&unheard=of&format=2".parse::<Link>();
        assert_eq!(
            later.map(drop).unwrap_err().to_string(),
            "the link has format 2, and this Madake reads format 1; upgrade Madake"
        );
    }

    #[test]
    fn a_damaged_link_is_refused_or_round_trips() {
        let other = "madake:http://[::1]:80/a.bar?b#format=1&transport=mesh&via=tcp/a:1,b%26key=c";
        madake_fuzz::text(&[link().to_string().as_str(), other], 1000, |text| {
            let Ok(link) = text.parse::<Link>() else { return false };
            assert!(
                link.to_string().parse::<Link>().unwrap() == Link { login: None, ..link.clone() }
            );
            assert!(matches!(link.url.scheme(), "http" | "https"));
            true
        });
    }
}
