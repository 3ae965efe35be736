//! Pivot calibration of a probe's tip and point-based registration of a model, against the Polaris
//! emulator.

use crate::support::participant::{Participant, pose};
use crate::support::pictures::{self, find};
use crate::support::trackers::{Emulator, TCP, TIP, distance};
use crate::support::{User, eventually};
use madake_world::Pose;
use serde_json::{Value, json};

const MANUAL: &str = include_str!("../docs/tracking.md");
/// The fiducials for registration, in metres in the frame of the model's body.
const PINS: [[f64; 3]; 4] =
    [[-0.04; 3], [0.04, -0.04, -0.04], [-0.04, 0.04, -0.04], [-0.04, -0.04, 0.04]];

/// Splits a command line into arguments, and asserts that the manual contains that line.
fn manual_command(line: &str) -> Vec<&str> {
    assert!(MANUAL.contains(&format!("\nmadake {line}")), "the manual does not have {line}");
    line.split(' ').collect()
}

/// A user who has followed the manual up to and including its settings file, and that user's
/// emulator.
fn user_with_tracker() -> (User, Emulator) {
    let user = User::new();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.write_rom("probe.rom");
    let emulator = user.emulate(&TCP, &["--noise", "0.25"]);
    let settings = MANUAL.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    user.write("home/settings.toml", settings.replace("127.0.0.1:8765", &emulator.device));
    (user, emulator)
}

fn start_calibration(user: &User, line: &str) -> Participant {
    Participant::piped(user.command(&manual_command(line)).arg("--json"))
}

fn pivot(user: &User, emulator: &mut Emulator, cue: &str) -> Participant {
    // The cue comes first, so that no frame from before it can still be on its way at the capture.
    emulator.command(cue);
    let mut command = start_calibration(user, "tracking pivot probe --with polaris");
    command.await_words("Press Enter");
    command.type_line("");
    command
}

fn find_tip(user: &User, emulator: &mut Emulator) {
    let mut command = pivot(user, emulator, "pivot 1");
    let [result] = &command.last_lines()[..] else { panic!("no result: {}", command.said()) };
    assert!(distance(&result["tip"], TIP) < 0.5, "{result}");
    assert!((0.2e-3..0.3e-3).contains(&result["residual"].as_f64().unwrap()), "{result}");
}

fn touch(emulator: &mut Emulator, point: [f64; 3]) {
    let [x, y, z] = point.map(|metres| metres * 1e3);
    emulator.command(&format!("touch 1 {x} {y} {z}"));
}

#[track_caller]
fn await_tip(session: &mut Participant, place: [f64; 3]) {
    session.await_live(&["Host's probe"]);
    eventually("the tip is there", || {
        (distance(&session.object("Host's probe")["position"], place) < 0.7).then_some(())
    });
}

fn host(user: &User, line: &str) -> (Participant, String) {
    let mut host = user.start(&[&manual_command(line)[..], &["--name", "Host"]].concat());
    host.expect(json!({ "event": "joined" }));
    let link = host.share();
    (host, link)
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn from_a_rom_file_to_a_calibrated_tip_on_anothers_screen() {
    let (surgeon, mut emulator) = user_with_tracker();
    let colleague = User::new();
    let line = manual_command("polaris track 127.0.0.1:8765 --rom probe.rom --count 3");
    let poses = surgeon.succeed(&[&line[..2], &[&emulator.device], &line[3..]].concat());
    assert_eq!(
        poses.lines().filter(|line| line.starts_with("probe") && line.contains("valid")).count(),
        3
    );
    find_tip(&surgeon, &mut emulator);

    let (_host, link) = host(&surgeon, "host jaw.stl --with polaris");
    let mut guest = colleague.start(&["open", &link, "--untrusted", "once", "--size", "400x400"]);
    guest.tell(json!({ "do": "view", "eye": [0, 0, 0.4], "target": [0, 0, 0.1] }));
    // The picture covers a height of 162 mm at the view's target.
    for (x, y) in [(-0.03, -0.04), (0.05, -0.06)] {
        touch(&mut emulator, [-y, -x, -1.6]);
        await_tip(&mut guest, [x, y, 0.1]);
        let is_green = |[red, green, _]: [u8; 3]| green > red.saturating_add(50);
        let [column, row] = [0.5 + x / 0.162, 0.5 - y / 0.162];
        let picture = eventually("the tip is drawn there", || {
            let picture = pictures::take(&colleague, &mut guest);
            is_green(picture[((column * 400.0) as u32, (row * 400.0) as u32)].0).then_some(picture)
        });
        let (_, [.., bottom]) = find(&picture, is_green);
        assert!((bottom - row).abs() < 0.02, "{bottom} is not {row}");
    }
}

#[test]
fn a_bumped_tracker_calibrates_nothing_until_its_alert_is_cleared() {
    let (surgeon, mut emulator) = user_with_tracker();
    emulator.command("bump");
    emulator.command("pivot 1");
    // This run acknowledges the pending diagnostic. The bump alert must still be active afterwards.
    let track = ["polaris", "track", &emulator.device, "--rom", "probe.rom", "--count", "30"];
    assert_eq!(surgeon.succeed(&track).matches("out-of-volume").count(), 30);

    let mut command = start_calibration(&surgeon, "tracking pivot probe --with polaris");
    command.await_words("has been bumped");
    assert!(!command.said().contains("Press Enter"), "{}", command.said());
    emulator.command("recover");
    command.await_words("Press Enter");
    command.type_line("");
    assert!(distance(&command.last_lines()[0]["tip"], TIP) < 0.5);
}

fn pin(session: &mut Participant, nth: usize, position: [f64; 3]) {
    let config = json!({ "kind": "pin", "at": { "object": "jaw", "position": position } });
    session.mark(&format!("pin-{nth}"), config);
}

#[test]
fn after_registration_the_probe_is_on_the_model_where_it_is_on_the_real_object() {
    let (surgeon, mut emulator) = user_with_tracker();
    let register = || {
        start_calibration(&surgeon, "tracking register jaw probe --session plan.bar --with polaris")
    };
    let (mut planning, _) = surgeon.host(&["jaw.stl"]);
    for (nth, position) in [PINS[0], PINS[1], [0.0, -0.04, -0.04]].into_iter().enumerate() {
        pin(&mut planning, nth + 1, position);
    }
    planning.tell(json!({ "do": "save", "path": "plan.bar" }));
    register().await_words("the pins on jaw lie on one line");
    planning.tell(json!({ "do": "remove", "object": "pin-3" }));
    for nth in [2, 3] {
        pin(&mut planning, nth + 8, PINS[nth]);
    }
    planning.tell(json!({ "do": "save", "path": "plan.bar" }));
    planning.quit();

    find_tip(&surgeon, &mut emulator);
    let real = Pose::at([0.1, -0.05, -1.3]).turned([0.3, -1.0, 2.0]);
    let mut command = register();
    for (nth, place) in PINS.into_iter().enumerate() {
        command.await_words(&format!("({} of 4)", nth + 1));
        touch(&mut emulator, real.place(place));
        command.type_line("");
    }
    let results: Vec<Value> = command.last_lines();
    assert!(results[0]["residual"].as_f64().unwrap() < 0.5e-3, "{results:?}");
    assert!(results[0]["position"].is_array() && results[0]["rotation"].is_array(), "{results:?}");

    let (mut session, _) = host(&surgeon, "open plan.bar --with polaris");
    let target = [0.01, 0.02, -0.03];
    touch(&mut emulator, real.place(target));
    for position in [[0.0; 3], [1.0, 2.0, 3.0]] {
        session.tell(json!({ "do": "place", "object": "jaw", "position": position, "rotation": [0.5, 0.5, 0.5, 0.5] }));
        let on_model = pose(&session.object("jaw")).place(target);
        await_tip(&mut session, on_model);
    }
    session.await_words("Using the registration of jaw");
    session.quit();

    // Another patient's model has the same name. With no registration, the tip is shown where the
    // tracker measures it.
    surgeon.write_model("jaw.stl", [0.0; 3], 81.0);
    let (mut session, _) = host(&surgeon, "host jaw.stl --with polaris");
    let [x, y, z] = real.place(target);
    await_tip(&mut session, [-y, -x, -z - 1.5]);
    session.await_words("was made on another model, and is not applied");
}

#[test]
fn a_registration_of_the_first_release_is_applied_once_it_is_confirmed() {
    let (surgeon, mut emulator) = user_with_tracker();
    // The jaw's centre is 20 mm above the world's origin, and its file's axes are the world's.
    let old = format!(
        "format = 1\n[tips.probe]\nposition = {TIP:?}\nresidual = 0.0002\n\
         [[registrations]]\nobject = 'jaw'\nresidual = 0.0003\ndate = '2026-01-02T03:04:05Z'\n\
         pose = {{ position = [0.0, 0.02, 0.0], rotation = [0.0, 0.0, 0.0, 1.0] }}"
    );
    surgeon.write("home/calibrations.toml", &old);
    surgeon.write_jaw("jaw.stl", "LPS");
    touch(&mut emulator, [-0.05, 0.0, -1.5]);
    let (mut session, link) = host(&surgeon, "host jaw.stl --with polaris");
    await_tip(&mut session, [0.0, 0.05, 0.0]);
    session.await_words("does not say which model it was made on");

    // The tip is 30 mm along the file's Y, which is posterior now that the jaw stands upright.
    let on_model = pose(&session.object("jaw")).place([0.0, 0.0, -0.03]);
    session.tell(json!({ "do": "confirm", "object": "jaw" }));
    await_tip(&mut session, on_model);
    assert!(
        session.error_of(json!({ "do": "confirm", "object": "jaw" })).contains("no registration")
    );

    surgeon.write("home/calibrations.toml", &old);
    surgeon.succeed(&["tracking", "confirm", "jaw", "--session", &link]);
    session.quit();
    await_tip(&mut host(&surgeon, "host jaw.stl --with polaris").0, on_model);
}

#[test]
fn a_pivot_without_motion_or_input_is_refused_and_a_damaged_store_is_kept() {
    let (user, mut emulator) = user_with_tracker();
    let mut command = pivot(&user, &mut emulator, "touch 1 0 0 -1500");
    assert_eq!(command.await_exit().code(), Some(1));
    command.await_words("too little motion");
    let unattended = user.run(&manual_command("tracking pivot probe --with polaris"));
    assert_eq!(unattended.code, Some(1));
    assert!(unattended.stderr.contains("the input has ended"), "{}", unattended.stderr);
    assert!(!user.path("home/calibrations.toml").exists());

    for (text, words) in [
        ("format = 3", "upgrade Madake"),
        ("format = 1\n[tips.probe]\nposition = [nan, 0, 0]\nresidual = 0", "not finite"),
    ] {
        user.write("home/calibrations.toml", text);
        user.run(&["tracking", "pivot", "probe"]).failed_saying(&["calibrations.toml", words]);
        assert_eq!(user.read_text("home/calibrations.toml"), text);
    }
}
