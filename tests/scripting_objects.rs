//! A script watches objects, uses their controls, and changes them in place.

use crate::support::participant::Participant;
use crate::support::{FinishedCommand, User, eventually};
use serde_json::{Value, json};

fn add_panel(host: &mut Participant) {
    let controls = json!([
        { "name": "go", "kind": "button" },
        { "name": "gain", "kind": "slider", "min": 0, "max": 10 },
        { "name": "status", "kind": "readout" },
    ]);
    let config = json!({ "controls": controls });
    host.tell(json!({ "do": "add", "name": "desk", "module": "madake/panel", "config": config }));
}

#[test]
fn with_until_eof_every_command_is_answered_with_its_id_and_the_process_ends() {
    let [owner, script] = [(); 2].map(|()| User::new());
    let (mut host, link) = owner.host(&[]);
    script.write(
        "commands",
        r#"{"id":7,"do":"add","name":"dot","vertices":[[0,0,0]]}
        {"id":"b","do":"dance"}
        {"id":[1],"do":"place","object":"dot","position":[0,1,0]}"#,
    );
    let mut open = script.command(&["open", &link, "--json", "--until-eof"]);
    open.args(["--set", "sandbox.ask=false"]);
    open.stdin(std::fs::File::open(script.path("commands")).unwrap());
    let printed = FinishedCommand::of(&mut open).success();
    let lines = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let replies = lines.filter(|line| line.get("reply").is_some());
    assert_eq!(
        Value::from_iter(replies.map(|reply| json!([reply["request"], reply["ok"]]))),
        json!([[7, true], ["b", false], [[1], true]])
    );
    host.await_position("dot", [0.0, 1.0, 0.0]);
}

#[test]
fn a_watcher_hears_of_moves_and_controls_and_a_viewer_can_change_neither() {
    let [surgeon, colleague, student] = [(); 3].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    add_panel(&mut host);
    host.tell(json!({ "do": "watch" }));
    let mut guest = colleague.join(&link);
    guest.await_live(&["jaw", "desk"]);
    let by = guest.id();
    guest.tell(json!({ "do": "place", "object": "jaw", "position": [0, 1, 0] }));
    host.expect(json!({ "event": "moved", "name": "jaw", "by": by, "position": [0.0, 1.0, 0.0] }));
    guest.set("desk", "gain", 4);
    guest.set("desk", "go", Value::Null);
    host.expect(json!({ "event": "control", "name": "desk", "control": "gain", "value": 4.0 }));
    host.expect(json!({ "event": "control", "control": "go" }));
    host.tell(json!({ "do": "send", "object": "desk", "text": r#"{"status":"done"}"# }));

    let mut viewer = student.join(&host.viewers_link());
    viewer.await_live(&["desk"]);
    eventually("it is read", || (viewer.control("desk", "status") == "done").then_some(()));
    let set = |control, value| json!({ "do": "set", "object": "desk", "control": control, "value": value });
    assert!(viewer.error_of(set("gain", 1)).contains("viewer"));
    assert!(guest.error_of(set("gain", 11)).contains("10"));
    assert!(guest.error_of(set("loss", 1)).contains("no control"));
    assert_eq!([&mut host, &mut viewer].map(|it| it.control("desk", "gain")), [4.0, 4.0]);

    host.tell(json!({ "do": "watch", "on": false }));
    host.catch_up();
    guest.place("jaw", 2.0);
    host.await_place("jaw", 2.0);
    assert!(!host.has_come(&json!({ "event": "moved" })));
}

#[test]
fn a_command_that_an_object_ignores_says_so() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    add_panel(&mut host);
    let place = |object| json!({ "do": "place", "object": object, "position": [0, 1, 0] });
    assert_eq!(host.tell(place("desk"))["ignored"], true);
    assert_eq!(host.tell(place("jaw")).get("ignored"), None);
    let send = json!({ "do": "send", "object": "jaw", "text": "hello" });
    assert!(host.error_of(send).contains("takes no messages"));
}

#[test]
fn a_new_config_keeps_the_objects_id_and_pose_and_a_bad_one_changes_nothing() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    host.place("jaw", 1.0);
    let id = host.object("jaw")["id"].clone();
    let update = |config| json!({ "do": "update", "object": "jaw", "config": config });
    let wheel = json!({ "shape": { "sphere": { "radius": 0.01 } }, "colour": [1, 0, 0, 1] });
    host.tell(update(json!({ "parts": [wheel] })));
    assert!(host.error_of(update(json!({ "scale": "large" }))).contains("config"));
    eventually("the guest has the part", || {
        (guest.object("jaw")["state"] == "live" && guest.parts("jaw").len() == 1).then_some(())
    });
    guest.await_place("jaw", 1.0);
    assert_eq!(guest.object("jaw")["id"], id);
}

#[test]
fn two_colours_in_quick_succession_make_one_tint() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    host.await_live(&["jaw"]);
    for colour in [[1, 0, 0, 1], [0, 1, 0, 1]] {
        host.type_line(json!({ "do": "update", "object": "jaw", "colour": colour }));
    }
    assert_eq!(host.names(), ["jaw", "tint-1"]);
    assert!(!host.has_seen(json!({ "ok": false })));
}

#[test]
fn every_shape_that_the_manual_shows_is_taken() {
    let user = User::new();
    let (mut host, _) = user.host(&[]);
    let (_, section) =
        include_str!("../docs/formats.md").split_once("### Shapes in a config").unwrap();
    let section = section.split("\n#").next().unwrap();
    let shapes = Vec::from_iter(section.split('`').filter(|quoted| quoted.starts_with(['{', '"'])));
    assert!(shapes.len() > 15);
    for (nth, shape) in shapes.into_iter().enumerate() {
        let config = json!({ "shape": serde_json::from_str::<Value>(shape).unwrap() });
        let name = format!("shape-{nth}");
        host.tell(json!({ "do": "add", "name": name, "module": "madake/rigid", "config": config }));
        host.await_live(&[&name]);
    }
}

#[test]
fn a_shape_that_cannot_be_shown_is_warned_of_with_its_rule() {
    let user = User::new();
    let mut commands = String::new();
    for (name, shape) in [
        ("long", json!({ "polyline": { "points": vec![[0; 3]; 1001] } })),
        ("torn", json!({ "mesh": { "positions": [[0, 0, 0]], "triangles": [[0, 1, 2]] } })),
    ] {
        let config = json!({ "shape": shape });
        let add = json!({ "do": "add", "name": name, "module": "madake/rigid", "config": config });
        commands += &format!("{add}\n");
    }
    user.write("commands", commands);
    let mut host = user.command(&["host", "--json", "--until-eof"]);
    host.stdin(std::fs::File::open(user.path("commands")).unwrap());
    let warnings = FinishedCommand::of(&mut host).stderr;
    assert!(warnings.contains("2 to 1000 finite points"), "{warnings}");
    assert!(warnings.contains("indices below their count"), "{warnings}");
}
