//! `madake tracking`: a calibration, guided in the terminal.

use crate::Tracked;
use clap::{Parser, Subcommand};
use madake_command::parse;
use madake_module::abi::{RString, RVec};
use madake_module::{Reply, Result, Ticket};
use madake_world::console::{CommandProvider, Console};
use madake_world::tracker::Tracker;
use madake_world::tracking::{Calibration, Guidance, TrackingProvider};
use serde_json::json;

/// Find a probe's tip, or register a model to the real object. Name the tracker with --with, such as
/// --with polaris --set polaris.device=/dev/ttyUSB0
#[derive(Parser)]
#[command(name = "tracking", bin_name = "madake tracking")]
struct Arguments {
    #[command(subcommand)]
    job: Job,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Job {
    /// Find a tool's tip, while you swivel the tool about it
    Pivot { tool: String },
    /// Touch the pins of an object with a tool; --session LINK or FILE.bar says where they are
    Register { object: String, tool: String },
    /// Say that an object's stored registration was made on the model that --session shows
    Confirm { object: String },
}

/// What a command waits for.
enum Awaited {
    Residual(Ticket<f64>),
    Confirmation(Ticket<()>),
}

pub(crate) struct Running {
    arguments: Arguments,
    awaited: Awaited,
    done: Reply<u8>,
    shown: Option<Guidance>,
}

impl CommandProvider for Tracked {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((arguments, done)) = parse::<Arguments>(&arguments, done) else {
            return Ok(());
        };
        let awaited = match &arguments.job {
            Job::Pivot { tool } => self.begin(tool, Calibration::Pivot)?,
            Job::Register { object, tool } => {
                self.begin(tool, Calibration::Registration(object.as_str().into()))?
            }
            Job::Confirm { object } => {
                let (reply, ticket) = self.host.ticket(self.node);
                self.confirm(object.as_str().into(), reply)?;
                Awaited::Confirmation(ticket)
            }
        };
        self.command = Some(Running { arguments, awaited, done, shown: None });
        Ok(())
    }
}

impl Tracked {
    fn begin(&mut self, tool: &str, calibration: Calibration) -> Result<Awaited> {
        if self.host.providers::<Tracker>().is_empty() {
            return Err("name a tracker, such as --with polaris".into());
        }
        let (reply, residual) = self.host.ticket(self.node);
        self.calibrate(tool.into(), calibration, reply)?;
        Ok(Awaited::Residual(residual))
    }

    pub(crate) fn converse(&mut self) -> Result<()> {
        let Some(running) = self.command.take() else { return Ok(()) };
        let console: Console = self.host.service()?;
        let outcome = match &running.awaited {
            Awaited::Residual(ticket) => ticket.redeem().map(|residual| residual.map(Some)),
            Awaited::Confirmation(ticket) => ticket.redeem().map(|done| done.map(|()| None)),
        };
        if let Some(outcome) = outcome {
            let report = outcome.map(|residual| self.report(&running.arguments, residual));
            running.done.send(report.and_then(|it| console.print(it.as_str().into())).map(|()| 0));
            return Ok(());
        }
        let guidance = self.guide();
        if let Some(Guidance { text, awaits_capture }) = &guidance {
            if running.shown != guidance {
                self.host.info(format!(
                    "{text}{}",
                    if *awaits_capture { ". Press Enter." } else { "…" }
                ));
            }
            // Asked first, since a last line may come just before the end.
            let (has_ended, mut is_waiting) = (console.has_input_ended()?, *awaits_capture);
            // An Enter that nobody has asked for must not capture the next pin.
            while console.read_line(self.node)?.is_some() {
                if std::mem::take(&mut is_waiting) {
                    self.capture()?;
                }
            }
            if is_waiting && has_ended {
                let why = "the input has ended before Enter was pressed; run this in a terminal";
                running.done.send(Err(why.into()));
                return self.cancel();
            }
        }
        self.command = Some(Running { shown: guidance, ..running });
        Ok(())
    }

    fn report(&self, Arguments { job, json }: &Arguments, residual: Option<f64>) -> String {
        match job {
            _ if !json => format!("saved in {}", self.store.path.display()),
            Job::Pivot { tool } => {
                json!({ "tool": tool, "tip": self.tip(tool), "residual": residual }).to_string()
            }
            Job::Confirm { object } => json!({ "object": object }).to_string(),
            Job::Register { object, tool } => {
                let saved = self.store.all.registrations.first();
                let pose = saved.and_then(|it| self.registered_pose(it, tool));
                let report = json!({
                    "object": object,
                    "frame": saved.map(|it| &it.frame),
                    "position": pose.map(|it| it.position),
                    "rotation": pose.map(|it| it.rotation),
                    "residual": residual,
                });
                report.to_string()
            }
        }
    }
}
