//! What users stored with the first release, and what authors built against it, goes on working.
//! Nothing in `tests/samples` is ever changed.

use crate::support::{User, modules::pack, participant::pose, web::Web};
use serde_json::{Value, json};

/// Somebody whose folder and home are the samples.
fn old_hand() -> User {
    let user = User::new();
    user.shell(concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/samples/.' ."));
    user
}

#[test]
fn a_module_of_the_first_release_keeps_its_copies_alike() {
    let (author, bundle) = (User::new(), pack("tests/veteran", &[]));
    author.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = author.host(&["jaw.stl", "--untrusted", "once"]);
    host.tell(json!({ "do": "add", "name": "tally", "module": bundle }));
    host.tell(json!({ "do": "grab", "object": "tally" }));
    host.tell(json!({ "do": "release", "object": "tally" }));

    let mut guest = User::new().join(&link);
    guest.await_object("tally", "position", json!([1.0, 0.0, 0.0]));
    guest.await_object("tally", "held", false);
    guest.tell(json!({ "do": "grab", "object": "tally" }));
    host.await_text("tally", "2 by 2");
}

#[test]
fn a_saved_session_opens_whole_and_so_does_its_sealed_copy() {
    let (user, web) = (old_hand(), Web::start());
    web.put("sealed.bar", &user.read("sealed.bar"));
    for source in ["saved.bar".into(), web.url(user.read_text("link.txt").trim())] {
        let mut session = user.join(&source);
        session.expect(json!({ "event": "object-log", "text": "hello" }));
        let wedge = session.await_object("wedge", "scale", 2.0);
        assert_eq!(
            (pose(&wedge).position, pose(&wedge).rotation),
            ([0., 1., 0.], [0., 1., 0., 0.])
        );
        assert_eq!(session.tell(json!({ "do": "peers" }))["me"]["name"], "Sample");
    }
}

#[test]
fn a_project_finds_its_module_in_a_registry_and_trusts_it_through_a_grant() {
    let user = old_hand();
    let (mut host, _) = user.host(&["project"]);
    host.await_live(&["wedge", "greeter"]);
    assert_eq!(user.report(&["verify", "registry/acme/greeter/1.0.0.bar"])["trusted"], true);
}

#[test]
fn a_trust_store_and_a_list_keep_their_revocations() {
    let (user, web) = (old_hand(), Web::start());
    let store = user.report(&["trust", "export"]);
    assert_eq!(store["keys"][0]["key"], user.read_text("company.pub").trim());
    assert_eq!(store["revocations"][0]["key"], user.read_text("revoked.pub").trim());
    let list = web.put("revoked.txt", &user.read("revoked.txt"));
    assert_eq!(user.report(&["trust", "follow", &list])["revocation_count"], 1);
}

#[test]
fn a_script_gets_every_field_that_it_did_and_a_recording_every_column() {
    let user = old_hand();
    let mut session = user.start(&["open", "saved.bar", "--untrusted=once", "--record=new.csv"]);
    for line in user.read_text("control.jsonl").lines() {
        let step: Value = serde_json::from_str(line).unwrap();
        let reply = session.tell(step["command"].clone());
        for field in step["fields"].as_array().unwrap() {
            assert!(reply.pointer(field.as_str().unwrap()).is_some(), "no {field} in {reply}");
        }
    }
    assert!(session.await_exit().success());
    let old = user.read_text("recording.csv");
    assert!(user.read_text("new.csv").starts_with(old.lines().next().unwrap()));
}
