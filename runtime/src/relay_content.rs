//! What a relay is told of a session, and where the session lies there.

use crate::home::Home;
use anyhow::{Context, Result};
use madake_crypto::SessionSecret;
use madake_gateway::{admission_key, relay_folder};
use madake_registry::{Bundle, SessionKey, participant_path};
use madake_relay::HostingRequest;
use madake_signing::Digest;
use url::Url;

pub(crate) const NEEDS_KEY: &str =
    "a relay could read a session that has no key; host a private one";

#[derive(Clone)]
pub(crate) struct RelayedContent {
    pub(crate) session: Digest,
    /// The session's first key.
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
    pub(crate) fn prepare(&self, home: &Home, relay: &Url) -> Result<HostingRequest> {
        let admission_key = self.admission_key()?;
        let cache = home.cache_for(self.key);
        let mut files = Vec::new();
        for bundle in &self.bundles {
            let digest = bundle.signed().digest();
            cache.keep_if_absent(bundle)?;
            cache.reseal(digest)?;
            files.push((
                digest,
                cache.sealed_path(digest).context("a bundle has gone from the cache")?,
            ));
        }
        let generation = cache.key_chain().map_or(0, |chain| chain.generation);
        HostingRequest::new(relay, &admission_key, generation, &home.key()?, files)
    }

    /// Puts the session on a relay. It blocks.
    pub(crate) fn upload(&self, home: &Home, relay: &Url) -> Result<HostingRequest> {
        let upload = |hosting: HostingRequest| hosting.upload().map(|()| hosting);
        self.prepare(home, relay)
            .and_then(upload)
            .with_context(|| format!("cannot host on the relay {}", relay.authority()))
    }
}
