//! `madake tracking`: guides the user through a calibration in the terminal.

use crate::calibrator::Calibrator;
use crate::state::TrackingState;
use clap::{Parser, Subcommand};
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_world::console::Console;
use madake_world::tracker::Tracker;
use madake_world::tracking::{Calibration, Guidance};
use serde_json::json;

/// Find a probe's tip, or register a model to the real object. Name the tracker with --with, such as
/// --with polaris --set polaris.device=/dev/ttyUSB0
#[derive(Parser)]
#[command(name = "tracking", bin_name = "madake tracking")]
pub(crate) struct TrackingArguments {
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

/// The result that a running command waits for.
enum PendingResult {
    Residual(Ticket<f64>),
    Confirmation(Ticket<()>),
}

/// A `madake tracking` command that has not finished yet.
pub(crate) struct RunningCommand {
    arguments: TrackingArguments,
    pending: PendingResult,
    exit_code: Reply<u8>,
    /// The guidance that was printed last, so that it is not printed again.
    shown: Option<Guidance>,
    /// The callback that calls [`Self::poll`].
    node: NodeId,
}

impl RunningCommand {
    /// Starts the calibration or the confirmation that `arguments` ask for.
    pub(crate) fn start<M: 'static>(
        host: &Host<M>,
        node: NodeId,
        calibrator: &mut Calibrator,
        state: &TrackingState,
        arguments: TrackingArguments,
        exit_code: Reply<u8>,
    ) -> Result<Self> {
        let mut calibrate = |tool: &str, calibration| -> Result<PendingResult> {
            if host.providers::<Tracker>().is_empty() {
                return Err("name a tracker, such as --with polaris".into());
            }
            let (reply, residual) = host.ticket(node);
            calibrator.start(state, tool, &calibration, reply)?;
            Ok(PendingResult::Residual(residual))
        };
        let pending = match &arguments.subcommand {
            TrackingSubcommand::Pivot { tool } => calibrate(tool, Calibration::Pivot)?,
            TrackingSubcommand::Register { object, tool } => {
                calibrate(tool, Calibration::Registration(object.as_str().into()))?
            }
            TrackingSubcommand::Confirm { object } => {
                let (reply, ticket) = host.ticket(node);
                calibrator.confirm(state, object, reply)?;
                PendingResult::Confirmation(ticket)
            }
        };
        host.wake(node);
        Ok(Self { arguments, pending, exit_code, shown: None, node })
    }

    /// Prints new guidance or the result, and passes the user's Enter on to the calibration. Returns
    /// the command, unless it has finished.
    pub(crate) fn poll<M: 'static>(
        self,
        host: &Host<M>,
        calibrator: &mut Calibrator,
        state: &TrackingState,
    ) -> Result<Option<Self>> {
        let console: Console = host.service()?;
        let outcome = match &self.pending {
            PendingResult::Residual(ticket) => ticket.redeem().map(|residual| residual.map(Some)),
            PendingResult::Confirmation(ticket) => ticket.redeem().map(|done| done.map(|()| None)),
        };
        if let Some(outcome) = outcome {
            let printed = outcome
                .and_then(|residual| console.print(self.report(state, residual).as_str().into()));
            self.exit_code.send(printed.map(|()| 0));
            return Ok(None);
        }
        let guidance = calibrator.guidance(state, host.now());
        if let Some(Guidance { text, awaits_capture }) = &guidance {
            if self.shown != guidance {
                host.info(format!(
                    "{text}{}",
                    if *awaits_capture { ". Press Enter." } else { "…" }
                ));
            }
            // Check for the end of input before reading, because a last line may arrive just before the end.
            let has_ended = console.has_input_ended()?;
            let mut is_waiting = *awaits_capture;
            // Discard lines that were not asked for, so that a stray Enter cannot capture the next pin.
            while console.read_line(self.node)?.is_some() {
                if is_waiting {
                    is_waiting = false;
                    host.wake(self.node);
                    calibrator.capture()?;
                }
            }
            if is_waiting && has_ended {
                let why = "the input has ended before Enter was pressed; run this in a terminal";
                self.exit_code.send(Err(why.into()));
                host.wake(self.node);
                calibrator.cancel();
                return Ok(None);
            }
        }
        Ok(Some(Self { shown: guidance, ..self }))
    }

    /// The line for standard output, once the result has been saved.
    fn report(&self, state: &TrackingState, residual: Option<f64>) -> String {
        if !self.arguments.json {
            return format!("saved in {}", state.store.path.display());
        }
        let report = match &self.arguments.subcommand {
            TrackingSubcommand::Pivot { tool } => {
                json!({ "tool": tool, "tip": state.tip(tool), "residual": residual })
            }
            TrackingSubcommand::Confirm { object } => json!({ "object": object }),
            TrackingSubcommand::Register { object, tool } => {
                let saved = state.store.calibrations.registrations.first();
                let pose = saved.and_then(|registration| state.registered_pose(registration, tool));
                json!({
                    "object": object,
                    "frame": saved.map(|registration| &registration.frame),
                    "position": pose.map(|pose| pose.position),
                    "rotation": pose.map(|pose| pose.rotation),
                    "residual": residual,
                })
            }
        };
        report.to_string()
    }
}
