//! Joins the [access protocol](crate::access) to the endpoint and to the link: it applies new keys, has
//! them kept, and answers the owner's requests.

use crate::access::{Access, ExclusionCause};
use crate::endpoint::Endpoint;
use madake_crypto::SessionSecret;
use madake_module::{Reply, Result, Ticket, Time, Waker};
use madake_world::channels::{ChannelId, Delivery};
use madake_world::{bundles::Digest, link::Link, roles::Keyring};
use std::time::Duration;

/// The owner's request is answered after this long, even if a member has not confirmed it.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct RoleKeeper {
    pub(crate) access: Access,
    link: Link,
    digest: Digest,
    /// Has [`update`](Self::update) called.
    waker: Waker,
    /// The keyring that the endpoint and the link were last given.
    applied: Keyring,
    /// The link's last renewal, until it is done.
    renewal: Option<Ticket<()>>,
    /// The owner's requests, each with the time at which it stops waiting for the members.
    requests: Vec<(Time, Reply<()>)>,
    has_ended: bool,
}

impl RoleKeeper {
    pub(crate) fn new(
        access: Access,
        link: Link,
        digest: Digest,
        waker: Waker,
        endpoint: &mut Endpoint,
    ) -> Self {
        let applied = access.keyring().clone();
        let keeper = Self {
            access,
            link,
            digest,
            waker,
            applied,
            renewal: None,
            requests: Vec::new(),
            has_ended: false,
        };
        keeper.apply_key(endpoint);
        keeper
    }

    /// Answers `done` once the members have confirmed the owner's latest decision.
    pub(crate) fn await_confirmation(&mut self, now: Time, done: Reply<()>) {
        self.requests.push((now + CONFIRMATION_TIMEOUT, done));
    }

    /// Runs the protocol. Call this after any input, and at [`deadline`](Self::deadline).
    pub(crate) fn update(&mut self, now: Time, endpoint: &mut Endpoint) -> Result<()> {
        for (salt, message) in endpoint.take_access_messages() {
            self.access.handle_message(now, salt, &message);
        }
        for (to, message) in self.access.poll_messages(now) {
            let delivery = to.map_or(Delivery::Unreliable, Delivery::UnreliableTo);
            endpoint.send(now, ChannelId::ACCESS, delivery, &message)?;
        }
        if self.applied != *self.access.keyring() {
            self.applied = self.access.keyring().clone();
            self.apply_key(endpoint);
            for peer in self.access.dismissed() {
                endpoint.expel(now, *peer);
            }
            // Whoever is shut out keeps their old keys, which still open their own copy.
            if !self.access.lacks_key() {
                let (done, ticket) = madake_module::ticket(self.waker.clone());
                self.link.renew(self.applied.clone(), done)?;
                self.renewal = Some(ticket);
            }
        }
        if let Some(exclusion) = self.access.exclusion().filter(|_| !self.has_ended) {
            self.has_ended = true;
            for peer in Vec::from_iter(endpoint.peers()) {
                endpoint.expel(now, peer.id);
            }
            self.link.end(describe(exclusion).into())?;
        }
        self.answer_requests(now);
        Ok(())
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        let timeout =
            self.requests.first().filter(|_| self.renewal.is_none()).map(|(time, _)| *time);
        self.access.poll_deadline().into_iter().chain(timeout).min()
    }

    fn apply_key(&self, endpoint: &mut Endpoint) {
        endpoint.set_secret(SessionSecret::new(&self.digest, Some(self.applied.key)));
        if self.access.lacks_key() {
            endpoint.mute();
        }
    }

    fn answer_requests(&mut self, now: Time) {
        // The link itself tells the user if a renewal has failed.
        self.renewal.take_if(|ticket| ticket.redeem().is_some());
        if self.renewal.is_none() {
            let is_settled = self.access.is_settled();
            for (_, done) in
                self.requests.extract_if(.., |(timeout, _)| is_settled || *timeout <= now)
            {
                done.send(Ok(()));
            }
        }
    }
}

fn describe(exclusion: ExclusionCause) -> &'static str {
    match exclusion {
        ExclusionCause::Dismissed => {
            "the owner has dismissed you from the session, so your link no longer works"
        }
        ExclusionCause::LinkReplaced => {
            "this link no longer works: the owner has dismissed somebody, which changed the session's key. Ask for the new link; any work that is kept here will then reach the others"
        }
    }
}
