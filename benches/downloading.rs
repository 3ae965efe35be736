//! Measures a download on a line of 4 Mbit/s, beside plain HTTP, and how it disturbs a drag. Needs root.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use serde_json::json;
use std::time::{Duration, Instant};
use support::participant::{Participant, pose};
use support::{User, systems::Lan};

const FRAME_TIME: Duration = Duration::from_micros(16_667);
const IDLE_TIME: Duration = Duration::from_secs(10);
/// The hand goes round a circle of this radius in metres, once in two seconds.
const RADIUS: f64 = 0.1;

struct Outcome {
    download_seconds: f64,
    /// The 95th percentile of the drag's error on the idle line and during the download, in millimetres.
    errors: [f64; 2],
}

/// Drags the host's handle until `is_over`, and returns the 95th percentile of the copy's error in millimetres.
fn drag(
    host: &mut Participant,
    guest: &mut Participant,
    began: Instant,
    mut is_over: impl FnMut(&mut Participant) -> bool,
) -> f64 {
    let hand = || {
        let angle = std::f64::consts::PI * began.elapsed().as_secs_f64();
        [RADIUS * angle.cos(), RADIUS * angle.sin(), 0.0]
    };
    let mut errors = Vec::new();
    while !is_over(guest) {
        host.tell(json!({ "do": "place", "object": "handle", "position": hand() }));
        std::thread::sleep(FRAME_TIME);
        let ([x, y, _], [hand_x, hand_y, _]) = (pose(&guest.object("handle")).position, hand());
        errors.push(1e3 * (x - hand_x).hypot(y - hand_y));
    }
    errors.sort_by(f64::total_cmp);
    errors[errors.len() * 95 / 100]
}

/// A surgeon who has the models, and a colleague at the other end of the slow line.
fn connect(lan: &Lan) -> [User; 2] {
    let [surgeon, colleague] = [0, 1].map(|nth| lan.user(nth));
    surgeon.shell("tc qdisc add dev cable root tbf rate 4mbit burst 3kb latency 200ms");
    surgeon.write_model("handle.stl", [0.0; 3], 80.0);
    surgeon.write_large_model("scan.stl", 700);
    [surgeon, colleague]
}

/// The seconds until a newcomer has the model. No peer can be asked yet, so it all comes by HTTP.
fn download_by_http() -> f64 {
    let lan = Lan::of(2, "downloading");
    let [surgeon, colleague] = connect(&lan);
    let (_host, link) = surgeon.host(&["scan.stl", "--lan"]);
    let began = Instant::now();
    colleague.join(&link).await_live(&["scan"]);
    began.elapsed().as_secs_f64()
}

/// The host adds a model, which the guest downloads. `impairment` applies to the datagrams of both.
fn download_during_drag(impairment: &str) -> Outcome {
    let lan = Lan::of(2, "downloading");
    let [surgeon, colleague] = connect(&lan);
    let (mut host, link) = surgeon.host(&["handle.stl", "--lan", "--impair", impairment]);
    let mut guest = colleague.join_with(&link, &["--impair", impairment]);
    guest.await_live(&["handle"]);
    host.tell(json!({ "do": "grab", "object": "handle" }));
    let began = Instant::now();
    let idle = drag(&mut host, &mut guest, began, |_| began.elapsed() > IDLE_TIME);

    host.tell(json!({ "do": "add", "name": "scan", "model": "scan.stl" }));
    let added = Instant::now();
    let busy = drag(&mut host, &mut guest, began, |guest| guest.object("scan")["state"] == "live");
    Outcome { download_seconds: added.elapsed().as_secs_f64(), errors: [idle, busy] }
}

fn main() {
    // HTTP cannot be impaired, and would only be slower if it were.
    let http_seconds = download_by_http();
    println!("by HTTP alone: {http_seconds:.1} s");
    for impairment in ["delay=0ms", "delay=50ms", "delay=50ms,loss=2%"] {
        let Outcome { download_seconds, errors: [idle, busy] } = download_during_drag(impairment);
        println!(
            "with {impairment}: {download_seconds:.1} s, {:.2} of HTTP's rate; \
             the drag's error is {busy:.1} mm, {:.1} times the idle line's",
            http_seconds / download_seconds,
            busy / idle
        );
    }
}
