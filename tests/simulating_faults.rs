//! Short runs of the lab's simulated experiments on faults, repair of lost packets and tree
//! building.

use crate::support::{User, on_every_udp_transport};
use serde_json::json;

on_every_udp_transport!(survivors_agree_after_loss_partitions_crashes_and_contested_grabs);
fn survivors_agree_after_loss_partitions_crashes_and_contested_grabs(transport: &str) {
    let report = User::new().simulate(&[
        "faults",
        "--runs",
        "56",
        "--peers",
        "10",
        "--transport",
        transport,
    ]);
    assert_eq!(report["failures"], json!([]));
    for kind in [
        "crashes",
        "partitions",
        "contested grabs",
        "removals",
        "shutdowns",
        "resumptions",
        "undos",
        "gaps covered by snapshots",
        "numbered messages checked",
    ] {
        assert!(report["totals"][kind].as_u64() > Some(10), "too few {kind}: {report}");
    }
}

#[test]
fn a_seed_replays_its_run_datagram_for_datagram() {
    let trace = |seed| {
        User::new().simulate(&["faults", "--runs", "1", "--peers", "6", "--seed", seed])["trace"]
            .clone()
    };
    assert_eq!(trace("7"), trace("7"));
    assert_ne!(trace("7"), trace("8"));
}

#[test]
fn one_request_in_a_crowd_repairs_a_packet_for_all() {
    let report = User::new().simulate(&["repair", "--receivers", "100", "--trials", "20"]);
    // The report gives simulated seconds.
    assert!(report["seconds"]["worst"].as_f64().unwrap() < 1.0, "{report}");
    assert!((1.0..10.0).contains(&report["requests"]["mean"].as_f64().unwrap()), "{report}");
}

#[test]
fn a_thousand_peers_find_short_paths_to_the_core() {
    let user = User::new();
    let report = user.simulate(&["tree", "--peers", "1000", "--layouts", "tree"]);
    let tree = &report["cases"][0];
    assert_eq!(tree["unplaced"], 0, "{tree}");
    assert!(tree["busiest"].as_f64().unwrap() <= 9.0, "8 children and a parent: {tree}");
    assert!(tree["stretch"].as_f64().unwrap() <= 1.2, "{tree}");
    assert_eq!(user.read_text("tree/tree.svg").matches("<polyline").count(), 999);
}

#[test]
fn the_lab_counts_what_each_layout_must_send() {
    let report = User::new().simulate(&["tree", "--peers", "20"]);
    let of_each = |field| {
        Vec::from_iter(report["cases"].as_array().unwrap().iter().map(|case| case[field].clone()))
    };
    assert_eq!(of_each("layout"), ["multicast", "mesh", "star", "tree"]);
    assert_eq!(of_each("packets"), [1.0, 19.0, 19.0, 19.0]);
    // A hub sends its own message to all 19 peers, and forwards another peer's to 18.
    assert_eq!(of_each("busiest")[..3], [1.0, 19.0, 18.05]);
}
