//! A quick share of the lab's experiments.

use crate::support::User;
use serde_json::json;

#[test]
fn survivors_agree_after_loss_partitions_crashes_and_contested_grabs() {
    let report = User::new().report(&["lab", "faults", "--runs", "24", "--peers", "10"]);
    assert_eq!(report["failures"], json!([]));
    for kind in [
        "crashes",
        "partitions",
        "contested grabs",
        "removals",
        "gaps covered by snapshots",
        "numbered messages checked",
    ] {
        assert!(report["totals"][kind].as_u64() > Some(10), "too few {kind}: {report}");
    }
}

#[test]
fn a_seed_replays_its_run_datagram_for_datagram() {
    let trace = |seed| {
        User::new().report(&["lab", "faults", "--runs", "1", "--peers", "6", "--seed", seed])["trace"].clone()
    };
    assert_eq!(trace("7"), trace("7"));
    assert_ne!(trace("7"), trace("8"));
}

#[test]
fn one_request_in_a_crowd_repairs_a_packet_for_all() {
    let report = User::new().report(&["lab", "repair", "--receivers", "100", "--trials", "20"]);
    // These are simulated seconds.
    assert!(report["seconds"]["worst"].as_f64().unwrap() < 1.0, "{report}");
    assert!((1.0..10.0).contains(&report["requests"]["mean"].as_f64().unwrap()), "{report}");
}
