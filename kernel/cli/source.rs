//! What may be loaded, by who has named it.

use crate::standard;
use anyhow::{Context, Result, anyhow};
use madake_module::Interface;
use madake_registry::{Fetched, Link, LinkError, TransportName, participant_path};
use madake_signing::{Digest, ModuleName, Pin, Pins};
use madake_world::{bundles::Reference, transport::Transport};
use std::{fs::File, io::Read};

/// Of a file that holds a link.
const MAX_LINK_BYTES: u64 = 64 << 10;

/// Something to load.
pub(crate) enum Source {
    Standard(String),
    Link(Link),
    /// What a participant announced, or the session lists.
    Pinned(ModuleName, Pins),
    /// A bundle that is in the cache already.
    Packed(Fetched),
}

impl Source {
    /// What the local user typed: a standard module's name, with or without its owner, a link or a path.
    pub(crate) fn typed(text: &str) -> Result<Self> {
        let name = format!("madake/{}", text.trim_start_matches("madake/"));
        let is_standard = standard::modules().iter().any(|module| module.name().as_str() == name);
        Ok(if is_standard {
            Self::Standard(name)
        } else {
            Self::Link(Link::typed(&read_link(text))?)
        })
    }

    /// What anyone may have named: only standard modules, and pinned http(s) URLs.
    pub(crate) fn announced(reference: &Reference) -> Result<Self> {
        let name: ModuleName = reference.name.parse()?;
        if name.is_standard() {
            let is_local = standard::modules()
                .iter()
                .any(|it| *it.name() == name && it.manifest().module.local);
            anyhow::ensure!(!is_local, only_you(&name));
            return Ok(Self::Standard(name.to_string()));
        }
        let pins = reference.pins.iter().map(|pin| {
            let (url, digest) = (pin.url.parse::<Link>()?.url.into(), Digest(pin.digest));
            Ok((pin.name.parse()?, Pin { url, digest }))
        });
        let pins = pins.collect::<Result<_>>().with_context(|| format!("cannot load {name}"))?;
        Ok(Self::Pinned(name, pins))
    }

    /// What the local user typed for a transport.
    pub(crate) fn typed_transport(text: &str) -> Result<Self> {
        Self::typed(text).map_err(|error| match error.downcast_ref() {
            Some(LinkError::NoSuchFile(_)) => anyhow!(
                "there is no transport {text:?}; give {}, or a module's URL or .bar file",
                standard::offering(Transport::NAME)
                    .map(|it| it.name().short())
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

    /// What to call it before its manifest is known.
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
pub(crate) fn read_link(text: &str) -> String {
    let read = || {
        let line = first_line(File::open(text).ok()?.take(MAX_LINK_BYTES))?;
        let has_scheme = ["http://", "https://", "madake:"].iter().any(|it| line.starts_with(it));
        (has_scheme || line.contains(".bar#")).then_some(line)
    };
    if text.ends_with(".bar") { text.to_owned() } else { read().unwrap_or_else(|| text.to_owned()) }
}

/// The first that is not blank. It reads no further, since a pipe may stay open and bring commands.
fn first_line(mut input: impl Read) -> Option<String> {
    let (mut line, mut byte) = (Vec::new(), [0]);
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

pub(crate) fn only_you(name: &ModuleName) -> anyhow::Error {
    anyhow!("refused {name}: only you may start it, with --with")
}
