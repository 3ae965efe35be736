//! Avatars that walk in a world with cells, or stand in a crowd: what each participant sends and gets.

use crate::numbers::{mean, most};
use crate::simulator::{AVATAR, Carrier, MachineId, Setup, Simulator, Stack};
use crate::{Findings, Notebook};
use madake_kit::Impairment;
use madake_module::Result;
use madake_world::{Pose, cells::Grid, environment::Posture};
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

/// In metres.
const CELL: f64 = 20.0;
/// For about ten neighbours in nine cells.
const AVATARS_TO_A_CELL: f64 = 1.1;
const STEP: Duration = Duration::from_millis(500);
/// In metres: a walking pace.
const STRIDE: f64 = 0.7;
const BETWEEN_ARRIVALS: Duration = Duration::from_millis(10);
const DELAY: Duration = Duration::from_millis(10);
const SETTLING_TIME: Duration = Duration::from_secs(20);
/// In cells' widths. Whoever is nearer must be seen, and nobody who is further than the second.
const SIGHT: [f64; 2] = [0.6, 3.5];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The world grows with their number
    #[arg(long, value_delimiter = ',', default_value = "100,1000", value_parser = clap::value_parser!(u16).range(2..=4000))]
    avatars: Vec<u16>,
    #[arg(long, value_enum, default_value = "multicast")]
    transport: Carrier,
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

/// Traffic is in bytes a second, sent and received together.
struct Case {
    avatars: u16,
    neighbours: f64,
    traffic: f64,
    busiest: f64,
    /// The bytes that one more arrival adds for each of the others.
    arrival: Option<f64>,
    /// Of the avatars that should be seen: how many, and how many are missing or in the wrong place.
    sightings: [usize; 2],
    ghosts: usize,
}

pub(crate) fn run(options: &Options, notebook: &Notebook) -> Result<Findings> {
    let measure = |nth| {
        Field::populate(options.avatars[nth as usize], options, notebook)?
            .measure(options, notebook)
    };
    let cases: Vec<_> = notebook
        .share_out(options.avatars.len() as u64, measure)?
        .into_iter()
        .collect::<Result<_>>()?;
    let mut lines =
        vec!["avatars  peers of each  bytes a second: mean  over the first  busiest".to_owned()];
    let mut reports = Vec::new();
    for Case { avatars, neighbours, traffic, busiest, arrival, sightings: [due, missed], ghosts } in
        &cases
    {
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
    Ok(Findings { json: json!({ "cases": reports }), lines, has_passed: true })
}

struct Walker {
    here: [f64; 3],
    heading: f64,
}

struct Field {
    simulator: Simulator,
    setup: Setup,
    /// In metres.
    side: f64,
    /// None in a crowd.
    walkers: Vec<Walker>,
}

impl Field {
    fn populate(count: u16, options: &Options, notebook: &Notebook) -> Result<Self> {
        let line = Impairment {
            delay: DELAY,
            loss: f64::from(options.loss) / 100.0,
            ..Impairment::default()
        };
        let stack = Stack::Avatars(Grid::new(CELL).filter(|_| !options.crowd));
        let setup = Setup { carrier: options.transport, ..Setup::new(stack, [line; 2]) };
        let side = CELL * (f64::from(count) / AVATARS_TO_A_CELL).sqrt();
        let mut this =
            Self { simulator: Simulator::new(options.seed), setup, side, walkers: Vec::new() };
        for _ in 0..count {
            notebook.go_on()?;
            if !options.crowd {
                let random = &mut this.simulator.random;
                let here = [random.f64() * side, 0.0, random.f64() * side];
                let start = here.map(|it| it.to_string()).join(",");
                this.setup.settings =
                    vec![("environment.avatar", AVATAR.into()), ("environment.start", start)];
                this.walkers.push(Walker { here, heading: random.f64() * std::f64::consts::TAU });
            }
            this.simulator.start(&this.setup)?;
            this.simulator.run_for(BETWEEN_ARRIVALS * if options.crowd { 5 } else { 1 })?;
        }
        // In a crowd a newcomer's first beats thin out over minutes.
        this.walk(SETTLING_TIME * if options.crowd { 5 } else { 1 }, notebook)?;
        Ok(this)
    }

    fn measure(mut self, options: &Options, notebook: &Notebook) -> Result<Case> {
        let (machines, spell) =
            (self.simulator.running(), Duration::from_secs(options.seconds.into()));
        let (mut sightings, mut ghosts) = ([0; 2], 0);
        let bytes = self.bytes_during(machines.len(), |this| {
            (0..options.seconds).try_for_each(|second| {
                this.walk(Duration::from_secs(1), notebook)?;
                if second % 5 == 0 {
                    (0..this.walkers.len())
                        .try_for_each(|nth| this.look(nth, &mut sightings, &mut ghosts))?;
                }
                Ok(())
            })
        })?;
        let peers = machines
            .iter()
            .map(|id| self.simulator.on(*id, |it| Ok(it.channels.peers()?.len() as f64)));
        let neighbours = mean(peers.collect::<Result<Vec<_>>>()?);
        let arrive = |this: &mut Self| {
            this.simulator.start(&this.setup).and_then(|_| this.walk(spell, notebook))
        };
        let with_arrival =
            options.crowd.then(|| self.bytes_during(machines.len(), arrive)).transpose()?;
        let [traffic, busiest] = [mean(bytes.iter().copied()), most(bytes)];
        Ok(Case {
            avatars: machines.len() as u16,
            neighbours,
            traffic: traffic / spell.as_secs_f64(),
            busiest: busiest / spell.as_secs_f64(),
            arrival: with_arrival.map(|bytes| mean(bytes) - traffic),
            sightings,
            ghosts,
        })
    }

    /// For each of the first so many machines.
    fn bytes_during(
        &mut self,
        machines: usize,
        happen: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<f64>> {
        self.simulator.network().bytes.fill([0; 2]);
        happen(self)?;
        Ok(self.simulator.network().bytes[..machines]
            .iter()
            .map(|[up, down]| (up + down) as f64)
            .collect())
    }

    /// Each steps in its turn, and turns back at the edge.
    fn walk(&mut self, duration: Duration, notebook: &Notebook) -> Result<()> {
        let (count, end) = (self.walkers.len() as u32, self.simulator.now() + duration);
        while self.simulator.now() < end {
            notebook.go_on()?;
            let next = self.simulator.now() + STEP;
            for (id, Walker { here, heading }) in (0..).map(MachineId).zip(&mut self.walkers) {
                *heading += (self.simulator.random.f64() - 0.5) * 0.4;
                let [x, z] = [here[0] + STRIDE * heading.cos(), here[2] + STRIDE * heading.sin()];
                if [x, z].iter().all(|it| (0.0..self.side).contains(it)) {
                    *here = [x, 0.0, z];
                } else {
                    *heading += std::f64::consts::PI;
                }
                // It fails until the participant has joined.
                let _ = self
                    .simulator
                    .on(id, |it| it.environment()?.set_posture(Posture::standing(*here)));
                self.simulator.run_for(STEP / count)?;
            }
            self.simulator.run_until(next)?;
        }
        Ok(())
    }

    /// Compares what one participant sees with where the others are.
    fn look(
        &mut self,
        nth: usize,
        [due, missed]: &mut [usize; 2],
        ghosts: &mut usize,
    ) -> Result<()> {
        let (objects, now) = self
            .simulator
            .on(MachineId(nth), |it| Ok((it.environment()?.objects()?, it.host.now())))?;
        let seen =
            BTreeMap::from_iter(objects.iter().map(|it| (it.name.as_str(), it.motion.at(now))));
        let place = |walker: &Walker| Pose::at(walker.here);
        let apart = |walker: &Walker| place(walker).distance_to(place(&self.walkers[nth])) / CELL;
        let near = self
            .walkers
            .iter()
            .enumerate()
            .filter(|(other, it)| *other != nth && apart(it) < SIGHT[0]);
        for (other, walker) in near {
            let shown = seen.get(MachineId(other).to_string().as_str());
            *due += 1;
            *missed +=
                usize::from(shown.is_none_or(|it| it.distance_to(place(walker)) > 3.0 * STRIDE));
        }
        let numbers = seen.keys().filter_map(|name| name.rsplit(' ').next()?.parse::<usize>().ok());
        *ghosts += numbers.filter(|other| apart(&self.walkers[*other]) > SIGHT[1]).count();
        Ok(())
    }
}
