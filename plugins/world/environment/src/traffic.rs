//! The object tier's messages, and the choice of how many of them to take.

use crate::heads::{Alias, Head, Reader, Writer};
use madake_kit::Subscriptions;
use madake_module::{Result, Time};
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope};
use madake_world::{Batch, Fidelity, cells::Cell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(crate) struct Traffic {
    channels: Channels,
    cells: BTreeMap<Cell, Fidelity>,
    /// The most that the user wants of any.
    chosen: Fidelity,
    is_economising: bool,
    taken: Subscriptions,
    writer: Writer,
    scratch: Vec<u8>,
}

impl Traffic {
    pub(crate) fn new(channels: Channels) -> Self {
        let (cells, is_economising, taken, writer, scratch) = Default::default();
        Self { channels, cells, chosen: Fidelity::High, is_economising, taken, writer, scratch }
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
        self.taken.set(&self.channels, wanted)
    }

    pub(crate) fn send(
        &mut self,
        now: Time,
        head: Head,
        alias: &mut Option<Alias>,
        cell: Cell,
        fidelity: Fidelity,
        bytes: &[u8],
    ) -> Result<()> {
        self.scratch.clear();
        self.writer.write(now, head, alias, fidelity, &mut self.scratch);
        self.finish(ChannelId::objects(cell, fidelity), Delivery::Unreliable, bytes)
    }

    pub(crate) fn send_reliably(&mut self, head: Head, cell: Cell, bytes: &[u8]) -> Result<()> {
        self.scratch.clear();
        Writer::write_whole(head, &mut self.scratch);
        self.finish(ChannelId::objects(cell, Fidelity::Low), Delivery::Reliable, bytes)
    }

    fn finish(&mut self, channel: ChannelId, delivery: Delivery, bytes: &[u8]) -> Result<()> {
        self.scratch.extend_from_slice(bytes);
        self.channels.send(channel, delivery, self.scratch.as_slice().into())
    }

    /// Replaces what is in the inbox with what has come on every channel.
    pub(crate) fn receive(&self, Inbox { batch, order, .. }: &mut Inbox) -> Result<()> {
        batch.clear();
        order.clear();
        self.taken.iter().try_for_each(|channel| self.channels.receive(channel, batch))?;
        order.extend(batch.iter().scan(0, |end, (envelope, message)| {
            *end += message.len();
            Some((envelope, *end - message.len()..*end))
        }));
        order
            .sort_unstable_by_key(|(envelope, bytes)| (envelope.from, envelope.stamp, bytes.start));
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Inbox {
    batch: Batch<Envelope>,
    /// Each message's place among the batch's bytes.
    order: Vec<(Envelope, Range<usize>)>,
    pub(crate) heads: Reader,
}

impl Inbox {
    /// Each sender's come in the order of sending.
    pub(crate) fn messages(&mut self) -> impl Iterator<Item = (Envelope, Head, &[u8])> {
        let (heads, all) = (&mut self.heads, self.batch.bytes());
        self.order.drain(..).filter_map(move |(envelope, place)| {
            let (head, bytes) = heads.read(envelope.from, envelope.stamp, &all[place])?;
            Some((envelope, head, bytes))
        })
    }
}
