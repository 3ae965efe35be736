//! `lab bench`: what this machine takes for the real modules' work.

mod courier;
mod pair;
mod render;
mod streamer;

use crate::{Findings, Notebook};
use madake_module::Result;
use serde_json::json;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to measure; with none, everything
    part: Option<Subject>,
    /// How many objects move
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=250_000))]
    objects: u32,
    #[command(flatten)]
    pair: pair::Options,
    #[command(flatten)]
    render: render::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// Round trips and messages a second, between objects in two processes
    Wire,
    /// What it costs to receive many objects' poses, 60 times a second
    Scene,
    /// Frame times for a large model and for many objects
    Render,
}

pub(crate) fn run(options: &Options, notebook: &Notebook) -> Result<Findings> {
    let measure = |subject| match subject {
        Subject::Wire => courier::run(&options.pair, notebook),
        Subject::Scene => streamer::run(options.objects, &options.pair, notebook),
        Subject::Render => render::run(options.objects, &options.render, notebook),
    };
    if let Some(subject) = options.part {
        return measure(subject);
    }
    let mut all = Findings { json: json!({}), lines: Vec::new(), has_passed: true };
    for subject in [Subject::Wire, Subject::Scene, Subject::Render] {
        let Findings { json, lines, .. } = measure(subject)?;
        json.as_object().into_iter().flatten().for_each(|(key, it)| all.json[key] = it.clone());
        all.lines.extend(lines);
    }
    Ok(all)
}
