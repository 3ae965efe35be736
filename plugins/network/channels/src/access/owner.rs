//! The owner's side: it learns each member's public key and role, makes new access lists, and gives
//! each member the secrets that go with them.

use super::list::{AccessList, MAX_MUTED, MAX_PROMOTED, push_recent};
use super::message::{AccessMessage, BoxSealer, KeyDelivery, Report, SealedBox};
use crate::wire::{Salt, peer_id_of, salt_of};
use madake_crypto::{Hkdf, KeyChain, KeyPair, OwnerSecret};
use madake_module::{Result, Time};
use madake_world::{PeerId, channels::Parting, roles::Role};
use std::collections::BTreeMap;
use std::time::Duration;

/// A member who has not confirmed its delivery is sent it again, with exponential backoff between these.
const MIN_RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(4);
const RETURN_PERIOD: Duration = Duration::from_secs(10);

/// A participant who has held the session key, and so is given the next one.
struct Member {
    /// The secret that the member and the owner have agreed. `None` until the member's first report.
    shared: Option<Hkdf>,
    /// The session key when the member joined. Its first report must show that it has this one.
    joined_under: [u8; 32],
    /// The generation of the capability that shows the member to be an editor, besides the present one.
    /// A decision may change the capability before the member has reported.
    capability_generation: u32,
    has_editors_link: bool,
    is_promoted: bool,
    /// The serial of the last delivery that the member has confirmed.
    confirmed: Option<u64>,
    is_present: bool,
    next_attempt: Time,
    retry_interval: Duration,
}

impl Member {
    fn is_awaited(&self, list: &AccessList) -> bool {
        self.is_present && self.confirmed < Some(list.serial)
    }

    fn retry_at_once(&mut self, now: Time) {
        self.next_attempt = now;
        self.retry_interval = MIN_RETRY_INTERVAL;
    }
}

pub(super) struct Owner {
    me: PeerId,
    pub(super) secret: OwnerSecret,
    key_pair: KeyPair,
    sealer: BoxSealer,
    members: BTreeMap<PeerId, Member>,
    /// Until when an owner who has resumed waits for the members that it had promoted.
    pub(super) first_review: Option<Time>,
}

impl Owner {
    pub(super) fn new(now: Time, me: PeerId, secret: OwnerSecret, list: &AccessList) -> Self {
        let first_review = (!list.promoted.is_empty()).then_some(now + RETURN_PERIOD);
        Self {
            me,
            secret,
            key_pair: secret.key_pair(),
            sealer: BoxSealer::new(me),
            members: BTreeMap::new(),
            first_review,
        }
    }

    pub(super) fn handle_peer_joined(
        &mut self,
        now: Time,
        peer: PeerId,
        list: &AccessList,
        key: [u8; 32],
    ) {
        let member = self.members.entry(peer).or_insert(Member {
            shared: None,
            joined_under: key,
            capability_generation: list.capability_generation,
            has_editors_link: false,
            is_promoted: list.promoted.contains(&peer),
            confirmed: None,
            is_present: true,
            next_attempt: now,
            retry_interval: MIN_RETRY_INTERVAL,
        });
        member.is_present = true;
        member.retry_at_once(now);
    }

    /// A member who has only timed out keeps its role, even if the editors' link changes meanwhile.
    pub(super) fn handle_peer_left(&mut self, peer: PeerId, parting: Parting) {
        match self.members.get_mut(&peer) {
            Some(member)
                if parting == Parting::Silence
                    || member.is_promoted && parting == Parting::Distance =>
            {
                member.is_present = false
            }
            _ => drop(self.members.remove(&peer)),
        }
    }

    pub(super) fn role_of(&self, peer: PeerId, list: &AccessList) -> Option<Role> {
        let member = self.members.get(&peer).filter(|member| member.shared.is_some())?;
        let is_editor = member.has_editors_link || list.promoted.contains(&peer);
        Some(if is_editor { Role::Editor } else { Role::Viewer })
    }

    /// Returns the delivery that answers the report, if the member needs one.
    pub(super) fn handle_report(
        &mut self,
        salt: Salt,
        public_key: [u8; 32],
        sealed: SealedBox,
        list: &AccessList,
        key: [u8; 32],
    ) -> Option<AccessMessage> {
        let peer = peer_id_of(salt);
        // A peer id is a hash of its public key, so nobody can ask for a key in another's name.
        let member = self.members.get_mut(&peer).filter(|_| salt == salt_of(&public_key))?;
        let shared = member.shared.clone().or_else(|| self.key_pair.agree(&public_key))?;
        let Report { key: their_key, capability, delivered } = sealed.open(&shared, peer)?;
        if member.shared.is_none() && their_key != member.joined_under {
            return None;
        }
        member.shared = Some(shared);
        let generations = [member.capability_generation, list.capability_generation];
        member.has_editors_link |= generations
            .into_iter()
            .any(|generation| capability == Some(self.secret.capability(generation).0));
        let serial = delivered.filter(|(owner, _)| *owner == self.me).map(|(_, serial)| serial);
        member.confirmed = member.confirmed.max(serial);
        if member.confirmed == Some(list.serial) { None } else { self.delivery(peer, list, key) }
    }

    fn delivery(
        &mut self,
        peer: PeerId,
        list: &AccessList,
        key: [u8; 32],
    ) -> Option<AccessMessage> {
        let is_editor = self.role_of(peer, list)? == Role::Editor;
        let member = self.members.get(&peer)?;
        let capability = self.secret.capability(list.capability_generation);
        let delivery = KeyDelivery {
            serial: list.serial,
            key,
            capability: member.has_editors_link.then_some(capability.0),
            editing_secret: is_editor.then(|| capability.editing_secret(list.editing_generation)),
        };
        Some(AccessMessage::KeyDelivery(self.sealer.seal(member.shared.as_ref()?, &delivery)))
    }

    /// The polls and deliveries that are due. `key` is the session key that goes with `list`.
    pub(super) fn poll_messages(
        &mut self,
        now: Time,
        list: &AccessList,
        key: [u8; 32],
    ) -> Vec<(PeerId, AccessMessage)> {
        let mut due = Vec::new();
        for (peer, member) in &mut self.members {
            if member.is_awaited(list) && member.next_attempt <= now {
                member.next_attempt = now + member.retry_interval;
                member.retry_interval = MAX_RETRY_INTERVAL.min(member.retry_interval * 2);
                due.push(*peer);
            }
        }
        let message = |peer| (peer, self.delivery(peer, list, key).unwrap_or(AccessMessage::Poll));
        due.into_iter().map(message).collect()
    }

    /// `None` once every member who is present has confirmed its delivery.
    pub(super) fn deadline(&self, list: &AccessList) -> Option<Time> {
        let awaited = self.members.values().filter(|member| member.is_awaited(list));
        awaited.map(|member| member.next_attempt).min()
    }

    /// The signed list that gives `peer` this role, or `None` if it has the role already.
    pub(super) fn set_role(
        &mut self,
        now: Time,
        peer: PeerId,
        role: Role,
        list: &AccessList,
    ) -> Result<Option<Vec<u8>>> {
        let old_role = self
            .role_of(peer, list)
            .ok_or("they have not said what their link is yet; try again")?;
        let member = self.members.get_mut(&peer).ok_or("they are not here")?;
        let mut next = list.clone();
        match role {
            _ if role == old_role => return Ok(None),
            Role::Owner => return Err("a session keeps its owner; choose editor or viewer".into()),
            Role::Editor if list.promoted.len() >= MAX_PROMOTED => {
                return Err(format!(
                    "{MAX_PROMOTED} viewers have been made editors already; send an editor's link"
                )
                .into());
            }
            Role::Editor => {
                member.is_promoted = true;
                next.promoted.push(peer);
                next.demoted.retain(|other| *other != peer);
            }
            Role::Viewer => {
                if member.has_editors_link {
                    next.capability_generation += 1;
                    next.editing_generation = 0;
                } else {
                    next.editing_generation += 1;
                }
                member.capability_generation = next.capability_generation;
                member.has_editors_link = false;
                member.is_promoted = false;
                next.promoted.retain(|other| *other != peer);
                push_recent(&mut next.demoted, peer);
            }
        }
        Ok(Some(self.sign(now, next)))
    }

    /// The signed list that mutes `peer`, or no longer does.
    pub(super) fn set_muted(
        &mut self,
        now: Time,
        peer: PeerId,
        is_muted: bool,
        list: &AccessList,
    ) -> Result<Vec<u8>> {
        let mut next = list.clone();
        next.muted.retain(|other| *other != peer);
        // In a world with cells, somebody who is not here may only be far away.
        if next.muted.len() >= MAX_MUTED {
            next.muted.retain(|other| self.members.contains_key(other));
        }
        if is_muted && next.muted.len() >= MAX_MUTED {
            return Err(format!("{MAX_MUTED} people are muted already; unmute one of them").into());
        }
        next.muted.extend(is_muted.then_some(peer));
        Ok(self.sign(now, next))
    }

    pub(super) fn has_editors_link(&self, peer: PeerId) -> bool {
        self.members.get(&peer).is_some_and(|member| member.has_editors_link)
    }

    /// The signed list that follows the promoted members' comings and goings, if there have been any. One
    /// who is absent could otherwise return by a viewer's link, and sign with the key that it has kept.
    pub(super) fn review_promotions(&mut self, now: Time, list: &AccessList) -> Option<Vec<u8>> {
        self.first_review.take_if(|due| *due <= now);
        let present =
            self.members.iter().filter(|(_, member)| member.is_promoted && member.is_present);
        let promoted = Vec::from_iter(present.map(|(peer, _)| *peer).take(MAX_PROMOTED));
        let has_any_left = list.promoted.iter().any(|peer| !promoted.contains(peer));
        if self.first_review.is_some() || !has_any_left && promoted.len() == list.promoted.len() {
            return None;
        }
        let editing_generation = list.editing_generation + u32::from(has_any_left);
        Some(self.sign(now, AccessList { promoted, editing_generation, ..list.clone() }))
    }

    /// The signed list that changes every key. Whoever is absent is left out with `peer`, since the owner
    /// cannot see who they are.
    pub(super) fn dismiss(
        &mut self,
        now: Time,
        peer: PeerId,
        list: &AccessList,
    ) -> Result<Vec<u8>> {
        if list.key_generation >= KeyChain::LAST_GENERATION {
            return Err(
                "this session's key cannot change again; save the session, and host the file"
                    .into(),
            );
        }
        self.members.remove(&peer).ok_or("they are not here")?;
        self.members.retain(|_, member| member.is_present);
        let mut next = list.clone();
        next.key_generation += 1;
        next.capability_generation += 1;
        next.editing_generation = 0;
        next.promoted.retain(|other| self.members.contains_key(other));
        push_recent(&mut next.dismissed, peer);
        Ok(self.sign(now, next))
    }

    fn sign(&mut self, now: Time, mut next: AccessList) -> Vec<u8> {
        let capability = self.secret.capability(next.capability_generation);
        next.serial += 1;
        next.link_editing_key = capability.editing_key(0);
        next.editing_key = capability.editing_key(next.editing_generation);
        for member in self.members.values_mut() {
            member.retry_at_once(now);
        }
        next.sign(&self.key_pair)
    }
}
