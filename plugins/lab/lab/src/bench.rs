//! `lab bench`: benchmarks of the real modules on this machine, in real time.

mod render;
mod scene;
mod two_processes;
mod wire;

use crate::{ExperimentRunner, Findings};
use madake_module::Result;

#[derive(clap::Args)]
pub(crate) struct BenchOptions {
    /// What to measure; with none, everything
    part: Option<BenchSubject>,
    /// How many objects move
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=250_000))]
    objects: u32,
    #[command(flatten)]
    processes: two_processes::TwoProcessOptions,
    #[command(flatten)]
    render: render::RenderOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum BenchSubject {
    /// Round trips and messages a second, between objects in two processes
    Wire,
    /// What it costs to receive many objects' poses, 60 times a second
    Scene,
    /// Frame times for a large model and for many objects
    Render,
}

pub(crate) fn run(options: &BenchOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let measure = |subject| match subject {
        BenchSubject::Wire => wire::run(&options.processes, runner),
        BenchSubject::Scene => scene::run(options.objects, &options.processes, runner),
        BenchSubject::Render => render::run(options.objects, &options.render, runner),
    };
    if let Some(subject) = options.part {
        return measure(subject);
    }
    let mut all = Findings::default();
    for subject in [BenchSubject::Wire, BenchSubject::Scene, BenchSubject::Render] {
        all.append(measure(subject)?);
    }
    Ok(all)
}
