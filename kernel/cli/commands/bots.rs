//! `bots`: whole participants, each on a thread of its own, whose avatars walk about.

use super::session::{self, Session};
use crate::arguments::{LocalOptions, SessionOptions};
use crate::terminal::{Terminal, lock};
use crate::{MainThread, approval::Untrusted, runtime::Runtime, source::read_link};
use anyhow::{Result, anyhow};
use madake_module::Waker;
use madake_world::channels::{Channels, Traffic};
use madake_world::environment::{Environment, Posture};
use madake_world::{Pose, relays::Relays};
use serde_json::json;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// A bot takes in what has come so many times between two steps. Waking for each datagram would
/// cost twice as much.
const GLANCES: u32 = 8;
/// In metres.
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
    untrusted: Untrusted,
    #[command(flatten)]
    local: LocalOptions,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|it| (0.0..=1e7).contains(it))
        .ok_or("give a number from 0 to 10,000,000")
}

/// How a bot is getting on.
#[derive(Default)]
struct Standing {
    relay: Option<String>,
    neighbours: usize,
    traffic: Traffic,
}

/// From one random place to the next.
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
        (this.here, this.goal) = (this.anywhere(), this.anywhere());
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

pub(super) fn run(
    options: &Options,
    terminal: &Arc<Terminal>,
    main_thread: &MainThread,
) -> Result<()> {
    // Once for all of them, since it may come through a pipe.
    let link = &read_link(&options.link);
    let (wake, woken) = mpsc::channel();
    terminal.quit.listen(Waker::new(move || _ = wake.send(())))?;
    let (began, standings) = (Instant::now(), Mutex::new(BTreeMap::new()));
    let is_over =
        || terminal.quit.take() || options.duration.is_some_and(|it| began.elapsed() >= it);
    std::thread::scope(|threads| {
        let (mut bots, mut numbers) = (Vec::new(), (options.first..).take(options.count.into()));
        let (mut next_report, mut told) = (began, String::new());
        while !is_over()
            && !bots.iter().any(|(_, it): &(_, std::thread::ScopedJoinHandle<_>)| it.is_finished())
        {
            // One at a time, so that the first fetches the bundle, or fails, for all.
            if lock(&standings).len() == bots.len()
                && let Some(number) = numbers.next()
            {
                let (own, standings, main_thread) =
                    (terminal.aside(), &standings, main_thread.clone());
                bots.push((
                    own.quit.clone(),
                    threads
                        .spawn(move || live(options, link, number, &own, main_thread, standings)),
                ));
            }
            if Instant::now() >= next_report {
                next_report = Instant::now() + REPORT_INTERVAL;
                report(&lock(&standings), terminal, &mut told);
            }
            let is_starting = bots.len() < options.count.into();
            let _ = woken.recv_timeout(if is_starting {
                REPORT_INTERVAL / 50
            } else {
                REPORT_INTERVAL
            });
        }
        bots.iter().for_each(|(quit, _)| quit.request());
        let panicked = |_| Err(anyhow!("a bot has panicked; report that as a fault of Madake"));
        let outcomes = Vec::from_iter(bots.into_iter().map(|(_, bot)| bot.join()));
        outcomes.into_iter().try_for_each(|outcome| outcome.unwrap_or_else(panicked))
    })
}

fn live(
    options: &Options,
    link: &str,
    number: u32,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
    standings: &Mutex<BTreeMap<u32, Standing>>,
) -> Result<()> {
    let (mut walk, mut local) = (Walk::new(number, options.field), options.local.clone());
    let ours = [
        ("discovery.announce", "false".into()),
        ("environment.start", walk.here.map(|it| it.to_string()).join(",")),
        ("zenoh.first", number.to_string()),
    ];
    local.settings.splice(..0, ours.map(|(key, value)| (key.into(), value)));
    let own = SessionOptions {
        name: Some(format!("bot {number}")),
        headless: true,
        avatar: Some("madake/avatar".into()),
        untrusted: Some(options.untrusted),
        local,
        ..SessionOptions::default()
    };
    let Session { mut runtime, .. } = session::join(link, own, terminal, main_thread)?;
    let (environment, channels) =
        (runtime.service::<Environment>()?, runtime.service::<Channels>()?);
    let (relays, mut due) = (runtime.service::<Relays>().ok(), Instant::now());
    lock(standings).insert(number, Standing::default());
    let mut glance = |runtime: &mut Runtime| {
        let mut turns = 0..2;
        let now = Some(runtime.kernel.now());
        let is_staying = runtime.run_until(now, |_| turns.next().is_none().then_some(())).is_ok();
        due = Instant::now().max(due + Duration::from_secs(1) / options.rate / GLANCES);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        is_staying
    };
    while (0..GLANCES).all(|_| glance(&mut runtime)) {
        environment.set_posture(walk.step(options.speed / f64::from(options.rate)))?;
        let attachment = relays.as_ref().map(Relays::attachment).transpose()?;
        let relay = attachment.and_then(|it| it.into_option()).map(|it| it.relay.into());
        let standing =
            Standing { relay, neighbours: channels.peers()?.len(), traffic: channels.traffic()? };
        lock(standings).insert(number, standing);
    }
    Ok(())
}

/// People are told only of changes.
fn report(standings: &BTreeMap<u32, Standing>, terminal: &Terminal, told: &mut String) {
    let mut relays = BTreeMap::<&str, u32>::new();
    standings.values().flat_map(|it| &it.relay).for_each(|it| *relays.entry(it).or_default() += 1);
    let sum = |of: fn(&Standing) -> u64| standings.values().map(of).sum::<u64>();
    let neighbours = sum(|it| it.neighbours as u64) as f64 / standings.len().max(1) as f64;
    let places =
        String::from_iter(relays.iter().map(|(relay, count)| format!("; {count} at {relay}")));
    let line =
        format!("{} bots, with about {neighbours:.0} neighbours each{places}", standings.len());
    if terminal.json || std::mem::replace(told, line.clone()) != line {
        let report = json!({
            "event": "bots",
            "bot_count": standings.len(),
            "mean_neighbours": neighbours,
            "by_relay": relays,
            "datagrams_sent": sum(|it| it.traffic.datagrams_sent),
            "bytes_sent": sum(|it| it.traffic.bytes_sent),
            "datagrams_received": sum(|it| it.traffic.datagrams_received),
        });
        terminal.report(report, line);
    }
}
