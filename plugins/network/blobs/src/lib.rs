//! Bundles by digest, from peer to peer, for when their URLs are dead or out of reach. A
//! participant gives only the bundles that this session has used, and the taker verifies them.

mod downloads;
mod message;
mod reader;

use downloads::Downloads;
use madake_module::{Host, Module, NodeId, Place, Remote, Result};
use madake_world::blobs::{Blobs, BlobsProvider, Finder};
use madake_world::bundles::{Bundles, Digest};
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope, Event};
use madake_world::{Batch, PeerId};
use message::{Message, PIECE};
use reader::{Desk, Note};
use std::sync::mpsc;

/// More than an honest peer's downloads can have on their way. Past it, requests go unanswered.
const MAX_BACKLOG: usize = 8 << 20;
/// With this much on its way to everyone together, we offer nothing more.
const BUSY: usize = 32 << 20;
/// In a large session, so many are asked at a time who has a bundle.
const FEW: usize = 8;

struct Exchange {
    host: Host<Self>,
    channels: Channels,
    bundles: Bundles,
    downloads: Downloads,
    /// Where among the peers the last few began.
    asked: usize,
    update: NodeId,
    desk: Desk,
    notes: mpsc::Receiver<Note>,
}

impl Module for Exchange {
    fn start(host: Host<Self>) -> Result<Self> {
        let (channels, bundles): (Channels, Bundles) = (host.service()?, host.service()?);
        channels.subscribe(ChannelId::BLOBS, true)?;
        let receive =
            host.add_callback("receive", Place::After(channels.node()?), Self::take_in)?;
        let update = host.add_callback("update", Place::After(receive), Self::update)?;
        host.offer::<Blobs>()?;
        let (sender, notes) = mpsc::channel();
        let desk = Desk::new(sender, host.waker(update));
        Ok(Self {
            host,
            channels,
            bundles,
            downloads: Downloads::default(),
            asked: 0,
            update,
            desk,
            notes,
        })
    }
}

impl Exchange {
    fn take_in(&mut self) -> Result<()> {
        // Before the messages: what follows a gap is not the next piece.
        for event in self.channels.events()? {
            match event {
                Event::PeerLeft(peer, _) => self.downloads.handle_departure(peer.id),
                Event::Gap(peer, ChannelId::BLOBS) => self.downloads.handle_loss(peer),
                _ => {}
            }
        }
        let (now, mut arrived) = (self.host.now(), Batch::default());
        self.channels.receive(ChannelId::BLOBS, &mut arrived)?;
        for (Envelope { from, is_reliable, .. }, message) in arrived.iter() {
            match postcard::from_bytes(message) {
                Ok(Message::Have { digest, size }) => {
                    self.downloads.handle_have(now, from, digest, size)
                }
                Ok(Message::Piece { download, bytes }) => {
                    self.downloads.handle_piece(now, from, download, bytes)
                }
                Ok(Message::Want(digest)) => self.offer(from, digest)?,
                Ok(Message::Get { download, digest, offset }) if is_reliable => {
                    self.give(from, download, digest, offset)?
                }
                Ok(Message::Get { .. }) | Err(_) => {}
            }
        }
        Ok(())
    }

    /// Unreliably, or else it would wait behind the pieces of other downloads.
    fn offer(&self, to: PeerId, digest: Digest) -> Result<()> {
        let Some(size) = self.bundles.size_of(&digest)?.into_option() else { return Ok(()) };
        let backlogs = self
            .channels
            .peers()?
            .into_iter()
            .map(|peer| self.channels.backlog(ChannelId::BLOBS, peer.id));
        if backlogs.sum::<Result<usize>>()? > BUSY {
            return Ok(());
        }
        let is_large = self.channels.is_large()?;
        let delivery = if is_large { Delivery::UnreliableTo(to) } else { Delivery::Unreliable };
        self.send(delivery, &Message::Have { digest, size }.encode())
    }

    fn give(&self, peer: PeerId, download: u64, digest: Digest, offset: u64) -> Result<()> {
        if self.channels.backlog(ChannelId::BLOBS, peer)? > MAX_BACKLOG {
            return Ok(());
        }
        let bytes = &self.bundles.read(&digest, offset, PIECE).unwrap_or_default();
        self.send(Delivery::ReliableTo(peer), &Message::Piece { download, bytes }.encode())
    }

    fn update(&mut self) -> Result<()> {
        let (now, mut messages) = (self.host.now(), Vec::new());
        for note in self.notes.try_iter() {
            match note {
                Note::Begin(number, digest, outlet) => self.downloads.begin(number, digest, outlet),
                Note::Read(number) => self.downloads.handle_read(now, number),
                Note::Cancel(number) => self.downloads.cancel(number),
            }
        }
        self.host.wake_at(self.update, self.downloads.poll(now, &mut messages));
        messages.iter().try_for_each(|(delivery, message)| match delivery {
            Delivery::Unreliable if self.channels.is_large()? => self.ask_a_few(message),
            _ => self.send(*delivery, message),
        })
    }

    /// Others each time, since a search is repeated.
    fn ask_a_few(&mut self, message: &[u8]) -> Result<()> {
        let peers = self.channels.peers()?;
        self.asked = (self.asked + FEW) % peers.len().max(1);
        let mut few = peers.iter().cycle().skip(self.asked).take(FEW.min(peers.len()));
        few.try_for_each(|peer| self.send(Delivery::UnreliableTo(peer.id), message))
    }

    fn send(&self, delivery: Delivery, message: &[u8]) -> Result<()> {
        self.channels.send(ChannelId::BLOBS, delivery, message.into())
    }
}

impl BlobsProvider for Exchange {
    fn finder(&mut self) -> Result<Finder> {
        let desk = self.desk.clone();
        Ok(Remote::new(move |digest| desk.find(digest)))
    }
}

madake_module::export_module!(Exchange);
