//! Patient space: files of one patient stand upright in one frame, whether they were saved as LPS
//! or as RAS.

use crate::support::participant::{Participant, pose};
use crate::support::patients::{JAW, in_world};
use crate::support::pictures::{self, find, is_bone};
use crate::support::trackers::distance;
use crate::support::{User, data};
use madake_world::Pose;
use serde_json::json;

/// The centre of the jaw's bounding box, in LPS millimetres.
const MIDDLE: [f64; 3] = [20.0, -120.0, 315.0];
const FILES: [(&str, &str); 7] = [
    ("a.stl", "LPS"),
    ("b.stl", "RAS"),
    ("c.obj", "LPS"),
    ("d.obj", "RAS"),
    ("e.ply", "LPS"),
    ("f.ply", "RAS"),
    ("g.stl", ""),
];

#[track_caller]
fn assert_at(session: &mut Participant, name: &str, position: [f64; 3]) {
    let object = session.await_object(name, "state", "live");
    assert!(distance(&object["position"], position) < 0.01, "{object}");
    assert_eq!(pose(&object).rotation, [0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn a_jaw_saved_as_lps_and_as_ras_is_in_one_place_and_so_is_an_unmarked_one_beside_it() {
    let user = User::new();
    for (name, space) in FILES {
        user.write_jaw(name, space);
        let reported = &user.report(&["models", "info", name])["space"];
        assert_eq!(reported.as_str().unwrap_or_default(), space);
    }
    let (mut host, link) = user.host(&FILES.map(|(name, _)| name));
    host.await_words("g is 80.0 × 50.0 × 60.0 mm, with its file taken to be in mm");
    let mut guest = user.join(&link);
    guest.tell(json!({ "do": "add", "name": "later", "model": "g.stl" }));
    guest.tell(json!({ "do": "save", "path": "case.bar" }));
    for session in [&mut host, &mut user.join("case.bar")] {
        for name in ["a", "b", "c", "d", "e", "f", "g", "later"] {
            assert_at(session, name, in_world(MIDDLE));
        }
    }
}

#[test]
fn up_turns_the_files_that_do_not_name_their_axes() {
    let user = User::new();
    user.write_jaw("plain.stl", "");
    user.write_jaw("marked.stl", "RAS");
    let [x, y, z] = MIDDLE.map(|millimetres| millimetres / 1e3);
    for (up, position) in [("x", [-y, x, z]), ("y", [x, y, z]), ("z", [x, z, -y])] {
        let (mut host, _) = user.host(&["plain.stl", "marked.stl", "--up", up]);
        assert_at(&mut host, "plain", position);
        assert_at(&mut host, "marked", in_world(MIDDLE));
    }
    let (mut host, _) = user.host(&["plain.stl", "--up", "z"]);
    host.tell(json!({ "do": "add", "name": "later", "model": "plain.stl" }));
    assert_at(&mut host, "later", [x, z, -y]);
    assert_at(&mut user.host(&["plain.stl"]).0, "plain", [x, y, z]);
    assert_eq!(user.run(&["host", "plain.stl", "--up", "w"]).code, Some(2));
}

#[test]
fn a_file_from_slicer_fits_an_unmarked_patient_that_is_there_already() {
    let user = User::new();
    user.write_jaw("plain.stl", "");
    user.write_jaw("marked.stl", "RAS");
    let (mut host, _) = user.host(&["plain.stl"]);
    for (name, model) in [("marked", "marked.stl"), ("again", "plain.stl")] {
        host.tell(json!({ "do": "add", "name": name, "model": model }));
    }
    let middle = MIDDLE.map(|millimetres| millimetres / 1e3);
    assert_at(&mut host, "again", middle);
    let marked = pose(&host.object("marked"));
    for corner in JAW {
        let on_body = Pose::at(in_world(MIDDLE)).inverse().place(in_world(corner));
        assert!(
            distance(&json!(marked.place(on_body)), corner.map(|millimetres| millimetres / 1e3))
                < 0.01
        );
    }

    user.write_model("table.stl", [0.0, 800.0, 0.0], 80.0);
    let (mut host, _) = user.host(&["table.stl"]);
    host.tell(json!({ "do": "add", "name": "marked", "model": "marked.stl" }));
    assert_at(&mut host, "marked", in_world(MIDDLE));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn each_saving_of_the_jaw_is_drawn_alike_and_upright() {
    let user = User::new();
    let [x, y, z] = in_world(MIDDLE);
    let mut first = None;
    for (name, space) in &FILES[..6] {
        user.write_jaw(name, space);
        let (mut host, _) = user.host(&[name, "--size", "400x400"]);
        host.tell(json!({ "do": "view", "eye": [x, y, z + 0.4], "target": [x, y, z] }));
        let picture = pictures::take(&user, &mut host);
        let first = first.get_or_insert_with(|| picture.clone());
        let differences = first.iter().zip(picture.iter()).filter(|(a, b)| a.abs_diff(**b) > 8);
        assert!(differences.count() < 30, "{name}");
    }
    // Seen from the front, the superior corner is at the top, and the patient's left corner is on
    // the viewer's right.
    let (_, [_, top, right, _]) = find(&first.unwrap(), is_bone);
    let on_screen = |corner: [f64; 3]| {
        let [across, up, depth] = in_world(corner);
        let width = 0.54 * (z + 0.4 - depth);
        [0.5 + (across - x) / width, 0.5 - (up - y) / width]
    };
    assert!((top - on_screen(JAW[3])[1]).abs() < 0.02, "{top}");
    assert!((right - on_screen(JAW[1])[0]).abs() < 0.02, "{right}");
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn a_nose_saved_as_ras_is_on_the_face_of_a_body_saved_as_lps() {
    let files = ["ordinary/lps_body.stl", "ordinary/ras_nose.stl"].map(data);
    let user = User::new();
    let (mut host, _) = user.host(&[&files[0], &files[1]]);
    assert_at(&mut host, "lps_body", [0.0, 0.0625, 0.0]);
    let [x, y, z] = pose(&host.await_object("ras_nose", "state", "live")).position;
    assert!(x.abs() < 1e-5 && y > 0.09 && (z - 0.019).abs() < 1e-5, "{x} {y} {z}");
}

#[test]
#[ignore = "needs Vulkan"]
fn a_model_turns_about_all_that_is_shown_and_a_stored_one_keeps_its_centre() {
    let user = User::new();
    let extrusion = "Transform { translation 0.5 0 0 scale 0.05 0.05 0.05 children Shape { geometry Extrusion {} } }";
    let world =
        format!("#VRML V2.0 utf8\nShape {{ geometry Box {{ size 0.1 0.1 0.1 }} }} {extrusion}");
    user.write("plan/pair.wrl", world);
    let object =
        "[[objects]]\nname = 'pair'\nmodule = 'madake/rigid'\nconfig = { model = 'pair.wrl' }";
    user.write(
        "plan/madake.toml",
        format!(
            "[module]\nname = 'a/plan'\nversion = '1.0.0'\n[pack]\ninclude = ['pair.wrl']\n{object}"
        ),
    );
    let middles = ["plan/pair.wrl", "plan"].map(|source| {
        let (mut host, _) = user.host(&[source]);
        host.tell(json!({ "do": "screenshot", "path": "shot.png" }));
        [
            host.object("pair")["position"][0].as_f64().unwrap(),
            host.tell(json!({ "do": "view" }))["target"][0].as_f64().unwrap(),
        ]
    });
    // In both, the file's coordinates are the world's. Only the object's origin differs.
    assert_eq!(
        middles.map(|pair| pair.map(|metres| (metres * 100.0).round())),
        [[25.0, 25.0], [0.0, 25.0]]
    );
}
