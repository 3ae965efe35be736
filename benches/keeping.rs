//! Measures what keeping a session costs, and how much a crash or a hasty exit loses. Name parts to run
//! only those: `crashes`, `guests`, `resuming`, `processor` or `size`.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::{is_wanted, median, thread_time};
use serde_json::json;
use std::time::{Duration, Instant};
use support::{User, keeping, participant::Participant};

const CRASHING_HOSTS: u64 = 8;
const CRASHES_EACH: u32 = 25;
const GUESTS: u32 = 100;
const OBJECTS: u32 = 20_000;
const DRAG_RATE: u32 = 60;

fn crashes() {
    let oldest_loss = std::thread::scope(|threads| {
        let hosts = Vec::from_iter(
            (0..CRASHING_HOSTS)
                .map(|seed| threads.spawn(move || keeping::kill_and_resume(seed, CRASHES_EACH))),
        );
        hosts.into_iter().map(|host| host.join().unwrap()).max().unwrap()
    });
    println!(
        "in {} kills, the oldest change lost was {oldest_loss:.2?} old",
        CRASHING_HOSTS * u64::from(CRASHES_EACH)
    );
}

/// The seconds until a participant has joined, and shows the last object where it was put.
fn seconds_until_ready(start: impl FnOnce() -> Participant) -> (f64, Participant) {
    let began = Instant::now();
    let mut participant = start();
    participant.await_place("last", 1.0);
    (began.elapsed().as_secs_f64(), participant)
}

fn resuming() {
    let user = User::new();
    let object = |name: String| format!("[[objects]]\nname = '{name}'\nmodule = 'madake/rigid'\n");
    let objects = String::from_iter(
        (1..OBJECTS).map(|nth| nth.to_string()).chain(["last".into()]).map(object),
    );
    user.write(
        "plan/madake.toml",
        format!("[module]\nname = 'a/plan'\nversion = '1.0.0'\n{objects}"),
    );
    let (mut host, link) = user.host(&["plan"]);
    host.place("last", 1.0);
    let (mut joining, mut resuming) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        // An owned object has a saved state, which both a guest and the store must then carry.
        let me = host.id();
        host.await_object("1", "owner", me);
        let colleague = User::new();
        let (seconds, mut guest) = seconds_until_ready(|| colleague.join(&link));
        joining.push(seconds);
        guest.quit();
        host.quit();
        let seconds;
        (seconds, host) = seconds_until_ready(|| user.resume(&[]).0);
        resuming.push(seconds);
    }
    let [joining, resuming] = [joining, resuming].map(median);
    println!(
        "{OBJECTS} objects: joining {joining:.2} s, resuming {resuming:.2} s, ratio {:.2}",
        resuming / joining
    );
    assert!(resuming <= 2.0 * joining, "a goal is missed");
}

/// Drags each host's jaw in a circle, all in step. `each_second` is called once a second.
fn drag(hosts: &mut [Participant], seconds: u32, mut each_second: impl FnMut()) {
    for host in hosts.iter_mut() {
        host.tell(json!({ "do": "grab", "object": "jaw" }));
    }
    let began = Instant::now();
    for step in 0..seconds * DRAG_RATE {
        let (sin, cos) = (f64::from(step) / 20.0).sin_cos();
        // Each host goes first in turn, since the first one finds the processor's caches cold.
        for nth in 0..hosts.len() {
            let host = &mut hosts[(nth + step as usize) % hosts.len()];
            host.tell(
                json!({ "do": "place", "object": "jaw", "position": [0.1 * sin, 0.1 * cos, 0.0] }),
            );
        }
        if step % DRAG_RATE == 0 {
            each_second();
        }
        std::thread::sleep(
            (Duration::from_secs(1) * step / DRAG_RATE).saturating_sub(began.elapsed()),
        );
    }
    for host in hosts {
        host.tell(json!({ "do": "release", "object": "jaw" }));
    }
}

fn processor() {
    let users = [(); 2].map(|()| User::new());
    let start = |user: &User, keep: &str| user.host_jaw(&["--set", &format!("store.keep={keep}")]);
    let sessions = [start(&users[0], "false"), start(&users[1], "true")];
    let audience = User::new();
    let _guests = sessions.each_ref().map(|(_, link)| audience.join(link));
    let mut hosts = sessions.map(|(host, _)| host);
    let before = hosts.each_ref().map(thread_time);
    drag(&mut hosts, 60, || ());
    let [unkept, kept] = [0, 1].map(|nth| thread_time(&hosts[nth]) - before[nth]);
    let extra = (kept / unkept - 1.0) * 100.0;
    println!(
        "a minute's drag takes {unkept:.3} s of processor time, and {kept:.3} s if it is kept: {extra:.1}% more"
    );
    assert!(extra < 5.0, "a goal is missed");
}

fn size() {
    let user = User::new();
    user.write_large_model("jaw.stl", 20);
    let mut hosts = [user.host(&["jaw.stl"]).0];
    let bytes = || user.kept_sessions()[0]["bytes"].as_u64().unwrap();
    let mut largest = 0;
    drag(&mut hosts, 3600, || largest = largest.max(bytes()));
    hosts[0].tell(json!({ "do": "save", "path": "saved.bar" }));
    hosts[0].quit();
    let saved = user.read("saved.bar").len() as u64;
    println!(
        "after an hour's drag, a save has {saved} bytes, and the store {}; it had {largest} at most",
        bytes()
    );
    assert!(largest <= 3 * saved, "a goal is missed");
}

fn main() {
    if is_wanted("crashes") {
        crashes();
    }
    if is_wanted("guests") {
        let longest = keeping::add_and_quit(GUESTS);
        println!(
            "{GUESTS} guests have added and quit at 10% loss, and nothing is lost; the slowest took {longest:.1?} to leave"
        );
    }
    if is_wanted("resuming") {
        resuming();
    }
    if is_wanted("processor") {
        processor();
    }
    if is_wanted("size") {
        size();
    }
}
