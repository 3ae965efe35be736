//! Measures relays under 250 bots: the processor time of a message, the traffic that partitioning
//! saves, and the time to fail over from a dead relay.

#[path = "../tests/support/mod.rs"]
#[expect(unused, reason = "the tests use the rest")]
mod support;

#[expect(unused, reason = "the other benchmarks use the rest")]
mod meters;

use meters::is_wanted;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use support::{User, eventually, participant::Participant, relays::Relays};

const PROCESSES: u32 = 5;
const BOTS: u32 = 250;
/// The width of the bots' field, in metres. With cells of 20 m, a bot then has about ten
/// neighbours.
const FIELD: u32 = 440;
const MEASUREMENT_DURATION: Duration = Duration::from_secs(20);
/// How long each trial runs before it is measured: about eight runs of partitioning.
const SETTLING_TIME: Duration = Duration::from_secs(45);
/// Roughly how many bytes Zenoh adds to a datagram between two routers.
const FRAMING: f64 = 25.0;

struct Trial {
    relays: Relays,
    bots: Vec<Participant>,
    /// The bytes that have passed between the relays.
    bytes: Arc<AtomicU64>,
    _host: (Participant, User),
}

/// Processor seconds, datagrams and bytes, each per second of the measurement.
struct Rates {
    processor: f64,
    sent: f64,
    received: f64,
    bytes_sent: f64,
    bytes_between: f64,
}

/// Starts a TCP proxy to a relay, which adds the bytes of both directions to `bytes`. Returns the
/// proxy's locator.
fn start_counting_proxy(locator: &str, bytes: Arc<AtomicU64>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let far = locator["tcp/".len()..].to_owned();
    let way = format!("tcp/{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let ends = [listener.accept().unwrap().0, TcpStream::connect(far).unwrap()];
        for [mut from, mut to] in
            [[0, 1], [1, 0]].map(|way| way.map(|end| ends[end].try_clone().unwrap()))
        {
            let bytes = bytes.clone();
            let mut buffer = vec![0; 1 << 16];
            to.set_nodelay(true).unwrap();
            std::thread::spawn(move || {
                while let Ok(length @ 1..) = from.read(&mut buffer)
                    && to.write_all(&buffer[..length]).is_ok()
                {
                    bytes.fetch_add(length as u64, Ordering::Relaxed);
                }
                to.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    way
}

fn next(process: &mut Participant, event: &str) -> Value {
    process.catch_up();
    process.expect(json!({ "event": event }))
}

impl Trial {
    fn begin(relays: usize, field: u32, options: &[&str]) -> Self {
        let user = User::new();
        let bytes = Arc::<AtomicU64>::default();
        let relays = Relays::start_linked(relays, &[], |locator| {
            start_counting_proxy(locator, bytes.clone())
        });
        user.write_model("well.stl", [0.0; 3], 80.0);
        let (host, link) = user.host(&[
            "well.stl",
            "--cell",
            "20",
            "--transport",
            "zenoh",
            "--set",
            &relays.setting(),
        ]);
        let start = |nth: u32| {
            let count = BOTS / PROCESSES;
            let own = [
                format!("--count={count}"),
                format!("--first={}", nth * count),
                format!("--field={field}"),
            ];
            let mut bots = Participant::piped(
                user.command(&["bots", &link, "--json"]).args(own).args(options),
            );
            bots.expect(json!({ "bot_count": count }));
            bots
        };
        let bots = (0..PROCESSES).map(start).collect();
        std::thread::sleep(SETTLING_TIME);
        Self { relays, bots, bytes, _host: (host, user) }
    }

    fn reports(&mut self) -> Vec<Value> {
        for process in &mut self.bots {
            process.catch_up();
        }
        self.bots.iter_mut().map(|process| process.expect(json!({ "event": "bots" }))).collect()
    }

    fn populations(&mut self) -> Vec<u64> {
        let reports = self.reports();
        let at = |relay: &String| {
            reports.iter().filter_map(|report| report["by_relay"][relay].as_u64()).sum()
        };
        self.relays.locators.iter().map(at).collect()
    }

    fn totals(&mut self) -> (Instant, [f64; 5]) {
        let spent = |relay| next(relay, "load")["processor_seconds"].as_f64().unwrap();
        let processor = self.relays.processes.iter_mut().map(spent).sum();
        let reports = self.reports();
        let [sent, received, bytes] = ["datagrams_sent", "datagrams_received", "bytes_sent"]
            .map(|what| reports.iter().map(|report| report[what].as_f64().unwrap()).sum());
        (
            Instant::now(),
            [processor, sent, received, bytes, self.bytes.load(Ordering::Relaxed) as f64],
        )
    }

    fn measure(&mut self, title: &str) -> Rates {
        let (began, before) = self.totals();
        std::thread::sleep(MEASUREMENT_DURATION);
        let (ended, after) = self.totals();
        let [processor, sent, received, bytes_sent, bytes_between] =
            std::array::from_fn(|nth| (after[nth] - before[nth]) / (ended - began).as_secs_f64());
        let neighbours = self
            .reports()
            .iter()
            .map(|report| report["mean_neighbours"].as_f64().unwrap())
            .sum::<f64>();
        println!(
            "{title}: {:?} bots with {:.1} neighbours send {sent:.0} datagrams a second of {:.0} bytes and get {received:.0}; \
             the relays take {:.1}% of a core, and {:.0} kB a second pass between them",
            self.populations(),
            neighbours / f64::from(PROCESSES),
            bytes_sent / sent,
            processor * 100.0,
            bytes_between / 1e3,
        );
        Rates { processor, sent, received, bytes_sent, bytes_between }
    }
}

fn costs(spread: &Rates) {
    let apart = Trial::begin(1, 1_000_000, &["--rate=4"]).measure("one relay, bots far apart");
    let together = Trial::begin(1, FIELD, &[]).measure("one relay");
    let take = apart.processor / apart.sent;
    let give = (together.processor - take * together.sent) / together.received;
    let crossings = spread.bytes_between / (spread.bytes_sent / spread.sent + FRAMING);
    let pass = (spread.processor - take * spread.sent - give * spread.received) / crossings / 2.0;
    let [take, give, pass] = [take, give, pass].map(|seconds| seconds * 1e6);
    println!(
        "microseconds to take a message: {take:.1}; to give it: {give:.1}; to pass it, at each end: {pass:.1}"
    );
}

fn partitioning(round_robin: f64) {
    let mut trial = Trial::begin(3, FIELD, &[]);
    let partitioned = trial.measure("partitioned").bytes_between;
    println!("partitioned over round-robin: {:.2}", partitioned / round_robin);

    let orphans = trial.populations()[2];
    let (_, killed) = (trial.relays.processes.pop(), Instant::now());
    eventually("all are back", || {
        (trial.populations()[..2].iter().sum::<u64>() == u64::from(BOTS)).then_some(())
    });
    println!(
        "the {orphans} bots of a relay that was killed are back within {:.1} s",
        killed.elapsed().as_secs_f64()
    );
}

fn main() {
    let spread = Trial::begin(3, FIELD, &["--set=partition.enabled=false"]).measure("round-robin");
    if is_wanted("costs") {
        costs(&spread);
    }
    if is_wanted("partitioning") {
        partitioning(spread.bytes_between);
    }
}
