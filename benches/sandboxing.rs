//! Measures the sandbox's overhead in a real process, and how long a misbehaving guest delays other
//! objects. Needs Rust's WebAssembly target.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::{megabytes, processor_time};
use serde_json::json;
use std::path::Path;
use std::time::{Duration, Instant};
use support::guests::{BadGuest, greeter, guests_that_exceed_limits, invalid_guests};
use support::participant::{Participant, pose};
use support::{FinishedCommand, User};

const OBJECTS: u32 = 1000;
const GUESTS: u32 = 2000;
const MEASUREMENT_DURATION: Duration = Duration::from_secs(10);

/// Runs [`OBJECTS`] tickers from `bundle`. Returns the fraction of a core that they take, and the
/// microseconds per update.
fn cost(user: &User, bundle: &str) -> [f64; 2] {
    let object = |nth| {
        format!(
            "[[objects]]\nname = '{nth}'\nmodule = 'test/ticker'\nfrom = {{ url = '../{bundle}' }}\n"
        )
    };
    let objects = String::from_iter((0..OBJECTS).map(object));
    user.write(
        "crowd/madake.toml",
        format!("[module]\nname = 'test/crowd'\nversion = '1.0.0'\n{objects}"),
    );
    let (mut host, _) = user.host(&["crowd", "--untrusted", "once"]);
    let last = (OBJECTS - 1).to_string();
    host.await_live(&[&last]);
    let ticks = pose(&host.object(&last)).position[0];
    let began = Instant::now();
    let spent = processor_time(&host);
    std::thread::sleep(MEASUREMENT_DURATION);
    let seconds = began.elapsed().as_secs_f64();
    let spent = processor_time(&host) - spent;
    let ticks = pose(&host.object(&last)).position[0] - ticks;
    assert!(ticks / seconds > 59.0, "{ticks} updates in {seconds} s");
    [spent / seconds, spent * 1e6 / ticks / f64::from(OBJECTS)]
}

/// The longest time between two updates of a native ticker, in seconds, while each bad guest is tried.
fn longest_gap(user: &User) -> f64 {
    let (mut host, _) = user.host_jaw(&[]);
    let ticker =
        host.tell(json!({ "do": "add", "name": "ticker", "module": "native.bar" }))["id"].clone();
    let gap = |host: &mut Participant| {
        host.tell(json!({ "do": "grab", "object": "ticker" }));
        host.expect(json!({ "event": "object-log", "id": ticker }))["text"]
            .as_str()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    let gaps = guests_that_exceed_limits().into_iter().chain(invalid_guests()).map(
        |BadGuest { name, code, .. }| {
            let bundle = user.make_guest(name, code);
            gap(&mut host);
            if host.attempt(json!({ "do": "add", "name": name, "module": bundle }))["ok"] == true {
                host.tell(json!({ "do": "grab", "object": name }));
                host.await_object(name, "state", "failed");
            }
            // Give the ticker time to run after the bad guest.
            std::thread::sleep(Duration::from_millis(100));
            let seconds = gap(&mut host);
            println!("  {name:8} {:.0} ms", seconds * 1e3);
            seconds
        },
    );
    gaps.fold(0.0, f64::max)
}

/// How much resident memory grows, in megabytes, over loading and unloading [`GUESTS`] distinct
/// guests.
fn growth(user: &User) -> f64 {
    let (mut host, _) = user.host_jaw(&[]);
    let mut before = 0.0;
    // The baseline is taken after the first guest, which maps the sandbox's own library for good.
    for nth in 0..=GUESTS {
        let name = format!("guest{nth}");
        let bundle = user.make_guest(&name, greeter(&name));
        host.tell(json!({ "do": "add", "name": name, "module": bundle }));
        host.tell(json!({ "do": "remove", "object": name }));
        host.expect(
            json!({ "event": "module", "name": format!("test/{name}"), "state": "unloaded" }),
        );
        host.catch_up();
        if nth == 0 {
            before = megabytes(&host, "VmRSS");
        }
    }
    megabytes(&host, "VmRSS") - before
}

fn main() {
    let user = User::new();
    let ticker = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ticker");
    FinishedCommand::of(&mut user.command(&[
        "pack",
        "--native",
        ticker.to_str().unwrap(),
        "-o",
        "native.bar",
    ]))
    .success();
    user.pack_wasm(&ticker, &["-o", "sandboxed.bar"]);

    let [native, sandboxed] = ["native", "sandboxed"].map(|form| {
        let [share, microseconds] = cost(&user, &format!("{form}.bar"));
        println!(
            "{form}: {microseconds:.2} µs an update; {OBJECTS} at 60 Hz take {:.1}% of a core",
            share * 100.0
        );
        share
    });
    println!("sandboxed over native: {:.1}", sandboxed / native);
    let gap = longest_gap(&user);
    println!("longest gap of a 60 Hz object beside a bad guest: {:.0} ms", gap * 1e3);
    let growth = growth(&user);
    println!("growth after {GUESTS} distinct guests: {growth:.1} MB");
    assert!(sandboxed < 0.25 && gap < 0.05 && growth < 10.0, "a goal is missed");
}
