//! `madake sessions`.

use clap::Parser;
use madake_module::{Result, abi::RStr};
use madake_world::{console::Console, discovery::PublicSession};
use serde_json::{Value, json};
use std::time::Duration;

/// List the public sessions on this machine, or with --lan or --interface IP on a network
#[derive(Parser)]
#[command(name = "madake sessions")]
pub(crate) struct SessionsCommand {
    /// Listen this long [default: 1500ms]
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub(crate) length: Option<Duration>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

impl SessionsCommand {
    pub(crate) fn print(&self, sessions: &[PublicSession], console: &Console) -> Result<()> {
        let print = |line: String| console.print(RStr::from(line.as_str()));
        if self.json {
            let listed = sessions.iter().map(|it| json!({ "name": it.name, "url": it.link }));
            return print(json!({ "sessions": Value::from_iter(listed) }).to_string());
        }
        let width = sessions.iter().map(|it| it.name.len()).max().unwrap_or(0);
        sessions
            .iter()
            .try_for_each(|it| print(format!("{:width$}  {}", it.name.as_str(), it.link)))
    }
}
