//! The `chat` module: text messages, with a history that late joiners get and every participant keeps.
//!
//! [`replica`] holds the protocol, and this file connects it to the channels and the store.

mod history;
mod line;
mod replica;
#[cfg(test)]
mod tests;

use history::History;
use madake_kit::{ChatStore, ClockReading};
use madake_module::abi::{RStr, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::Batch;
use madake_world::channels::{ChannelId, Channels, Envelope};
use madake_world::chat::{Chat, ChatEvent, ChatMessage, ChatProvider};
use replica::Replica;
use std::time::Duration;

/// New lines wait this long for others to be written with.
const WRITE_DELAY: Duration = Duration::from_millis(500);

struct ChatModule {
    host: Host<Self>,
    channels: Channels,
    store: Option<ChatStore>,
    replica: Replica,
    /// The callback that runs `update`. Consumers place their callbacks after it.
    update: NodeId,
    write: NodeId,
    is_write_due: bool,
    events: RVec<ChatEvent>,
    arrived: Batch<Envelope>,
}

impl Module for ChatModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let channels: Channels = host.service()?;
        channels.subscribe(ChannelId::CHAT, true)?;
        host.add_callback("receive", Place::After(channels.node()?), Self::receive)?;
        let update = host.add_callback("update", Place::Root, Self::update)?;
        host.wake(update);
        host.offer::<Chat>()?;
        let store = host.find::<ChatStore>();
        let kept = store.as_ref().map(ChatStore::take_chat).transpose()?.unwrap_or_default();
        Ok(Self {
            replica: Replica::new(host.now(), channels.me()?, History::from_stored(&kept)),
            write: host.add_callback("write", Place::Root, Self::write)?,
            host,
            channels,
            store,
            update,
            is_write_due: false,
            events: RVec::new(),
            arrived: Batch::default(),
        })
    }
}

impl ChatModule {
    fn unix_seconds(&self) -> u64 {
        ClockReading::of(self.host.clock()).unix.as_secs()
    }

    fn receive(&mut self) -> Result<()> {
        let now = self.host.now();
        let events = self.channels.events()?;
        for event in &events {
            self.replica.handle_event(now, event);
        }
        self.channels.receive(ChannelId::CHAT, &mut self.arrived)?;
        for (envelope, bytes) in self.arrived.iter() {
            if let Ok(message) = postcard::from_bytes(bytes) {
                self.replica.handle_message(now, self.unix_seconds(), envelope.from, message);
            }
        }
        if !events.is_empty() || !self.arrived.is_empty() {
            self.host.wake(self.update);
        }
        self.arrived.clear();
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        let now = self.host.now();
        self.host.wake_at(self.update, self.replica.handle_time(now));
        for (delivery, message) in self.replica.outbox.drain(..) {
            let bytes = madake_kit::encoded(&message);
            self.channels.send(ChannelId::CHAT, delivery, bytes.as_slice().into())?;
        }
        self.events = std::mem::take(&mut self.replica.events).into();
        if !self.events.is_empty() && !std::mem::replace(&mut self.is_write_due, true) {
            self.host.wake_at(self.write, Some(now + WRITE_DELAY));
        }
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        match &self.store {
            Some(store) if std::mem::take(&mut self.is_write_due) => {
                store.write_chat(self.replica.history.to_stored().into())
            }
            _ => Ok(()),
        }
    }
}

impl ChatProvider for ChatModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.update)
    }

    fn events(&mut self) -> Result<RVec<ChatEvent>> {
        Ok(self.events.clone())
    }

    fn messages(&mut self) -> Result<RVec<ChatMessage>> {
        Ok(self.replica.history.lines().into_iter().map(ChatMessage::from).collect())
    }

    fn say(&mut self, text: RStr<'_>) -> Result<()> {
        self.host.wake(self.update);
        self.replica.say(self.host.now(), self.unix_seconds(), &text)
    }
}

impl Drop for ChatModule {
    fn drop(&mut self) {
        // These fail only if the channels or the store have stopped.
        let _ = self.update();
        let _ = self.write();
    }
}

madake_module::export_module!(ChatModule);
