//! Many sessions, each drawn from a seed: a time of faults while users work, and then a calm in
//! which the survivors must come to agree.

mod agreement;
mod story;
mod topology;
mod users;

use crate::numbers::{median, most};
use crate::{Findings, Notebook, simulator::Carrier};
use madake_module::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use story::{CALM, Outcome};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    runs: u64,
    /// The first run's seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The most peers in a run
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(2..=200))]
    peers: u16,
    /// The most loss in a run, in per cent
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u8).range(..=100))]
    loss: u8,
    #[arg(long, value_enum, default_value = "auto")]
    transport: Carrier,
    /// Above so many, the peers behave as a crowd
    #[arg(long, default_value_t = 50)]
    crowd: u16,
    /// Tell what happens, step by step
    #[arg(long)]
    verbose: bool,
}

pub(crate) fn run(options: &Options, notebook: &Notebook) -> Result<Findings> {
    let play = |number| {
        let seed = options.seed.wrapping_add(number);
        (seed, story::play(seed, options, notebook))
    };
    let runs = if options.verbose {
        (0..options.runs).take_while(|_| notebook.go_on().is_ok()).map(play).collect()
    } else {
        notebook.share_out(options.runs, play)?
    };
    notebook.go_on().map(|()| summarise(options, runs.into_iter().collect()))
}

fn summarise(options: &Options, runs: BTreeMap<u64, Result<Outcome>>) -> Findings {
    let passed: Vec<_> = runs.values().flatten().collect();
    let failed: Vec<_> =
        runs.iter().filter_map(|(seed, run)| Some((seed, run.as_ref().err()?))).collect();
    let mut totals = BTreeMap::new();
    for (what, count) in passed.iter().flat_map(|run| &run.counts) {
        *totals.entry(*what).or_insert(0) += count;
    }
    let seconds = || passed.iter().map(|run| run.agreed_after.as_secs_f64());
    let (median, worst, lag) =
        (median(seconds()), most(seconds()), most(passed.iter().map(|run| run.lag)));
    let trace = format!("{:016x}", passed.iter().fold(0, |all, run| all ^ run.trace));
    let replay = |seed| {
        format!(
            "madake lab faults --runs 1 --seed {seed} --peers {} --loss {} --transport {} --crowd {} --verbose",
            options.peers,
            options.loss,
            options.transport.name(),
            options.crowd
        )
    };
    let mut lines: Vec<_> = failed
        .iter()
        .map(|(seed, why)| format!("seed {seed}: {why}; replay it with `{}`", replay(seed)))
        .collect();
    lines.push(format!(
        "in {} of {} runs the survivors agreed within {} s of the faults ending",
        passed.len(),
        runs.len(),
        CALM.as_secs()
    ));
    lines.push(format!("seconds until they did: {median} in the median, {worst} at worst"));
    lines.push(format!("copies of a spinning object were at most {lag:.3} s apart"));
    lines.extend(totals.iter().map(|(what, count)| format!("{count:9} {what}")));
    lines.push(format!("trace {trace}"));
    let failures: Value = failed
        .iter()
        .map(
            |(seed, why)| json!({ "seed": seed, "error": why.to_string(), "replay": replay(seed) }),
        )
        .collect();
    let json = json!({ "runs": runs.len(), "failures": failures, "seconds": { "median": median, "worst": worst }, "lag": lag, "totals": totals, "trace": trace });
    Findings { json, lines, has_passed: failed.is_empty() }
}
