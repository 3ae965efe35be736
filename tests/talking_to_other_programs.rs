//! Interoperability of the Polaris emulator with scikit-surgerynditracker, and of the OpenIGTLink
//! bridge with pyigtl.

use crate::support::participant::pose;
use crate::support::trackers::{PTY, TCP, distance};
use crate::support::{data, eventually, systems::Lan};
use madake_world::Pose;
use serde_json::{Value, json};

/// The greatest distance, in millimetres, between where `matrix` and `pose` put three test points.
fn disagreement(matrix: &Value, pose: Pose) -> f64 {
    let rows: [[f64; 4]; 4] = serde_json::from_value(matrix.clone()).unwrap();
    let at = |point: [f64; 3]| {
        let theirs =
            rows.map(|row| (0..3).map(|axis| row[axis] * point[axis]).sum::<f64>() + row[3] / 1e3);
        distance(&json!(theirs[..3]), pose.place(point))
    };
    [[0.1, 0.0, 0.0], [0.0, 0.1, 0.0], [0.0, 0.0, 0.1]].map(at).into_iter().fold(0.0, f64::max)
}

#[test]
#[ignore = "needs root, ping, MADAKE_TEST_DATA and MADAKE_TEST_PYTHON"]
fn scikit_surgery_gets_the_emulators_poses() {
    let lan = Lan::of(1, "ndi");
    let user = lan.user(0);
    let roms = ["8700339", "8700340"].map(|name| data(&format!("polaris/{name}.rom")));
    for line in [&TCP[..], &PTY] {
        let mut emulator = user.emulate(line, &["--verbose"]);
        let mut client = user.python("ndi_track.py", &[&emulator.device, &roms[0], &roms[1]]);
        let poses = client.last_lines();
        assert_eq!(poses.len(), 60, "{}", client.said());
        for theirs in poses {
            let served = emulator
                .process
                .expect(json!({ "tool": theirs["tool"], "frame": theirs["frame"] }));
            assert!(disagreement(&theirs["matrix"], pose(&served)) < 0.001, "{theirs} {served}");
        }
    }
}

fn exchange_transforms(role: &str, setting: &str) {
    let lan = Lan::of(1, role);
    let user = lan.user(0);
    user.write_model("jaw.stl", [100.0, 0.0, 0.0], 80.0);
    user.write_model("tool.stl", [0.0; 3], 10.0);
    user.write(
        "home/settings.toml",
        format!(
            "[openigtlink]\n{setting}\nras = false\ntimeout = '0s'\n[tracking]\nobjects = 'tool:ProbeToTracker'"
        ),
    );
    let (_host, link) = user.host(&["jaw.stl", "tool.stl", "--with", "openigtlink"]);
    let mut guest = user.join(&link);
    let mut peer = user.python("igtl_peer.py", &[role, "18944"]);
    guest.await_live(&["jaw", "tool"]);

    // A transform maps a model's file coordinates to the world, so it starts as the identity.
    let mut await_transform = |wanted: Pose| {
        eventually("the transform comes", || {
            (disagreement(&peer.tell(json!({ "do": "receive", "name": "jaw" }))["matrix"], wanted)
                < 0.001)
                .then_some(())
        })
    };
    await_transform(Pose::default());
    let first = pose(&guest.object("jaw"));
    let moved = Pose::at([0.1, 0.2, 0.3]).turned([1.0, 0.5, -0.2]);
    guest.tell(json!({ "do": "place", "object": "jaw", "position": moved.position, "rotation": moved.rotation }));
    await_transform(moved.then(first.inverse()));

    let matrix = json!([[0, 0, 1, 10], [1, 0, 0, -20], [0, 1, 0, 30], [0, 0, 0, 1]]);
    let send = |status: &str| json!({ "do": "send", "name": "ProbeToTracker", "matrix": matrix, "status": status });
    peer.tell(json!({ "do": "send", "name": "ProbeToTracker", "matrix": matrix }));
    eventually("the tool has moved", || {
        (disagreement(&matrix, pose(&guest.object("tool"))) < 0.001).then_some(())
    });
    for (status, is_stale) in [("MISSING", true), ("OK", false)] {
        peer.tell(send(status));
        guest.await_object("tool", "stale", is_stale);
    }
    drop(peer);
    guest.await_object("tool", "stale", true);
    user.python("igtl_peer.py", &[role, "18944"]).tell(json!({ "do": "receive", "name": "tool" }));
}

#[test]
#[ignore = "needs root and MADAKE_TEST_PYTHON"]
fn a_transform_has_the_unit_of_its_models_file() {
    let lan = Lan::of(1, "unit");
    let user = lan.user(0);
    user.write_model("jaw.stl", [0.0; 3], 8.0);
    let _host = user.host(&["jaw.stl", "--units", "cm", "--with", "openigtlink"]);
    let mut peer = user.python("igtl_peer.py", &["client", "18944"]);
    let reply = peer.tell(json!({ "do": "receive", "name": "jaw" }));
    assert!((reply["matrix"][0][0].as_f64().unwrap() - 10.0).abs() < 1e-6, "{reply}");
}

#[test]
#[ignore = "needs root and MADAKE_TEST_PYTHON"]
fn pyigtl_reads_a_long_name() {
    let lan = Lan::of(1, "long");
    let user = lan.user(0);
    user.write_model("Segmentation_Segment_1.stl", [0.0; 3], 80.0);
    let _host = user.host(&["Segmentation_Segment_1.stl", "--with", "openigtlink"]);
    let mut peer = user.python("igtl_peer.py", &["client", "18944"]);
    assert_eq!(peer.tell(json!({ "do": "long_name" }))["name"], "Segmentation_Segment_1");
}

#[test]
#[ignore = "needs root and MADAKE_TEST_PYTHON"]
fn pyigtl_exchanges_transforms_as_a_client() {
    exchange_transforms("client", "");
}

#[test]
#[ignore = "needs root and MADAKE_TEST_PYTHON"]
fn pyigtl_exchanges_transforms_as_a_server() {
    exchange_transforms("server", "connect = '127.0.0.1'");
}
