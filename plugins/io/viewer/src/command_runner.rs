//! Executes [`UserCommand`]s on the kernel's thread, and reports their outcomes to the user.

use crate::messages::{DisplayMessage, DisplaySender};
use crate::pick_hit::PickHit;
use crate::session_summary::{self, MARKS_MODULE};
use crate::user_command::{UserCommand, is_bundle};
use madake_module::abi::RNone;
use madake_module::{Host, NodeId, Result, Ticket};
use madake_results::Export;
use madake_world::editing::{Editing, Outcome};
use madake_world::environment::{Action, Addition, Environment, ObjectInfo, Source, Tenure};
use madake_world::tracking::Tracking;
use madake_world::{Motion, Part, directory::ObjectId, link::Link, units::Units};
use nalgebra::Vector3;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;

/// Polls an asynchronous command. Returns `None` until the command finishes, and then its result,
/// with an optional message for the user.
type PendingReply = Box<dyn Fn() -> Option<Result<Option<String>>>>;

pub(crate) struct CommandRunner {
    node: NodeId,
    to_display: DisplaySender,
    pending: Vec<PendingReply>,
    exports: Vec<(Export, Environment)>,
    /// The object that the user is holding.
    grabbed: Option<ObjectId>,
    /// Whether the current drag could not begin, or lost its object to another participant. The
    /// drag's remaining commands are then dropped, so that the user is warned only once.
    is_drag_refused: bool,
}

impl CommandRunner {
    /// Creates a runner that wakes `node` when [`Self::report_finished`] has an outcome to report.
    pub(crate) fn new(node: NodeId, to_display: DisplaySender) -> Self {
        Self {
            node,
            to_display,
            pending: Vec::new(),
            exports: Vec::new(),
            grabbed: None,
            is_drag_refused: false,
        }
    }

    pub(crate) fn run<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        command: UserCommand,
    ) {
        match command {
            UserCommand::Act(id, Action::Grab(..)) => self.grabbed = Some(id),
            UserCommand::Act(_, Action::Release) => self.grabbed = None,
            _ => {}
        }
        let is_part_of_drag =
            matches!(command, UserCommand::Act(id, _) if self.grabbed == Some(id));
        let is_release = matches!(command, UserCommand::Act(_, Action::Release));
        let is_move = matches!(command, UserCommand::Act(_, Action::Move(..)));
        if self.is_drag_refused && (is_move || is_release) {
            self.is_drag_refused = !is_release;
        } else if let Err(why) = self.start(host, environment, command) {
            self.is_drag_refused |= is_part_of_drag;
            host.warn(format!("that cannot be done: {why}"));
        }
    }

    pub(crate) fn report_finished<M: 'static>(&mut self, host: &Host<M>) {
        self.pending.retain(|pending| {
            let Some(outcome) = pending() else { return true };
            match outcome {
                Ok(Some(message)) => host.info(message),
                Ok(None) => {}
                Err(why) => host.warn(why),
            }
            false
        });
        self.exports.retain_mut(|(export, environment)| {
            match export.poll(host, environment) {
                Ok(false) => return true,
                Ok(true) => host.info(format!("Exported {}", export.path())),
                Err(why) => host.warn(why),
            }
            false
        });
    }

    fn start<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        command: UserCommand,
    ) -> Result<()> {
        let objects = std::cell::LazyCell::new(|| environment.objects().unwrap_or_default());
        let anchor_json = |PickHit { piece, local, normal, model_scale, .. }| {
            let [position, normal] = [local.coords, normal].map(<[f64; 3]>::from);
            json!({ "object": piece.object.to_string(), "part": piece.part, "position": position, "normal": normal, "scale": model_scale })
        };
        let mark = |kind: &str, mut config: Value| {
            config["kind"] = kind.into();
            (
                unused_name(kind, 1, &objects),
                Source::Module(MARKS_MODULE.into(), config.to_string().into()),
                None,
            )
        };
        let tracking = || session_summary::service::<Tracking>(host);
        let editing = || session_summary::service::<Editing>(host);
        let (name, source, success_message) = match command {
            UserCommand::Act(id, action) => return environment.act(id, action),
            UserCommand::Spin(id, spin) => {
                let motion = Motion { spin, ..environment.onward(id, Part::BODY)? };
                return environment.act(id, Action::Move(Part::BODY, motion));
            }
            UserCommand::Remove(id) => return environment.remove(id),
            UserCommand::Step(direction, on_conflict) => {
                match editing()?.step(direction, RNone, on_conflict)? {
                    Outcome::Done(text) => host.info(text),
                    Outcome::Conflict(why) => {
                        self.to_display.send(DisplayMessage::UndoConflict(direction, why.into()))
                    }
                }
                return Ok(());
            }
            UserCommand::SetGesture(is_in_gesture) => return editing()?.set_gesture(is_in_gesture),
            UserCommand::Reset(id) => return editing()?.reset(id),
            UserCommand::SetLocked(id, is_locked) => return editing()?.set_locked(id, is_locked),
            UserCommand::ShareLink(link_use) => {
                let (reply, ticket) = host.ticket(self.node);
                session_summary::service::<Link>(host)?.share(reply)?;
                let to_display = self.to_display.clone();
                self.pending.push(Box::new(move || {
                    Some(ticket.redeem()?.map(|link| {
                        to_display.send(DisplayMessage::Link(link.into(), link_use));
                        None
                    }))
                }));
                return Ok(());
            }
            UserCommand::Save(path) => {
                let (done, ticket) = host.ticket(self.node);
                environment.save(path.as_str().into(), done)?;
                self.await_reply(ticket, Some(format!("Saved {path}")));
                return Ok(());
            }
            UserCommand::Split(id) => {
                let (reply, ticket) = host.ticket(self.node);
                editing()?.split(id, RNone, reply)?;
                self.await_reply(ticket, None);
                return Ok(());
            }
            UserCommand::Export(object, path) => {
                let export = Export::begin(host, environment, self.node, object, path)?;
                self.exports.push((export, environment.clone()));
                return Ok(());
            }
            UserCommand::PreviewModel(path) => {
                let (reply, ticket) = host.ticket(self.node);
                session_summary::service::<Units>(host)?.preview(as_text(&path)?.into(), reply)?;
                let to_display = self.to_display.clone();
                self.pending.push(Box::new(move || {
                    to_display.send(DisplayMessage::ModelPreview(path.clone(), ticket.redeem()?));
                    Some(Ok(None))
                }));
                return Ok(());
            }
            UserCommand::SetUnit(object, metres) => {
                let (done, ticket) = host.ticket(self.node);
                session_summary::service::<Units>(host)?.set_unit(
                    Some(object).into(),
                    metres,
                    done,
                )?;
                self.await_reply(ticket, None);
                return Ok(());
            }
            UserCommand::ConfirmRegistration(object) => {
                let (done, ticket) = host.ticket(self.node);
                tracking()?.confirm(object.as_str().into(), done)?;
                self.await_reply(ticket, None);
                return Ok(());
            }
            UserCommand::AssignTool(tool, duty) => {
                return tracking()?.assign(tool.as_str().into(), duty);
            }
            UserCommand::CapturePoint => return tracking()?.capture(),
            UserCommand::CancelCalibration => return tracking()?.cancel(),
            UserCommand::CalibrateTool(tool, calibration) => {
                let (done, ticket) = host.ticket(self.node);
                tracking()?.calibrate(tool.as_str().into(), calibration, done)?;
                self.await_reply(ticket, None);
                return Ok(());
            }
            UserCommand::AddPin(at, text) => {
                mark("pin", json!({ "at": anchor_json(at), "text": text }))
            }
            UserCommand::AddRuler(at, to) => {
                mark("ruler", json!({ "at": anchor_json(at), "to": anchor_json(to) }))
            }
            UserCommand::AddAngle(points) => {
                let [at, vertex, to] = points.map(anchor_json);
                mark("angle", json!({ "at": at, "vertex": vertex, "to": to }))
            }
            UserCommand::AddTint(id, colour) => {
                mark("tint", json!({ "at": { "object": id.to_string() }, "colour": colour }))
            }
            UserCommand::AddCut(id, pose) => {
                let object = id.to_string();
                let normal = crate::geometry::isometry(pose) * Vector3::<f64>::y();
                mark(
                    "cut",
                    json!({ "at": { "object": object, "position": pose.position, "normal": normal.as_slice() } }),
                )
            }
            UserCommand::AddFile(path, unit) => {
                let text = as_text(&path)?.into();
                let name = unused_name(
                    &path.file_stem().unwrap_or_default().to_string_lossy(),
                    0,
                    &objects,
                );
                let source = if is_bundle(&path) {
                    Source::Module(text, "{}".into())
                } else {
                    Source::Model(text, unit.into())
                };
                host.info(format!("Adding {name}…"));
                (name.clone(), source, Some(format!("Added {name}")))
            }
        };
        let (reply, ticket) = host.ticket(self.node);
        environment.add(
            Addition { name: name.into(), source, pose: RNone, tenure: Tenure::Shared },
            reply,
        )?;
        self.await_reply(ticket, success_message);
        Ok(())
    }

    fn await_reply<T: 'static>(&mut self, ticket: Ticket<T>, success_message: Option<String>) {
        self.pending
            .push(Box::new(move || Some(ticket.redeem()?.map(|_| success_message.clone()))));
    }
}

fn as_text(path: &Path) -> Result<&str> {
    Ok(path.to_str().ok_or("the file's path is not plain text; rename it")?)
}

/// The first name `stem-N`, counting from `first`, that no object has. N = 0 gives the bare `stem`.
fn unused_name(stem: &str, first: u32, objects: &[ObjectInfo]) -> String {
    let taken = HashSet::<_>::from_iter(objects.iter().map(|object| object.name.as_str()));
    let mut names =
        (first..).map(|nth| if nth == 0 { stem.to_owned() } else { format!("{stem}-{nth}") });
    names.find(|name| !taken.contains(name.as_str())).unwrap_or_default()
}
