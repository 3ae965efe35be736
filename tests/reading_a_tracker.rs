//! `madake polaris track`, against an emulator that injects faults.

use crate::support::participant::Participant;
use crate::support::trackers::{Emulator, PTY, TCP, distance};
use crate::support::{FinishedCommand, User, data};
use serde_json::{Value, json};

fn track(user: &User, emulator: &Emulator, options: &[&str]) -> Participant {
    Participant::piped(
        user.command(&["polaris", "track", &emulator.device, "--json"]).args(options),
    )
}

/// Skips all output so far, and waits for a new line that gives the tool `name` this status.
#[track_caller]
fn await_status(tracking: &mut Participant, name: &str, status: &str) -> Value {
    tracking.catch_up();
    tracking.expect(json!({ "name": name, "status": status }))
}

fn compare_with_what_was_served(line: &[&str], options: &[&str], frames: u32) {
    let user = User::new();
    let mut emulator = user.emulate(line, &["--wired", "4", "--verbose"]);
    let count = frames.to_string();
    let ran = user.run(
        &[&["polaris", "track", &emulator.device, "--json", "--count", &count], options].concat(),
    );
    emulator.process.interrupt();
    let served = emulator.process.last_lines();
    assert!(emulator.process.await_exit().success());

    let delivered =
        Vec::from_iter(ran.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!([served.len(), delivered.len()], [4 * frames as usize; 2], "{}", ran.stderr);
    for (theirs, ours) in served.iter().zip(&delivered) {
        assert_eq!((&theirs["tool"], &theirs["frame"]), (&ours["tool"], &ours["frame"]));
        assert!(
            distance(
                &ours["position"],
                serde_json::from_value(theirs["position"].clone()).unwrap()
            ) < 0.01
        );
    }
    let [first, last] =
        [served.first(), served.last()].map(|line| line.unwrap()["frame"].as_u64().unwrap());
    let summary = format!(": {frames} frames, {} skipped", last - first + 1 - u64::from(frames));
    println!("{}", ran.stderr);
    assert_eq!(ran.stderr.matches(&summary).count(), 4, "{summary} in {}", ran.stderr);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn every_frame_that_is_served_is_printed_once() {
    compare_with_what_was_served(&TCP, &[], 120);
    compare_with_what_was_served(&PTY, &["--text"], 120);
}

#[test]
#[ignore = "needs a minute"]
fn four_tools_are_followed_for_a_minute() {
    compare_with_what_was_served(&TCP, &[], 3600);
}

fn outlast_every_fault(line: &[&str]) {
    let user = User::new();
    user.write_rom("probe.rom");
    let mut emulator = user.emulate(line, &[]);
    emulator.command("warn");
    let tracking = &mut track(&user, &emulator, &["--rom", "probe.rom"]);
    await_status(tracking, "probe", "valid");
    tracking.await_words("probe works, with a warning");

    for (cue, status) in [
        ("stray 1", "out-of-volume"),
        ("hide 1", "missing"),
        ("disable 1", "disabled"),
        ("show 1", "valid"),
    ] {
        emulator.command(cue);
        let line = tracking.expect(json!({ "status": status }));
        assert_eq!(line["position"].is_null(), matches!(status, "missing" | "disabled"));
    }
    for cue in ["corrupt", "split", "error F1"] {
        emulator.command(cue);
        for _ in 0..5 {
            await_status(tracking, "probe", "valid");
        }
    }
    tracking.await_words("too much infrared light");
    assert!(!tracking.said().contains("Trying again"), "{}", tracking.said());

    emulator.command("attach");
    await_status(tracking, "E0000001", "valid");
    emulator.command("detach 2");
    tracking.expect(json!({ "name": "E0000001", "status": "disabled" }));
    for (cue, words) in [("reset", "has been reset"), ("unplug", "does not answer")] {
        await_status(tracking, "probe", "valid");
        emulator.command(cue);
        tracking.expect(json!({ "name": "probe", "status": "missing", "frame": null }));
        tracking.await_words(words);
        emulator.command("plug");
    }
    assert_eq!(await_status(tracking, "probe", "valid")["tool"], 1);
    tracking.interrupt();
    assert!(tracking.await_exit().success());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs signals")]
fn tracking_outlasts_every_fault_over_tcp() {
    outlast_every_fault(&TCP);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn tracking_outlasts_every_fault_on_a_serial_port() {
    outlast_every_fault(&PTY);
}

#[test]
fn a_tool_that_will_not_initialise_leaves_the_others_working() {
    let user = User::new();
    let mut emulator = user.emulate(&TCP, &["--wired", "2"]);
    emulator.command("error 13 PINIT");
    let mut tracking = track(&user, &emulator, &[]);
    tracking.expect(json!({ "tool": 1, "status": "disabled" }));
    tracking.expect(json!({ "tool": 2, "status": "valid" }));
    tracking.await_words("would not initialise");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a pseudo-terminal")]
fn what_keeps_tracking_from_starting_is_said_in_words() {
    let user = User::new();
    let refusal = |arguments: &[&str]| user.run(&[&["polaris", "track"], arguments].concat());
    let mut emulator = user.emulate(&PTY, &[]);
    user.write_model("jaw.rom", [0.0; 3], 1.0);
    user.write_rom("probe.rom");
    user.write("torn.rom", &user.read("probe.rom")[..700]);
    for (file, words) in
        [("jaw.rom", "no tool definition"), ("torn.rom", "damaged"), ("none.rom", "cannot read")]
    {
        refusal(&[&emulator.device, "--rom", file]).failed_saying(&[file, words]);
    }
    refusal(&["./ttyUSB9"]).failed_saying(&["there is no port"]);
    refusal(&["./probe.rom"]).failed_saying(&["as a serial port"]);
    emulator.command("error 39 PHSR");
    refusal(&[&emulator.device]).failed_saying(&["another program has control"]);
    let mut first = track(&user, &emulator, &[]);
    first.expect(json!({ "status": "valid" }));
    refusal(&[&emulator.device]).failed_saying(&["is busy"]);
    let gone = user.emulate(&TCP, &[]).device.clone();
    refusal(&[&gone]).failed_saying(&["cannot reach a tracker"]);
}

#[test]
#[ignore = "needs root"]
fn a_forbidden_port_is_explained() {
    let user = User::new();
    let emulator = user.emulate(&PTY, &[]);
    user.shell(&format!("chmod 0 {}", emulator.device));
    let mortal = [
        "--bounding-set=-dac_override",
        env!("CARGO_BIN_EXE_madake"),
        "polaris",
        "track",
        &emulator.device,
    ];
    FinishedCommand::of(&mut user.program("setpriv", &mortal))
        .failed_saying(&["you may not use", "dialout"]);
}

#[test]
#[ignore = "needs MADAKE_TEST_DATA"]
fn real_tool_files_load_and_name_their_tools() {
    let user = User::new();
    let names = ["8700339", "8700340", "8700449", "P4_001"];
    let emulator = user.emulate(&PTY, &[]);
    let roms = names.map(|name| format!("--rom={}", data(&format!("polaris/{name}.rom"))));
    let mut tracking = track(&user, &emulator, &roms.each_ref().map(String::as_str));
    for name in names.iter() {
        await_status(&mut tracking, name, "valid");
    }
}
