//! Joining across routers, NAT, port forwards, IPv6-only networks and Wi-Fi, without the
//! participants configuring anything.

use crate::support::home_network::HomeNetwork;
use crate::support::modules::prebuilt;
use crate::support::participant::Participant;
use crate::support::{User, eventually, systems::Lan};
use serde_json::json;

/// Has each peer in turn move the jaw, and waits until all the peers see the move.
fn take_turns(peers: &mut [Participant]) {
    for mover in 0..peers.len() {
        let position = json!([mover as f64, peers.len() as f64, 0.0]);
        peers[mover].tell(json!({ "do": "place", "object": "jaw", "position": position }));
        let owner = peers[mover].id();
        for peer in peers.iter_mut() {
            peer.await_object("jaw", "position", position.clone());
            peer.await_object("jaw", "owner", owner.clone());
        }
    }
}

#[track_caller]
fn await_paths(peers: &mut [Participant], paths: &[&str]) {
    eventually(&format!("the paths are {paths:?}"), || {
        peers.iter_mut().zip(paths).all(|(peer, path)| peer.stats()["path"] == *path).then_some(())
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn two_on_a_lan_one_behind_a_router_and_one_behind_nat() {
    let lan = Lan::of(4, "anywhere");
    let routed = HomeNetwork::behind(&lan, 2, "routed");
    let hidden = HomeNetwork::behind(&lan, 3, "nat").with_nat();
    let users = [lan.user(0), lan.user(1), routed.user(), hidden.user()];
    for user in [&users[0], &users[1], &hidden.router] {
        user.shell(&format!("ip route add {}.0/24 via {}", routed.subnet, Lan::address(2)));
    }
    let (host, link) = users[0].host_jaw(&["--lan"]);
    let mut peers = vec![host];
    peers.extend(users[1..].iter().map(|user| user.join(&link)));
    await_paths(&mut peers, &["multicast+tree", "multicast", "tree", "tree"]);
    let host = peers[0].id();
    assert!(peers[2..].iter_mut().all(|peer| peer.stats()["parent"] == host));
    let stats = peers[0].stats();
    assert!(stats["active"] == false && stats["forwarder"] == true, "{stats}");
    take_turns(&mut peers);

    // A server behind NAT is unreachable, so this model is transferred through the session.
    users[3].write_model("skull.stl", [0.0; 3], 160.0);
    peers[3].tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    for peer in peers.iter_mut() {
        peer.await_live(&["skull"]);
    }

    peers.remove(0);
    for peer in peers.iter_mut() {
        peer.expect(json!({ "state": "left", "peer": host }));
    }
    take_turns(&mut peers);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_host_behind_a_port_forward_is_joined_from_behind_another_nat() {
    let lan = Lan::of(2, "forward");
    let [ours, theirs] =
        [0, 1].map(|nth| HomeNetwork::behind(&lan, nth, &format!("forward{nth}")).with_nat());
    let inside = format!("{}.2", ours.subnet);
    ours.router.shell(&format!(
        "nft 'add rule ip nat in iifname cable meta l4proto {{ tcp, udp }} th dport 4000 dnat to {inside}'"
    ));
    let surgeon = ours.user();
    let neighbour = ours.user();
    let colleague = theirs.user();
    let outside = Lan::address(0);
    let (host, link) = surgeon.host_jaw(&["--port", "4000", "--advertise", &outside, "--public"]);
    assert!(link.starts_with(&format!("http://{outside}:4000/")), "{link}");

    let mut near = neighbour.start(&["open", "jaw", "--lan", "--untrusted", "once"]);
    near.expect(json!({ "event": "joined" }));
    let mut peers = [host, near, colleague.join(&link)];
    await_paths(&mut peers, &["multicast+tree", "multicast", "tree"]);
    take_turns(&mut peers);
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn a_session_runs_on_a_network_that_has_only_ipv6() {
    let lan = Lan::of(3, "six");
    let users = [0, 1, 2].map(|nth| lan.user(nth));
    for (nth, user) in (1..).zip(&users) {
        user.shell(&format!(
            "ip -4 address flush dev cable; ip address add fd77::{nth}/64 dev cable nodad"
        ));
    }
    for (transport, path) in [("auto", "tree"), ("cbt", "tree"), ("mesh", "mesh")] {
        let (host, link) = users[0].host_jaw(&["--lan", "--transport", transport]);
        assert!(link.starts_with("http://[fd77::1]:"), "{link}");
        let mut peers = [host, users[1].join(&link), users[2].join(&link)];
        await_paths(&mut peers, &[path; 3]);
        take_turns(&mut peers);
    }
    // The first user would also be told of earlier work on the jaw.
    users[1].write_model("jaw.stl", [0.0; 3], 80.0);
    users[1]
        .run(&["host", "jaw.stl", "--lan", "--headless", "--transport", "multicast"])
        .failed_saying(&["IPv4", "--transport"]);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn when_multicast_stops_the_session_goes_on_and_doctor_says_so() {
    let lan = Lan::of(2, "wifi");
    let users = [0, 1].map(|nth| lan.user(nth));
    let doctor = |check: &str| {
        let report = users[1].succeed(&["doctor", "--lan"]);
        report.lines().find(|line| line.contains(check)).unwrap().to_owned()
    };
    assert!(doctor("interface").ends_with("10.77.0.2 (cable)"));
    assert!(doctor("multicast").starts_with("ok"));
    let (host, link) = users[0].host_jaw(&["--lan"]);
    let mut peers = [host, users[1].join(&link)];
    take_turns(&mut peers);
    await_paths(&mut peers, &["multicast"; 2]);

    users[1].shell(
        "nft 'add table ip test; add chain ip test in { type filter hook input priority 0; }
        add rule ip test in ip daddr 224.0.0.0/4 drop'",
    );
    take_turns(&mut peers);
    await_paths(&mut peers, &["tree"; 2]);
    assert!(doctor("multicast").contains("does not work on 10.77.0.2"));
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn guests_on_wifi_that_isolates_its_clients_see_each_other() {
    let lan = Lan::of(3, "isolated");
    for port in ["port1", "port2"] {
        lan.switch().shell(&format!("bridge link set dev {port} isolated on"));
    }
    let users = [0, 1, 2].map(|nth| lan.user(nth));
    let (host, link) = users[0].host_jaw(&["--lan"]);
    take_turns(&mut [host, users[1].join(&link), users[2].join(&link)]);
}

#[test]
fn a_link_brings_a_third_partys_transport_along() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let bundle = madake_registry::Bundle::open(&prebuilt("madake_mesh"), None).unwrap();
    let library = bundle.signed().manifest().libraries[0].clone();
    let code = bundle.read(&library.file).unwrap();
    surgeon.make_module("pigeon", "offers = ['transport/1']\nneeds = ['udp/1']", library, &code);
    let (host, link) = surgeon.host_jaw(&["--transport", "pigeon.bar"]);

    colleague.run(&["open", &link, "--headless"]).failed_saying(&["ignored"]);
    let mut peers = [host, colleague.join(&link)];
    let modules = peers[1].tell(json!({ "do": "modules" })).to_string();
    assert!(modules.contains("test/pigeon") && !modules.contains("madake/auto"), "{modules}");
    take_turns(&mut peers);
}

#[test]
fn a_mistaken_transport_or_setting_is_explained() {
    let user = User::new();
    let (_host, link) = user.host_jaw(&["--with", "cbt"]);
    user.make_probe("mute", "");
    let host = |options: &[&str]| user.run(&[&["host", "jaw.stl", "--headless"], options].concat());
    host(&["--transport", "tree"]).failed_saying(&["auto, cbt, mesh, multicast"]);
    host(&["--transport", "mute.bar"]).failed_saying(&["test/mute", "transport/1"]);
    host(&["--set", "cbt.children=0"]).failed_saying(&["cbt.children"]);
    user.run(&["open", &link.replace("=cbt", "=warp"), "--headless"])
        .failed_saying(&["warp", "upgrade Madake"]);

    let mut astray = user.start(&["open", &link.replace("=cbt", "=mesh")]);
    astray.await_words("transport differs from yours");
    astray.await_words("nobody has answered at 127.0.0.1:");
    astray.quit();
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn two_sites_behind_nat_with_udp_blocked_meet_through_a_relay() {
    let lan = Lan::of(3, "relayed");
    let sites =
        [0, 1].map(|nth| HomeNetwork::behind(&lan, nth, &format!("relayed{nth}")).with_nat());
    for site in &sites {
        site.router.shell(
            "nft 'add chain ip nat through { type filter hook forward priority 0; }
            add rule ip nat through meta l4proto udp drop'",
        );
    }
    let operator = lan.user(2);
    let relay = format!("tcp/{}:7447", Lan::address(2));
    let _relay = operator.start_relay(&relay, &[]);
    let [surgeon, colleague] = sites.each_ref().map(HomeNetwork::user);
    // Its bundle comes in several pieces.
    surgeon.write_large_model("jaw.stl", 200);
    let setting = format!("zenoh.relays={relay}");
    let (host, link) = surgeon.host(&[
        "jaw.stl",
        "--untrusted",
        "once",
        "--transport",
        "zenoh",
        "--set",
        &setting,
    ]);
    let mut peers = [host, colleague.join(&link)];
    await_paths(&mut peers, &["relay", "relay"]);
    take_turns(&mut peers);

    colleague.write_model("skull.stl", [0.0; 3], 160.0);
    peers[1].tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    peers[0].await_live(&["skull"]);
}
