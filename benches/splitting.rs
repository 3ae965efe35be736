//! Compares splitting a million triangles with adding them, and measures how long the session is
//! unresponsive meanwhile.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use serde_json::{Value, json};
use std::time::{Duration, Instant};
use support::{User, participant::Participant};

const RUNS: usize = 5;
const GOAL: f64 = 2.0;

/// Gives `host` a command. Returns how long that took, and the longest that the host took meanwhile to
/// accept an object from `guest`.
fn time(host: &mut Participant, guest: &mut Participant, command: Value) -> [Duration; 2] {
    let host_id = host.id();
    let mut longest = Duration::ZERO;
    let began = Instant::now();
    host.type_line(&command);
    let reply = json!({ "reply": command["do"] });
    while !host.has_come(&reply) {
        let asked = Instant::now();
        guest.tell(json!({ "do": "pass", "object": "jaw", "to": host_id }));
        longest = longest.max(asked.elapsed());
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(host.expect(reply)["ok"], true);
    [began.elapsed(), longest]
}

fn main() {
    let mut times = [Vec::new(), Vec::new()];
    let mut longest_wait = Duration::ZERO;
    for _ in 0..RUNS {
        let [surgeon, colleague] = [(); 2].map(|()| User::new());
        surgeon.write_large_model("scan.stl", 708);
        let (mut host, link) = surgeon.host_jaw(&[]);
        let mut guest = colleague.join(&link);
        guest.await_live(&["jaw"]);
        let add = json!({ "do": "add", "name": "scan", "model": "scan.stl" });
        times[0].push(time(&mut host, &mut guest, add)[0]);
        guest.await_live(&["scan"]);
        let split = json!({ "do": "split", "object": "scan", "position": [0.05, 0.05, 0], "normal": [1, 0.3, 0] });
        let [taken, wait] = time(&mut host, &mut guest, split);
        times[1].push(taken);
        longest_wait = longest_wait.max(wait);
    }
    let [adding, splitting] = times.map(|mut runs| *runs.select_nth_unstable(RUNS / 2).1);
    let ratio = splitting.div_duration_f64(adding);
    println!("adding takes {adding:.2?}, and splitting {splitting:.2?}: a ratio of {ratio:.2}");
    println!("meanwhile the host answers within {longest_wait:.0?}");
    assert!(ratio <= GOAL, "the goal is a ratio of {GOAL}");
}
