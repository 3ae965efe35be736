//! Executes the control stream's commands through the session's services.

mod contents;
mod moving;
mod pending;
mod viewing;

use crate::lookup::{find_members, find_object, find_peer};
use crate::outcome::{CommandOutcome, DONE, PendingCommand, ViewerCommand};
use crate::requests::{Command, Step, direction};
use crate::{
    arrays, inviting::PendingLink, reports, stats::stats, talking, tools, watching::Watcher,
};
use madake_kit::{Registries, Unit};
use madake_module::{Host, NodeId, Result, abi::RString};
use madake_results::{Export, MarkupsImport, Measurer};
use madake_world::bundles::{Bundles, Lease};
use madake_world::controls::Controls;
use madake_world::editing::{Direction, Editing, Outcome};
use madake_world::environment::{Action, Environment, ObjectInfo, Posture};
use madake_world::scans::{Scans, Threshold};
use madake_world::{Motion, Pose, relays::Relays, roles::Roles, scene::Scene, units::Units};
use madake_world::{
    channels::Channels, chat::Chat, console::Console, directory::ObjectId, voice::Voice,
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, rc::Rc};

/// Runs commands, and keeps the state that they leave behind. `M` is the module that owns it.
pub(crate) struct CommandRunner<M> {
    host: Rc<Host<M>>,
    environment: Environment,
    pub(crate) editing: Editing,
    channels: Channels,
    pub(crate) roles: Roles,
    scans: Scans,
    pub(crate) controls: Controls,
    pub(crate) chat: Chat,
    pub(crate) voice: Voice,
    console: Console,
    /// The callback to wake when an asynchronous command can be resumed.
    node: NodeId,
    pub(crate) has_quit: bool,
    /// The objects that a `grab` command is holding, with their names.
    pub(crate) held: BTreeMap<ObjectId, RString>,
    /// Keeps the viewer loaded, if it was loaded for a command.
    viewer: Option<Lease>,
    measurer: Measurer,
    /// `None` unless the script has asked to watch.
    pub(crate) watcher: Option<Watcher>,
}

impl<M: 'static> CommandRunner<M> {
    pub(crate) fn new(host: Rc<Host<M>>, node: NodeId) -> Result<Self> {
        Ok(Self {
            environment: host.service()?,
            editing: host.service()?,
            channels: host.service()?,
            roles: host.service()?,
            scans: host.service()?,
            controls: host.service()?,
            chat: host.service()?,
            voice: host.service()?,
            console: host.service()?,
            host,
            node,
            has_quit: false,
            held: BTreeMap::new(),
            viewer: None,
            measurer: Measurer::default(),
            watcher: None,
        })
    }

    pub(crate) fn run(&mut self, command: Command) -> Result<CommandOutcome> {
        let now = self.host.now();
        let report = match command {
            Command::Objects {} => reports::objects(
                &self.environment.objects()?,
                &self.editing.locked()?,
                &self.editing.memberships()?,
                self.host.clock(),
            ),
            Command::Peers {} => reports::peers(&self.channels, &self.roles)?,
            Command::Modules {} => {
                let standings = self.host.service::<Bundles>()?.standings()?;
                reports::modules(&self.host.modules(), &standings)
            }
            Command::Tree {} => reports::tree(&self.host.callbacks(), &self.host.modules()),
            Command::Stats {} => stats(&self.host, &self.environment, &self.channels)?,
            Command::Parts { object } => reports::parts(
                self.find(&object)?.id,
                &self.host.service::<Scene>()?.snapshot()?,
                self.host.clock(),
            ),
            Command::Measurements {} => return self.measure(),
            Command::Units { object, units } => {
                let unit: Unit = units.parse()?;
                let id = object.map(|name| self.find(&name)).transpose()?.map(|found| found.id);
                let service: Units = self.host.find().ok_or("this session cannot change units")?;
                return self.wait(PendingCommand::Completion, |done| {
                    service.set_unit(id.into(), unit.metres, done)
                });
            }
            Command::Confirm { object } => {
                let tracking = tools::tracking(&self.host)?;
                let name = self.find(&object)?.name;
                return self.wait(PendingCommand::Completion, |done| {
                    tracking.confirm(name.as_rstr(), done)
                });
            }
            Command::Tools {} => tools::list(&self.host)?,
            Command::Assign(assign) => {
                return tools::assign(&self.host, &self.editing, assign).map(|()| DONE);
            }
            Command::Share { lan, relay, role } => {
                let link = PendingLink::share(&self.host, self.node, lan, relay, role)?;
                return Ok(CommandOutcome::Waiting(PendingCommand::Link(link)));
            }
            Command::Dismiss { peer } => {
                let link = PendingLink::dismiss(&self.host, self.node, &peer)?;
                return Ok(CommandOutcome::Waiting(PendingCommand::Link(link)));
            }
            Command::Role { peer, role } => {
                let peer = find_peer(&self.channels, &peer)?;
                return self.wait(PendingCommand::Completion, |done| {
                    self.roles.set_role(peer, role, done)
                });
            }
            Command::Spin { object, part, axis, degrees_per_second } => {
                let spin = direction(axis, "axis")?
                    .map(|component| component * degrees_per_second.to_radians());
                return self.change_motion(&object, part, |motion| Motion { spin, ..motion });
            }
            Command::Slide { object, part, velocity } => {
                return self.change_motion(&object, part, |motion| Motion { velocity, ..motion });
            }
            Command::Scale { growth: Some(..=0.0), .. } => {
                return Err("growth is a factor above 0, such as 2 to double in a second".into());
            }
            Command::Scale { object, part, scale, growth } => {
                return self.change_motion(&object, part, |motion| Motion {
                    scale: scale.unwrap_or(motion.scale),
                    growth: growth.unwrap_or(1.0),
                    ..motion
                });
            }
            Command::Place { object, part, position, rotation } => {
                return self.change_motion(&object, part, |motion| {
                    let position = position.unwrap_or(motion.pose.position);
                    let pose =
                        Pose { position, rotation: rotation.unwrap_or(motion.pose.rotation) };
                    Motion { pose, ..motion.stopped_at(now) }
                });
            }
            Command::Move(movement) => return self.move_members(&movement),
            Command::Split { object, position, normal } => {
                let id = self.find(&object)?.id;
                let plane = match (position, normal) {
                    (Some(position), Some(normal)) => {
                        Some(Pose::standing(position, direction(normal, "normal")?))
                    }
                    (None, None) => None,
                    _ => return Err(r#"give both "position" and "normal", or neither"#.into()),
                };
                return self.wait(PendingCommand::Split, |reply| {
                    self.editing.split(id, plane.into(), reply)
                });
            }
            Command::Group { objects, name } => {
                let mut ids = Vec::new();
                for object in &objects {
                    ids.extend(self.find_members(object)?.iter().map(|member| member.id));
                }
                return self
                    .editing
                    .group(name.as_str().into(), ids.as_slice().into())
                    .map(|()| DONE);
            }
            Command::Ungroup { object } => {
                return self.editing.ungroup(self.find_members(&object)?[0].id).map(|()| DONE);
            }
            Command::Edit { object, name, config } => {
                let changes = Value::Object(config).to_string();
                let name = name.map(RString::from).into();
                let id = self.editing.edit_mark(
                    self.find(&object)?.id,
                    name,
                    changes.as_str().into(),
                )?;
                json!({ "id": id.to_string() })
            }
            Command::Import { path } => {
                let import = MarkupsImport::begin(&self.host, &self.environment, self.node, &path)?;
                return self.resume(PendingCommand::Import(import));
            }
            Command::Hide { object, hidden } => {
                return self.view(ViewerCommand::SetHidden(
                    self.find(&object)?.id,
                    hidden.unwrap_or(true),
                ));
            }
            Command::Load { object } => {
                return self.editing.load_again(self.find(&object)?.id).map(|()| DONE);
            }
            Command::Export { object, path } => {
                let id = object.map(|name| self.find(&name)).transpose()?.map(|found| found.id);
                let export = Export::begin(&self.host, &self.environment, self.node, id, path)?;
                return self.resume(PendingCommand::Export(export));
            }
            Command::Grab { object, part } => return self.grab(&object, part),
            Command::Release { object } => {
                let id = self.find(&object)?.id;
                self.held.remove(&id);
                return self.environment.act(id, Action::Release).map(|()| DONE);
            }
            Command::Pass { object, to } => {
                let id = self.find(&object)?.id;
                let peer = find_peer(&self.channels, &to)?;
                self.held.remove(&id);
                return self.wait(PendingCommand::Completion, |done| {
                    self.environment.pass(id, peer, done)
                });
            }
            Command::Fidelity { level } => {
                return self.environment.set_fidelity(level.parse()?).map(|()| DONE);
            }
            Command::Go { position } => {
                return self.environment.set_posture(Posture::standing(position)).map(|()| DONE);
            }
            Command::Relay { to } => {
                let relays: Relays = self.host.find().ok_or("this session uses no relays")?;
                return self
                    .wait(PendingCommand::Completion, |done| relays.move_to(to.into(), done));
            }
            Command::Save { path } => {
                return self.wait(PendingCommand::Completion, |done| {
                    self.environment.save(path.into(), done)
                });
            }
            Command::Remove { object } => {
                return self.environment.remove(self.find(&object)?.id).map(|()| DONE);
            }
            Command::Undo(step) => self.step(Direction::Undo, &step)?,
            Command::Redo(step) => self.step(Direction::Redo, &step)?,
            Command::Reset { object } => {
                return self.editing.reset(self.find_members(&object)?[0].id).map(|()| DONE);
            }
            Command::Lock { object, locked } => {
                for ObjectInfo { id, .. } in self.find_members(&object)? {
                    self.held.remove(&id);
                    self.editing.set_locked(id, locked.unwrap_or(true))?;
                }
                return Ok(DONE);
            }
            Command::Sample { object, position } => {
                let id = self.find(&object)?.id;
                return self
                    .wait(PendingCommand::Sample, |reply| self.scans.sample(id, &position, reply));
            }
            Command::Surface { object, level, largest, name } => {
                let id = self.find(&object)?.id;
                let threshold = Threshold { level, keeps_largest_only: largest };
                let name = name.map(RString::from).into();
                return self.wait(PendingCommand::Addition, |reply| {
                    self.scans.add_surface(id, threshold, name, reply)
                });
            }
            Command::Controls { object } => self.list_controls(&object)?,
            Command::Set { object, control, value } => {
                return self.set_control(&object, &control, value);
            }
            Command::Watch { on } => {
                let start = || Watcher::start(&self.host, &self.environment.objects()?);
                self.watcher = on.unwrap_or(true).then(start).transpose()?;
                Value::Null
            }
            Command::Arrays { object } => {
                arrays::report(self.find(&object)?.id, &self.host.service::<Scene>()?.snapshot()?)?
            }
            Command::Update(update) => return self.update(update),
            Command::Send { object, text, data } => return self.send(&object, text, data),
            Command::Registry { url } => {
                let registries: Registries = self
                    .host
                    .find()
                    .ok_or("a browser cannot read registries; open the link in Madake itself")?;
                return self.wait(PendingCommand::Registry, |reply| {
                    registries.list_objects(url.as_str().into(), reply)
                });
            }
            Command::Add(add) => return self.add(add),
            Command::Upgrade { object, module } => {
                let id = self.find(&object)?.id;
                return self.wait(PendingCommand::Addition, |reply| {
                    self.environment.upgrade(id, module.into(), reply)
                });
            }
            Command::Say { text } => return self.chat.say(text.as_str().into()).map(|()| DONE),
            Command::Chat {} => talking::chat(&self.chat.messages()?),
            Command::Microphone { on, paused } => {
                self.voice.set_paused(paused)?;
                return self.wait(PendingCommand::Completion, |done| {
                    self.voice.set_microphone(on.unwrap_or(true), done)
                });
            }
            Command::Voice {} => talking::voice(&self.voice.status()?),
            Command::Volume { peer, volume } => {
                let peer = peer.map(|peer| find_peer(&self.channels, &peer)).transpose()?;
                return self.voice.set_volume(peer.into(), volume).map(|()| DONE);
            }
            Command::Mute { peer, muted } => {
                let peer = find_peer(&self.channels, &peer)?;
                return self.wait(PendingCommand::Completion, |done| {
                    self.roles.set_muted(peer, muted.unwrap_or(true), done)
                });
            }
            Command::Devices {} => {
                return self.wait(PendingCommand::Devices, |done| self.voice.find_devices(done));
            }
            Command::Device { kind, device } => {
                return self.voice.choose_device(kind, device.as_str().into()).map(|()| DONE);
            }
            Command::Screenshot { path } => return self.view(ViewerCommand::Screenshot(path)),
            Command::Present { on } => {
                return self.view(ViewerCommand::Present(on.unwrap_or(true)));
            }
            Command::View(view) => {
                let orthographic = view.orthographic;
                return self.view(ViewerCommand::Look(self.aim(view)?, orthographic));
            }
            Command::Head(head) => return self.view(ViewerCommand::Head(head.pose()?)),
            Command::Quit {} => {
                self.has_quit = true;
                return self.console.quit().map(|()| DONE);
            }
        };
        Ok(CommandOutcome::Done(report))
    }

    fn outcome_of_action(&self, id: ObjectId) -> Result<CommandOutcome> {
        if !self.editing.has_ignored_action(id)? {
            return Ok(DONE);
        }
        let warning = "the object has ignored this command: its module did nothing in answer";
        Ok(CommandOutcome::Done(json!({ "ignored": true, "warning": warning })))
    }

    fn step(&self, direction: Direction, step: &Step) -> Result<Value> {
        let object = step.object.as_ref().map(|name| self.find(name)).transpose()?;
        match self.editing.step(
            direction,
            object.map(|found| found.id).into(),
            step.on_conflict()?,
        )? {
            Outcome::Done(text) => Ok(json!({ "text": text })),
            Outcome::Conflict(why) => Err(format!(
                r#"{why}; give "force":true to do so, or "skip":true to pass over this step"#
            )
            .into()),
        }
    }

    fn find(&self, wanted: &str) -> Result<ObjectInfo> {
        find_object(&self.editing, wanted)
    }

    /// The result is never empty.
    fn find_members(&self, wanted: &str) -> Result<Vec<ObjectInfo>> {
        find_members(&self.environment, &self.editing, wanted)
    }

    fn measure(&mut self) -> Result<CommandOutcome> {
        Ok(match self.measurer.poll(&self.host, &self.environment, self.node)? {
            Some(marks) => CommandOutcome::Done(json!({ "marks": marks })),
            None => CommandOutcome::Waiting(PendingCommand::Measurements),
        })
    }
}
