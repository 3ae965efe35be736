//! Authenticated unicast links, set up by a challenge-response handshake.
//!
//! On a link, each end has proved that it holds the session's key, is running now, and is at the
//! address that it sends from. The handshake follows the "solicitation" of the MR Toolkit's peer
//! package: whoever is challenged challenges back, and an end is up once its own challenge has been
//! echoed. The responder stores nothing before that, so simultaneous open needs no special case.
//! Every handshake packet has one length and gets one answer at most, so a replay amplifies nothing.

use crate::handshake::{
    Challenge, HANDSHAKE_KIND, HANDSHAKE_LENGTH, Handshake, MESSAGE_KIND, ProtocolVersion,
    message_context,
};
use crate::log_throttle::LogThrottle;
use crate::packet_key::PacketKey;
use crate::protocol::{Outbox, TransportParams};
use madake_kit::{ReplayWindow, encoded};
use madake_module::Time;
use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tracing::debug;

/// The echo of a challenge is accepted for this long. This also caps round-trip samples.
const CHALLENGE_TIMEOUT: Duration = Duration::from_secs(10);
/// The least time, besides one round trip, between two challenges on a silent link.
const CHALLENGE_INTERVAL: Duration = Duration::from_millis(100);
/// A link that has been unused for this long is removed at the next sweep.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The limit on established links, and separately on handshakes that we have begun.
const MAX_LINKS: usize = 4096;

struct UnicastLink {
    peer: PeerId,
    /// Our address as the peer sees it, after any NAT. The tags of our messages are bound to it.
    observed_address: Address,
    /// When we sent the newest challenge that the peer has echoed.
    last_echoed_challenge: Time,
    next_sequence: u64,
    window: ReplayWindow,
    /// The smoothed minimum round-trip time.
    round_trip: Duration,
    /// When a message last came. Until the first one, the peer's end of the link may not be up.
    last_heard: Option<Time>,
    last_used: Time,
    last_challenged: Time,
}

impl UnicastLink {
    /// Queueing only ever adds to a round trip, so a shorter sample replaces the estimate at once,
    /// while a longer one moves it an eighth of the way.
    fn update_round_trip(&mut self, sample: Duration) {
        let sample = sample.min(CHALLENGE_TIMEOUT);
        self.round_trip = sample.min(self.round_trip + sample.saturating_sub(self.round_trip) / 8);
    }
}

/// An encoded message that waits for its link's handshake.
struct PendingMessage {
    queued: Time,
    bytes: Vec<u8>,
}

impl Serialize for PendingMessage {
    /// Writes the bytes with no length prefix, which gives the encoding of the original message.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeTuple;
        let mut tuple = serializer.serialize_tuple(self.bytes.len())?;
        for byte in &self.bytes {
            tuple.serialize_element(byte)?;
        }
        tuple.end()
    }
}

/// The result of offering a packet to [`UnicastLinks::receive`].
pub enum ReceiveOutcome<M> {
    /// The packet held an authentic message from this peer, and was not a replay.
    Message(PeerId, M),
    /// The packet has been dealt with, and leaves nothing for the caller to do.
    Handled,
    /// The packet is of another kind, fails authentication, or is a replayed message.
    Unreadable,
}

/// One log throttle for each reason why a packet is dropped or an address is not tried.
#[derive(Default)]
struct DropLog {
    wrong_key: LogThrottle,
    wrong_version: LogThrottle,
    bad_echo: LogThrottle,
    bad_message: LogThrottle,
    unreachable: LogThrottle,
    too_many_links: LogThrottle,
}

/// All the unicast links of one participant, by remote address. Links have no timers and never
/// retransmit: a caller that wants an answer sends again.
pub struct UnicastLinks {
    me: PeerId,
    interface: IpAddr,
    key: PacketKey,
    version: ProtocolVersion,
    /// After this much silence, a send also repeats the handshake: the peer may have lost the link,
    /// or a NAT may have changed an address.
    rechallenge_after: Duration,
    links: BTreeMap<Address, UnicastLink>,
    /// The latest message for each address that has no link yet.
    pending: BTreeMap<Address, PendingMessage>,
    /// The count of messages sent on all links. A new link's sequence numbers start here, so that
    /// they pass the replay window of a peer that remembers an earlier link.
    messages_sent: u64,
    last_swept: Time,
    /// A reused buffer for the packet being written.
    scratch: Vec<u8>,
    drop_log: DropLog,
}

impl UnicastLinks {
    /// An empty set of links. Sending on a link that has been silent for longer than
    /// `rechallenge_after` repeats its handshake.
    pub fn new(
        params: &TransportParams,
        version: ProtocolVersion,
        rechallenge_after: Duration,
    ) -> Self {
        Self {
            me: params.me,
            interface: params.address.ip(),
            key: PacketKey::new(&params.secret),
            version,
            rechallenge_after,
            links: BTreeMap::new(),
            pending: BTreeMap::new(),
            messages_sent: 0,
            last_swept: params.now,
            scratch: Vec::new(),
            drop_log: DropLog::default(),
        }
    }

    /// Records our new address. Each link then falls silent, and repeats its handshake from there.
    pub fn set_address(&mut self, address: Address) {
        self.interface = address.ip();
    }

    /// Sends `message` to the address `to`. If there is no link yet, this starts a handshake, and
    /// the latest such message is sent when the link comes up.
    pub fn send(&mut self, now: Time, to: Address, message: &impl Serialize, out: &mut Outbox) {
        let Some(link) = self.links.get_mut(&to) else {
            self.sweep(now);
            if let Some(reason) = self.reason_not_to_dial(to) {
                if let Some(count) = self.drop_log.unreachable.count() {
                    debug!(address = %SocketAddr::from(to), count, "not dialling: {reason}");
                }
                return;
            }
            self.pending.insert(to, PendingMessage { queued: now, bytes: encoded(message) });
            self.send_handshake(now, to, None, true, out);
            return;
        };
        let context = message_context(self.me, link.observed_address, link.peer);
        let numbered = (link.next_sequence, message);
        self.key.write(MESSAGE_KIND, &context, &numbered, 0, &mut self.scratch);
        out.packets.push(to, &self.scratch);
        link.next_sequence += 1;
        link.last_used = now;
        self.messages_sent += 1;

        let timeout = self.rechallenge_after + link.round_trip;
        let is_silent = link.last_heard.is_none_or(|heard| now > heard + timeout);
        if is_silent && now >= link.last_challenged + CHALLENGE_INTERVAL + link.round_trip {
            link.last_challenged = now;
            self.send_handshake(now, to, None, true, out);
        }
    }

    /// Verifies and decodes a message, or answers a handshake packet.
    pub fn receive<'a, M: Deserialize<'a>>(
        &mut self,
        now: Time,
        source: Address,
        packet: &'a [u8],
        out: &mut Outbox,
    ) -> ReceiveOutcome<M> {
        if let Some(link) = self.links.get_mut(&source)
            && let Some((sequence, message)) =
                self.key.read(MESSAGE_KIND, &message_context(link.peer, source, self.me), packet)
            && link.window.admit(sequence)
        {
            link.last_heard = Some(now);
            link.last_used = now;
            return ReceiveOutcome::Message(link.peer, message);
        }
        let Some(version) = self.key.read::<ProtocolVersion>(HANDSHAKE_KIND, &[], packet) else {
            self.log_unreadable(source, packet);
            return ReceiveOutcome::Unreadable;
        };
        if version != self.version {
            self.handle_version_mismatch(source, version, packet, out);
        } else if let Some(handshake) = self.key.read(HANDSHAKE_KIND, &[], packet) {
            self.handle_handshake(now, source, handshake, out);
        }
        ReceiveOutcome::Handled
    }

    /// The smoothed minimum round-trip time to `to`, or zero if there is no link.
    pub fn round_trip(&self, to: Address) -> Duration {
        self.links.get(&to).map_or(Duration::ZERO, |link| link.round_trip)
    }

    /// Takes a round-trip sample: the peer at `to` has just answered a message sent at `sent`.
    pub fn sample_round_trip(&mut self, now: Time, to: Address, sent: Time) {
        if let Some(link) = self.links.get_mut(&to) {
            link.update_round_trip(now.since(sent));
        }
    }

    /// Addresses come from invitation links and from peers, so an address is dialled only if it
    /// could be a participant's.
    fn reason_not_to_dial(&self, to: Address) -> Option<&'static str> {
        let ip = to.ip();
        if ip.is_multicast() || ip.is_unspecified() {
            Some("the address is not a host's")
        } else if ip.is_ipv4() != self.interface.is_ipv4() {
            Some("the address and our interface have different IP versions")
        } else if ip.is_loopback() != self.interface.is_loopback() {
            Some("only one of the address and our interface is on loopback")
        } else if self.pending.len() >= MAX_LINKS {
            Some("too many handshakes are unanswered")
        } else {
            None
        }
    }

    fn send_handshake(
        &mut self,
        now: Time,
        to: Address,
        echo: Option<Challenge>,
        wants_answer: bool,
        out: &mut Outbox,
    ) {
        let link = self.links.get(&to);
        let handshake = Handshake {
            version: self.version,
            challenge: Challenge { from: self.me, sent: now, to },
            echo,
            wants_answer,
            next_sequence: link.map_or(self.messages_sent, |link| link.next_sequence),
        };
        self.key.write(HANDSHAKE_KIND, &[], &handshake, HANDSHAKE_LENGTH, &mut self.scratch);
        out.packets.push(to, &self.scratch);
    }

    fn handle_handshake(
        &mut self,
        now: Time,
        source: Address,
        handshake: Handshake,
        out: &mut Outbox,
    ) {
        if handshake.challenge.from == self.me {
            return;
        }
        if let Some(echo) = handshake.echo {
            let is_fresh = echo.sent <= now && now < echo.sent + CHALLENGE_TIMEOUT;
            if echo.from != self.me || echo.to != source || !is_fresh {
                if let Some(count) = self.drop_log.bad_echo.count() {
                    debug!(
                        from = %SocketAddr::from(source),
                        dialled = %SocketAddr::from(echo.to),
                        count,
                        "dropped a handshake answer that is late, not ours, or not from the address dialled"
                    );
                }
                return;
            }
            self.establish(now, source, &handshake, echo.sent);
        }
        if handshake.wants_answer {
            let needs_echo = handshake.echo.is_none();
            self.send_handshake(now, source, Some(handshake.challenge), needs_echo, out);
        }
        if self.links.contains_key(&source)
            && let Some(message) = self.pending.remove(&source)
        {
            self.send(now, source, &message, out);
        }
    }

    /// Creates or refreshes the link to `source`, which has echoed our challenge of the time `sent`.
    fn establish(&mut self, now: Time, source: Address, handshake: &Handshake, sent: Time) {
        self.sweep(now);
        let Challenge { from: peer, to: observed_address, .. } = handshake.challenge;
        let is_full = self.links.len() >= MAX_LINKS;
        let address = SocketAddr::from(source);
        let seen_as = SocketAddr::from(observed_address);
        match self.links.get_mut(&source) {
            // The echo is a duplicate or a replay.
            Some(link) if sent <= link.last_echoed_challenge => {}
            Some(link) if link.peer == peer => {
                if link.observed_address != observed_address {
                    debug!(%peer, %seen_as, "a peer sees us at a new address: a NAT has rebound");
                }
                link.last_echoed_challenge = sent;
                link.observed_address = observed_address;
                link.last_used = now;
                link.update_round_trip(now.since(sent));
            }
            None if is_full => {
                if let Some(count) = self.drop_log.too_many_links.count() {
                    debug!(%peer, %address, count, "refused a unicast link: there are too many");
                }
            }
            _ => {
                let round_trip = now.since(sent);
                let behind_nat = observed_address.ip() != self.interface;
                debug!(%peer, %address, ?round_trip, %seen_as, behind_nat, "a unicast link is up");
                let link = UnicastLink {
                    peer,
                    observed_address,
                    last_echoed_challenge: sent,
                    next_sequence: self.messages_sent,
                    window: ReplayWindow::starting_at(handshake.next_sequence),
                    round_trip,
                    last_heard: None,
                    last_used: now,
                    last_challenged: now,
                };
                self.links.insert(source, link);
            }
        }
    }

    /// Removes idle links and unanswered handshakes, at most once in each `IDLE_TIMEOUT`.
    fn sweep(&mut self, now: Time) {
        if now > self.last_swept + IDLE_TIMEOUT {
            self.last_swept = now;
            self.links.retain(|_, link| now < link.last_used + IDLE_TIMEOUT);
            self.pending.retain(|_, message| now < message.queued + CHALLENGE_TIMEOUT);
        }
    }

    /// Warns our user, and sends a version notice so that the peer warns its user: either may be
    /// the one who must upgrade. A notice answers only a longer packet, so it is never answered.
    fn handle_version_mismatch(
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
        out.warnings.push(self.version.mismatch_warning(theirs));
        if let Some(count) = self.drop_log.wrong_version.count() {
            debug!(
                from = %SocketAddr::from(source),
                protocol = ?char::from(theirs.protocol),
                version = theirs.number,
                count,
                "dropped a handshake of another transport or version"
            );
        }
    }

    /// Logs why a packet that looks like a link's was refused. Other kinds are the caller's.
    fn log_unreadable(&mut self, source: Address, packet: &[u8]) {
        let (throttle, reason) = match packet.first() {
            Some(&HANDSHAKE_KIND) => (
                &mut self.drop_log.wrong_key,
                "a handshake with a wrong tag: its sender has another session's key",
            ),
            Some(&MESSAGE_KIND) if self.links.contains_key(&source) => (
                &mut self.drop_log.bad_message,
                "a message that is a duplicate, is malformed, or has a wrong tag",
            ),
            Some(&MESSAGE_KIND) => {
                (&mut self.drop_log.bad_message, "a message from an address with no unicast link")
            }
            _ => return,
        };
        if let Some(count) = throttle.count() {
            debug!(from = %SocketAddr::from(source), count, "dropped {reason}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ChannelFilter, OriginTable, PeerAddress, source_context};
    use madake_world::transport::{ChannelId, Destination};

    const NOW: Time = Time::from_nanos(300);

    fn address(port: u16) -> Address {
        SocketAddr::from(([192, 0, 2, 1], port)).into()
    }

    fn links(port: u16, version: u8) -> UnicastLinks {
        let params = TransportParams {
            now: NOW,
            me: PeerId(port.into()),
            address: address(port),
            session_id: [0; 16],
            secret: std::array::from_fn(|index| index as u8),
            contacts: Vec::new(),
            has_cells: false,
            first_sequence: 0,
        };
        let version = ProtocolVersion { protocol: b'x', number: version };
        UnicastLinks::new(&params, version, IDLE_TIMEOUT)
    }

    /// The packets and the warnings of both ends, in order.
    struct Transcript {
        packets: Vec<Vec<u8>>,
        warnings: Vec<String>,
    }

    /// Has an end of version 1 send one message to an end of `receiver_version`.
    fn exchange(receiver_version: u8) -> Transcript {
        let mut ends = [links(1000, 1), links(1001, receiver_version)];
        let mut out = Outbox::default();
        ends[0].send(NOW, address(1001), &"message", &mut out);
        let mut packets = Vec::new();
        while !out.packets.is_empty() {
            for (to, packet) in std::mem::take(&mut out.packets).iter() {
                let (end, from) = if to == address(1000) { (0, 1001) } else { (1, 1000) };
                ends[end].receive::<&str>(NOW, address(from), packet, &mut out);
                packets.push(packet.to_vec());
            }
        }
        Transcript { packets, warnings: out.warnings }
    }

    #[test]
    fn both_ends_are_told_of_a_newer_version_and_who_must_upgrade() {
        let warnings = exchange(2).warnings;
        let [newer, older] = &warnings[..] else { panic!("{warnings:?}") };
        assert!(newer.contains("version 1 and yours has 2") && newer.contains("they must upgrade"));
        assert!(older.contains("version 2 and yours has 1") && older.contains("you must upgrade"));
    }

    #[test]
    fn unanswered_handshakes_block_new_ones_only_until_they_time_out() {
        let mut links = links(0, 1);
        let mut out = Outbox::default();
        for port in 0..=MAX_LINKS as u16 {
            links.send(NOW, address(port), &(), &mut out);
        }
        assert_eq!(out.packets.len(), MAX_LINKS);
        links.send(NOW + IDLE_TIMEOUT * 2, address(u16::MAX), &(), &mut out);
        assert_eq!(out.packets.len(), MAX_LINKS + 1);
    }

    #[test]
    fn packets_and_their_parts_are_as_released() {
        let peer = PeerId(300);
        let channel = ChannelId(200);
        let mut origins = OriginTable::new(PeerId(1), 0);
        let v6 = Address::from("[2001:db8::1]:1000".parse::<SocketAddr>().unwrap());
        let many = Vec::from_iter((0..65).map(|index| ChannelId(index * 99)));
        // The names are the keys of the pinned file, which never changes.
        let parts = [
            ("other-dialect", exchange(2).packets.remove(1)),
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
        let packets = names.into_iter().zip(exchange(1).packets);
        madake_fuzz::pin("src/links.pinned", packets.chain(parts));
    }
}
