//! Endpoints on a pretend network, whose clock jumps from one deadline to the next.

use crate::wire::{Header, Lane, VERSION};
use crate::{endpoint::Endpoint, seal::Secret};
use madake_module::Time;
use madake_world::channels::{ChannelId, Delivery, Envelope, Event, MAX_RELIABLE, MAX_UNRELIABLE};
use madake_world::{Batch, PeerId, transport::Destination};
use std::collections::BTreeMap;
use std::time::Duration;

const CHANNEL: ChannelId = ChannelId(7);
const KEY: Option<[u8; 32]> = Some([9; 32]);
const DELAY: Duration = Duration::from_millis(10);
const SECOND: Duration = Duration::from_secs(1);

struct Member {
    endpoint: Endpoint,
    /// How far its clock is ahead of the network's.
    lead: Duration,
    is_connected: bool,
    messages: Vec<(Envelope, Vec<u8>)>,
    events: Vec<Event>,
}

impl Member {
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

struct Network {
    now: Time,
    members: Vec<Member>,
    /// By time of arrival and a random tie-break.
    in_flight: BTreeMap<(Time, u64), (usize, Vec<u8>)>,
    recording: Vec<Vec<u8>>,
    random: fastrand::Rng,
    /// The share of datagrams that are lost, and of those that come twice.
    trouble: f64,
}

impl Network {
    fn of(names: &[&str], seed: u64) -> Self {
        let (now, members, in_flight, recording) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        let mut network = Self { now, members, in_flight, recording, random, trouble: 0.0 };
        names.iter().for_each(|name| network.join(name, KEY));
        network.run(SECOND);
        network
    }

    fn join(&mut self, name: &str, key: Option<[u8; 32]>) {
        let (salt, lead) = (self.random.u128(..).to_be_bytes(), SECOND * self.random.u32(..600));
        let mut endpoint = Endpoint::new(Secret::new(&[1; 32], key), salt, name, self.now + lead);
        endpoint.subscribe(CHANNEL, true);
        let (messages, events) = Default::default();
        self.members.push(Member { endpoint, lead, is_connected: true, messages, events });
    }

    fn send(&mut self, from: usize, delivery: Delivery, message: &[u8]) {
        let Member { endpoint, lead, .. } = &mut self.members[from];
        endpoint.send(self.now + *lead, CHANNEL, delivery, message).unwrap();
    }

    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            while let Some(first) = self.in_flight.first_entry().filter(|e| e.key().0 <= self.now) {
                let (to, datagram) = first.remove();
                let Member { endpoint, lead, .. } = &mut self.members[to];
                endpoint.handle_datagram(self.now + *lead, &datagram);
            }
            (0..self.members.len()).for_each(|member| self.poll(member));
            let deadlines = self.members.iter().map(|m| m.endpoint.poll_deadline() - m.lead);
            let arrival = self.in_flight.keys().next().map(|(time, _)| *time);
            let next = deadlines.chain(arrival).fold(end, Time::min);
            assert!(next > self.now, "a deadline in the past would spin");
            self.now = next;
        }
    }

    fn poll(&mut self, from: usize) {
        let (mut datagrams, mut messages) = (Batch::default(), Batch::default());
        let member = &mut self.members[from];
        member.endpoint.poll_datagrams(self.now + member.lead, &mut datagrams);
        member.endpoint.take_messages(CHANNEL, &mut messages);
        member.messages.extend(messages.iter().map(|(head, bytes)| (head, bytes.to_vec())));
        member.events.extend(member.endpoint.take_events());
        for (destination, datagram) in datagrams.iter() {
            self.recording.push(datagram.to_vec());
            for (to, member) in self.members.iter().enumerate() {
                let is_addressed = !matches!(destination, Destination::Peer(p) if p != member.id());
                let is_carried = member.is_connected && self.members[from].is_connected;
                if is_addressed && is_carried && self.random.f64() >= self.trouble {
                    for _ in 0..=u8::from(self.random.f64() < self.trouble) {
                        let jitter = DELAY.mul_f64(self.random.f64() * self.trouble * 5.0);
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
    let mut network = Network::of(&["a", "b"], 1);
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
    let mut network = Network::of(&["a", "b"], 2);
    let before = network.members[0].endpoint.traffic().datagrams_sent;
    (0..160).for_each(|_| network.send(0, Delivery::Unreliable, &[0; 64]));
    network.poll(0);
    assert_eq!(network.members[0].endpoint.traffic().datagrams_sent - before, 10);
    network.run(SECOND);
    assert_eq!(network.members[1].messages.len(), 160);

    let (endpoint, too_long) = (&mut network.members[0].endpoint, [0; MAX_UNRELIABLE + 1]);
    assert!(endpoint.send(network.now, CHANNEL, Delivery::Unreliable, &too_long).is_err());
}

#[test]
fn reliable_messages_come_once_and_in_order_through_loss_and_reordering() {
    for seed in 0..20 {
        let mut network = Network::of(&["a", "b", "c"], seed);
        network.trouble = 0.3;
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
    let mut network = Network::of(&["a", "b"], 3);
    network.send(0, Delivery::Reliable, b"first");
    network.run(SECOND);
    network.members[1].is_connected = false;
    network.send(0, Delivery::Reliable, b"lost");
    let sent = network.now + network.members[1].lead;
    network.run(2 * SECOND);
    network.members[1].is_connected = true;
    network.run(2 * SECOND);
    assert_eq!(network.members[1].messages[1].0.arrived, sent + DELAY);
}

#[test]
fn a_silent_peer_is_dropped_and_learns_of_the_gap_when_it_comes_back() {
    let mut network = Network::of(&["a", "b"], 4);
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
fn last_words_come_before_the_goodbye() {
    let mut network = Network::of(&["a", "b"], 5);
    network.send(0, Delivery::Reliable, b"last words");
    let Member { endpoint, lead, .. } = &mut network.members[0];
    endpoint.leave(network.now + *lead);
    network.poll(0);
    network.members[0].is_connected = false;
    network.run(SECOND);
    assert_eq!(network.members[1].received(), [b"last words"]);
    assert!(matches!(network.members[1].events[..], [Event::Joined(_), Event::Left(..)]));
}

#[test]
fn a_recording_fools_neither_a_member_nor_a_newcomer() {
    let mut network = Network::of(&["a", "b"], 6);
    network.send(0, Delivery::Unreliable, b"once");
    network.run(SECOND);
    network.members.iter_mut().for_each(|member| member.is_connected = false);
    network.join("newcomer", KEY);
    for datagram in network.recording.clone() {
        for Member { endpoint, lead, .. } in &mut network.members[1..] {
            endpoint.handle_datagram(network.now + *lead, &datagram);
        }
    }
    network.run(SECOND);
    assert_eq!(network.members[1].received(), [b"once"]);
    assert!(network.members[2].events.is_empty() && network.members[2].messages.is_empty());
}

#[test]
fn no_altered_or_truncated_datagram_is_believed() {
    let mut network = Network::of(&["a", "b"], 7);
    network.members[1].is_connected = false;
    network.send(0, Delivery::Unreliable, b"genuine");
    network.poll(0);
    let (genuine, now) = (network.recording.pop().unwrap(), network.now);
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
    let mut network = Network::of(&["a"], 8);
    let endpoint = &mut network.members[0].endpoint;
    let before = endpoint.traffic().datagrams_dropped;
    for (key, heard) in [(Some([8; 32]), None), (KEY, Some(VERSION + 1))] {
        let (header, mut datagram) = (
            Header { version: VERSION + 1, salt: [5; 16], lane: Lane::PRESENCE, counter: 0 },
            Vec::new(),
        );
        Secret::new(&[1; 32], key).sender_key(header.salt).seal(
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
    let mut network = Network::of(&["a", "b"], 9);
    let b = network.members[1].id();
    network.members[1].is_connected = false;
    (0..40).for_each(|_| network.send(0, Delivery::ReliableTo(b), &vec![0; MAX_RELIABLE]));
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
fn a_datagram_that_an_outsider_kept_back_is_no_sign_of_life() {
    let mut network = Network::of(&["a", "b", "c"], 10);
    let to_c = Delivery::ReliableTo(network.members[2].id());
    network.members[1].is_connected = false;
    let kept = [Delivery::Unreliable, Delivery::Unreliable, to_c].map(|delivery| {
        network.send(0, delivery, b"kept back");
        network.poll(0);
        network.recording.pop().unwrap()
    });
    let Member { endpoint, lead, .. } = &mut network.members[1];
    let is_fresh =
        [1, 0, 2].map(|nth| endpoint.handle_datagram(network.now + *lead, &kept[nth]).is_some());
    assert_eq!(is_fresh, [true, false, false]);
}
