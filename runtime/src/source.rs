//! Where a module to load comes from. What is allowed depends on who has named it.

use crate::standard;
use anyhow::{Context, Result, anyhow};
use madake_files::decode_text;
use madake_kit::has_extension;
use madake_module::Interface;
use madake_registry::{Fetched, Link, LinkError, TransportName, participant_path};
use madake_signing::{Digest, ModuleName, Pin, Pins};
use madake_world::{bundles::Reference, transport::Transport};
use std::{fs::File, io::Read};

/// The most that is read of a file that holds a link.
const MAX_LINK_BYTES: u64 = 64 << 10;

/// Something to load.
pub(crate) enum Source {
    /// A standard module, by its full name.
    Standard(String),
    /// A URL or a path that the local user gave.
    Link(Link),
    /// A module that a participant announced or the session lists, with its exact dependencies.
    Pinned(ModuleName, Pins),
    /// A bundle that is in the cache already.
    Packed(Fetched),
}

impl Source {
    /// Parses what the local user typed: a standard module's name, with or without its owner, a link or a path.
    pub(crate) fn typed(text: &str) -> Result<Self> {
        let name = format!("madake/{}", text.trim_start_matches("madake/"));
        let is_standard = standard::modules().iter().any(|module| module.name().as_str() == name);
        Ok(if is_standard {
            Self::Standard(name)
        } else {
            Self::Link(Link::typed(&read_link(text))?)
        })
    }

    /// Checks a reference that anyone may have written. It may name only standard modules that are not
    /// local, and pinned http(s) URLs.
    pub(crate) fn announced(reference: &Reference) -> Result<Self> {
        let name: ModuleName = reference.name.parse()?;
        if name.is_standard() {
            let is_local = standard::modules()
                .iter()
                .any(|module| *module.name() == name && module.manifest().module.local);
            anyhow::ensure!(!is_local, local_only_error(&name));
            return Ok(Self::Standard(name.to_string()));
        }
        let pins = reference.pins.iter().map(|pin| {
            let (url, digest) = (pin.url.parse::<Link>()?.url.into(), Digest(pin.digest));
            Ok((pin.name.parse()?, Pin { url, digest }))
        });
        let pins = pins.collect::<Result<_>>().with_context(|| format!("cannot load {name}"))?;
        Ok(Self::Pinned(name, pins))
    }

    /// Parses what the local user typed for a transport. An error lists the standard transports.
    pub(crate) fn typed_transport(text: &str) -> Result<Self> {
        Self::typed(text).map_err(|error| match error.downcast_ref() {
            Some(LinkError::NoSuchFile(_)) => anyhow!(
                "there is no transport {text:?}; give {}, or a module's URL or .bar file",
                standard::offering(Transport::NAME)
                    .map(|module| module.name().short())
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            _ => error,
        })
    }

    /// The transport that a link names, if it does.
    pub(crate) fn transport_of(link: &Link) -> Result<Option<Self>> {
        Ok(Some(match link.transport.clone() {
            None => return Ok(None),
            Some(TransportName::Standard(name)) => {
                Self::announced(&Reference::standard(name.as_str()))?
            }
            Some(TransportName::Other(name, digest)) => {
                let pin = Pin {
                    url: link.url.join(&format!(".{}", participant_path(digest)))?.into(),
                    digest,
                };
                Self::Pinned(name.clone(), [(name, pin)].into())
            }
        }))
    }

    /// What to call the module before its manifest is known.
    pub(crate) fn label(&self) -> String {
        match self {
            Self::Standard(name) => name.clone(),
            Self::Link(link) => link.url.to_string(),
            Self::Pinned(name, _) => name.to_string(),
            Self::Packed(fetched) => fetched.bundle.signed().name().to_string(),
        }
    }
}

/// The link on the first line of the file or pipe that `text` names, or else `text` itself.
pub fn read_link(text: &str) -> String {
    let read = || {
        let line = first_line(File::open(text).ok()?)?;
        let has_scheme =
            ["http://", "https://", "madake:"].iter().any(|scheme| line.starts_with(scheme));
        (has_scheme || line.contains(".bar#")).then_some(line)
    };
    let names_no_link_file =
        has_extension(text, &[".bar"]) || madake_registry::strip_desktop_scheme(text).is_some();
    if names_no_link_file { text.to_owned() } else { read().unwrap_or_else(|| text.to_owned()) }
}

/// The first line that is not blank. Nothing further is read, since a pipe may stay open and bring commands.
fn first_line(input: impl Read) -> Option<String> {
    let mut input = input.take(MAX_LINK_BYTES);
    let mut bytes = Vec::new();
    let mut has_text = false;
    let mut byte = [0_u8];
    while input.read_exact(&mut byte).is_ok() {
        if has_text && byte == *b"\n" {
            break;
        }
        has_text |= byte[0].is_ascii_graphic();
        bytes.extend(byte);
    }
    // In big-endian UTF-16, half of the line end has been read, and is malformed.
    let line = decode_text(&bytes).trim_end_matches(char::REPLACEMENT_CHARACTER).trim().to_owned();
    (!line.contains(char::REPLACEMENT_CHARACTER)).then_some(line)
}

/// The refusal of a module that only the local user may start.
pub(crate) fn local_only_error(name: &ModuleName) -> anyhow::Error {
    anyhow!("refused {name}: only you may start it, with --with")
}

#[cfg(test)]
mod tests {
    use super::first_line;

    const LINK: &str = "https://example.org/a.bar#via=192.0.2.1:4000";

    /// A file with blank lines before the link, in UTF-8 and in both byte orders of UTF-16.
    fn samples() -> [Vec<u8>; 3] {
        let text = format!("\u{feff}\r\n \n{LINK}\r\nquit\r\n");
        let little = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let big = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
        [text.into_bytes(), little, big]
    }

    #[test]
    fn a_link_is_read_however_it_was_saved_and_what_follows_is_left() {
        for file in samples() {
            assert_eq!(first_line(file.as_slice()).as_deref(), Some(LINK));
        }
        assert_eq!(first_line(LINK.as_bytes()).as_deref(), Some(LINK));
        let text = format!("{LINK}\nquit\n");
        let mut pipe = text.as_bytes();
        assert_eq!(first_line(&mut pipe).as_deref(), Some(LINK));
        assert_eq!(pipe, b"quit\n");
    }

    #[test]
    fn only_64_kibibytes_of_a_file_are_read() {
        for length in [64 << 10, (64 << 10) + 1] {
            assert_eq!(first_line("x".repeat(length).as_bytes()).unwrap().len(), 64 << 10);
        }
    }

    #[test]
    fn a_damaged_file_gives_a_link_or_is_refused() {
        madake_fuzz::bytes(&samples(), 2000, |file| {
            first_line(file).is_some_and(|line| line.parse::<super::Link>().is_ok())
        });
    }
}
