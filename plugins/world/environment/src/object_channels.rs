//! The object tier's messages, and the choice of how many of them to take.

use crate::headers::{HeaderAlias, HeaderCompressor, HeaderDecompressor, ObjectHeader};
use madake_kit::Subscriptions;
use madake_module::{Result, Time};
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope};
use madake_world::{Batch, Fidelity, cells::Cell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(crate) struct ObjectChannels {
    channels: Channels,
    cells: BTreeMap<Cell, Fidelity>,
    /// The most that the user wants of any.
    max_fidelity: Fidelity,
    is_economising: bool,
    subscriptions: Subscriptions,
    compressor: HeaderCompressor,
    scratch: Vec<u8>,
}

impl ObjectChannels {
    pub(crate) fn new(channels: Channels) -> Self {
        let (cells, is_economising, subscriptions, compressor, scratch) = Default::default();
        Self {
            channels,
            cells,
            max_fidelity: Fidelity::High,
            is_economising,
            subscriptions,
            compressor,
            scratch,
        }
    }

    pub(crate) fn set_cells(&mut self, cells: BTreeMap<Cell, Fidelity>) -> Result<()> {
        self.cells = cells;
        self.subscribe()
    }

    pub(crate) fn set_fidelity(&mut self, max_fidelity: Fidelity) -> Result<()> {
        self.max_fidelity = max_fidelity;
        self.subscribe()
    }

    pub(crate) fn economise(&mut self, is_needed: bool) -> Result<()> {
        self.is_economising = is_needed;
        self.subscribe()
    }

    fn subscribe(&mut self) -> Result<()> {
        let ceiling = if self.is_economising { Fidelity::Low } else { self.max_fidelity };
        let wanted = BTreeSet::from_iter(self.cells.iter().flat_map(|(cell, cell_fidelity)| {
            let levels =
                Fidelity::ALL.into_iter().filter(|level| *level <= ceiling.min(*cell_fidelity));
            levels.map(|level| ChannelId::objects(*cell, level))
        }));
        self.subscriptions.set(&self.channels, wanted)
    }

    pub(crate) fn send(
        &mut self,
        now: Time,
        header: ObjectHeader,
        alias: &mut Option<HeaderAlias>,
        cell: Cell,
        fidelity: Fidelity,
        bytes: &[u8],
    ) -> Result<()> {
        self.scratch.clear();
        self.compressor.write(now, header, alias, fidelity, &mut self.scratch);
        self.send_scratch(ChannelId::objects(cell, fidelity), Delivery::Unreliable, bytes)
    }

    pub(crate) fn send_reliably(
        &mut self,
        header: ObjectHeader,
        cell: Cell,
        bytes: &[u8],
    ) -> Result<()> {
        self.scratch.clear();
        HeaderCompressor::write_full(header, &mut self.scratch);
        self.send_scratch(ChannelId::objects(cell, Fidelity::Low), Delivery::Reliable, bytes)
    }

    fn send_scratch(&mut self, channel: ChannelId, delivery: Delivery, bytes: &[u8]) -> Result<()> {
        self.scratch.extend_from_slice(bytes);
        self.channels.send(channel, delivery, self.scratch.as_slice().into())
    }

    /// Replaces what is in the inbox with what has come on every channel.
    pub(crate) fn receive(&self, ObjectInbox { batch, order, .. }: &mut ObjectInbox) -> Result<()> {
        batch.clear();
        order.clear();
        self.subscriptions.iter().try_for_each(|channel| self.channels.receive(channel, batch))?;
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
pub(crate) struct ObjectInbox {
    batch: Batch<Envelope>,
    /// Each message's place among the batch's bytes.
    order: Vec<(Envelope, Range<usize>)>,
    pub(crate) decompressor: HeaderDecompressor,
}

impl ObjectInbox {
    /// Each sender's come in the order of sending.
    pub(crate) fn messages(&mut self) -> impl Iterator<Item = (Envelope, ObjectHeader, &[u8])> {
        let (decompressor, all) = (&mut self.decompressor, self.batch.bytes());
        self.order.drain(..).filter_map(move |(envelope, range)| {
            let (header, bytes) = decompressor.read(envelope.from, envelope.stamp, &all[range])?;
            Some((envelope, header, bytes))
        })
    }
}
