//! The DIS bridge: sessions and simulators that share an exercise.

use crate::support::bridges::{DIS, await_active_and_standby};
use crate::support::participant::{Participant, pose};
use crate::support::platform;
use crate::support::systems::{Lan, Tshark};
use crate::support::{User, WAIT_TIMEOUT, data, eventually};
use madake_world::Pose;
use serde_json::{Value, json};
use std::net::UdpSocket;

const ORIGIN: &str = "36.5953,-121.8767,12";
const BROADCAST: &str = "10.77.0.255";

/// Writes `settings` as the `[dis]` table of the user's settings file.
fn configure(user: &User, settings: &str) {
    user.write("home/settings.toml", format!("[dis]\n{settings}"));
}

/// Hosts a model called `name`, with the DIS bridge loaded.
fn bridge(user: &User, name: &str, settings: &str, options: &[&str]) -> (Participant, String) {
    let file = format!("{name}.stl");
    configure(user, settings);
    user.write_model(&file, [0.0; 3], 80.0);
    let (mut host, link) = user.host(&[&[&file, "--with", "dis"], options].concat());
    host.await_live(&[name]);
    (host, link)
}

/// Settings for an exercise with a short heartbeat, on a loopback port that no other test uses.
fn private_exercise(ip: &str) -> (String, Option<UdpSocket>) {
    // The port stays reserved for as long as this socket lives. On Windows it would keep the bridges out.
    let reservation = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = format!("{ip}:{}", reservation.local_addr().unwrap().port());
    let settings = format!("listen = '{address}'\nsend = '{address}'\norigin = '{ORIGIN}'\n");
    (settings + "heartbeat = '250ms'\ntimeout = '5s'\n", cfg!(unix).then_some(reservation))
}

fn listening_address(bridge: &Participant) -> String {
    bridge.await_words("listens at ");
    bridge.said().split("listens at ").nth(1).unwrap().split(',').next().unwrap().into()
}

/// The errors in position (metres) and orientation (degrees) between `pose` and `theirs`, which has
/// a position and the directions of an entity's nose and right wing.
fn disagreement(theirs: &Value, pose: Pose) -> [f64; 2] {
    let point = |value: &Value| Pose::at(serde_json::from_value(value.clone()).unwrap());
    let turn = Pose { position: [0.0; 3], ..pose };
    let [nose, wing] = [(0, [0.0, 0.0, -1.0]), (1, [1.0, 0.0, 0.0])]
        .map(|(nth, axis)| point(&theirs["axes"][nth]).distance_to(Pose::at(turn.place(axis))));
    [point(&theirs["position"]).distance_to(pose), nose.max(wing).to_degrees()]
}

#[test]
fn peers_joined_only_by_dis_reach_a_steady_state_and_all_load_a_new_kind_of_entity() {
    let (exercise, _port) = private_exercise("239.255.77.1");
    let users = [(); 5].map(|()| User::new());
    let [a, b, c, wary, newcomer] = &users;
    newcomer.make_drone();
    let mut peers = [(a, "a"), (b, "b"), (c, "c")].map(|(user, name)| {
        user.trust(newcomer);
        bridge(user, name, &exercise, &[]).0
    });
    let (mut doubter, _) = bridge(wary, "d", &exercise, &[]);
    for peer in peers.iter_mut() {
        peer.await_names(&["a", "b", "c", "d"]);
    }

    let (mut newcomer, _) = bridge(newcomer, "e", &exercise, &["--public"]);
    let config = json!({ "radius": 0 });
    newcomer.tell(json!({ "do": "add", "name": "scout", "module": "drone.bar", "config": config }));
    newcomer.tell(json!({ "do": "place", "object": "scout", "position": [40, 5, 0] }));
    for peer in &mut peers {
        peer.expect(json!({ "event": "module", "name": "example/drone", "state": "loaded" }));
        peer.await_object("scout", "module", "example/drone");
        eventually("it is in its place", || {
            let x = peer.object("scout")["position"][0].as_f64()?;
            ((x - 40.0).abs() < 0.01).then_some(())
        });
        peer.await_names(&["a", "b", "c", "d", "e", "scout"]);
        assert_eq!(peer.peer_count(), 0);
        assert_eq!(peer.counter(DIS, "entities_out"), 1, "what has come in does not go out");
    }
    doubter.await_words("Its DIS entities are shown plain");
    doubter.await_object("scout", "module", "madake/rigid");

    // The newcomer is killed, so it sends no PDU that deactivates its entities.
    drop(newcomer);
    for peer in &mut peers {
        peer.expect(json!({ "event": "module", "name": "example/drone", "state": "unloaded" }));
        peer.await_names(&["a", "b", "c", "d"]);
    }
}

#[test]
fn two_bridges_of_one_session_show_and_send_each_thing_once_and_one_takes_over() {
    let (exercise, _port) = private_exercise("127.255.255.255");
    let (first, second, outsider) = (User::new(), User::new(), User::new());
    let (host, link) = bridge(&first, "jaw", &exercise, &[]);
    configure(&second, &exercise);
    let mut pair = [host, second.start(&["open", &link, "--untrusted", "once", "--with", "dis"])];
    let (mut outsider, _) = bridge(&outsider, "skull", &exercise, &[]);

    let [active, standby] = await_active_and_standby(&mut pair, DIS);
    for participant in [&mut *active, standby, &mut outsider] {
        participant.await_names(&["jaw", "skull"]);
    }
    standby.await_object("skull", "owner", active.id());

    active.quit();
    let successor = standby.id();
    standby.await_object("skull", "owner", successor);
    standby.tell(json!({ "do": "place", "object": "jaw", "position": [7, 0, 0] }));
    outsider.await_names(&["jaw", "skull"]);
    eventually("the jaw has moved", || {
        ((outsider.object("jaw")["position"][0].as_f64()? - 7.0).abs() < 1e-6).then_some(())
    });
}

#[test]
fn a_steady_motion_is_sent_once_and_reckoned_for_the_whole_session_until_the_farewell() {
    let (sender, receiver, colleague) = (User::new(), User::new(), User::new());
    let common = "listen = '127.0.0.1:0'\nheartbeat = '1h'\nversion = 6";
    let (host, link) = bridge(&receiver, "table", common, &[]);
    let mut colleague = colleague.join(&link);
    let (mut sender, _) =
        bridge(&sender, "jaw", &format!("{common}\nsend = '{}'", listening_address(&host)), &[]);
    colleague.await_live(&["jaw"]);

    let before = sender.counter(DIS, "sent");
    sender.tell(json!({ "do": "slide", "object": "jaw", "velocity": [1, 0, 0] }));
    eventually("it has gone far", || {
        (pose(&colleague.object("jaw")).position[0] > 2.0).then_some(())
    });
    assert_eq!(sender.counter(DIS, "sent") - before, 1);
    assert!(
        colleague.error_of(json!({ "do": "grab", "object": "jaw" })).contains("only they can move")
    );

    let there = Pose::at([1.0, 2.0, 3.0]).turned([0.3, 0.2, 0.1]);
    sender.tell(json!({ "do": "place", "object": "jaw", "position": there.position, "rotation": there.rotation }));
    eventually("it rests there", || {
        let found = pose(&colleague.object("jaw"));
        (found.distance_to(there).max(found.angle_to(there)) < 1e-5).then_some(())
    });
    sender.quit();
    colleague.await_names(&["table"]);
}

/// An Entity State PDU of an entity that is `east` metres from the origin 0,0,0, and moves east at
/// `speed` metres a second.
fn entity_state(version: u8, entity: u8, marking: &str, east: f64, speed: f32) -> Vec<u8> {
    let mut pdu = vec![0; 144];
    pdu[..18].copy_from_slice(&[version, 1, 1, 1, 0, 0, 0, 0, 0, 144, 0, 0, 0, 1, 0, 1, 0, entity]);
    pdu[40..44].copy_from_slice(&speed.to_be_bytes());
    pdu[48..64].copy_from_slice([6_378_137.0, east].map(f64::to_be_bytes).as_flattened());
    // Select dead reckoning at constant velocity (FPW), and the ASCII character set for the
    // marking.
    pdu[88] = 2;
    pdu[128] = 1;
    pdu[129..][..marking.len()].copy_from_slice(marking.as_bytes());
    pdu
}

/// An Entity State Update PDU with the location and velocity that [`entity_state`] would give.
fn entity_state_update(entity: u8, east: f64, speed: f32) -> Vec<u8> {
    let state = entity_state(7, entity, "", east, speed);
    let mut pdu = [&state[..20], &state[36..88]].concat();
    (pdu[2], pdu[9]) = (67, 72);
    pdu
}

/// A bridge with default settings, and a simulator's socket that is connected to the bridge.
fn bridge_and_simulator(user: &User) -> (Participant, UdpSocket) {
    let (host, _) = bridge(user, "jaw", "listen = '127.0.0.1:0'", &[]);
    let simulator = UdpSocket::bind("127.0.0.1:0").unwrap();
    simulator.connect(listening_address(&host)).unwrap();
    (host, simulator)
}

#[test]
fn a_stationary_entity_of_version_7_outlasts_silent_ones_that_move_or_are_of_version_6() {
    let user = User::new();
    let (mut host, simulator) = bridge_and_simulator(&user);
    simulator.send(&entity_state(7, 1, "parked", 0.0, 0.0)).unwrap();
    simulator.send(&entity_state(7, 2, "driving", 0.0, 1.0)).unwrap();
    simulator.send(&entity_state(6, 3, "old", 0.0, 0.0)).unwrap();
    host.await_names(&["driving", "jaw", "old", "parked"]);
    host.await_names(&["jaw", "parked"]);
}

#[test]
fn entity_state_updates_move_an_entity_keep_it_alive_and_end_it() {
    let user = User::new();
    let (mut host, simulator) = bridge_and_simulator(&user);
    simulator.send(&entity_state(7, 1, "updated", 0.0, 1.0)).unwrap();
    simulator.send(&entity_state(7, 2, "silent", 0.0, 1.0)).unwrap();
    host.await_live(&["updated", "silent"]);
    let id = host.object("updated")["id"].clone();
    eventually("the silent one has timed out", || {
        simulator.send(&entity_state_update(1, 500.0, 1.0)).unwrap();
        host.object("silent").is_null().then_some(())
    });
    assert_eq!(host.object("updated")["id"], id);

    simulator.send(&entity_state_update(1, -100.0, -20.0)).unwrap();
    eventually("it is reckoned from the update", || {
        (pose(&host.object("updated")).position[0] < -110.0).then_some(())
    });
    let mut deactivated = entity_state_update(1, 0.0, 0.0);
    deactivated[69] = 0x80;
    simulator.send(&deactivated).unwrap();
    host.await_names(&["jaw"]);
}

#[test]
fn objects_whose_names_begin_alike_get_different_markings() {
    let (sender, receiver) = (User::new(), User::new());
    let (mut host, _) = bridge(&receiver, "table", "listen = '127.0.0.1:0'", &[]);
    let settings = format!("listen = '127.0.0.1:0'\nsend = '{}'", listening_address(&host));
    let (mut session, _) = bridge(&sender, "Segmentation_1", &settings, &[]);
    host.await_names(&["Segmentatio", "table"]);
    session.tell(json!({ "do": "add", "name": "Segmentation_2", "model": "Segmentation_1.stl" }));
    host.await_names(&["Segmentatio", "Segmentat~2", "table"]);
}

#[test]
fn a_private_sessions_module_is_named_and_served_only_when_asked_for() {
    for (setting, is_served) in [("", false), ("modules = true", true)] {
        let user = User::new();
        user.make_drone();
        let simulator = UdpSocket::bind("127.0.0.1:0").unwrap();
        simulator.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let address = simulator.local_addr().unwrap();
        let settings = format!("listen = '127.0.0.1:0'\nsend = '{address}'\n{setting}");
        let (mut host, link) = bridge(&user, "jaw", &settings, &[]);
        host.tell(json!({ "do": "add", "name": "scout", "module": "drone.bar" }));

        // An entity's Dynamic Protocol PDU is sent before its first Entity State PDU.
        let mut is_named = false;
        let mut pdu = [0; 8192];
        while !pdu[129..].starts_with(b"scout") {
            simulator.recv(&mut pdu).unwrap();
            is_named |= pdu[2] == 20;
        }
        let digest = user.report(&["inspect", "drone.bar"])["digest"].as_str().unwrap().to_owned();
        let server = link.split('/').nth(2).unwrap();
        let copy = user.run(&["inspect", &format!("http://{server}/open/{digest:.32}.bar")]);
        assert_eq!([is_named, copy.code == Some(0)], [is_served; 2], "{}", copy.stderr);
        if !is_served {
            host.await_words("dis.modules=true would serve");
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
fn what_overflows_the_receive_buffer_is_counted_and_warned_of() {
    const DATAGRAMS: u64 = 400;
    let user = User::new();
    let (mut host, simulator) = bridge_and_simulator(&user);
    assert!(host.counter(DIS, "receive_buffer") > 0);
    host.suspend();
    for _ in 0..DATAGRAMS {
        simulator.send(&[0; 60_000]).unwrap();
    }
    platform::resume(host.process());
    let dropped = host.counter(DIS, "dropped");
    assert!(dropped > 0);
    host.await_counter(DIS, "malformed", DATAGRAMS - dropped);
    host.await_words("DIS datagrams were dropped");
}

#[test]
fn a_pdu_that_cannot_be_sent_counts_as_failed_and_not_as_sent() {
    let user = User::new();
    let (mut host, _) = bridge(&user, "jaw", "listen = '127.0.0.1:0'\nsend = '127.0.0.1:0'", &[]);
    host.await_words("cannot send DIS");
    assert!(host.counter(DIS, "failed_sends") > 0 && host.counter(DIS, "sent") == 0);
}

#[test]
fn a_bad_setting_is_named_with_its_remedy() {
    let user = User::new();
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    for (setting, remedy) in [
        ("dis.origin=200,0,0", "latitude and longitude in degrees"),
        ("dis.exercise=300", "dis.exercise must be from 1 to 255"),
        ("dis.send=simulator", "IPv4 address"),
        ("dis.heartbeat=0s", "from 100ms"),
        (&format!("dis.listen={}", taken.local_addr().unwrap()), "another with dis.listen"),
    ] {
        user.run(&["host", "jaw.stl", "--headless", "--with", "dis", "--set", setting])
            .failed_saying(&[remedy]);
    }
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn every_sample_is_shown_or_counted() {
    let folders = ["dis/v6", "dis/v7"].map(|folder| std::fs::read_dir(data(folder)).unwrap());
    let samples = Vec::from_iter(
        folders.into_iter().flatten().map(|entry| std::fs::read(entry.unwrap().path()).unwrap()),
    );
    assert_eq!(samples.len(), 33);
    let simulator = UdpSocket::bind("127.0.0.1:0").unwrap();
    // Each case has one entity's marking and geocentric X, as tshark reads them. At the default
    // origin, geocentric X points up.
    for (exercise, [taken, others, types], (marking, x)) in [
        (1, [3, 3, 26], ("13", 3_999_544.803_879_47)),
        (7, [1, 31, 0], ("26", 4_374_082.804_855_89)),
    ] {
        let settings = format!("listen = '127.0.0.1:0'\nexercise = {exercise}\ntimeout = '1h'");
        let user = User::new();
        let (mut host, _) = bridge(&user, "jaw", &settings, &[]);
        let address = listening_address(&host);
        for sample in samples.iter() {
            simulator.send_to(sample, &address).unwrap();
        }
        // The two malformed PDUs are an Ethernet frame, and the bytes after an aggregate's declared
        // end.
        for (what, wanted) in [
            ("taken", taken),
            ("other_exercises", others),
            ("other_types", types),
            ("malformed", 2),
        ] {
            host.await_counter(DIS, what, wanted);
        }
        host.await_live(&[marking]);
        assert!((pose(&host.object(marking)).position[1] + 6_378_137.0 - x).abs() < 0.01);
        host.await_words("to be near it, use --set dis.origin=");
    }
}

#[test]
#[ignore = "needs root and MADAKE_TEST_PYTHON"]
fn an_entity_of_opendis_appears_where_pymap3d_puts_it() {
    let lan = Lan::of(2, "dis-in");
    let user = lan.user(0);
    let other = lan.user(1);
    let (mut host, _) = bridge(&user, "jaw", &format!("origin = '{ORIGIN}'"), &["--lan"]);
    let mut simulator = other.python("dis_peer.py", &[ORIGIN, BROADCAST]);
    for (entity, version, place, angles) in [
        (1, 7, [36.5954, -121.8765, 14.0], [0, 0, 0]),
        (2, 6, [36.9, -121.2, 3000.0], [135, 20, -60]),
        (3, 7, [-33.86, 151.21, 58.0], [-70, -85, 170]),
    ] {
        let marking = format!("Eagle {entity}");
        let theirs = simulator.tell(json!({
            "do": "send", "entity": entity, "version": version, "marking": marking, "place": place, "angles": angles,
        }));
        let [metres, degrees] =
            disagreement(&theirs, pose(&host.await_object(&marking, "state", "live")));
        println!("{marking}: {metres:.1e} m, {degrees:.1e} degrees");
        assert!(metres < 0.01 && degrees < 0.1);
    }
    // The entity of version 6 times out after twelve seconds. A stationary entity of version 7
    // stays for minutes.
    host.await_names(&["Eagle 1", "Eagle 3", "jaw"]);
}

#[test]
#[ignore = "needs root, tshark and MADAKE_TEST_PYTHON"]
fn tshark_and_opendis_read_our_entities() {
    for version in ["6", "7"] {
        let lan = Lan::of(2, &format!("dis-out{version}"));
        let user = lan.user(0);
        let other = lan.user(1);
        let fields = [
            "dis.proto_ver",
            "dis.pdu_type",
            "dis.entity_marking",
            "dis.entity_location.x",
            "_ws.expert",
            "_ws.malformed",
        ];
        let tshark = Tshark::start(&other, "udp port 3000", &fields);
        let mut simulator = other.python("dis_peer.py", &[ORIGIN, BROADCAST]);
        simulator.expect(json!({ "event": "listening" }));
        let settings = format!(
            "origin = '{ORIGIN}'\nsend = '{BROADCAST}'\nversion = {version}\nmodules = true"
        );
        let (mut host, _) = bridge(&user, "jaw", &settings, &["--lan"]);

        let there = Pose::at([120.0, 30.0, -2500.0]).turned([0.4, -2.0, 0.9]);
        host.tell(json!({ "do": "place", "object": "jaw", "position": there.position, "rotation": there.rotation }));
        let mut next = |pdu_type| simulator.tell(json!({ "do": "receive", "type": pdu_type }));
        let state = eventually("it is there", || {
            Some(next(1)).filter(|state| disagreement(state, there)[0] < 0.01)
        });
        assert!(state["marking"] == "jaw" && disagreement(&state, there)[1] < 0.1, "{state}");
        host.tell(json!({ "do": "slide", "object": "jaw", "velocity": [3, 0, 0] }));
        eventually("it moves", || {
            ((next(1)["velocity"][0].as_f64()? - 3.0).abs() < 1e-5).then_some(())
        });
        user.make_drone();
        host.tell(json!({ "do": "add", "name": "drone", "module": "drone.bar" }));
        let bundle = next(20)["datum"]["bundles"][0].clone();
        assert_eq!(bundle["digest"], user.report(&["inspect", "drone.bar"])["digest"]);
        other.trust(&user);
        other.succeed(&["verify", bundle["url"].as_str().unwrap()]);

        let state = tshark.await_packet("it has the jaw", |packet| packet[2] == "jaw");
        assert!((state[3].parse::<f64>().unwrap() + 2_707_000.0).abs() < 5e3, "{state:?}");
        for packet in
            [state, tshark.await_packet("it has the drone's module", |packet| packet[1] == "20")]
        {
            assert_eq!([&packet[0], &packet[4], &packet[5]], [version, "", ""]);
        }
    }
}
