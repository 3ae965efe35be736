//! `lab world`: how each participant's traffic scales under interest management. Avatars walk in a
//! world that is divided into cells, or with `--crowd` participants idle in a world with none.

use crate::simulator::{
    AVATAR, LinkImpairments, MachineId, MachineSetup, ModuleStack, Simulator, StandardTransport,
};
use crate::statistics::{maximum, mean};
use crate::{ExperimentRunner, Findings};
use madake_kit::Impairment;
use madake_module::Result;
use madake_world::{Pose, cells::Grid, environment::Posture};
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

/// The width of a cell.
const CELL_METRES: f64 = 20.0;
/// The density of avatars, which gives each about ten neighbours in the nine cells around it.
const AVATARS_PER_CELL: f64 = 1.1;
const STEP_INTERVAL: Duration = Duration::from_millis(500);
/// The length of a step, which with [`STEP_INTERVAL`] makes a walking pace of 1.4 m/s.
const STEP_METRES: f64 = 0.7;
const ARRIVAL_INTERVAL: Duration = Duration::from_millis(10);
const LINK_DELAY: Duration = Duration::from_millis(10);
/// How long the session runs between the last arrival and the measurement.
const SETTLING_TIME: Duration = Duration::from_secs(20);
/// A participant must see every avatar within this many cells' widths.
const MUST_SEE_CELLS: f64 = 0.6;
/// A participant must see no avatar beyond this many cells' widths.
const MUST_NOT_SEE_CELLS: f64 = 3.5;

#[derive(clap::Args)]
pub(crate) struct WorldOptions {
    /// The world grows with their number
    #[arg(long, value_delimiter = ',', default_value = "100,1000", value_parser = clap::value_parser!(u16).range(2..=4000))]
    avatars: Vec<u16>,
    #[arg(long, value_enum, default_value = "multicast")]
    transport: StandardTransport,
    /// Have no cells and no avatars, and measure idling and one more arrival
    #[arg(long)]
    crowd: bool,
    /// How long to measure
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// On each line, in per cent
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=50))]
    loss: u8,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// The measurements for one number of avatars.
struct WorldResult {
    avatars: u16,
    /// The mean number of peers that a participant knows.
    neighbours: f64,
    /// The mean bytes a second that a participant sends and receives, together.
    traffic: f64,
    /// The bytes a second of the participant with the most traffic.
    busiest: f64,
    /// The bytes a second of the participant with the least traffic.
    quietest: f64,
    /// With `--crowd`, the bytes that one more arrival adds to each other participant's traffic.
    arrival: Option<f64>,
    visibility: VisibilityCounts,
}

/// Totals over every check of what the participants see.
#[derive(Default)]
struct VisibilityCounts {
    /// How many times an avatar was near enough that it had to be seen.
    due: usize,
    /// How many of the `due` avatars were absent, or more than three steps from their true position.
    missed: usize,
    /// How many times an avatar was seen although it was far out of range.
    ghosts: usize,
}

impl WorldResult {
    /// The criteria: every participant has traffic, under 5% of the due sightings are missed, and no
    /// avatar is seen from out of range.
    fn failures(&self) -> Vec<String> {
        let Self { avatars, visibility: VisibilityCounts { due, missed, ghosts }, .. } = *self;
        let mut failures = Vec::new();
        if self.quietest == 0.0 {
            failures.push(format!("with {avatars} participants, one had no traffic"));
        }
        if missed > 0 && missed * 20 >= due {
            failures
                .push(format!("with {avatars} avatars, 5% or more of the sightings were missed"));
        }
        if ghosts > 0 {
            failures.push(format!("with {avatars} avatars, some were seen from out of range"));
        }
        failures
    }
}

pub(crate) fn run(options: &WorldOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let measure = |nth| {
        WalkingWorld::populate(options.avatars[nth as usize], options, runner)?
            .measure(options, runner)
    };
    let cases: Vec<_> = runner
        .run_parallel(options.avatars.len() as u64, measure)?
        .into_iter()
        .collect::<Result<_>>()?;
    let mut lines =
        vec!["avatars  peers of each  bytes a second: mean  over the first  busiest".to_owned()];
    let mut reports = Vec::new();
    for WorldResult { avatars, neighbours, traffic, busiest, arrival, visibility, .. } in &cases {
        let VisibilityCounts { due, missed, ghosts } = visibility;
        let ratio = traffic / cases[0].traffic;
        let more = arrival.map_or_else(
            || format!("{missed} of {due} sightings missed, {ghosts} ghosts"),
            |bytes| format!("an arrival adds {bytes:.0} bytes"),
        );
        lines.push(format!(
            "{avatars:7} {neighbours:14.1} {traffic:21.0} {ratio:15.2} {busiest:8.0}  {more}"
        ));
        reports.push(json!({
            "avatars": avatars, "neighbours": neighbours, "traffic": traffic, "ratio": ratio, "busiest": busiest,
            "arrival": arrival, "sightings": due, "missed": missed, "ghosts": ghosts,
        }));
    }
    let failures = cases.iter().flat_map(WorldResult::failures).collect();
    Ok(Findings { json: json!({ "cases": reports }), lines, failures })
}

/// The true position of one avatar, in metres, and its heading in radians.
struct Walker {
    position: [f64; 3],
    heading: f64,
}

struct WalkingWorld {
    simulator: Simulator,
    setup: MachineSetup,
    /// The width of the square world, in metres.
    side: f64,
    /// The avatars, indexed by machine number. It is empty with `--crowd`.
    walkers: Vec<Walker>,
}

impl WalkingWorld {
    fn populate(count: u16, options: &WorldOptions, runner: &ExperimentRunner) -> Result<Self> {
        let line = Impairment {
            delay: LINK_DELAY,
            loss: f64::from(options.loss) / 100.0,
            ..Impairment::default()
        };
        let stack = ModuleStack::Avatars(Grid::new(CELL_METRES).filter(|_| !options.crowd));
        let setup = MachineSetup {
            transport: options.transport,
            ..MachineSetup::new(stack, LinkImpairments::symmetric(line))
        };
        let side = CELL_METRES * (f64::from(count) / AVATARS_PER_CELL).sqrt();
        let mut this =
            Self { simulator: Simulator::new(options.seed), setup, side, walkers: Vec::new() };
        for _ in 0..count {
            runner.check_cancelled()?;
            if !options.crowd {
                let random = &mut this.simulator.random;
                let position = [random.f64() * side, 0.0, random.f64() * side];
                let start = position.map(|coordinate| coordinate.to_string()).join(",");
                this.setup.settings =
                    vec![("environment.avatar", AVATAR.into()), ("environment.start", start)];
                this.walkers
                    .push(Walker { position, heading: random.f64() * std::f64::consts::TAU });
            }
            this.simulator.start(&this.setup)?;
            this.simulator.run_for(ARRIVAL_INTERVAL * if options.crowd { 5 } else { 1 })?;
        }
        // In crowd mode a newcomer's heartbeats slow down over minutes, so settling takes longer.
        this.walk(SETTLING_TIME * if options.crowd { 5 } else { 1 }, runner)?;
        Ok(this)
    }

    fn measure(mut self, options: &WorldOptions, runner: &ExperimentRunner) -> Result<WorldResult> {
        let machines = self.simulator.running();
        let duration = Duration::from_secs(options.seconds.into());
        let mut visibility = VisibilityCounts::default();
        let bytes = self.bytes_during(machines.len(), |this| {
            for second in 0..options.seconds {
                this.walk(Duration::from_secs(1), runner)?;
                if second % 5 == 0 {
                    for nth in 0..this.walkers.len() {
                        this.check_visibility(nth, &mut visibility)?;
                    }
                }
            }
            Ok(())
        })?;
        let peers = machines
            .iter()
            .map(|id| self.simulator.on(*id, |machine| Ok(machine.channels.peers()?.len() as f64)));
        let neighbours = mean(peers.collect::<Result<Vec<_>>>()?);
        let arrive = |this: &mut Self| {
            this.simulator.start(&this.setup).and_then(|_| this.walk(duration, runner))
        };
        let with_arrival =
            options.crowd.then(|| self.bytes_during(machines.len(), arrive)).transpose()?;
        let traffic = mean(bytes.iter().copied());
        let busiest = maximum(bytes.iter().copied());
        let quietest = bytes.iter().copied().fold(f64::MAX, f64::min);
        Ok(WorldResult {
            avatars: machines.len() as u16,
            neighbours,
            traffic: traffic / duration.as_secs_f64(),
            busiest: busiest / duration.as_secs_f64(),
            arrival: with_arrival.map(|bytes| mean(bytes) - traffic),
            quietest: quietest / duration.as_secs_f64(),
            visibility,
        })
    }

    /// The bytes that each of the first `machines` machines sends and receives during `activity`.
    fn bytes_during(
        &mut self,
        machines: usize,
        activity: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<f64>> {
        self.simulator.network().reset_byte_counts();
        activity(self)?;
        Ok(self.simulator.network().bytes[..machines]
            .iter()
            .map(|counts| (counts.sent + counts.received) as f64)
            .collect())
    }

    /// Runs the simulation for `duration`. The avatars step one after another, and turn back at the
    /// world's edge.
    fn walk(&mut self, duration: Duration, runner: &ExperimentRunner) -> Result<()> {
        let count = self.walkers.len() as u32;
        let end = self.simulator.now() + duration;
        while self.simulator.now() < end {
            runner.check_cancelled()?;
            let next = self.simulator.now() + STEP_INTERVAL;
            for (id, Walker { position, heading }) in (0..).map(MachineId).zip(&mut self.walkers) {
                *heading += (self.simulator.random.f64() - 0.5) * 0.4;
                let [x, z] = [
                    position[0] + STEP_METRES * heading.cos(),
                    position[2] + STEP_METRES * heading.sin(),
                ];
                if [x, z].iter().all(|coordinate| (0.0..self.side).contains(coordinate)) {
                    *position = [x, 0.0, z];
                } else {
                    *heading += std::f64::consts::PI;
                }
                // The error is ignored, because setting a posture fails until the participant has
                // joined.
                let _ = self.simulator.on(id, |machine| {
                    machine.environment()?.set_posture(Posture::standing(*position))
                });
                self.simulator.run_for(STEP_INTERVAL / count)?;
            }
            self.simulator.run_until(next)?;
        }
        Ok(())
    }

    /// Compares the avatars that participant `nth` sees with their true positions.
    fn check_visibility(&mut self, nth: usize, counts: &mut VisibilityCounts) -> Result<()> {
        let (objects, now) = self.simulator.on(MachineId(nth), |machine| {
            Ok((machine.environment()?.objects()?, machine.host.now()))
        })?;
        let seen = BTreeMap::from_iter(
            objects.iter().map(|object| (object.name.as_str(), object.motion.at(now))),
        );
        let place = |walker: &Walker| Pose::at(walker.position);
        let apart =
            |walker: &Walker| place(walker).distance_to(place(&self.walkers[nth])) / CELL_METRES;
        let near = self
            .walkers
            .iter()
            .enumerate()
            .filter(|(other, walker)| *other != nth && apart(walker) < MUST_SEE_CELLS);
        for (other, walker) in near {
            let shown = seen.get(MachineId(other).to_string().as_str());
            counts.due += 1;
            counts.missed += usize::from(
                shown.is_none_or(|pose| pose.distance_to(place(walker)) > 3.0 * STEP_METRES),
            );
        }
        let numbers = seen.keys().filter_map(|name| name.rsplit(' ').next()?.parse::<usize>().ok());
        counts.ghosts +=
            numbers.filter(|other| apart(&self.walkers[*other]) > MUST_NOT_SEE_CELLS).count();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missed_avatars_ghosts_or_a_silent_participant_fail() {
        let failures = |quietest, due, missed, ghosts| {
            let visibility = VisibilityCounts { due, missed, ghosts };
            let result = WorldResult {
                avatars: 30,
                neighbours: 10.0,
                traffic: 7000.0,
                busiest: 9000.0,
                quietest,
                arrival: None,
                visibility,
            };
            result.failures().len()
        };
        assert_eq!([failures(1.0, 100, 4, 0), failures(1.0, 0, 0, 0)], [0; 2]);
        assert_eq!(
            [failures(1.0, 100, 5, 0), failures(1.0, 100, 0, 1), failures(0.0, 0, 0, 0)],
            [1; 3]
        );
    }
}
