//! Executes [`UserCommand`]s on the kernel's thread, and reports their outcomes to the user.

use crate::displacement::parse_number;
use crate::mark_configs::{self, spot};
use crate::messages::{DisplayMessage, DisplaySender};
use crate::scan_imports::ScanImport;
use crate::session_summary::{self, MARKS_MODULE};
use crate::user_command::{LinkUse, UserCommand, as_text, is_bundle, is_markups};
use madake_kit::{LanAccess, Registries, RelayPath};
use madake_module::abi::RNone;
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_results::{Export, MarkupsImport};
use madake_world::controls::Controls;
use madake_world::editing::{Editing, Outcome};
use madake_world::environment::{Action, Addition, Environment, Source, Tenure};
use madake_world::roles::{Role, Roles};
use madake_world::scans::Scans;
use madake_world::tracking::Tracking;
use madake_world::{Motion, Part, directory::ObjectId, link::Link, units::Units};
use serde_json::{Value, json};
use std::collections::HashSet;

/// Polls an asynchronous command. Returns `None` until the command finishes, and then its result,
/// with an optional message for the user.
type PendingReply = Box<dyn Fn() -> Option<Result<Option<String>>>>;

pub(crate) struct CommandRunner {
    node: NodeId,
    to_display: DisplaySender,
    pending: Vec<PendingReply>,
    exports: Vec<(Export, Environment)>,
    imports: Vec<MarkupsImport>,
    scan_imports: Vec<ScanImport>,
    /// The markups files that wait for the models that are being added.
    waiting_imports: Vec<(String, Environment)>,
    /// The move to the local network or to a relay, while it is under way.
    opening: Option<Ticket<()>>,
    /// The role of the link that the user last asked for.
    invited_role: Option<Role>,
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
            imports: Vec::new(),
            scan_imports: Vec::new(),
            waiting_imports: Vec::new(),
            opening: None,
            invited_role: None,
            grabbed: None,
            is_drag_refused: false,
        }
    }

    pub(crate) fn is_dragging(&self) -> bool {
        self.grabbed.is_some()
    }

    pub(crate) fn run<M: 'static>(
        &mut self,
        host: &Host<M>,
        environment: &Environment,
        command: UserCommand,
    ) {
        let action = match command {
            UserCommand::Act(id, action) | UserCommand::ActTogether(id, _, action) => {
                Some((id, action))
            }
            _ => None,
        };
        match action {
            Some((id, Action::Grab(..))) => self.grabbed = Some(id),
            Some((_, Action::Release)) => self.grabbed = None,
            _ => {}
        }
        let is_part_of_drag = action.is_some_and(|(id, _)| self.grabbed == Some(id));
        let is_release = matches!(action, Some((_, Action::Release)));
        let is_move = matches!(action, Some((_, Action::Move(..))));
        if self.is_drag_refused && (is_move || is_release) {
            self.is_drag_refused = !is_release;
            if is_release {
                // A part of the drag may still be held. If none is, this fails.
                let _ = self.start(host, environment, command);
            }
        } else if let Err(why) = self.start(host, environment, command) {
            self.is_drag_refused |= is_part_of_drag;
            host.warn(format!("that cannot be done: {why}"));
        }
    }

    pub(crate) fn report_finished<M: 'static>(&mut self, host: &Host<M>) {
        if let Some(opened) = self.opening.as_ref().and_then(Ticket::redeem) {
            self.opening = None;
            if let Err(why) = opened.and_then(|()| self.share_link(host, LinkUse::Invitation)) {
                self.to_display.send(DisplayMessage::InvitationFailed(why.to_string()));
            }
        }
        self.imports.retain_mut(|import| {
            match import.poll(host) {
                Ok(None) => return true,
                Ok(Some(count)) => host.info(format!("Marks added: {count}")),
                Err(why) => host.warn(why),
            }
            false
        });
        self.scan_imports.retain_mut(|import| {
            import.poll(host, self.node, &self.to_display).inspect_err(|why| host.warn(why))
                == Ok(false)
        });
        self.pending.retain(|pending| {
            let Some(outcome) = pending() else { return true };
            match outcome {
                Ok(Some(message)) => host.info(message),
                Ok(None) => {}
                Err(why) => host.warn(why),
            }
            false
        });
        if self.pending.is_empty() && self.scan_imports.is_empty() {
            for (path, environment) in std::mem::take(&mut self.waiting_imports) {
                match MarkupsImport::begin(host, &environment, self.node, &path) {
                    Ok(import) => self.imports.push(import),
                    Err(why) => host.warn(why),
                }
            }
        }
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
        let taken_names =
            std::cell::LazyCell::new(|| taken_names(host, environment).unwrap_or_default());
        let mark = |kind: &str, mut config: Value| {
            config["kind"] = kind.into();
            (
                unused_name(kind, 1, &taken_names),
                Source::Module(MARKS_MODULE.into(), config.to_string().into()),
                None,
            )
        };
        let tracking = || session_summary::service::<Tracking>(host);
        let editing = || session_summary::service::<Editing>(host);
        let edit_mark = |id, changes: Value| {
            editing()?.edit_mark(id, RNone, changes.to_string().as_str().into()).map(drop)
        };
        let expect_heeded = |id| match editing()?.has_ignored_action(id)? {
            true => Err("the object's module has ignored it".into()),
            false => Ok(()),
        };
        let (name, source, success_message) = match command {
            UserCommand::Act(id, action) => return environment.act(id, action),
            UserCommand::ActTogether(id, others, action) => {
                return editing()?.act_together(id, others.as_slice().into(), action);
            }
            UserCommand::SetDisplacement(displacement, component, text) => {
                let action = displacement.set(component, parse_number(&text)?);
                editing()?.act_together(
                    displacement.object,
                    displacement.together.as_slice().into(),
                    action,
                )?;
                return expect_heeded(displacement.object);
            }
            UserCommand::Group(objects) => {
                return editing()?.group(
                    unused_name("group", 1, &taken_names).as_str().into(),
                    objects.as_slice().into(),
                );
            }
            UserCommand::Ungroup(id) => return editing()?.ungroup(id),
            UserCommand::LoadAgain(id) => return editing()?.load_again(id),
            UserCommand::SetMarkText(id, text) => return edit_mark(id, json!({ "text": text })),
            UserCommand::MoveMarkPoint(point, hit) => {
                return edit_mark(
                    point.object,
                    mark_configs::moved_point(point.part, hit).ok_or("it is no point of a mark")?,
                );
            }
            UserCommand::ReanchorCut(id, object, pose) => {
                return edit_mark(id, mark_configs::plane(object, pose));
            }
            UserCommand::Spin(id, spin) => {
                let motion = Motion { spin, ..environment.onward(id, Part::BODY)? };
                environment.act(id, Action::Move(Part::BODY, motion))?;
                return expect_heeded(id);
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
            UserCommand::ShareLink(link_use, role) => {
                self.invited_role = role;
                return self.share_link(host, link_use);
            }
            UserCommand::SetRole(peer, role) => {
                let (done, ticket) = host.ticket(self.node);
                session_summary::service::<Roles>(host)?.set_role(peer, role, done)?;
                self.await_reply(ticket, None);
                return Ok(());
            }
            UserCommand::Conversation(command) => {
                let (done, ticket) = host.ticket(self.node);
                command.run(host, done)?;
                self.await_reply(ticket, None);
                return Ok(());
            }
            UserCommand::Dismiss(peer) => {
                let (done, ticket) = host.ticket(self.node);
                session_summary::service::<Roles>(host)?.dismiss(peer, done)?;
                let message =
                    "Dismissed. Earlier links no longer work, and Invite has the new ones";
                self.await_reply(ticket, Some(message.into()));
                return Ok(());
            }
            UserCommand::OpenToNetwork => {
                self.widen_reach(host, |done| {
                    session_summary::service::<LanAccess>(host)?.open(done)
                });
                return Ok(());
            }
            UserCommand::HostOnRelay(url) => {
                self.widen_reach(host, |done| {
                    session_summary::service::<RelayPath>(host)?.host(url.as_str().into(), done)
                });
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
            UserCommand::AddScan(paths) => {
                self.scan_imports.push(ScanImport::begin(host, self.node, paths)?);
                return Ok(());
            }
            UserCommand::SetControl(id, name, value) => {
                return session_summary::service::<Controls>(host)?.set(id, name.as_rstr(), value);
            }
            UserCommand::ListRegistry(address) => {
                let (reply, ticket) = host.ticket(self.node);
                session_summary::service::<Registries>(host)?
                    .list_objects(address.as_str().into(), reply)?;
                let to_display = self.to_display.clone();
                self.pending.push(Box::new(move || {
                    to_display.send(DisplayMessage::RegistryListed(ticket.redeem()?));
                    Some(Ok(None))
                }));
                return Ok(());
            }
            UserCommand::AddOffered(object) => {
                let name = unused_name(
                    object.name.rsplit('/').next().unwrap_or_default(),
                    0,
                    &taken_names,
                );
                host.info(format!("Adding {name}…"));
                (
                    name.clone(),
                    Source::Module(object.url, "{}".into()),
                    Some(format!("Added {name}")),
                )
            }
            UserCommand::AdjustScan(id, adjustment) => {
                return session_summary::service::<Scans>(host)?.adjust(id, adjustment);
            }
            UserCommand::AddSurface(id, threshold) => {
                let (reply, ticket) = host.ticket(self.node);
                session_summary::service::<Scans>(host)?
                    .add_surface(id, threshold, RNone, reply)?;
                host.info("Making the surface…");
                self.await_reply(
                    ticket,
                    Some("Added the surface, and turned the 3D view of the scan off".into()),
                );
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
            UserCommand::AddPin(at, text) => mark("pin", json!({ "at": spot(at), "text": text })),
            UserCommand::AddRuler(at, to) => {
                mark("ruler", json!({ "at": spot(at), "to": spot(to) }))
            }
            UserCommand::AddAngle(points) => {
                let [at, vertex, to] = points.map(spot);
                mark("angle", json!({ "at": at, "vertex": vertex, "to": to }))
            }
            UserCommand::AddTint(id, colour) => {
                mark("tint", json!({ "at": { "object": id.to_string() }, "colour": colour }))
            }
            UserCommand::AddCut(id, pose) => mark("cut", mark_configs::plane(Some(id), pose)),
            UserCommand::AddDrawing(hits) => {
                mark("drawing", mark_configs::drawing(&hits).ok_or("the line is empty")?)
            }
            UserCommand::AddFile(path, _) if is_markups(&path) => {
                self.waiting_imports.push((as_text(&path)?.into(), environment.clone()));
                host.wake(self.node);
                return Ok(());
            }
            UserCommand::AddFile(path, unit) => {
                let text = as_text(&path)?.into();
                let name = unused_name(
                    &path.file_stem().unwrap_or_default().to_string_lossy(),
                    0,
                    &taken_names,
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

    /// Makes a request after which the session has a link that reaches further.
    fn widen_reach<M: 'static>(
        &mut self,
        host: &Host<M>,
        request: impl FnOnce(Reply<()>) -> Result<()>,
    ) {
        let (done, ticket) = host.ticket(self.node);
        match request(done) {
            Ok(()) => self.opening = Some(ticket),
            Err(why) => self.to_display.send(DisplayMessage::InvitationFailed(why.to_string())),
        }
    }

    fn share_link<M: 'static>(&mut self, host: &Host<M>, link_use: LinkUse) -> Result<()> {
        let (reply, ticket) = host.ticket(self.node);
        session_summary::service::<Link>(host)?.share(self.invited_role.into(), reply)?;
        let to_display = self.to_display.clone();
        self.pending.push(Box::new(move || {
            Some(ticket.redeem()?.map(|link| {
                to_display.send(DisplayMessage::Link(link.into(), link_use));
                None
            }))
        }));
        Ok(())
    }

    fn await_reply<T: 'static>(&mut self, ticket: Ticket<T>, success_message: Option<String>) {
        self.pending
            .push(Box::new(move || Some(ticket.redeem()?.map(|_| success_message.clone()))));
    }
}

/// The names of all objects and groups.
fn taken_names<M: 'static>(host: &Host<M>, environment: &Environment) -> Result<HashSet<String>> {
    let objects = environment.objects()?.into_iter().map(|object| object.name);
    let memberships = session_summary::service::<Editing>(host)?.memberships()?;
    Ok(objects
        .chain(memberships.into_iter().map(|membership| membership.group))
        .map(String::from)
        .collect())
}

/// The first name `stem-N`, counting from `first`, that is not `taken`. N = 0 gives the bare `stem`.
fn unused_name(stem: &str, first: u32, taken: &HashSet<String>) -> String {
    let mut names =
        (first..).map(|nth| if nth == 0 { stem.to_owned() } else { format!("{stem}-{nth}") });
    names.find(|name| !taken.contains(name.as_str())).unwrap_or_default()
}
