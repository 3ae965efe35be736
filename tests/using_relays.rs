//! Sessions on Zenoh relays: relays that fail and return, and participants who move between relays.

use crate::support::modules::prebuilt;
use crate::support::participant::Participant;
use crate::support::relays::{Relays, free_locator};
use crate::support::{FinishedCommand, User, eventually, systems::Lan};
use serde_json::{Value, json};

const MANUAL_RELAY_CHOICE: [&str; 4] =
    ["--set", "zenoh.first=0", "--set", "partition.enabled=false"];

fn host(user: &User, setting: &str, options: &[&str]) -> (Participant, String) {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.host(&[&["jaw.stl", "--transport", "zenoh", "--set", setting], options].concat())
}

#[track_caller]
fn await_stat(participant: &mut Participant, pointer: &str, value: impl Into<Value>) {
    let value = value.into();
    eventually(&format!("{pointer} is {value}"), || {
        (participant.stats().pointer(pointer) == Some(&value)).then_some(())
    });
}

#[test]
#[ignore = "needs MADAKE_TEST_DEFAULT_BUILD, a program built with no features"]
fn a_build_without_zenoh_says_how_to_get_it() {
    let user = User::new();
    let program =
        std::env::var("MADAKE_TEST_DEFAULT_BUILD").expect("set MADAKE_TEST_DEFAULT_BUILD");
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    for command in [&["relay"][..], &["host", "jaw.stl", "--headless", "--transport", "zenoh"]] {
        FinishedCommand::of(&mut user.program(&program, command))
            .failed_saying(&["--features zenoh"]);
    }
}

#[test]
fn no_reliable_message_is_lost_in_moves_or_with_a_relay() {
    let mut relays = Relays::start(3, &[]);
    let user = User::new();
    let (mut speaker, link) = host(
        &user,
        &relays.setting(),
        &[&["--untrusted", "once"], &MANUAL_RELAY_CHOICE[..]].concat(),
    );
    let mut listener =
        user.start(&[&["open", &link, "--untrusted", "once"], &MANUAL_RELAY_CHOICE[..]].concat());
    speaker.tell(json!({ "do": "add", "name": "counter", "module": prebuilt("counter") }));
    listener.await_live(&["counter"]);
    speaker.tell(json!({ "do": "grab", "object": "counter" }));
    let mut next = 0;
    let mut hear = |listener: &mut Participant, count: u64| {
        for number in next..next + count {
            let line = listener.expect(json!({ "event": "object-log" }));
            assert!(
                line["text"].as_str().unwrap().starts_with(&format!("{number} ")),
                "{line} is not {number}"
            );
        }
        next += count;
    };

    for [one, other] in [[1, 2], [2, 2], [0, 1], [1, 0]] {
        speaker.type_line(json!({ "do": "relay", "to": relays.locators[one] }));
        listener.tell(json!({ "do": "relay", "to": relays.locators[other] }));
        speaker.expect(json!({ "reply": "relay", "ok": true }));
        assert_eq!(speaker.stats()["relay"], relays.locators[one]);
        hear(&mut listener, 20);
    }

    // First a relay dies while the listener is moving to it. Then the speaker's own relay dies.
    listener.type_line(json!({ "do": "relay", "to": relays.locators[2] }));
    relays.processes.truncate(2);
    listener.expect(json!({ "reply": "relay" }));
    assert!(
        listener.error_of(json!({ "do": "relay", "to": relays.locators[2] })).contains("relay")
    );
    relays.processes.truncate(1);
    speaker.await_words("is lost");
    await_stat(&mut speaker, "/relay", relays.locators[0].as_str());
    hear(&mut listener, 200);
    assert!(
        listener.error_of(json!({ "do": "relay", "to": "tcp/127.0.0.1:9" })).contains("not among")
    );
}

#[test]
fn a_relay_that_cannot_be_reached_is_named_and_tried_until_it_comes() {
    let user = User::new();
    let guest = User::new();
    let locator = free_locator();
    let (mut first, link) = host(&user, &format!("zenoh.relays={locator}"), &[]);
    first.await_words(&format!("the relay {locator} does not answer"));
    // Rewrite the link so that the host's own server is unreachable, as it is from another machine.
    let link = format!("http://127.0.0.1:9/{}", link.splitn(4, '/').last().unwrap());
    guest
        .run(&["open", &link, "--headless"])
        .failed_saying(&["cannot get the session", "does not answer"]);

    let _relay = user.start_relay(&locator, &[]);
    first.await_words("connected to the relay");
    guest.join(&link).await_object("jaw", "owner", first.id());
    user.run(&["relay", "--listen", &locator]).failed_saying(&["cannot listen", "--listen"]);
    first.quit();
    User::new().run(&["open", &link, "--headless"]).failed_saying(&["not connected to its relays"]);

    let host_with = |setting| {
        user.run(&["host", "jaw.stl", "--headless", "--transport", "zenoh", "--set", setting])
    };
    host_with("zenoh.relays=").failed_saying(&["needs a relay", "zenoh.relays=tcp/HOST:PORT"]);
    host_with("zenoh.relays=udp/a:1#iface=eth0").failed_saying(&["write tcp/HOST:PORT"]);
}

#[test]
#[ignore = "needs root and MADAKE_TEST_PYTHON"]
fn a_stock_client_of_a_relay_reads_nothing_and_disturbs_nothing() {
    Lan::of(1, "onlooker").within(0, || {
        let relays = Relays::start(1, &[]);
        let user = User::new();
        let mut onlooker = user.python("zenoh_peer.py", &["client", &relays.locators[0]]);
        onlooker.expect(json!({ "event": "ready" }));
        let (mut host, link) = host(&user, &relays.setting(), &["--name", "Hippocrates"]);
        let mut guest = user.join(&link);
        host.tell(json!({ "do": "add", "name": "confidential", "module": "rigid" }));
        host.tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
        guest.await_live(&["confidential"]);

        let [presence, _, _, load] =
            ["/environment/0", "/object/", "/peer/", "/load"].map(|part| {
                eventually(part, || {
                    let samples = onlooker.tell(json!({ "do": "look" }))["samples"].clone();
                    assert!(
                        ["Hippocrates", "confidential", "rigid"]
                            .iter()
                            .all(|secret| !samples.to_string().contains(secret))
                    );
                    samples
                        .as_array()?
                        .iter()
                        .map(|sample| sample[0].clone())
                        .find(|key| key.as_str().unwrap().contains(part))
                })
            });
        let dropped = host.count("datagrams_dropped");
        for payload in ["", "NaN", "-1", "1e300", "inf", &"x".repeat(100_000)] {
            onlooker.tell(json!({ "do": "put", "key": load, "payload": payload }));
            onlooker.tell(json!({ "do": "put", "key": presence, "payload": payload }));
            assert!(
                host.stats()["relay_load"].as_f64().is_none_or(|load| (0.0..2.0).contains(&load))
            );
        }
        eventually("all are counted", || {
            (host.count("datagrams_dropped") >= dropped + 6).then_some(())
        });
    });
}

#[test]
fn a_session_that_overloads_its_relays_says_so_takes_less_and_stays_put() {
    let relays = Relays::start(2, &["--cores", "0.0002"]);
    let user = User::new();
    let (host, link) = host(&user, &relays.setting(), &["--set", "zenoh.first=0"]);
    let mut peers =
        [host, user.start(&["open", &link, "--untrusted", "once", "--set", "zenoh.first=1"])];
    for peer in &mut peers {
        peer.await_words("the relay is overloaded");
        await_stat(peer, "/counters/madake~1partition/economising", 1);
    }
    peers[0].tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
    peers[1].await_object("jaw", "position", json!([1.0, 2.0, 3.0]));
    assert!(peers.iter_mut().all(|peer| peer.stats()["counters"]["madake/zenoh"]["moves"] == 0));
}

#[test]
fn neighbours_are_brought_together_also_after_the_coordinator_has_died() {
    let relays = Relays::start(2, &[]);
    let user = User::new();
    let (mut coordinator, link) = host(&user, &relays.setting(), &["--cell", "10"]);
    await_stat(&mut coordinator, "/counters/madake~1partition/coordinating", 1);
    // Start two distant pairs of neighbours, each pair split between the two relays.
    let mut peers = [(100, 0), (101, 1), (-100, 0), (-101, 1)].map(|(x, first)| {
        let [start, first] = [format!("environment.start={x},0,0"), format!("zenoh.first={first}")];
        user.start(&["open", &link, "--untrusted", "once", "--set", &start, "--set", &first])
    });
    for peer in peers.iter_mut() {
        peer.expect(json!({ "event": "peer", "state": "joined" }));
    }
    drop(coordinator);
    eventually("each pair has a relay to itself", || {
        let [a, b, c, d] = peers.each_mut().map(|peer| peer.stats()["relay"].clone());
        (a == b && c == d && a != c).then_some(())
    });
}

#[test]
#[ignore = "needs METIS"]
fn grasp_keeps_its_limits_and_comes_close_to_annealing() {
    let user = User::new();
    let report = user.simulate(&[
        "partition",
        "--parts",
        "contest",
        "--seeds",
        "9",
        "--sweeps",
        "500",
        "--metis",
    ]);
    for contest in report["contest"].as_object().unwrap().values() {
        assert!(contest["worsened"] == 0 && contest["past_limits"] == 0, "{contest}");
        assert!(contest["share"].as_f64() > Some(0.95), "{contest}");
        let served = |method: &str| contest["methods"][method]["served"].as_f64().unwrap();
        assert!(served("GRASP") > served("ALB") && served("METIS") > 0.0, "{contest}");
    }
}
