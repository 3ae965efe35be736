//! The probes, with no I/O and no clock.
//!
//! Everyone sends a beacon to all, whatever their method: its stamp is a
//! probe to each peer at once. It also echoes, for a few peers in turn, the quickest of their beacons
//! since their last turn, which is all that [`PeerClock`] needs of the other direction. Those whose
//! method is `asa` also ping each peer.
//!
//! In a large session there are no beacons. A participant pings, in turn, only those whose times it
//! has lately needed.

use crate::clock::{PeerClock, ProbeDirection};
use crate::history::{DelayHistory, PingRate};
use madake_module::Time;
use madake_world::channels::{Delivery, Envelope, Event};
use madake_world::{PeerId, asa::Path};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const BEACON_INTERVAL: Duration = Duration::from_millis(500);
/// Beacons are twice as frequent for a while after a newcomer.
const FAST_BEACON_INTERVAL: Duration = Duration::from_millis(250);
const FAST_BEACON_PERIOD: Duration = Duration::from_secs(5);
/// A beacon has an echo for each so many peers, up to the limit.
const PEERS_PER_ECHO: usize = 4;
const MAX_ECHOES: usize = 4;
/// A peer is followed for this long after its time was last needed.
const FOLLOW_PERIOD: Duration = Duration::from_secs(10);
/// One that has sent no beacon for this long takes the session to be large.
const BEACON_TIMEOUT: Duration = Duration::from_secs(3);
/// The first so many soundings of a peer come this quickly.
const FIRST_SOUNDINGS: (u32, Duration) = (2, Duration::from_millis(100));
/// Later ones are twice as far apart as beacons, since each has an answer.
const CLOCK_PING_INTERVAL: Duration = Duration::from_secs(1);
/// Soundings are rarer by this much for each peer, since all may be following the same one.
const CLOCK_PING_INTERVAL_PER_PEER: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
enum ProbeMessage {
    Beacon { number: u32, echoes: Vec<Echo> },
    Ping,
    Pong { asked: Time },
}

#[derive(Serialize, Deserialize)]
struct Echo {
    peer: PeerId,
    /// Of that peer's beacon.
    stamp: Time,
    /// How long before this beacon that one arrived.
    held_micros: u32,
}

/// Which of a peer's last 128 beacons have come.
#[derive(Default)]
struct BeaconLoss {
    first_and_last: Option<(u32, u32)>,
    heard: u128,
}

impl BeaconLoss {
    fn note(&mut self, number: u32) {
        let (first, last) = self.first_and_last.get_or_insert((number, number));
        self.heard = self.heard.unbounded_shl(number.saturating_sub(*last));
        (*first, *last) = (number.min(*first), number.max(*last));
        self.heard |= 1_u128.unbounded_shl(*last - number);
    }

    fn loss(&self) -> f64 {
        let sent = |(first, last): (u32, u32)| (last - first).min(u128::BITS - 1) + 1;
        self.first_and_last
            .map_or(0.0, |span| 1.0 - f64::from(self.heard.count_ones()) / f64::from(sent(span)))
    }
}

#[derive(Default)]
struct PeerProbes {
    clock: PeerClock,
    history: Option<DelayHistory>,
    beacon_loss: BeaconLoss,
    /// The least delayed of its beacons that we have not echoed.
    fastest_beacon: Option<Envelope>,
    echoed_at: Option<Time>,
    /// Of its last beacon, or else of itself.
    last_arrival: Time,
    followed_until: Option<Time>,
    clock_pings: ClockPings,
}

/// Pings that measure a clock.
#[derive(Default)]
struct ClockPings {
    sent: u32,
    answered: u32,
    last: Option<Time>,
    is_awaited: bool,
}

impl ClockPings {
    /// In one direction.
    fn loss(&self) -> f64 {
        1.0 - (f64::from(self.answered + u32::from(self.is_awaited)) / f64::from(self.sent))
            .min(1.0)
            .sqrt()
    }
}

impl PeerProbes {
    fn is_followed(&self, now: Time) -> bool {
        self.followed_until.is_some_and(|until| now < until)
    }

    fn needs_clock_ping(&self, now: Time, is_large: bool) -> bool {
        self.is_followed(now) && (is_large || now >= self.last_arrival + BEACON_TIMEOUT)
    }
}

pub(crate) struct Prober {
    me: PeerId,
    /// Of the pings, if we send any.
    rate: Option<PingRate>,
    peers: BTreeMap<PeerId, PeerProbes>,
    beacons_sent: u32,
    last_beacon: Time,
    fast_beacons_until: Time,
    /// No ping is due before this.
    next_ping: Option<Time>,
    /// Some while anybody may need one.
    next_clock_ping: Option<Time>,
    is_large: bool,
    outbox: Vec<(Delivery, ProbeMessage)>,
}

impl Prober {
    pub(crate) fn new(me: PeerId, rate: Option<PingRate>, now: Time) -> Self {
        let (peers, beacons_sent, next_ping, outbox) = Default::default();
        Self {
            me,
            rate,
            peers,
            beacons_sent,
            last_beacon: now - FAST_BEACON_INTERVAL,
            fast_beacons_until: now,
            next_ping,
            next_clock_ping: None,
            is_large: false,
            outbox,
        }
    }

    /// As the channels have it. In a session that is small again, everybody is pinged again.
    pub(crate) fn set_large(&mut self, now: Time, is_large: bool) {
        if std::mem::replace(&mut self.is_large, is_large) && !is_large {
            self.next_ping = self.rate.map(|_| now);
        }
    }

    /// A peer's time is needed. Returns whether that may have changed the deadline.
    pub(crate) fn follow(&mut self, now: Time, id: PeerId) -> bool {
        let Some(peer) = self.peers.get_mut(&id) else { return false };
        let is_new = !peer.is_followed(now);
        peer.followed_until = Some(now + FOLLOW_PERIOD);
        let is_unknown = is_new && peer.clock_pings.sent == 0;
        let is_due = peer.needs_clock_ping(now, self.is_large)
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

    pub(crate) fn paths(&self, now: Time) -> impl Iterator<Item = Path> {
        self.peers.iter().filter_map(move |(id, peer)| {
            let (delay, jitter) = peer.clock.delay_and_jitter()?;
            let (delay, probe_rate, probes_sent) = match &peer.history {
                Some(history) => {
                    (history.delay()?.as_secs_f64(), history.rate.into(), history.probes_sent)
                }
                None if self.is_large => {
                    let followed = self.peers.values().filter(|it| it.is_followed(now)).count();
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
                (self.fast_beacons_until, self.next_ping) =
                    (now + FAST_BEACON_PERIOD, self.rate.map(|_| now));
            }
            Event::PeerLeft(peer, _) => _ = self.peers.remove(&peer.id),
            Event::Gap(..) => {}
        }
    }

    pub(crate) fn handle_message(&mut self, envelope: Envelope, message: &[u8]) {
        let Envelope { from, stamp, arrived, .. } = envelope;
        let message = postcard::from_bytes(message);
        // Among cells, one who is no peer of ours may have us for a peer.
        if let Ok(ProbeMessage::Ping) = message {
            self.outbox.push((Delivery::UnreliableTo(from), ProbeMessage::Pong { asked: stamp }));
        }
        let Some(peer) = self.peers.get_mut(&from) else { return };
        match message {
            Ok(ProbeMessage::Beacon { number, echoes }) => {
                peer.last_arrival = arrived;
                peer.beacon_loss.note(number);
                peer.clock.observe(ProbeDirection::Inbound, arrived, stamp);
                let is_quicker = |other: Envelope| {
                    arrived.seconds_since(other.arrived) <= stamp.seconds_since(other.stamp)
                };
                if peer.fastest_beacon.is_none_or(is_quicker) {
                    peer.fastest_beacon = Some(envelope);
                }
                if let Some(echo) =
                    echoes.iter().find(|it| it.peer == self.me && it.stamp <= arrived)
                {
                    peer.clock.observe(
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
                    peer.clock.observe(ProbeDirection::Inbound, arrived, stamp);
                    peer.clock.observe(ProbeDirection::Outbound, asked, stamp);
                }
                if let Some(history) = &mut peer.history {
                    history.handle_pong(asked, arrived);
                    self.next_ping = self.next_ping.min(Some(history.next_probe()));
                }
            }
            Ok(ProbeMessage::Ping) | Err(_) => {}
        }
    }

    /// What to send now. Call it after any `handle_*`, and at `poll_deadline`.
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
        if time < self.fast_beacons_until { FAST_BEACON_INTERVAL } else { BEACON_INTERVAL }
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
        let echo = |peer: &mut PeerProbes| {
            let Envelope { from, stamp, arrived, .. } = peer.fastest_beacon.take()?;
            peer.echoed_at = Some(now);
            Some(Echo {
                peer: from,
                stamp,
                held_micros: now.since(arrived).as_micros().try_into().ok()?,
            })
        };
        let echoes = waiting.into_iter().take(room).filter_map(echo).collect();
        self.outbox.push((
            Delivery::Unreliable,
            ProbeMessage::Beacon { number: self.beacons_sent, echoes },
        ));
        (self.last_beacon, self.beacons_sent) = (now, self.beacons_sent.saturating_add(1));
    }

    fn clock_ping_interval(&self) -> Duration {
        CLOCK_PING_INTERVAL.max(CLOCK_PING_INTERVAL_PER_PEER * self.peers.len() as u32)
    }

    /// Pings whoever has waited longest for it.
    fn send_clock_ping(&mut self, now: Time) {
        let (interval, (first, quickly)) = (self.clock_ping_interval(), FIRST_SOUNDINGS);
        let needy = self.peers.iter_mut().filter(|(_, it)| it.needs_clock_ping(now, self.is_large));
        let next = needy.min_by_key(|(_, peer)| peer.clock_pings.last);
        self.next_clock_ping = next.map(|(id, PeerProbes { clock_pings, .. })| {
            // A round trip may be longer than the interval, and only the last ping counts.
            let is_awaited = clock_pings.is_awaited
                && clock_pings.last.is_some_and(|last| now < last + BEACON_TIMEOUT / 2);
            if !is_awaited {
                (clock_pings.sent, clock_pings.last) =
                    (clock_pings.sent.saturating_add(1), Some(now));
                clock_pings.is_awaited = true;
                self.outbox.push((Delivery::UnreliableTo(*id), ProbeMessage::Ping));
            }
            now + if clock_pings.sent < first { quickly } else { interval }
        });
    }

    fn send_pings(&mut self, now: Time) {
        let ping = |(id, peer): (&PeerId, &mut PeerProbes)| {
            let is_wanted = !self.is_large || peer.is_followed(now);
            let history = peer.history.as_mut().filter(|_| is_wanted)?;
            if history.poll_probe(now) {
                self.outbox.push((Delivery::UnreliableTo(*id), ProbeMessage::Ping));
            }
            Some(history.next_probe())
        };
        self.next_ping = self.peers.iter_mut().filter_map(ping).min();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_world::channels;

    /// The beacons that one of so many peers sends in a minute, and their greatest length.
    fn beacons_among(peers: u64) -> (usize, usize) {
        let (mut prober, mut lengths) = (Prober::new(PeerId(0), None, Time::default()), Vec::new());
        let theirs =
            postcard::to_stdvec(&ProbeMessage::Beacon { number: 0, echoes: Vec::new() }).unwrap();
        let others = || (1..peers).map(|nth| PeerId(u64::MAX - nth));
        others().for_each(|id| {
            prober.handle_peer(
                Time::default(),
                &Event::PeerJoined(channels::Peer { id, name: "".into() }),
            )
        });
        while let Some(now) = prober.poll_deadline().filter(|now| now.as_nanos() < 60_000_000_000) {
            others().for_each(|from| {
                prober.handle_message(
                    Envelope { from, stamp: now, arrived: now, is_reliable: false },
                    &theirs,
                )
            });
            lengths.extend(prober.poll_messages(now).map(|(_, message)| message.len()));
        }
        assert!(prober.peers.values().all(|peer| peer.echoed_at.is_some()));
        (lengths.len(), lengths.into_iter().max().unwrap())
    }

    #[test]
    fn a_peer_probes_no_more_in_a_crowd() {
        assert_eq!((beacons_among(2).0, beacons_among(20).0), (130, 130));
        assert_eq!(beacons_among(400), beacons_among(20));
    }

    #[test]
    fn in_a_large_session_only_those_whose_times_are_needed_are_measured() {
        let (start, offset, delay) =
            (Time::default(), Duration::from_secs(7), Duration::from_millis(20));
        let mut prober = Prober { is_large: true, ..Prober::new(PeerId(0), None, start) };
        for id in (1..100).map(PeerId) {
            prober.handle_peer(start, &Event::PeerJoined(channels::Peer { id, name: "".into() }));
        }
        assert_eq!(prober.poll_deadline(), None);
        assert!(prober.follow(start, PeerId(5)));
        while let Some(now) = prober.poll_deadline() {
            for (delivery, _) in Vec::from_iter(prober.poll_messages(now)) {
                assert_eq!(delivery, Delivery::UnreliableTo(PeerId(5)));
                let (stamp, arrived) = (now + delay + offset, now + delay * 2);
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
        [8, 7, 10].into_iter().for_each(|number| beacon_loss.note(number));
        assert_eq!(beacon_loss.loss(), 0.25);
        (11..200).chain([0]).for_each(|number| beacon_loss.note(number));
        assert_eq!(beacon_loss.loss(), 0.0);
        beacon_loss.note(u32::MAX);
        assert_eq!(beacon_loss.loss(), 127.0 / 128.0);
    }

    /// One that pings, and has met `other`.
    fn pinging(me: PeerId, other: PeerId) -> Prober {
        let mut prober = Prober::new(me, Some(PingRate::default()), Time::default());
        let other = channels::Peer { id: other, name: "".into() };
        prober.handle_peer(Time::default(), &Event::PeerJoined(other));
        prober
    }

    #[test]
    fn pings_resume_when_a_large_session_becomes_small() {
        let (now, mut prober) = (Time::default(), pinging(PeerId(0), PeerId(1)));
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
        let (mut now, mut samples) = (Time::default(), Vec::<Vec<u8>>::new());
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
            now = now + BEACON_INTERVAL;
            prober.handle_message(envelope(ids[1], now), input);
            prober.follow(now, ids[1]);
            prober.poll_messages(now).for_each(drop);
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
