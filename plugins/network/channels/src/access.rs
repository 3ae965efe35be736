//! Roles and key changes, with no I/O and no clock. The specification is `docs/protocols/roles.md`.
//!
//! The owner signs an access [`list`] for each decision, which everybody passes on. It sends each
//! member the secrets that go with the list in a delivery, which only that member can read. This file is
//! what every participant does, and [`owner`] is what the owner does besides.

mod list;
mod message;
mod owner;
#[cfg(test)]
mod tests;

use crate::wire::{Salt, peer_id_of, salt_of};
use list::AccessList;
use madake_crypto::{Capability, Hkdf, KeyPair, OwnerSecret};
use madake_kit::Trickle;
use madake_module::{Result, Time, abi::RSome};
use madake_world::roles::{Keyring, Rights, Role};
use madake_world::{PeerId, channels::Event};
use message::{AccessMessage, BoxSealer, KeyDelivery, Report};
use owner::Owner;
use std::collections::BTreeSet;
use std::time::Duration;
use tracing::debug;

/// How long a member waits for the secrets of a new list. After that it is a viewer, or is shut out.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);
/// How often it asks for them meanwhile.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// A participant who is alone asks for a newer list, with exponential backoff between these.
const MIN_INQUIRY_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INQUIRY_INTERVAL: Duration = Duration::from_secs(16);
/// The owner's shortest Trickle interval. Anybody else's is longer by this for every two peers, so the
/// owner's broadcast usually suppresses theirs.
const TRICKLE_STEP: Duration = Duration::from_millis(50);

/// Why a participant can no longer take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ExclusionCause {
    Dismissed,
    /// The session key has changed, and the owner has not sent the new one.
    LinkReplaced,
}

/// The wait for the delivery of a new list.
struct DeliveryWait {
    until: Time,
    next_report: Time,
}

pub(crate) struct Access {
    salt: Salt,
    public_key: [u8; 32],
    /// The secret that this run and the owner have agreed.
    shared_with_owner: Hkdf,
    sealer: BoxSealer,
    keyring: Keyring,
    list: AccessList,
    role: Role,
    editing_secret: Option<[u8; 32]>,
    /// The sender and the serial of the last delivery.
    delivered: Option<(PeerId, u64)>,
    wait: Option<DeliveryWait>,
    exclusion: Option<ExclusionCause>,
    /// `None` unless this participant is the owner.
    owner: Option<Owner>,
    peers: BTreeSet<PeerId>,
    has_had_peers: bool,
    trickle: Trickle,
    next_inquiry: Option<Time>,
    inquiry_interval: Duration,
    /// Each message has its recipient, or `None` for a broadcast.
    outbox: Vec<(Option<PeerId>, Vec<u8>)>,
}

impl Access {
    /// `identity` must be new for each run.
    pub(crate) fn new(now: Time, identity: &KeyPair, keyring: Keyring) -> Result<Self> {
        let public_key = identity.public();
        let salt = salt_of(&public_key);
        let me = peer_id_of(salt);
        let implied = AccessList {
            key_generation: keyring.generation,
            link_editing_key: keyring.link_editing_key,
            editing_key: keyring.link_editing_key,
            ..AccessList::default()
        };
        let list = AccessList::parse(&keyring.access_list).unwrap_or(implied);
        let owner_secret = keyring.owner_secret.into_option().map(OwnerSecret);
        let mut access = Self {
            salt,
            public_key,
            shared_with_owner: identity
                .agree(&keyring.owner)
                .ok_or("the link's role is garbled; copy the link again, whole")?,
            sealer: BoxSealer::new(me),
            role: Role::Viewer,
            editing_secret: None,
            delivered: None,
            wait: None,
            exclusion: None,
            owner: owner_secret.map(|secret| Owner::new(now, me, secret, &list)),
            list,
            keyring,
            peers: BTreeSet::new(),
            has_had_peers: false,
            trickle: Trickle::new(now, me.0),
            next_inquiry: Some(now + MIN_INQUIRY_INTERVAL),
            inquiry_interval: MIN_INQUIRY_INTERVAL,
            outbox: Vec::new(),
        };
        access.follow_list(now);
        Ok(access)
    }

    /// The salt of this run's datagrams, which is a hash of its public key.
    pub(crate) fn salt(&self) -> Salt {
        self.salt
    }

    pub(crate) fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    /// Whether the session has a newer key than this participant, which must then send nothing.
    pub(crate) fn lacks_key(&self) -> bool {
        self.keyring.generation < self.list.key_generation
    }

    pub(crate) fn exclusion(&self) -> Option<ExclusionCause> {
        self.exclusion
    }

    pub(crate) fn dismissed(&self) -> &[PeerId] {
        &self.list.dismissed
    }

    pub(crate) fn rights(&self) -> Rights {
        Rights {
            role: self.role,
            editing_key: RSome(self.list.editing_key),
            editing_secret: self.editing_secret.into(),
            owner: self.owner_peer().into(),
            demoted: self.list.demoted.clone().into(),
            muted: self.list.muted.clone().into(),
        }
    }

    fn owner_peer(&self) -> Option<PeerId> {
        self.delivered.map(|(owner, _)| owner).filter(|owner| self.peers.contains(owner))
    }

    pub(crate) fn role_of(&self, peer: PeerId) -> Option<Role> {
        match &self.owner {
            Some(owner) => owner.role_of(peer, &self.list),
            None => (self.owner_peer() == Some(peer)).then_some(Role::Owner),
        }
    }

    /// Whether this is the owner, and knows that `peer` came by an editor's link.
    pub(crate) fn has_editors_link(&self, peer: PeerId) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.has_editors_link(peer))
    }

    /// Whether every member who is present has confirmed the owner's last decision.
    pub(crate) fn is_settled(&self) -> bool {
        self.owner.as_ref().is_none_or(|owner| owner.deadline(&self.list).is_none())
    }

    pub(crate) fn set_role(&mut self, now: Time, peer: PeerId, role: Role) -> Result<()> {
        let owner = self.owner.as_mut().ok_or("only the session's owner can change roles")?;
        if let Some(signed) = owner.set_role(now, peer, role, &self.list)? {
            self.handle_list(now, signed);
        }
        Ok(())
    }

    pub(crate) fn set_muted(&mut self, now: Time, peer: PeerId, is_muted: bool) -> Result<()> {
        let owner = self.owner.as_mut().ok_or(
            "only the session's owner can mute someone for everyone; turn their volume down",
        )?;
        let signed = owner.set_muted(now, peer, is_muted, &self.list)?;
        self.handle_list(now, signed);
        Ok(())
    }

    pub(crate) fn dismiss(&mut self, now: Time, peer: PeerId) -> Result<()> {
        let owner = self.owner.as_mut().ok_or("only the session's owner can dismiss anyone")?;
        let signed = owner.dismiss(now, peer, &self.list)?;
        self.handle_list(now, signed);
        Ok(())
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &Event) {
        match event {
            Event::PeerJoined(peer) => {
                if self.peers.is_empty() {
                    self.next_inquiry = Some(now);
                }
                self.peers.insert(peer.id);
                self.has_had_peers = true;
                if let Some(owner) = &mut self.owner {
                    owner.handle_peer_joined(now, peer.id, &self.list, self.keyring.key);
                }
            }
            Event::PeerLeft(peer, parting) => {
                self.peers.remove(&peer.id);
                if self.peers.is_empty() {
                    self.next_inquiry = Some(now);
                    self.inquiry_interval = MIN_INQUIRY_INTERVAL;
                }
                if let Some(owner) = &mut self.owner {
                    owner.handle_peer_left(peer.id, *parting);
                }
            }
            Event::Gap(..) => {}
        }
    }

    /// `salt` is what the datagram's header claims.
    pub(crate) fn handle_message(&mut self, now: Time, salt: Salt, bytes: &[u8]) {
        let from = peer_id_of(salt);
        match (postcard::from_bytes(bytes), &mut self.owner) {
            (Ok(AccessMessage::Inquiry(serial)), _) if serial < self.list.serial => {
                self.reset_trickle(now)
            }
            (Ok(AccessMessage::List(signed)), _) => self.handle_list(now, signed),
            (Ok(AccessMessage::Poll), None) => self.send_report(from),
            (Ok(AccessMessage::KeyDelivery(sealed)), None) => {
                if let Some(delivery) = sealed.open(&self.shared_with_owner, from) {
                    self.handle_delivery(now, from, delivery);
                }
            }
            (Ok(AccessMessage::Report(public_key, sealed)), Some(owner)) => {
                let key = self.keyring.key;
                if let Some(delivery) =
                    owner.handle_report(salt, public_key, sealed, &self.list, key)
                {
                    self.send_list(Some(from));
                    self.send(Some(from), &delivery);
                }
            }
            _ => {}
        }
    }

    fn handle_list(&mut self, now: Time, signed: Vec<u8>) {
        let Some(list) = AccessList::parse(&signed) else { return };
        if signed == self.keyring.access_list.as_slice() {
            self.trickle.suppress();
        } else if list.serial < self.list.serial {
            self.reset_trickle(now);
        } else if list.serial > self.list.serial
            && list.key_generation >= self.keyring.generation
            && AccessList::is_signed_by(&signed, &self.keyring.owner)
        {
            debug!(list.serial, list.key_generation, "the owner has made a new access list");
            self.keyring.link_editing_key = list.link_editing_key;
            self.keyring.access_list = signed.into();
            self.list = list;
            self.follow_list(now);
            self.reset_trickle(now);
        }
    }

    /// Derives what secrets of the list this participant can, and waits for any others that it had.
    fn follow_list(&mut self, now: Time) {
        let list = &self.list;
        if let Some(Owner { secret, .. }) = &self.owner
            && let Some(chain) = secret.key_chain(list.key_generation)
        {
            self.keyring.key = chain.key;
            self.keyring.generation = chain.generation;
            self.keyring.capability = RSome(secret.capability(list.capability_generation).0);
        }
        let capability = self.keyring.capability.into_option().map(Capability);
        let derived =
            capability.map(|capability| capability.editing_secret(list.editing_generation));
        let mut candidates = self.editing_secret.into_iter().chain(derived);
        self.editing_secret =
            candidates.find(|secret| KeyPair::new(secret).public() == list.editing_key);

        let me = peer_id_of(self.salt);
        let expects_delivery = if self.lacks_key() {
            // The owner gives a new key only to those whom it has met.
            self.has_had_peers
        } else {
            self.editing_secret.is_none()
                && self.role == Role::Editor
                && !list.demoted.contains(&me)
                && self.delivered.is_none_or(|(_, serial)| serial < list.serial)
        };
        if list.dismissed.contains(&me) {
            self.exclusion = Some(ExclusionCause::Dismissed);
        } else if expects_delivery {
            let next_report = now + REPORT_INTERVAL;
            self.wait = Some(DeliveryWait { until: now + DELIVERY_TIMEOUT, next_report });
        } else {
            self.stop_waiting();
        }
    }

    fn stop_waiting(&mut self) {
        self.wait = None;
        if self.lacks_key() {
            self.exclusion = Some(ExclusionCause::LinkReplaced);
            return;
        }
        self.role = match (&self.owner, self.editing_secret) {
            (Some(_), _) => Role::Owner,
            (None, Some(_)) => Role::Editor,
            (None, None) => Role::Viewer,
        };
    }

    fn handle_delivery(&mut self, now: Time, owner: PeerId, delivery: KeyDelivery) {
        if delivery.serial != self.list.serial {
            return;
        }
        self.delivered = Some((owner, delivery.serial));
        self.keyring.key = delivery.key;
        self.keyring.generation = self.list.key_generation;
        self.keyring.capability = delivery.capability.or(self.keyring.capability.into()).into();
        self.editing_secret = delivery.editing_secret.or(self.editing_secret);
        self.follow_list(now);
        self.send_report(owner);
    }

    fn reset_trickle(&mut self, now: Time) {
        let steps = if self.owner.is_some() { 1 } else { 4 + self.peers.len() as u32 / 2 };
        self.trickle.reset(now, TRICKLE_STEP * steps);
    }

    fn report(&mut self) -> AccessMessage {
        let report = Report {
            key: self.keyring.key,
            capability: self.keyring.capability.into(),
            delivered: self.delivered,
        };
        AccessMessage::Report(self.public_key, self.sealer.seal(&self.shared_with_owner, &report))
    }

    fn send_report(&mut self, to: PeerId) {
        let report = self.report();
        self.send(Some(to), &report);
    }

    /// A transport may know no route to one who is no peer, so a message for them is broadcast.
    fn send(&mut self, to: Option<PeerId>, message: &AccessMessage) {
        self.outbox
            .push((to.filter(|peer| self.peers.contains(peer)), madake_kit::encoded(message)));
    }

    fn send_list(&mut self, to: Option<PeerId>) {
        if self.list.serial > 0 {
            self.send(to, &AccessMessage::List(self.keyring.access_list.to_vec()));
        }
    }

    /// Runs the timers, and returns the messages to send. Call this after any other input, and at
    /// `poll_deadline`.
    pub(crate) fn poll_messages(&mut self, now: Time) -> Vec<(Option<PeerId>, Vec<u8>)> {
        if let Some(signed) =
            self.owner.as_mut().and_then(|owner| owner.review_promotions(now, &self.list))
        {
            self.handle_list(now, signed);
        }
        let of_owner =
            self.owner.as_mut().map(|owner| owner.poll_messages(now, &self.list, self.keyring.key));
        for (member, message) in of_owner.unwrap_or_default() {
            self.send_list(Some(member));
            self.send(Some(member), &message);
        }
        if self.trickle.poll(now) {
            self.send_list(None);
        }
        if self.next_inquiry.take_if(|due| *due <= now).is_some() {
            self.send(None, &AccessMessage::Inquiry(self.list.serial));
            self.next_inquiry = self.peers.is_empty().then_some(now + self.inquiry_interval);
            self.inquiry_interval = MAX_INQUIRY_INTERVAL.min(self.inquiry_interval * 2);
        }
        match &mut self.wait {
            Some(wait) if wait.until <= now => self.stop_waiting(),
            Some(wait) if wait.next_report <= now => {
                wait.next_report = now + REPORT_INTERVAL;
                let report = self.report();
                self.send(None, &report);
            }
            _ => {}
        }
        std::mem::take(&mut self.outbox)
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let deadlines = [
            self.owner.as_ref().and_then(|owner| owner.deadline(&self.list)),
            (self.list.serial > 0).then(|| self.trickle.deadline()),
            self.owner.as_ref().and_then(|owner| owner.first_review),
            self.next_inquiry,
            self.wait.as_ref().map(|wait| wait.until.min(wait.next_report)),
        ];
        deadlines.into_iter().flatten().min()
    }
}
