//! Where a module to load comes from. What is allowed depends on who has named it.

use crate::standard;
use anyhow::{Context, Result, anyhow};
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
        let line = first_line(File::open(text).ok()?.take(MAX_LINK_BYTES))?;
        let has_scheme =
            ["http://", "https://", "madake:"].iter().any(|scheme| line.starts_with(scheme));
        (has_scheme || line.contains(".bar#")).then_some(line)
    };
    let names_no_link_file =
        text.ends_with(".bar") || madake_registry::strip_desktop_scheme(text).is_some();
    if names_no_link_file { text.to_owned() } else { read().unwrap_or_else(|| text.to_owned()) }
}

/// The first line that is not blank. Nothing further is read, since a pipe may stay open and bring commands.
fn first_line(mut input: impl Read) -> Option<String> {
    let mut line = Vec::new();
    let mut byte = [0];
    loop {
        let has_ended = input.read_exact(&mut byte).is_err();
        if !has_ended && byte != *b"\n" {
            line.extend(byte);
            continue;
        }
        let text = str::from_utf8(&line).ok()?.trim_start_matches('\u{feff}').trim();
        if has_ended || !text.is_empty() {
            return Some(text.to_owned());
        }
    }
}

/// The refusal of a module that only the local user may start.
pub(crate) fn local_only_error(name: &ModuleName) -> anyhow::Error {
    anyhow!("refused {name}: only you may start it, with --with")
}
