//! Latency compensation between real processes that watch one spinning model over a delayed link.

use crate::support::participant::{Participant, pose};
use crate::support::{User, eventually};
use serde_json::{Value, json};

const FAR: [&str; 2] = ["--impair", "delay=50ms,jitter=10ms"];
const SPEED: f64 = 100.0;

fn host_a_turning_jaw(user: &User, options: &[&str]) -> (Participant, String) {
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = user.host(&[&["jaw.stl"], options].concat());
    host.tell(
        json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": SPEED }),
    );
    (host, link)
}

fn join(user: &User, link: &str, options: &[&str]) -> Participant {
    let mut guest = user.start(&[&["open", link], options].concat());
    guest.await_live(&["jaw"]);
    guest
}

/// The angle, in degrees, between the host's and the guest's jaw at the same instant. The guest's
/// wall clock is `lead` seconds ahead.
fn drift(host: &mut Participant, guest: &mut Participant, lead: f64) -> f64 {
    let [ours, theirs] = [host, guest].map(|participant| participant.object("jaw"));
    let seconds = theirs["time"].as_f64().unwrap() - lead - ours["time"].as_f64().unwrap();
    pose(&ours)
        .turned([0.0, (SPEED * seconds).to_radians(), 0.0])
        .angle_to(pose(&theirs))
        .to_degrees()
}

fn await_agreement(host: &mut Participant, guest: &mut Participant, lead: f64) {
    eventually("both see the same side", || {
        (0..5).all(|_| drift(host, guest, lead) <= 0.25).then_some(())
    });
}

#[test]
fn a_late_joiner_comes_to_see_the_same_side_whatever_the_hosts_own_method() {
    let user = User::new();
    let (mut host, link) = host_a_turning_jaw(&user, &[FAR, ["--sync", "none"]].concat());
    let mut guest = join(&user, &link, &FAR);
    let mut straggler = join(&user, &link, &[FAR, ["--sync", "event"]].concat());
    await_agreement(&mut host, &mut guest, 0.0);
    assert!(drift(&mut host, &mut straggler, 0.0) > 3.0);
    let mistake = user.run(&["open", &link, "--sync", "ntp"]);
    assert!(
        mistake.code == Some(2) && mistake.stderr.contains("asa or clock"),
        "{}",
        mistake.stderr
    );
}

#[test]
#[ignore = "needs libfaketime"]
fn a_wall_clock_that_is_wrong_and_then_steps_changes_nothing() {
    let user = User::new();
    let (mut host, link) = host_a_turning_jaw(&user, &FAR);
    let set_lead = |seconds| user.shell(&format!("echo {seconds} > next && mv next lead"));
    set_lead("+300");
    let mut command = user.command(&[&["open", &link, "--json", "--headless"], &FAR[..]].concat());
    command
        .env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
        .env("FAKETIME_TIMESTAMP_FILE", user.path("lead"));
    let mut guest = Participant::piped(
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    );
    guest.await_live(&["jaw"]);
    await_agreement(&mut host, &mut guest, 300.0);
    set_lead("-1000");
    host.tell(json!({ "do": "place", "object": "jaw", "rotation": [0, 0, 0, 1] }));
    host.tell(
        json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": SPEED }),
    );
    await_agreement(&mut host, &mut guest, -1000.0);
    assert!(!guest.has_seen(json!({ "event": "peer", "state": "left" })));
}

#[test]
fn stats_tell_delay_jitter_loss_drift_and_when_actions_come_too_fast() {
    let user = User::new();
    let (mut host, link) =
        host_a_turning_jaw(&user, &["--impair", "delay=200ms,jitter=40ms,loss=20%"]);
    let mut guest = join(&user, &link, &["--impair", "delay=200ms"]);
    let is_near = |value: &Value, expected: f64, share| {
        value.as_f64().is_some_and(|found| (found / expected - 1.0).abs() < share)
    };
    let stats = eventually("the path has been measured", || {
        let stats = guest.tell(json!({ "do": "stats" }));
        let path = &stats["peers"][0];
        (is_near(&path["delay"], 0.2, 0.25)
            && is_near(&path["jitter"], 0.023, 0.8)
            && is_near(&path["loss"], 0.2, 0.8))
        .then_some(stats)
    });
    let path = &stats["peers"][0];
    let row = &stats["drift"][0];
    let delay = path["delay"].as_f64().unwrap();
    assert_eq!(
        (&stats["sync"], &path["peer"], &path["exceeds_upshot"]),
        (&json!("clock"), &host.id(), &json!(false))
    );
    assert!(
        row["name"] == "jaw"
            && is_near(&row["degrees"][0], SPEED * delay, 1e-6)
            && is_near(&path["upshot_frequency"], 1.0 / delay, 1e-6),
        "{stats}"
    );
    eventually("the host acts faster than that", || {
        host.tell(json!({ "do": "spin", "object": "jaw", "axis": [1, 0, 0], "degrees_per_second": SPEED }));
        (guest.tell(json!({ "do": "stats" }))["peers"][0]["exceeds_upshot"] == true).then_some(())
    });
}

#[test]
fn turning_sliding_and_scaling_are_separate_actions_on_each_part() {
    let user = User::new();
    let (mut host, link) = host_a_turning_jaw(&user, &[]);
    let mut guest = join(&user, &link, &[]);
    host.tell(json!({ "do": "slide", "object": "jaw", "velocity": [1, 0, 0] }));
    host.tell(json!({ "do": "scale", "object": "jaw", "scale": 2, "growth": 1.01 }));
    eventually("it slides and grows", || {
        Some(guest.object("jaw")).filter(|jaw| {
            jaw["position"][0].as_f64() > Some(0.5) && jaw["scale"].as_f64() > Some(2.01)
        })
    });
    await_agreement(&mut host, &mut guest, 0.0);

    host.tell(json!({ "do": "add", "name": "arm", "module": "rigid", "config": { "parts": [{ "position": [0, 1, 0] }, {}] } }));
    host.tell(json!({ "do": "place", "object": "arm", "part": 2, "position": [0, 0, 3] }));
    host.tell(json!({ "do": "spin", "object": "arm", "part": 1, "axis": [1, 0, 0], "degrees_per_second": 10 }));
    let mut late = join(&user, &link, &[]);
    late.await_live(&["arm"]);
    eventually("a late joiner has each part", || {
        let parts = late.tell(json!({ "do": "parts", "object": "arm" }))["parts"].clone();
        let first = pose(&parts[0]);
        let second = pose(&parts[1]);
        (first.position == [0.0, 1.0, 0.0]
            && first.rotation[0] > 0.01
            && second == madake_world::Pose::at([0.0, 0.0, 3.0]))
        .then_some(())
    });
    for (command, words) in [
        (json!({ "do": "place", "object": "arm", "part": 3 }), "no part 3"),
        (json!({ "do": "scale", "object": "arm", "scale": 0 }), "0.001 to 1,000"),
        (json!({ "do": "scale", "object": "arm", "growth": -1 }), "above 0"),
    ] {
        assert!(host.error_of(command).contains(words), "{words}");
    }
}

#[test]
fn a_new_owner_does_not_wait_out_the_former_owners_lag() {
    let user = User::new();
    let (mut host, link) = host_a_turning_jaw(&user, &["--lag", "1s"]);
    let mut guest = join(&user, &link, &[]);
    await_agreement(&mut host, &mut guest, 0.0);
    host.tell(json!({ "do": "grab", "object": "jaw" }));
    guest.await_object("jaw", "held", true);
    host.tell(json!({ "do": "release", "object": "jaw" }));
    guest.await_object("jaw", "held", false);
    guest.tell(json!({ "do": "place", "object": "jaw", "position": [1, 2, 3] }));
    assert_eq!(guest.object("jaw")["position"], json!([1.0, 2.0, 3.0]));
    host.await_object("jaw", "position", json!([1.0, 2.0, 3.0]));
}
