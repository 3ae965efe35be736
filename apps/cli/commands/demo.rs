//! `demo`: hosts a built-in session, and starts other processes that open its link as strangers would.

mod acuity;
mod examples;
mod guest;
mod handball;
mod jaw;
mod lung;
mod setup;

use crate::{home::find_home, session_options::SessionOptions, terminal::Terminal};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use setup::Demo;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum DemoName {
    /// A guest turns a mandible and brings a drone
    Jaw,
    /// Knock out 64 bricks, in turns with bots and whoever joins
    Handball,
    /// A trainee puts a tube into breathing lungs
    Lung,
    /// Test how small and how faint a ring you can see on this display
    Acuity,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(value_enum, value_name = "NAME", default_value = "jaw")]
    demo: DemoName,
    /// How many bots play handball, each in a process of its own [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=10))]
    bots: Option<u8>,
    #[command(flatten)]
    session: SessionOptions,
}

pub(super) fn run(options: Options, terminal: &Arc<Terminal>) -> Result<()> {
    let Options { demo, bots, session } = options;
    ensure!(bots.is_none() || demo == DemoName::Handball, "--bots is for `madake demo handball`");
    let home = find_home()?;
    let scratch = home.scratch()?;
    let setup = Demo { home, folder: scratch.path(), terminal };
    match demo {
        DemoName::Jaw => jaw::run(&setup, session),
        DemoName::Handball => handball::run(&setup, session, bots.unwrap_or(1)),
        DemoName::Lung => lung::run(&setup, session),
        DemoName::Acuity => acuity::run(&setup, session),
    }
}
