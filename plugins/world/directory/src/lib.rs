//! The `directory` module: a replicated table of which objects exist, who owns them, and their
//! saved states.
//!
//! [`cell_replicas`] and [`replica`] hold the protocol, which does no I/O, and this file connects
//! it to the kernel. The specifications are `docs/protocols/directory.md` and
//! `docs/protocols/cells.md`.

mod cell_replicas;
mod entry;
mod handoff;
mod hash;
mod kept_entry;
mod known_entries;
mod local_edits;
mod message;
mod permissions;
mod replica;
mod signatures;
mod table;
#[cfg(test)]
mod tests;

use cell_replicas::CellReplicas;
use handoff::WantedBundle;
use madake_kit::Subscriptions;
use madake_module::abi::{ROption, RSlice, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket, Time};
use madake_world::channels::{ChannelId, Channels, Envelope};
use madake_world::directory::{
    Checkpoint, Description, Directory, DirectoryProvider, Event, Grip, LostWork, ObjectCopy,
    ObjectId, Overwritten, Ownership,
};
use madake_world::roles::{Rights, Roles};
use madake_world::{Batch, Lag, PeerId, bundles::Bundles, cells::Cell, link::Link, store::Store};
use signatures::MessageSignatures;
use std::time::Duration;
use tracing::debug;

/// How long to listen before concluding that nobody else is in the session.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The join timeout when the link names contacts, so that somebody is likely to be there.
const JOIN_TIMEOUT_WITH_CONTACTS: Duration = Duration::from_secs(3);

struct DirectoryModule {
    host: Host<Self>,
    channels: Channels,
    bundles: Bundles,
    roles: Roles,
    /// `None` if the session has no owner.
    signatures: Option<MessageSignatures>,
    /// How many messages have lacked a valid signature. Only the log uses this.
    unsigned_messages: u64,
    /// `None` if the session is not being kept.
    store: Option<Store>,
    replicas: CellReplicas,
    /// The bundles of handoffs that are being fetched, each with its sender and its handoff's number.
    fetches: Vec<(PeerId, u64, Ticket<()>)>,
    /// The reply to `leave`, until the last handoff is over.
    leaving: Option<Reply<bool>>,
    subscriptions: Subscriptions,
    update: NodeId,
    /// When `update` next has work. It also runs after every datagram, and most of those are for
    /// objects and give it none.
    due: Option<Time>,
    events: RVec<Event>,
    arrived: Batch<Envelope>,
    /// Whether the user has been warned of a peer whose snapshot timed out.
    has_warned: bool,
}

impl Module for DirectoryModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let channels: Channels = host.service()?;
        let link: Link = host.service()?;
        let invitation = link.invitation()?;
        let join_timeout = match &invitation.contacts[..] {
            _ if invitation.is_new => Duration::ZERO,
            [] => JOIN_TIMEOUT,
            _ => JOIN_TIMEOUT_WITH_CONTACTS,
        };
        let me = channels.me()?.id;
        let grid = invitation.grid.into();
        let store = host.find::<Store>();
        let journals = store.as_ref().map(Store::take_journals).transpose()?.map(RVec::into_vec);
        let mut replicas =
            CellReplicas::new(me, grid, link.take_objects()?, journals, host.now(), join_timeout)?;
        let bundles: Bundles = host.service()?;
        let holder = bundles.clone();
        replicas.can_hand_off =
            Box::new(move |reference| holder.can_hand_off(reference) == Ok(true));
        replicas.may_be_successor = host.setting("directory.successor")?.unwrap_or(true);
        let mut subscriptions = Subscriptions::default();
        subscriptions.set(&channels, [ChannelId::DIRECTORY].into())?;
        let receive =
            host.add_callback("receive", Place::After(channels.node()?), Self::receive_messages)?;
        let update = host.add_callback("update", Place::After(receive), Self::update)?;
        let roles: Roles = host.service()?;
        host.add_callback("rights", Place::After(roles.node()?), Self::follow_rights)?;
        let rights = roles.rights()?;
        let signatures = MessageSignatures::new(&rights);
        replicas.set_rights(host.now(), rights);
        host.wake(update);
        host.offer::<Directory>()?;
        Ok(Self {
            due: Some(host.now()),
            host,
            channels,
            bundles,
            roles,
            signatures,
            unsigned_messages: 0,
            store,
            replicas,
            fetches: Vec::new(),
            leaving: None,
            subscriptions,
            update,
            events: RVec::new(),
            arrived: Batch::default(),
            has_warned: false,
        })
    }
}

impl DirectoryModule {
    fn receive_messages(&mut self) -> Result<()> {
        let now = self.host.now();
        for channel in self.subscriptions.iter() {
            self.channels.receive(channel, &mut self.arrived)?;
        }
        for (envelope, message) in self.arrived.iter() {
            if self.signatures.as_mut().is_none_or(|signatures| signatures.admit(envelope, message))
            {
                self.replicas.handle_message(now, envelope, message);
            } else {
                self.unsigned_messages += 1;
                if self.unsigned_messages.is_power_of_two() {
                    debug!(peer = %envelope.from, count = self.unsigned_messages, "refused a change that no editor has signed");
                }
            }
        }
        let events = self.channels.events()?;
        for event in &events {
            self.replicas.handle_peer(now, event);
        }
        if !self.arrived.is_empty() || !events.is_empty() || self.replicas.has_pending_requests() {
            self.due = Some(now);
        }
        self.arrived.clear();
        Ok(())
    }

    fn follow_rights(&mut self) -> Result<()> {
        let rights = self.roles.rights()?;
        let old = self.replicas.rights();
        if rights == *old {
            return Ok(());
        }
        let keys = |rights: &Rights| (rights.role, rights.editing_key, rights.editing_secret);
        if keys(&rights) != keys(old) {
            self.signatures = MessageSignatures::new(&rights);
        }
        self.replicas.set_rights(self.host.now(), rights);
        self.publish(Ok(()))
    }

    fn update(&mut self) -> Result<()> {
        let now = self.host.now();
        let has_fetched = self.follow_fetches();
        if !has_fetched && self.due.is_none_or(|time| now < time) {
            self.events.clear();
            return Ok(());
        }
        let is_large = self.channels.is_large()?;
        let backlog = |peer| self.channels.backlog(ChannelId::DIRECTORY, peer).unwrap_or(0);
        let timed_out = self.replicas.handle_time(now, is_large, backlog);
        if timed_out.is_some() && !self.has_warned {
            self.has_warned = true;
            self.host.warn("a participant is heard but does not answer; a firewall between you may be blocking UDP (see --port)");
        }
        self.events = self.replicas.take_events().into();
        if self.events.contains(&Event::Joined) {
            self.warn_if_no_editor_answered()?;
        }
        if let Some((update, store)) = self.replicas.poll_update(now).zip(self.store.as_ref()) {
            store.write(update)?;
        }
        if let Some(is_shared) = self.replicas.may_leave()
            && let Some(reply) = self.leaving.take()
        {
            reply.send(Ok(is_shared));
        }
        self.due = self.replicas.poll_deadline(now);
        self.host.wake_at(self.update, self.due);
        self.send()
    }

    fn warn_if_no_editor_answered(&self) -> Result<()> {
        let lacks_changes =
            |signatures: &MessageSignatures| signatures.lacks_signatures(Cell::WHOLE);
        if self.replicas.cells().eq([Cell::WHOLE])
            && self.signatures.as_ref().is_some_and(lacks_changes)
            && !self.channels.peers()?.is_empty()
        {
            self.host.warn("only viewers have answered, so you may be seeing an earlier state; it is brought up to date when the owner or an editor comes");
        }
        Ok(())
    }

    /// Starts to fetch the bundles that peers have handed off. Returns whether any fetch has ended.
    fn follow_fetches(&mut self) -> bool {
        for WantedBundle { from, number, reference } in self.replicas.take_wanted_bundles() {
            let (done, ticket) = self.host.ticket(self.update);
            // A failure drops `done`, which fails the ticket.
            let _ = self.bundles.hold(reference, done);
            self.fetches.push((from, number, ticket));
        }
        let before = self.fetches.len();
        self.fetches.retain(|(from, number, ticket)| {
            let Some(outcome) = ticket.redeem() else { return true };
            self.replicas.handle_fetched(*from, *number, outcome.is_ok());
            false
        });
        self.fetches.len() < before
    }

    fn send(&mut self) -> Result<()> {
        self.subscribe()?;
        for (channel, delivery, message) in self.replicas.take_messages() {
            let messages = match &mut self.signatures {
                Some(signatures) => signatures.prepare(message),
                None => vec![message],
            };
            for message in messages {
                self.channels.send(channel, delivery, message.as_slice().into())?;
            }
        }
        Ok(())
    }

    /// Subscribes to the directory channel of each held cell, and to `ChannelId::DIRECTORY`, which
    /// carries all unicast messages.
    fn subscribe(&mut self) -> Result<()> {
        let of_cells = || {
            self.replicas
                .cells()
                .map(ChannelId::directory)
                .filter(|channel| channel.cell().is_some())
        };
        let wanted = || [ChannelId::DIRECTORY].into_iter().chain(of_cells());
        if !wanted().eq(self.subscriptions.iter()) {
            self.subscriptions.set(&self.channels, wanted().collect())?;
        }
        Ok(())
    }

    /// Sends the messages that a local change has queued, and schedules its events for consumers.
    fn publish<T>(&mut self, changed: Result<T>) -> Result<T> {
        self.update_soon();
        self.send().and(changed)
    }

    fn update_soon(&mut self) {
        self.due = Some(self.host.now());
        self.host.wake(self.update);
    }
}

impl DirectoryProvider for DirectoryModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.update)
    }

    fn events(&mut self) -> Result<RVec<Event>> {
        Ok(self.events.clone())
    }

    fn description(&mut self, id: ObjectId) -> Result<ROption<Description>> {
        Ok(self.replicas.entry(id).and_then(|entry| entry.description.clone()).into())
    }

    fn ownership(&mut self, id: ObjectId) -> Result<Ownership> {
        Ok(self.replicas.entry(id).map(|entry| entry.claim.ownership()).unwrap_or_default())
    }

    fn checkpoint(&mut self, id: ObjectId) -> Result<ROption<Checkpoint>> {
        Ok(self.replicas.entry(id).and_then(|entry| entry.checkpoint()).into())
    }

    fn add(&mut self, description: Description) -> Result<ObjectId> {
        let added = self.replicas.add(self.host.now(), description);
        self.publish(added)
    }

    fn add_in(
        &mut self,
        cell: Cell,
        description: Description,
        state: RSlice<'_, u8>,
    ) -> Result<ObjectId> {
        let added = self.replicas.add_in(self.host.now(), cell, description, &state);
        self.publish(added)
    }

    fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()> {
        let upgraded =
            self.replicas.edit(self.host.now(), id, |replica| replica.upgrade(id, description));
        self.publish(upgraded)
    }

    fn remove(&mut self, id: ObjectId) -> Result<()> {
        let removed = self.replicas.remove(self.host.now(), id);
        self.publish(removed)
    }

    fn remover(&mut self, id: ObjectId) -> Result<ROption<PeerId>> {
        Ok(self.replicas.remover(id).into())
    }

    fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()> {
        // The claim is not sent yet, so that it can share a message with a state saved in this turn.
        self.update_soon();
        self.replicas.with_replica_of(id, |replica| replica.claim(id, grip))
    }

    fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()> {
        let offered = self.replicas.with_replica_of(id, |replica| replica.offer(id, peer, lapse));
        self.publish(offered)
    }

    fn take_over(&mut self, id: ObjectId) -> Result<()> {
        let taken = self.replicas.with_replica_of(id, |replica| replica.take_over(id));
        self.publish(taken)
    }

    fn set_running(&mut self, id: ObjectId, is_running: bool) -> Result<()> {
        self.replicas.set_running(self.host.now(), id, is_running);
        self.publish(Ok(()))
    }

    fn cell(&mut self, id: ObjectId) -> Result<Cell> {
        self.replicas.cell_of(id)
    }

    fn relocate(&mut self, id: ObjectId, cell: Cell) -> Result<()> {
        let moved = self.replicas.relocate(self.host.now(), id, cell);
        self.publish(moved)
    }

    fn set_range(&mut self, cells: RSlice<'_, Cell>) -> Result<()> {
        let set = self.replicas.set_range(self.host.now(), &cells);
        self.publish(set)
    }

    fn save(&mut self, id: ObjectId, lag: Lag, state: RSlice<'_, u8>, is_edit: bool) -> Result<()> {
        let saved = self.replicas.save(self.host.now(), id, lag, &state, is_edit);
        self.publish(saved)
    }

    fn take_overwritten(&mut self) -> Result<RVec<Overwritten>> {
        Ok(self.replicas.take_overwritten().into())
    }

    fn set_lost_work(&mut self, id: ObjectId, copies: RVec<ObjectCopy>) -> Result<()> {
        self.replicas.set_lost_work(id, copies.into());
        self.publish(Ok(()))
    }

    fn lost_work(&mut self) -> Result<RVec<LostWork>> {
        Ok(self.replicas.lost_work().collect())
    }

    fn is_locked(&mut self, id: ObjectId) -> Result<bool> {
        Ok(self.replicas.entry(id).is_some_and(|entry| entry.is_locked()))
    }

    fn set_locked(&mut self, id: ObjectId, is_locked: bool) -> Result<()> {
        let set =
            self.replicas.edit(self.host.now(), id, |replica| replica.set_locked(id, is_locked));
        self.publish(set)
    }

    fn distant_objects(&mut self) -> Result<RVec<ObjectCopy>> {
        Ok(self.replicas.distant_objects().collect())
    }

    fn has_unshared_work(&mut self) -> Result<bool> {
        Ok(self.replicas.has_unshared_work())
    }

    fn leave(&mut self, reply: Reply<bool>) -> Result<()> {
        self.leaving = Some(reply);
        self.replicas.leave(self.host.now());
        self.publish(Ok(()))
    }
}

impl Drop for DirectoryModule {
    fn drop(&mut self) {
        if let Some(store) = &self.store {
            let update = self.replicas.take_update(self.host.now());
            let needed = self.replicas.needed_bundles().into_iter().cloned().collect();
            // These fail only if the store has stopped.
            let _ = store.write(update).and_then(|()| store.retain_bundles(needed));
        }
    }
}

madake_module::export_module!(DirectoryModule);
