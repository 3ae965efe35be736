//! The object tier's messages, and the choice of how many of them to take.

use madake_module::Result;
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope};
use madake_world::directory::{ObjectId, Term};
use madake_world::{Batch, Fidelity, Lag, cells::Cell};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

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
    cells: BTreeMap<Cell, Fidelity>,
    /// The most that the user wants of any.
    chosen: Fidelity,
    is_economising: bool,
    taken: BTreeSet<ChannelId>,
    scratch: Vec<u8>,
}

impl Traffic {
    pub(crate) fn new(channels: Channels) -> Self {
        let (cells, is_economising, taken, scratch) = Default::default();
        Self { channels, cells, chosen: Fidelity::High, is_economising, taken, scratch }
    }

    pub(crate) fn set_cells(&mut self, cells: BTreeMap<Cell, Fidelity>) -> Result<()> {
        self.cells = cells;
        self.subscribe()
    }

    pub(crate) fn set_fidelity(&mut self, chosen: Fidelity) -> Result<()> {
        self.chosen = chosen;
        self.subscribe()
    }

    pub(crate) fn economise(&mut self, is_needed: bool) -> Result<()> {
        self.is_economising = is_needed;
        self.subscribe()
    }

    fn subscribe(&mut self) -> Result<()> {
        let ceiling = if self.is_economising { Fidelity::Low } else { self.chosen };
        let wanted = BTreeSet::from_iter(self.cells.iter().flat_map(|(cell, most)| {
            let levels = Fidelity::ALL.into_iter().filter(|level| *level <= ceiling.min(*most));
            levels.map(|level| ChannelId::objects(*cell, level))
        }));
        let mut changed = self.taken.symmetric_difference(&wanted);
        changed
            .try_for_each(|channel| self.channels.subscribe(*channel, wanted.contains(channel)))?;
        self.taken = wanted;
        Ok(())
    }

    pub(crate) fn send(
        &mut self,
        head: Head,
        channel: ChannelId,
        delivery: Delivery,
        bytes: &[u8],
    ) -> Result<()> {
        self.scratch.clear();
        postcard::to_io(&head, &mut self.scratch).expect("a vector takes any length");
        self.scratch.extend_from_slice(bytes);
        self.channels.send(channel, delivery, self.scratch.as_slice().into())
    }

    /// What has come on every channel, with each sender's in the order of sending. `buffer` holds
    /// the bytes.
    pub(crate) fn receive<'a>(
        &self,
        buffer: &'a mut Batch<Envelope>,
    ) -> Result<Vec<(Envelope, Head, &'a [u8])>> {
        buffer.clear();
        self.taken.iter().try_for_each(|channel| self.channels.receive(*channel, buffer))?;
        let parse = |(envelope, message)| {
            postcard::take_from_bytes(message).ok().map(|(head, bytes)| (envelope, head, bytes))
        };
        let mut messages: Vec<(Envelope, _, _)> = buffer.iter().filter_map(parse).collect();
        messages.sort_by_key(|(envelope, ..)| (envelope.from, envelope.stamp));
        Ok(messages)
    }
}
