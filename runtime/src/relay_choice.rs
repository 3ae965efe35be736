//! Whether a session goes through a relay, and which.

use crate::{options::Options, relay_content::NEEDS_KEY};
use anyhow::{Context, Result};
use madake_kit::Reach;
use madake_registry::Link;
use madake_relay::parse_relay_url;
use url::Url;

pub(crate) const RELAY_SETTING: &str = "relay.url";

/// Whether a session goes through a relay from its start.
pub(crate) enum RelayChoice {
    None,
    /// A guest has opened this link.
    Join(Link),
    /// A host has asked for this relay, and has no use for the session without it.
    Require(Url),
    /// The host's settings name this relay.
    Prefer(Url),
    /// A host resumes the session that had this link.
    Resume(Link),
}

impl RelayChoice {
    /// The choice of a host who has `typed` a relay's address, or not. A public session has no key, so
    /// a relay could read it.
    pub(crate) fn of_host(typed: Option<&str>, is_public: bool, options: &Options) -> Result<Self> {
        if let Some(text) = typed {
            anyhow::ensure!(!is_public, NEEDS_KEY);
            return Ok(Self::Require(parse_relay_url(text)?));
        }
        let mut settings =
            if options.reads_settings_file { options.home.settings()? } else { Default::default() };
        settings.extend(options.settings.clone());
        match settings.get(RELAY_SETTING).filter(|text| !text.is_empty() && !is_public) {
            Some(text) => Ok(Self::Prefer(parse_relay_url(text).context(RELAY_SETTING)?)),
            None => Ok(Self::None),
        }
    }

    /// Whether a new session is to go through a relay on another machine.
    pub(crate) fn leaves_this_machine(&self) -> bool {
        matches!(self, Self::Require(url) | Self::Prefer(url) if is_remote(url))
    }
}

pub(crate) fn is_remote(relay: &Url) -> bool {
    Reach::of(relay.as_str()) != Reach::Computer
}

/// The relay that a relayed link leads to.
pub(crate) fn relay_of(link: &Link) -> Result<Url> {
    Ok(link.url.join("../")?)
}
