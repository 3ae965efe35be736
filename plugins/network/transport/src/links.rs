//! Unicast between two participants, each of whom has proved that it holds the key, is running now,
//! and is at the address that it sends from.
//!
//! A link comes of solicitation, as in the MR Toolkit's peer package: whoever is solicited solicits
//! back, and an end is up once its own solicitation has come back to it. No end keeps anything
//! before that, so it makes no difference if both begin at once. Every greeting has one length and
//! gets one answer at most, so one that an outsider replays gains it nothing.

use crate::packet_key::{PacketKey, source_context};
use crate::{Outbox, TransportParams};
use madake_kit::ReplayWindow;
use madake_kit::encode;
use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

pub(crate) const HANDSHAKE_KIND: u8 = 0xF0;
pub(crate) const MESSAGE_KIND: u8 = 0xF1;
const HANDSHAKE_LENGTH: usize = 112;
/// An answer that takes longer proves nothing.
const LONGEST_ROUND_TRIP: Duration = Duration::from_secs(10);
const SOLICITATION_INTERVAL: Duration = Duration::from_millis(100);
/// A link that has been idle for this long may be forgotten.
const IDLE: Duration = Duration::from_secs(30);
const MAX_LINKS: usize = 4096;

/// Which messages a protocol sends over its links.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProtocolVersion {
    /// Of the protocol.
    pub letter: u8,
    /// Of its messages, and of all in a greeting but this.
    pub version: u8,
}

impl ProtocolVersion {
    /// Tells the user why we cannot talk with somebody who has another, and who must act.
    pub fn explain(self, theirs: Self) -> String {
        if theirs.letter != self.letter {
            return "a participant's transport differs from yours, so you cannot connect; all must open the link as the host gave it".into();
        }
        let (theirs, ours) = (theirs.version, self.version);
        let who = if theirs > ours { "you" } else { "they" };
        format!(
            "a participant's transport has version {theirs} and yours has {ours}, so you cannot connect; {who} must upgrade Madake"
        )
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Challenge {
    from: PeerId,
    sent: Time,
    to: Address,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Handshake {
    version: ProtocolVersion,
    challenge: Challenge,
    /// The one that this answers.
    echo: Option<Challenge>,
    wants_answer: bool,
    /// The sender's later messages have this number or a higher one.
    next_number: u64,
}

struct UnicastLink {
    peer: PeerId,
    /// Our address as the peer sees it. Messages are made for it, and so are good from no other.
    seen_as: Address,
    /// When we sent the last solicitation that came back.
    proved: Time,
    next_number: u64,
    window: ReplayWindow,
    round_trip: Duration,
    /// Until a message comes, the other end may not be up.
    last_heard: Option<Time>,
    last_used: Time,
    last_solicited: Time,
}

/// What a packet turned out to be.
pub enum ReceiveOutcome<M> {
    /// An authentic message, seen for the first time.
    Message(PeerId, M),
    /// It needs nothing more.
    Handled,
    /// Anything else.
    Unreadable,
}

/// One participant's links. They have no timers: whoever wants an answer sends again.
pub struct UnicastLinks {
    me: PeerId,
    interface: IpAddr,
    key: PacketKey,
    version: ProtocolVersion,
    /// After so much silence, the other end may have lost the link or have a new address.
    doubt: Duration,
    links: BTreeMap<Address, UnicastLink>,
    /// The last message for each address that has no link yet, with its time.
    held: BTreeMap<Address, (Time, Vec<u8>)>,
    /// On all links. A new link counts on from here, in case the other end remembers an old one.
    messages_sent: u64,
    last_swept: Time,
    scratch: Vec<u8>,
}

/// A message is good only between two runs, from one address.
pub(crate) fn context(from: PeerId, source: Address, to: PeerId) -> [u8; 34] {
    let mut context = [0; 34];
    context[..8].copy_from_slice(&from.0.to_le_bytes());
    context[8..16].copy_from_slice(&to.0.to_le_bytes());
    context[16..].copy_from_slice(&source_context(source));
    context
}

impl UnicastLinks {
    /// With none yet. One that is silent for longer than `doubt` is solicited afresh when it is used.
    pub fn new(params: &TransportParams, version: ProtocolVersion, doubt: Duration) -> Self {
        Self {
            me: params.me,
            interface: params.address.ip(),
            key: PacketKey::new(&params.secret),
            version,
            doubt,
            links: BTreeMap::new(),
            held: BTreeMap::new(),
            messages_sent: 0,
            last_swept: params.now,
            scratch: Vec::new(),
        }
    }

    /// If there is no link yet, it is solicited, and the message goes when it is up.
    pub fn send(&mut self, now: Time, to: Address, message: &impl Serialize, out: &mut Outbox) {
        let Some(link) = self.links.get_mut(&to) else {
            self.sweep(now);
            if self.may_solicit(to) {
                let mut bytes = Vec::new();
                encode(message, &mut bytes);
                self.held.insert(to, (now, bytes));
                self.send_handshake(now, to, None, true, out);
            }
            return;
        };
        let context = context(self.me, link.seen_as, link.peer);
        self.key.write(MESSAGE_KIND, &context, &(link.next_number, message), 0, &mut self.scratch);
        out.packets.push(to, &self.scratch);
        (link.next_number, link.last_used) = (link.next_number + 1, now);
        self.messages_sent += 1;

        let is_silent = link.last_heard.is_none_or(|it| now > it + self.doubt + link.round_trip);
        if is_silent && now >= link.last_solicited + SOLICITATION_INTERVAL + link.round_trip {
            link.last_solicited = now;
            self.send_handshake(now, to, None, true, out);
        }
    }

    /// Answers a greeting, or opens a message.
    pub fn receive<'a, M: Deserialize<'a>>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> ReceiveOutcome<M> {
        if let Some(link) = self.links.get_mut(&source)
            && let Some((number, message)) =
                self.key.read(MESSAGE_KIND, &context(link.peer, source, self.me), packet)
            && link.window.admit(number)
        {
            (link.last_heard, link.last_used) = (Some(now), now);
            return ReceiveOutcome::Message(link.peer, message);
        }
        match self.key.read::<ProtocolVersion>(HANDSHAKE_KIND, &[], packet) {
            None => return ReceiveOutcome::Unreadable,
            Some(theirs) if theirs != self.version => {
                self.handle_mismatch(source, theirs, packet, out)
            }
            Some(_) => {
                if let Some(handshake) = self.key.read(HANDSHAKE_KIND, &[], packet) {
                    self.handle_handshake(now, source, handshake, out);
                }
            }
        }
        ReceiveOutcome::Handled
    }

    /// About the least that has lately been measured; zero without a link.
    pub fn round_trip(&self, to: Address) -> Duration {
        self.links.get(&to).map_or(Duration::ZERO, |link| link.round_trip)
    }

    /// An answer has come to what we sent at `sent`.
    pub fn measure(&mut self, now: Time, to: Address, sent: Time) {
        if let Some(link) = self.links.get_mut(&to) {
            link.measure(now.since(sent));
        }
    }

    /// Addresses come from links and from peers, and only one that could be a participant's is tried.
    fn may_solicit(&self, to: Address) -> bool {
        let (ip, ours) = (to.ip(), self.interface);
        let is_host = !ip.is_multicast() && !ip.is_unspecified();
        let is_in_reach = ip.is_ipv4() == ours.is_ipv4() && ip.is_loopback() == ours.is_loopback();
        is_host && is_in_reach && self.held.len() < MAX_LINKS
    }

    fn send_handshake(
        &mut self,
        now: Time,
        to: Address,
        echo: Option<Challenge>,
        wants_answer: bool,
        out: &mut Outbox,
    ) {
        let handshake = Handshake {
            version: self.version,
            challenge: Challenge { from: self.me, sent: now, to },
            echo,
            wants_answer,
            next_number: self.links.get(&to).map_or(self.messages_sent, |link| link.next_number),
        };
        self.key.write(HANDSHAKE_KIND, &[], &handshake, HANDSHAKE_LENGTH, &mut self.scratch);
        out.packets.push(to, &self.scratch);
    }

    fn handle_handshake(&mut self, now: Time, source: Address, it: Handshake, out: &mut Outbox) {
        let is_ours = |echo: Challenge| {
            let is_fresh = echo.sent <= now && now < echo.sent + LONGEST_ROUND_TRIP;
            echo.from == self.me && echo.to == source && is_fresh
        };
        if it.challenge.from == self.me || !it.echo.is_none_or(is_ours) {
            return;
        }
        if let Some(echo) = it.echo {
            self.prove(now, source, &it, echo.sent);
        }
        if it.wants_answer {
            self.send_handshake(now, source, Some(it.challenge), it.echo.is_none(), out);
        }
        if self.links.contains_key(&source)
            && let Some((_, bytes)) = self.held.remove(&source)
        {
            self.send(now, source, &Encoded(&bytes), out);
        }
    }

    fn prove(&mut self, now: Time, source: Address, handshake: &Handshake, sent: Time) {
        self.sweep(now);
        let (Challenge { from: peer, to: seen_as, .. }, is_full) =
            (handshake.challenge, self.links.len() >= MAX_LINKS);
        match self.links.get_mut(&source) {
            Some(link) if sent <= link.proved => {}
            Some(link) if link.peer == peer => {
                (link.proved, link.seen_as, link.last_used) = (sent, seen_as, now);
                link.measure(now.since(sent));
            }
            None if is_full => {}
            _ => {
                let link = UnicastLink {
                    peer,
                    seen_as,
                    proved: sent,
                    next_number: self.messages_sent,
                    window: ReplayWindow::starting_at(handshake.next_number),
                    round_trip: now.since(sent),
                    last_heard: None,
                    last_used: now,
                    last_solicited: now,
                };
                self.links.insert(source, link);
            }
        }
    }

    fn sweep(&mut self, now: Time) {
        if now > self.last_swept + IDLE {
            self.last_swept = now;
            self.links.retain(|_, link| now < link.last_used + IDLE);
            self.held.retain(|_, (time, _)| now < *time + LONGEST_ROUND_TRIP);
        }
    }

    /// Either user may be the one who must act, so both are told. The notice gets no answer.
    fn handle_mismatch(
        &mut self,
        source: Address,
        theirs: ProtocolVersion,
        packet: &[u8],
        out: &mut Outbox,
    ) {
        self.key.write(HANDSHAKE_KIND, &[], &self.version, 0, &mut self.scratch);
        if self.scratch.len() < packet.len() {
            out.packets.push(source, &self.scratch);
        }
        out.warnings.push(self.version.explain(theirs));
    }
}

impl UnicastLink {
    /// Queues only ever add to a round trip, so a shorter one is believed at once.
    fn measure(&mut self, sample: Duration) {
        let sample = sample.min(LONGEST_ROUND_TRIP);
        self.round_trip = sample.min(self.round_trip + sample.saturating_sub(self.round_trip) / 8);
    }
}

/// Serialises as the message that these bytes encode.
struct Encoded<'a>(&'a [u8]);

impl Serialize for Encoded<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeTuple;
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ChannelFilter, OriginTable, PeerAddress};
    use madake_world::transport::{ChannelId, Destination};
    use std::net::SocketAddr;

    const NOW: Time = Time::from_nanos(300);

    fn address(port: u16) -> Address {
        SocketAddr::from(([192, 0, 2, 1], port)).into()
    }

    fn links(port: u16, version: u8) -> UnicastLinks {
        let params = TransportParams {
            now: NOW,
            me: PeerId(port.into()),
            address: address(port),
            environment: [0; 16],
            secret: std::array::from_fn(|nth| nth as u8),
            contacts: Vec::new(),
            has_cells: false,
        };
        UnicastLinks::new(&params, ProtocolVersion { letter: b'x', version }, IDLE)
    }

    /// One of the first version sends a message to one of this. Returns their packets and warnings.
    fn exchange(version: u8) -> (Vec<Vec<u8>>, Vec<String>) {
        let (mut ends, mut out) = ([links(1000, 1), links(1001, version)], Outbox::default());
        ends[0].send(NOW, address(1001), &"message", &mut out);
        let mut packets = Vec::new();
        while !out.packets.is_empty() {
            for (to, packet) in std::mem::take(&mut out.packets).iter() {
                let (end, from) = if to == address(1000) { (0, 1001) } else { (1, 1000) };
                ends[end].receive::<&str>(NOW, address(from), packet, &mut out);
                packets.push(packet.to_vec());
            }
        }
        (packets, out.warnings)
    }

    #[test]
    fn both_ends_are_told_of_a_newer_version_and_who_must_upgrade() {
        let warnings = exchange(2).1;
        let [newer, older] = &warnings[..] else { panic!("{warnings:?}") };
        assert!(newer.contains("version 1 and yours has 2") && newer.contains("they must upgrade"));
        assert!(older.contains("version 2 and yours has 1") && older.contains("you must upgrade"));
    }

    #[test]
    fn addresses_that_never_answer_keep_others_out_only_for_a_while() {
        let (mut links, mut out) = (links(0, 1), Outbox::default());
        (0..=MAX_LINKS as u16).for_each(|port| links.send(NOW, address(port), &(), &mut out));
        assert_eq!(out.packets.len(), MAX_LINKS);
        links.send(NOW + IDLE * 2, address(u16::MAX), &(), &mut out);
        assert_eq!(out.packets.len(), MAX_LINKS + 1);
    }

    #[test]
    fn packets_and_their_parts_are_as_released() {
        use madake_kit::encoded;
        let (peer, channel, mut origins) =
            (PeerId(300), ChannelId(200), OriginTable::new(PeerId(1)));
        let v6 = Address::from("[2001:db8::1]:1000".parse::<SocketAddr>().unwrap());
        let many = Vec::from_iter((0..65).map(|nth| ChannelId(nth * 99)));
        let parts = [
            ("other-dialect", exchange(2).0.remove(1)),
            ("parcel-to-all", encoded(&origins.wrap(Destination::Channel(channel), b"bytes"))),
            ("parcel-to-one", encoded(&origins.wrap(Destination::Peer(peer), b"bytes"))),
            ("wants-only", encoded(&ChannelFilter::of(&[channel]))),
            ("wants-like", encoded(&ChannelFilter::of(&many))),
            ("wants-all", encoded(&ChannelFilter::All)),
            ("contact", encoded(&PeerAddress { peer, address: address(1000) })),
            ("contact-v6", encoded(&PeerAddress { peer, address: v6 })),
            ("sent-from-v6", source_context(v6).to_vec()),
        ];
        let names = ["solicitation", "answer", "last-answer", "message"];
        madake_fuzz::pin("src/links.pinned", names.into_iter().zip(exchange(1).0).chain(parts));
    }

    #[test]
    fn the_longest_greeting_is_as_long_as_the_shortest() {
        let to = "[ffff::1]:65535".parse::<SocketAddr>().unwrap().into();
        let challenge = Challenge { from: PeerId(u64::MAX), sent: Time::from_nanos(i64::MIN), to };
        let handshake = Handshake {
            version: ProtocolVersion { letter: u8::MAX, version: u8::MAX },
            challenge,
            echo: Some(challenge),
            wants_answer: true,
            next_number: u64::MAX,
        };
        let mut packet = Vec::new();
        PacketKey::new(&[0; 32]).write(
            HANDSHAKE_KIND,
            &[],
            &handshake,
            HANDSHAKE_LENGTH,
            &mut packet,
        );
        assert_eq!(packet.len(), HANDSHAKE_LENGTH);
    }
}
