//! The `blobs` module: peer-to-peer transfer of bundles by digest, for when their URLs are dead or
//! unreachable.
//!
//! A participant serves only the bundles that this session has used, and the downloader verifies
//! them. The specification is `docs/protocols/blobs.md`.

mod downloads;
mod message;
mod reader;

use downloads::Downloads;
use madake_module::{Host, Module, NodeId, Place, Remote, Result};
use madake_world::blobs::{Blobs, BlobsProvider, Finder};
use madake_world::bundles::{Bundles, Digest};
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope, Event};
use madake_world::{Batch, PeerId};
use message::{BlobMessage, PIECE_BYTES};
use reader::{DownloadClient, ReaderRequest};
use std::sync::mpsc;

/// While a peer has more than this unacknowledged, its `Get` requests go unanswered. An honest
/// peer's downloads never have so much in flight.
const MAX_PEER_BACKLOG_BYTES: usize = 8 << 20;
/// While all peers together have more than this unacknowledged, we answer no `Want`.
const MAX_TOTAL_BACKLOG_BYTES: usize = 32 << 20;
/// In a large session, each `Want` goes to this many peers and is not broadcast.
const WANT_FANOUT: usize = 8;

struct BlobsModule {
    host: Host<Self>,
    channels: Channels,
    bundles: Bundles,
    downloads: Downloads,
    /// The index, among the peers, of the first recipient of the latest `Want`.
    fanout_start: usize,
    update: NodeId,
    client: DownloadClient,
    requests: mpsc::Receiver<ReaderRequest>,
}

impl Module for BlobsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let channels: Channels = host.service()?;
        let bundles: Bundles = host.service()?;
        channels.subscribe(ChannelId::BLOBS, true)?;
        let receive =
            host.add_callback("receive", Place::After(channels.node()?), Self::receive_messages)?;
        let update = host.add_callback("update", Place::After(receive), Self::update)?;
        host.offer::<Blobs>()?;
        let (sender, requests) = mpsc::channel();
        let client = DownloadClient::new(sender, host.waker(update));
        Ok(Self {
            host,
            channels,
            bundles,
            downloads: Downloads::default(),
            fanout_start: 0,
            update,
            client,
            requests,
        })
    }
}

impl BlobsModule {
    fn receive_messages(&mut self) -> Result<()> {
        // Handle gaps before messages: a piece that follows a gap is not the next piece.
        for event in self.channels.events()? {
            match event {
                Event::PeerLeft(peer, _) => self.downloads.handle_peer_left(peer.id),
                Event::Gap(peer, ChannelId::BLOBS) => self.downloads.handle_gap(peer),
                _ => {}
            }
        }
        let now = self.host.now();
        let mut arrived = Batch::default();
        self.channels.receive(ChannelId::BLOBS, &mut arrived)?;
        for (Envelope { from, is_reliable, .. }, message) in arrived.iter() {
            match postcard::from_bytes(message) {
                Ok(BlobMessage::Have { digest, size }) => {
                    self.downloads.handle_have(now, from, digest, size)
                }
                Ok(BlobMessage::Piece { download, bytes }) => {
                    self.downloads.handle_piece(now, from, download, bytes)
                }
                Ok(BlobMessage::Want(digest)) => self.answer_want(from, digest)?,
                Ok(BlobMessage::Get { download, digest, offset }) if is_reliable => {
                    self.answer_get(from, download, digest, offset)?
                }
                Ok(BlobMessage::Get { .. }) | Err(_) => {}
            }
        }
        Ok(())
    }

    /// Sends `Have` if we have the bundle and are not busy. It is sent unreliably, or else it would
    /// wait behind the pieces of other downloads.
    fn answer_want(&self, to: PeerId, digest: Digest) -> Result<()> {
        let Some(size) = self.bundles.size_of(&digest)?.into_option() else { return Ok(()) };
        let backlogs = self
            .channels
            .peers()?
            .into_iter()
            .map(|peer| self.channels.backlog(ChannelId::BLOBS, peer.id));
        if backlogs.sum::<Result<usize>>()? > MAX_TOTAL_BACKLOG_BYTES {
            return Ok(());
        }
        let is_large = self.channels.is_large()?;
        let delivery = if is_large { Delivery::UnreliableTo(to) } else { Delivery::Unreliable };
        self.send(delivery, &BlobMessage::Have { digest, size }.encode())
    }

    /// Sends the requested piece, or an empty piece if it cannot be read.
    fn answer_get(&self, peer: PeerId, download: u64, digest: Digest, offset: u64) -> Result<()> {
        if self.channels.backlog(ChannelId::BLOBS, peer)? > MAX_PEER_BACKLOG_BYTES {
            return Ok(());
        }
        let bytes = &self.bundles.read(&digest, offset, PIECE_BYTES).unwrap_or_default();
        self.send(Delivery::ReliableTo(peer), &BlobMessage::Piece { download, bytes }.encode())
    }

    /// Applies the reader threads' requests, and sends what the downloads need next.
    fn update(&mut self) -> Result<()> {
        let now = self.host.now();
        let mut messages = Vec::new();
        for request in self.requests.try_iter() {
            match request {
                ReaderRequest::Begin(id, digest, piece_sender) => {
                    self.downloads.begin(id, digest, piece_sender)
                }
                ReaderRequest::Read(id) => self.downloads.handle_read(now, id),
                ReaderRequest::Cancel(id) => self.downloads.cancel(id),
            }
        }
        self.host.wake_at(self.update, self.downloads.poll(now, &mut messages));
        for (delivery, message) in messages {
            match delivery {
                Delivery::Unreliable if self.channels.is_large()? => {
                    self.send_to_some_peers(&message)?
                }
                _ => self.send(delivery, &message)?,
            }
        }
        Ok(())
    }

    /// Sends a `Want` to the next [`WANT_FANOUT`] peers, so that each repetition reaches others.
    fn send_to_some_peers(&mut self, message: &[u8]) -> Result<()> {
        let peers = self.channels.peers()?;
        self.fanout_start = (self.fanout_start + WANT_FANOUT) % peers.len().max(1);
        for peer in peers.iter().cycle().skip(self.fanout_start).take(WANT_FANOUT.min(peers.len()))
        {
            self.send(Delivery::UnreliableTo(peer.id), message)?;
        }
        Ok(())
    }

    fn send(&self, delivery: Delivery, message: &[u8]) -> Result<()> {
        self.channels.send(ChannelId::BLOBS, delivery, message.into())
    }
}

impl BlobsProvider for BlobsModule {
    fn finder(&mut self) -> Result<Finder> {
        let client = self.client.clone();
        Ok(Remote::new(move |digest| client.find(digest)))
    }
}

madake_module::export_module!(BlobsModule);
