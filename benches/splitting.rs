//! Compares splitting a million triangles with adding them, and measures how long the session and
//! the window are unresponsive meanwhile. It needs Xvfb, ffmpeg and a Vulkan driver.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use serde_json::{Value, json};
use std::time::{Duration, Instant};
use support::{User, participant::Participant, screen::Screen};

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

fn split_scan() -> Value {
    json!({ "do": "split", "object": "scan", "position": [0.05, 0.05, 0], "normal": [1, 0.3, 0] })
}

/// The longest time between two captures of the screen that differ, while the scan is split and the jaw spins.
/// The scan is hidden, since a software renderer is slow to draw it.
fn longest_frame() -> Duration {
    let user = User::new();
    let screen = Screen::start();
    user.write_model("jaw.stl", [0.0; 3], 80.0);
    user.write_large_model("scan.stl", 708);
    let mut host = screen.show(&user, &["host", "jaw.stl", "scan.stl", "--size", "320x240"]);
    host.link();
    host.await_live(&["jaw", "scan"]);
    host.tell(json!({ "do": "hide", "object": "scan" }));
    host.tell(
        json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 30 }),
    );
    support::pictures::take(&user, &mut host);
    host.type_line(split_scan());
    let mut shown = (screen.grab(), Instant::now());
    let mut longest = Duration::ZERO;
    while !host.has_come(&json!({ "reply": "split" })) {
        let capture = screen.grab();
        longest = longest.max(shown.1.elapsed());
        if capture != shown.0 {
            shown = (capture, Instant::now());
        }
    }
    longest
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
        let [taken, wait] = time(&mut host, &mut guest, split_scan());
        times[1].push(taken);
        longest_wait = longest_wait.max(wait);
    }
    let [adding, splitting] = times.map(|mut runs| *runs.select_nth_unstable(RUNS / 2).1);
    let ratio = splitting.div_duration_f64(adding);
    println!("adding takes {adding:.2?}, and splitting {splitting:.2?}: a ratio of {ratio:.2}");
    println!("meanwhile the host answers within {longest_wait:.0?}");
    println!("and the window changes within {:.0?}", longest_frame());
    assert!(ratio <= GOAL, "the goal is a ratio of {GOAL}");
}
