//! The fixed and the adaptive probe rate of `asa`, when the delay suddenly doubles.

use crate::numbers::{mean, most};
use crate::simulator::{Setup, Simulator, Stack};
use crate::{Findings, Notebook};
use madake_kit::Impairment;
use madake_module::Result;
use madake_world::asa::{Asa, Path};
use serde_json::json;
use std::time::Duration;

const BEFORE: Duration = Duration::from_millis(50);
const AFTER: Duration = Duration::from_millis(100);
/// The step comes within a second after this, and the run ends so long after the step.
const CALM: Duration = Duration::from_secs(45);
const AFTERMATH: Duration = Duration::from_secs(15);
const GLANCE: Duration = Duration::from_millis(10);
/// In seconds.
const CLOSE_ENOUGH: f64 = 0.01;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// By how much a delay may differ from the mean, in milliseconds
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(..=50))]
    jitter: u64,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    seeds: u64,
    /// The first seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

struct Outcome {
    probes: u64,
    /// From the step until the estimate is close enough for good.
    settling: Duration,
}

pub(crate) fn run(options: &Options, notebook: &Notebook) -> Result<Findings> {
    let mut findings = Findings { json: json!({}), lines: Vec::new(), has_passed: true };
    for (name, rate) in [("fixed", "10"), ("adaptive", "1-10")] {
        let runs = notebook
            .share_out(options.seeds, |nth| play(options, rate, options.seed.wrapping_add(nth)))?;
        let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
        let (probes, seconds) = (
            mean(runs.iter().map(|it| it.probes as f64)),
            runs.iter().map(|it| it.settling.as_secs_f64()),
        );
        let (usual, worst) = (mean(seconds.clone()), most(seconds));
        findings.lines.push(format!("{name}, {rate} a second: {probes:.0} probes; within 10 ms after {usual:.2} s on average, {worst:.2} s at worst"));
        findings.json[name] =
            json!({ "probes": probes, "seconds": { "mean": usual, "worst": worst } });
    }
    Ok(findings)
}

fn play(options: &Options, rate: &str, seed: u64) -> Result<Outcome> {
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
        Setup { settings, ..Setup::new(Stack::Whole { cubes: 0 }, line(BEFORE)) },
    );
    let machines = [simulator.start(&setup)?, simulator.start(&setup)?];
    let calm = CALM + Duration::from_secs_f64(simulator.random.f64());
    simulator.run_for(calm)?;
    machines.into_iter().for_each(|machine| simulator.network().impair(machine, line(AFTER)));

    let asa: Asa = simulator.on(machines[0], |machine| machine.host.service())?;
    let (step, mut outcome) = (simulator.now(), Outcome { probes: 0, settling: Duration::ZERO });
    while simulator.now() < step + AFTERMATH {
        let Path { delay, probes_sent, .. } =
            *asa.paths()?.first().ok_or("the peer was not measured")?;
        simulator.run_for(GLANCE)?;
        outcome.probes = probes_sent;
        if (delay - AFTER.as_secs_f64()).abs() > CLOSE_ENOUGH {
            outcome.settling = simulator.now().since(step);
        }
    }
    Ok(outcome)
}
