//! Undo and redo, and resetting and locking objects.

use crate::support::User;
use crate::support::participant::Participant;
use serde_json::json;

fn step(session: &mut Participant, direction: &str) -> String {
    session.tell(json!({ "do": direction }))["text"].as_str().unwrap().to_owned()
}

fn pair() -> (Participant, Participant, [User; 2]) {
    let users = [(); 2].map(|()| User::new());
    let (host, link) = users[0].host_jaw(&[]);
    let mut guest = users[1].start(&["open", &link, "--untrusted", "once", "--name", "guest"]);
    guest.await_live(&["jaw"]);
    (host, guest, users)
}

#[test]
fn a_drag_is_one_step_and_a_click_is_none() {
    let (mut host, mut guest, _users) = pair();
    assert!(host.error_of(json!({ "do": "undo" })).contains("nothing to undo"));
    host.place("jaw", 1.0);
    host.tell(json!({ "do": "grab", "object": "jaw" }));
    for x in [2.0, 3.0, 4.0] {
        host.place("jaw", x);
    }
    assert!(host.error_of(json!({ "do": "undo" })).contains("let go of jaw"));
    host.tell(json!({ "do": "release", "object": "jaw" }));
    guest.await_place("jaw", 4.0);
    guest.await_object("jaw", "held", false);
    for command in ["grab", "release"] {
        guest.tell(json!({ "do": command, "object": "jaw" }));
    }
    assert!(guest.error_of(json!({ "do": "undo" })).contains("nothing to undo"));
    host.await_object("jaw", "owner", guest.id());
    host.await_object("jaw", "held", false);

    assert_eq!(step(&mut host, "undo"), "Undid moving jaw");
    guest.await_place("jaw", 1.0);
    step(&mut host, "undo");
    guest.await_object("jaw", "position", json!([0.04, 0.04, 0.04]));
    for x in [1.0, 4.0] {
        step(&mut host, "redo");
        guest.await_place("jaw", x);
    }
    step(&mut host, "undo");
    host.place("jaw", 5.0);
    assert!(host.error_of(json!({ "do": "redo" })).contains("nothing to redo"));
}

#[test]
fn a_removal_is_undone_with_its_marks_and_earlier_steps_follow_the_new_copy() {
    let (mut host, mut guest, users) = pair();
    users[0].write_model("implant.stl", [0.0; 3], 20.0);
    host.tell(json!({ "do": "add", "name": "implant", "model": "implant.stl" }));
    host.place("implant", 1.0);
    host.place("implant", 2.0);
    host.mark(
        "gap",
        json!({ "kind": "ruler", "at": { "object": "jaw" }, "to": { "object": "implant" } }),
    );
    let gap = host.measurement("gap")["metres"].clone();
    for name in ["jaw", "implant"] {
        host.tell(json!({ "do": "remove", "object": name }));
    }
    guest.expect(json!({ "event": "object", "name": "implant", "state": "removed" }));

    assert_eq!(
        [step(&mut host, "undo"), step(&mut host, "undo")],
        ["Undid removing implant", "Undid removing jaw"]
    );
    guest.await_live(&["jaw", "implant", "gap"]);
    guest.await_place("implant", 2.0);
    assert_eq!(guest.measurement("gap")["metres"], gap);
    host.await_live(&["implant"]);
    assert_eq!(
        [step(&mut host, "undo"), step(&mut host, "undo")],
        ["Undid adding gap", "Undid moving implant"]
    );
    guest.await_place("implant", 1.0);
    step(&mut host, "undo");
    assert_eq!(step(&mut host, "undo"), "Undid adding implant");
    assert_eq!(host.names(), ["jaw"]);
    for _ in 0..4 {
        step(&mut host, "redo");
        host.await_live(&["implant"]);
    }
    host.await_live(&["gap"]);
    assert_eq!(host.measurement("gap")["metres"], gap);
}

#[test]
fn somebody_elses_later_change_is_overwritten_only_when_asked() {
    let (mut host, mut guest, _users) = pair();
    host.pin("early", "jaw");
    host.place("jaw", 1.0);
    host.place("jaw", 2.0);
    guest.await_place("jaw", 2.0);
    guest.place("jaw", 3.0);
    host.await_place("jaw", 3.0);
    assert!(host.error_of(json!({ "do": "undo" })).contains("guest has changed jaw since"));
    assert_eq!(host.object("jaw")["position"][0], 3.0);
    host.tell(json!({ "do": "undo", "force": true }));
    guest.await_place("jaw", 1.0);
    step(&mut host, "redo");
    guest.await_place("jaw", 3.0);

    guest.place("jaw", 4.0);
    host.await_place("jaw", 4.0);
    for _ in 0..2 {
        host.tell(json!({ "do": "undo", "skip": true }));
    }
    assert_eq!(step(&mut host, "undo"), "Undid adding early");
    assert_eq!(host.object("jaw")["position"][0], 4.0);

    host.tell(json!({ "do": "add", "name": "cube", "module": "madake/rigid" }));
    guest.await_live(&["cube"]);
    guest.pin("theirs", "cube");
    host.await_live(&["theirs"]);
    assert!(host.error_of(json!({ "do": "undo" })).contains("marks have been put on cube"));
}

#[test]
fn reset_puts_an_object_back_and_a_lock_keeps_it_still_for_everyone() {
    let (mut host, mut guest, _users) = pair();
    host.place("jaw", 1.0);
    guest.await_place("jaw", 1.0);
    guest.tell(json!({ "do": "reset", "object": "jaw" }));
    host.await_object("jaw", "position", json!([0.04, 0.04, 0.04]));
    assert_eq!(step(&mut guest, "undo"), "Undid resetting jaw");
    host.await_place("jaw", 1.0);

    host.tell(json!({ "do": "slide", "object": "jaw", "velocity": [1, 0, 0] }));
    host.tell(json!({ "do": "lock", "object": "jaw", "locked": true }));
    let resting = host.object("jaw")["position"].clone();
    guest.await_object("jaw", "locked", true);
    guest.await_object("jaw", "position", resting.clone());
    for command in ["grab", "place", "reset", "remove"] {
        assert!(
            guest.error_of(json!({ "do": command, "object": "jaw" })).contains("jaw is locked")
        );
    }
    assert!(host.error_of(json!({ "do": "undo" })).contains("jaw is locked"));
    assert_eq!(host.object("jaw")["position"], resting);
    guest.tell(json!({ "do": "lock", "object": "jaw", "locked": false }));
    guest.place("jaw", 2.0);
    host.await_place("jaw", 2.0);
}

#[test]
fn a_tint_is_undone_as_a_colouring_of_its_object() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&[]);
    host.mark("tint", json!({ "kind": "tint", "at": { "object": "jaw" }, "colour": [1, 0, 0, 1] }));
    assert_eq!(step(&mut host, "undo"), "Undid colouring jaw");
    assert_eq!(host.names(), ["jaw"]);
}

#[test]
fn among_cells_a_removed_object_comes_back_where_it_was() {
    let user = User::new();
    let (mut host, _) = user.host_jaw(&["--cell", "10"]);
    host.await_live(&["jaw"]);
    host.place("jaw", 61.0);
    host.expect(json!({ "event": "object", "name": "jaw", "state": "removed" }));
    host.tell(json!({ "do": "go", "position": [61, 0, 0] }));
    host.await_live(&["jaw"]);
    host.tell(json!({ "do": "remove", "object": "jaw" }));
    step(&mut host, "undo");
    host.await_place("jaw", 61.0);
}
