//! Decides where a bundle comes from: the cache, its URL, or another participant.

use crate::http::SlowDownloadPolicy;
use crate::loggable_url::LoggableUrl;
use crate::{Bundle, Cache, DocumentCache, FetchError, Fetched};
use madake_signing::{Decision, Digest, TrustStore};
use url::Url;

/// The sources that dependency resolution gets bundles and indexes from.
#[derive(Clone, Copy)]
pub(crate) struct BundleFetcher<'a> {
    pub(crate) cache: &'a Cache,
    pub(crate) documents: &'a DocumentCache,
    /// Decides whether a cached bundle is trusted as it is, so that no download is needed.
    pub(crate) trust: &'a TrustStore,
    /// Fetches a bundle by digest from other participants, when its URL fails.
    pub(crate) fallback: &'a dyn Fn(Digest) -> Option<Bundle>,
}

impl BundleFetcher<'_> {
    /// Gets the bundle at `url`, which must have `digest` or the digest in its registry's index.
    ///
    /// A cached copy saves the download only if it is trusted, because the published bundle may have
    /// gained a signature since. If the download fails, the order is: a cached copy with no bad
    /// signature, the fallback, and then any cached copy.
    pub(crate) fn fetch(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        let url = &self.cache.access.credentials.take(url);
        let digest = self.documents.digest_at(url, digest).map_err(FetchError::Index)?;
        let cached = self.find_cached(url, digest);
        if let Some(cached) = &cached
            && digest.is_some()
            && matches!(self.trust.decide(cached.bundle.signed()), Ok(Decision::Trusted(_)))
        {
            tracing::debug!(url = %LoggableUrl(url), "cache hit: the cached bundle is trusted");
            return Ok(cached.clone());
        }
        tracing::debug!(
            url = %LoggableUrl(url),
            is_cached = cached.is_some(),
            has_digest = digest.is_some(),
            "fetching a bundle, since no trusted copy with a known digest is cached"
        );
        let error = match self.download(url, digest) {
            Err(error) if error.is_absence() || digest.is_some() => error,
            outcome => return outcome,
        };
        let has_usable_copy =
            cached.as_ref().is_some_and(|cached| !cached.bundle.signed().has_bad_signature());
        if !has_usable_copy && let Some(bundle) = digest.and_then(self.fallback) {
            tracing::debug!(url = %LoggableUrl(url), "the URL failed, and a participant sent the bundle");
            return Ok(Fetched::at(url.clone(), bundle));
        }
        if cached.is_some() {
            tracing::debug!(url = %LoggableUrl(url), "cache hit: the URL failed, so the cached bundle is used");
        }
        cached.ok_or(error)
    }

    /// Downloads the bundle at `url`. On a slow line a participant's bundle comes from the peers
    /// instead: TCP would fill the line's queue and so delay poses and voice, which their streams do not.
    fn download(&self, url: &Url, digest: Option<Digest>) -> Result<Fetched, FetchError> {
        let policy = self.cache.access.fetch_policy.as_ref();
        let peers_serve = policy.is_some_and(|policy| policy.peers_serve(url));
        let Some(wanted) = digest.filter(|_| peers_serve) else {
            return self.cache.fetch(url, digest);
        };
        match self.cache.fetch_or_give_up(url, digest, SlowDownloadPolicy::GiveUp) {
            Err(FetchError::Slow(_)) => match (self.fallback)(wanted) {
                Some(bundle) => Ok(Fetched::at(url.clone(), bundle)),
                None => self.cache.fetch(url, digest),
            },
            outcome => outcome,
        }
    }

    /// The cached bundle with `digest`, or with no digest the one last downloaded from `url`.
    fn find_cached(&self, url: &Url, digest: Option<Digest>) -> Option<Fetched> {
        let digest = digest.or_else(|| self.cache.last_digest_at(url))?;
        Some(Fetched {
            bundle: self.cache.find_from(url, digest)?,
            url: url.clone(),
            base: self.cache.last_base_of(url),
            needs_login: self.cache.access.credentials.has_login_for(url),
        })
    }
}
