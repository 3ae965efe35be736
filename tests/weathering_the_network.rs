//! Real processes on a network that loses, corrupts, reorders and duplicates datagrams.

use crate::support::participant::{Participant, pose};
use crate::support::{
    User, bundles::noise, eventually, on_every_transport, on_every_udp_transport, systems::Lan,
};
use madake_world::Pose;
use serde_json::{Value, json};
use std::net::UdpSocket;
use std::time::{Duration, Instant};

/// Waits until all peers report the same objects, owners and poses, and `is_right` accepts that
/// list. Returns the list.
#[track_caller]
fn await_one_view(peers: &mut [Participant], is_right: impl Fn(&[Value]) -> bool) -> Value {
    eventually("all agree", || {
        let mut views: Vec<_> = peers
            .iter_mut()
            .map(|peer| peer.tell(json!({ "do": "objects" }))["objects"].clone())
            .collect();
        views.dedup();
        let is_live = views[0]
            .as_array()?
            .iter()
            .all(|object| object["state"] == "live" && !object["owner"].is_null());
        (views.len() == 1 && is_live && is_right(views[0].as_array()?)).then(|| views.remove(0))
    })
}

fn has_at(objects: &[Value], name: &str, position: [f64; 3]) -> bool {
    objects
        .iter()
        .any(|object| object["name"] == name && pose(object).distance_to(Pose::at(position)) < 1e-9)
}

fn lan_with_rule(count: usize, label: &str, hook: &str, rule: &str) -> (Lan, Vec<User>) {
    let lan = Lan::of(count, label);
    let users: Vec<_> = (0..count).map(|nth| lan.user(nth)).collect();
    for user in &users {
        user.shell(&format!("nft 'add table ip test; add chain ip test cable {{ type filter hook {hook} priority 0; }}; add rule ip test cable {rule}'"));
    }
    (lan, users)
}

/// The packets and bytes that the nftables rule on the user's machine has counted.
fn counted(user: &User) -> [u64; 2] {
    let listing = user.shell("nft list table ip test");
    ["packets ", "bytes "].map(|label| {
        listing.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    })
}

on_every_udp_transport!(
    #[ignore = "needs root, iproute2 and nftables"]
    five_agree_through_loss_and_a_sixth_joins_after_the_host_is_killed
);
fn five_agree_through_loss_and_a_sixth_joins_after_the_host_is_killed(transport: &str) {
    let (_lan, users) = lan_with_rule(
        6,
        &format!("loss-{transport}"),
        "input",
        "iifname cable numgen random mod 100 < 20 counter drop",
    );
    users[0].write_model("jaw.stl", [0.0; 3], 80.0);
    users[0].write_model("skull.stl", [0.0; 3], 160.0);
    users[0].write_model("implant.stl", [0.0; 3], 8.0);
    let (host, link) = users[0].host(&["jaw.stl", "skull.stl", "--lan", "--transport", transport]);
    let mut peers: Vec<_> =
        [host].into_iter().chain(users[1..5].iter().map(|user| user.join(&link))).collect();

    peers[0].tell(
        json!({ "do": "add", "name": "implant", "model": "implant.stl", "position": [0, 0, 9] }),
    );
    peers[1].tell(json!({ "do": "remove", "object": "skull" }));
    for (nth, peer) in peers.iter_mut().enumerate() {
        let name = format!("cube {nth}");
        peer.tell(json!({ "do": "add", "name": name, "module": "rigid" }));
        for step in 0..=20 {
            peer.tell(json!({ "do": "place", "object": name, "position": [nth, step, 0] }));
        }
        // Any of these commands may fail, because another peer already holds the jaw.
        peer.attempt(json!({ "do": "grab", "object": "jaw" }));
        peer.attempt(json!({ "do": "place", "object": "jaw", "position": [nth, 0, 1] }));
        peer.attempt(json!({ "do": "release", "object": "jaw" }));
    }
    await_one_view(&mut peers, |objects| {
        objects.len() == 7
            && (0..5).all(|nth| has_at(objects, &format!("cube {nth}"), [nth.into(), 20.0, 0.0]))
    });

    peers[0].tell(json!({ "do": "grab", "object": "implant" }));
    await_one_view(&mut peers, |objects| {
        objects.iter().any(|object| object["name"] == "implant" && object["held"] == true)
    });
    let host = peers.remove(0).id();
    await_one_view(&mut peers, |objects| objects.iter().all(|object| object["owner"] != host));
    peers[2].tell(json!({ "do": "place", "object": "implant", "position": [1, 2, 3] }));
    let present = await_one_view(&mut peers, |objects| has_at(objects, "implant", [1.0, 2.0, 3.0]));

    let link = peers[3].share();
    peers.push(users[5].join(&link));
    assert_eq!(await_one_view(&mut peers, |_| true), present);
    assert!(users[..5].iter().all(|user| counted(user)[0] > 20), "little was dropped");
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn an_idle_peer_sends_little_however_many_objects_there_are() {
    const WINDOW: Duration = Duration::from_secs(10);
    for count in [1, 10_000] {
        let (_lan, users) =
            lan_with_rule(5, &format!("idle{count}"), "output", "oifname cable counter");
        let cubes: String = (0..count)
            .map(|nth| format!("[[objects]]\nname = '{nth}'\nmodule = 'madake/rigid'\n"))
            .collect();
        let (host, link) = users[0].host(&[
            &users[0].make_data("ward/cubes", "1.0.0", &cubes),
            "--lan",
            "--public",
        ]);
        let mut peers: Vec<_> =
            [host].into_iter().chain(users[1..].iter().map(|user| user.join(&link))).collect();
        for (nth, peer) in peers.iter_mut().enumerate() {
            peer.tell(json!({ "do": "place", "object": "0", "position": [nth, 0, 0] }));
        }
        await_one_view(&mut peers, |objects| objects.len() == count);
        let measure = || {
            let (before, began): (Vec<_>, _) =
                (users.iter().map(counted).collect(), Instant::now());
            std::thread::sleep(WINDOW);
            let seconds = began.elapsed().as_secs_f64();
            users
                .iter()
                .zip(before)
                .map(|(user, [_, bytes])| (counted(user)[1] - bytes) as f64 / seconds)
                .collect::<Vec<_>>()
        };
        let is_quiet = |rates: &Vec<f64>| rates.iter().all(|rate| (1.0..500.0).contains(rate));
        eventually("the work has died down", || Some(measure()).filter(is_quiet));
        let rates = measure();
        assert!(is_quiet(&rates), "{rates:?}");
        println!("{count} objects: {rates:.0?} bytes a second");
        for peer in &mut peers {
            assert_eq!(peer.peer_count(), 4);
        }
    }
}

on_every_transport!(an_impaired_process_is_repaired_and_ends_up_in_the_same_place);
fn an_impaired_process_is_repaired_and_ends_up_in_the_same_place(transport: &str) {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (host, link) = user.host(&[
        "jaw.stl",
        "--impair",
        "delay=20ms,jitter=10ms,loss=30%,duplicate=10%,reorder=10%",
        "--transport",
        transport,
    ]);
    let mut peers = [host, user.join(&link)];
    // Loss is random, and the last pose may arrive before any NACK is due.
    eventually("a lost packet is asked for and sent again", || {
        for step in 0..40 {
            peers[0].tell(json!({ "do": "place", "object": "jaw", "position": [step, 0, 0] }));
        }
        (peers[0].count("repairs_sent") > 0 && peers[1].count("requests_sent") > 0).then_some(())
    });
    peers[0].tell(json!({ "do": "place", "object": "jaw", "position": [40, 0, 0] }));
    await_one_view(&mut peers, |objects| has_at(objects, "jaw", [40.0, 0.0, 0.0]));
    let mistake = user.run(&["host", "jaw.stl", "--impair", "loss=0.3"]);
    assert!(mistake.code == Some(2) && mistake.stderr.contains("0% to 100%"), "{}", mistake.stderr);
}

on_every_udp_transport!(random_and_cut_datagrams_are_dropped_and_counted);
fn random_and_cut_datagrams_are_dropped_and_counted(transport: &str) {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = user.host(&["jaw.stl", "--transport", transport]);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let contact = link.split_once("via=").unwrap().1;
    let bytes = noise(4000);
    let before = host.count("datagrams_dropped");
    for length in (0..2000).step_by(20) {
        socket.send_to(&bytes[length..2 * length], contact).unwrap();
    }
    eventually("all are counted", || {
        (host.count("datagrams_dropped") >= before + 100).then_some(())
    });
    assert_eq!(host.count("datagrams_received"), 0);
    user.join(&link).await_object("jaw", "owner", host.id());
}
