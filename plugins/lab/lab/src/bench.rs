//! `lab bench`: what this machine takes for the real modules' work.

mod render;

use crate::{Findings, Notebook};
use madake_module::Result;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to measure; with none, everything
    part: Option<Subject>,
    #[command(flatten)]
    render: render::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// Frame times for a large model and for many objects
    Render,
}

pub(crate) fn run(options: &Options, notebook: &Notebook) -> Result<Findings> {
    match options.part {
        Some(Subject::Render) | None => render::run(&options.render, notebook),
    }
}
