//! Tests of the `auto` protocol on an in-memory network of several LANs.

use super::*;
use madake_transport::testing::{PacketForger, SECRET, TestNetwork, address, peer};
use madake_transport::{PacketKey, source_context};

const EVERYONE: Destination = Destination::Channel(ChannelId::PRESENCE);
const SECOND: Duration = Duration::from_secs(1);
const DELAY: Duration = Duration::from_millis(10);

/// A network in which the nodes with one tens digit form a LAN. Multicast stays within a LAN.
fn separate_lans() -> TestNetwork<AutoTransport> {
    TestNetwork::new(|from, to, by_multicast| {
        (!by_multicast || from / 10 == to / 10).then_some(DELAY)
    })
}

fn join(network: &mut TestNetwork<AutoTransport>, node: usize, contacts: &[usize]) {
    network.start(node, contacts, |params| AutoTransport::new(params, DEFAULT_SETTINGS));
    network.run_for(SECOND * 2);
}

/// Starts node 0 as the host, has `nodes` join it in turn, and lets the session settle.
fn start_session(network: &mut TestNetwork<AutoTransport>, nodes: &[usize]) {
    join(network, 0, &[]);
    for node in nodes.iter() {
        join(network, *node, &[0]);
    }
    network.run_for(SECOND * 10);
}

fn paths<const N: usize>(network: &TestNetwork<AutoTransport>, nodes: [usize; N]) -> [String; N] {
    nodes.map(|node| network.status(node).path.into())
}

/// Asserts that each node reaches every other exactly once, both on a channel and directly.
#[track_caller]
fn assert_connected(network: &mut TestNetwork<AutoTransport>, nodes: &[usize]) {
    for speaker in nodes {
        let others: Vec<_> = nodes.iter().copied().filter(|node| node != speaker).collect();
        assert_eq!(network.reached(*speaker, EVERYONE), others, "from {speaker}");
        for other in others {
            assert_eq!(network.reached(*speaker, Destination::Peer(peer(other))), [other]);
        }
    }
}

#[test]
fn on_one_lan_auto_sends_what_multicast_would() {
    let mut network = separate_lans();
    start_session(&mut network, &[1, 2]);
    network.run_for(SECOND * 5);
    let before = network.packets.len();
    network.run_for(SECOND * 10);
    let idle = &network.packets[before..];
    assert_eq!(idle.len(), 30, "a heartbeat each a second");
    assert!(
        idle.iter().all(
            |packet| packet.to.ip().is_multicast() && packet.bytes == packet.from.to_be_bytes()
        )
    );
    assert_eq!(paths(&network, [0, 1, 2]), ["multicast"; 3]);
    assert_connected(&mut network, &[0, 1, 2]);
}

#[test]
fn objects_messages_go_by_unicast_only_while_there_is_one_peer() {
    let channel = ChannelId::objects(Cell::WHOLE, Fidelity::Low);
    let mut network = separate_lans();
    start_session(&mut network, &[1]);
    network.run_for(SECOND * 10);
    let goes_by_multicast = |network: &mut TestNetwork<AutoTransport>, channel| {
        network.send(0, Destination::Channel(channel), b"pose");
        network.packets.last().unwrap().to.ip().is_multicast()
    };
    network.subscribe(1, channel, true);
    assert!(!goes_by_multicast(&mut network, channel));
    assert!(goes_by_multicast(&mut network, ChannelId::PRESENCE));
    network.run_for(SECOND);
    assert_eq!(network.reached(0, Destination::Channel(channel)), [1]);

    join(&mut network, 2, &[0]);
    network.run_for(SECOND * 20);
    network.subscribe(2, channel, true);
    assert_eq!(network.reached(0, Destination::Channel(channel)), [1, 2]);
    assert!(goes_by_multicast(&mut network, channel));
}

#[test]
fn a_joiner_that_hears_nothing_for_a_second_tries_all_its_contacts_at_once() {
    let mut network = separate_lans();
    start_session(&mut network, &[1]);
    network.start(10, &[7, 8, 9, 1], |params| AutoTransport::new(params, DEFAULT_SETTINGS));
    network.run_for(MULTICAST_WAIT - DELAY);
    assert!(
        network.packets.iter().all(|packet| packet.from != 10 || packet.to.ip().is_multicast())
    );
    network.run_for(DELAY * 25);
    assert_eq!(network.parent(10), Some(1), "three contacts that are gone cost no time-out");

    network.run_for(SECOND * 2);
    assert_eq!(paths(&network, [0, 1, 10]), ["multicast", "multicast+tree", "tree"]);
    assert_eq!(network.status(1).role.to_string(), "passive forwarder");
    assert_connected(&mut network, &[0, 1, 10]);
}

#[test]
fn a_remote_lan_keeps_one_border_and_replaces_it_when_it_crashes() {
    let mut network = separate_lans();
    start_session(&mut network, &[1, 10, 11, 12]);
    let borders = |network: &TestNetwork<AutoTransport>, nodes: &[usize]| {
        Vec::from_iter(
            nodes.iter().copied().filter(|node| network.status(*node).path != "multicast"),
        )
    };
    let [border] = borders(&network, &[10, 11, 12])[..] else { panic!("not one border") };
    assert_connected(&mut network, &[0, 1, 10, 11, 12]);

    network.crash(border);
    network.run_for(SECOND * 15);
    let living = Vec::from_iter([0, 1, 10, 11, 12].into_iter().filter(|node| *node != border));
    assert_eq!(borders(&network, &living[2..]).len(), 1);
    assert_connected(&mut network, &living);
}

#[test]
fn remote_participants_stay_in_the_session_when_the_host_crashes() {
    let mut network = separate_lans();
    start_session(&mut network, &[1, 10, 20]);
    network.crash(0);
    network.run_for(SECOND * 6);
    assert_connected(&mut network, &[1, 10, 20]);
}

#[test]
fn multicast_that_works_one_way_or_stops_working_is_replaced() {
    let only_guest_is_heard =
        |from, _, by_multicast: bool| (!by_multicast || from == 1).then_some(DELAY);
    let only_host_is_heard =
        |from, _, by_multicast: bool| (!by_multicast || from == 0).then_some(DELAY);
    let broken = |_, _, by_multicast: bool| (!by_multicast).then_some(DELAY);
    for (delays, from_the_start) in [only_guest_is_heard, only_host_is_heard, broken]
        .into_iter()
        .flat_map(|delays| [(delays, true), (delays, false)])
    {
        let mut network = if from_the_start { TestNetwork::new(delays) } else { separate_lans() };
        start_session(&mut network, &[1]);
        network.delays = Box::new(delays);
        network.run_for(SECOND * 6);
        assert_eq!([0, 1].map(|node| network.reached(node, EVERYONE).pop()), [Some(1), Some(0)]);
    }
}

#[test]
fn isolated_wifi_clients_reach_each_other_through_the_wired_host() {
    let mut network = TestNetwork::new(|from, to, _| (from == 0 || to == 0).then_some(DELAY));
    start_session(&mut network, &[1, 2, 3]);
    network.run_for(SECOND * 10);
    for speaker in 0..4 {
        let others = Vec::from_iter((0..4).filter(|node| *node != speaker));
        assert_eq!(network.reached(speaker, EVERYONE), others);
    }
}

#[test]
fn a_border_fetches_for_its_subtree_what_its_lan_does_not_subscribe_to() {
    let high_fidelity =
        ChannelId::objects(madake_world::cells::Cell::WHOLE, madake_world::Fidelity::High);
    // Node 20 reaches only node 11, which reaches only node 10, by multicast.
    let chain = [0, 10, 11, 20];
    let mut network = TestNetwork::new(move |from, to, by_multicast| {
        let is_next = chain.windows(2).any(|pair| pair == [from, to] || pair == [to, from]);
        (is_next && (!by_multicast || from / 10 == to / 10)).then_some(DELAY)
    });
    join(&mut network, 0, &[]);
    for pair in chain.windows(2) {
        join(&mut network, pair[1], &pair[..1]);
    }
    network.subscribe(20, high_fidelity, true);
    network.run_for(SECOND * 10);
    assert_eq!(network.reached(0, Destination::Channel(high_fidelity)), [20]);
}

#[test]
fn a_border_forwards_nothing_for_an_outsider() {
    let mut network = separate_lans();
    start_session(&mut network, &[1, 10, 20]);
    let outsider = PacketSource { address: address(5), by_multicast: true };
    assert_eq!(network.inject(0, outsider, &[7; 1000]), 0);
    for node in [0, 1, 10, 20] {
        network.replay_all_to(node);
    }
    network.run_for(SECOND * 2);
    assert_connected(&mut network, &[0, 1, 10, 20]);
}

#[test]
fn only_an_authentic_packet_can_cause_a_version_warning() {
    let mut network = separate_lans();
    join(&mut network, 0, &[]);
    let source = address(1);
    let mut packet = Vec::new();
    for secret in [[2; 32], SECRET] {
        PacketKey::new(&secret).write(
            lan_packet::LAN_KIND,
            &source_context(source),
            &2_u8,
            0,
            &mut packet,
        );
        assert_eq!(
            network.inject(0, PacketSource { address: source, by_multicast: true }, &packet),
            0
        );
    }
    let [warning] = &network.warnings[&0][..] else { panic!("{:?}", network.warnings) };
    assert!(warning.contains("version 2 and yours has 1") && warning.contains("you must upgrade"));
}

#[test]
fn damaged_packets_of_a_border_or_its_lan_peers_cause_no_panic() {
    fn with_a_border() -> TestNetwork<AutoTransport> {
        let mut network = separate_lans();
        join(&mut network, 0, &[]);
        for node in [1, 2, 10] {
            join(&mut network, node, &[0]);
        }
        network.run_for(SECOND);
        network
    }
    for (from, to) in [(0, 1), (1, 0), (10, 0)] {
        let mut forger = PacketForger::new(with_a_border, from, to);
        madake_fuzz::bytes(&forger.templates(), 400, |template| forger.send(template));
    }
}
