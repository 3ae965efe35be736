//! Measures whether slow frames delay the network, and whether loading a large model blocks the
//! window. Needs Xvfb and a Vulkan driver.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use serde_json::json;
use std::time::{Duration, Instant};
use support::{User, eventually, screen::Screen};

const TRIPS: usize = 300;
const GOAL: f64 = 1.2;

fn time(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// The median time to pass an object to a guest who is drawing a spinning model, including the
/// guest's acceptance.
fn round_trip(screen: &Screen, stall_ms: u32) -> Duration {
    let (surgeon, colleague) = (User::new(), User::new());
    surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
    let (mut host, link) = surgeon.host(&["jaw.stl"]);
    let stall = format!("viewer.stall_ms={stall_ms}");
    let mut guest = screen.show(
        &colleague,
        &["open", &link, "--untrusted", "once", "--size", "160x120", "--set", &stall],
    );
    guest.await_live(&["jaw"]);
    host.tell(
        json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 30 }),
    );
    let ids = [host.id(), guest.id()];
    let mut times = Vec::from_iter((0..TRIPS).map(|_| {
        let taken =
            time(|| drop(host.tell(json!({ "do": "pass", "object": "jaw", "to": ids[1] }))));
        guest.tell(json!({ "do": "pass", "object": "jaw", "to": ids[0] }));
        // The pause spreads the round trips over all phases of many frames.
        std::thread::sleep(Duration::from_millis(13));
        taken
    }));
    *times.select_nth_unstable(TRIPS / 2).1
}

/// How long a large model takes to appear, and the window's longest response time until then.
fn loading(screen: &Screen) -> [Duration; 2] {
    let user = User::new();
    user.write_large_model("scan.stl", 1000);
    let mut host = screen.show(&user, &["host", "scan.stl"]);
    host.link();
    let began = Instant::now();
    let mut longest = Duration::ZERO;
    eventually("the model shows", || {
        let asked = Instant::now();
        let is_shown = host.tell(json!({ "do": "view" }))["triangles"].as_u64() >= Some(2_000_000);
        if !is_shown {
            longest = longest.max(asked.elapsed());
        }
        is_shown.then(|| [began.elapsed(), longest])
    })
}

fn main() {
    let screen = Screen::start();
    let [usual, stalled] = [0, 200].map(|stall| round_trip(&screen, stall));
    let ratio = stalled.div_duration_f64(usual);
    println!(
        "a round trip takes {usual:.2?}, and {stalled:.2?} with frames of 200 ms: a ratio of {ratio:.2}"
    );
    let [whole, silence] = loading(&screen);
    println!(
        "2 million triangles show after {whole:.2?}; until then the window answers within {silence:.2?}"
    );
    assert!(ratio < GOAL, "the goal is a ratio of {GOAL}");
}
