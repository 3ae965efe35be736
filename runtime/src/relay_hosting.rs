//! Puts a session on a relay, and knows the links that lead there.

use crate::{options::Options, shared::SharedState};
use anyhow::{Context, Result};
use madake_crypto::SessionSecret;
use madake_gateway::{admission_key, relay_folder};
use madake_kit::Reach;
use madake_registry::{Bundle, Link, SessionKey, participant_path};
use madake_relay::{Hosting, parse_relay_url};
use madake_signing::Digest;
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

const NEEDS_KEY: &str = "a relay could read a session that has no key; host a private one";

pub(crate) fn is_remote(relay: &Url) -> bool {
    Reach::of(relay.as_str()) != Reach::Computer
}

/// The relay that a relayed link leads to.
pub(crate) fn relay_of(link: &Link) -> Result<Url> {
    Ok(link.url.join("../")?)
}

/// What a relay is told of a session.
#[derive(Clone)]
pub(crate) struct RelayedContent {
    pub(crate) session: Digest,
    pub(crate) key: Option<SessionKey>,
    /// The bundles that a newcomer needs before it can ask any participant.
    pub(crate) bundles: Vec<Bundle>,
}

impl RelayedContent {
    pub(crate) fn admission_key(&self) -> Result<[u8; 32]> {
        let key = self.key.context(NEEDS_KEY)?;
        Ok(admission_key(&SessionSecret::new(&self.session.0, Some(key.0)).transport_key()))
    }

    pub(crate) fn folder_at(&self, relay: &Url) -> Result<Url> {
        Ok(relay.join(&format!("{}/", relay_folder(&self.admission_key()?)))?)
    }

    /// The URL of the session's bundle at a relay.
    pub(crate) fn url_at(&self, relay: &Url) -> Result<Url> {
        Ok(self.folder_at(relay)?.join(&format!(".{}", participant_path(self.session)))?)
    }

    /// Seals the bundles, and signs the request to host them. It uses the disk.
    pub(crate) fn prepare(&self, shared: &SharedState, relay: &Url) -> Result<Hosting> {
        let admission_key = self.admission_key()?;
        let cache = shared.loader.home.cache_for(self.key);
        let mut files = Vec::new();
        for bundle in &self.bundles {
            let digest = bundle.signed().digest();
            cache.keep_if_absent(bundle)?;
            files.push((
                digest,
                cache.sealed_path(digest).context("a bundle has gone from the cache")?,
            ));
        }
        Hosting::new(relay, &admission_key, &shared.loader.home.key()?, files)
    }

    /// Puts the session on a relay. It blocks.
    pub(crate) fn upload(&self, shared: &SharedState, relay: &Url) -> Result<Hosting> {
        let upload = |hosting: Hosting| hosting.upload().map(|()| hosting);
        self.prepare(shared, relay)
            .and_then(upload)
            .with_context(|| format!("cannot host on the relay {}", relay.authority()))
    }
}
