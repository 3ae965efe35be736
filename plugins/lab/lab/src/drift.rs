//! `lab drift`: the experiments on latency compensation of the dissertation's chapters 5 and 6.
//! Drift is the angle between an object's orientation at the peer that turns it and at another
//! peer.

mod plots;
mod processes;
mod report;
mod script;
mod simulated;
mod track;

use crate::{ExperimentRunner, Findings, output_folder, tracked_hand::TrackerNoise};
use madake_kit::{Impairment, LagChoice};
use madake_module::Result;
use madake_world::asa::Method;
use script::DriftScript;
use std::path::PathBuf;
use track::Drift;

const MAX_RUNS: u64 = 1_000_000;

#[derive(clap::Args)]
pub(crate) struct DriftOptions {
    /// In degrees a second [default: 10,50,100]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..=1000))]
    speeds: Vec<u16>,
    /// How many peers watch one that acts [default: 1,2,3,4,5]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(1..200))]
    passive: Vec<u16>,
    /// How many peers all act, the third and fifth as trackers [default: 2,3,4,5,6]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u16).range(2..=200))]
    active: Vec<u16>,
    #[arg(long, value_delimiter = ',', default_values_t = Method::ALL)]
    methods: Vec<Method>,
    /// How many actions each active peer takes
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=3600))]
    actions: u16,
    /// The mean seconds from one to the next
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=3600))]
    interval: u16,
    /// The way from any peer to any other
    #[arg(long, value_name = "FAULTS", default_value = "delay=50ms,jitter=10ms")]
    impair: Impairment,
    /// Local lag: auto, or a time
    #[arg(long, default_value_t)]
    lag: LagChoice,
    /// The seconds from the last arrival to the first action
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(..=3600))]
    warm_up: u64,
    #[command(flatten)]
    noise: TrackerNoise,
    /// How many runs of each case [default: 5]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=MAX_RUNS))]
    seeds: Option<u64>,
    /// The first seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run real processes in real time, by default once with two peers at 100°/s
    #[arg(long)]
    processes: bool,
    /// Where to write the table, the CSV files and the plots
    #[arg(long, value_name = "DIR", default_value = "drift")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    /// One peer acts, and the others watch.
    Passive,
    /// Each peer acts on its own object.
    Active,
}

/// One combination of the experiment's parameters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DriftCase {
    roles: Activity,
    peers: u16,
    degrees_per_second: u16,
    method: Method,
}

impl DriftOptions {
    /// Every combination that the options ask for, sorted.
    fn cases(&self) -> Vec<DriftCase> {
        let (speeds, passive, active): (&[u16], &[u16], &[u16]) = if self.processes {
            (&[100], &[1], &[])
        } else {
            (&[10, 50, 100], &[1, 2, 3, 4, 5], &[2, 3, 4, 5, 6])
        };
        let speeds = if self.speeds.is_empty() { speeds } else { &self.speeds };
        let has_peer_counts = !(self.passive.is_empty() && self.active.is_empty());
        let (passive, active) =
            if has_peer_counts { (&*self.passive, &*self.active) } else { (passive, active) };
        let passive = passive.iter().map(|watchers| (Activity::Passive, watchers + 1));
        let mut cases = Vec::new();
        for (roles, peers) in passive.chain(active.iter().map(|peers| (Activity::Active, *peers))) {
            for &degrees_per_second in speeds {
                cases.extend(self.methods.iter().map(|&method| DriftCase {
                    roles,
                    peers,
                    degrees_per_second,
                    method,
                }));
            }
        }
        cases.sort();
        cases.dedup();
        cases
    }

    fn play(&self, case: DriftCase, seed: u64, runner: &ExperimentRunner) -> Result<Drift> {
        let script = DriftScript::write(self, case, seed);
        let views = if self.processes {
            processes::play(self, case, &script, runner)
        } else {
            simulated::play(self, case, &script, seed, runner)
        };
        views.and_then(|views| Drift::measure(&script, &views)).map_err(|why| {
            format!("with {} peers, {} and seed {seed}: {why}", case.peers, case.method).into()
        })
    }
}

pub(crate) fn run(options: &DriftOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let (cases, seeds) =
        (options.cases(), options.seeds.unwrap_or(if options.processes { 1 } else { 5 }));
    let runs = cases.len() as u64 * seeds;
    if runs > MAX_RUNS {
        return Err(format!("{runs} runs are over {MAX_RUNS}; ask for fewer cases or seeds").into());
    }
    output_folder::create(&options.out)?;
    let play = |nth: u64| {
        options.play(cases[(nth / seeds) as usize], options.seed.wrapping_add(nth % seeds), runner)
    };
    let drifts = runner.run_parallel(runs, play)?.into_iter().collect::<Result<Vec<_>>>()?;
    let results: Vec<_> =
        cases.into_iter().zip(drifts.chunks(seeds as usize).map(Drift::mean)).collect();
    let findings = report::findings(&results);
    report::write(&options.out, &results, &findings.lines)
        .and_then(|()| plots::draw(&options.out, &results))
        .map_err(|why| output_folder::unwritable(&options.out, why))?;
    runner.report_progress(format!(
        "the table, the CSV files and the plots are in {}",
        options.out.display()
    ));
    Ok(findings)
}
