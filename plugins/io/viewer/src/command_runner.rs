//! Executes [`UserCommand`]s on the kernel's thread, and reports their outcomes to the user.

use crate::displacement::parse_number;
use crate::mark_configs::{self, spot};
use crate::messages::{DisplayMessage, DisplaySender};
use crate::new_object::{NewObject, unused_name};
use crate::scan_imports::ScanImport;
use crate::session_summary;
use crate::user_command::{LinkUse, UserCommand, as_text, is_markups};
use madake_kit::{LanAccess, Registries, RelayPath};
use madake_module::abi::RNone;
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_results::{Export, MarkupsImport};
use madake_world::controls::Controls;
use madake_world::editing::{Editing, Outcome};
use madake_world::environment::{Action, Environment};
use madake_world::roles::{Role, Roles};
use madake_world::scans::Scans;
use madake_world::tracking::Tracking;
use madake_world::{Motion, Part, directory::ObjectId, link::Link, units::Units};
use serde_json::{Value, json};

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
        let tracking = || session_summary::service::<Tracking>(host);
        let editing = || session_summary::service::<Editing>(host);
        let edit_mark = |id, changes: Value| {
            editing()?.edit_mark(id, RNone, changes.to_string().as_str().into()).map(drop)
        };
        let expect_heeded = |id| match editing()?.has_ignored_action(id)? {
            true => Err("the object's module has ignored it".into()),
            false => Ok(()),
        };
        let new_object = match command {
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
                let name = unused_name(host, environment, "group", 1)?;
                return editing()?.group(name.as_str().into(), objects.as_slice().into());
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
                return self.request(host, None, |done| {
                    session_summary::service::<Roles>(host)?.set_role(peer, role, done)
                });
            }
            UserCommand::Conversation(command) => {
                return self.request(host, None, |done| command.run(host, done));
            }
            UserCommand::Dismiss(peer) => {
                let message =
                    "Dismissed. Earlier links no longer work, and Invite has the new ones";
                let roles: Roles = session_summary::service(host)?;
                return self.request(host, Some(message.into()), |done| roles.dismiss(peer, done));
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
                let save = |done| environment.save(path.as_str().into(), done);
                return self.request(host, Some(format!("Saved {path}")), save);
            }
            UserCommand::Split(id) => {
                return self.request(host, None, |reply| editing()?.split(id, RNone, reply));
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
            UserCommand::AddOffered(object) => NewObject::of_module(&object.name, object.url),
            UserCommand::AdjustScan(id, adjustment) => {
                return session_summary::service::<Scans>(host)?.adjust(id, adjustment);
            }
            UserCommand::AddSurface(id, threshold) => {
                let scans: Scans = session_summary::service(host)?;
                let message = "Added the surface, and turned the 3D view of the scan off";
                self.request(host, Some(message.into()), |reply| {
                    scans.add_surface(id, threshold, RNone, reply)
                })?;
                host.info("Making the surface…");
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
                let units: Units = session_summary::service(host)?;
                let set_unit = |done| units.set_unit(Some(object).into(), metres, done);
                return self.request(host, None, set_unit);
            }
            UserCommand::ConfirmRegistration(object) => {
                return self
                    .request(host, None, |done| tracking()?.confirm(object.as_str().into(), done));
            }
            UserCommand::AssignTool(tool, duty) => {
                return tracking()?.assign(tool.as_str().into(), duty);
            }
            UserCommand::CapturePoint => return tracking()?.capture(),
            UserCommand::CancelCalibration => return tracking()?.cancel(),
            UserCommand::CalibrateTool(tool, calibration) => {
                return self.request(host, None, |done| {
                    tracking()?.calibrate(tool.as_str().into(), calibration, done)
                });
            }
            UserCommand::AddPin(at, text) => {
                NewObject::mark("pin", json!({ "at": spot(at), "text": text }))
            }
            UserCommand::AddRuler(at, to) => {
                NewObject::mark("ruler", json!({ "at": spot(at), "to": spot(to) }))
            }
            UserCommand::AddAngle(points) => {
                let [at, vertex, to] = points.map(spot);
                NewObject::mark("angle", json!({ "at": at, "vertex": vertex, "to": to }))
            }
            UserCommand::AddTint(id, colour) => NewObject::mark(
                "tint",
                json!({ "at": { "object": id.to_string() }, "colour": colour }),
            ),
            UserCommand::AddCut(id, pose) => {
                NewObject::mark("cut", mark_configs::plane(Some(id), pose))
            }
            UserCommand::AddDrawing(hits) => {
                NewObject::mark("drawing", mark_configs::drawing(&hits).ok_or("the line is empty")?)
            }
            UserCommand::AddFile(path, _) if is_markups(&path) => {
                self.waiting_imports.push((as_text(&path)?.into(), environment.clone()));
                host.wake(self.node);
                return Ok(());
            }
            UserCommand::AddFile(path, unit) => NewObject::of_file(&path, unit)?,
        };
        let (addition, success_message) = new_object.announce(host, environment)?;
        self.request(host, success_message, |reply| environment.add(addition, reply))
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

    /// Makes a request, whose outcome the user is told when it comes.
    fn request<M: 'static, T: Send + 'static>(
        &mut self,
        host: &Host<M>,
        success_message: Option<String>,
        request: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<()> {
        let (reply, ticket) = host.ticket(self.node);
        request(reply)?;
        self.pending
            .push(Box::new(move || Some(ticket.redeem()?.map(|_| success_message.clone()))));
        Ok(())
    }
}
