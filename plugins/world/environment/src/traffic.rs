//! The object tier's messages, and the choice of how many of them to take.

use madake_module::Result;
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope};
use madake_world::directory::{ObjectId, Term};
use madake_world::{Batch, Fidelity, Lag};
use serde::{Deserialize, Serialize};

/// What goes before an object's own bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) id: ObjectId,
    /// So that one version of a module never reads another's.
    pub(crate) edition: u32,
    /// If the sender takes itself for the owner.
    pub(crate) term: Option<Term>,
    pub(crate) lag: Lag,
}

pub(crate) struct Traffic {
    channels: Channels,
    scratch: Vec<u8>,
}

impl Traffic {
    pub(crate) fn new(channels: Channels) -> Self {
        Self { channels, scratch: Vec::new() }
    }

    pub(crate) fn set_fidelity(&self, chosen: Fidelity) -> Result<()> {
        Fidelity::ALL.into_iter().try_for_each(|level| {
            self.channels.subscribe(ChannelId::objects(level), level <= chosen)
        })
    }

    pub(crate) fn send(
        &mut self,
        head: Head,
        fidelity: Fidelity,
        delivery: Delivery,
        bytes: &[u8],
    ) -> Result<()> {
        self.scratch.clear();
        postcard::to_io(&head, &mut self.scratch).expect("a vector takes any length");
        self.scratch.extend_from_slice(bytes);
        self.channels.send(ChannelId::objects(fidelity), delivery, self.scratch.as_slice().into())
    }

    /// What has come at every fidelity, with each sender's in the order of sending. `buffer` holds
    /// the bytes.
    pub(crate) fn receive<'a>(
        &self,
        buffer: &'a mut Batch<Envelope>,
    ) -> Result<Vec<(Envelope, Head, &'a [u8])>> {
        buffer.clear();
        Fidelity::ALL
            .into_iter()
            .try_for_each(|level| self.channels.receive(ChannelId::objects(level), buffer))?;
        let parse = |(envelope, message)| {
            postcard::take_from_bytes(message).ok().map(|(head, bytes)| (envelope, head, bytes))
        };
        let mut messages: Vec<(Envelope, _, _)> = buffer.iter().filter_map(parse).collect();
        messages.sort_by_key(|(envelope, ..)| (envelope.from, envelope.stamp));
        Ok(messages)
    }
}
