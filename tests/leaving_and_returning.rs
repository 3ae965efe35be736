//! Guests leave, work alone and come back, and nobody's work is lost.

use crate::support::secrets::key_in;
use crate::support::{User, eventually, keeping, participant::Participant};
use serde_json::json;

#[test]
fn guests_who_add_and_quit_at_once_lose_nothing() {
    keeping::add_and_quit(4);
}

#[test]
fn a_guest_who_returns_alone_has_the_work_and_whoever_loses_a_move_can_put_it_back() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    surgeon.write_model("implant.stl", [0.0; 3], 20.0);
    host.tell(json!({ "do": "add", "name": "implant", "model": "implant.stl" }));
    host.pin("old", "jaw");
    let mut guest = colleague.join(&link);
    guest.await_live(&["implant", "old"]);
    guest.quit();
    for x in [1.0, 2.0, 3.0] {
        host.place("jaw", x);
    }
    host.tell(json!({ "do": "remove", "object": "old" }));
    host.quit();

    colleague.succeed(&["cache", "clean"]);
    let mut guest = colleague.join(&link);
    guest.await_words("you are alone, and see your own copy, which is from less than a minute ago");
    guest.await_live(&["implant"]);
    guest.place("jaw", -1.0);
    guest.pin("new", "implant");
    guest.quit();
    assert!(guest.said().contains("they are kept here"), "{}", guest.said());

    let (mut host, _) = surgeon.resume(&[]);
    let mut guest = colleague.join(&link);
    guest.expect(json!({ "event": "overruled", "name": "jaw" }));
    guest.await_words("somebody else changed jaw without having seen your change");
    guest.await_place("jaw", 3.0);
    guest.tell(json!({ "do": "undo" }));
    host.await_place("jaw", -1.0);
    assert_eq!(host.names(), ["implant", "jaw", "new"]);
    assert!(!host.has_seen(json!({ "event": "overruled" })));
}

#[test]
fn a_model_outlasts_its_adder_even_at_a_host_who_does_not_trust_it() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    colleague.write_model("implant.stl", [0.0; 3], 20.0);
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "implant", "model": "implant.stl" }));
    guest.quit();
    host.await_object("implant", "state", "failed");
    User::new().join(&link).await_live(&["implant"]);
    host.quit();
    surgeon.succeed(&["cache", "clean"]);
    surgeon.resume(&[]).0.await_live(&["implant"]);
}

#[test]
fn a_newcomer_joins_through_any_live_contact_of_the_link() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    host.place("jaw", 1.0);
    let mut guest = colleague.join(&link);
    let guests_link = guest.share();
    guest.quit();
    User::new().join(&guests_link).await_place("jaw", 1.0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a Unix shell")]
fn without_the_link_a_guests_home_shows_no_model_name_or_text() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    surgeon.write_model("mandible.stl", [0.0; 3], 80.0);
    colleague.write_model("prosthesis.stl", [0.0; 3], 20.0);
    let (mut host, link) = surgeon.host(&["mandible.stl", "--name", "hostname-secret"]);
    host.pin("lesion", "mandible");
    let mut guest = colleague.join(&link);
    guest.tell(json!({ "do": "add", "name": "prosthesis", "model": "prosthesis.stl" }));
    guest.await_live(&["lesion"]);
    guest.quit();

    assert_eq!(colleague.kept_files("shared").len(), 1);
    let key = key_in(&link);
    let words = ["mandible", "prosthesis", "lesion", "hostname-secret", key].join("\n");
    colleague.write("words", words);
    let found =
        colleague.shell("grep -rlaFf words home || true; find home | grep -Ff words || true");
    assert_eq!(found, "");
    // A zip could hide a name, so every bundle must be sealed as well.
    let starts = colleague.shell(
        "find home/sessions home/cache/bundles -type f -exec head -c 7 {} ';' -printf '\\n'",
    );
    assert!(
        starts.lines().count() >= 5 && starts.lines().all(|start| start == "MADAKE-"),
        "{starts}"
    );
    colleague.run(&["resume", "--headless"]).failed_saying(&["opens the link again"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a Unix shell")]
fn a_guests_copy_expires_unless_nobody_else_has_its_work() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    for is_alone in [false, true] {
        let (mut host, link) = surgeon.host_jaw(&[]);
        let mut guest = colleague.join(&link);
        if is_alone {
            host.quit();
        }
        guest.place("jaw", 1.0);
        guest.quit();
    }
    for (days, expected) in [(89, vec![false, true]), (91, vec![true])] {
        for user in [&surgeon, &colleague] {
            user.shell(&format!("find home/sessions -exec touch -d '{days} days ago' {{}} +"));
            user.host_jaw(&[]).0.quit();
        }
        let copies =
            colleague.kept_sessions().into_iter().filter(|session| session["hosted"] == false);
        let mut unshared = Vec::from_iter(copies.map(|session| session["unshared"] == true));
        unshared.sort();
        assert_eq!(unshared, expected);
    }
    assert_eq!(surgeon.kept_sessions().len(), 4, "a host's sessions never expire");
}

#[test]
fn work_on_an_object_that_was_removed_meanwhile_can_be_brought_back() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    host.tell(json!({ "do": "add", "name": "implant", "model": "jaw.stl" }));
    let old_pins = ["a", "b", "c", "d", "e", "f"];
    for name in old_pins {
        host.pin(name, "implant");
    }
    let mut guest = colleague.join(&link);
    guest.await_live(&["implant"]);
    guest.await_live(&old_pins);
    host.quit();
    guest.place("implant", 1.0);
    guest.pin("note", "implant");
    let names = guest.names();
    guest.quit();
    let (mut host, _) = surgeon.resume(&[]);
    host.tell(json!({ "do": "remove", "object": "implant" }));

    let mut guest = colleague.join(&link);
    guest.await_words("somebody removed implant without having seen your work on it");
    assert_eq!(guest.names(), ["jaw"]);
    guest.tell(json!({ "do": "undo" }));
    assert_eq!(guest.names(), names);
    host.await_place("implant", 1.0);
    eventually("the pin is on it", || {
        (host.measurement("note")["objects"] == json!(["implant"])).then_some(())
    });
}

#[test]
fn marks_that_a_remover_never_saw_outlast_leaving_and_come_back_with_their_object() {
    let [surgeon, colleague, student] = [(); 3].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    surgeon.write_model("implant.stl", [0.0; 3], 20.0);
    host.tell(json!({ "do": "add", "name": "implant", "model": "implant.stl" }));
    let [mut guest, mut witness] = [&colleague, &student].map(|user| user.join(&link));
    guest.await_live(&["implant"]);
    witness.await_live(&["implant"]);
    host.quit();
    guest.pin("note", "implant");
    witness.await_live(&["note"]);
    guest.quit();
    witness.quit();
    colleague.await_journal("shared");
    let (mut host, _) = surgeon.resume(&[]);
    host.tell(json!({ "do": "remove", "object": "implant" }));

    let mut guest = colleague.join(&link);
    guest.await_words("somebody removed implant without having seen all the marks on it");
    guest.quit();
    colleague.await_journal("unshared");
    colleague.succeed(&["cache", "clean"]);
    let mut guest = colleague.join(&link);
    guest.await_words("Earlier work on implant lost to somebody else's change");
    assert!(guest.error_of(json!({ "do": "undo" })).contains("has removed implant"));
    guest.tell(json!({ "do": "undo", "force": true }));
    host.await_live(&["implant", "note"]);
    guest.quit();
    colleague.await_journal("shared");
}

#[test]
fn a_removed_model_leaves_the_disk_and_the_others_stay() {
    let surgeon = User::new();
    let (mut host, _) = surgeon.host_jaw(&[]);
    for (name, size) in [("implant", 20.0), ("spare", 30.0)] {
        surgeon.write_model("part.stl", [0.0; 3], size);
        host.tell(json!({ "do": "add", "name": name, "model": "part.stl" }));
    }
    let count = || surgeon.kept_bundles().len();
    let before = count();
    host.tell(json!({ "do": "remove", "object": "spare" }));
    host.quit();
    assert_eq!(count(), before - 1);
    surgeon.succeed(&["cache", "clean"]);
    surgeon.resume(&[]).0.await_live(&["jaw", "implant"]);
}

#[test]
fn a_removal_by_somebody_who_is_present_overrules_nobody() {
    let [surgeon, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = surgeon.host_jaw(&[]);
    let mut guest = colleague.join(&link);
    guest.place("jaw", 1.0);
    host.await_place("jaw", 1.0);
    host.tell(json!({ "do": "remove", "object": "jaw" }));
    guest.expect(json!({ "event": "object", "name": "jaw", "state": "removed" }));
    assert!(guest.error_of(json!({ "do": "undo" })).contains("has been removed since"));
}

#[test]
fn whoever_loses_a_move_out_of_range_is_told_and_can_put_it_back_from_nearby() {
    let [surveyor, visitor] = [(); 2].map(|()| User::new());
    let (mut host, link) = surveyor.host_jaw(&["--cell", "10"]);
    visitor.join(&link).await_live(&["jaw"]);
    host.quit();
    let carry = |session: &mut Participant, places: &[f64]| {
        session.await_live(&["jaw"]);
        for x in places {
            session.place("jaw", *x);
        }
        session.expect(json!({ "event": "object", "name": "jaw", "state": "removed" }));
    };
    let mut guest = visitor.join(&link);
    carry(&mut guest, &[101.0]);
    guest.quit();
    let (mut host, _) = surveyor.resume(&[]);
    carry(&mut host, &[1.0, 2.0, 3.0, 102.0]);
    host.tell(json!({ "do": "go", "position": [101, 0, 0] }));

    let mut guest = visitor.join(&link);
    guest.expect(json!({ "event": "overruled", "name": "jaw" }));
    assert!(guest.error_of(json!({ "do": "undo" })).contains("go nearer"));
    guest.tell(json!({ "do": "go", "position": [101, 0, 0] }));
    guest.await_live(&["jaw"]);
    guest.tell(json!({ "do": "undo", "force": true }));
    host.await_place("jaw", 101.0);
}
