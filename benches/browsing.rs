//! Measures how soon a browser shows the jaw, and how far its copy drifts. Needs root and Chromium.

#[expect(unused, reason = "other benchmarks use the rest")]
mod meters;
#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

use serde_json::json;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use support::browser::{Chromium, Device, Tab};
use support::browser_session::LAPTOP;
use support::participant::{Participant, pose};
use support::{control_stream::ControlStream, eventually, systems::Lan};

const MAX_PAGE_BYTES: f64 = 5e6;
const MAX_SECONDS_TO_PICTURE: f64 = 3.0;
const MAX_DRIFT_DEGREES: f64 = 0.25;
const DEGREES_PER_SECOND: f64 = 100.0;
const ACTIONS: usize = 40;

/// Gives the milliseconds from the start of the page's loading until it has drawn the jaw.
const AWAIT_PICTURE: &str = "(async () => {
    while (!((await madake.do({ do: 'view' })).triangles > 10000)) {
        await new Promise(resolve => setTimeout(resolve, 20));
    }
    return performance.now();
})()";

/// The sum of `expression` over the page's downloads, each of which is `entry` in it.
fn sum_over_downloads(tab: &Tab, expression: &str) -> f64 {
    let script = format!(
        "performance.getEntries().filter(entry => 'transferSize' in entry).reduce((sum, entry) => sum + ({expression}), 0)"
    );
    tab.evaluate(&script).as_f64().unwrap()
}

/// The processor time of the host and of the browser, but for the process that stands in for a GPU.
fn processor_time(host: &Participant, chromium: &Chromium) -> f64 {
    let processes = chromium.call("SystemInfo.getProcessInfo", json!({}))["processInfo"].take();
    let counted = processes.as_array().unwrap().iter().filter(|process| process["type"] != "GPU");
    meters::processor_time(host)
        + counted.map(|process| process["cpuTime"].as_f64().unwrap()).sum::<f64>()
}

fn loading() {
    let lan = Lan::of(2, "loading");
    let [surgeon, guest] = [0, 1].map(|nth| lan.user(nth));
    surgeon.shell("tc qdisc add dev cable root tbf rate 50mbit burst 32kb latency 50ms");
    surgeon.write("jaw.ply", madake_jaw::ply());
    let (host, link) = surgeon.host(&["jaw.ply", "--lan"]);
    let chromium = Chromium::start(&guest, &[]);
    for visit in ["first", "second"] {
        let tab = chromium.new_tab(LAPTOP);
        let mut before = 0.0;
        eventually("the browser has come to rest", || {
            std::thread::sleep(Duration::from_millis(500));
            let earlier = std::mem::replace(&mut before, processor_time(&host, &chromium));
            (before - earlier < 0.05).then_some(())
        });
        tab.go(&link);
        eventually("the page has begun", || tab.evaluate("'madake' in window || null").as_bool());
        let elapsed = tab.evaluate(AWAIT_PICTURE).as_f64().unwrap() / 1e3;
        let processor = processor_time(&host, &chromium) - before;
        let page =
            sum_over_downloads(&tab, "entry.name.endsWith('?download') ? 0 : entry.transferSize");
        let network = sum_over_downloads(&tab, "entry.responseEnd - entry.requestStart") / 1e3;
        println!(
            "{visit} visit: the page is {:.3} MB; the picture takes {network:.2} s of network and {processor:.2} s of processor time, \
             and comes after {elapsed:.2} s with software rendering",
            page / 1e6
        );
        assert!(
            page < if visit == "first" { MAX_PAGE_BYTES } else { 10e3 },
            "the page is too large, or not cached"
        );
        // The sum counts overlapping work twice, and the elapsed time counts the rendering, so each is an upper bound.
        assert!(
            elapsed.min(network + processor) < MAX_SECONDS_TO_PICTURE,
            "the goal is {MAX_SECONDS_TO_PICTURE} s"
        );
        tab.go("about:blank");
    }
}

/// Copies one direction of a connection, and delays each piece by 50 ± 10 ms.
fn copy_late(mut from: TcpStream, mut to: TcpStream) {
    to.set_nodelay(true).unwrap();
    let (queue, pieces) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let due = Instant::now() + Duration::from_micros(fastrand::u64(40_000..=60_000));
            let _ = queue.send((due, buffer[..length].to_vec()));
        }
    });
    std::thread::spawn(move || {
        pieces.iter().try_for_each(|(due, piece)| {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)
        })
    });
}

/// Starts a proxy that delays all traffic to a server, and returns its address.
fn delaying_proxy(server: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&server).unwrap();
            copy_late(client.try_clone().unwrap(), server.try_clone().unwrap());
            copy_late(server, client);
        }
    });
    address
}

/// The angle between two copies of a jaw that turns about Y at `speed`, at one instant of the machine's clock.
fn degrees_apart(copies: [&mut ControlStream; 2], speed: f64) -> f64 {
    let [first, second] = copies.map(|session| {
        let jaw = session.object("jaw");
        let [_, y, _, w] = pose(&jaw).rotation;
        (2.0 * y.atan2(w).to_degrees(), jaw["time"].as_f64().unwrap())
    });
    let difference = second.0 - first.0 - speed * (second.1 - first.1);
    ((difference + 180.0).rem_euclid(360.0) - 180.0).abs()
}

fn drift() {
    let lan = Lan::of(1, "drift");
    let user = lan.user(0);
    let (mut host, link) = user.host_jaw(&[]);
    let server = url::Url::parse(&link).unwrap().authority().to_owned();
    let proxy = lan.within(0, || delaying_proxy(server.clone()));
    let chromium = Chromium::start(&user, &[]);
    let mut tab = chromium.join(&link.replace(&server, &proxy), Device::TINY);
    tab.await_live(&["jaw"]);
    // The lab's experiments give the clocks as long to settle.
    std::thread::sleep(Duration::from_secs(20));
    println!("the browser measures a delay of {} s", tab.stats()["peers"][0]["delay"]);
    for actor in ["host", "browser"] {
        let drifts = Vec::from_iter((0..ACTIONS).map(|nth| {
            let speed = if nth % 2 == 0 { DEGREES_PER_SECOND } else { -DEGREES_PER_SECOND };
            let session: &mut ControlStream = if actor == "host" { &mut host } else { &mut tab };
            session.tell(json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": speed }));
            std::thread::sleep(Duration::from_secs(1));
            degrees_apart([&mut host, &mut tab], speed)
        }));
        let mean = drifts.iter().sum::<f64>() / ACTIONS as f64;
        let worst = drifts.into_iter().fold(0.0, f64::max);
        println!(
            "while the {actor} acts, the drift before an action is {mean:.3}°, and {worst:.3}° at worst"
        );
        assert!(mean <= MAX_DRIFT_DEGREES, "the goal is {MAX_DRIFT_DEGREES}°");
    }
}

fn main() {
    if meters::is_wanted("loading") {
        loading();
    }
    if meters::is_wanted("drift") {
        drift();
    }
}
