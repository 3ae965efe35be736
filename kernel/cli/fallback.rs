//! Where to find a bundle whose URL is dead or out of reach: at the other participants.

use crate::terminal::lock;
use madake_registry::{Bundle, Cache, FetchError, Link, SessionKey, participant_path};
use madake_signing::Digest;
use madake_world::{blobs::Chunks, blobs::Finder, relays::Label};
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use url::Url;

/// How many participants may send a bad copy, or go meanwhile, before an attempt fails.
const MAX_HOLDERS: usize = 3;
/// After this many bad copies of a bundle no more are taken, or they would use up the allowance.
const MAX_BAD_COPIES: usize = 6;

/// What a courier knows a session's bundle by. Two sessions of one bundle seal it differently.
pub(crate) fn label_of(digest: Digest, key: Option<SessionKey>) -> Label {
    Digest::of(
        &[&b"madake courier"[..], &digest.0, &key.map(|it| it.0).unwrap_or_default()].concat(),
    )
    .0
}

pub(crate) struct Fallback {
    /// The link, if a participant serves it. The session's own dependencies are needed before
    /// anyone can be asked, so they are served beside it.
    sharer: Option<Url>,
    /// Until the session runs, if its transport has one.
    pub(crate) courier: OnceLock<Finder>,
    /// Why that has brought nothing.
    pub(crate) excuse: OnceLock<String>,
    /// Once the session runs.
    pub(crate) finder: OnceLock<Finder>,
    bad_copies: Mutex<HashMap<Digest, usize>>,
}

impl Fallback {
    pub(crate) fn new(link: Option<Link>) -> Self {
        let shared = link
            .filter(|link| link.digest.is_some_and(|it| link.url.path() == participant_path(it)));
        Self {
            sharer: shared.map(|link| link.url),
            courier: OnceLock::new(),
            excuse: OnceLock::new(),
            finder: OnceLock::new(),
            bad_copies: Mutex::default(),
        }
    }

    pub(crate) fn fetch(&self, cache: &Cache, digest: Digest) -> Option<Bundle> {
        let Some(finder) = self.finder.get() else {
            if let Some(courier) = self.courier.get() {
                let chunks =
                    courier.call(label_of(digest, cache.key)).map_err(|why| why.to_string());
                let bundle = chunks
                    .and_then(|it| receive(cache, digest, &it).map_err(|why| why.to_string()));
                return bundle.map_err(|why| self.excuse.set(why)).ok();
            }
            let url = self.sharer.as_ref()?.join(&participant_path(digest)).ok()?;
            return cache.fetch(&url, Some(digest)).ok().map(|fetched| fetched.bundle);
        };
        for _ in 0..MAX_HOLDERS {
            if lock(&self.bad_copies).get(&digest) >= Some(&MAX_BAD_COPIES) {
                break;
            }
            let chunks = finder.call(digest.0).ok()?;
            match receive(cache, digest, &chunks) {
                Ok(bundle) => return Some(bundle),
                Err(error) => {
                    *lock(&self.bad_copies).entry(digest).or_default() +=
                        usize::from(!error.is_absence())
                }
            }
        }
        None
    }
}

fn receive(cache: &Cache, digest: Digest, chunks: &Chunks) -> Result<Bundle, FetchError> {
    cache.receive(digest, || chunks.call(()).map_err(|why| why.to_string()))
}
