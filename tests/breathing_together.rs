//! The airway trainer example, shared by an instructor and trainees who download its untrusted
//! module by URL.

use crate::support::participant::Participant;
use crate::support::{User, eventually, trackers::TCP};
use serde_json::json;

/// The part numbers of the right and the left lung.
const LUNGS: [u32; 2] = [4, 5];
/// The part number of the cursor on the breathing monitor.
const CURSOR: u32 = 10;
struct Class {
    link: String,
    options: Vec<&'static str>,
    users: Vec<User>,
}

impl Class {
    fn start(user: User, own: &[&str], common: &[&'static str]) -> (Self, Participant) {
        let options = [common, &["--untrusted", "once"]].concat();
        user.write_session_of("lung", "rate = 28");
        let (mut host, link) = user.host(&[&["lung"], own, &options].concat());
        host.await_live(&["lung"]);
        (Self { link, options, users: vec![user] }, host)
    }

    fn join(&mut self) -> Participant {
        let user = self.users.push_mut(User::new());
        let mut guest = user.start(&[&["open", &self.link], &self.options[..]].concat());
        guest.await_live(&["lung"]);
        guest
    }
}

/// The breathing phase that the monitor's cursor shows, in breaths, extrapolated back to the Unix
/// epoch.
fn phase(session: &mut Participant, rate: f64) -> f64 {
    let cursor = session.part("lung", CURSOR);
    cursor["position"][0].as_f64().unwrap() / 0.2 - cursor["time"].as_f64().unwrap() * rate / 60.0
}

/// The difference between two participants' breathing phases, as a fraction of a breath.
pub(crate) fn phase_difference(one: &mut Participant, other: &mut Participant, rate: f64) -> f64 {
    let breaths = phase(one, rate) - phase(other, rate);
    (breaths - breaths.round()).abs()
}

/// Waits for the top of a breath at which exactly the `wanted` lungs (right, left) are full.
#[track_caller]
fn await_inflation(session: &mut Participant, wanted: [bool; 2]) {
    eventually(&format!("{wanted:?} inflate"), || {
        let weights = LUNGS.map(|lung| session.part("lung", lung)["weights"][0].as_f64().unwrap());
        let is_right = |(weight, is_full)| if is_full { weight > 0.6 } else { weight < 0.01 };
        weights.into_iter().zip(wanted).all(is_right).then_some(())
    });
}

#[test]
fn across_a_delay_all_breathe_as_one_and_steady_breathing_sends_nothing() {
    let (mut class, mut host) = Class::start(User::new(), &[], &["--impair", "delay=100ms"]);
    let mut instructor = class.join();
    instructor.set("lung", "rate", 30);
    host.await_text("lung", "Rate 30 /min");
    let mut latecomer = class.join();
    latecomer.await_text("lung", "Rate 30 /min");
    // Without latency compensation, the two would be 5% of a breath apart.
    eventually("the delay is known", || {
        (phase_difference(&mut host, &mut latecomer, 30.0) < 0.01).then_some(())
    });

    eventually("the host's copy falls silent", || {
        (host.stats()["actions_per_second"].as_f64().unwrap() < 0.01).then_some(())
    });
    let heard = host.count("datagrams_received");
    let mut worst = 0.0_f64;
    eventually("some heartbeats have come", || {
        worst = worst.max(phase_difference(&mut instructor, &mut host, 30.0));
        worst = worst.max(phase_difference(&mut instructor, &mut latecomer, 30.0));
        assert!(host.stats()["actions_per_second"].as_f64().unwrap() < 0.01);
        (host.count("datagrams_received") > heard + 40).then_some(())
    });
    println!("they are at most {:.3}% of a breath apart", worst * 100.0);
    assert!(worst < 0.01, "{worst}");
}

#[test]
fn everyone_sees_where_the_tube_is_and_which_lungs_inflate() {
    let (mut class, mut instructor) = Class::start(User::new(), &[], &[]);
    instructor.await_text("lung", "Not a medical device");
    let mut trainee = class.join();
    await_inflation(&mut instructor, [true, true]);

    trainee.tell(json!({ "do": "grab", "object": "lung" }));
    trainee.tell(json!({ "do": "place", "object": "lung", "position": [-0.0106, -0.017, 0] }));
    instructor.set("lung", "rate", 30);
    instructor.expect(json!({ "event": "object-log", "text": "Only the right lung inflates" }));
    drop(trainee);
    for session in [&mut instructor, &mut class.join()] {
        session.await_text("lung", "Tip 2.0 cm into the right bronchus");
        session.await_text("lung", "Rate 30 /min");
        await_inflation(session, [true, false]);
    }
}

#[test]
fn a_tracked_probe_moves_the_tube() {
    let trainee = User::new();
    let mut emulator = trainee.emulate(&TCP, &["--wired", "1", "--motion", "still"]);
    trainee.configure_polaris(&emulator, "[tracking]\nobjects = 'lung:E0000001'");
    let (mut class, _trainee) = Class::start(trainee, &["--with", "polaris"], &[]);
    let mut instructor = class.join();
    emulator.command("hide 1");
    instructor.await_text("lung", "Tracking lost");
    emulator.command("show 1");
    instructor.await_text("lung", "cm above the carina");

    // The tracker's X axis points down, and its Y axis to the left.
    emulator.command("touch 1 60 -22 -1500");
    instructor.await_text("lung", "Only the left lung inflates");
    await_inflation(&mut instructor, [false, true]);
}

#[test]
fn a_move_by_a_handle_counts_as_work_and_cannot_be_reset() {
    let (class, mut host) = Class::start(User::new(), &[], &[]);
    let me = host.id();
    host.await_object("lung", "owner", me);
    host.place("lung", 0.1);
    class.users[0].await_journal("unshared");
    assert!(host.error_of(json!({ "do": "reset", "object": "lung" })).contains("cannot be reset"));
}
