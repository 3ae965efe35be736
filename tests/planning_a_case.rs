//! A surgeon splits a bone, moves a piece, measures, and exports the plan.

use crate::support::browser::Device;
use crate::support::browser_session::BrowserSession;
use crate::support::control_stream::ControlStream;
use crate::support::participant::pose;
use crate::support::pictures::{SELECTED, find};
use crate::support::{FinishedCommand, User, eventually};
use serde_json::{Value, json};

/// Splits the tetrahedron of [`User::host_jaw`] 20 mm along X.
fn split_jaw(session: &mut ControlStream) -> Value {
    session.tell(
        json!({ "do": "split", "object": "jaw", "position": [0.02, 0, 0], "normal": [1, 0, 0] }),
    )
}

/// A point of the unmoved tetrahedron, whose origin is its centre, from the world's millimetres.
fn spot(millimetres: [f64; 3]) -> Value {
    json!({ "object": "jaw", "position": millimetres.map(|x| x / 1e3 - 0.04) })
}

#[test]
fn marks_follow_their_pieces_and_a_split_is_one_step_that_lasts() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    host.await_live(&["jaw"]);
    host.mark(
        "gap",
        json!({ "kind": "ruler", "at": spot([10.0, 0.0, 0.0]), "to": spot([30.0, 0.0, 0.0]) }),
    );
    let corner = json!({ "kind": "angle", "at": spot([0.0, 30.0, 0.0]), "vertex": spot([0.0; 3]), "to": spot([30.0, 0.0, 0.0]) });
    host.mark("corner", corner);
    guest.await_reading("corner", "degrees", 90.0);

    let reply = split_jaw(&mut host);
    assert_eq!((&reply["pieces"], &reply["closed"]), (&json!(["jaw-1", "jaw-2"]), &json!(true)));
    guest.await_position("jaw-2", [0.05, 0.03, 0.03]);
    host.tell(json!({ "do": "move", "object": "jaw-2", "by": [0, 0.03, 0] }));
    let is_planned = |session: &mut ControlStream| {
        session.await_names(&["corner", "gap", "jaw-1", "jaw-2"]);
        session.await_reading("corner", "degrees", 45.0);
        session.await_reading("gap", "metres", 0.02_f64.hypot(0.03));
    };
    is_planned(&mut guest);

    for round in 0..2 {
        host.tell(json!({ "do": "undo" }));
        assert_eq!(
            host.tell(json!({ "do": "undo" }))["text"],
            "Undid splitting jaw",
            "round {round}"
        );
        guest.await_names(&["corner", "gap", "jaw"]);
        guest.await_reading("gap", "metres", 0.02);
        host.await_live(&["jaw", "gap", "corner"]);
        host.tell(json!({ "do": "redo" }));
        host.await_live(&["jaw-1", "jaw-2", "gap", "corner"]);
        host.tell(json!({ "do": "redo" }));
        is_planned(&mut guest);
    }

    host.tell(json!({ "do": "save", "path": "plan.bar" }));
    drop(guest);
    host.quit();
    is_planned(&mut surgeon.resume(&[]).0);
    let (mut reopened, _) = surgeon.host(&["plan.bar"]);
    is_planned(&mut reopened);
    reopened.tell(json!({ "do": "reset", "object": "jaw-2" }));
    reopened.await_position("jaw-2", [0.05, 0.03, 0.03]);
}

#[test]
fn a_moved_model_is_split_where_it_is_and_undo_respects_a_colleagues_move() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    host.await_live(&["jaw"]);
    host.tell(json!({ "do": "move", "object": "jaw", "degrees": 90, "axis": [0, 0, 1], "pivot": [0, 0, 0], "by": [0, 0, 1] }));
    assert!(host.error_of(json!({ "do": "split", "object": "jaw" })).contains("no cutting plane"));
    let missing =
        json!({ "do": "split", "object": "jaw", "position": [0, 0, 0], "normal": [0, 0, 1] });
    assert!(host.error_of(missing).contains("move the plane"));
    host.mark("cut", json!({ "kind": "cut", "at": { "object": "jaw", "position": [-0.02, 0, 0], "normal": [1, 0, 0] } }));
    host.tell(json!({ "do": "split", "object": "jaw" }));
    guest.await_names(&["jaw-1", "jaw-2"]);
    guest.await_position("jaw-2", [-0.03, 0.05, 1.03]);

    guest.place("jaw-2", 1.0);
    host.await_place("jaw-2", 1.0);
    assert!(host.error_of(json!({ "do": "undo" })).contains("has changed jaw-2 since"));
    guest.tell(json!({ "do": "remove", "object": "jaw-1" }));
    host.await_names(&["jaw-2"]);
    assert!(host.error_of(json!({ "do": "undo" })).contains("has removed or split a part"));
    host.tell(json!({ "do": "undo", "force": true }));
    guest.await_names(&["cut", "jaw"]);
}

#[test]
fn an_open_model_is_split_too_and_that_is_said() {
    let user = User::new();
    user.write_large_model("jaw.stl", 20);
    let (mut host, _) = user.host(&["jaw.stl"]);
    host.await_live(&["jaw"]);
    assert_eq!(split_jaw(&mut host)["closed"], false);
    host.await_words("jaw was not a closed surface");
}

#[test]
fn marks_and_movements_are_exported_in_the_files_coordinates_and_replace_no_other_file() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&["--up", "z"]);
    host.await_live(&["jaw"]);
    host.mark("pin", json!({ "kind": "pin", "text": "=1+1, 下顎", "at": { "object": "jaw" } }));
    host.tell(json!({ "do": "move", "object": "jaw", "by": [0, 0.005, 0] }));
    for path in
        ["marks.csv", "marks.csv", "marks.mrk.json", "marks.mrk.json", "scene.glb", "scene.glb"]
    {
        host.tell(json!({ "do": "export", "path": path }));
    }
    let table = user.read_text("marks.csv");
    assert_eq!(
        Vec::from_iter(table.lines().skip(1)),
        [
            "pin,pin,\"'=1+1, 下顎\",jaw,,,40.000,40.000,45.000,,,,,,",
            "jaw,movement,,jaw,5.000,0.000,40.000,40.000,40.000,40.000,40.000,45.000,,,",
        ]
    );
    let markups: Value = serde_json::from_slice(&user.read("marks.mrk.json")).unwrap();
    let point = &markups["markups"][0]["controlPoints"][0];
    assert_eq!(
        (&point["label"], point["position"][2].as_f64().unwrap().round()),
        (&json!("=1+1, 下顎"), 45.0)
    );

    let original = user.read("jaw.stl");
    let error = host.error_of(json!({ "do": "export", "object": "jaw", "path": "jaw.stl" }));
    assert!(error.contains("choose another name") && user.read("jaw.stl") == original, "{error}");
}

#[test]
#[ignore = "needs MADAKE_TEST_PYTHON"]
fn trimesh_finds_closed_pieces_where_its_own_calculation_puts_them() {
    let user = User::new();
    FinishedCommand::of(&mut user.python_command("write_ring.py", &["jaw.stl"])).success();
    let (mut host, _) = user.host(&["jaw.stl"]);
    let centre = pose(&host.await_object("jaw", "state", "live")).position;
    // The cut face is a ring too.
    let normal = [0.1, 1.0, 0.15];
    let by = [0.001, 0.0, 0.005];
    let axis = [0.0, 1.0, 1.0];
    let reply =
        host.tell(json!({ "do": "split", "object": "jaw", "position": centre, "normal": normal }));
    let pieces = &reply["pieces"];
    host.tell(json!({ "do": "move", "object": pieces[1], "by": by, "degrees": 12, "axis": axis, "pivot": centre }));
    host.tell(json!({ "do": "export", "object": pieces[0], "path": "fixed.stl" }));
    host.tell(json!({ "do": "export", "object": pieces[1], "path": "moved.stl" }));
    host.tell(json!({ "do": "export", "path": "scene.glb" }));
    assert_eq!(user.report(&["models", "info", "moved.stl"])["space"], "LPS");

    let lps = |[x, y, z]: [f64; 3]| [x * 1e3, -z * 1e3, y * 1e3];
    let plan = json!({ "point": lps(centre), "normal": lps(normal), "degrees": 12, "axis": lps(axis), "pivot": lps(centre), "by": lps(by) });
    let arguments = ["jaw.stl", "fixed.stl", "moved.stl", "scene.glb", &plan.to_string()];
    let report =
        FinishedCommand::of(&mut user.python_command("check_pieces.py", &arguments)).success();
    println!("{report}");
    let report: Value = serde_json::from_str(&report).unwrap();
    let [whole, fixed, moved]: [f64; 3] =
        serde_json::from_value(report["volumes"].clone()).unwrap();
    assert!(report["error"].as_f64().unwrap() < 0.01);
    assert_eq!(report["closed"], json!([true, true, true]));
    for sum in [fixed + moved, report["scene_volume"].as_f64().unwrap() * 1e9] {
        assert!((sum / whole - 1.0).abs() < 1e-3);
    }
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_phone_splits_a_model_types_a_movement_and_downloads_the_piece() {
    const PANEL_BUTTON: [f64; 2] = [184.0, 67.0];
    // Once the object is selected, its fields take the list's place, and nothing is at this point.
    const SECOND_OBJECT: [f64; 2] = [62.0, 569.0];
    const SHIFT_Z: [f64; 2] = [130.0, 558.0];
    let BrowserSession { host, chromium, link, guest, .. } =
        &mut BrowserSession::start("plan", &["--untrusted", "once"]);
    chromium.call(
        "Browser.setDownloadBehavior",
        json!({ "behavior": "allow", "downloadPath": guest.path("") }),
    );
    let mut tab = chromium.join(link, Device::PHONE);
    tab.await_live(&["jaw"]);
    split_jaw(&mut tab);
    tab.await_live(&["jaw-1", "jaw-2"]);
    eventually("the toolbar shows", || {
        (find(&tab.picture(), |pixel| pixel == SELECTED).0 > 0.0).then_some(())
    });
    tab.tap(PANEL_BUTTON);
    let has_prompt = || tab.evaluate("document.activeElement.id") == "prompt-text";
    eventually("the page asks for the millimetres", || {
        for place in [SECOND_OBJECT, SHIFT_Z] {
            if !has_prompt() {
                tab.tap(place);
                tab.picture();
            }
        }
        has_prompt().then_some(())
    });
    tab.insert_text("5,0");
    tab.tap(tab.await_element("prompt-accept"));
    host.await_position("jaw-2", [0.05, 0.03, 0.035]);
    tab.tell(json!({ "do": "export", "object": "jaw-2", "path": "piece.stl" }));
    eventually("the file has come", || guest.path("piece.stl").exists().then_some(()));
    let lowest = guest.report(&["models", "info", "piece.stl"])["min"][2].as_f64().unwrap();
    assert!((lowest - 5.0).abs() < 1e-3, "{lowest}");
}
