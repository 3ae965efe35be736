//! Tests of the `mesh` protocol on an in-memory network.

use super::*;
use madake_transport::testing::{PacketForger, TestNetwork, address, peer};
use madake_world::Fidelity;

const EVERYONE: Destination = Destination::Channel(ChannelId::PRESENCE);
const SECOND: Duration = Duration::from_secs(1);
const DELAY: Duration = Duration::from_millis(10);

fn non_hub(params: TransportParams) -> MeshTransport {
    MeshTransport::new(params, false)
}

/// A session that has run for 2 s. Node 0 is everybody's contact, and is a hub if `is_hub`.
fn session_of(nodes: usize, is_hub: bool) -> TestNetwork<MeshTransport> {
    let mut network = TestNetwork::new(|_, _, _| Some(DELAY));
    network.start(0, &[], |params| MeshTransport::new(params, is_hub));
    for node in 1..nodes {
        network.start(node, &[0], non_hub);
    }
    network.run_for(SECOND * 2);
    network
}

/// Asserts that each of `nodes` is a neighbour of all the others, and reaches each exactly once.
#[track_caller]
fn assert_complete(network: &mut TestNetwork<MeshTransport>, nodes: &[usize]) {
    for node in nodes {
        let others: Vec<_> = nodes.iter().copied().filter(|other| other != node).collect();
        assert_eq!(network.neighbours(*node), others);
        assert_eq!(network.reached(*node, EVERYONE), others);
    }
}

#[test]
fn an_absent_contact_is_redialled_with_back_off() {
    let mut network = TestNetwork::new(|_, _, _| Some(DELAY));
    network.start(1, &[0], non_hub);
    network.run_for(SECOND * 10);
    let intervals =
        network.packets.windows(2).map(|pair| pair[1].time.since(pair[0].time).as_millis());
    assert_eq!(Vec::from_iter(intervals), [100, 200, 400, 800, 1600, 2000, 2000, 2000]);

    network.start(0, &[], non_hub);
    network.run_for(SECOND * 2);
    assert_complete(&mut network, &[0, 1]);
}

#[test]
fn simultaneous_open_connects_however_the_packets_cross() {
    for head_start in (0..50).map(Duration::from_millis) {
        let mut network = TestNetwork::new(|_, _, _| Some(DELAY));
        network.start(0, &[1], non_hub);
        network.run_for(head_start);
        network.start(1, &[0], non_hub);
        network.run_for(DELAY * 6);
        assert_complete(&mut network, &[0, 1]);
    }
}

#[test]
fn introductions_complete_the_graph_and_it_outlives_the_contact() {
    let mut network = session_of(40, false);
    assert_complete(&mut network, &Vec::from_iter(0..40));
    network.stop(0);
    network.run_for(DELAY);
    assert_complete(&mut network, &Vec::from_iter(1..40));
    assert_eq!(network.status(1).role.to_string(), "passive");
}

#[test]
fn a_newcomer_whose_own_guest_came_first_is_introduced_at_once() {
    let mut network = session_of(2, false);
    let slow_contact = |from, to| [from, to] == [2, 0] || [from, to] == [0, 2];
    network.delays = Box::new(move |from, to, _| {
        Some(Duration::from_millis(if slow_contact(from, to) { 100 } else { 5 }))
    });
    network.start(2, &[0], non_hub);
    network.start(3, &[2], non_hub);
    network.run_for(Duration::from_millis(1500));
    assert!(network.neighbours(2).contains(&1));
}

#[test]
fn peers_that_missed_their_introduction_get_another() {
    let mut network = TestNetwork::new(|from, to, _| (from == 0 || to == 0).then_some(DELAY));
    network.start(0, &[], non_hub);
    network.start(1, &[0], non_hub);
    network.run_for(SECOND);
    network.start(2, &[0], non_hub);
    // Nodes 1 and 2 stay apart until each has timed out of the other's address book.
    network.run_for(SECOND * 3700);
    network.delays = Box::new(|_, _, _| Some(DELAY));
    network.run_for(SECOND * 10);
    assert_complete(&mut network, &[0, 1, 2]);
}

#[test]
fn without_introductions_the_hub_forwards_between_its_spokes() {
    let mut network = session_of(4, true);
    network.run_for(SECOND * 20);
    assert_eq!([1, 2, 3].map(|spoke| network.neighbours(spoke)), [[0]; 3]);
    assert_eq!(network.reached(1, EVERYONE), [0, 2, 3]);
    assert_eq!(network.reached(1, Destination::Peer(peer(3))), [3]);
    assert_eq!(network.status(0).role.to_string(), "passive forwarder");
}

#[test]
fn a_silent_neighbour_times_out_after_ten_seconds_and_can_come_back() {
    let mut network = session_of(2, false);
    network.delays = Box::new(|_, _, _| None);
    network.run_for(SECOND * 8);
    assert_eq!(network.neighbours(0), [1]);
    network.run_for(SECOND * 4);
    assert!(network.neighbours(0).is_empty());
    network.delays = Box::new(|_, _, _| Some(DELAY));
    network.run_for(SECOND * 3);
    assert_complete(&mut network, &[0, 1]);
}

#[test]
fn a_channel_goes_only_to_its_subscribers() {
    let mut network = session_of(4, false);
    let high_fidelity = ChannelId::objects(madake_world::cells::Cell::WHOLE, Fidelity::High);
    network.subscribe(2, high_fidelity, true);
    network.run_for(DELAY * 2);
    let before = network.packets.len();
    network.send(0, Destination::Channel(high_fidelity), b"detail");
    assert_eq!(
        Vec::from_iter(network.packets[before..].iter().map(|packet| packet.to)),
        [address(2)]
    );
}

#[test]
fn replayed_packets_add_no_neighbour_and_are_not_amplified() {
    for is_hub in [false, true] {
        let mut network = session_of(4, is_hub);
        network.stop(3);
        network.run_for(SECOND);
        for node in 0..3 {
            network.replay_all_to(node);
        }
        network.run_for(SECOND);
        assert_eq!(network.neighbours(0), [1, 2]);
    }
}

#[test]
fn a_neighbour_past_the_limit_is_refused() {
    let mut network = session_of(1, false);
    let mut taken = Vec::new();
    network.drive(0, |mesh, now, _| {
        let contacts =
            (1..=1025).map(|node| PeerAddress { peer: peer(node), address: address(node) });
        taken.extend(contacts.map(|contact| mesh.connect(now, contact)));
    });
    assert_eq!(taken.iter().position(|is_taken| !is_taken), Some(1024));
}

#[test]
fn damaged_packets_of_a_member_cause_no_panic() {
    for mut forger in [
        PacketForger::new(|| session_of(3, false), 0, 1),
        PacketForger::new(|| session_of(3, true), 1, 0),
    ] {
        madake_fuzz::bytes(&forger.templates(), 1000, |template| forger.send(template));
    }
}

#[test]
fn messages_are_as_released() {
    let peer = PeerId(300);
    let messages = [
        (
            "data",
            MeshMessage::Data(OriginTable::new(peer, 0).wrap(Destination::Peer(peer), b"bytes")),
        ),
        (
            "hello",
            MeshMessage::Hello(Hello {
                filter: ChannelFilter::All,
                members_digest: 500,
                wants_reply: true,
            }),
        ),
        (
            "introduction",
            MeshMessage::Introduction(vec![PeerAddress { peer, address: address(1) }]),
        ),
        ("goodbye", MeshMessage::Goodbye),
    ];
    madake_fuzz::pin_serialised("src/message.pinned", &messages);
}
