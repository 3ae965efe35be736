//! The command `madake sessions`: its arguments and its output. No other file of this crate uses clap.

use clap::Parser;
use madake_module::abi::{RStr, RString};
use madake_module::{Reply, Result};
use madake_world::{console::Console, discovery::PublicSession};
use serde_json::{Value, json};
use std::time::Duration;

/// List the public sessions on this machine, or with --lan or --interface IP on a network
#[derive(Parser)]
#[command(name = "madake sessions")]
struct SessionsOptions {
    /// Listen this long [default: 1500ms]
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    length: Option<Duration>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

/// A run of `madake sessions` that is waiting for its scan to end.
pub(crate) struct SessionsCommand {
    options: SessionsOptions,
    exit_code: Reply<u8>,
}

impl SessionsCommand {
    /// `None` after `--help` or wrong usage, which have then been answered.
    pub(crate) fn parse(arguments: &[RString], exit_code: Reply<u8>) -> Option<Self> {
        let (options, exit_code) = madake_command::parse(arguments, exit_code)?;
        Some(Self { options, exit_code })
    }

    /// How long the user has asked to listen.
    pub(crate) fn scan_duration(&self) -> Option<Duration> {
        self.options.length
    }

    /// Prints the sessions that were found, and ends the command.
    pub(crate) fn finish(self, sessions: &[PublicSession], console: &Console) {
        let printed = self.print(sessions, console);
        self.exit_code.send(printed.map(|()| 0));
    }

    fn print(&self, sessions: &[PublicSession], console: &Console) -> Result<()> {
        let print = |line: String| console.print(RStr::from(line.as_str()));
        if self.options.json {
            let listed =
                sessions.iter().map(|session| json!({ "name": session.name, "url": session.link }));
            return print(json!({ "sessions": Value::from_iter(listed) }).to_string());
        }
        let width = sessions.iter().map(|session| session.name.len()).max().unwrap_or(0);
        for PublicSession { name, link } in sessions {
            print(format!("{:width$}  {link}", name.as_str()))?;
        }
        Ok(())
    }
}
