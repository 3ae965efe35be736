//! Which objects exist, and who owns them.
//!
//! [`atlas`] and [`replica`] hold the protocol, which does no I/O. This file joins it to the kernel.

mod cell_replicas;
mod entry;
mod message;
mod replica;
mod table;
#[cfg(test)]
mod tests;

use cell_replicas::CellReplicas;
use madake_kit::Subscriptions;
use madake_module::abi::{ROption, RSlice, RVec};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope};
use madake_world::directory::{
    Checkpoint, Description, Directory, DirectoryProvider, Event, Grip, ObjectId, Ownership,
};
use madake_world::{Batch, Lag, PeerId, cells::Cell, link::Link};
use std::time::Duration;

/// How long to listen before concluding that nobody else is there.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);
/// The same, when the link says that somebody was.
const JOIN_TIMEOUT_WITH_CONTACTS: Duration = Duration::from_secs(3);

struct DirectoryModule {
    host: Host<Self>,
    channels: Channels,
    replicas: CellReplicas,
    subscriptions: Subscriptions,
    update: NodeId,
    /// When that has work. Most datagrams are for objects, and bring none.
    due: Option<Time>,
    events: RVec<Event>,
    arrived: Batch<Envelope>,
    has_warned: bool,
}

impl Module for DirectoryModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let (channels, link): (Channels, Link) = (host.service()?, host.service()?);
        let invitation = link.invitation()?;
        let join_timeout = match &invitation.contacts[..] {
            _ if invitation.is_new => Duration::ZERO,
            [] => JOIN_TIMEOUT,
            _ => JOIN_TIMEOUT_WITH_CONTACTS,
        };
        let (me, grid) = (channels.me()?.id, invitation.grid.into());
        let replicas = CellReplicas::new(me, grid, link.objects()?, host.now(), join_timeout)?;
        let mut subscriptions = Subscriptions::default();
        subscriptions.set(&channels, [ChannelId::DIRECTORY].into())?;
        let receive =
            host.add_callback("receive", Place::After(channels.node()?), Self::receive_messages)?;
        let update = host.add_callback("update", Place::After(receive), Self::update)?;
        host.wake(update);
        host.offer::<Directory>()?;
        Ok(Self {
            due: Some(host.now()),
            host,
            channels,
            replicas,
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
        self.subscriptions
            .iter()
            .try_for_each(|it| self.channels.receive(it, &mut self.arrived))?;
        for (envelope, message) in self.arrived.iter() {
            self.replicas.handle_message(now, envelope, message);
        }
        let events = self.channels.events()?;
        events.iter().for_each(|event| self.replicas.handle_peer(now, event));
        if !self.arrived.is_empty() || !events.is_empty() || self.replicas.has_pending_requests() {
            self.due = Some(now);
        }
        self.arrived.clear();
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let now = self.host.now();
        if self.due.is_none_or(|time| now < time) {
            self.events.clear();
            return Ok(());
        }
        let is_large = self.channels.is_large()?;
        let backlog = |peer| self.channels.backlog(ChannelId::DIRECTORY, peer).unwrap_or(0);
        if self.replicas.handle_time(now, is_large, backlog).is_some()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            self.host.warn("a participant is heard but does not answer; a firewall between you may be blocking UDP (see --port)");
        }
        self.events = self.replicas.take_events().into();
        self.due = self.replicas.poll_deadline(now);
        self.host.wake_at(self.update, self.due);
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        self.subscribe()?;
        self.replicas.take_messages().into_iter().try_for_each(|(channel, delivery, message)| {
            self.channels.send(channel, delivery, message.as_slice().into())
        })
    }

    /// To the channels of the cells that we hold, and to that for what is said to us alone.
    fn subscribe(&mut self) -> Result<()> {
        let of_cells =
            || self.replicas.cells().map(ChannelId::directory).filter(|it| it.cell().is_some());
        let wanted = || [ChannelId::DIRECTORY].into_iter().chain(of_cells());
        if !wanted().eq(self.subscriptions.iter()) {
            self.subscriptions.set(&self.channels, wanted().collect())?;
        }
        Ok(())
    }

    /// Sends what a local change has brought about, and lets the consumers hear of it.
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

    fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()> {
        let upgraded =
            self.replicas.with_replica_of(id, |replica| replica.upgrade(id, description));
        self.publish(upgraded)
    }

    fn remove(&mut self, id: ObjectId) -> Result<()> {
        let removed = self.replicas.with_replica_of(id, |replica| replica.remove(id));
        self.publish(removed)
    }

    fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()> {
        // It is sent with the state that may follow.
        self.update_soon();
        self.replicas.with_replica_of(id, |replica| replica.claim(id, grip))
    }

    fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()> {
        let offered = self.replicas.with_replica_of(id, |replica| replica.offer(id, peer, lapse));
        self.publish(offered)
    }

    fn take_over(&mut self, id: ObjectId) -> Result<()> {
        let subscriptions = self.replicas.with_replica_of(id, |replica| replica.take_over(id));
        self.publish(subscriptions)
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

    fn save(&mut self, id: ObjectId, lag: Lag, state: RSlice<'_, u8>) -> Result<()> {
        let saved = self.replicas.save(self.host.now(), id, lag, &state);
        self.publish(saved)
    }
}

impl Drop for DirectoryModule {
    fn drop(&mut self) {
        let Some((successor, messages)) = self.replicas.handoff() else { return };
        for message in messages {
            let (delivery, message) = (Delivery::ReliableTo(successor), message.as_slice().into());
            // It fails only if the channels have stopped.
            let _ = self.channels.send(ChannelId::DIRECTORY, delivery, message);
        }
    }
}

madake_module::export_module!(DirectoryModule);
