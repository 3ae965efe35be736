//! `lab drift`: the experiments on latency compensation of the dissertation's chapters 5 and 6.
//! Drift is the angle between an object's orientation at the peer that turns it and at another
//! peer.

mod case;
mod options;
mod plots;
mod processes;
mod report;
mod script;
mod simulated;
mod track;

pub(crate) use options::DriftOptions;

use crate::{ExperimentRunner, Findings, output_folder};
use case::DriftCase;
use madake_kit::LagChoice;
use madake_module::Result;
use options::MAX_RUNS;
use script::DriftScript;
use std::time::Duration;
use track::Drift;

/// The least network delay at which compensation is expected to reduce drift clearly.
const MIN_DELAY_TO_COMPENSATE: Duration = Duration::from_millis(10);

/// Plays one case with one seed, in the simulator or with real processes, and measures its drift.
fn play(
    options: &DriftOptions,
    case: DriftCase,
    seed: u64,
    runner: &ExperimentRunner,
) -> Result<Drift> {
    let script = DriftScript::write(options, case, seed);
    let views = if options.processes {
        processes::play(options, case, &script, runner)
    } else {
        simulated::play(options, case, &script, seed, runner)
    };
    views.and_then(|views| Drift::measure(&script, &views)).map_err(|why| {
        format!("with {} peers, {} and seed {seed}: {why}", case.peers, case.method).into()
    })
}

pub(crate) fn run(options: &DriftOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let cases = options.cases();
    let seeds = options.seeds.unwrap_or(if options.processes { 1 } else { 5 });
    let runs = cases.len() as u64 * seeds;
    if runs > MAX_RUNS {
        return Err(format!("{runs} runs are over {MAX_RUNS}; ask for fewer cases or seeds").into());
    }
    output_folder::create(&options.out)?;
    let play = |nth: u64| {
        play(options, cases[(nth / seeds) as usize], options.seed.wrapping_add(nth % seeds), runner)
    };
    let drifts = runner.run_parallel(runs, play)?.into_iter().collect::<Result<Vec<_>>>()?;
    let results: Vec<_> =
        cases.into_iter().zip(drifts.chunks(seeds as usize).map(Drift::mean)).collect();
    // Local lag hides the delay by itself, and so leaves no drift for a method to remove.
    let has_delay_to_compensate =
        options.impair.delay >= MIN_DELAY_TO_COMPENSATE && options.lag == LagChoice::default();
    let findings = report::findings(&results, has_delay_to_compensate);
    report::write(&options.out, &results, &findings.lines)
        .and_then(|()| plots::draw(&options.out, &results))
        .map_err(|why| output_folder::unwritable(&options.out, why))?;
    runner.report_progress(format!(
        "the table, the CSV files and the plots are in {}",
        options.out.display()
    ));
    Ok(findings)
}
