//! `bots`: whole participants, each on a thread of its own, whose avatars walk about.

use super::session::warn_of_unread_settings;
use crate::session_options::{LocalOptions, UntrustedChoice};
use crate::{frontend::Verbosity, locking::lock, terminal::Terminal};
use anyhow::{Result, anyhow};
use madake_module::Waker;
use madake_runtime::{Interrupt, Runtime, Session, read_link};
use madake_world::channels::{Channels, Traffic};
use madake_world::environment::{Environment, Posture};
use madake_world::{Pose, relays::Relays};
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// How many times a bot reads the network between two steps. Waking for each datagram would
/// cost twice as much.
const POLLS_PER_STEP: u32 = 8;
/// The height of a bot's eyes, in metres.
const EYE_HEIGHT: f64 = 1.6;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The session's link, in quotes, or a file that holds it
    link: String,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: u16,
    /// The number of the first, which its name, its walk and its first relay follow from
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// The side of the square that they walk in, around the origin
    #[arg(long, value_name = "METRES", default_value_t = 20.0, value_parser = amount)]
    field: f64,
    /// In metres a second
    #[arg(long, default_value_t = 1.4, value_parser = amount)]
    speed: f64,
    /// The steps that each sends in a second
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Leave after this long, such as 10s or 1h
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// The answer for intact bundles from unknown signers
    #[arg(long, value_enum, default_value = "ignore")]
    untrusted: UntrustedChoice,
    #[command(flatten)]
    local: LocalOptions,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=1e7).contains(number))
        .ok_or("give a number from 0 to 10,000,000")
}

/// How a bot is getting on.
#[derive(Default)]
struct BotStatus {
    relay: Option<String>,
    neighbours: usize,
    traffic: Traffic,
}

/// A bot's walk, from one random place to the next.
struct Walk {
    random: fastrand::Rng,
    field: f64,
    here: [f64; 3],
    goal: [f64; 3],
}

impl Walk {
    fn new(seed: u32, field: f64) -> Self {
        let mut this = Self {
            random: fastrand::Rng::with_seed(seed.into()),
            field,
            here: [0.0; 3],
            goal: [0.0; 3],
        };
        this.here = this.anywhere();
        this.goal = this.anywhere();
        this
    }

    fn anywhere(&mut self) -> [f64; 3] {
        let [x, z] = [(); 2].map(|()| (self.random.f64() - 0.5) * self.field);
        [x, EYE_HEIGHT, z]
    }

    fn step(&mut self, length: f64) -> Posture {
        let left = Pose::at(self.here).distance_to(Pose::at(self.goal));
        let way = [0, 1, 2].map(|axis| self.goal[axis] - self.here[axis]);
        if left > length {
            self.here = [0, 1, 2].map(|axis| self.here[axis] + way[axis] * length / left);
        } else {
            self.goal = self.anywhere();
        }
        let mut posture = Posture::standing(self.here);
        posture.head.pose = posture.head.pose.turned([0.0, (-way[0]).atan2(-way[2]), 0.0]);
        posture
    }
}

struct Bot<'scope> {
    interrupt: Interrupt,
    thread: ScopedJoinHandle<'scope, Result<()>>,
}

pub(super) fn run(options: &Options, terminal: &Arc<Terminal>) -> Result<()> {
    // The link is read once for all bots, since it may come through a pipe.
    let link = &read_link(&options.link);
    let (wake, woken) = mpsc::channel();
    let interrupt = &terminal.signals.interrupt;
    let _listener = interrupt.listen(Waker::new(move || _ = wake.send(())));
    terminal.prepare_for_modules()?;
    let began = Instant::now();
    let is_over = || {
        interrupt.was_requested() || options.duration.is_some_and(|limit| began.elapsed() >= limit)
    };
    let statuses = &Mutex::new(BTreeMap::new());
    std::thread::scope(|threads| {
        let mut bots = Vec::<Bot>::new();
        let mut numbers = (options.first..).take(options.count.into());
        let mut next_report = began;
        let mut last_line = String::new();
        while !is_over() && !bots.iter().any(|bot| bot.thread.is_finished()) {
            // Bots start one at a time, so that the first fetches the bundle, or fails, for all.
            if lock(statuses).len() == bots.len()
                && let Some(number) = numbers.next()
            {
                let interrupt = Interrupt::default();
                let own = interrupt.clone();
                let thread =
                    threads.spawn(move || run_bot(options, link, number, own, terminal, statuses));
                bots.push(Bot { interrupt, thread });
            }
            if Instant::now() >= next_report {
                next_report = Instant::now() + REPORT_INTERVAL;
                report(&lock(statuses), terminal, &mut last_line);
            }
            let is_starting = bots.len() < options.count.into();
            let _ = woken.recv_timeout(if is_starting {
                REPORT_INTERVAL / 50
            } else {
                REPORT_INTERVAL
            });
        }
        for bot in &bots {
            bot.interrupt.request();
        }
        let panicked = |_| Err(anyhow!("a bot has panicked; report that as a fault of Madake"));
        let outcomes = Vec::from_iter(bots.into_iter().map(|bot| bot.thread.join()));
        outcomes.into_iter().try_for_each(|outcome| outcome.unwrap_or_else(panicked))
    })
}

fn run_bot(
    options: &Options,
    link: &str,
    number: u32,
    interrupt: Interrupt,
    terminal: &Arc<Terminal>,
    statuses: &Mutex<BTreeMap<u32, BotStatus>>,
) -> Result<()> {
    let mut walk = Walk::new(number, options.field);
    let mut own = options.local.to_options(terminal, Verbosity::Warnings)?;
    own.interrupt = interrupt;
    own.untrusted = options.untrusted.into();
    let defaults = [
        ("channels.name", format!("bot {number}")),
        ("discovery.announce", "false".into()),
        ("environment.avatar", "madake/avatar".into()),
        ("environment.start", walk.here.map(|metres| metres.to_string()).join(",")),
        ("store.keep", "false".into()),
        ("voice.output", "none".into()),
        ("zenoh.first", number.to_string()),
    ];
    for (key, value) in defaults {
        own.settings.entry(key.into()).or_insert(value);
    }
    let mut session = Session::open(link, &own)?;
    warn_of_unread_settings(&mut session, &options.local.settings);
    let mut runtime = session.into_runtime();
    let environment = runtime.service::<Environment>()?;
    let channels = runtime.service::<Channels>()?;
    let relays = runtime.service::<Relays>().ok();
    lock(statuses).insert(number, BotStatus::default());
    let mut next_poll = Instant::now();
    // Runs two turns that do not wait, and sleeps until the next poll. Returns false once interrupted.
    let mut poll = |runtime: &mut Runtime| {
        let is_staying = runtime.poll().and_then(|()| runtime.poll()).is_ok();
        next_poll =
            Instant::now().max(next_poll + Duration::from_secs(1) / options.rate / POLLS_PER_STEP);
        std::thread::sleep(next_poll.saturating_duration_since(Instant::now()));
        is_staying
    };
    while (0..POLLS_PER_STEP).all(|_| poll(&mut runtime)) {
        environment.set_posture(walk.step(options.speed / f64::from(options.rate)))?;
        let attachment = relays.as_ref().map(Relays::attachment).transpose()?;
        let attachment = attachment.and_then(|attachment| attachment.into_option());
        let status = BotStatus {
            relay: attachment.map(|attachment| attachment.relay.into()),
            neighbours: channels.peers()?.len(),
            traffic: channels.traffic()?,
        };
        lock(statuses).insert(number, status);
    }
    Ok(())
}

/// Reports on all bots: as JSON each time, and as text only if that differs from `last_line`.
fn report(statuses: &BTreeMap<u32, BotStatus>, terminal: &Terminal, last_line: &mut String) {
    let mut relays = BTreeMap::<&str, u32>::new();
    for relay in statuses.values().flat_map(|bot| &bot.relay) {
        *relays.entry(relay).or_default() += 1;
    }
    let sum = |of: fn(&BotStatus) -> u64| statuses.values().map(of).sum::<u64>();
    let neighbours = sum(|bot| bot.neighbours as u64) as f64 / statuses.len().max(1) as f64;
    let places =
        String::from_iter(relays.iter().map(|(relay, count)| format!("; {count} at {relay}")));
    let line =
        format!("{} bots, with about {neighbours:.0} neighbours each{places}", statuses.len());
    if terminal.json || std::mem::replace(last_line, line.clone()) != line {
        let report = json!({
            "event": "bots",
            "bot_count": statuses.len(),
            "mean_neighbours": neighbours,
            "by_relay": relays,
            "datagrams_sent": sum(|bot| bot.traffic.datagrams_sent),
            "bytes_sent": sum(|bot| bot.traffic.bytes_sent),
            "datagrams_received": sum(|bot| bot.traffic.datagrams_received),
        });
        terminal.report(report, line);
    }
}
