//! Tests of endpoints on a simulated network, whose clock jumps from one deadline to the next.

#[cfg(not(target_family = "wasm"))]
mod congestion;
mod format;

use crate::endpoint::Endpoint;
use crate::presence::SessionScale;
use crate::seal::SenderKey;
use crate::wire::{Flow, Header, VERSION};
use madake_crypto::SessionSecret;
use madake_module::Time;
use madake_world::channels::{
    ChannelId, Delivery, Envelope, Event, MAX_RELIABLE, MAX_UNRELIABLE, Parting,
};
use madake_world::{Batch, PeerId, cells::Cell, transport::Destination};
use std::collections::BTreeMap;
use std::time::Duration;

const CHANNEL: ChannelId = ChannelId(8);
const KEY: Option<[u8; 32]> = Some([9; 32]);
const DELAY: Duration = Duration::from_millis(10);
const SECOND: Duration = Duration::from_secs(1);

struct TestMember {
    endpoint: Endpoint,
    /// How far the member's clock is ahead of the network's.
    clock_offset: Duration,
    is_connected: bool,
    messages: Vec<(Envelope, Vec<u8>)>,
    events: Vec<Event>,
}

impl TestMember {
    fn id(&self) -> PeerId {
        self.endpoint.me().id
    }

    fn received(&self) -> Vec<&[u8]> {
        self.messages.iter().map(|(_, bytes)| bytes.as_slice()).collect()
    }

    fn peer_names(&self) -> Vec<String> {
        self.endpoint.peers().map(|peer| peer.name.into()).collect()
    }
}

#[derive(Default)]
struct TestNetwork {
    now: Time,
    members: Vec<TestMember>,
    /// Each datagram with its recipient's index, keyed by its arrival time and a random tie-break.
    in_flight: BTreeMap<(Time, u64), (usize, Vec<u8>)>,
    /// Every datagram that has been sent.
    recording: Vec<Vec<u8>>,
    random: fastrand::Rng,
    /// The probability that a datagram is lost, and that one is duplicated. It also scales the
    /// jitter.
    fault_rate: f64,
    scale: SessionScale,
    /// The path from the first member, in place of the plain delay. The others' datagrams take its delay.
    #[cfg(not(target_family = "wasm"))]
    first_line: Option<madake_udp::Line>,
}

impl TestNetwork {
    fn of(names: &[&str], seed: u64) -> Self {
        let mut network = Self { random: fastrand::Rng::with_seed(seed), ..Self::default() };
        for name in names {
            network.join(name, KEY);
        }
        network.run(SECOND);
        network
    }

    fn join(&mut self, name: &str, key: Option<[u8; 32]>) {
        let salt = self.random.u128(..).to_be_bytes();
        let clock_offset = SECOND * self.random.u32(..600);
        let mut endpoint = Endpoint::new(
            SessionSecret::new(&[1; 32], key),
            salt,
            name,
            self.scale,
            self.now + clock_offset,
        );
        endpoint.subscribe(self.now + clock_offset, CHANNEL, true);
        self.members.push(TestMember {
            endpoint,
            clock_offset,
            is_connected: true,
            messages: Vec::new(),
            events: Vec::new(),
        });
    }

    /// A settled network of `count` members, with a crowd threshold of six.
    fn crowd(count: usize) -> Self {
        let mut network = Self::of(&[], 11);
        network.scale.crowd_threshold = 6;
        for nth in 0..count {
            network.join(&nth.to_string(), KEY);
            network.run(SECOND / 4);
        }
        // Wait until the last newcomer's heartbeats have backed off.
        network.run(20 * SECOND);
        network
    }

    fn all_have_peer_count(&self, peers: usize) -> bool {
        let connected = self.members.iter().filter(|member| member.is_connected);
        connected.map(|member| member.endpoint.peers().count()).all(|count| count == peers)
    }

    /// The most datagrams that any of the first `members` members sends and receives during
    /// `happen`.
    fn max_datagrams_during(&mut self, members: usize, happen: impl FnOnce(&mut Self)) -> u64 {
        let count = |member: &TestMember| {
            let traffic = member.endpoint.traffic();
            traffic.datagrams_received + traffic.datagrams_sent
        };
        let before = Vec::from_iter(self.members[..members].iter().map(count));
        happen(self);
        self.members.iter().zip(before).map(|(it, before)| count(it) - before).max().unwrap()
    }

    fn send(&mut self, from: usize, delivery: Delivery, message: &[u8]) {
        let TestMember { endpoint, clock_offset, .. } = &mut self.members[from];
        endpoint.send(self.now + *clock_offset, CHANNEL, delivery, message).unwrap();
    }

    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            while let Some(first) = self.in_flight.first_entry().filter(|e| e.key().0 <= self.now) {
                let (to, datagram) = first.remove();
                let TestMember { endpoint, clock_offset, .. } = &mut self.members[to];
                endpoint.handle_datagram(self.now + *clock_offset, &datagram);
            }
            for member in 0..self.members.len() {
                self.poll(member);
            }
            let deadlines =
                self.members.iter().map(|m| m.endpoint.poll_deadline() - m.clock_offset);
            let arrival = self.in_flight.keys().next().map(|(time, _)| *time);
            let next = deadlines.chain(arrival).fold(end, Time::min);
            assert!(next > self.now, "a deadline in the past would spin");
            self.now = next;
        }
    }

    fn poll(&mut self, from: usize) {
        let mut datagrams = Batch::default();
        let mut messages = Batch::default();
        let member = &mut self.members[from];
        member.endpoint.poll_datagrams(self.now + member.clock_offset, &mut datagrams);
        member.endpoint.take_messages(CHANNEL, &mut messages);
        member.messages.extend(messages.iter().map(|(head, bytes)| (head, bytes.to_vec())));
        member.events.extend(member.endpoint.take_events());
        for (destination, datagram) in datagrams.iter() {
            self.recording.push(datagram.to_vec());
            for (to, member) in self.members.iter().enumerate() {
                let is_addressed = !matches!(destination, Destination::Peer(p) if p != member.id());
                let is_carried = member.is_connected && self.members[from].is_connected;
                #[cfg(not(target_family = "wasm"))]
                if let Some(line) = self.first_line.as_mut().filter(|_| is_addressed && to != from)
                {
                    let arrivals = match from {
                        0 => Vec::from_iter(line.arrivals(self.now, datagram.len())),
                        _ => vec![self.now + line.impairment.delay.max(Duration::from_micros(50))],
                    };
                    for arrival in arrivals {
                        self.in_flight.insert(
                            (arrival, self.recording.len() as u64),
                            (to, datagram.to_vec()),
                        );
                    }
                    continue;
                }
                if is_addressed && is_carried && self.random.f64() >= self.fault_rate {
                    for _ in 0..=u8::from(self.random.f64() < self.fault_rate) {
                        let jitter = DELAY.mul_f64(self.random.f64() * self.fault_rate * 5.0);
                        let order =
                            (self.recording.len() as u64) << 32 | self.random.u64(..1 << 32);
                        let arrival = (self.now + DELAY + jitter, order);
                        self.in_flight.insert(arrival, (to, datagram.to_vec()));
                    }
                }
            }
        }
    }
}

#[test]
fn holders_of_the_link_meet_and_nobody_else_does() {
    let mut network = TestNetwork::of(&["a", "b"], 1);
    network.join("stranger", Some([8; 32]));
    network.send(0, Delivery::Reliable, b"a private matter");
    network.run(SECOND);

    let [a, b, stranger] = &network.members[..] else { unreachable!() };
    assert_eq!([a.peer_names(), b.peer_names()], [["b"], ["a"]]);
    assert_eq!(b.received(), [b"a private matter"]);
    assert!(stranger.events.is_empty() && stranger.messages.is_empty());
    assert!(network.recording.iter().all(|bytes| !bytes.windows(7).any(|w| w == b"private")));
}

#[test]
fn small_messages_share_datagrams() {
    let mut network = TestNetwork::of(&["a", "b"], 2);
    let before = network.members[0].endpoint.traffic().datagrams_sent;
    for _ in 0..160 {
        network.send(0, Delivery::Unreliable, &[0; 64]);
    }
    network.poll(0);
    assert_eq!(network.members[0].endpoint.traffic().datagrams_sent - before, 10);
    network.run(SECOND);
    assert_eq!(network.members[1].messages.len(), 160);

    let endpoint = &mut network.members[0].endpoint;
    let too_long = [0; MAX_UNRELIABLE + 1];
    assert!(endpoint.send(network.now, CHANNEL, Delivery::Unreliable, &too_long).is_err());
}

#[test]
fn reliable_messages_come_once_and_in_order_through_loss_and_reordering() {
    for seed in 0..20 {
        let mut network = TestNetwork::of(&["a", "b", "c"], seed);
        network.fault_rate = 0.3;
        let messages: Vec<_> = (1..60).map(|n| vec![n; usize::from(n) * 97]).collect();
        let to_a = Delivery::ReliableTo(network.members[0].id());
        for message in &messages {
            network.send(0, Delivery::Reliable, message);
            network.send(1, to_a, message);
            network.run(DELAY);
        }
        network.run(8 * SECOND);
        assert!(network.members[0].received() == messages, "seed {seed}");
        for member in &network.members[1..] {
            assert!(member.received() == messages, "seed {seed}");
        }
    }
}

#[test]
fn a_repaired_message_keeps_its_time_on_the_receivers_clock() {
    let mut network = TestNetwork::of(&["a", "b"], 3);
    network.send(0, Delivery::Reliable, b"first");
    network.run(SECOND);
    network.members[1].is_connected = false;
    network.send(0, Delivery::Reliable, b"lost");
    let sent = network.now + network.members[1].clock_offset;
    network.run(2 * SECOND);
    network.members[1].is_connected = true;
    network.run(2 * SECOND);
    assert_eq!(network.members[1].messages[1].0.arrived, sent + DELAY);
}

#[test]
fn a_silent_peer_times_out_and_learns_of_the_gap_when_it_returns() {
    let mut network = TestNetwork::of(&["a", "b"], 4);
    network.send(0, Delivery::Reliable, b"before");
    network.run(SECOND);
    network.members[1].is_connected = false;
    network.send(0, Delivery::Reliable, b"beyond repair");
    network.run(8 * SECOND);
    assert_eq!(network.members[0].peer_names(), ["b"]);
    network.run(40 * SECOND);
    assert!(network.members[0].peer_names().is_empty());

    network.members[1].is_connected = true;
    network.send(0, Delivery::Reliable, b"after");
    network.run(3 * SECOND);
    let [a, b] = &network.members[..] else { unreachable!() };
    assert_eq!(a.peer_names(), ["b"]);
    assert_eq!(b.received(), [&b"before"[..], b"after"]);
    assert_eq!(b.events.last(), Some(&Event::Gap(a.id(), CHANNEL)));
}

#[test]
fn a_dropped_peer_learns_of_the_gap_in_what_was_sent_to_it_alone() {
    let mut network = TestNetwork::of(&["a", "b"], 14);
    let to_b = Delivery::ReliableTo(network.members[1].id());
    network.send(0, to_b, b"before");
    network.run(SECOND);
    network.members[1].is_connected = false;
    network.run(15 * SECOND);
    network.send(0, to_b, b"meanwhile");
    network.members[1].is_connected = true;
    network.run(3 * SECOND);
    network.send(0, to_b, b"after");
    network.run(SECOND);
    let [a, b] = &network.members[..] else { unreachable!() };
    assert_eq!(b.received(), [&b"before"[..], b"after"]);
    assert_eq!(b.events.last(), Some(&Event::Gap(a.id(), CHANNEL)));
}

#[test]
fn final_messages_are_delivered_before_the_goodbye() {
    let mut network = TestNetwork::of(&["a", "b"], 5);
    network.send(0, Delivery::Reliable, b"last words");
    let TestMember { endpoint, clock_offset, .. } = &mut network.members[0];
    endpoint.leave(network.now + *clock_offset);
    network.poll(0);
    network.members[0].is_connected = false;
    network.run(SECOND);
    assert_eq!(network.members[1].received(), [b"last words"]);
    assert!(matches!(network.members[1].events[..], [Event::PeerJoined(_), Event::PeerLeft(..)]));
}

#[test]
fn replayed_datagrams_are_rejected_by_members_and_newcomers() {
    let mut network = TestNetwork::of(&["a", "b"], 6);
    network.send(0, Delivery::Unreliable, b"once");
    network.run(SECOND);
    for member in &mut network.members {
        member.is_connected = false;
    }
    network.join("newcomer", KEY);
    for datagram in network.recording.clone() {
        for TestMember { endpoint, clock_offset, .. } in &mut network.members[1..] {
            endpoint.handle_datagram(network.now + *clock_offset, &datagram);
        }
    }
    network.run(SECOND);
    assert_eq!(network.members[1].received(), [b"once"]);
    assert!(network.members[2].events.is_empty() && network.members[2].messages.is_empty());
}

#[test]
fn no_altered_or_truncated_datagram_is_accepted() {
    let mut network = TestNetwork::of(&["a", "b"], 7);
    network.members[1].is_connected = false;
    network.send(0, Delivery::Unreliable, b"genuine");
    network.poll(0);
    let genuine = network.recording.pop().unwrap();
    let now = network.now;
    let endpoint = &mut network.members[1].endpoint;
    for index in 0..genuine.len() {
        let mut altered = genuine.clone();
        altered[index] ^= 1;
        assert_eq!(endpoint.handle_datagram(now, &altered), None, "byte {index}");
        assert_eq!(endpoint.handle_datagram(now, &genuine[..index]), None, "length {index}");
    }
    assert!(endpoint.traffic().datagrams_dropped > genuine.len() as u64);
    assert!(endpoint.handle_datagram(now, &genuine).is_some());
}

#[test]
fn only_a_holder_of_the_link_can_say_that_it_has_another_format() {
    let mut network = TestNetwork::of(&["a"], 8);
    let endpoint = &mut network.members[0].endpoint;
    let before = endpoint.traffic().datagrams_dropped;
    for (key, heard) in [(Some([8; 32]), None), (KEY, Some(VERSION + 1))] {
        let header =
            Header { version: VERSION + 1, salt: [5; 16], flow: Flow::PRESENCE, counter: 0 };
        let mut datagram = Vec::new();
        SenderKey::new(&SessionSecret::new(&[1; 32], key), header.salt).seal(
            &header,
            b"unheard of",
            &mut datagram,
        );
        assert_eq!(
            (endpoint.handle_datagram(network.now, &datagram), endpoint.other_version()),
            (None, heard)
        );
    }
    assert_eq!(endpoint.traffic().datagrams_dropped, before + 2);
}

#[test]
fn a_sender_paces_itself_and_keeps_a_bounded_history() {
    let mut network = TestNetwork::of(&["a", "b"], 9);
    let b = network.members[1].id();
    network.members[1].is_connected = false;
    for _ in 0..40 {
        network.send(0, Delivery::ReliableTo(b), &vec![0; MAX_RELIABLE]);
    }
    network.run(SECOND / 10);
    let endpoint = &network.members[0].endpoint;
    assert!((32 << 20..=64 << 20).contains(&endpoint.backlog(CHANNEL, b)));
    assert!(endpoint.traffic().bytes_sent < 200_000);
    network.members[1].is_connected = true;
    network.run(SECOND / 2);
    assert_eq!(
        network.members[1].events.last(),
        Some(&Event::Gap(network.members[0].id(), CHANNEL))
    );
}

#[test]
fn a_delayed_or_redirected_datagram_does_not_prove_liveness() {
    let mut network = TestNetwork::of(&["a", "b", "c"], 10);
    let to_c = Delivery::ReliableTo(network.members[2].id());
    network.members[1].is_connected = false;
    let stored = [Delivery::Unreliable, Delivery::Unreliable, to_c].map(|delivery| {
        network.send(0, delivery, b"kept back");
        network.poll(0);
        network.recording.pop().unwrap()
    });
    let TestMember { endpoint, clock_offset, .. } = &mut network.members[1];
    let is_fresh = [1, 0, 2]
        .map(|nth| endpoint.handle_datagram(network.now + *clock_offset, &stored[nth]).is_some());
    assert_eq!(is_fresh, [true, false, false]);
}

#[test]
fn a_member_of_a_crowd_does_no_more_in_a_larger_one() {
    // In both crowds, heartbeats are so rare that the watchers send probes between them.
    let [small, large] = [40, 100].map(|count| {
        let mut network = TestNetwork::crowd(count);
        assert!(network.all_have_peer_count(count - 1));
        let idling = network.max_datagrams_during(count, |network| network.run(10 * SECOND));
        let joining = network.max_datagrams_during(count, |network| {
            network.join("newcomer", KEY);
            network.run(2 * SECOND);
        });
        assert!(network.all_have_peer_count(count));
        [idling, joining]
    });
    assert!((0..2).all(|nth| large[nth] * 2 < small[nth] * 3), "{small:?} and {large:?}");
}

#[test]
fn a_crowd_learns_of_a_crash_from_the_watchers_and_drops_nobody_else() {
    let mut network = TestNetwork::crowd(60);
    network.fault_rate = 0.1;
    network.members[17].is_connected = false;
    network.run(16 * SECOND);
    assert!(network.all_have_peer_count(58));
    let partings =
        |it: &TestMember| it.events.iter().filter(|it| matches!(it, Event::PeerLeft(..))).count();
    assert!(network.members.iter().filter(|it| it.is_connected).all(|it| partings(it) == 1));
    assert!(network.members[17].peer_names().is_empty());

    network.members[17].is_connected = true;
    network.run(10 * SECOND);
    assert!(network.all_have_peer_count(59));
}

#[test]
fn a_crowd_that_comes_all_at_once_meets() {
    let mut network = TestNetwork::crowd(0);
    for nth in 0..60 {
        network.join(&nth.to_string(), KEY);
    }
    network.run(15 * SECOND);
    assert!(network.all_have_peer_count(59));
}

#[test]
fn with_cells_only_nearby_participants_are_peers_and_a_replay_revives_nobody() {
    let [here, there] = [0, 9].map(|x| ChannelId::directory(Cell::at([x, 0])));
    let mut network = TestNetwork::of(&[], 12);
    network.scale.has_cells = true;
    for name in ["a", "b"].iter() {
        network.join(name, KEY);
    }
    let go = |network: &mut TestNetwork, nth: usize, place: ChannelId| {
        let TestMember { endpoint, clock_offset, .. } = &mut network.members[nth];
        for it in [here, there] {
            endpoint.subscribe(network.now + *clock_offset, it, it == place);
        }
        endpoint.appear_on(network.now + *clock_offset, &[place]);
        network.run(12 * SECOND);
        network.members[0].peer_names()
    };
    assert!(go(&mut network, 0, here).is_empty());
    assert_eq!(go(&mut network, 1, here), ["b"]);
    assert!(go(&mut network, 1, there).is_empty());
    assert!(matches!(
        network.members[0].events.last(),
        Some(Event::PeerLeft(_, Parting::Distance))
    ));
    assert_eq!(go(&mut network, 0, there), ["b"]);

    assert!(go(&mut network, 0, here).is_empty());
    network.members[1].is_connected = false;
    let unheard = network.recording.clone();
    go(&mut network, 0, there);
    let TestMember { endpoint, clock_offset, .. } = &mut network.members[0];
    assert!(
        unheard
            .iter()
            .all(|it| endpoint.handle_datagram(network.now + *clock_offset, it).is_none())
    );
}

#[test]
fn the_first_reliable_message_in_a_cell_is_repaired_for_those_who_were_there() {
    let here = ChannelId::directory(Cell::at([0, 0]));
    let mut network = TestNetwork::of(&["a", "b", "late"], 13);
    let subscribe = |network: &mut TestNetwork, nth: usize| {
        let TestMember { endpoint, clock_offset, .. } = &mut network.members[nth];
        endpoint.subscribe(network.now + *clock_offset, here, true);
    };
    for nth in 0..2 {
        subscribe(&mut network, nth);
    }
    let TestMember { endpoint, clock_offset, .. } = &mut network.members[0];
    endpoint.send(network.now + *clock_offset, here, Delivery::Reliable, b"first").unwrap();
    network.poll(0);
    network.in_flight.clear();
    network.run(5 * DELAY);
    subscribe(&mut network, 2);
    network.run(SECOND);
    let counts = [1, 2].map(|nth| {
        let mut inbox = Batch::default();
        network.members[nth].endpoint.take_messages(here, &mut inbox);
        inbox.iter().count()
    });
    assert_eq!(counts, [1, 0]);
}

#[test]
fn a_peer_that_returns_to_a_retired_stream_learns_of_the_gap() {
    let here = ChannelId::directory(Cell::at([0, 0]));
    let mut network = TestNetwork::of(&["a", "b"], 15);
    for TestMember { endpoint, clock_offset, .. } in &mut network.members {
        endpoint.subscribe(network.now + *clock_offset, here, true);
    }
    let TestMember { endpoint, clock_offset, .. } = &mut network.members[0];
    endpoint
        .send(network.now + *clock_offset, here, Delivery::Reliable, &[7; MAX_RELIABLE])
        .unwrap();
    network.run(2 * DELAY);
    network.members[1].is_connected = false;
    network.run(120 * SECOND);
    network.members[1].is_connected = true;
    network.run(5 * SECOND);
    assert!(network.members[1].events.contains(&Event::Gap(network.members[0].id(), here)));
}
