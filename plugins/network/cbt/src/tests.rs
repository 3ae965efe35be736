//! Tests of the `cbt` protocol on an in-memory network.

use crate::position::TreeLimits;
use crate::{CbtNode, CbtSettings};
use madake_transport::testing::{PacketForger, TestNetwork, address, node_at, peer};
use madake_transport::{ActivityTimer, TransportParams, TransportProtocol};
use madake_world::Fidelity;
use madake_world::transport::{ChannelId, Destination, MAX_DATAGRAM, Role};
use std::time::Duration;

const EVERYONE: Destination = Destination::Channel(ChannelId::PRESENCE);
const SECOND: Duration = Duration::from_secs(1);

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn limited(children: usize, depth: u8, delay: Duration) -> CbtSettings {
    CbtSettings { max_children: children, limits: TreeLimits { depth, delay } }
}

/// A network whose nodes stand in a line, each 10 ms from the next.
fn on_a_line() -> TestNetwork<CbtNode> {
    TestNetwork::new(|from, to, _| Some(ms(10) * from.abs_diff(to) as u32))
}

/// Starts a node, and runs for a second. Node 0 is the host, and everybody's contact.
fn join(network: &mut TestNetwork<CbtNode>, node: usize, settings: CbtSettings) {
    let contacts = if node == 0 { &[][..] } else { &[0] };
    network.start(node, contacts, |params| CbtNode::new(params, settings, Duration::ZERO));
    network.run_for(SECOND);
}

fn tree_of(nodes: usize, settings: CbtSettings) -> TestNetwork<CbtNode> {
    let mut network = on_a_line();
    for node in 0..nodes {
        join(&mut network, node, settings);
    }
    network.run_for(SECOND);
    network
}

fn core(network: &TestNetwork<CbtNode>, node: usize) -> usize {
    network.status(node).place.unwrap().core.0 as usize
}

/// Asserts that each node reaches every other exactly once, and that all have one core. Returns
/// that core.
#[track_caller]
fn assert_connected(network: &mut TestNetwork<CbtNode>, nodes: &[usize]) -> usize {
    for speaker in nodes {
        let others: Vec<_> = nodes.iter().copied().filter(|node| node != speaker).collect();
        assert_eq!(network.reached(*speaker, EVERYONE), others, "from {speaker}");
        assert_eq!(core(network, *speaker), core(network, nodes[0]));
    }
    core(network, nodes[0])
}

/// The join sequence in figure 10 of Hamza-Lup's dissertation.
#[test]
fn the_worked_example_of_figure_10() {
    const CORE: usize = 0;
    let [p1, p2, p3] = [1, 2, 3];
    let cache = |network: &TestNetwork<CbtNode>, node| {
        Vec::from_iter(network.neighbours(node).into_iter().chain(network.parent(node)))
    };
    // Every path to the core leads through p2, which would wait an hour before joining by itself.
    let mut network =
        TestNetwork::new(move |from, to, _| (from == p2 || to == p2).then_some(ms(10)));
    let after = |wait| move |params| CbtNode::new(params, CbtSettings::with_children(8), wait);
    network.start(CORE, &[], after(Duration::ZERO));
    network.start(p2, &[CORE], after(SECOND * 3600));
    network.run_for(SECOND * 5);
    assert!(network.packets.is_empty());

    network.start(p3, &[p2], after(Duration::ZERO));
    let mut acknowledged = Vec::new();
    for _ in 0..500 {
        network.run_for(ms(1));
        let is_new = |node: &usize| network.parent(*node).is_some() && !acknowledged.contains(node);
        acknowledged.extend([p3, p2].into_iter().find(is_new));
    }
    assert_eq!(acknowledged, [p2, p3], "p2 holds p3's request until it has its own JoinAck");
    assert_eq!(
        [CORE, p2, p3].map(|node| cache(&network, node)),
        [vec![p2], vec![p3, CORE], vec![p2]]
    );

    // p1's request ends at p2, the first node on the tree that it meets.
    network.start(p1, &[p2], after(Duration::ZERO));
    network.run_for(SECOND);
    let caches = [CORE, p2, p1].map(|node| cache(&network, node));
    assert_eq!(caches, [vec![p2], vec![p1, p3, CORE], vec![p2]]);
    assert_connected(&mut network, &[CORE, p1, p2, p3]);
}

/// The changes between the four roles, in table 4 of Hamza-Lup's dissertation.
#[test]
fn a_node_makes_all_twelve_transitions_of_table_4() {
    let assume_role = |network: &mut TestNetwork<CbtNode>, role: Role| {
        // Node 2 cannot reach the core, so it is node 1's child for as long as it runs.
        match (network.status(1).role.is_forwarder, role.is_forwarder) {
            (false, true) => network.start(2, &[1], |params| {
                let rerun =
                    TransportParams { me: peer(2 + params.now.as_nanos() as usize), ..params };
                CbtNode::new(rerun, CbtSettings::with_children(8), Duration::ZERO)
            }),
            (true, false) => network.stop(2),
            _ => {}
        }
        for _ in 0..=ActivityTimer::ACTIVE_DURATION.as_secs() {
            network.drive(usize::from(role.is_active), CbtNode::note_action);
            network.run_for(SECOND);
        }
        network.status(1).role.to_string()
    };
    let roles = [
        ("active", true, false),
        ("passive", false, false),
        ("active forwarder", true, true),
        ("passive forwarder", false, true),
    ]
    .map(|(name, is_active, is_forwarder)| (name, Role { is_active, is_forwarder }));
    let pairs = roles.iter().flat_map(|from| roles.iter().map(move |to| [from, to]));
    let transitions: Vec<_> = pairs.filter(|[from, to]| from != to).collect();
    assert_eq!(transitions.len(), 12);
    for transition in transitions {
        let mut network =
            TestNetwork::new(|from, to, _| (from.abs_diff(to) == 1).then_some(ms(10)));
        join(&mut network, 0, CbtSettings::with_children(8));
        network.drive(0, CbtNode::note_action);
        join(&mut network, 1, CbtSettings::with_children(8));
        for (name, role) in transition {
            assert_eq!(assume_role(&mut network, *role), *name, "in {transition:?}");
        }
    }
}

#[test]
fn a_joiner_picks_the_parent_that_brings_it_nearest_the_core() {
    // The nodes stand at these places on a line, in ms. The core has room for one child on each side.
    let places = [50_u64, 40, 60, 90, 10];
    let mut network =
        TestNetwork::new(move |from, to, _| Some(ms(places[from].abs_diff(places[to]))));
    for node in 0..5 {
        join(&mut network, node, CbtSettings::with_children(2));
    }
    assert_eq!([1, 2, 3, 4].map(|node| network.parent(node)), [0, 0, 2, 1].map(Some));
    assert_eq!(network.status(3).place.unwrap().delay, 0.040);
}

#[test]
fn a_joiner_past_the_limits_is_told_why_and_gets_the_next_free_place() {
    for (settings, remedy) in [
        (limited(1, 2, SECOND), "cbt.depth"),
        // Node 1 is 10 ms from the core, and node 2 is past the delay limit.
        (limited(1, 12, ms(15)), "cbt.max_delay"),
    ] {
        let mut network = tree_of(4, settings);
        network.run_for(SECOND * 30);
        assert_eq!([2, 3].map(|node| network.parent(node)), [Some(1), None]);
        assert!(network.warnings[&3].last().unwrap().contains(remedy), "{:?}", network.warnings);
        assert_connected(&mut network, &[0, 1, 2]);

        network.stop(2);
        network.run_for(SECOND * 5);
        assert_connected(&mut network, &[0, 1, 3]);
    }
}

#[test]
fn a_joiner_that_reaches_only_a_full_node_is_told_so() {
    let mut network = TestNetwork::new(|from, to, _| (from == 0 || to == 0).then_some(ms(10)));
    for node in 0..3 {
        join(&mut network, node, CbtSettings::with_children(1));
    }
    network.run_for(SECOND * 5);
    assert!(network.warnings[&2][0].contains("raise cbt.children"), "{:?}", network.warnings);
}

#[test]
fn an_orphan_rejoins_with_its_subtree() {
    let mut network = tree_of(5, CbtSettings::with_children(1));
    network.crash(1);
    network.run_for(SECOND * 2);
    assert_eq!([2, 3, 4].map(|node| network.parent(node)), [0, 2, 3].map(Some));
    assert_connected(&mut network, &[0, 2, 3, 4]);
}

#[test]
fn a_goodbye_heals_the_tree_without_a_time_out() {
    for leaver in [0, 1] {
        let mut network = tree_of(4, CbtSettings::with_children(1));
        network.stop(leaver);
        network.run_for(ms(600));
        assert_eq!(network.reached(3, EVERYONE), [1 - leaver, 2]);
    }
}

#[test]
fn a_forwarder_past_the_delay_limit_flushes_its_subtree() {
    let mut network = TestNetwork::new(|from, to, _| (from.abs_diff(to) == 1).then_some(ms(10)));
    for node in 0..4_usize {
        let contacts = Vec::from_iter(node.checked_sub(1));
        network.start(node, &contacts, |params| {
            CbtNode::new(params, limited(3, 12, ms(100)), Duration::ZERO)
        });
        network.run_for(SECOND);
    }
    assert_eq!([1, 2, 3].map(|node| network.parent(node)), [0, 1, 2].map(Some));
    network.delays = Box::new(|from, to, _| Some(ms(if from == 1 || to == 1 { 150 } else { 10 })));
    network.run_for(SECOND * 10);
    assert!(network.neighbours(1).is_empty());
    assert_eq!([2, 3].map(|node| network.parent(node)), [Some(0); 2]);
    assert_eq!(network.reached(3, EVERYONE), [0, 1, 2]);
}

#[test]
fn the_first_active_node_becomes_and_remains_the_core() {
    let mut network = tree_of(7, CbtSettings::with_children(3));
    for node in [2, 5, 0] {
        network.drive(node, CbtNode::note_action);
        assert_eq!(network.reached(node, EVERYONE).len(), 6, "nothing is lost in the move");
        network.run_for(SECOND * 10);
        assert_eq!(assert_connected(&mut network, &[0, 1, 2, 3, 4, 5, 6]), 2);
    }
}

#[test]
fn two_simultaneous_take_overs_soon_merge_into_one_tree() {
    for pair in [[0, 1], [1, 2], [1, 3], [2, 3]] {
        let mut network = tree_of(4, CbtSettings::with_children(8));
        for node in pair {
            network.drive(node, CbtNode::note_action);
        }
        for _ in 0..5 {
            network.run_for(ms(750));
            assert_eq!(network.reached(pair[0], EVERYONE).len(), 3, "of {pair:?}");
        }
        assert_eq!(assert_connected(&mut network, &[0, 1, 2, 3]), pair[1]);
    }
}

#[test]
fn a_guest_behind_nat_finds_its_host_again_after_hours() {
    let mut network = tree_of(2, CbtSettings::with_children(8));
    network.delays = Box::new(|_, _, _| None);
    network.run_for(SECOND * 3 * 3600);
    network.delays = Box::new(|_, _, _| Some(ms(10)));
    network.run_for(SECOND * 65);
    assert_connected(&mut network, &[0, 1]);
}

#[test]
fn the_survivors_elect_another_core_each_time_the_core_crashes() {
    // Each search for a parent waits a few round trips, each up to 22 times the spacing.
    for (spacing, repair) in [(ms(1), SECOND * 3), (ms(10), SECOND * 6)] {
        let mut network =
            TestNetwork::new(move |from, to, _| Some(spacing * from.abs_diff(to) as u32));
        let mut living: Vec<_> = (0..12).collect();
        for node in living.iter() {
            join(&mut network, *node, limited(2, 4, SECOND));
        }
        network.run_for(SECOND);
        while living.len() > 2 {
            let core = assert_connected(&mut network, &living);
            network.crash(core);
            living.retain(|node| *node != core);
            network.run_for(repair);
        }
        assert_connected(&mut network, &living);
    }
}

#[test]
fn both_sides_of_a_partition_carry_on_and_then_merge() {
    let mut network = tree_of(8, CbtSettings::with_children(2));
    network.delays = Box::new(|from, to, _| (from % 2 == to % 2).then_some(ms(10)));
    network.run_for(SECOND * 20);
    assert_connected(&mut network, &[0, 2, 4, 6]);
    assert_connected(&mut network, &[1, 3, 5, 7]);
    network.delays = Box::new(|_, _, _| Some(ms(10)));
    network.run_for(SECOND * 10);
    assert_connected(&mut network, &[0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn a_subtree_receives_only_the_channels_that_it_subscribes_to() {
    let high_fidelity = ChannelId::objects(madake_world::cells::Cell::WHOLE, Fidelity::High);
    let mut network = tree_of(4, CbtSettings::with_children(1));
    let visited = |network: &mut TestNetwork<CbtNode>, to| {
        network.run_for(ms(100));
        let before = network.packets.len();
        network.send(0, to, &[0; MAX_DATAGRAM]);
        network.run_for(ms(100));
        let large =
            network.packets[before..].iter().filter(|packet| packet.bytes.len() > MAX_DATAGRAM);
        large.map(|packet| node_at(packet.to)).collect::<Vec<_>>()
    };
    assert!(visited(&mut network, Destination::Channel(high_fidelity)).is_empty());
    network.subscribe(2, high_fidelity, true);
    assert_eq!(visited(&mut network, Destination::Channel(high_fidelity)), [1, 2]);
    assert_eq!(
        network.reached(0, Destination::Channel(high_fidelity)),
        [2],
        "node 1 only forwards it"
    );
    network.subscribe(2, high_fidelity, false);
    assert!(visited(&mut network, Destination::Channel(high_fidelity)).is_empty());
    assert_eq!(visited(&mut network, Destination::Peer(peer(2))), [1, 2]);
}

#[test]
fn a_child_that_stops_answering_changes_nothing_for_its_siblings() {
    let mut network = tree_of(4, CbtSettings::with_children(8));
    network.delays =
        Box::new(|from, to, _| Some(if from == 1 || to == 1 { SECOND * 9 } else { ms(10) }));
    for _ in 0..100 {
        assert_eq!(network.reached(3, EVERYONE).iter().filter(|node| **node != 1).count(), 2);
    }
}

#[test]
fn nobody_joins_without_the_key_or_gets_an_answer() {
    let mut network = tree_of(2, CbtSettings::with_children(8));
    network.start(2, &[0, 1], |params| {
        CbtNode::new(
            TransportParams { secret: [2; 32], ..params },
            CbtSettings::with_children(8),
            Duration::ZERO,
        )
    });
    network.run_for(SECOND * 10);
    assert!(network.packets.iter().any(|packet| packet.from == 2));
    assert!(network.packets.iter().all(|packet| packet.to != address(2)));
}

#[test]
fn replayed_packets_move_no_node_and_are_not_amplified() {
    let mut network = tree_of(6, CbtSettings::with_children(2));
    network.stop(1);
    network.run_for(SECOND * 5);
    let living = [0, 2, 3, 4, 5];
    let shape = |network: &TestNetwork<CbtNode>| {
        living.map(|node| (network.parent(node), network.neighbours(node)))
    };
    let before = shape(&network);
    for node in living {
        network.replay_all_to(node);
    }
    network.run_for(SECOND * 3);
    assert_eq!(shape(&network), before);
    assert_connected(&mut network, &living);
}

#[test]
fn no_packet_exceeds_1200_bytes() {
    let mut network = TestNetwork::new(|_, _, _| Some(ms(1)));
    let mut channels = (1..=64).map(|index| ChannelId(u64::MAX - index));
    for node in 0..40 {
        let contacts = if node == 0 { &[][..] } else { &[0] };
        network.start(node, contacts, |params| {
            let longest = TransportParams { me: peer(usize::MAX - node), ..params };
            CbtNode::new(longest, CbtSettings::with_children(32), Duration::ZERO)
        });
        for channel in channels.clone().skip(1) {
            network.subscribe(node, channel, true);
        }
        network.run_for(ms(50));
    }
    network.send(39, Destination::Channel(channels.next_back().unwrap()), &[0; MAX_DATAGRAM]);
    network.run_for(SECOND);
    let longest = network.packets.iter().map(|packet| packet.bytes.len()).max().unwrap();
    assert!((MAX_DATAGRAM..=1200).contains(&longest), "{longest}");
}

#[test]
fn damaged_packets_of_a_parent_or_a_child_cause_no_panic() {
    for from in [0, 2] {
        let mut forger = PacketForger::new(|| tree_of(3, CbtSettings::with_children(1)), from, 1);
        madake_fuzz::bytes(&forger.templates(), 800, |template| forger.send(template));
    }
}
