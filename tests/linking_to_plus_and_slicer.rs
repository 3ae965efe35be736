//! The OpenIGTLink bridge on real sockets, against mocks of a PLUS server and of 3D Slicer.

use crate::support::openigtlink::{Peer, Received, field, floats};
use crate::support::participant::{Participant, pose};
use crate::support::patients::{JAW, flipped, in_world};
use crate::support::trackers::distance;
use crate::support::{User, WAIT_TIMEOUT, eventually};
use madake_world::Pose;
use serde_json::{Value, json};
use std::net::TcpListener;
use std::time::{Duration, Instant};

const IDENTITY: [f32; 12] = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0];

/// The content of a TRANSFORM message that translates by `millimetres` along X.
fn shifted(millimetres: f32) -> Vec<u8> {
    let mut matrix = IDENTITY;
    matrix[9] = millimetres;
    floats(&matrix)
}

/// The element for one tool in a TDATA message.
fn element(name: &str, millimetres: f32) -> Vec<u8> {
    [field(name, 20), vec![2, 0], shifted(millimetres)].concat()
}

/// Hosts the named models and connects the session to a mock server. The tool `Probe` holds the
/// first model. Writes the model files that the user does not have yet.
fn connect(user: &User, models: &[&str]) -> (Participant, Peer) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let held = models[0];
    user.write(
        "home/settings.toml",
        format!("[openigtlink]\nconnect = '{address}'\n[tracking]\nobjects = '{held}:Probe'"),
    );
    let files = Vec::from_iter(models.iter().map(|name| format!("{name}.stl")));
    let mut arguments = vec!["--with", "openigtlink"];
    for file in &files {
        if !user.path(file).exists() {
            user.write_model(file, [0.0; 3], 80.0);
        }
        arguments.push(file);
    }
    let (mut host, _) = user.host(&arguments);
    host.await_live(models);
    let (stream, _) = server.accept().unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    stream.set_nodelay(true).unwrap();
    (host, Peer(stream))
}

/// The entry for the tool `name` in the reply to `tools`, or null if there is no such tool.
fn tool(host: &mut Participant, name: &str) -> Value {
    let reply = host.tell(json!({ "do": "tools" }));
    let mut tools = reply["tools"].as_array().unwrap().iter();
    tools.find(|tool| tool["name"] == name).cloned().unwrap_or_default()
}

/// Calls `send` repeatedly, as a tracker streams, until the tool is valid at `millimetres` from the
/// origin.
#[track_caller]
fn await_seen(host: &mut Participant, name: &str, millimetres: f64, mut send: impl FnMut()) {
    eventually(&format!("{name} is seen"), || {
        send();
        let tool = Some(tool(host, name)).filter(|tool| tool["status"] == "valid")?;
        ((distance(&tool["position"], [0.0; 3]) - millimetres).abs() < 1e-3).then_some(())
    });
}

#[test]
fn plus_is_greeted_in_version_2_and_asked_for_tracking_data() {
    let user = User::new();
    let (_host, mut plus) = connect(&user, &["jaw"]);
    let greeting = plus.receive();
    assert_eq!((greeting.version, greeting.kind.as_str()), (2, "STATUS"));
    assert_eq!(plus.receive().kind, "STT_TDATA");
}

#[test]
fn a_tool_that_plus_hides_is_never_valid() {
    let user = User::new();
    let (mut host, mut plus) = connect(&user, &["jaw"]);
    let statuses = [("ProbeIndex", "0"), ("ProbeStatus", "MISSING")];
    for (kind, content, metadata) in [
        // PLUS sends the identity for a hidden tool until it has read our STATUS of version 2.
        ("TRANSFORM", floats(&IDENTITY), &[][..]),
        ("POSITION", floats(&[0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]), &[]),
        ("TRANSFORM", shifted(5.0), &[("TransformStatus", "OUT_OF_VIEW")]),
        ("POSITION", floats(&[5.0, 0.0, 0.0]), &[("TransformStatus", "MISSING")]),
        ("TDATA", element("Probe", 5.0), &statuses),
    ] {
        await_seen(&mut host, "Probe", 30.0, || {
            plus.send("TRANSFORM", "Probe", &shifted(30.0), &[])
        });
        // The reference's message is sent last, so the probe's message has been read once the
        // reference has moved.
        await_seen(&mut host, "Reference", 1.0, || {
            plus.send("TRANSFORM", "Reference", &shifted(1.0), &[])
        });
        await_seen(&mut host, "Reference", 2.0, || {
            plus.send(kind, "Probe", &content, metadata);
            plus.send("TRANSFORM", "Reference", &shifted(2.0), &[]);
        });
        assert_eq!(tool(&mut host, "Probe")["status"], "missing", "{kind} {metadata:?}");
        host.await_object("jaw", "stale", true);
    }
}

#[test]
fn a_tool_that_plus_stops_sending_is_stale_well_within_half_a_second() {
    let user = User::new();
    let (mut host, mut plus) = connect(&user, &["jaw"]);
    // A busy machine may make any single attempt too slow, so the measurement is retried.
    eventually("it is stale soon enough", || {
        for _ in 0..20 {
            std::thread::sleep(Duration::from_millis(15));
            plus.send("TRANSFORM", "Probe", &shifted(30.0), &[]);
        }
        let hidden = Instant::now();
        let jaw = host.object("jaw");
        if jaw["held"] != true || jaw["stale"] != false {
            return None;
        }
        host.await_object("jaw", "stale", true);
        (hidden.elapsed() < Duration::from_millis(300)).then_some(())
    });
}

#[test]
fn tools_come_with_their_whole_names_from_every_kind_of_message() {
    let user = User::new();
    let (mut host, mut plus) = connect(&user, &["jaw"]);
    let long = "StylusTipToReferenceLeft";
    await_seen(&mut host, long, 10.0, || {
        plus.send("TRANSFORM", long, &shifted(10.0), &[("IGTL_DEVICE_NAME", long)]);
    });
    await_seen(&mut host, "Needle", 5.0, || {
        plus.send("POSITION", "Needle", &floats(&[3.0, 4.0, 0.0, 0.0, 0.6, 0.0, 0.8]), &[]);
    });
    await_seen(&mut host, "Drill", 7.0, || {
        plus.send("TDATA", "Tracker", &[element("Saw", 6.0), element("Drill", 7.0)].concat(), &[]);
    });
    let pair = ["CatheterTipToReference1", "CatheterTipToReference2"];
    let content = [element(pair[0], 8.0), element(pair[1], 9.0)].concat();
    let metadata = [("CatheterTipToReference1Index", "0"), ("CatheterTipToReference2Index", "1")];
    for (name, millimetres) in pair.into_iter().zip([8.0, 9.0]) {
        await_seen(&mut host, name, millimetres, || {
            plus.send("TDATA", "Tracker", &content, &metadata)
        });
    }
}

#[test]
fn segments_whose_names_begin_alike_reach_slicer_apart() {
    let user = User::new();
    let names = ["Segmentation_Segment_1", "Segmentation_Segment_2"];
    let (_host, mut slicer) = connect(&user, &[names[0], names[1], "jaw"]);
    let transforms =
        std::iter::repeat_with(|| slicer.receive()).filter(|message| message.kind == "TRANSFORM");
    let transforms = Vec::from_iter(transforms.take(3));
    let [first, second] = names.map(|name| {
        let metadata = format!("IGTL_DEVICE_NAME{name}");
        let found =
            transforms.iter().find(|transform| transform.body.ends_with(metadata.as_bytes()));
        found.unwrap_or_else(|| panic!("no transform has the name {name}"))
    });
    assert!(first.version == 2 && first.name != second.name);
    assert!(transforms.iter().any(|transform| transform.version == 1 && transform.name == "jaw"));
}

/// Where Slicer shows `point` under `transform`. The point and the result are in LPS millimetres.
fn as_slicer_shows(transform: &Received, point: [f64; 3]) -> [f64; 3] {
    let numbers = transform.body.as_chunks().0.iter().map(|bytes| f32::from_be_bytes(*bytes));
    let columns = Vec::from_iter(numbers.map(f64::from));
    let [r, a, s] = flipped(point);
    flipped([0, 1, 2].map(|row| {
        columns[row] * r + columns[3 + row] * a + columns[6 + row] * s + columns[9 + row]
    }))
}

#[test]
fn slicer_puts_each_vertex_where_madake_shows_it() {
    for space in ["LPS", "RAS", ""] {
        let user = User::new();
        user.write_jaw("jaw.stl", space);
        let (mut host, mut slicer) = connect(&user, &["jaw"]);
        let middle = pose(&host.object("jaw")).position;
        // If neither this file nor another in the session states its space, the file's axes are the
        // world's.
        let at_rest = |corner: [f64; 3]| {
            if space.is_empty() { corner.map(|mm| mm / 1e3) } else { in_world(corner) }
        };
        let quarter_turn = Pose::at(middle).turned([0.0, std::f64::consts::FRAC_PI_2, 0.0]);
        for (place, scale) in [
            (Pose::at(middle), 1.0),
            (quarter_turn, 1.0),
            (Pose::at([0.1, 0.2, -0.3]).turned([1.0, 0.5, -0.2]), 2.0),
        ] {
            host.tell(json!({ "do": "place", "object": "jaw", "position": place.position, "rotation": place.rotation }));
            host.tell(json!({ "do": "scale", "object": "jaw", "scale": scale }));
            let is_right = |transform: &Received, corner: [f64; 3]| {
                let on_body =
                    Pose::at(middle).inverse().place(at_rest(corner)).map(|metres| metres * scale);
                distance(&json!(in_world(as_slicer_shows(transform, corner))), place.place(on_body))
                    < 0.01
            };
            let mut transforms = std::iter::repeat_with(|| slicer.receive());
            assert!(transforms.any(|message| message.kind == "TRANSFORM"
                && message.name == "jaw"
                && JAW.iter().all(|corner| is_right(&message, *corner))));
        }
    }
}

#[test]
fn a_tool_is_in_patient_space_and_keeps_the_tip_that_the_first_release_found() {
    let user = User::new();
    user.write(
        "home/calibrations.toml",
        "format = 1\n[tips.Probe]\nposition = [0.0, 0.1, 0.0]\nresidual = 0.0",
    );
    let (mut host, mut plus) = connect(&user, &["jaw"]);
    // The tool is 30 mm to the patient's right, and its tip is 100 mm anterior to the tool.
    await_seen(&mut host, "Probe", 30.0, || plus.send("TRANSFORM", "Probe", &shifted(30.0), &[]));
    eventually("the jaw is at the tip", || {
        (distance(&host.object("jaw")["position"], [-0.03, 0.0, 0.1]) < 0.01).then_some(())
    });
    assert!(pose(&host.object("jaw")).angle_to(Pose::default()) < 1e-6, "it stands upright");
}
