//! Sends and receives objects' messages, and subscribes to their channels by cell and fidelity.

use crate::frames::{Frame, FrameQueues};
use crate::headers::{HeaderAlias, HeaderCompressor, HeaderDecompressor, ObjectHeader};
use madake_kit::Subscriptions;
use madake_module::{Result, Time};
use madake_object::FrameKind;
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope};
use madake_world::{Batch, Fidelity, PeerId, cells::Cell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The object tier's channels: one for each cell and fidelity.
pub(crate) struct ObjectChannels {
    channels: Channels,
    /// The cells to subscribe to, each with its highest fidelity.
    cells: BTreeMap<Cell, Fidelity>,
    /// The user's ceiling on the fidelity of every cell.
    max_fidelity: Fidelity,
    /// Whether another module has asked to save bandwidth, which limits every cell to
    /// `Fidelity::Low`.
    is_economising: bool,
    subscriptions: Subscriptions,
    compressor: HeaderCompressor,
    frames: FrameQueues,
    scratch: Vec<u8>,
}

impl ObjectChannels {
    pub(crate) fn new(channels: Channels) -> Self {
        Self {
            channels,
            cells: BTreeMap::new(),
            max_fidelity: Fidelity::High,
            is_economising: false,
            subscriptions: Subscriptions::default(),
            compressor: HeaderCompressor::default(),
            frames: FrameQueues::default(),
            scratch: Vec::new(),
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

    /// Sends an unreliable message, with a compressed header, on the cell's channel for `fidelity`.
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

    /// Sends a reliable message, with a full header, on the cell's low-fidelity channel, which
    /// everyone in range subscribes to.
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

    /// Queues a frame for every peer, on the cell's low-fidelity channel.
    pub(crate) fn send_frame(
        &mut self,
        header: ObjectHeader,
        cell: Cell,
        kind: FrameKind,
        bytes: &[u8],
    ) -> Result<()> {
        self.scratch.clear();
        HeaderCompressor::write_full(header, &mut self.scratch);
        self.scratch.extend_from_slice(bytes);
        let channel = ChannelId::objects(cell, Fidelity::Low);
        let frame =
            Frame { object: header.id, kind, channel, message: self.scratch.as_slice().into() };
        for peer in self.channels.peers()? {
            self.frames.push(peer.id, frame.clone());
        }
        self.send_due_frames()
    }

    pub(crate) fn send_due_frames(&mut self) -> Result<()> {
        self.frames.send_due(&self.channels)
    }

    /// Drops the frames that wait for a peer who has left.
    pub(crate) fn forget(&mut self, peer: PeerId) {
        self.frames.forget(peer);
    }

    /// Appends `bytes` to the header that is in `scratch`, and sends the whole.
    fn send_scratch(&mut self, channel: ChannelId, delivery: Delivery, bytes: &[u8]) -> Result<()> {
        self.scratch.extend_from_slice(bytes);
        self.channels.send(channel, delivery, self.scratch.as_slice().into())
    }

    /// Replaces the inbox's contents with the messages that have arrived on all subscribed
    /// channels.
    pub(crate) fn receive(&self, ObjectInbox { batch, order, .. }: &mut ObjectInbox) -> Result<()> {
        batch.clear();
        order.clear();
        for channel in self.subscriptions.iter() {
            self.channels.receive(channel, batch)?;
        }
        let mut start = 0;
        for (envelope, message) in batch.iter() {
            order.push((envelope, start..start + message.len()));
            start += message.len();
        }
        order
            .sort_unstable_by_key(|(envelope, bytes)| (envelope.from, envelope.stamp, bytes.start));
        Ok(())
    }
}

/// A reusable buffer of received messages, merged across channels.
#[derive(Default)]
pub(crate) struct ObjectInbox {
    batch: Batch<Envelope>,
    /// Each message's envelope and its range in the batch's bytes, sorted by sender and timestamp.
    order: Vec<(Envelope, Range<usize>)>,
    pub(crate) decompressor: HeaderDecompressor,
}

impl ObjectInbox {
    /// Drains the messages whose headers can be decoded. Each sender's messages come in the order
    /// of sending.
    pub(crate) fn messages(&mut self) -> impl Iterator<Item = (Envelope, ObjectHeader, &[u8])> {
        let (decompressor, all) = (&mut self.decompressor, self.batch.bytes());
        self.order.drain(..).filter_map(move |(envelope, range)| {
            let (header, bytes) = decompressor.read(envelope.from, envelope.stamp, &all[range])?;
            Some((envelope, header, bytes))
        })
    }
}
