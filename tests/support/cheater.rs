//! A member that is built to cheat. It follows `docs/protocols/channels.md`, and not Madake's own code.
//! It records what a relay carries, and sends datagrams in anybody's name.

use super::{eventually, web_port::admission_of};
use madake_crypto::SessionSecret;
use madake_gateway::Call;
use madake_registry::{HttpAccess, Link};
use madake_relay::{RelayConnection, RelayEvent};
use madake_world::PeerId;
use madake_world::transport::{ChannelId, Destination};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::time::Duration;

const OWN_SALT: [u8; 16] = [0xcc; 16];
const CHANNELS: [u64; 9] = [0, 1, 2, 3, 4, 5, 6, 8, 64];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Header {
    version: u8,
    salt: [u8; 16],
    pub(crate) channel: u64,
    to: Option<u64>,
    counter: u64,
}

#[derive(Serialize, Deserialize)]
enum Frame {
    Timestamp(i64),
    Message(Vec<u8>),
    Segment(u64, bool, bool, u64, Vec<u8>),
    StreamStatus(u64, u64, u32),
    Nack(u64, u64, u64),
    Ack(u64),
    Challenge { to: u64, asked: i64 },
    ChallengeResponse { to: u64, asked: i64, name: String, streams_started: u64 },
    Goodbye,
    Heartbeat(Duration, u32),
}

/// A message that the cheater has read.
#[derive(Clone)]
pub(crate) struct Overheard {
    pub(crate) channel: u64,
    pub(crate) is_reliable: bool,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) struct Cheater {
    secret: SessionSecret,
    /// Its own connection, and then one in the name of each peer whose unicasts it taps.
    connections: Vec<RelayConnection>,
    /// The newest header of each peer, forged or not.
    senders: HashMap<u64, Header>,
    pub(crate) messages: Vec<Overheard>,
    /// The header of each datagram that has come, and whether the link's key opens it.
    pub(crate) datagrams: Vec<(Header, bool)>,
}

fn id_of(salt: [u8; 16]) -> u64 {
    u128::from_be_bytes(salt) as u64
}

fn nonce(header: &Header) -> [u8; 12] {
    [&[0; 4][..], &header.counter.to_be_bytes()].concat().try_into().unwrap()
}

/// A peer's id, from the form that the control stream gives.
pub(crate) fn peer_number(id: &serde_json::Value) -> u64 {
    u64::from_str_radix(id.as_str().unwrap(), 16).unwrap()
}

impl Cheater {
    pub(crate) const ID: u64 = u128::from_be_bytes(OWN_SALT) as u64;

    /// Connects by a relayed link. It also gets what is sent to the `tapped` peers alone.
    pub(crate) fn connect(link: &str, tapped: &[u64]) -> Self {
        let (folder, admission_key) = admission_of(link);
        let connect = |peer: &u64| {
            let access = HttpAccess::default();
            let mut connection =
                RelayConnection::start(&folder, PeerId(*peer), admission_key, access, None, || ())
                    .unwrap();
            assert!(matches!(
                eventually("it is admitted", || connection.poll_event()),
                RelayEvent::Admitted
            ));
            connection
        };
        let connections = Vec::from_iter([Self::ID].iter().chain(tapped).map(connect));
        connections[0].send(&CHANNELS.map(|channel| Call::Subscribe(ChannelId(channel), true)));
        let link: Link = link.parse().unwrap();
        let own = Header { version: 2, salt: OWN_SALT, channel: 0, to: None, counter: 0 };
        Self {
            secret: SessionSecret::new(&link.digest.unwrap().0, link.key.map(|key| key.0)),
            connections,
            senders: [(Self::ID, own)].into(),
            messages: Vec::new(),
            datagrams: Vec::new(),
        }
    }

    /// Reads what has come, and answers challenges, so that it stays a member.
    pub(crate) fn listen(&mut self) {
        self.send_frames(Self::ID, 0, &[Frame::Heartbeat(Duration::from_secs(1), 1)]);
        while let Some(event) = self.connections.iter_mut().find_map(RelayConnection::poll_event) {
            let RelayEvent::Arrivals(arrivals) = event else { continue };
            for arrival in arrivals {
                self.read(&arrival.datagram);
            }
        }
    }

    pub(crate) fn has_heard(&self, peer: u64) -> bool {
        self.senders.contains_key(&peer)
    }

    fn read(&mut self, datagram: &[u8]) {
        let (header, sealed) = postcard::take_from_bytes::<Header>(datagram).unwrap();
        let clear = &datagram[..datagram.len() - sealed.len()];
        let mut sealed = sealed.to_vec();
        let opened =
            self.secret.sender_cipher(&header.salt).open(nonce(&header), clear, &mut sealed);
        self.datagrams.push((header, opened.is_some()));
        let newest = self.senders.entry(id_of(header.salt)).or_insert(header);
        newest.counter = newest.counter.max(header.counter);
        let mut rest = opened.unwrap_or_default();
        while let Some((frame, after)) = take_frame(rest) {
            rest = after;
            let channel = header.channel;
            match frame {
                Frame::Message(bytes) => {
                    self.messages.push(Overheard { channel, is_reliable: false, bytes })
                }
                Frame::Segment(.., bytes) => {
                    self.messages.push(Overheard { channel, is_reliable: true, bytes })
                }
                Frame::Challenge { to: Self::ID, asked } => {
                    let to = id_of(header.salt);
                    let response = Frame::ChallengeResponse {
                        to,
                        asked,
                        name: "cheater".into(),
                        streams_started: 0,
                    };
                    self.send_frames(Self::ID, 0, &[response]);
                }
                _ => {}
            }
        }
    }

    /// Broadcasts an unreliable message in the name of `peer`, stamped later than any of that peer's own.
    pub(crate) fn send_as(&mut self, peer: u64, channel: u64, message: &[u8]) {
        self.send_frames(
            peer,
            channel,
            &[Frame::Timestamp(i64::MAX / 2), Frame::Message(message.into())],
        );
    }

    /// Broadcasts the first message of its own reliable stream on `channel`.
    pub(crate) fn send_reliably(&mut self, channel: u64, message: &[u8]) {
        let segment = Frame::Segment(0, true, true, 0, message.into());
        self.send_frames(Self::ID, channel, &[Frame::Timestamp(0), segment]);
    }

    fn send_frames(&mut self, peer: u64, channel: u64, frames: &[Frame]) {
        let newest = self.senders.get_mut(&peer).unwrap();
        // The real sender may have used the next few counters already.
        newest.counter += if peer == Self::ID { 1 } else { 3 };
        let header = Header { channel, to: None, ..*newest };
        let clear = madake_kit::encoded(&header);
        let mut sealed = Vec::from_iter(frames.iter().flat_map(madake_kit::encoded));
        let tag = self.secret.sender_cipher(&header.salt).seal(nonce(&header), &clear, &mut sealed);
        let datagram = [&clear[..], &sealed, &tag].concat();
        self.connections[0].send(&[Call::Send(Destination::Channel(ChannelId(channel)), datagram)]);
    }
}

fn take_frame(bytes: &[u8]) -> Option<(Frame, &[u8])> {
    match bytes.first()?.checked_sub(0x80) {
        Some(length) => {
            let (message, rest) = bytes[1..].split_at(length.into());
            Some((Frame::Message(message.into()), rest))
        }
        None => postcard::take_from_bytes(bytes).ok(),
    }
}
