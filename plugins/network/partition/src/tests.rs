//! Tests of elections and plans on a simulated network, whose participants stand in a row and have
//! the nearest few as neighbours.

use crate::election::Election;
use crate::message::{LoadReport, MAX_NEIGHBOURS, PartitionMessage};
use crate::problem::PlacementProblem;
use crate::{Avatar, Costs, Placement, World, search::LocalSearch};
use madake_module::Time;
use madake_world::PeerId;
use madake_world::channels::{Delivery, MAX_UNRELIABLE};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const RELAYS: [&str; 3] = ["a", "b", "c"];
const STEP: Duration = Duration::from_millis(100);

struct TestMember {
    election: Election,
    relay: usize,
}

struct TestNetwork {
    now: Time,
    members: BTreeMap<u64, TestMember>,
    /// The load that is reported for a relay, given its index and its number of members.
    load: fn(usize, usize) -> Option<f32>,
    unreachable: Option<usize>,
    /// How many moves have been attempted.
    moves: usize,
    recording: BTreeSet<Vec<u8>>,
}

impl TestNetwork {
    /// A network of `count` participants, spread over the relays round-robin.
    fn of(count: u64) -> Self {
        let now = Time::default();
        let relays = Vec::from(RELAYS.map(String::from));
        let member = |id| {
            (
                id,
                TestMember {
                    election: Election::new(PeerId(id), relays.clone(), now),
                    relay: id as usize % 3,
                },
            )
        };
        Self {
            now,
            members: (0..count).map(member).collect(),
            load: |_, _| None,
            unreachable: None,
            moves: 0,
            recording: BTreeSet::new(),
        }
    }

    fn population(&self, relay: usize) -> usize {
        self.members.values().filter(|it| it.relay == relay).count()
    }

    fn report(&self, id: u64) -> LoadReport {
        let relay = self.members[&id].relay;
        let nearby = self.members.range(id.saturating_sub(3)..=id + 3);
        LoadReport {
            relay: RELAYS[relay].into(),
            load: (self.load)(relay, self.population(relay)),
            rate: 5.0,
            threshold: 0.25,
            neighbours: nearby.map(|(other, _)| (PeerId(*other), Some(0.01))).collect(),
        }
    }

    /// Runs for this long, and returns how many moves were attempted.
    fn run(&mut self, seconds: u32) -> usize {
        let before = self.moves;
        for _ in 0..seconds * 10 {
            self.now = self.now + STEP;
            for id in Vec::from_iter(self.members.keys().copied()) {
                self.turn(id);
            }
        }
        self.moves - before
    }

    fn turn(&mut self, id: u64) {
        let now = self.now;
        let report = self.report(id);
        let TestMember { election, relay } = self.members.get_mut(&id).unwrap();
        if let Some(problem) = election.handle_time(now, || Some(report)) {
            let moves = problem.solve(0);
            assert!(moves.len() * 10 <= problem.peers.len() * 3 || moves.len() == 1);
            election.handle_plan(now, moves);
        }
        if let Some(order) = election.take_move() {
            self.moves += 1;
            *relay = RELAYS
                .iter()
                .position(|it| *it == order)
                .filter(|it| Some(*it) != self.unreachable)
                .unwrap_or(*relay);
        }
        for (delivery, message) in Vec::from_iter(election.take_messages()) {
            let is_for = |other: u64| {
                other != id
                    && [Delivery::Unreliable, Delivery::UnreliableTo(PeerId(other))]
                        .contains(&delivery)
            };
            let receivers = self.members.iter_mut().filter(|(other, _)| is_for(**other));
            for (_, it) in receivers {
                it.election.handle_message(now, PeerId(id), &message);
            }
            self.recording.insert(message);
        }
    }

    /// How many adjacent participants in the row are on different relays.
    fn borders(&self) -> usize {
        let relays = Vec::from_iter(self.members.values().map(|it| it.relay));
        relays.windows(2).filter(|pair| pair[0] != pair[1]).count()
    }

    fn coordinators(&self) -> Vec<u64> {
        self.members
            .iter()
            .filter(|(_, it)| it.election.is_coordinator())
            .map(|(id, _)| *id)
            .collect()
    }
}

#[test]
fn neighbours_gather_on_relays_and_then_stay_though_the_coordinator_dies() {
    let mut network = TestNetwork::of(60);
    network.run(14);
    let [first] = network.coordinators()[..] else { panic!("{:?}", network.coordinators()) };
    network.members.remove(&first);
    network.run(60);
    assert_eq!(network.coordinators().len(), 1);
    assert!(network.borders() <= 3, "{}", network.borders());
    assert!((0..3).all(|relay| (15..25).contains(&network.population(relay))));
    assert_eq!(network.run(60), 0);
}

#[test]
fn a_relay_that_cannot_be_reached_is_tried_only_now_and_then() {
    let mut network = TestNetwork::of(60);
    for it in network.members.values_mut() {
        it.relay %= 2;
    }
    network.unreachable = Some(2);
    network.run(120);
    assert!(network.borders() <= 4, "{}", network.borders());
    assert!(network.run(120) <= 60 * 2);
    network.unreachable = None;
    network.run(120);
    assert!(network.population(2) >= 15);
}

#[test]
fn a_slow_relay_is_relieved_and_is_not_filled_again() {
    let mut network = TestNetwork::of(60);
    network.load = |relay, members| Some(members as f32 * if relay == 0 { 0.08 } else { 0.001 });
    network.run(90);
    assert!(network.population(0) < 10);
    assert_eq!(network.run(120), 0);
}

#[test]
fn nobody_is_moved_when_every_relay_is_overloaded() {
    let mut network = TestNetwork::of(60);
    network.load = |relay, _| Some(1.0 + relay as f32);
    assert_eq!(network.run(60), 0);
}

#[test]
fn absurd_reports_give_a_plan_within_the_limits() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut absurd = || {
            random.choice([f32::NAN, f32::INFINITY, -1.0, 0.0, 1e-30, 0.7, 99.0, f32::MAX]).unwrap()
        };
        let mut report = |id: u64| LoadReport {
            relay: ["a", "b", "c", "elsewhere"][id as usize % 4].into(),
            load: Some(absurd()),
            rate: absurd(),
            threshold: absurd(),
            neighbours: [id, id + 1, id + 1, id * 7 % 20, u64::MAX]
                .map(|it| (PeerId(it), Some(absurd())))
                .into(),
        };
        let reports = Vec::from_iter((0..20).map(&mut report));
        let reports = (0..).zip(&reports).map(|(id, report)| (PeerId(id), report, false));
        let problem = PlacementProblem::from_reports(
            reports,
            RELAYS.map(String::from).into(),
            &mut BTreeMap::new(),
        );
        assert!(problem.is_none_or(|it| it.solve(0).len() <= 4));
    }
}

#[test]
fn damaged_messages_give_plans_within_the_limits() {
    let mut network = TestNetwork::of(6);
    network.run(14);
    let samples = Vec::from_iter(network.recording.clone());
    madake_fuzz::bytes(&samples, 1000, |input| {
        for member in network.members.values_mut() {
            member.election.handle_message(network.now, PeerId(6), input);
        }
        network.run(1);
        postcard::from_bytes::<PartitionMessage>(input).is_ok()
    });
    assert_eq!(network.coordinators().len(), 1);
}

#[test]
fn the_longest_report_fits_in_a_message() {
    let neighbours = vec![(PeerId(u64::MAX), Some(0.0)); MAX_NEIGHBOURS];
    let report = LoadReport {
        relay: "x".repeat(270),
        load: Some(0.0),
        rate: 0.0,
        threshold: 0.0,
        neighbours,
    };
    assert!(postcard::to_stdvec(&report).unwrap().len() < MAX_UNRELIABLE);
}

#[test]
fn incrementally_updated_costs_equal_a_full_recomputation() {
    let mut random = fastrand::Rng::with_seed(2);
    let avatar = |nth: u32| Avatar {
        neighbours: [1, 2, 7, 33, 38, 39].map(|step| (nth + step) % 40).into(),
        rate: f64::from(1 + nth % 5),
        round_trip: 0.15,
        detour: 0.2,
        threshold: 0.2 + f64::from(nth % 3) / 20.0,
        is_pinned: false,
    };
    let world = World {
        avatars: (0..40).map(avatar).collect(),
        slowness: vec![1.0, 9.0, 3.0, 4.0],
        costs: Costs::MEASURED,
    };
    let mut search = LocalSearch::new(&Placement::new(&world, &[0; 40]));
    for _ in 0..500 {
        let undo = search.move_avatar(random.usize(..40), random.usize(..4));
        if random.bool() {
            search.undo(undo);
        }
        let kept = &search.placement;
        let fresh = Placement::new(&world, search.placement.servers());
        assert!(kept.loads().zip(fresh.loads()).all(|(a, b)| (a - b).abs() < 1e-9));
        assert_eq!(kept.cut(), fresh.cut());
        assert_eq!(kept.migrations(), kept.servers().iter().filter(|it| **it != 0).count());
        assert!((search.quality() - kept.quality()).abs() < 1e-6);
    }
}

#[test]
fn messages_are_as_released() {
    let neighbours = vec![(PeerId(300), Some(0.125))];
    let report =
        LoadReport { relay: "a".into(), load: Some(0.5), rate: 12.0, threshold: 0.25, neighbours };
    let messages = [
        ("lead", PartitionMessage::Heartbeat),
        ("report", PartitionMessage::Report(report)),
        ("move", PartitionMessage::Move("b".into())),
    ];
    madake_fuzz::pin_serialised("src/message.pinned", &messages);
}
