//! `madake tracking`: guides the user through a calibration in the terminal.

use crate::{calibration_window::CalibrationWindow, calibrator::Calibrator};
use crate::{procedure::CalibrationProcedure, state::TrackingState};
use clap::{Parser, Subcommand};
use madake_kit::{Prompt, SeeThroughView};
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_world::console::Console;
use madake_world::tracker::Tracker;
use madake_world::tracking::{Calibration, Duty, Guidance};
use serde_json::json;

/// Find a probe's tip, register a model to the real object, or calibrate a see-through display. Name the tracker with --with, such as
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
    /// Calibrate each eye of a see-through display, by lining up crosses with a tool's tip
    Display {
        /// The tool on the display [default: the setting tracking.head]
        head: Option<String>,
        /// The tool that you hold [default: the setting tracking.pointer]
        tool: Option<String>,
    },
}

/// The result that a running command waits for.
enum PendingResult {
    Residual(Ticket<f64>),
    Confirmation(Ticket<()>),
}

/// The calibration of a display, which starts once its window is open.
struct DisplayJob {
    head: String,
    tool: String,
    window: CalibrationWindow,
    /// Takes the residual. None once the calibration has started.
    done: Option<Reply<f64>>,
}

impl DisplayJob {
    /// Shows the calibration's cross and guidance in the window.
    fn poll<M: 'static>(
        &mut self,
        host: &Host<M>,
        calibrator: &mut Calibrator,
        state: &TrackingState,
    ) -> Result<()> {
        let Some(display) = self.window.poll(host)? else { return Ok(()) };
        let layout = display.layout()?;
        if let Some(done) = self.done.take() {
            calibrator.run(
                CalibrationProcedure::display(
                    &self.tool,
                    &self.head,
                    state.tip(&self.tool),
                    layout,
                ),
                done,
            );
        }
        let Some(procedure) = calibrator.procedure() else { return Ok(()) };
        procedure.follow_layout(layout);
        let cross = procedure.cross().into();
        let Some(Guidance { text, awaits_capture }) = calibrator.guidance(state, host.now()) else {
            return Ok(());
        };
        display.show(SeeThroughView::Prompt(Prompt { text, cross, awaits_capture }))
    }
}

/// A `madake tracking` command that has not finished yet.
pub(crate) struct RunningCommand {
    arguments: TrackingArguments,
    pending: PendingResult,
    display_job: Option<DisplayJob>,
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
        let needs_tracker = !matches!(arguments.subcommand, TrackingSubcommand::Confirm { .. });
        if needs_tracker && host.providers::<Tracker>().is_empty() {
            return Err("name a tracker, such as --with polaris".into());
        }
        let mut display_job = None;
        let mut calibrate = |tool: &str, calibration| -> Result<PendingResult> {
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
            TrackingSubcommand::Display { head, tool } => {
                let named = |name: &Option<String>, duty| {
                    name.as_deref().or(state.tools.with_duty(&duty)).map(String::from)
                };
                let tools = named(head, Duty::Head).zip(named(tool, Duty::Pointer));
                let (head, tool) = tools.filter(|(head, tool)| head != tool).ok_or(
                    "name the tool on the display and then another that you hold, as in `madake tracking display glasses probe`",
                )?;
                let (done, residual) = host.ticket(node);
                display_job = Some(DisplayJob {
                    head,
                    tool,
                    window: CalibrationWindow::open(host, node)?,
                    done: Some(done),
                });
                PendingResult::Residual(residual)
            }
        };
        host.wake(node);
        Ok(Self { arguments, pending, display_job, exit_code, shown: None, node })
    }

    /// Whether the command draws in the viewer's window.
    pub(crate) fn uses_window(&self) -> bool {
        self.display_job.is_some()
    }

    /// Prints new guidance or the result, and passes the user's Enter on to the calibration. Returns
    /// the command, unless it has finished.
    pub(crate) fn poll<M: 'static>(
        mut self,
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
        if let Some(Err(why)) =
            self.display_job.as_mut().map(|job| job.poll(host, calibrator, state))
        {
            self.exit_code.send(Err(why));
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
            if is_waiting && has_ended && !self.uses_window() {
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
            TrackingSubcommand::Display { .. } => {
                let head = self.display_job.as_ref().map(|job| &job.head);
                let saved = head.and_then(|head| state.store.calibrations.displays.get(head));
                let eyes = saved.iter().flat_map(|saved| &saved.eyes).map(|result| {
                    json!({
                        "position": result.eye.pose.position,
                        "rotation": result.eye.pose.rotation,
                        "fov_tangents": result.eye.fov_tangents,
                        "distortion": result.eye.distortion,
                        "residual": result.residual,
                        "residual_pixels": result.residual_pixels,
                    })
                });
                json!({ "tool": head, "eyes": Vec::from_iter(eyes), "residual": residual })
            }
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
