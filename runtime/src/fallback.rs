//! Fetching a bundle whose URL is dead or out of reach: from a link's contacts, through a relay, or from
//! other participants.

use crate::locking::lock;
use madake_registry::{Bundle, Cache, FetchError, Link, SessionKey, participant_path};
use madake_signing::Digest;
use madake_world::{blobs::Chunks, blobs::Finder, relays::Label};
use std::collections::HashMap;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Mutex, OnceLock, mpsc};
use std::time::Duration;
use tracing::debug;
use url::Url;

/// How many participants may send a bad copy, or leave meanwhile, before a fetch fails.
const MAX_HOLDERS: usize = 3;
/// After this many bad copies of a bundle no more are taken, or they would use up the allowance.
const MAX_BAD_COPIES: usize = 6;

const CONTACT_TIMEOUT: Duration = Duration::from_secs(4);

/// The name under which relays carry a session's bundle. It depends on the key, because two sessions
/// of one bundle seal it differently.
pub(crate) fn relay_label(digest: Digest, key: Option<SessionKey>) -> Label {
    let key = key.map(|key| key.0).unwrap_or_default();
    Digest::of(&[&b"madake courier"[..], &digest.0, &key].concat()).0
}

/// The other sources of a bundle, for when its own URL fails.
pub(crate) struct FallbackSources {
    /// The link's URL, if a participant or a relay serves it. The session's own dependencies are needed before
    /// any peer can be asked, so that participant serves them beside the session's bundle.
    participant_url: Option<Url>,
    /// The link's contacts. A participant serves the session's bundles on the port number of its contact.
    contacts: Vec<SocketAddr>,
    /// Finds bundles through relays, if the transport can. It is used until the session runs.
    pub(crate) relay_finder: OnceLock<Finder>,
    /// Why the first fetch through relays failed.
    pub(crate) relay_error: OnceLock<String>,
    /// Finds bundles at the other participants. It is set once the session runs.
    pub(crate) peer_finder: OnceLock<Finder>,
    bad_copies: Mutex<HashMap<Digest, usize>>,
}

impl FallbackSources {
    pub(crate) fn new(link: Option<&Link>) -> Self {
        let is_a_participants = |link: &&Link| {
            link.digest.is_some_and(|digest| {
                link.is_relayed || link.url.path() == participant_path(digest)
            })
        };
        Self {
            participant_url: link.filter(is_a_participants).map(|link| link.url.clone()),
            contacts: link
                .iter()
                .flat_map(|link| &link.via)
                .filter_map(|contact| contact.parse().ok())
                .collect(),
            relay_finder: OnceLock::new(),
            relay_error: OnceLock::new(),
            peer_finder: OnceLock::new(),
            bad_copies: Mutex::default(),
        }
    }

    /// Fetches the bundle with this digest into `cache`. It blocks.
    pub(crate) fn fetch(&self, cache: &Cache, digest: Digest) -> Option<Bundle> {
        if let Some(finder) = self.peer_finder.get() {
            return self.fetch_from_peers(finder, cache, digest);
        }
        if let Some(finder) = self.relay_finder.get() {
            return self.fetch_through_relays(finder, cache, digest);
        }
        let fetch = |url: Url| cache.fetch(&url, Some(digest)).ok().map(|fetched| fetched.bundle);
        let path = participant_path(digest);
        let beside_session =
            self.participant_url.as_ref().and_then(|url| url.join(&format!(".{path}")).ok());
        let of_contact = |contact| fetch(format!("http://{contact}{path}").parse().ok()?);
        listening(&self.contacts)
            .into_iter()
            .find_map(of_contact)
            .or_else(|| fetch(beside_session?))
    }

    fn fetch_from_peers(&self, finder: &Finder, cache: &Cache, digest: Digest) -> Option<Bundle> {
        for _ in 0..MAX_HOLDERS {
            if lock(&self.bad_copies).get(&digest) >= Some(&MAX_BAD_COPIES) {
                break;
            }
            let chunks = finder.call(digest.0).ok()?;
            let error = match receive(cache, digest, &chunks) {
                Ok(bundle) => return Some(bundle),
                Err(error) => error,
            };
            debug!(%error, "a participant's copy of a bundle did not arrive whole");
            if !error.is_absence() {
                *lock(&self.bad_copies).entry(digest).or_default() += 1;
            }
        }
        None
    }

    fn fetch_through_relays(
        &self,
        finder: &Finder,
        cache: &Cache,
        digest: Digest,
    ) -> Option<Bundle> {
        let error = match finder.call(relay_label(digest, cache.key)) {
            Ok(chunks) => match receive(cache, digest, &chunks) {
                Ok(bundle) => return Some(bundle),
                Err(error) => error.to_string(),
            },
            Err(error) => error.to_string(),
        };
        let _ = self.relay_error.set(error);
        None
    }
}

/// The contacts that accept a TCP connection, in the order in which they do. They are tried all at
/// once, since each that has gone would take the whole time-out.
fn listening(contacts: &[SocketAddr]) -> mpsc::Receiver<SocketAddr> {
    let (sender, answers) = mpsc::channel();
    for contact in contacts.iter().copied() {
        let sender = sender.clone();
        // A thread that cannot start counts as a contact that does not answer.
        let _ = std::thread::Builder::new().spawn(move || {
            if TcpStream::connect_timeout(&contact, CONTACT_TIMEOUT).is_ok() {
                let _ = sender.send(contact);
            }
        });
    }
    answers
}

fn receive(cache: &Cache, digest: Digest, chunks: &Chunks) -> Result<Bundle, FetchError> {
    cache.receive(digest, || chunks.call(()).map_err(|why| why.to_string()))
}
