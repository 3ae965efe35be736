//! Network diagnostics (`madake doctor`, interface choice and UDP counters) on a machine with a
//! VPN, a firewall or too much traffic.

use crate::support::platform;
use crate::support::{User, eventually, systems::Lan};
use serde_json::json;
use std::net::UdpSocket;

const UDP: &str = "madake/udp";

fn doctor_on(check: &str, user: &User, options: &[&str]) -> String {
    let report = user.report(&[&["doctor"], options].concat());
    let found = report["checks"].as_array().unwrap().iter().find(|entry| entry["check"] == check);
    found.unwrap_or_else(|| panic!("no {check} in {report}"))["text"].as_str().unwrap().into()
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn lan_passes_over_vpns_and_local_bridges_whatever_they_are_called() {
    let lan = Lan::of(1, "vpn");
    let user = lan.user(0);
    user.shell(
        "ip link set cable down; ip link set cable name tunisia up
        ip link add podman0 type bridge; ip link add port master podman0 type veth peer name guest
        ip address add 10.88.0.1/24 dev podman0
        for link in podman0 port guest; do ip link set $link up; done",
    );
    for (name, mode) in [("cscotun0", "tun"), ("eth1", "tap")] {
        user.shell(&format!(
            "ip tuntap add {name} mode {mode}; ip address add 10.99.0.2/24 dev {name}
            ip link set {name} up; ip route add default dev {name}"
        ));
        let (_host, link) = user.host_jaw(&["--lan"]);
        assert!(link.starts_with(&format!("http://{}:", Lan::address(0))), "{name}: {link}");
        user.shell(&format!("ip link delete {name}"));
    }
}

#[test]
#[ignore = "needs root and iproute2, for network namespaces"]
fn behind_a_vpn_lan_takes_the_network_that_has_a_router() {
    let lan = Lan::of(1, "router");
    let user = lan.user(0);
    user.shell(
        "ip link add ward type veth peer name router; ip link set ward up; ip link set router up
        ip address add 10.79.0.2/24 dev ward; ip route add default via 10.79.0.1 metric 100
        ip tuntap add nordlynx mode tun; ip address add 10.99.0.2/24 dev nordlynx
        ip link set nordlynx up; ip route add default dev nordlynx",
    );
    let (_host, link) = user.host_jaw(&["--lan"]);
    assert!(link.starts_with("http://10.79.0.2:"), "{link}");
}

#[test]
fn doctor_gives_the_receive_buffer_that_the_system_allows() {
    let limit = std::fs::read_to_string("/proc/sys/net/core/rmem_max").unwrap();
    let granted = limit.trim().parse::<u64>().unwrap().min(4 << 20);
    let text = doctor_on("buffer", &User::new(), &[]);
    assert!(text.contains(&format!(" {granted} bytes")), "{text}");
}

#[test]
fn doctor_says_that_a_policy_forbids_native_code() {
    let user = User::new();
    user.trust(&User::new());
    user.write("policy.toml", "format = 1\nnative = false");
    let text = doctor_on("trust", &user, &[]);
    assert!(text.contains("allows no native code") && !text.contains("for native code"), "{text}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
fn datagrams_that_overflow_the_receive_buffer_are_counted_and_our_own_echoes_are_not() {
    let user = User::new();
    let (mut host, link) = user.host_jaw(&[]);
    let colleague = User::new();
    let mut guest = colleague.join(&link);
    guest.await_live(&["jaw"]);
    for step in 1..=20 {
        host.tell(json!({ "do": "place", "object": "jaw", "position": [step, 0, 0] }));
    }
    guest.await_object("jaw", "position", json!([20.0, 0.0, 0.0]));
    for what in ["dropped", "failed_sends", "failed_joins"] {
        assert_eq!(host.counter(UDP, what), 0, "{what}");
    }

    let address = link.parse::<madake_registry::Link>().unwrap().via.remove(0);
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    host.suspend();
    for _ in 0..400 {
        sender.send_to(&[0; 60_000], &address).unwrap();
    }
    platform::resume(host.process());
    assert!(host.counter(UDP, "dropped") > 0);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn sends_and_joins_that_the_system_refuses_are_counted() {
    let lan = Lan::of(1, "refused");
    let user = lan.user(0);
    user.shell(
        "echo 0 > /proc/sys/net/ipv4/igmp_max_memberships
        nft 'add table ip test; add chain ip test out { type filter hook output priority 0; }
        add rule ip test out meta l4proto udp drop'",
    );
    let (mut host, _) = user.host_jaw(&["--lan"]);
    for what in ["failed_joins", "failed_sends"] {
        eventually(what, || (host.counter(UDP, what) > 0).then_some(()));
    }
}
