//! Tests of the wire format: the pinned bytes of released versions, and fuzzing.

use super::{CHANNEL, DELAY, KEY, SECOND, TestNetwork};
use crate::seal::SenderKey;
use crate::wire::{ChannelFilter, Flow, Frame, Header, Salt, Segment, VERSION, Vouch, peer_id_of};
use madake_crypto::SessionSecret;
use madake_kit::encode;
use madake_module::Time;
use madake_world::channels::{ChannelId, Delivery};
use madake_world::{Fidelity, PeerId, cells::Cell};

fn secret() -> SessionSecret {
    SessionSecret::new(&[1; 32], KEY)
}

fn one_of_each(peer: PeerId) -> [(&'static str, Frame<'static>); 17] {
    let time = Time::from_nanos(-300);
    let name = "ada";
    let interval = SECOND + DELAY;
    let channel = CHANNEL;
    let streams_started = ChannelFilter::default().with(CHANNEL);
    let starts_message = true;
    let ends_message = false;
    let bytes = &b"bytes"[..];
    let segment = Segment { number: 1, starts_message, ends_message, waited_nanos: 200, bytes };
    let vouch = Vouch { salt: [7; 16], name, counter: 3, streams_started, channel, interval };
    [
        ("stamp", Frame::Timestamp(time)),
        ("short-message", Frame::Message(bytes)),
        ("message", Frame::Message(&[7; 128])),
        ("segment", Frame::Segment(segment)),
        ("status", Frame::StreamStatus { oldest: 1, end: 200, receiver_count: 3 }),
        ("missing", Frame::Nack { source: peer, first: 1, count: 200 }),
        ("received", Frame::Ack { end: 200 }),
        ("challenge", Frame::Challenge { to: peer, asked: time }),
        ("answer", Frame::ChallengeResponse { to: peer, asked: time, name, streams_started }),
        ("goodbye", Frame::Goodbye),
        ("beat", Frame::Heartbeat { interval, member_count: 200 }),
        ("vouch", Frame::Vouch(vouch)),
        ("call-roll", Frame::MemberListRequest(channel)),
        ("absent", Frame::Suspect(peer)),
        ("begun", Frame::StreamStart { at: time, first: 200 }),
        ("extension", Frame::Extension { kind: 200, bytes }),
        ("status-arrival", Frame::StatusArrival { sent: time, received_bytes: 200 }),
    ]
}

/// Encodes a flow followed by frames, which is the form that `seal` takes and the fuzzer mutates.
fn plaintext(flow: Flow, frames: &[Frame]) -> Vec<u8> {
    let mut plaintext = Vec::new();
    encode(&flow, &mut plaintext);
    for frame in frames.iter() {
        frame.encode(&mut plaintext);
    }
    plaintext
}

fn seal(salt: Salt, counter: u64, plaintext: &[u8]) -> Option<Vec<u8>> {
    let (flow, frames) = postcard::take_from_bytes(plaintext).ok()?;
    let header = Header { version: VERSION, salt, flow, counter };
    let mut datagram = Vec::new();
    SenderKey::new(&secret(), salt).seal(&header, frames, &mut datagram);
    Some(datagram)
}

fn header_of(datagram: &[u8]) -> Header {
    postcard::from_bytes(datagram).unwrap()
}

fn unseal(datagram: &[u8]) -> Vec<u8> {
    let (header, sealed) = postcard::take_from_bytes::<Header>(datagram).unwrap();
    let clear = &datagram[..datagram.len() - sealed.len()];
    let mut sealed = sealed.to_vec();
    let frames = SenderKey::new(&secret(), header.salt).open(&header, clear, &mut sealed).unwrap();
    [plaintext(header.flow, &[]), frames.to_vec()].concat()
}

/// Has the first two members send a message by each delivery, and returns the second's datagrams.
fn exchange_messages(network: &mut TestNetwork) -> Vec<Vec<u8>> {
    let ids = [0, 1].map(|nth| network.members[nth].id());
    network.recording.clear();
    for (from, to) in [(0, ids[1]), (1, ids[0])] {
        network.send(from, Delivery::Unreliable, b"now or never");
        network.send(from, Delivery::Reliable, b"to everyone");
        network.send(from, Delivery::ReliableTo(to), b"to you");
    }
    network.run(SECOND / 4);
    network
        .recording
        .iter()
        .filter(|it| peer_id_of(header_of(it).salt) == ids[1])
        .cloned()
        .collect()
}

/// A network whose first member has verified the second. The second is then disconnected, so that
/// the test can send in its name. Also returns some of its real datagrams.
fn network_with_scripted_peer() -> (TestNetwork, Vec<Vec<u8>>) {
    let mut network = TestNetwork::of(&["a", "b"], 1);
    let datagrams = exchange_messages(&mut network);
    network.members[1].is_connected = false;
    (network, datagrams)
}

/// Whether the first member accepts a datagram as the newest of a verified peer.
fn is_accepted_as_fresh(network: &mut TestNetwork, datagram: &[u8]) -> bool {
    let member = &mut network.members[0];
    member.endpoint.handle_datagram(network.now + member.clock_offset, datagram).is_some()
}

#[test]
fn frames_keys_and_ids_are_as_released() {
    let mut samples = Vec::new();
    let mut line = |name: &str, bytes: &[u8]| samples.push((name.to_owned(), bytes.to_vec()));
    for (name, frame) in one_of_each(PeerId(300)) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        line(name, &bytes);
    }
    let salt: Salt = std::array::from_fn(|nth| nth as u8);
    for (name, to) in [("datagram-to-all", None), ("datagram-to-one", Some(PeerId(300)))] {
        let goodbye = plaintext(Flow { channel: CHANNEL, to }, &[Frame::Goodbye]);
        line(name, &seal(salt, 200, &goodbye).unwrap());
    }
    line("peer", &peer_id_of(salt).0.to_be_bytes());
    line("environment", &secret().environment());
    line("public-environment", &SessionSecret::new(&[1; 32], None).environment());
    line("transport-key", &secret().transport_key());
    line("presence-channel", &ChannelId::PRESENCE.0.to_be_bytes());
    line("blobs-channel", &ChannelId::BLOBS.0.to_be_bytes());
    line("probes-channel", &ChannelId::PROBES.0.to_be_bytes());
    line("partition-channel", &ChannelId::PARTITION.0.to_be_bytes());
    for (name, cell) in [("whole", Cell::WHOLE), ("cell", Cell::at([-40, 70]))] {
        line(&format!("{name}-directory"), &ChannelId::directory(cell).0.to_be_bytes());
        let objects = Fidelity::ALL.map(|it| ChannelId::objects(cell, it).0.to_be_bytes());
        line(&format!("{name}-objects"), objects.as_flattened());
    }
    madake_fuzz::pin("src/wire.pinned", samples);
}

#[test]
fn what_follows_an_extension_is_delivered() {
    let (mut network, real) = network_with_scripted_peer();
    let frames = [Frame::Extension { kind: 9, bytes: b"unheard of" }, Frame::Message(b"after")];
    let datagram =
        seal(header_of(&real[0]).salt, 1000, &plaintext(Flow::broadcast(CHANNEL), &frames));
    assert!(is_accepted_as_fresh(&mut network, &datagram.unwrap()));
    network.poll(0);
    assert_eq!(network.members[0].received().last(), Some(&&b"after"[..]));
}

#[test]
fn no_damaged_datagram_is_delivered() {
    let (mut network, _) = network_with_scripted_peer();
    let unheard = exchange_messages(&mut network);
    let before = network.members[0].messages.len();
    madake_fuzz::bytes(&unheard, 10_000, |input| {
        let is_intact = unheard.iter().any(|it| it == input);
        assert!(is_intact || !is_accepted_as_fresh(&mut network, input));
        is_intact
    });
    network.poll(0);
    assert_eq!(network.members[0].messages.len(), before);
    assert!(unheard.iter().all(|it| is_accepted_as_fresh(&mut network, it)));
}

#[test]
fn damaged_frames_of_a_member_cause_no_panic_and_no_spinning() {
    let (mut network, real) = network_with_scripted_peer();
    let salt = header_of(&real[0]).salt;
    let mut counter = 1000_u64;
    let mut samples = Vec::from_iter(real.iter().map(|it| unseal(it)));
    let frames = one_of_each(network.members[0].id());
    samples.extend(frames.map(|(_, frame)| plaintext(Flow::broadcast(CHANNEL), &[frame])));
    madake_fuzz::bytes(&samples, 1500, |input| {
        counter += 1;
        let is_verified = network.members[0].endpoint.peers().any(|it| it.id == peer_id_of(salt));
        if !is_verified || counter.is_multiple_of(100) {
            network.run(12 * SECOND);
            network = network_with_scripted_peer().0;
        }
        let is_accepted =
            seal(salt, counter, input).is_some_and(|it| is_accepted_as_fresh(&mut network, &it));
        network.run(5 * DELAY);
        is_accepted
    });
}
