//! `lab probes`: the step response of `asa`'s delay estimate when the delay suddenly doubles, at
//! the fixed and at the adaptive probe (ping) rate.

use crate::simulator::{MachineSetup, ModuleStack, Simulator};
use crate::statistics::{maximum, mean};
use crate::{ExperimentRunner, Findings};
use madake_kit::Impairment;
use madake_module::Result;
use madake_world::asa::{Asa, Path};
use serde_json::json;
use std::time::Duration;

const DELAY_BEFORE_STEP: Duration = Duration::from_millis(50);
const DELAY_AFTER_STEP: Duration = Duration::from_millis(100);
/// The delay doubles after this time, plus a random part of a second.
const TIME_BEFORE_STEP: Duration = Duration::from_secs(45);
/// How long a run continues after the delay has doubled.
const TIME_AFTER_STEP: Duration = Duration::from_secs(15);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(10);
/// The delay estimate counts as settled while it is within this many seconds of the true delay.
const SETTLED_ERROR_SECONDS: f64 = 0.01;

#[derive(clap::Args)]
pub(crate) struct ProbesOptions {
    /// By how much a delay may differ from the mean, in milliseconds
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(..=50))]
    jitter: u64,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    seeds: u64,
    /// The first seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

struct ProbeRun {
    /// The number of probes that one peer sent during the whole run.
    probes: u64,
    /// The settling time: from the step until the estimate stays within [`SETTLED_ERROR_SECONDS`].
    settling: Duration,
}

pub(crate) fn run(options: &ProbesOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let mut findings = Findings { json: json!({}), lines: Vec::new(), has_passed: true };
    for (name, rate) in [("fixed", "10"), ("adaptive", "1-10")] {
        let runs = runner.run_parallel(options.seeds, |nth| {
            simulate(options, rate, options.seed.wrapping_add(nth))
        })?;
        let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
        let (probes, seconds) = (
            mean(runs.iter().map(|run| run.probes as f64)),
            runs.iter().map(|run| run.settling.as_secs_f64()),
        );
        let (usual, worst) = (mean(seconds.clone()), maximum(seconds));
        findings.lines.push(format!("{name}, {rate} a second: {probes:.0} probes; within 10 ms after {usual:.2} s on average, {worst:.2} s at worst"));
        findings.json[name] =
            json!({ "probes": probes, "seconds": { "mean": usual, "worst": worst } });
    }
    Ok(findings)
}

/// Simulates two peers whose setting `asa.rate` is `rate`.
fn simulate(options: &ProbesOptions, rate: &str, seed: u64) -> Result<ProbeRun> {
    let line = |delay| {
        [
            Impairment::default(),
            Impairment {
                delay,
                jitter: Duration::from_millis(options.jitter),
                ..Impairment::default()
            },
        ]
    };
    let settings = vec![("asa.method", "asa".into()), ("asa.rate", rate.into())];
    let (mut simulator, setup) = (
        Simulator::new(seed),
        MachineSetup {
            settings,
            ..MachineSetup::new(ModuleStack::Cubes { cubes: 0 }, line(DELAY_BEFORE_STEP))
        },
    );
    let machines = [simulator.start(&setup)?, simulator.start(&setup)?];
    let time_before_step = TIME_BEFORE_STEP + Duration::from_secs_f64(simulator.random.f64());
    simulator.run_for(time_before_step)?;
    machines
        .into_iter()
        .for_each(|machine| simulator.network().impair(machine, line(DELAY_AFTER_STEP)));

    let asa: Asa = simulator.on(machines[0], |machine| machine.host.service())?;
    let (step, mut outcome) = (simulator.now(), ProbeRun { probes: 0, settling: Duration::ZERO });
    while simulator.now() < step + TIME_AFTER_STEP {
        let Path { delay, probes_sent, .. } =
            *asa.paths()?.first().ok_or("the peer was not measured")?;
        simulator.run_for(SAMPLE_INTERVAL)?;
        outcome.probes = probes_sent;
        if (delay - DELAY_AFTER_STEP.as_secs_f64()).abs() > SETTLED_ERROR_SECONDS {
            outcome.settling = simulator.now().since(step);
        }
    }
    Ok(outcome)
}
