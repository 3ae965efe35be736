//! `madake tracking`: a calibration, guided in the terminal.

use crate::TrackingModule;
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
struct TrackingArguments {
    #[command(subcommand)]
    subcommand: TrackingSubcommand,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum TrackingSubcommand {
    /// Find a tool's tip, while you swivel the tool about it
    Pivot { tool: String },
    /// Touch the pins of an object with a tool; --session LINK or FILE.bar says where they are
    Register { object: String, tool: String },
    /// Say that an object's stored registration was made on the model that --session shows
    Confirm { object: String },
}

/// What a command waits for.
enum PendingResult {
    Residual(Ticket<f64>),
    Confirmation(Ticket<()>),
}

pub(crate) struct RunningCommand {
    arguments: TrackingArguments,
    pending: PendingResult,
    done: Reply<u8>,
    shown: Option<Guidance>,
}

impl CommandProvider for TrackingModule {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((arguments, done)) = parse::<TrackingArguments>(&arguments, done) else {
            return Ok(());
        };
        let pending = match &arguments.subcommand {
            TrackingSubcommand::Pivot { tool } => self.begin(tool, Calibration::Pivot)?,
            TrackingSubcommand::Register { object, tool } => {
                self.begin(tool, Calibration::Registration(object.as_str().into()))?
            }
            TrackingSubcommand::Confirm { object } => {
                let (reply, ticket) = self.host.ticket(self.node);
                self.confirm(object.as_str().into(), reply)?;
                PendingResult::Confirmation(ticket)
            }
        };
        self.command = Some(RunningCommand { arguments, pending, done, shown: None });
        Ok(())
    }
}

impl TrackingModule {
    fn begin(&mut self, tool: &str, calibration: Calibration) -> Result<PendingResult> {
        if self.host.providers::<Tracker>().is_empty() {
            return Err("name a tracker, such as --with polaris".into());
        }
        let (reply, residual) = self.host.ticket(self.node);
        self.calibrate(tool.into(), calibration, reply)?;
        Ok(PendingResult::Residual(residual))
    }

    pub(crate) fn poll_command(&mut self) -> Result<()> {
        let Some(running) = self.command.take() else { return Ok(()) };
        let console: Console = self.host.service()?;
        let outcome = match &running.pending {
            PendingResult::Residual(ticket) => ticket.redeem().map(|residual| residual.map(Some)),
            PendingResult::Confirmation(ticket) => ticket.redeem().map(|done| done.map(|()| None)),
        };
        if let Some(outcome) = outcome {
            let report = outcome.map(|residual| self.report(&running.arguments, residual));
            running.done.send(report.and_then(|it| console.print(it.as_str().into())).map(|()| 0));
            return Ok(());
        }
        let guidance = self.current_guidance();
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
        self.command = Some(RunningCommand { shown: guidance, ..running });
        Ok(())
    }

    fn report(
        &self,
        TrackingArguments { subcommand, json }: &TrackingArguments,
        residual: Option<f64>,
    ) -> String {
        match subcommand {
            _ if !json => format!("saved in {}", self.store.path.display()),
            TrackingSubcommand::Pivot { tool } => {
                json!({ "tool": tool, "tip": self.tip(tool), "residual": residual }).to_string()
            }
            TrackingSubcommand::Confirm { object } => json!({ "object": object }).to_string(),
            TrackingSubcommand::Register { object, tool } => {
                let saved = self.store.calibrations.registrations.first();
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
