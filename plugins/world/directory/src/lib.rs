//! Which objects exist, and who owns them.
//!
//! [`replica`] holds the protocol, which does no I/O. This file joins it to the kernel.

mod entry;
mod replica;
mod table;
#[cfg(test)]
mod tests;

use madake_module::abi::{ROption, RSlice, RVec};
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::channels::{ChannelId, Channels, Envelope};
use madake_world::directory::{
    Checkpoint, Description, Directory, DirectoryProvider, Event, Grip, ObjectId, Ownership,
};
use madake_world::{Batch, Lag, PeerId, link::Link};
use replica::Replica;
use std::time::Duration;

/// How long to listen before concluding that nobody else is there.
const PATIENCE: Duration = Duration::from_secs(1);
/// The same, when the link says that somebody was.
const PATIENCE_FOR_CONTACTS: Duration = Duration::from_secs(3);

struct Registrar {
    host: Host<Self>,
    channels: Channels,
    replica: Replica,
    update: NodeId,
    events: RVec<Event>,
    arrived: Batch<Envelope>,
    has_warned: bool,
}

impl Module for Registrar {
    fn start(host: Host<Self>) -> Result<Self> {
        let (channels, link): (Channels, Link) = (host.service()?, host.service()?);
        let patience = match link.invitation()? {
            invitation if invitation.is_new => Duration::ZERO,
            invitation if invitation.contacts.is_empty() => PATIENCE,
            _ => PATIENCE_FOR_CONTACTS,
        };
        let replica = Replica::new(channels.me()?.id, link.objects()?, host.now(), patience)?;
        channels.subscribe(ChannelId::DIRECTORY, true)?;
        let receive =
            host.add_callback("receive", Place::After(channels.node()?), Self::take_in)?;
        let update = host.add_callback("update", Place::After(receive), Self::update)?;
        host.wake(update);
        host.offer::<Directory>()?;
        Ok(Self {
            host,
            channels,
            replica,
            update,
            events: RVec::new(),
            arrived: Batch::default(),
            has_warned: false,
        })
    }
}

impl Registrar {
    fn take_in(&mut self) -> Result<()> {
        let now = self.host.now();
        self.channels.receive(ChannelId::DIRECTORY, &mut self.arrived)?;
        for (envelope, message) in self.arrived.iter() {
            self.replica.handle_message(now, envelope, message);
        }
        self.arrived.clear();
        self.channels.events()?.iter().for_each(|event| self.replica.handle_peer(now, event));
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let backlog = |peer| self.channels.backlog(ChannelId::DIRECTORY, peer).unwrap_or(0);
        if self.replica.handle_time(self.host.now(), backlog).is_some()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            self.host.warn("a participant is heard but does not answer; a firewall between you may be blocking UDP (see --port)");
        }
        self.events = self.replica.take_events().into();
        self.host.wake_at(self.update, self.replica.poll_deadline());
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        self.replica.take_messages().into_iter().try_for_each(|(delivery, message)| {
            self.channels.send(ChannelId::DIRECTORY, delivery, message.as_slice().into())
        })
    }

    /// Sends what a local change has brought about, and lets the consumers hear of it.
    fn publish<T>(&mut self, changed: Result<T>) -> Result<T> {
        self.host.wake(self.update);
        self.send().and(changed)
    }
}

impl DirectoryProvider for Registrar {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.update)
    }

    fn events(&mut self) -> Result<RVec<Event>> {
        Ok(self.events.clone())
    }

    fn description(&mut self, id: ObjectId) -> Result<ROption<Description>> {
        Ok(self.replica.entry(id).ok().and_then(|entry| entry.description.clone()).into())
    }

    fn ownership(&mut self, id: ObjectId) -> Result<Ownership> {
        Ok(self.replica.entry(id).map(|entry| entry.claim.ownership()).unwrap_or_default())
    }

    fn checkpoint(&mut self, id: ObjectId) -> Result<ROption<Checkpoint>> {
        Ok(self.replica.entry(id).ok().and_then(|entry| entry.checkpoint()).into())
    }

    fn add(&mut self, description: Description) -> Result<ObjectId> {
        let added = self.replica.add(description);
        self.publish(added)
    }

    fn upgrade(&mut self, id: ObjectId, description: Description) -> Result<()> {
        let upgraded = self.replica.upgrade(id, description);
        self.publish(upgraded)
    }

    fn remove(&mut self, id: ObjectId) -> Result<()> {
        let removed = self.replica.remove(id);
        self.publish(removed)
    }

    fn claim(&mut self, id: ObjectId, grip: Grip) -> Result<()> {
        // It is sent with the state that may follow.
        self.host.wake(self.update);
        self.replica.claim(id, grip)
    }

    fn offer(&mut self, id: ObjectId, peer: PeerId, lapse: Time) -> Result<()> {
        let offered = self.replica.offer(id, peer, lapse);
        self.publish(offered)
    }

    fn take_over(&mut self, id: ObjectId) -> Result<()> {
        let taken = self.replica.take_over(id);
        self.publish(taken)
    }

    fn set_running(&mut self, id: ObjectId, is_running: bool) -> Result<()> {
        self.replica.set_running(self.host.now(), id, is_running);
        self.publish(Ok(()))
    }

    fn save(&mut self, id: ObjectId, lag: Lag, state: RSlice<'_, u8>) -> Result<()> {
        let saved = self.replica.save(self.host.now(), id, lag, &state);
        self.publish(saved)
    }
}

madake_module::export_module!(Registrar);
