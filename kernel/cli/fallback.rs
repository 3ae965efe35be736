//! Where to find a bundle whose URL is dead or out of reach: at the other participants.

use crate::{sharing::path_of, terminal::lock};
use madake_registry::{Bundle, Cache, Link};
use madake_signing::Digest;
use madake_world::blobs::Finder;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use url::Url;

/// How many participants may send a bad copy, or go meanwhile, before an attempt fails.
const MAX_HOLDERS: usize = 3;
/// After this many bad copies of a bundle no more are taken, or they would use up the allowance.
const MAX_BAD_COPIES: usize = 6;

pub(crate) struct Fallback {
    /// The link, if a participant serves it. The session's own dependencies are needed before
    /// anyone can be asked, so they are served beside it.
    sharer: Option<Url>,
    /// Once the session runs.
    pub(crate) finder: OnceLock<Finder>,
    bad_copies: Mutex<HashMap<Digest, usize>>,
}

impl Fallback {
    pub(crate) fn new(link: Option<Link>) -> Self {
        let shared =
            link.filter(|link| link.digest.is_some_and(|it| link.url.path() == path_of(it)));
        Self {
            sharer: shared.map(|link| link.url),
            finder: OnceLock::new(),
            bad_copies: Mutex::default(),
        }
    }

    pub(crate) fn fetch(&self, cache: &Cache, digest: Digest) -> Option<Bundle> {
        let Some(finder) = self.finder.get() else {
            let url = self.sharer.as_ref()?.join(&path_of(digest)).ok()?;
            return cache.fetch(&url, Some(digest)).ok().map(|fetched| fetched.bundle);
        };
        for _ in 0..MAX_HOLDERS {
            if lock(&self.bad_copies).get(&digest) >= Some(&MAX_BAD_COPIES) {
                break;
            }
            let pieces = finder.call(digest.0).ok()?;
            match cache.receive(digest, || pieces.call(()).map_err(|why| why.to_string())) {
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
