//! Tracked tools that hold an object, act as a pointer or follow the head, against the Polaris
//! emulator.

use crate::support::participant::{Participant, pose};
use crate::support::pictures::{self, find, is_bone};
use crate::support::trackers::{Emulator, TCP};
use crate::support::{User, eventually};
use madake_world::Pose;
use serde_json::json;

const FIRST: &str = "E0000001";
const SECOND: &str = "E0000002";

/// A host with a model and two tools at rest, and a guest.
struct TrackedSession {
    emulator: Emulator,
    host: Participant,
    guest: Participant,
    surgeon: User,
    _colleague: User,
}

impl TrackedSession {
    fn start(settings: &str) -> Self {
        let (surgeon, colleague) = (User::new(), User::new());
        let emulator = surgeon.emulate(&TCP, &["--wired", "2", "--motion", "still"]);
        surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
        surgeon.configure_polaris(&emulator, &format!("[tracking]\n{settings}"));
        let (host, link) =
            surgeon.host(&["jaw.stl", "--with", "polaris", "--name", "Host", "--size", "320x240"]);
        host.await_words("Tracking E");
        let mut guest = colleague.join(&link);
        guest.await_live(&["jaw"]);
        Self { emulator, host, guest, surgeon, _colleague: colleague }
    }
}

#[track_caller]
fn await_pose(session: &mut Participant, name: &str, wanted: Pose) {
    let is_there = |found: Pose| found.distance_to(wanted) < 1e-3 && found.angle_to(wanted) < 0.01;
    eventually("it is in place", || is_there(pose(&session.object(name))).then_some(()));
}

#[test]
fn while_the_tracker_is_bumped_or_cold_what_it_drives_is_stale_for_everyone() {
    let TrackedSession { emulator, host, guest, .. } =
        &mut TrackedSession::start(&format!("objects = ['jaw:{FIRST}']"));
    guest.await_object("jaw", "held", true);
    for (cue, words) in [("bump", "has been bumped"), ("chill", "too cold or too warm")] {
        emulator.command(cue);
        guest.await_object("jaw", "stale", true);
        host.await_words(words);
        assert_eq!(host.tell(json!({ "do": "tools" }))["tools"][0]["status"], "out-of-volume");
        emulator.command("recover");
        guest.await_object("jaw", "stale", false);
    }
}

#[test]
fn a_tool_holds_an_object_for_everyone_and_a_hidden_one_is_stale() {
    let TrackedSession { emulator, host, guest, .. } =
        &mut TrackedSession::start(&format!("objects = ['jaw:{FIRST}']"));
    let grab = || json!({ "do": "grab", "object": "jaw" });
    guest.await_object("jaw", "held", true);
    assert!(guest.error_of(grab()).contains("holding it"));

    // The tracker's X axis points down.
    let (rest, mut raised) = (pose(&host.object("jaw")), pose(&host.object("jaw")));
    raised.position[1] += 0.1;
    emulator.command("touch 1 -100 0 -1500");
    await_pose(guest, "jaw", raised);

    for cue in ["hide 1", "stray 1", "unplug"] {
        emulator.command(cue);
        guest.await_object("jaw", "stale", true);
        emulator.command("touch 1 0 0 -1500");
        assert!(guest.error_of(grab()).contains("holding it"));
        await_pose(guest, "jaw", raised);
        for cue in ["show 1", "plug"] {
            emulator.command(cue);
        }
        await_pose(guest, "jaw", rest);
        guest.await_object("jaw", "stale", false);
        emulator.command("touch 1 -100 0 -1500");
        await_pose(guest, "jaw", raised);
    }

    host.tell(json!({ "do": "assign", "tool": FIRST, "duty": "idle" }));
    guest.await_object("jaw", "held", false);
    guest.tell(grab());
    host.await_object("jaw", "owner", guest.id());
    host.tell(json!({ "do": "assign", "tool": SECOND, "object": "jaw" }));
    host.await_words("somebody else is holding it");
    guest.tell(json!({ "do": "release", "object": "jaw" }));
    guest.await_object("jaw", "owner", host.id());
}

#[test]
fn its_own_user_cannot_part_an_object_from_its_tool() {
    let TrackedSession { emulator, host, guest, .. } =
        &mut TrackedSession::start(&format!("objects = 'jaw:{FIRST}'"));
    guest.await_object("jaw", "held", true);
    let rest = pose(&host.object("jaw"));
    for (cue, is_stale) in [("show 1", false), ("unplug", true)] {
        emulator.command(cue);
        host.await_object("jaw", "stale", is_stale);
        for command in [
            json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }),
            json!({ "do": "release", "object": "jaw" }),
        ] {
            host.tell(command);
            host.await_object("jaw", "held", true);
            host.await_object("jaw", "stale", is_stale);
            await_pose(host, "jaw", rest);
        }
    }
}

#[test]
fn a_moving_tool_makes_its_participant_active_and_sends_only_corrections() {
    let TrackedSession { emulator, host, .. } =
        &mut TrackedSession::start(&format!("objects = 'jaw:{FIRST}'"));
    let await_activity = |host: &mut Participant, is_active: bool| {
        eventually("its role follows", || (host.stats()["active"] == is_active).then_some(()));
    };
    await_activity(host, false);
    emulator.command("wander 1");
    await_activity(host, true);
    let sent = host.count("datagrams_sent");
    eventually("it has moved for a while", || {
        (host.count("datagrams_sent") > sent + 60).then_some(())
    });
    let rate = host.stats()["actions_per_second"].as_f64().unwrap();
    assert!(rate > 0.5 && rate < 20.0, "{rate} messages for 60 poses");
}

#[test]
fn with_a_reference_only_the_motion_between_two_tools_counts() {
    let TrackedSession { emulator, guest, .. } =
        &mut TrackedSession::start(&format!("reference = '{SECOND}'\nobjects = 'jaw:{FIRST}'"));
    let apart = Pose::at([0.0, -0.12, 0.0]);
    await_pose(guest, "jaw", apart);
    emulator.command("touch 2 50 0 -1200");
    eventually("it has left", || {
        (pose(&guest.object("jaw")).distance_to(apart) > 0.1).then_some(())
    });
    emulator.command("touch 1 50 -120 -1200");
    await_pose(guest, "jaw", apart);
    emulator.command("hide 2");
    guest.await_object("jaw", "stale", true);
}

#[test]
fn a_pointer_is_its_participants_own_and_goes_with_them() {
    let mut tracked = TrackedSession::start(&format!("pointer = '{FIRST}'\nhead = 'visor'"));
    let stylus = format!("Host's {FIRST}");
    tracked.host.await_words(&format!(r#"no tracker has reported "visor" yet, only {FIRST}"#));
    tracked.guest.await_live(&[&stylus]);
    assert!(
        tracked
            .guest
            .error_of(json!({ "do": "grab", "object": stylus }))
            .contains("only they can move")
    );
    drop(tracked.host);
    tracked.guest.expect(json!({ "event": "object", "name": stylus, "state": "removed" }));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_tool_on_the_head_makes_the_screen_a_window() {
    let TrackedSession { emulator, host, surgeon, .. } = &mut TrackedSession::start("");
    // The model is well behind the screen, so parallax moves its image in the same direction as the
    // head.
    host.tell(json!({ "do": "view", "eye": [0.04, 0.04, 0.7], "target": [0.04, 0.04, 0.4] }));
    host.tell(json!({ "do": "assign", "tool": FIRST, "duty": "head" }));
    let left_edge = |host: &mut Participant| find(&pictures::take(surgeon, host), is_bone).1[0];
    let before = left_edge(host);
    emulator.command("touch 1 0 -100 -1500");
    eventually("the model has gone to the right", || {
        (left_edge(host) > before + 0.08).then_some(())
    });
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_reason() {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let cases = [
        ("", "polaris.device"),
        ("device = 'x'", "under its module's heading"),
        ("[polaris]\ndevice = ", "line 2"),
        ("\u{feff}[polaris]\r\ndevice = './tty'\r\nbaud = 1234\r\n", "115200"),
        ("[tracking]\nobjects = ['jaw']", "OBJECT:TOOL"),
        ("[tracking]\npointer = 'a'\nhead = 'a'", "two duties"),
    ];
    for (settings, words) in cases {
        user.write("home/settings.toml", settings);
        user.run(&["host", "jaw.stl", "--headless", "--with", "tracking", "--with", "polaris"])
            .failed_saying(&[words]);
    }
}
