use super::*;
use madake_transport::testing::{PacketForger, SECRET, TestNetwork, address, peer};
use madake_transport::{PacketKey, source_context};

const EVERYONE: Destination = Destination::Channel(ChannelId::PRESENCE);
const SECOND: Duration = Duration::from_secs(1);
const DELAY: Duration = Duration::from_millis(10);

/// Multicast is heard among nodes with the same tens digit.
fn islands() -> TestNetwork<AutoTransport> {
    TestNetwork::new(|from, to, by_multicast| {
        (!by_multicast || from / 10 == to / 10).then_some(DELAY)
    })
}

fn join(network: &mut TestNetwork<AutoTransport>, node: usize, contacts: &[usize]) {
    network.start(node, contacts, |it| AutoTransport::new(it, SETTINGS));
    network.run_for(SECOND * 2);
}

fn gather(network: &mut TestNetwork<AutoTransport>, nodes: &[usize]) {
    join(network, 0, &[]);
    nodes.iter().for_each(|node| join(network, *node, &[0]));
    network.run_for(SECOND * 10);
}

fn paths<const N: usize>(network: &TestNetwork<AutoTransport>, nodes: [usize; N]) -> [String; N] {
    nodes.map(|node| network.status(node).path.into())
}

/// `channels` drops the copies.
#[track_caller]
fn assert_whole(network: &mut TestNetwork<AutoTransport>, nodes: &[usize]) {
    for speaker in nodes {
        let others: Vec<_> = nodes.iter().copied().filter(|node| node != speaker).collect();
        assert_eq!(network.reached(*speaker, EVERYONE), others, "from {speaker}");
        for other in others {
            assert_eq!(network.reached(*speaker, Destination::Peer(peer(other))), [other]);
        }
    }
}

#[test]
fn on_one_network_it_sends_what_multicast_would() {
    let mut network = islands();
    gather(&mut network, &[1, 2]);
    network.run_for(SECOND * 5);
    let before = network.packets.len();
    network.run_for(SECOND * 10);
    let idle = &network.packets[before..];
    assert_eq!(idle.len(), 30, "a heartbeat each a second");
    assert!(idle.iter().all(|it| it.to.ip().is_multicast() && it.bytes == it.from.to_be_bytes()));
    assert_eq!(paths(&network, [0, 1, 2]), ["multicast"; 3]);
    assert_whole(&mut network, &[0, 1, 2]);
}

#[test]
fn a_joiner_that_hears_nothing_for_a_second_tries_all_its_contacts_at_once() {
    let mut network = islands();
    gather(&mut network, &[1]);
    network.start(10, &[7, 8, 9, 1], |it| AutoTransport::new(it, SETTINGS));
    network.run_for(MULTICAST_WAIT - DELAY);
    assert!(network.packets.iter().all(|it| it.from != 10 || it.to.ip().is_multicast()));
    network.run_for(DELAY * 25);
    assert_eq!(network.parent(10), Some(1), "three contacts that are gone cost no time-out");

    network.run_for(SECOND * 2);
    assert_eq!(paths(&network, [0, 1, 10]), ["multicast", "multicast+tree", "tree"]);
    assert_eq!(network.status(1).role.to_string(), "passive forwarder");
    assert_whole(&mut network, &[0, 1, 10]);
}

#[test]
fn a_far_network_keeps_one_gateway_and_finds_another_when_that_dies() {
    let mut network = islands();
    gather(&mut network, &[1, 10, 11, 12]);
    let gateways = |network: &TestNetwork<AutoTransport>, nodes: &[usize]| {
        Vec::from_iter(nodes.iter().copied().filter(|it| network.status(*it).path != "multicast"))
    };
    let [gateway] = gateways(&network, &[10, 11, 12])[..] else { panic!("not one gateway") };
    assert_whole(&mut network, &[0, 1, 10, 11, 12]);

    network.crash(gateway);
    network.run_for(SECOND * 15);
    let living = Vec::from_iter([0, 1, 10, 11, 12].into_iter().filter(|node| *node != gateway));
    assert_eq!(gateways(&network, &living[2..]).len(), 1);
    assert_whole(&mut network, &living);
}

#[test]
fn the_far_stay_in_the_session_when_the_host_dies() {
    let mut network = islands();
    gather(&mut network, &[1, 10, 20]);
    network.crash(0);
    network.run_for(SECOND * 6);
    assert_whole(&mut network, &[1, 10, 20]);
}

#[test]
fn multicast_that_works_one_way_or_stops_working_is_replaced() {
    let deaf = |from, _, by_multicast: bool| (!by_multicast || from == 1).then_some(DELAY);
    let mute = |from, _, by_multicast: bool| (!by_multicast || from == 0).then_some(DELAY);
    let broken = |_, _, by_multicast: bool| (!by_multicast).then_some(DELAY);
    for (delays, from_the_start) in
        [deaf, mute, broken].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut network = if from_the_start { TestNetwork::new(delays) } else { islands() };
        gather(&mut network, &[1]);
        network.delays = Box::new(delays);
        network.run_for(SECOND * 6);
        assert_eq!([0, 1].map(|node| network.reached(node, EVERYONE).pop()), [Some(1), Some(0)]);
    }
}

#[test]
fn guests_whom_wifi_keeps_apart_meet_by_way_of_the_wired_host() {
    let mut network = TestNetwork::new(|from, to, _| (from == 0 || to == 0).then_some(DELAY));
    gather(&mut network, &[1, 2, 3]);
    network.run_for(SECOND * 10);
    for speaker in 0..4 {
        let others = Vec::from_iter((0..4).filter(|node| *node != speaker));
        assert_eq!(network.reached(speaker, EVERYONE), others);
    }
}

#[test]
fn a_gateway_gets_for_its_branch_what_its_own_network_does_not_want() {
    let fine = ChannelId::objects(madake_world::cells::Cell::WHOLE, madake_world::Fidelity::High);
    // Node 20 reaches only node 11, which reaches only node 10, by multicast.
    let chain = [0, 10, 11, 20];
    let mut network = TestNetwork::new(move |from, to, by_multicast| {
        let is_next = chain.windows(2).any(|it| it == [from, to] || it == [to, from]);
        (is_next && (!by_multicast || from / 10 == to / 10)).then_some(DELAY)
    });
    join(&mut network, 0, &[]);
    chain.windows(2).for_each(|pair| join(&mut network, pair[1], &pair[..1]));
    network.subscribe(20, fine, true);
    network.run_for(SECOND * 10);
    assert_eq!(network.reached(0, Destination::Channel(fine)), [20]);
}

#[test]
fn a_gateway_forwards_nothing_for_an_outsider() {
    let mut network = islands();
    gather(&mut network, &[1, 10, 20]);
    let arrival = PacketSource { source: address(5), by_multicast: true };
    assert_eq!(network.inject(0, arrival, &[7; 1000]), 0);
    for node in [0, 1, 10, 20] {
        network.replay_all_to(node);
    }
    network.run_for(SECOND * 2);
    assert_whole(&mut network, &[0, 1, 10, 20]);
}

#[test]
fn only_a_holder_of_the_link_can_say_that_it_has_a_newer_version() {
    let mut network = islands();
    join(&mut network, 0, &[]);
    let (source, mut packet) = (address(1), Vec::new());
    for secret in [[2; 32], SECRET] {
        PacketKey::new(&secret).write(lan::KIND, &source_context(source), &2_u8, 0, &mut packet);
        assert_eq!(network.inject(0, PacketSource { source, by_multicast: true }, &packet), 0);
    }
    let [warning] = &network.warnings[&0][..] else { panic!("{:?}", network.warnings) };
    assert!(warning.contains("version 2 and yours has 1") && warning.contains("you must upgrade"));
}

#[test]
fn damaged_packets_of_a_gateway_or_its_mates_cause_no_panic() {
    fn with_a_gateway() -> TestNetwork<AutoTransport> {
        let mut network = islands();
        join(&mut network, 0, &[]);
        [1, 2, 10].into_iter().for_each(|node| join(&mut network, node, &[0]));
        network.run_for(SECOND);
        network
    }
    for (from, to) in [(0, 1), (1, 0), (10, 0)] {
        let mut forger = PacketForger::new(with_a_gateway, from, to);
        madake_fuzz::bytes(&forger.drafts(), 400, |draft| forger.send(draft));
    }
}
