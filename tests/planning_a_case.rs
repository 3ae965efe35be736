//! A surgeon splits a bone, moves a piece, measures, and exports the plan.

use crate::support::browser::Device;
use crate::support::browser_session::BrowserSession;
use crate::support::control_stream::ControlStream;
use crate::support::participant::pose;
use crate::support::{FinishedCommand, User, eventually, pictures, screen::Screen};
use serde_json::{Value, json};

/// The colour of a button that is switched on.
const SELECTED: [u8; 3] = [44, 84, 140];
/// The colour of a field while it is being typed in.
const TEXT_FIELD: [u8; 3] = [10; 3];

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

#[track_caller]
fn await_names(session: &mut ControlStream, names: &[&str]) {
    eventually(&format!("the objects are {names:?}"), || (session.names() == names).then_some(()));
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
        await_names(session, &["corner", "gap", "jaw-1", "jaw-2"]);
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
        await_names(&mut guest, &["corner", "gap", "jaw"]);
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
    await_names(&mut guest, &["jaw-1", "jaw-2"]);
    guest.await_position("jaw-2", [-0.03, 0.05, 1.03]);

    guest.place("jaw-2", 1.0);
    host.await_place("jaw-2", 1.0);
    assert!(host.error_of(json!({ "do": "undo" })).contains("has changed jaw-2 since"));
    guest.tell(json!({ "do": "remove", "object": "jaw-1" }));
    await_names(&mut host, &["jaw-2"]);
    assert!(host.error_of(json!({ "do": "undo" })).contains("has removed or split a part"));
    host.tell(json!({ "do": "undo", "force": true }));
    await_names(&mut guest, &["cut", "jaw"]);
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
#[ignore = "needs a Vulkan driver, Xvfb, xdotool and ffmpeg"]
fn in_the_window_a_piece_is_split_off_advanced_measured_and_exported() {
    const ON_THE_MODEL: [f64; 2] = [496.0, 400.0];
    const CUT_Z: [f64; 2] = [1186.0, 579.0];
    const SPLIT: [f64; 2] = [1085.0, 637.0];
    const SHIFT_Z: [f64; 2] = [1124.0, 463.0];
    const EXPORT_STL: [f64; 2] = [1165.0, 637.0];
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let screen = Screen::start();
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let mut host = screen.show(&surgeon, &["host", "jaw.stl"]);
    let mut guest = colleague.join(&host.link());
    let mut select_model = || {
        pictures::take(&surgeon, &mut host);
        eventually("the selected model's unit shows", || {
            screen.click(ON_THE_MODEL);
            let picture = screen.grab();
            (280..330).any(|y| picture[(1068, y)].0 == SELECTED).then_some(())
        });
    };

    select_model();
    eventually("it has a cut", || {
        screen.click(CUT_Z);
        (screen.grab()[(1177, 579)].0 == SELECTED).then_some(())
    });
    eventually("it has been split", || {
        screen.click(SPLIT);
        guest.object("jaw").is_null().then_some(())
    });
    guest.await_live(&["jaw-1", "jaw-2"]);
    let rest = pose(&guest.object("jaw-1")).position;

    select_model();
    eventually("the field takes keys", || {
        screen.click(SHIFT_Z);
        (screen.grab()[(1095, 463)].0 == TEXT_FIELD).then_some(())
    });
    screen.press("ctrl+a 5 Return");
    let advanced = [rest[0], rest[1], rest[2] + 0.005];
    guest.await_position("jaw-1", advanced);
    screen.press("ctrl+z");
    guest.await_position("jaw-1", rest);
    screen.press("ctrl+shift+z");
    guest.await_position("jaw-1", advanced);

    screen.press("a");
    eventually("three clicks have laid an angle", || {
        screen.xdotool(
            "mousemove 500 350 click 1 mousemove 500 400 click 1 mousemove 550 400 click 1",
        );
        guest.measurement("angle-1")["degrees"].as_f64()
    });

    eventually("the dialog opens", || {
        screen.click(EXPORT_STL);
        screen.primary_button_centre()
    });
    screen.press("ctrl+a");
    screen.xdotool(&format!("type {}", surgeon.path("piece.stl").display()));
    screen.press("Return");
    host.await_words("Exported");
    let lowest = surgeon.report(&["models", "info", "piece.stl"])["min"][2].as_f64().unwrap();
    assert!((lowest - 5.0).abs() < 1e-3, "{lowest}");
}

#[test]
#[ignore = "needs root, Chromium and Rust's WebAssembly target"]
fn a_browser_splits_a_model_and_downloads_a_piece() {
    let BrowserSession { host, chromium, link, guest, .. } =
        &mut BrowserSession::start("plan", &["--untrusted", "once"]);
    chromium.call(
        "Browser.setDownloadBehavior",
        json!({ "behavior": "allow", "downloadPath": guest.path("") }),
    );
    let mut tab = chromium.join(link, Device::PHONE);
    tab.await_live(&["jaw"]);
    split_jaw(&mut tab);
    tab.tell(json!({ "do": "move", "object": "jaw-2", "by": [0, 0, 0.005] }));
    host.await_position("jaw-2", [0.05, 0.03, 0.035]);
    tab.tell(json!({ "do": "export", "object": "jaw-2", "path": "piece.stl" }));
    eventually("the file has come", || guest.path("piece.stl").exists().then_some(()));
    let lowest = guest.report(&["models", "info", "piece.stl"])["min"][2].as_f64().unwrap();
    assert!((lowest - 5.0).abs() < 1e-3, "{lowest}");
}
