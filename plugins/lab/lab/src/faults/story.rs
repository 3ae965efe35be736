//! One run: what befalls the network and the machines, and when.

use super::users::{Deed, Users};
use super::{Options, agreement, topology::Topology};
use crate::Notebook;
use crate::simulator::{Machine, MachineId, Setup, Simulator, Stack};
use madake_kit::Impairment;
use madake_module::{Result, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long the survivors have.
pub(super) const CALM: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// When, in the calm, every survivor sends a last numbered message to all and to each.
const LAST_WORDS: Duration = Duration::from_secs(25);
/// Users act, and hands move, on this beat.
const TICK: Duration = Duration::from_millis(50);

pub(super) struct Outcome {
    /// From when, after the faults, every check found agreement.
    pub(super) agreed_after: Duration,
    /// In seconds: see [`agreement::check`].
    pub(super) lag: f64,
    pub(super) counts: BTreeMap<&'static str, u64>,
    pub(super) trace: u64,
}

#[derive(Clone, Copy)]
enum Mishap {
    Arrival,
    Crash,
    Departure,
    Partition,
    Healing,
}

struct Story<'a> {
    simulator: Simulator,
    setup: Setup,
    topology: Topology,
    users: Users,
    counts: BTreeMap<&'static str, u64>,
    narrator: Option<&'a Notebook>,
}

pub(super) fn play(seed: u64, options: &Options, notebook: &Notebook) -> Result<Outcome> {
    let mut simulator = Simulator::new(seed);
    let random = &mut simulator.random;
    let stack = Stack::Whole { cubes: random.u32(1..=12) };
    let lines = draw_lines(random, f64::from(options.loss) / 100.0);
    let mut setup = Setup { carrier: options.transport, ..Setup::new(stack, lines) };
    setup.settings.push(("channels.crowd", options.crowd.to_string()));
    let topology = Topology::draw(&mut setup, random);
    let ticks = random.u32(200..=1600);
    let mishaps = draw_mishaps(random, options.peers, ticks);
    let mut story = Story {
        simulator,
        setup,
        topology,
        users: Users::default(),
        counts: BTreeMap::new(),
        narrator: options.verbose.then_some(notebook),
    };
    story.tell(|story| format!("up {}; down {}", story.setup.line[0], story.setup.line[1]));
    story.tell(|story| story.topology.describe(&story.setup));
    let mut mishaps = mishaps.into_iter().peekable();
    for tick in 0..ticks {
        notebook.go_on()?;
        while let Some((_, mishap)) = mishaps.next_if(|(due, _)| *due <= tick) {
            story.suffer(mishap)?;
        }
        if let Some(Deed { kind, account }) = story.users.act(&mut story.simulator) {
            story.record(kind, &account);
        }
        story.simulator.run_for(TICK)?;
        story.topology.check(&mut story.simulator)?;
    }
    story.end_faults();
    story.await_agreement()
}

/// One run in four has all the loss that is allowed. It is split at random between the two lines.
fn draw_lines(random: &mut fastrand::Rng, most_loss: f64) -> [Impairment; 2] {
    let (loss, split) = (most_loss * (random.f64() / 0.75).min(1.0), random.f64());
    [split, 1.0 - split].map(|share| {
        let delay = Duration::from_micros(random.u64(100..50_000));
        Impairment {
            delay,
            jitter: delay.mul_f64(random.f64()),
            loss: 1.0 - (1.0 - loss).powf(share),
            duplicate: random.f64() * 0.05,
            reorder: random.f64() * 0.05,
            rate: random.bool().then(|| 2e6 * 50_f64.powf(random.f64())),
            seed: None,
        }
    })
}

/// Each with its tick, in order.
fn draw_mishaps(random: &mut fastrand::Rng, most_peers: u16, ticks: u32) -> Vec<(u32, Mishap)> {
    let (peers, mut mishaps) = (random.u16(2..=most_peers), vec![(0, Mishap::Arrival)]);
    for _ in 1..peers {
        let latest = if random.u8(..3) == 0 { ticks } else { 40 };
        mishaps.push((random.u32(..latest), Mishap::Arrival));
    }
    for _ in 0..random.u16(..=peers / 2) {
        mishaps.push((
            random.u32(..ticks),
            if random.u8(..4) == 0 { Mishap::Departure } else { Mishap::Crash },
        ));
    }
    for _ in 0..random.u8(..=3) {
        // The longest outlast the 30 s for which messages can be repaired.
        let began = random.u32(..ticks);
        mishaps
            .extend([(began, Mishap::Partition), (began + random.u32(10..1000), Mishap::Healing)]);
    }
    mishaps.sort_by_key(|(tick, _)| *tick);
    mishaps
}

impl Story<'_> {
    fn suffer(&mut self, mishap: Mishap) -> Result<()> {
        let (running, random) = (self.simulator.running(), &mut self.simulator.random);
        let mortals: Vec<_> = running.iter().filter(|id| self.topology.may_go(**id)).collect();
        match (mishap, random.choice(mortals).filter(|_| running.len() > 2).copied()) {
            (Mishap::Arrival, _) => {
                let id = self.topology.arrive(&mut self.simulator, &mut self.setup)?;
                let peer = self.simulator.on(id, |machine| machine.channels.me())?.id;
                self.record(
                    "arrivals",
                    &format!("{id} arrives as {peer}, by the link of {}", self.setup.inviter),
                );
            }
            (Mishap::Crash, Some(victim)) => {
                self.simulator.crash(victim);
                self.record("crashes", &format!("{victim} crashes"));
            }
            (Mishap::Departure, Some(leaver)) => {
                self.simulator.stop(leaver);
                self.record("departures", &format!("{leaver} leaves"));
            }
            (Mishap::Partition, _) => {
                let (share, is_one_way) = (random.f64(), random.u8(..4) == 0);
                let side: BTreeSet<MachineId> =
                    running.into_iter().filter(|_| random.f64() < share).collect();
                let numbers: Vec<_> = side.iter().map(|id| id.0).collect();
                self.record(
                    "partitions",
                    &format!(
                        "peers {numbers:?} are {}",
                        if is_one_way { "no longer heard" } else { "cut off" }
                    ),
                );
                self.simulator.network().barrier = Some(Box::new(move |from, to, _| {
                    side.contains(&from) != side.contains(&to)
                        && (side.contains(&from) || !is_one_way)
                }));
            }
            (Mishap::Healing, _) => {
                self.simulator.network().barrier = None;
                self.tell(|_| "the network heals".into());
            }
            (Mishap::Crash | Mishap::Departure, None) => {}
        }
        Ok(())
    }

    /// Delay, jitter, bandwidth and skew are no faults, and stay.
    fn end_faults(&mut self) {
        let lines = self.setup.line.map(|line| Impairment {
            loss: 0.0,
            duplicate: 0.0,
            reorder: 0.0,
            ..line
        });
        self.simulator
            .running()
            .into_iter()
            .for_each(|id| self.simulator.network().impair(id, lines));
        self.simulator.network().barrier = None;
        self.tell(|_| "the faults end, and the users stop".into());
    }

    fn await_agreement(mut self) -> Result<Outcome> {
        let (began, mut agreed_at) = (self.simulator.now(), None::<Time>);
        let lag = loop {
            let (now, verdict) =
                (self.simulator.now(), agreement::check(&mut self.simulator, &self.users));
            agreed_at = verdict.as_ref().ok().and(agreed_at.or(Some(now)));
            if let Err(difference) = &verdict {
                self.tell(|_| difference.to_string());
            }
            if now >= began + CALM {
                break verdict?;
            }
            if now == began + LAST_WORDS {
                self.say_last_words()?;
            }
            self.simulator.run_for(CHECK_INTERVAL)?;
            self.topology.check(&mut self.simulator)?;
        };
        agreement::check_last_words(&mut self.simulator)?;
        for id in self.simulator.running() {
            let (messages, gaps, traffic) = self.simulator.on(id, |machine| {
                Ok((
                    machine.witness.borrow().messages,
                    machine.witness.borrow().directory_gaps,
                    machine.channels.traffic()?,
                ))
            })?;
            for (what, count) in [
                ("numbered messages checked", messages),
                ("gaps covered by snapshots", gaps),
                ("repairs", traffic.repairs_sent),
            ] {
                *self.counts.entry(what).or_default() += count;
            }
        }
        let trace = self.simulator.network().trace();
        Ok(Outcome {
            agreed_after: agreed_at.unwrap_or(began).since(began),
            lag,
            counts: self.counts,
            trace,
        })
    }

    fn say_last_words(&mut self) -> Result<()> {
        let speak = |machine: &Machine| {
            let peers = machine.channels.peers()?.into_iter().map(|peer| Some(peer.id));
            peers.chain([None]).try_for_each(|to| machine.witness.borrow_mut().send(to, 100))
        };
        self.simulator.running().into_iter().try_for_each(|id| self.simulator.on(id, speak))
    }

    fn record(&mut self, kind: &'static str, account: &str) {
        *self.counts.entry(kind).or_default() += 1;
        self.tell(|_| account.into());
    }

    fn tell(&self, line: impl FnOnce(&Self) -> String) {
        if let Some(notebook) = self.narrator {
            notebook.say(format!(
                "{:7.2} {}",
                self.simulator.now().seconds_since(Time::default()),
                line(self)
            ));
        }
    }
}
