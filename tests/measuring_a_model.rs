//! Rulers, pins and units: a length is right or is not shown, and marks stay with the object that
//! they were put on.

use crate::support::participant::Participant;
use crate::support::trackers::distance;
use crate::support::{User, eventually};
use serde_json::{Value, json};

fn spot(object: &str, position: [f64; 3]) -> Value {
    json!({ "object": object, "position": position })
}

fn ruler(at: Value, to: Value) -> Value {
    json!({ "kind": "ruler", "at": at, "to": to })
}

/// A ruler across the whole width of a test model that is `size` metres wide.
fn across(object: &str, size: f64) -> Value {
    ruler(spot(object, [-size / 2.0, 0.0, 0.0]), spot(object, [size / 2.0, 0.0, 0.0]))
}

#[track_caller]
fn await_length(session: &mut Participant, name: &str, metres: f64) -> Value {
    eventually(&format!("{name} measures {metres} m"), || {
        let mark = session.measurement(name);
        ((mark["metres"].as_f64()? - metres).abs() < 1e-7).then_some(mark)
    })
}

#[test]
fn a_file_in_metres_gives_no_length_until_anyone_says_its_unit() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0, 0.5, 0.0], 0.1);
    let (mut host, link) = user.host(&["jaw.stl"]);
    host.await_words("jaw would be 0.100 × 0.100 × 0.100 mm if its file were in mm");
    host.mark("width", across("jaw", 1e-4));
    host.mark("top", json!({ "kind": "pin", "at": spot("jaw", [0.0, 5e-5, 0.0]) }));
    let width = host.measurement("width");
    assert_eq!((&width["kind"], &width["metres"]), (&json!("ruler"), &Value::Null));

    let mut guest = user.join(&link);
    guest.await_live(&["jaw", "width", "top"]);
    let refusal = guest.error_of(json!({ "do": "units", "object": "top", "units": "m" }));
    assert!(refusal.contains("only a model"), "{refusal}");
    guest.tell(json!({ "do": "units", "object": "jaw", "units": "m" }));
    guest.tell(json!({ "do": "save", "path": "case.bar" }));
    for session in [&mut guest, &mut host, &mut user.join(&link), &mut user.join("case.bar")] {
        await_length(session, "width", 0.1);
        eventually("the pin is on top of the jaw, in its file's frame", || {
            let top = session.measurement("top");
            (distance(top["points"].get(0)?, [0.05, 0.6, 0.05]) < 0.01).then_some(())
        });
    }
}

#[test]
fn one_answer_serves_every_model_in_doubt_and_a_stated_unit_is_believed() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 0.1);
    user.write_model("skull.stl", [0.0; 3], 0.2);
    user.write_model("plate.stl", [0.0; 3], 30.0);
    let (mut host, _) = user.host(&["jaw.stl", "skull.stl", "plate.stl"]);
    host.tell(json!({ "do": "place", "object": "skull", "position": [0, 1, 0] }));
    for (name, size) in [("jaw", 1e-4), ("skull", 2e-4), ("plate", 0.03)] {
        host.mark(&format!("{name} width"), across(name, size));
    }
    host.tell(json!({ "do": "units", "units": "m" }));
    for (name, size) in [("jaw width", 0.1), ("skull width", 0.2), ("plate width", 0.03)] {
        await_length(&mut host, name, size);
    }
    assert_eq!(
        host.object("skull")["position"],
        json!([0.0, 1.0, 0.0]),
        "it was put there in metres"
    );
    assert!(host.error_of(json!({ "do": "units", "units": "m" })).contains("in doubt"));

    let (mut host, _) = user.host(&["jaw.stl", "--units", "mm"]);
    host.mark("width", across("jaw", 1e-4));
    await_length(&mut host, "width", 1e-4);
}

#[test]
fn an_added_file_takes_the_sessions_unit_where_that_fits() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 0.1);
    user.write_model("plate.stl", [0.0; 3], 30.0);
    let (_host, link) = user.host(&["jaw.stl", "--units", "m"]);
    let mut guest = user.join(&link);
    for (model, middle, words) in [
        ("jaw.stl", 0.05, "is 100 × 100 × 100 mm, with its file taken to be in m\n"),
        ("plate.stl", 0.015, "is 30.0 × 30.0 × 30.0 mm, with its file taken to be in mm\n"),
    ] {
        guest.tell(json!({ "do": "add", "name": model, "model": model }));
        assert!(distance(&guest.object(model)["position"], [middle; 3]) < 0.01);
        guest.await_words(words);
    }
}

#[test]
fn measurements_are_in_the_world_and_at_natural_size() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.write_model("skull.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["jaw.stl", "skull.stl"]);
    let quarter_turn = [0.0, 1.0, 0.0, 1.0];
    host.tell(
        json!({ "do": "place", "object": "jaw", "position": [1, 0, 0], "rotation": quarter_turn }),
    );
    host.tell(json!({ "do": "place", "object": "skull", "position": [1, 0.04, 0] }));
    let mut gap = ruler(spot("jaw", [0.03, 0.0, 0.0]), spot("skull", [0.0; 3]));
    gap["text"] = "gap".into();
    host.mark("gap", gap);
    host.mark("width", across("jaw", 0.08));
    host.mark("free", ruler(json!({ "position": [0, 3, 0] }), json!({ "position": [4, 0, 0] })));

    let gap = await_length(&mut host, "gap", 0.05);
    assert_eq!((&gap["text"], &gap["objects"]), (&json!("gap"), &json!(["jaw", "skull"])));
    assert!(distance(&gap["points"][0], [1.0, 0.0, -0.03]) < 1e-3, "{gap}");
    assert!(distance(&gap["points"][1], [1.0, 0.04, 0.0]) < 1e-3, "{gap}");
    assert_eq!(gap.get("degrees"), Some(&Value::Null));
    assert_eq!(await_length(&mut host, "free", 5.0)["objects"], json!([null, null]));

    for object in ["jaw", "skull"] {
        host.tell(json!({ "do": "scale", "object": object, "scale": 2 }));
        await_length(&mut host, "width", 0.08);
        assert!(host.measurement("gap")["metres"].is_null(), "no real distance matches it");
    }
}

#[test]
fn marks_go_with_their_object_and_never_to_a_namesake() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut planning, _) = user.host(&["jaw.stl"]);
    let pin = json!({ "kind": "pin", "at": spot("jaw", [0.0; 3]) });
    planning.mark("saved", pin.clone());
    planning.tell(json!({ "do": "save", "path": "case.bar" }));

    let (mut host, link) = user.host(&["case.bar", "--impair", "delay=300ms"]);
    let mut guest = user.join(&link);
    guest.mark("width", across("jaw", 0.08));
    await_length(&mut host, "width", 0.08);
    host.tell(json!({ "do": "remove", "object": "jaw" }));
    // The guest has most likely not heard of the removal yet.
    guest.attempt(json!({ "do": "add", "name": "late", "module": "madake/marks", "config": pin }));
    guest.expect(json!({ "event": "object", "name": "jaw", "state": "removed" }));
    host.tell(json!({ "do": "add", "name": "jaw", "model": "jaw.stl" }));
    for session in [&mut host, &mut guest] {
        session.await_live(&["jaw"]);
        eventually("only the new jaw is left", || {
            (session.tell(json!({ "do": "objects" }))["objects"].as_array()?.len() == 1)
                .then_some(())
        });
        assert_eq!(session.tell(json!({ "do": "measurements" }))["marks"], json!([]));
    }

    let stray = json!({ "kind": "pin", "at": spot("jwa", [0.0; 3]) });
    let refusal = host
        .error_of(json!({ "do": "add", "name": "pin", "module": "madake/marks", "config": stray }));
    assert!(refusal.contains(r#"there is no object "jwa""#), "{refusal}");
}

#[test]
fn corrections_marks_and_moves_that_cross_on_their_way_end_up_right() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0, 0.5, 0.0], 0.1);
    let (mut host, link) = user.host(&["jaw.stl"]);
    let mut guests = [(); 3]
        .map(|()| user.start(&["open", &link, "--untrusted", "once", "--impair", "delay=700ms"]));
    for guest in &mut guests {
        guest.await_live(&["jaw"]);
    }
    let [first, second, third] = &mut guests;
    first.type_line(json!({ "do": "units", "object": "jaw", "units": "cm" }));
    second.type_line(json!({ "do": "units", "object": "jaw", "units": "in" }));
    // Like the viewer, the command says in which unit its points were picked.
    let mut width = across("jaw", 1e-4);
    for end in ["at", "to"] {
        width[end]["scale"] = 0.001.into();
    }
    third.mark("width", width);
    third.tell(json!({ "do": "grab", "object": "jaw" }));
    third.tell(json!({ "do": "release", "object": "jaw" }));
    for guest in [first, second] {
        assert_eq!(guest.expect(json!({ "reply": "units" }))["ok"], true);
    }
    eventually("all have one of the two units", || {
        let metres = host.measurement("width")["metres"].as_f64()?;
        guests.iter_mut().all(|guest| guest.measurement("width")["metres"] == metres).then_some(())
    });

    host.tell(json!({ "do": "units", "object": "jaw", "units": "m" }));
    for session in guests.iter_mut().chain([&mut host]) {
        let width = await_length(session, "width", 0.1);
        assert!(distance(&width["points"][0], [0.0, 0.55, 0.05]) < 0.01, "{width}");
    }
}

#[test]
fn a_small_part_is_not_blown_up_to_the_sessions_metres() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 0.1);
    user.write_model("screw.stl", [0.0; 3], 8.0);
    user.write_model("chip.stl", [0.0; 3], 4.0);
    user.write("lesion.stl", user.read_text("chip.stl").replacen("chip.stl", "SPACE=LPS", 1));
    let (mut host, _) = user.host(&["jaw.stl", "chip.stl"]);
    host.tell(json!({ "do": "units", "units": "m" }));
    for (name, size) in [("screw", 0.008), ("lesion", 0.004)] {
        host.tell(json!({ "do": "add", "name": name, "model": format!("{name}.stl") }));
        host.mark(&format!("{name} width"), across(name, size));
        await_length(&mut host, &format!("{name} width"), size);
        host.await_words(&format!("{name} is {:.2} ×", size * 1e3));
    }
    host.mark("chip width", across("chip", 0.004));
    assert!(host.measurement("chip width")["metres"].is_null(), "it is still in doubt");
}

#[test]
fn a_session_keeps_its_unit_and_axes_when_its_models_are_removed() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 10.0);
    let (mut host, _) = user.host(&["jaw.stl", "--units", "cm", "--up", "z"]);
    host.tell(json!({ "do": "remove", "object": "jaw" }));
    host.tell(json!({ "do": "add", "name": "jaw", "model": "jaw.stl" }));
    assert!(distance(&host.object("jaw")["position"], [0.05, 0.05, -0.05]) < 0.01);
}

#[test]
fn a_ruler_on_a_model_that_has_not_loaded_has_no_length() {
    let [surgeon, stranger] = [(); 2].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    stranger.write_model("skull.stl", [0.0; 3], 0.2);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    let mut guest = stranger.join(&link);
    guest.tell(json!({ "do": "add", "name": "skull", "model": "skull.stl" }));
    guest.mark("width", across("skull", 2e-4));
    host.await_object("skull", "state", "failed");
    host.await_live(&["width"]);
    let width = host.measurement("width");
    assert_eq!((&width["kind"], &width["metres"]), (&json!("ruler"), &Value::Null));
}
