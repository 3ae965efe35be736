//! The probing protocol, with no I/O and no clock: beacons, echoes and pings.
//!
//! Every participant broadcasts beacons, whatever its method, and a beacon's timestamp is an
//! inbound probe for every peer at once. A beacon also echoes, for a few peers in turn, the least
//! delayed of their beacons since their last turn. That echo is the outbound probe that
//! [`PeerClock`] needs. Participants whose method is `asa` also ping each peer.
//!
//! Among many peers beacons are rare, and in a large session there are none. A participant then sends
//! clock pings, in turn, to the peers that it follows: those whose timestamps it has recently had to
//! convert.

use crate::clock::{PeerClock, ProbeDirection};
use crate::history::{DelayHistory, PingRate};
use crate::message::{Echo, ProbeMessage};
use crate::peer_probes::{BEACON_TIMEOUT, PeerProbes};
use madake_module::Time;
use madake_world::channels::{Delivery, Envelope, Event};
use madake_world::{PeerId, asa::Path};
use std::collections::BTreeMap;
use std::time::Duration;

const MIN_BEACON_INTERVAL: Duration = Duration::from_millis(500);
/// Everybody hears every beacon, so the interval grows with the number of peers.
const BEACON_INTERVAL_PER_PEER: Duration = Duration::from_millis(100);
/// This must be under [`BEACON_TIMEOUT`].
const MAX_BEACON_INTERVAL: Duration = Duration::from_millis(2500);
/// The beacon interval for [`FAST_BEACON_PERIOD`] after a peer joins.
const FAST_BEACON_INTERVAL: Duration = Duration::from_millis(250);
const FAST_BEACON_PERIOD: Duration = Duration::from_secs(5);
/// A beacon has room for one echo for each this many peers, up to [`MAX_ECHOES`].
const PEERS_PER_ECHO: usize = 4;
const MAX_ECHOES: usize = 4;
/// A peer is followed for this long after one of its timestamps was last converted.
const FOLLOW_PERIOD: Duration = Duration::from_secs(10);
/// This many first clock pings to a peer are [`FAST_CLOCK_PING_INTERVAL`] apart.
const FAST_CLOCK_PINGS: u32 = 2;
const FAST_CLOCK_PING_INTERVAL: Duration = Duration::from_millis(100);
/// The least time between later clock pings. It is twice the least beacon interval, since each ping has a
/// pong.
const CLOCK_PING_INTERVAL: Duration = Duration::from_secs(1);
/// The clock ping interval is at least this times the number of peers, since all of them may be
/// following the same one.
const CLOCK_PING_INTERVAL_PER_PEER: Duration = Duration::from_millis(5);

pub(crate) struct Prober {
    me: PeerId,
    /// The bounds on the ping rate, if our method is `asa`.
    rate: Option<PingRate>,
    peers: BTreeMap<PeerId, PeerProbes>,
    beacons_sent: u32,
    last_beacon: Time,
    fast_beacons_until: Time,
    /// No ping of the method `asa` is due before this time.
    next_ping: Option<Time>,
    /// When the next clock ping is due. `None` while no peer needs one.
    next_clock_ping: Option<Time>,
    is_large: bool,
    outbox: Vec<(Delivery, ProbeMessage)>,
}

impl Prober {
    pub(crate) fn new(me: PeerId, rate: Option<PingRate>, now: Time) -> Self {
        Self {
            me,
            rate,
            peers: BTreeMap::new(),
            beacons_sent: 0,
            last_beacon: now - FAST_BEACON_INTERVAL,
            fast_beacons_until: now,
            next_ping: None,
            next_clock_ping: None,
            is_large: false,
            outbox: Vec::new(),
        }
    }

    /// Sets whether the session is large, as `channels` reports. When it becomes small again, the
    /// method `asa` resumes pinging every peer.
    pub(crate) fn set_large(&mut self, now: Time, is_large: bool) {
        if self.is_large && !is_large {
            self.next_ping = self.rate.map(|_| now);
        }
        self.is_large = is_large;
    }

    /// Notes that a peer's timestamp is being converted. Returns whether the deadline may have
    /// changed.
    pub(crate) fn follow(&mut self, now: Time, id: PeerId) -> bool {
        let are_beacons_rare = self.are_beacons_rare();
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        let is_new = !peer.is_followed(now);
        peer.followed_until = Some(now + FOLLOW_PERIOD);
        let is_unknown = is_new && peer.clock_pings.sent == 0;
        let is_due = peer.needs_clock_ping(now, are_beacons_rare)
            && (is_unknown || self.next_clock_ping.is_none());
        if is_due {
            self.next_clock_ping = Some(now);
        }
        let is_to_ping = is_new && self.is_large && self.rate.is_some();
        if is_to_ping {
            self.next_ping = Some(now);
        }
        is_due || is_to_ping
    }

    pub(crate) fn clock(&self, peer: PeerId) -> Option<&PeerClock> {
        Some(&self.peers.get(&peer)?.clock)
    }

    pub(crate) fn history(&self, peer: PeerId) -> Option<&DelayHistory> {
        self.peers.get(&peer)?.history.as_ref()
    }

    /// The measured delay, jitter and loss of the path to each peer that has an estimate.
    pub(crate) fn paths(&self, now: Time) -> impl Iterator<Item = Path> {
        self.peers.iter().filter_map(move |(id, peer)| {
            let (delay, jitter) = peer.clock.delay_and_jitter()?;
            let (delay, probe_rate, probes_sent) = match &peer.history {
                Some(history) => {
                    (history.delay()?.as_secs_f64(), history.rate.into(), history.probes_sent)
                }
                None if self.is_large => {
                    let followed = self.peers.values().filter(|peer| peer.is_followed(now)).count();
                    let share = f64::from(peer.is_followed(now)) / followed.max(1) as f64;
                    let rate = share / self.clock_ping_interval().as_secs_f64();
                    (delay.max(0.0), rate, peer.clock_pings.sent.into())
                }
                None => (
                    delay.max(0.0),
                    1.0 / self.beacon_interval(now).as_secs_f64(),
                    self.beacons_sent.into(),
                ),
            };
            Some(Path {
                peer: *id,
                delay,
                jitter,
                loss: if self.is_large { peer.clock_pings.loss() } else { peer.beacon_loss.loss() },
                probe_rate,
                probes_sent,
            })
        })
    }

    pub(crate) fn handle_peer(&mut self, now: Time, event: &Event) {
        match event {
            Event::PeerJoined(peer) => {
                self.peers.insert(
                    peer.id,
                    PeerProbes {
                        history: self.rate.map(DelayHistory::new),
                        last_arrival: now,
                        ..PeerProbes::default()
                    },
                );
                self.fast_beacons_until = now + FAST_BEACON_PERIOD;
                self.next_ping = self.rate.map(|_| now);
            }
            Event::PeerLeft(peer, _) => {
                self.peers.remove(&peer.id);
            }
            Event::Gap(..) => {}
        }
    }

    pub(crate) fn handle_message(&mut self, envelope: Envelope, message: &[u8]) {
        let Envelope { from, stamp, arrived, .. } = envelope;
        let message = postcard::from_bytes(message);
        // Answer any ping: with cells, we may be a peer of somebody who is no peer of ours.
        if let Ok(ProbeMessage::Ping) = message {
            self.outbox.push((Delivery::UnreliableTo(from), ProbeMessage::Pong { asked: stamp }));
        }
        let Some(peer) = self.peers.get_mut(&from) else { return };
        match message {
            Ok(ProbeMessage::Beacon { number, echoes }) => {
                peer.last_arrival = arrived;
                peer.beacon_loss.note(number);
                peer.observe(from, ProbeDirection::Inbound, arrived, stamp);
                let is_quicker = |other: Envelope| {
                    arrived.seconds_since(other.arrived) <= stamp.seconds_since(other.stamp)
                };
                if peer.fastest_beacon.is_none_or(is_quicker) {
                    peer.fastest_beacon = Some(envelope);
                }
                if let Some(echo) =
                    echoes.iter().find(|echo| echo.peer == self.me && echo.stamp <= arrived)
                {
                    peer.observe(
                        from,
                        ProbeDirection::Outbound,
                        echo.stamp,
                        stamp - Duration::from_micros(echo.held_micros.into()),
                    );
                }
            }
            Ok(ProbeMessage::Pong { asked }) => {
                if peer.clock_pings.last == Some(asked)
                    && std::mem::take(&mut peer.clock_pings.is_awaited)
                {
                    peer.clock_pings.answered += 1;
                    peer.observe(from, ProbeDirection::Inbound, arrived, stamp);
                    peer.observe(from, ProbeDirection::Outbound, asked, stamp);
                }
                if let Some(history) = &mut peer.history {
                    history.handle_pong(asked, arrived);
                    self.next_ping = self.next_ping.min(Some(history.next_probe()));
                }
            }
            Ok(ProbeMessage::Ping) | Err(_) => {}
        }
    }

    /// The messages to send now. Call this after any `handle_*`, and at `poll_deadline`.
    pub(crate) fn poll_messages(&mut self, now: Time) -> impl Iterator<Item = (Delivery, Vec<u8>)> {
        if self.next_beacon().is_some_and(|due| due <= now) {
            self.send_beacon(now);
        }
        if self.next_ping.is_some_and(|due| due <= now) {
            self.send_pings(now);
        }
        if self.next_clock_ping.is_some_and(|due| due <= now) {
            self.send_clock_ping(now);
        }
        let encode = |(delivery, message)| (delivery, madake_kit::encoded(&message));
        self.outbox.drain(..).map(encode)
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        self.next_beacon().into_iter().chain(self.next_ping).chain(self.next_clock_ping).min()
    }

    fn beacon_interval(&self, time: Time) -> Duration {
        if time < self.fast_beacons_until {
            return FAST_BEACON_INTERVAL;
        }
        (BEACON_INTERVAL_PER_PEER * self.peers.len() as u32)
            .clamp(MIN_BEACON_INTERVAL, MAX_BEACON_INTERVAL)
    }

    /// Whether clock pings would come more often than beacons do.
    fn are_beacons_rare(&self) -> bool {
        self.is_large || BEACON_INTERVAL_PER_PEER * self.peers.len() as u32 > CLOCK_PING_INTERVAL
    }

    fn next_beacon(&self) -> Option<Time> {
        (!self.peers.is_empty() && !self.is_large)
            .then(|| self.last_beacon + self.beacon_interval(self.last_beacon))
    }

    fn send_beacon(&mut self, now: Time) {
        let room = self.peers.len().div_ceil(PEERS_PER_ECHO).min(MAX_ECHOES);
        let mut waiting: Vec<_> =
            self.peers.values_mut().filter(|peer| peer.fastest_beacon.is_some()).collect();
        waiting.sort_by_key(|peer| peer.echoed_at);
        let mut echoes = Vec::new();
        for peer in waiting.into_iter().take(room) {
            let Some(Envelope { from, stamp, arrived, .. }) = peer.fastest_beacon.take() else {
                continue;
            };
            peer.echoed_at = Some(now);
            if let Ok(held_micros) = now.since(arrived).as_micros().try_into() {
                echoes.push(Echo { peer: from, stamp, held_micros });
            }
        }
        self.outbox.push((
            Delivery::Unreliable,
            ProbeMessage::Beacon { number: self.beacons_sent, echoes },
        ));
        self.last_beacon = now;
        self.beacons_sent = self.beacons_sent.saturating_add(1);
    }

    fn clock_ping_interval(&self) -> Duration {
        CLOCK_PING_INTERVAL.max(CLOCK_PING_INTERVAL_PER_PEER * self.peers.len() as u32)
    }

    /// Sends a clock ping to the followed peer that has gone longest without one.
    fn send_clock_ping(&mut self, now: Time) {
        let interval = self.clock_ping_interval();
        let are_beacons_rare = self.are_beacons_rare();
        let due =
            self.peers.iter_mut().filter(|(_, peer)| peer.needs_clock_ping(now, are_beacons_rare));
        let Some((id, peer)) = due.min_by_key(|(_, peer)| peer.clock_pings.last) else {
            self.next_clock_ping = None;
            return;
        };
        let pings = &mut peer.clock_pings;
        // Only the pong to the latest ping counts, and a round trip may be longer than the interval.
        let is_awaited =
            pings.is_awaited && pings.last.is_some_and(|last| now < last + BEACON_TIMEOUT / 2);
        if !is_awaited {
            pings.sent = pings.sent.saturating_add(1);
            pings.last = Some(now);
            pings.is_awaited = true;
            self.outbox.push((Delivery::UnreliableTo(*id), ProbeMessage::Ping));
        }
        let wait = if pings.sent < FAST_CLOCK_PINGS { FAST_CLOCK_PING_INTERVAL } else { interval };
        self.next_clock_ping = Some(now + wait);
    }

    /// Sends the pings of the method `asa` that are due.
    fn send_pings(&mut self, now: Time) {
        self.next_ping = None;
        for (id, peer) in &mut self.peers {
            let is_wanted = !self.is_large || peer.is_followed(now);
            let Some(history) = peer.history.as_mut().filter(|_| is_wanted) else { continue };
            if history.poll_probe(now) {
                self.outbox.push((Delivery::UnreliableTo(*id), ProbeMessage::Ping));
            }
            let next = history.next_probe();
            self.next_ping = Some(self.next_ping.map_or(next, |earliest| earliest.min(next)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peer_probes::BeaconLoss;
    use madake_world::channels;

    /// How many beacons one of `peers` participants sends in a minute, and the longest one's bytes.
    fn beacons_among(peers: u64) -> (usize, usize) {
        let mut prober = Prober::new(PeerId(0), None, Time::default());
        let mut lengths = Vec::new();
        let theirs =
            postcard::to_stdvec(&ProbeMessage::Beacon { number: 0, echoes: Vec::new() }).unwrap();
        let others = || (1..peers).map(|nth| PeerId(u64::MAX - nth));
        for id in others() {
            prober.handle_peer(
                Time::default(),
                &Event::PeerJoined(channels::Peer { id, name: "".into() }),
            );
        }
        while let Some(now) = prober.poll_deadline().filter(|now| now.as_nanos() < 60_000_000_000) {
            for from in others() {
                prober.handle_message(
                    Envelope { from, stamp: now, arrived: now, is_reliable: false },
                    &theirs,
                );
            }
            lengths.extend(prober.poll_messages(now).map(|(_, message)| message.len()));
        }
        assert!(prober.peers.values().all(|peer| peer.echoed_at.is_some()));
        (lengths.len(), lengths.into_iter().max().unwrap())
    }

    #[test]
    fn a_peer_sends_fewer_beacons_among_many_and_none_grows_without_bound() {
        assert_eq!([2, 6, 11, 30].map(|peers| beacons_among(peers).0), [130, 130, 75, 42]);
        assert_eq!(beacons_among(150), beacons_among(30));
    }

    #[test]
    fn in_a_large_session_only_those_whose_times_are_needed_are_measured() {
        let start = Time::default();
        let offset = Duration::from_secs(7);
        let delay = Duration::from_millis(20);
        let mut prober = Prober { is_large: true, ..Prober::new(PeerId(0), None, start) };
        for id in (1..100).map(PeerId) {
            prober.handle_peer(start, &Event::PeerJoined(channels::Peer { id, name: "".into() }));
        }
        assert_eq!(prober.poll_deadline(), None);
        assert!(prober.follow(start, PeerId(5)));
        while let Some(now) = prober.poll_deadline() {
            for (delivery, _) in Vec::from_iter(prober.poll_messages(now)) {
                assert_eq!(delivery, Delivery::UnreliableTo(PeerId(5)));
                let stamp = now + delay + offset;
                let arrived = now + delay * 2;
                prober.handle_message(
                    Envelope { from: PeerId(5), stamp, arrived, is_reliable: false },
                    &postcard::to_stdvec(&ProbeMessage::Pong { asked: now }).unwrap(),
                );
            }
        }
        let theirs = prober.clock(PeerId(5)).unwrap().to_local_time(start + offset, start).unwrap();
        assert!(theirs.seconds_since(start).abs() < 1e-4);
    }

    #[test]
    fn loss_is_counted_among_the_last_beacons_in_any_order() {
        let mut beacon_loss = BeaconLoss::default();
        for number in [8, 7, 10] {
            beacon_loss.note(number);
        }
        assert_eq!(beacon_loss.loss(), 0.25);
        for number in (11..200).chain([0]) {
            beacon_loss.note(number);
        }
        assert_eq!(beacon_loss.loss(), 0.0);
        beacon_loss.note(u32::MAX);
        assert_eq!(beacon_loss.loss(), 127.0 / 128.0);
    }

    /// A prober of the method `asa` that has `other` as a peer.
    fn pinging(me: PeerId, other: PeerId) -> Prober {
        let mut prober = Prober::new(me, Some(PingRate::default()), Time::default());
        let other = channels::Peer { id: other, name: "".into() };
        prober.handle_peer(Time::default(), &Event::PeerJoined(other));
        prober
    }

    #[test]
    fn pings_resume_when_a_large_session_becomes_small() {
        let now = Time::default();
        let mut prober = pinging(PeerId(0), PeerId(1));
        let pings = [true, false].map(|is_large| {
            prober.set_large(now, is_large);
            prober.poll_messages(now).filter(|it| it.0 == Delivery::UnreliableTo(PeerId(1))).count()
        });
        assert_eq!(pings, [0, 1]);
    }

    #[test]
    fn damaged_probes_leave_every_estimate_a_number() {
        let ids = [PeerId(0), PeerId(1)];
        let mut probers = [pinging(ids[0], ids[1]), pinging(ids[1], ids[0])];
        let mut now = Time::default();
        let mut samples = Vec::<Vec<u8>>::new();
        let envelope = |from, now| Envelope { from, stamp: now, arrived: now, is_reliable: false };
        for from in [0_usize, 1].repeat(4) {
            now = now + FAST_BEACON_INTERVAL;
            for (_, message) in Vec::from_iter(probers[from].poll_messages(now)) {
                probers[1 - from].handle_message(envelope(ids[from], now), &message);
                samples.extend((from == 1).then_some(message));
            }
        }
        let prober = &mut probers[0];
        madake_fuzz::bytes(&samples, 3000, |input| {
            now = now + MIN_BEACON_INTERVAL;
            prober.handle_message(envelope(ids[1], now), input);
            prober.follow(now, ids[1]);
            for _ in prober.poll_messages(now) {}
            assert!(prober.paths(now).all(|it| (it.delay + it.jitter + it.loss).is_finite()));
            postcard::from_bytes::<ProbeMessage>(input).is_ok()
        });
    }

    #[test]
    fn messages_are_as_released() {
        let echo = Echo { peer: PeerId(300), stamp: Time::from_nanos(500), held_micros: 6 };
        let messages = [
            ("beacon", ProbeMessage::Beacon { number: 7, echoes: vec![echo] }),
            ("ping", ProbeMessage::Ping),
            ("pong", ProbeMessage::Pong { asked: Time::from_nanos(500) }),
        ];
        madake_fuzz::pin_serialised("src/message.pinned", &messages);
    }
}
