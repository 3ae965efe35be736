//! `madake demo`, run by a newcomer who has no files and an empty home folder.

use crate::support::{User, eventually, participant::pose};
use serde_json::json;

#[test]
fn the_guest_turns_the_jaw_and_brings_a_drone_that_the_host_downloads() {
    let user = User::new();
    let mut demo = user.start(&["demo"]);
    demo.link();
    let guest =
        demo.expect(json!({ "event": "peer", "name": "Guest", "state": "joined" }))["peer"].clone();
    let first = pose(&demo.await_object("jaw", "owner", guest.clone()));
    eventually("the jaw turns", || {
        (pose(&demo.object("jaw")).angle_to(first) > 0.05).then_some(())
    });
    assert_eq!(demo.await_object("drone", "state", "live")["owner"], guest);
    demo.quit();
}

#[test]
fn the_drone_is_no_standard_module() {
    let user = User::new();
    let mut demo = user.start(&["demo", "--untrusted", "ignore"]);
    demo.expect(json!({ "event": "module", "name": "example/drone", "state": "refused" }));
    assert!(
        demo.error_of(json!({ "do": "add", "name": "own", "module": "example/drone" }))
            .contains("no file")
    );
    demo.quit();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a system that can have no display")]
fn with_no_display_it_tells_the_story_and_ends() {
    let ran = User::new().run(&["demo"]);
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    assert!(
        ran.stdout.starts_with("http://127.0.0.1:")
            && ran.stderr.contains("downloaded, verified and loaded")
    );
}

#[test]
fn the_bots_of_the_handball_demo_take_turns() {
    let user = User::new();
    let mut demo = user.start(&["demo", "handball", "--bots", "2"]);
    for _ in 0..2 {
        let bot = demo.expect(json!({ "event": "peer", "state": "joined" }))["peer"].clone();
        demo.await_object("handball", "owner", bot);
    }
    demo.quit();
    user.run(&["demo", "lung", "--bots", "2"]).failed_saying(&["madake demo handball"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a system that can have no display")]
fn the_trainee_of_the_lung_demo_goes_too_far_and_comes_back() {
    let ran = User::new().run(&["demo", "lung"]);
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    for words in ["Not a medical device", "Only the right lung inflates", "Both lungs inflate"] {
        assert!(ran.stderr.contains(words), "{}", ran.stderr);
    }
}

#[test]
fn the_acuity_demo_shows_a_chart_that_can_be_started() {
    let user = User::new();
    let mut demo = user.start(&["demo", "acuity"]);
    demo.link();
    demo.await_live(&["acuity"]);
    demo.tell(json!({ "do": "set", "object": "acuity", "control": "test acuity" }));
    demo.await_text("acuity", "1 of 40");
    demo.quit();
}
