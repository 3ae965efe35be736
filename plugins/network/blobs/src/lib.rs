//! The `blobs` module: peer-to-peer transfer of bundles by digest, for when their URLs are dead or
//! unreachable.
//!
//! A participant serves only the bundles that this session has used, and the downloader verifies
//! them. The specification is `docs/protocols/blobs.md`.

mod downloads;
mod message;
mod reader;

use downloads::Downloads;
use madake_module::{Host, Module, NodeId, Place, Remote, Reply, Result, Ticket, abi::RVec};
use madake_world::blobs::{Blobs, BlobsProvider, Finder};
use madake_world::bundles::{Bundles, Digest};
use madake_world::channels::{ChannelId, Channels, Delivery, Envelope, Event};
use madake_world::{Batch, PeerId};
use message::{BlobMessage, PIECE_BYTES};
use reader::{DownloadClient, MemoryDownload, ReaderRequest};
use std::{collections::VecDeque, sync::mpsc};

/// While a peer has more than this unacknowledged, its `Get` requests go unanswered. An honest
/// peer's downloads never have so much in flight.
const MAX_PEER_BACKLOG_BYTES: usize = 8 << 20;
/// While all peers together have more than this unacknowledged, we answer no `Want`.
const MAX_TOTAL_BACKLOG_BYTES: usize = 32 << 20;
/// While this many answers wait for the disk, we answer no `Want`.
const MAX_PENDING_ANSWERS: usize = 1024;
/// In a large session, each `Want` goes to this many peers and is not broadcast.
const WANT_FANOUT: usize = 8;

/// An answer to a peer's request, which waits for the disk.
enum PendingAnswer {
    Have { digest: Digest, size: Ticket<u64> },
    Piece { download: u64, bytes: Ticket<RVec<u8>> },
}

struct BlobsModule {
    host: Host<Self>,
    channels: Channels,
    bundles: Bundles,
    downloads: Downloads,
    answers: VecDeque<(PeerId, PendingAnswer)>,
    /// The index, among the peers, of the first recipient of the latest `Want`.
    fanout_start: usize,
    update: NodeId,
    client: DownloadClient,
    requests: mpsc::Receiver<ReaderRequest>,
    memory_downloads: Vec<(MemoryDownload, Reply<RVec<u8>>)>,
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
            answers: VecDeque::new(),
            fanout_start: 0,
            update,
            client,
            requests,
            memory_downloads: Vec::new(),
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
                Ok(BlobMessage::Want(digest)) => self.handle_want(from, digest)?,
                Ok(BlobMessage::Get { download, digest, offset }) if is_reliable => {
                    self.handle_get(from, download, digest, offset)?
                }
                Ok(BlobMessage::Get { .. }) | Err(_) => {}
            }
        }
        Ok(())
    }

    /// Asks for the bundle's size, in order to answer `Have`, unless we are busy.
    fn handle_want(&mut self, from: PeerId, digest: Digest) -> Result<()> {
        let peers = self.channels.peers()?;
        let backlogs = peers.iter().map(|peer| self.channels.backlog(ChannelId::BLOBS, peer.id));
        if self.answers.len() >= MAX_PENDING_ANSWERS
            || backlogs.sum::<Result<usize>>()? > MAX_TOTAL_BACKLOG_BYTES
        {
            return Ok(());
        }
        let (reply, size) = self.host.ticket(self.update);
        self.bundles.size_of(&digest, reply)?;
        self.answers.push_back((from, PendingAnswer::Have { digest, size }));
        Ok(())
    }

    /// Starts reading the requested piece, unless the peer has too much on its way already.
    fn handle_get(
        &mut self,
        from: PeerId,
        download: u64,
        digest: Digest,
        offset: u64,
    ) -> Result<()> {
        let pending = self.answers.iter().filter(|(peer, _)| *peer == from).count();
        let backlog = self.channels.backlog(ChannelId::BLOBS, from)?;
        if backlog + pending * PIECE_BYTES as usize > MAX_PEER_BACKLOG_BYTES {
            return Ok(());
        }
        let (reply, bytes) = self.host.ticket(self.update);
        self.bundles.read(&digest, offset, PIECE_BYTES, reply)?;
        self.answers.push_back((from, PendingAnswer::Piece { download, bytes }));
        Ok(())
    }

    /// Sends the answers whose disk reads have finished. They go in the order of their requests,
    /// since a piece does not say its offset.
    fn send_answers(&mut self) -> Result<()> {
        while let Some((peer, answer)) = self.answers.front() {
            match *answer {
                PendingAnswer::Have { digest, ref size } => match size.redeem() {
                    Some(Ok(size)) => self.send_have(*peer, digest, size)?,
                    // We do not have the bundle.
                    Some(Err(_)) => {}
                    None => break,
                },
                PendingAnswer::Piece { download, ref bytes } => {
                    let Some(bytes) = bytes.redeem() else { break };
                    // An empty piece tells the peer that the bundle cannot be read.
                    let piece = BlobMessage::Piece { download, bytes: &bytes.unwrap_or_default() };
                    self.send(Delivery::ReliableTo(*peer), &piece.encode())?;
                }
            }
            self.answers.pop_front();
        }
        Ok(())
    }

    /// Sends `Have` unreliably, or else it would wait behind the pieces of other downloads.
    fn send_have(&self, to: PeerId, digest: Digest, size: u64) -> Result<()> {
        let is_large = self.channels.is_large()?;
        let delivery = if is_large { Delivery::UnreliableTo(to) } else { Delivery::Unreliable };
        self.send(delivery, &BlobMessage::Have { digest, size }.encode())
    }

    /// Answers peers, applies the reader threads' requests, and sends what the downloads need next.
    fn update(&mut self) -> Result<()> {
        self.send_answers()?;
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
        for (mut download, reply) in std::mem::take(&mut self.memory_downloads) {
            match download.poll().transpose() {
                Some(outcome) => reply.send(outcome.map(RVec::from)),
                None => self.memory_downloads.push((download, reply)),
            }
        }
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

    fn download(
        &mut self,
        digest: &Digest,
        max_bytes: usize,
        reply: Reply<RVec<u8>>,
    ) -> Result<()> {
        self.memory_downloads
            .push((MemoryDownload::begin(&self.client, *digest, max_bytes), reply));
        Ok(())
    }
}

madake_module::export_module!(BlobsModule);
