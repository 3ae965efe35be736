//! Measures the time and memory of joining, the processor time of idling, and how hosting,
//! joining and a script's command scale with a session's size.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::{is_wanted, median, megabytes, processor_time};
use serde_json::json;
use std::time::{Duration, Instant};
use support::{User, eventually, guests::greeter, participant::Participant};

const JOINS: usize = 9;
const PLACEMENTS: u32 = 1200;
/// Commands that come close together share their work, so both sessions get them at the same pace.
const PLACEMENT_INTERVAL: Duration = Duration::from_micros(16_667);
const IDLE_DURATION: Duration = Duration::from_secs(30);

/// The elapsed time in seconds, and the peak resident memory in megabytes.
type Cost = [f64; 2];

fn medians(costs: impl Iterator<Item = Cost>) -> Cost {
    let costs = Vec::from_iter(costs);
    [0, 1].map(|nth| median(costs.iter().map(|cost| cost[nth]).collect()))
}

fn cost(start: impl FnOnce() -> Participant) -> (Participant, Cost) {
    let began = Instant::now();
    let participant = start();
    let cost = [began.elapsed().as_secs_f64(), megabytes(&participant, "VmHWM")];
    (participant, cost)
}

fn joining_and_idling() {
    let (surgeon, colleague) = (User::new(), User::new());
    surgeon.write_large_model("jaw.stl", 224);
    let (_host, link) = surgeon.host(&["jaw.stl"]);
    colleague.join(&link).quit();
    let [seconds, memory] = medians((0..JOINS).map(|_| {
        let (mut guest, cost) = cost(|| colleague.join(&link));
        guest.quit();
        cost
    }));
    println!("from a cached link to joined: {:.0} ms and {memory:.1} MB", seconds * 1e3);

    let guest = colleague.join(&link);
    std::thread::sleep(IDLE_DURATION / 3);
    let before = processor_time(&guest);
    std::thread::sleep(IDLE_DURATION);
    let share = (processor_time(&guest) - before) / IDLE_DURATION.as_secs_f64();
    println!("idle: {:.2}% of a core", share * 100.0);
}

fn write_session(user: &User, modules: impl Iterator<Item = String>) -> &'static str {
    let object = |(nth, module)| format!("[[objects]]\nname = '{nth}'\n{module}\n");
    let objects = String::from_iter(modules.enumerate().map(object));
    user.write(
        "plan/madake.toml",
        format!("[module]\nname = 'a/plan'\nversion = '1.0.0'\n{objects}"),
    );
    "plan"
}

/// Prints the cost of hosting and joining a session of `size` and of ten times `size`. `make`
/// writes a session of a given size, and returns the path to host.
fn growth(what: &str, size: u32, make: impl Fn(&User, u32) -> &'static str) {
    let is_ready = |mut participant: Participant| {
        eventually("all objects are live", || {
            let reply = participant.tell(json!({ "do": "objects" }));
            reply["objects"]
                .as_array()?
                .iter()
                .all(|object| object["state"] == "live")
                .then_some(())
        });
        participant
    };
    let [small, large] = [size, 10 * size].map(|size| {
        let author = User::new();
        let mut link = String::new();
        let source = make(&author, size);
        let (_host, hosting) = cost(|| {
            let host;
            (host, link) = author.host(&[source, "--untrusted", "once"]);
            host
        });
        let join = |guest: User| cost(|| is_ready(guest.join(&link))).1;
        [hosting, medians((0..3).map(|_| join(User::new())))]
    });
    for (action, ([seconds, memory], [longer, more])) in
        ["host", "join"].iter().zip(small.into_iter().zip(large))
    {
        println!(
            "to {action} {size} {what}: {seconds:.2} s and {memory:.0} MB; ten times as many: {:.1} and {:.1} times that",
            longer / seconds,
            more / memory
        );
    }
}

/// The processor time of a host and a guest together for one `place`, in seconds, among `count` objects.
fn placing(count: usize) -> f64 {
    let [author, colleague] = [(); 2].map(|()| User::new());
    let (mut host, link) = author
        .host(&[write_session(&author, (0..count).map(|_| "module = 'madake/rigid'".into()))]);
    let mut guest = colleague.join(&link);
    guest.await_live(&["0"]);
    // Both first write the whole session to their disks.
    let mut before = 0.0;
    eventually("both have come to rest", || {
        std::thread::sleep(Duration::from_secs(2));
        let now = processor_time(&host) + processor_time(&guest);
        (now - std::mem::replace(&mut before, now) < 0.05).then_some(())
    });
    let began = Instant::now();
    for nth in 0..PLACEMENTS {
        std::thread::sleep((PLACEMENT_INTERVAL * nth).saturating_sub(began.elapsed()));
        host.tell(
            json!({ "do": "place", "object": (nth % 200).to_string(), "position": [nth, 0, 0] }),
        );
    }
    (processor_time(&host) + processor_time(&guest) - before) / f64::from(PLACEMENTS)
}

fn main() {
    if is_wanted("idle") {
        joining_and_idling();
    }
    if is_wanted("modules") {
        growth("modules", 50, |user, count| {
            let module = |nth| {
                let name = format!("guest{nth}");
                let bundle = user.make_guest(&name, greeter(&name));
                format!("module = 'test/{name}'\nfrom = {{ url = '../{bundle}' }}")
            };
            write_session(user, (0..count).map(module))
        });
    }
    if is_wanted("objects") {
        growth("objects", 5000, |user, count| {
            write_session(user, (0..count).map(|_| "module = 'madake/rigid'".into()))
        });
    }
    if is_wanted("placing") {
        let [few, many] = [200, 20_000].map(placing);
        println!(
            "one place among 200 objects: {:.0} µs; among 20,000: {:.1} times that",
            few * 1e6,
            many / few
        );
    }
    if is_wanted("triangles") {
        growth("triangles", 500_000, |user, count| {
            user.write_large_model("scan.stl", (count / 2).isqrt() as u16);
            "scan.stl"
        });
    }
}
