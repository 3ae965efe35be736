//! The guarantees of timers and upgrades that an object's author can rely on in a real session.

use crate::support::{User, modules::prebuilt};
use serde_json::json;

#[test]
fn a_timer_cancels_and_postpones_others_that_are_due_too() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, _) = user.host(&["jaw.stl", "--untrusted", "once"]);
    host.tell(json!({ "do": "add", "name": "alarm", "module": prebuilt("alarm") }));
    host.tell(json!({ "do": "grab", "object": "alarm" }));
    assert_eq!(host.expect(json!({ "event": "object-log" }))["text"], "[(0, false), (2, true)]");
}

#[test]
fn an_upgrade_that_fails_on_the_present_state_is_refused_and_the_old_version_runs_on() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = user.host(&["jaw.stl", "--untrusted", "once"]);
    let mut guest = user.join(&link);
    let refusal =
        host.error_of(json!({ "do": "upgrade", "object": "jaw", "module": prebuilt("alarm") }));
    assert!(refusal.contains("fails on the object's present state"), "{refusal}");

    host.tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
    let jaw = guest.await_object("jaw", "position", json!([1.0, 2.0, 3.0]));
    assert_eq!((&jaw["module"], &jaw["state"]), (&json!("madake/rigid"), &json!("live")));
}
