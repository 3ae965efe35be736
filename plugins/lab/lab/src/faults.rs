//! `lab faults`: randomised fault injection. Each run is a session generated from a seed, with a
//! period of faults while users act, and then a fault-free period in which the survivors must
//! converge.

mod agreement;
mod options;
mod scenario;
mod shutdown;
mod topology;
mod users;

pub(crate) use options::FaultsOptions;

use crate::statistics::{maximum, median};
use crate::{ExperimentRunner, Findings};
use madake_module::Result;
use scenario::{CONVERGENCE_TIMEOUT, FaultRun};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(crate) fn run(options: &FaultsOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let simulate = |number| {
        let seed = options.seed.wrapping_add(number);
        (seed, scenario::simulate(seed, options, runner))
    };
    let runs = if options.verbose {
        (0..options.runs).take_while(|_| runner.check_cancelled().is_ok()).map(simulate).collect()
    } else {
        runner.run_parallel(options.runs, simulate)?
    };
    runner.check_cancelled()?;
    Ok(summarise(options, runs.into_iter().collect()))
}

/// Summarises the runs, which are keyed by seed. Each failed run gets a command that replays it.
fn summarise(options: &FaultsOptions, runs: BTreeMap<u64, Result<FaultRun>>) -> Findings {
    let passed: Vec<_> = runs.values().flatten().collect();
    let failed: Vec<_> =
        runs.iter().filter_map(|(seed, run)| Some((seed, run.as_ref().err()?))).collect();
    let mut totals = BTreeMap::new();
    for (what, count) in passed.iter().flat_map(|run| &run.counts) {
        *totals.entry(*what).or_insert(0) += count;
    }
    let seconds = || passed.iter().map(|run| run.agreed_after.as_secs_f64());
    let median = median(seconds());
    let worst = maximum(seconds());
    let lag = maximum(passed.iter().map(|run| run.lag));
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
        CONVERGENCE_TIMEOUT.as_secs()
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
    let mut findings = Findings { json, lines, failures: Vec::new() };
    if !failed.is_empty() {
        findings.failures.push(format!("{} of {} runs failed", failed.len(), runs.len()));
    }
    findings
}
