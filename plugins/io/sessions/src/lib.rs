//! The `sessions` module: the command `madake sessions`, which prints what discovery finds.

use clap::Parser;
use madake_module::abi::{RStr, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::discovery::{Discovery, PublicSession};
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

/// A run of the command that is waiting for its scan to end.
struct RunningCommand {
    is_json: bool,
    sessions: Ticket<RVec<PublicSession>>,
    exit_code: Reply<u8>,
}

struct SessionsModule {
    host: Host<Self>,
    report_callback: NodeId,
    running: Option<RunningCommand>,
}

impl Module for SessionsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let report_callback = host.add_callback("report", Place::Root, Self::report)?;
        host.offer::<Command>()?;
        Ok(Self { host, report_callback, running: None })
    }
}

impl CommandProvider for SessionsModule {
    fn run(&mut self, arguments: RVec<RString>, exit_code: Reply<u8>) -> Result<()> {
        let parsed = madake_command::parse::<SessionsOptions>(&arguments, exit_code);
        let Some((options, exit_code)) = parsed else { return Ok(()) };
        let (reply, sessions) = self.host.ticket(self.report_callback);
        let end = options.length.map(|length| self.host.now() + length);
        self.host.service::<Discovery>()?.list(end.into(), reply)?;
        self.running = Some(RunningCommand { is_json: options.json, sessions, exit_code });
        Ok(())
    }
}

impl SessionsModule {
    /// Prints the sessions and ends the command, if the scan is over.
    fn report(&mut self) -> Result<()> {
        let found = self.running.as_ref().and_then(|running| running.sessions.redeem());
        if let Some(found) = found
            && let Some(RunningCommand { is_json, exit_code, .. }) = self.running.take()
        {
            exit_code.send(found.and_then(|sessions| self.print(&sessions, is_json)).map(|()| 0));
        }
        Ok(())
    }

    fn print(&self, sessions: &[PublicSession], is_json: bool) -> Result<()> {
        if sessions.is_empty() {
            self.host.info("No public session answers. One is started with `madake host --public`, and --lan looks beyond this machine.");
        }
        let console: Console = self.host.service()?;
        let print = |line: String| console.print(RStr::from(line.as_str()));
        if is_json {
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

madake_module::export_module!(SessionsModule);
