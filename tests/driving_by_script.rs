//! The control stream, driven by a script that also makes mistakes.

use crate::support::User;
use serde_json::{Value, json};

fn user_with_jaw() -> User {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user
}

#[test]
fn every_line_gets_one_reply_in_order_even_behind_a_slow_command() {
    let user = user_with_jaw();
    let script = [
        r#"{"do":"add","name":"twin","model":"jaw.stl"}"#,
        r#"{"do":"place","object":"twin","position":[1,0,0]}"#,
        "not json",
        "",
        r#"{"do":"dance"}"#,
        r#"{"do":"objects"}"#,
        r#"{"do":"quit"}"#,
    ];
    user.write("script", script.join("\r\n"));
    let mut command = user.command(&["host", "jaw.stl", "--headless", "--json"]);
    let output = command.stdin(std::fs::File::open(user.path("script")).unwrap()).output().unwrap();
    let lines =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let replies =
        lines.map(Result::unwrap).filter_map(|line| Some(json!([line.get("reply")?, line["ok"]])));
    let expected = json!([
        ["add", true],
        ["place", true],
        [null, false],
        ["dance", false],
        ["objects", true],
        ["quit", true]
    ]);
    assert_eq!(replies.collect::<serde_json::Value>(), expected);
    assert!(output.status.success());
}

#[test]
fn a_mistake_is_explained_and_changes_nothing() {
    let user = user_with_jaw();
    user.make_drone();
    let (mut host, _) = user.host(&["jaw.stl"]);
    let before = host.object("jaw");
    for (command, explanation) in [
        (json!({ "do": "grab", "object": "skull" }), "no object \"skull\""),
        (json!({ "do": "release", "object": "jaw" }), "not holding"),
        (
            json!({ "do": "spin", "object": "jaw", "axis": [0, 0, 0], "degrees_per_second": 1 }),
            "axis",
        ),
        (json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0] }), "degrees_per_second"),
        (json!({ "do": "place", "object": "jaw", "rotation": [0, 0, 0, 0] }), "rotation"),
        (json!({ "do": "place", "object": "jaw", "positon": [0, 0, 0] }), "positon"),
        (json!({ "do": "add", "name": "jaw", "model": "jaw.stl" }), "already"),
        (json!({ "do": "add", "name": "x" }), "either"),
        (json!({ "do": "add", "name": "x", "module": "scene" }), "no object module"),
        (
            json!({ "do": "add", "name": "x", "module": "drone.bar", "config": { "wings": 2 } }),
            "wings",
        ),
    ] {
        let error = host.error_of(command);
        assert!(error.contains(explanation), "{error}");
    }
    assert_eq!(host.object("jaw")["rotation"], before["rotation"]);
    assert!(host.object("x").is_null());
}

#[test]
fn the_tree_shows_the_way_from_the_transport_to_the_control_stream() {
    let user = user_with_jaw();
    let (mut host, _) = user.host(&["jaw.stl"]);
    let tree = host.tell(json!({ "do": "tree" }));
    let modules_from = |module: &str, name: &str| {
        let is_start = |root: &&Value| root["module"] == module && root["name"] == name;
        let mut node = tree["tree"].as_array().unwrap().iter().find(is_start);
        let mut modules = Vec::new();
        while let Some(here) = node {
            modules.push(here["module"].as_str().unwrap().trim_start_matches("madake/"));
            let is_aside =
                |next: &Value| next["module"] == "madake/asa" || next["module"] == "madake/blobs";
            node = here["after"].as_array().unwrap().iter().find(|next| !is_aside(next));
        }
        modules.dedup();
        modules
    };
    assert_eq!(modules_from("madake/auto", "arrivals"), ["auto", "channels"]);
    assert_eq!(
        modules_from("madake/channels", "publish"),
        ["channels", "directory", "environment", "control"]
    );
}

#[test]
fn the_stream_gives_its_format_and_who_vouches_for_each_module() {
    let user = user_with_jaw();
    let mut host = user.start(&["host", "jaw.stl"]);
    assert_eq!(host.expect(json!({ "event": "joined" }))["format"], 1);
    let reply = host.tell(json!({ "do": "modules" }));
    let (standard, others): (Vec<_>, Vec<_>) =
        reply["modules"].as_array().unwrap().iter().partition(|module| module["standard"] == true);
    assert!(standard.iter().any(|module| module["name"] == "madake/control"), "{reply}");
    assert!(standard.iter().all(|module| module["signers"] == json!([])), "{reply}");
    let is_signed = |module: &&Value| {
        module["signers"][0].as_str().is_some_and(|signer| signer.starts_with("SHA256:"))
    };
    assert!(others.iter().any(is_signed), "{reply}");
}

#[test]
fn wrong_usage_exits_with_two() {
    let user = user_with_jaw();
    for arguments in [
        &["dance"][..],
        &["open"],
        &["host", "jaw.stl", "--units", "ft"],
        &["open", "x", "--size", "0x0"],
        &["models", "info"],
    ] {
        assert_eq!(user.run(arguments).code, Some(2), "{arguments:?}");
    }
    assert!(user.succeed(&["--help"]).contains("models"));
}
