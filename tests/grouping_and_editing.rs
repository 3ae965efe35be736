//! Several objects move as one, and marks are edited, drawn and exchanged with 3D Slicer.

use crate::support::control_stream::ControlStream;
use crate::support::patients::{JAW, flipped, in_world};
use crate::support::{User, participant::Participant};
use madake_world::Pose;
use serde_json::{Value, json};

/// Hosts two tetrahedra, whose centres are at 40 and 140 mm along X, and at 40 mm along Y and Z.
fn host_head(user: &User) -> (Participant, String) {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.write_model("skull.stl", [100.0, 0.0, 0.0], 80.0);
    let (mut host, link) = user.host(&["jaw.stl", "skull.stl"]);
    host.await_live(&["jaw", "skull"]);
    (host, link)
}

#[track_caller]
fn await_heights(session: &mut ControlStream, jaw: f64, skull: f64) {
    session.await_position("jaw", [0.04, jaw, 0.04]);
    session.await_position("skull", [0.14, skull, 0.04]);
}

fn raise(object: &str) -> Value {
    json!({ "do": "move", "object": object, "by": [0, 0.01, 0] })
}

#[track_caller]
fn assert_near(point: &Value, expected: [f64; 3]) {
    let point = Pose::at(serde_json::from_value(point.clone()).unwrap());
    assert!(point.distance_to(Pose::at(expected)) < 1e-6, "{point:?} is not {expected:?}");
}

#[test]
fn a_group_moves_as_one_for_everyone_in_one_step_and_lasts() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = host_head(&surgeon);
    let mut guest = colleague.join(&link);
    host.tell(json!({ "do": "group", "objects": ["jaw", "skull"], "name": "head" }));
    host.tell(json!({ "do": "move", "object": "head", "degrees": 180, "axis": [0, 0, 1] }));
    guest.await_position("jaw", [0.14, 0.04, 0.04]);
    guest.await_position("skull", [0.04, 0.04, 0.04]);
    assert_eq!(host.tell(json!({ "do": "undo" }))["text"], "Undid moving head");
    await_heights(&mut guest, 0.04, 0.04);

    assert_eq!(guest.object("skull")["group"], "head");
    guest.tell(json!({ "do": "grab", "object": "skull" }));
    host.await_object("jaw", "held", true);
    assert!(host.error_of(raise("skull")).contains("holding jaw"));
    guest.tell(raise("skull"));
    guest.tell(raise("skull"));
    guest.tell(json!({ "do": "release", "object": "skull" }));
    host.await_object("jaw", "held", false);
    await_heights(&mut host, 0.06, 0.06);
    guest.tell(json!({ "do": "undo" }));
    await_heights(&mut host, 0.04, 0.04);
    guest.tell(json!({ "do": "redo" }));
    await_heights(&mut host, 0.06, 0.06);

    host.tell(json!({ "do": "lock", "object": "jaw" }));
    assert!(host.error_of(raise("skull")).contains("jaw is locked"));
    host.tell(json!({ "do": "lock", "object": "head", "locked": false }));
    let spin = json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 9 });
    assert!(host.error_of(spin).contains("ungroup it first"));
    await_heights(&mut host, 0.06, 0.06);

    host.tell(json!({ "do": "save", "path": "plan.bar" }));
    let (mut reopened, _) = surgeon.host(&["plan.bar"]);
    await_heights(&mut reopened, 0.06, 0.06);
    reopened.tell(json!({ "do": "reset", "object": "head" }));
    await_heights(&mut reopened, 0.04, 0.04);
    reopened.tell(json!({ "do": "ungroup", "object": "head" }));
    reopened.tell(raise("jaw"));
    await_heights(&mut reopened, 0.05, 0.04);
    reopened.tell(json!({ "do": "undo" }));
    assert_eq!(reopened.tell(json!({ "do": "undo" }))["text"], "Undid ungrouping head");
    reopened.tell(raise("jaw"));
    await_heights(&mut reopened, 0.05, 0.05);
}

#[test]
fn a_group_outlasts_a_members_removal_and_everyone_is_told_who_removed_it() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = host_head(&surgeon);
    let mut guest = colleague.start(&["open", &link, "--untrusted", "once", "--name", "Guest"]);
    for (objects, name, cause) in
        [(json!(["jaw"]), "head", "2 to"), (json!(["jaw", "skull"]), "jaw", "already")]
    {
        assert!(
            host.error_of(json!({ "do": "group", "objects": objects, "name": name }))
                .contains(cause)
        );
    }
    host.tell(json!({ "do": "group", "objects": ["jaw", "skull"], "name": "head" }));
    guest.await_object("skull", "group", "head");
    guest.tell(json!({ "do": "remove", "object": "skull" }));
    host.await_words("Guest has removed skull");
    host.tell(raise("head"));
    guest.tell(json!({ "do": "undo" }));
    await_heights(&mut host, 0.05, 0.04);
    host.await_object("skull", "group", "head");
    host.tell(raise("head"));
    await_heights(&mut guest, 0.06, 0.05);
}

#[test]
fn a_mark_is_renamed_and_moved_to_another_object_and_each_edit_is_one_step() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = host_head(&surgeon);
    let mut guest = colleague.join(&link);
    host.mark("width", json!({ "kind": "ruler", "at": { "object": "jaw" }, "to": { "object": "jaw", "position": [0.02, 0, 0] } }));
    guest.await_live(&["width"]);
    guest.tell(
        json!({ "do": "edit", "object": "width", "name": "gap", "config": { "text": "the gap" } }),
    );
    guest.await_live(&["gap"]);
    guest.tell(json!({ "do": "edit", "object": "gap", "config": { "to": { "object": "skull" } } }));
    host.await_reading("gap", "metres", 0.1);
    assert_eq!(host.measurement("gap")["text"], "the gap");
    assert!(host.object("width").is_null());

    guest.await_live(&["gap"]);
    for (object, config, cause) in
        [("gap", json!({ "to": {} }), "both on objects"), ("jaw", json!({}), "only a mark")]
    {
        assert!(
            guest
                .error_of(json!({ "do": "edit", "object": object, "config": config }))
                .contains(cause)
        );
    }
    guest.tell(json!({ "do": "undo" }));
    host.await_reading("gap", "metres", 0.02);
    assert_eq!(guest.tell(json!({ "do": "undo" }))["text"], "Undid editing width");
    host.await_reading("width", "metres", 0.02);
    guest.tell(json!({ "do": "redo" }));
    guest.tell(json!({ "do": "redo" }));
    host.await_reading("gap", "metres", 0.1);
    assert_eq!(host.names(), ["gap", "jaw", "skull"]);
}

#[test]
fn a_new_colour_leaves_a_mark_where_it_was_moved_and_a_stale_edit_is_not_undone() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    host.mark("canal", json!({ "kind": "pin", "at": { "object": "jaw" } }));
    host.tell(json!({ "do": "place", "object": "canal", "position": [0.01, 0, 0] }));
    let moved = host.measurement("canal")["points"][0].clone();
    host.tell(json!({ "do": "edit", "object": "canal", "name": "nerve", "config": { "colour": [0, 1, 0, 1] } }));
    guest.await_live(&["nerve"]);
    assert_near(&guest.measurement("nerve")["points"][0], serde_json::from_value(moved).unwrap());

    guest.tell(json!({ "do": "remove", "object": "nerve" }));
    host.await_names(&["jaw"]);
    assert!(host.error_of(json!({ "do": "undo" })).contains("removed since"));
    assert_eq!(host.names(), ["jaw"]);
}

#[test]
fn a_thousand_imported_points_are_one_step() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    host.await_live(&["jaw"]);
    host.tell(raise("jaw"));
    let points = Vec::from_iter((0..1000).map(|x| json!({ "position": [x, 0, 0] })));
    user.write(
        "F.mrk.json",
        json!({ "markups": [{ "type": "Fiducial", "controlPoints": points }] }).to_string(),
    );
    assert_eq!(host.tell(json!({ "do": "import", "path": "F.mrk.json" }))["added"], 1000);
    host.tell(json!({ "do": "undo" }));
    assert_eq!(host.tell(json!({ "do": "undo" }))["text"], "Undid moving jaw");
}

#[test]
fn a_drawing_has_a_length_and_is_divided_by_a_split() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    host.await_live(&["jaw"]);
    let points = [0.0, 0.01, 0.03, 0.06].map(|x| [x, 0.0, 0.0]);
    host.mark("line", json!({ "kind": "drawing", "at": { "object": "jaw", "position": [-0.04, -0.04, -0.04] }, "points": points }));
    host.await_reading("line", "metres", 0.06);
    host.tell(
        json!({ "do": "split", "object": "jaw", "position": [0.02, 0, 0], "normal": [1, 0, 0] }),
    );
    host.tell(raise("jaw-2"));
    host.await_reading("line", "metres", 0.02);
    host.await_reading("line-2", "metres", 0.04);
    assert_near(&host.measurement("line")["points"][1], [0.01, 0.0, 0.0]);
    assert_near(&host.measurement("line-2")["points"][2], [0.06, 0.01, 0.0]);
}

#[test]
fn slicers_markups_land_on_their_models_and_come_back_as_they_went_out() {
    let user = User::new();
    user.write_jaw("jaw.stl", "LPS");
    let (mut host, _) = user.host(&["jaw.stl"]);
    host.await_live(&["jaw"]);
    let far = [500.0, 0.0, 0.0];
    let points = |points: &[[f64; 3]]| {
        Value::from_iter(points.iter().map(|point| json!({ "label": "Me", "position": point })))
    };
    let markups = json!({ "markups": [
        { "type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points(&[flipped(JAW[0]), flipped(far)]) },
        { "type": "Fiducial", "controlPoints": [{ "position": "", "positionStatus": "undefined" }] },
        { "type": "Line", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points(&JAW[..2]) },
        { "type": "Angle", "controlPoints": points(&JAW[..3]) },
        { "type": "Curve", "controlPoints": points(&JAW) },
        { "type": "ROI" },
    ] });
    user.write("F.mrk.json", format!("\u{feff}{markups:#}"));
    assert_eq!(host.tell(json!({ "do": "import", "path": "F.mrk.json" }))["added"], 5);
    host.await_words("left out: ROI");
    host.tell(raise("jaw"));
    let check = |host: &mut Participant| {
        host.await_live(&["pin", "pin-2", "ruler", "angle", "drawing"]);
        assert_eq!(host.measurement("pin")["text"], "Me");
        assert_near(&host.measurement("pin-2")["points"][0], in_world(far));
        for (name, count) in [("pin", 1), ("ruler", 2), ("angle", 3), ("drawing", 4)] {
            for (nth, [l, p, s]) in JAW.into_iter().enumerate().take(count) {
                assert_near(&host.measurement(name)["points"][nth], in_world([l, p, s + 10.0]));
            }
        }
    };
    check(&mut host);

    host.tell(json!({ "do": "export", "path": "out.mrk.json" }));
    host.tell(json!({ "do": "undo" }));
    host.tell(json!({ "do": "undo" }));
    host.await_names(&["jaw"]);
    host.tell(raise("jaw"));
    host.tell(json!({ "do": "import", "path": "out.mrk.json" }));
    check(&mut host);
    assert!(
        host.error_of(json!({ "do": "import", "path": "jaw.stl" })).contains("no markups file")
    );
}
