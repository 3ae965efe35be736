//! One run of `lab faults`: a random schedule of arrivals, crashes, partitions and shutdowns,
//! followed by a wait for convergence.

use super::shutdown::{MachineDisks, StoppedMachine};
use super::users::{SimulatedUsers, UserAction};
use super::{FaultsOptions, agreement, topology::FaultTopology};
use crate::ExperimentRunner;
use crate::simulator::{
    LinkImpairments, Machine, MachineId, MachineSetup, ModuleStack, SimulatedDisk, Simulator,
};
use madake_kit::Impairment;
use madake_module::{Result, Time};
use madake_world::environment::Environment;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long after the faults end the survivors must have converged.
pub(super) const CONVERGENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// The time between convergence checks after the faults end.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// How long after the faults end each survivor sends a final numbered message, to everyone and to
/// each peer.
const FINAL_MESSAGES_DELAY: Duration = Duration::from_secs(25);
/// The length of a tick. Users act, and scheduled events happen, once a tick.
const ACTION_INTERVAL: Duration = Duration::from_millis(50);
/// The 30 s for which messages can be retransmitted, in ticks. The longest partitions outlast them.
const RETRANSMISSION_TICKS: u32 = 600;
/// After a shutdown, a machine resumes once in about this many ticks.
const TICKS_PER_RESUMPTION: u8 = 20;

/// The measurements of a run that passed.
pub(super) struct FaultRun {
    /// The time from the end of the faults until the survivors agreed and stayed in agreement.
    pub(super) agreed_after: Duration,
    /// The largest lag between copies of a spinning object, in seconds, from [`agreement::check`].
    pub(super) lag: f64,
    /// How often each kind of event and action happened.
    pub(super) counts: BTreeMap<&'static str, u64>,
    /// The hash of every datagram in the run.
    pub(super) trace: u64,
}

#[derive(Clone, Copy)]
enum ScheduledEvent {
    Arrival,
    Crash,
    Departure,
    Partition,
    PartitionHealed,
    /// Everyone stops, and some resume.
    Shutdown,
}

struct FaultScenario<'a> {
    simulator: Simulator,
    setup: MachineSetup,
    topology: FaultTopology,
    users: SimulatedUsers,
    disks: MachineDisks,
    /// The machines that have yet to resume after a shutdown, the next one last.
    resuming: Vec<StoppedMachine>,
    counts: BTreeMap<&'static str, u64>,
    /// Where `--verbose` lines go, if they are wanted.
    verbose_log: Option<&'a ExperimentRunner>,
}

/// Simulates the run with this seed. Fails if an invariant is violated or the survivors do not
/// converge.
pub(super) fn simulate(
    seed: u64,
    options: &FaultsOptions,
    runner: &ExperimentRunner,
) -> Result<FaultRun> {
    let mut simulator = Simulator::new(seed);
    let random = &mut simulator.random;
    let stack = ModuleStack::Cubes { cubes: random.u32(1..=12) };
    let link = random_link(random, f64::from(options.loss) / 100.0);
    let mut setup = MachineSetup { transport: options.transport, ..MachineSetup::new(stack, link) };
    setup.settings.push(("channels.crowd", options.crowd.to_string()));
    let topology = FaultTopology::random(&mut setup, random);
    let ticks = random.u32(200..=1600);
    let events = random_schedule(random, options.peers, ticks);
    let mut scenario = FaultScenario {
        simulator,
        setup,
        topology,
        users: SimulatedUsers::default(),
        disks: MachineDisks::default(),
        resuming: Vec::new(),
        counts: BTreeMap::new(),
        verbose_log: options.verbose.then_some(runner),
    };
    scenario.log(|scenario| {
        format!("up {}; down {}", scenario.setup.link.up, scenario.setup.link.down)
    });
    scenario.log(|scenario| scenario.topology.describe(&scenario.setup));
    let mut events = events.into_iter().peekable();
    for tick in 0..ticks {
        runner.check_cancelled()?;
        while let Some((_, event)) = events.next_if(|(due, _)| *due <= tick) {
            scenario.apply(event)?;
        }
        if scenario.simulator.random.u8(..TICKS_PER_RESUMPTION) == 0 {
            scenario.resume_next()?;
        }
        if let Some(UserAction { kind, description }) = scenario.users.act(&mut scenario.simulator)
        {
            scenario.record(kind, &description);
        }
        scenario.simulator.run_for(ACTION_INTERVAL)?;
        scenario.topology.check(&mut scenario.simulator)?;
    }
    while !scenario.resuming.is_empty() {
        scenario.resume_next()?;
    }
    scenario.end_faults();
    scenario.await_agreement()
}

/// Chooses the impairments of every machine's link. One run in four has the maximum loss. The loss
/// is split at random between the uplink and the downlink.
fn random_link(random: &mut fastrand::Rng, max_loss: f64) -> LinkImpairments {
    let loss = max_loss * (random.f64() / 0.75).min(1.0);
    let split = random.f64();
    let [up, down] = [split, 1.0 - split].map(|share| {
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
    });
    LinkImpairments { up, down }
}

/// Chooses the run's events, each with the tick at which it happens, sorted by tick.
fn random_schedule(
    random: &mut fastrand::Rng,
    max_peers: u16,
    ticks: u32,
) -> Vec<(u32, ScheduledEvent)> {
    let peers = random.u16(2..=max_peers);
    let mut events = vec![(0, ScheduledEvent::Arrival)];
    for _ in 1..peers {
        let latest = if random.u8(..3) == 0 { ticks } else { 40 };
        events.push((random.u32(..latest), ScheduledEvent::Arrival));
    }
    for _ in 0..random.u16(..=peers / 2) {
        events.push((
            random.u32(..ticks),
            if random.u8(..4) == 0 { ScheduledEvent::Departure } else { ScheduledEvent::Crash },
        ));
    }
    let mut long_partitions = Vec::new();
    for _ in 0..random.u8(..=3) {
        let began = random.u32(..ticks);
        let healed = began + random.u32(10..1000);
        events.extend([
            (began, ScheduledEvent::Partition),
            (healed, ScheduledEvent::PartitionHealed),
        ]);
        if healed - began > RETRANSMISSION_TICKS {
            long_partitions.push(began..healed);
        }
    }
    for _ in 0..random.u8(..=2) {
        let tick = random.u32(..ticks);
        // A shutdown would spare a long partition from having to be mended by snapshots.
        if !long_partitions.iter().any(|partition| partition.contains(&tick)) {
            events.push((tick, ScheduledEvent::Shutdown));
        }
    }
    events.sort_by_key(|(tick, _)| *tick);
    events
}

impl FaultScenario<'_> {
    fn apply(&mut self, event: ScheduledEvent) -> Result<()> {
        let running = self.simulator.running();
        let random = &mut self.simulator.random;
        let removable: Vec<_> =
            running.iter().filter(|id| self.topology.may_leave(**id, &running)).collect();
        match (event, random.choice(removable).filter(|_| running.len() > 2).copied()) {
            (ScheduledEvent::Arrival, _) => {
                let id = self.start(SimulatedDisk::default())?;
                let peer = self.simulator.on(id, |machine| machine.channels.me())?.id;
                self.record(
                    "arrivals",
                    &format!("{id} arrives as {peer}, by the link of {}", self.setup.inviter),
                );
            }
            (ScheduledEvent::Crash, Some(victim)) => {
                self.disks.stop(&mut self.simulator, victim, true);
                self.record("crashes", &format!("{victim} crashes"));
            }
            (ScheduledEvent::Departure, Some(leaver)) => {
                self.disks.stop(&mut self.simulator, leaver, false);
                self.record("departures", &format!("{leaver} leaves"));
            }
            (ScheduledEvent::Partition, _) => {
                let share = random.f64();
                let is_one_way = random.u8(..4) == 0;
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
                self.simulator.network().drop_filter = Some(Box::new(move |from, to, _| {
                    side.contains(&from) != side.contains(&to)
                        && (side.contains(&from) || !is_one_way)
                }));
            }
            (ScheduledEvent::PartitionHealed, _) => {
                self.simulator.network().drop_filter = None;
                self.log(|_| "the network heals".into());
            }
            (ScheduledEvent::Shutdown, _) => {
                self.count_traffic()?;
                self.users.let_go(&mut self.simulator);
                let resuming = self.disks.shut_down(&mut self.simulator)?;
                self.record(
                    "shutdowns",
                    &format!("everyone stops, and {} will resume", resuming.len()),
                );
                self.resuming.extend(resuming);
                self.resume_next()?;
            }
            (ScheduledEvent::Crash | ScheduledEvent::Departure, None) => {}
        }
        Ok(())
    }

    fn start(&mut self, disk: SimulatedDisk) -> Result<MachineId> {
        self.setup.disk = Some(disk.clone());
        let id = self.topology.arrive(&mut self.simulator, &mut self.setup)?;
        self.disks.running.insert(id, disk);
        Ok(id)
    }

    /// Starts the next machine that is to resume, and fails if an object that it had seen removed is back.
    fn resume_next(&mut self) -> Result<()> {
        let Some(StoppedMachine { disk, durable_as, removed }) = self.resuming.pop() else {
            return Ok(());
        };
        let id = self.start(disk)?;
        self.simulator.on(id, |machine| {
            let objects = machine.host.service::<Environment>()?.objects()?;
            if let Some(object) = objects.iter().find(|object| removed.contains(&object.id)) {
                return Err(
                    format!("{id} has resumed with {}, which was removed", object.name).into()
                );
            }
            machine.checker.borrow_mut().removed.extend(removed);
            Ok(())
        })?;
        if let Some(old) = durable_as {
            self.users.move_to(old, id);
        }
        self.record("resumptions", &format!("{id} resumes from a disk"));
        Ok(())
    }

    /// Ends loss, duplication, reordering and partitions. Delay, jitter, bandwidth limits and clock
    /// skew stay.
    fn end_faults(&mut self) {
        let without_faults = |line| Impairment { loss: 0.0, duplicate: 0.0, reorder: 0.0, ..line };
        let link = LinkImpairments {
            up: without_faults(self.setup.link.up),
            down: without_faults(self.setup.link.down),
        };
        for id in self.simulator.running() {
            self.simulator.network().impair(id, link);
        }
        self.simulator.network().drop_filter = None;
        self.log(|_| "the faults end, and the users stop".into());
    }

    /// Runs for [`CONVERGENCE_TIMEOUT`], and fails unless the survivors then agree.
    fn await_agreement(mut self) -> Result<FaultRun> {
        let began = self.simulator.now();
        let mut agreed_at: Option<Time> = None;
        let lag = loop {
            let now = self.simulator.now();
            let verdict = agreement::check(&mut self.simulator, &self.users);
            agreed_at = verdict.as_ref().ok().and(agreed_at.or(Some(now)));
            if let Err(difference) = &verdict {
                self.log(|_| difference.to_string());
            }
            if now >= began + CONVERGENCE_TIMEOUT {
                break verdict?;
            }
            if now == began + FINAL_MESSAGES_DELAY {
                self.send_final_messages()?;
            }
            self.simulator.run_for(CHECK_INTERVAL)?;
            self.topology.check(&mut self.simulator)?;
        };
        agreement::check_final_messages(&mut self.simulator)?;
        self.count_traffic()?;
        let trace = self.simulator.network().trace();
        Ok(FaultRun {
            agreed_after: agreed_at.unwrap_or(began).since(began),
            lag,
            counts: self.counts,
            trace,
        })
    }

    /// Adds the running machines' counts to the run's. Call it once for each machine, at its end.
    fn count_traffic(&mut self) -> Result<()> {
        for id in self.simulator.running() {
            let (messages, gaps, traffic) = self.simulator.on(id, |machine| {
                Ok((
                    machine.checker.borrow().messages,
                    machine.checker.borrow().directory_gaps,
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
        Ok(())
    }

    fn send_final_messages(&mut self) -> Result<()> {
        let send_to_all = |machine: &Machine| {
            let peers = machine.channels.peers()?.into_iter().map(|peer| Some(peer.id));
            peers.chain([None]).try_for_each(|to| machine.checker.borrow_mut().send(to, 100))
        };
        self.simulator.running().into_iter().try_for_each(|id| self.simulator.on(id, send_to_all))
    }

    /// Counts an event under `kind`, and logs its description.
    fn record(&mut self, kind: &'static str, description: &str) {
        *self.counts.entry(kind).or_default() += 1;
        self.log(|_| description.into());
    }

    /// With `--verbose`, logs a line with the true time.
    fn log(&self, line: impl FnOnce(&Self) -> String) {
        if let Some(runner) = self.verbose_log {
            runner.report_progress(format!(
                "{:7.2} {}",
                self.simulator.now().seconds_since(Time::default()),
                line(self)
            ));
        }
    }
}
