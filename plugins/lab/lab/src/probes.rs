//! `lab probes`: the step response of `asa`'s delay estimate when the delay suddenly doubles, at
//! the fixed and at the adaptive probe (ping) rate.

use crate::simulator::{LinkImpairments, MachineSetup, ModuleStack, Simulator};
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

/// A run fails if its estimate takes this long to settle.
const MAX_SETTLING_SECONDS: f64 = 3.0;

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

/// The runs of every seed at one probe rate.
struct RateSummary {
    mean_probes: f64,
    mean_settling_seconds: f64,
    worst_settling_seconds: f64,
}

pub(crate) fn run(options: &ProbesOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let mut findings = Findings::default();
    let mut measure = |name: &str, rate: &str| -> Result<RateSummary> {
        let runs = runner.run_parallel(options.seeds, |nth| {
            simulate(options, rate, options.seed.wrapping_add(nth))
        })?;
        let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
        let seconds = || runs.iter().map(|run| run.settling.as_secs_f64());
        let summary = RateSummary {
            mean_probes: mean(runs.iter().map(|run| run.probes as f64)),
            mean_settling_seconds: mean(seconds()),
            worst_settling_seconds: maximum(seconds()),
        };
        let RateSummary {
            mean_probes: probes,
            mean_settling_seconds: usual,
            worst_settling_seconds: worst,
        } = summary;
        findings.lines.push(format!("{name}, {rate} a second: {probes:.0} probes; within 10 ms after {usual:.2} s on average, {worst:.2} s at worst"));
        findings.json[name] =
            json!({ "probes": probes, "seconds": { "mean": usual, "worst": worst } });
        Ok(summary)
    };
    let fixed = measure("fixed", "10")?;
    let adaptive = measure("adaptive", "1-10")?;
    Ok(Findings { failures: failures(&fixed, &adaptive), ..findings })
}

/// The criteria: at both rates the estimate settles within [`MAX_SETTLING_SECONDS`] in every run, and
/// the adaptive rate sends under a third of the fixed rate's probes.
fn failures(fixed: &RateSummary, adaptive: &RateSummary) -> Vec<String> {
    let mut failures = Vec::new();
    for (name, summary) in [("fixed", fixed), ("adaptive", adaptive)] {
        if summary.worst_settling_seconds >= MAX_SETTLING_SECONDS {
            failures.push(format!(
                "at the {name} rate an estimate did not settle within {MAX_SETTLING_SECONDS} s"
            ));
        }
    }
    if adaptive.mean_probes >= fixed.mean_probes / 3.0 {
        failures.push("the adaptive rate sent a third or more of the fixed rate's probes".into());
    }
    failures
}

/// Simulates two peers whose setting `asa.rate` is `rate`.
fn simulate(options: &ProbesOptions, rate: &str, seed: u64) -> Result<ProbeRun> {
    let jitter = Duration::from_millis(options.jitter);
    let link =
        |delay| LinkImpairments::downlink(Impairment { delay, jitter, ..Impairment::default() });
    let settings = vec![("asa.method", "asa".into()), ("asa.rate", rate.into())];
    let stack = ModuleStack::Cubes { cubes: 0 };
    let setup = MachineSetup { settings, ..MachineSetup::new(stack, link(DELAY_BEFORE_STEP)) };
    let mut simulator = Simulator::new(seed);
    let machines = [simulator.start(&setup)?, simulator.start(&setup)?];
    let time_before_step = TIME_BEFORE_STEP + Duration::from_secs_f64(simulator.random.f64());
    simulator.run_for(time_before_step)?;
    for machine in machines {
        simulator.network().impair(machine, link(DELAY_AFTER_STEP));
    }

    let asa: Asa = simulator.on(machines[0], |machine| machine.host.service())?;
    let step = simulator.now();
    let mut outcome = ProbeRun { probes: 0, settling: Duration::ZERO };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_estimate_or_too_many_adaptive_probes_fails() {
        let summary = |mean_probes, worst_settling_seconds| RateSummary {
            mean_probes,
            mean_settling_seconds: 0.5,
            worst_settling_seconds,
        };
        let count = |fixed, adaptive| failures(&fixed, &adaptive).len();
        assert_eq!(count(summary(604.0, 0.56), summary(124.0, 2.22)), 0);
        assert_eq!(count(summary(604.0, 15.0), summary(124.0, 3.0)), 2);
        assert_eq!(count(summary(604.0, 0.56), summary(202.0, 2.22)), 1);
    }
}
