//! The `sessions` module: the command `madake sessions`, which prints what discovery finds.

use clap::Parser;
use madake_module::abi::{RStr, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::bundles::{Bundles, Lease, Loaded};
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

/// What a run of the command is waiting for.
enum Step {
    /// The discovery module, which only the local user can have loaded.
    Loading(Ticket<Loaded>),
    /// The end of the scan, during which the lease keeps discovery loaded.
    Scanning { sessions: Ticket<RVec<PublicSession>>, _discovery: Lease },
}

struct RunningCommand {
    options: SessionsOptions,
    step: Step,
    exit_code: Reply<u8>,
}

struct SessionsModule {
    host: Host<Self>,
    update_callback: NodeId,
    running: Option<RunningCommand>,
}

impl Module for SessionsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let update_callback = host.add_callback("update", Place::Root, Self::update)?;
        host.offer::<Command>()?;
        Ok(Self { host, update_callback, running: None })
    }
}

impl CommandProvider for SessionsModule {
    fn run(&mut self, arguments: RVec<RString>, exit_code: Reply<u8>) -> Result<()> {
        let parsed = madake_command::parse::<SessionsOptions>(&arguments, exit_code);
        let Some((options, exit_code)) = parsed else { return Ok(()) };
        let (reply, loaded) = self.host.ticket(self.update_callback);
        self.host.service::<Bundles>()?.import("madake/discovery".into(), reply)?;
        self.running = Some(RunningCommand { options, step: Step::Loading(loaded), exit_code });
        Ok(())
    }
}

impl SessionsModule {
    fn update(&mut self) -> Result<()> {
        let Some(mut running) = self.running.take() else { return Ok(()) };
        match self.advance(&mut running).transpose() {
            Some(outcome) => running.exit_code.send(outcome),
            None => self.running = Some(running),
        }
        Ok(())
    }

    /// Takes the command's next step, if its answer has come. Returns the exit code after the last.
    fn advance(&self, running: &mut RunningCommand) -> Result<Option<u8>> {
        match &running.step {
            Step::Loading(loaded) => {
                let Some(loaded) = loaded.redeem().transpose()? else { return Ok(None) };
                let end = running.options.length.map(|length| self.host.now() + length);
                let (reply, sessions) = self.host.ticket(self.update_callback);
                self.host.service_of::<Discovery>(loaded.module)?.list(end.into(), reply)?;
                running.step = Step::Scanning { sessions, _discovery: loaded.lease };
                Ok(None)
            }
            Step::Scanning { sessions, .. } => {
                let Some(sessions) = sessions.redeem().transpose()? else { return Ok(None) };
                self.print(&sessions, running.options.json)?;
                Ok(Some(0))
            }
        }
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
