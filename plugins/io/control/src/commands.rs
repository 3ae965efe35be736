//! Executes the control stream's commands through the session's services.

use crate::lookup::{find_members, find_object, find_peer};
use crate::requests::{Command, Step, Update, View, direction};
use crate::{arrays, controls, updating, watching::Watcher};
use crate::{inviting::PendingLink, reports, scans, stats::stats, talking, tools};
use madake_kit::{GeometryArrays, OfferedObject, Registries, Unit, ViewerUi};
use madake_module::abi::{ROption, RSome, RString, RVec};
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_results::{Export, MarkupsImport, Measurer};
use madake_world::bundles::{Bundles, Lease, Loaded};
use madake_world::controls::Controls;
use madake_world::editing::{Direction, Editing, Outcome, Split};
use madake_world::environment::{Action, Environment, ObjectInfo, Posture};
use madake_world::scans::{Scans, Threshold};
use madake_world::viewer::{Aim, Outlook, Viewer};
use madake_world::{Motion, Part, Pose, relays::Relays, roles::Roles, scene::Scene, units::Units};
use madake_world::{
    channels::Channels, chat::Chat, console::Console, directory::ObjectId, voice::Voice,
};
use serde_json::{Value, json};
use std::{collections::BTreeMap, rc::Rc};

pub(crate) enum CommandOutcome {
    /// The command has succeeded. If the value is a JSON object, its fields are added to the reply.
    Done(Value),
    /// The command is asynchronous, and must be resumed.
    Waiting(PendingCommand),
}

/// What an asynchronous command is waiting for.
pub(crate) enum PendingCommand {
    /// The id of an object that is being added or upgraded.
    Addition(Ticket<ObjectId>),
    /// The id of a new geometry object, which then gets these arrays.
    Geometry(Ticket<ObjectId>, GeometryArrays),
    /// The id of a new tint for this object.
    Tint(Ticket<ObjectId>, ObjectId),
    /// A geometry object's acceptance of arrays.
    Arrays(Ticket<RVec<u8>>, ObjectId),
    /// An object's answer to a message.
    Answer(Ticket<RVec<u8>>),
    Registry(Ticket<RVec<OfferedObject>>),
    /// The viewer module, which is loading in order to run this command.
    Viewer(Ticket<Loaded>, ViewerCommand),
    /// The viewer's report of its camera.
    Outlook(Ticket<Outlook>),
    /// The link to this participant.
    Link(PendingLink),
    /// The success of a request that returns nothing.
    Completion(Ticket<()>),
    /// The model files that `measurements` needs.
    Measurements,
    /// The pieces of a model that is being split.
    Split(Ticket<Split>),
    Export(Export),
    Import(MarkupsImport),
    /// A scan's value at a point.
    Sample(Ticket<ROption<f64>>),
    /// The search for sound devices.
    Devices(Ticket<()>),
}

/// A command for the viewer. A headless session loads the viewer only when it gets one of these.
#[derive(Clone)]
pub(crate) enum ViewerCommand {
    Screenshot(String),
    /// Where to look, and whether in orthographic projection.
    Look(Option<Aim>, Option<bool>),
    SetHidden(ObjectId, bool),
    Present(bool),
    Head(Option<Pose>),
}

const DONE: CommandOutcome = CommandOutcome::Done(Value::Null);
const SCAN: &str = "madake/scan";

fn identify(id: ObjectId) -> CommandOutcome {
    CommandOutcome::Done(json!({ "id": id.to_string() }))
}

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
            Command::Move(movement) => {
                let members = self.find_members(&movement.object)?;
                let id = members[0].id;
                let part = self.part_of(id, None)?;
                let motion = self.environment.onward(id, part)?.stopped_at(now);
                let mean = |axis: usize| {
                    let sum: f64 =
                        members.iter().map(|member| member.motion.at(now).position[axis]).sum();
                    sum / members.len() as f64
                };
                let centre =
                    if members.len() == 1 { motion.pose.position } else { [0, 1, 2].map(mean) };
                let moved = Motion { pose: movement.apply(motion.pose, centre)?, ..motion };
                return self.move_part(id, part, moved);
            }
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
            Command::Grab { object, part } => {
                let ObjectInfo { id, name, motion, .. } = self.find(&object)?;
                let grab = Action::Grab(self.part_of(id, part)?, motion.at(now).position);
                self.environment.act(id, grab)?;
                // Everyone can hold an object with a handle at once.
                if self.environment.handle(id)?.is_none() {
                    self.held.insert(id, name);
                }
                return Ok(DONE);
            }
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
            Command::Controls { object } => {
                let ObjectInfo { id, module, .. } = self.find(&object)?;
                if module == SCAN {
                    scans::controls(scans::view_of(id, &self.host.service::<Scene>()?.snapshot()?))
                } else {
                    let all = self.controls.list()?;
                    let own = all.iter().filter(|control| control.object == id);
                    json!({ "controls": Value::from_iter(own.map(controls::describe)) })
                }
            }
            Command::Set { object, control, value } => {
                let ObjectInfo { id, module, .. } = self.find(&object)?;
                if module == SCAN {
                    return self
                        .scans
                        .adjust(id, scans::adjustment(&control, value)?)
                        .map(|()| DONE);
                }
                self.controls.set(id, control.as_str().into(), controls::value(value)?)?;
                return self.outcome_of_action(id);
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
            Command::Send { object, text, data } => {
                let id = self.find(&object)?.id;
                let request = match (text, data) {
                    (Some(text), None) => text.into_bytes(),
                    (None, Some(data)) => arrays::decode_base64("data", &data)?,
                    _ => return Err(r#"give either "text", or "data" in base64"#.into()),
                };
                return self.wait(PendingCommand::Answer, |reply| {
                    self.controls.request(id, request.as_slice().into(), reply)
                });
            }
            Command::Registry { url } => {
                let registries: Registries = self
                    .host
                    .find()
                    .ok_or("a browser cannot read registries; open the link in Madake itself")?;
                return self.wait(PendingCommand::Registry, |reply| {
                    registries.list_objects(url.as_str().into(), reply)
                });
            }
            Command::Add(mut add) => {
                if let Some(arrays) = add.take_arrays()? {
                    let addition = add.try_into()?;
                    return self.wait(
                        |ticket| PendingCommand::Geometry(ticket, arrays),
                        |reply| self.environment.add(addition, reply),
                    );
                }
                if let Some((name, source)) = add.series()? {
                    return self.wait(PendingCommand::Addition, |reply| {
                        self.scans.add(source, RSome(name.into()), reply)
                    });
                }
                let addition = add.try_into()?;
                return self
                    .wait(PendingCommand::Addition, |reply| self.environment.add(addition, reply));
            }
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

    /// Continues an asynchronous command, which stays pending if its answer has not come.
    pub(crate) fn resume(&mut self, mut wait: PendingCommand) -> Result<CommandOutcome> {
        let outcome = match &mut wait {
            PendingCommand::Addition(ticket) => ticket.redeem().map(|id| id.map(identify)),
            PendingCommand::Geometry(ticket, arrays) => ticket.redeem().map(|id| self.send_arrays(id?, arrays)),
            PendingCommand::Arrays(ticket, id) => ticket.redeem().map(|answer| answer.map(|_| identify(*id))),
            PendingCommand::Tint(ticket, id) => ticket.redeem().map(|tint| tint.map(|_| identify(*id))),
            PendingCommand::Answer(ticket) => ticket.redeem().map(|answer| Ok(CommandOutcome::Done(controls::answer(&answer?)))),
            PendingCommand::Registry(ticket) => ticket.redeem().map(|objects| Ok(CommandOutcome::Done(json!({ "modules": objects? })))),
            PendingCommand::Viewer(ticket, viewing) => ticket.redeem().map(|loaded| {
                self.viewer = Some(loaded?.lease);
                self.view(viewing.clone())
            }),
            PendingCommand::Outlook(ticket) => ticket.redeem().map(|outlook| {
                let Outlook { eye, target, frames, triangles } = outlook?;
                let report = json!({ "eye": eye, "target": target, "frames": frames, "triangles": triangles });
                Ok(CommandOutcome::Done(report))
            }),
            PendingCommand::Link(link) => link.poll(&self.host, self.node)?.map(|fields| Ok(CommandOutcome::Done(fields))),
            PendingCommand::Import(import) => {
                import.poll(&self.host)?.map(|count| Ok(CommandOutcome::Done(json!({ "added": count }))))
            }
            PendingCommand::Split(ticket) => ticket.redeem().map(|split| {
                let Split { names, is_closed } = split?;
                Ok(CommandOutcome::Done(json!({ "pieces": names, "closed": is_closed })))
            }),
            PendingCommand::Export(export) => export.poll(&self.host, &self.environment)?.then_some(Ok(DONE)),
            PendingCommand::Sample(ticket) => ticket.redeem().map(|value| Ok(CommandOutcome::Done(json!({ "value": value? })))),
            PendingCommand::Devices(ticket) => ticket.redeem().map(|found| {
                found?;
                Ok(CommandOutcome::Done(json!({ "devices": self.voice.status()?.devices })))
            }),
            PendingCommand::Measurements => Some(self.measure()),
            PendingCommand::Completion(ticket) => ticket.redeem().map(|result| result.map(|()| DONE)),
        };
        outcome.unwrap_or(Ok(CommandOutcome::Waiting(wait)))
    }

    /// Starts an asynchronous request. `wait` wraps its ticket as a pending command.
    fn wait<T: Send + 'static>(
        &self,
        wait: impl FnOnce(Ticket<T>) -> PendingCommand,
        request: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<CommandOutcome> {
        let (reply, ticket) = self.host.ticket(self.node);
        request(reply)?;
        Ok(CommandOutcome::Waiting(wait(ticket)))
    }

    /// Applies `change` to a part's current motion, as a user's action.
    fn change_motion(
        &self,
        object: &str,
        part: Option<Part>,
        change: impl FnOnce(Motion) -> Motion,
    ) -> Result<CommandOutcome> {
        let id = self.find(object)?.id;
        let part = self.part_of(id, part)?;
        let motion = change(self.environment.onward(id, part)?);
        self.move_part(id, part, motion)
    }

    fn move_part(&self, id: ObjectId, part: Part, motion: Motion) -> Result<CommandOutcome> {
        self.environment.act(id, Action::Move(part, motion))?;
        self.outcome_of_action(id)
    }

    fn outcome_of_action(&self, id: ObjectId) -> Result<CommandOutcome> {
        if !self.editing.has_ignored_action(id)? {
            return Ok(DONE);
        }
        let warning = "the object has ignored this command: its module did nothing in answer";
        Ok(CommandOutcome::Done(json!({ "ignored": true, "warning": warning })))
    }

    fn update(&self, mut update: Update) -> Result<CommandOutcome> {
        let object = self.find(&update.object)?;
        let arrays = update.take_arrays()?;
        if arrays.is_some() {
            updating::expect_geometry(&object)?;
        }
        if let Some(changes) = update.config {
            self.editing
                .reconfigure(object.id, Value::Object(changes).to_string().as_str().into())?;
        }
        if let Some(colour) = update.colour
            && let Some(tint) = updating::set_colour(&self.host, &object, colour)?
        {
            // The next command must find this tint, or it would add another.
            return self.wait(
                |ticket| PendingCommand::Tint(ticket, object.id),
                |reply| self.environment.add(tint, reply),
            );
        }
        match arrays {
            Some(arrays) => self.send_arrays(object.id, &arrays),
            None => Ok(identify(object.id)),
        }
    }

    fn send_arrays(&self, id: ObjectId, arrays: &GeometryArrays) -> Result<CommandOutcome> {
        let ticket = updating::send_arrays(&self.host, self.node, id, arrays)?;
        Ok(CommandOutcome::Waiting(PendingCommand::Arrays(ticket, id)))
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

    /// The part that a command names. By default it is the object's handle, or else its body.
    fn part_of(&self, id: ObjectId, named: Option<Part>) -> Result<Part> {
        Ok(named.unwrap_or(self.environment.handle(id)?.map_or(Part::BODY, |handle| handle.part)))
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

    /// Where a `view` command points the camera, or `None` if the command only asks for a report.
    fn aim(&self, view: View) -> Result<Option<Aim>> {
        match (view.eye, view.target, view.follow) {
            (None, None, None) => Ok(None),
            (Some(eye), Some(target), None) => Ok(Some(Aim::From(eye, target))),
            (None, None, Some(peer)) => Ok(Some(Aim::Follow(find_peer(&self.channels, &peer)?))),
            _ => Err(r#"give "eye" and "target", or "follow", or nothing"#.into()),
        }
    }

    /// Runs a command for the viewer, after loading the viewer if need be.
    fn view(&self, command: ViewerCommand) -> Result<CommandOutcome> {
        let Some(provider) = self.host.providers::<Viewer>().pop() else {
            let bundles: Bundles = self.host.service()?;
            return self.wait(
                |ticket| PendingCommand::Viewer(ticket, command),
                |reply| bundles.import("madake/viewer".into(), reply),
            );
        };
        let viewer: Viewer = self.host.service_of(provider)?;
        let ui = || self.host.service_of::<ViewerUi>(provider);
        match command {
            ViewerCommand::Screenshot(path) => self.wait(PendingCommand::Completion, |reply| {
                viewer.screenshot(path.as_str().into(), reply)
            }),
            ViewerCommand::Present(is_presenting) => ui()?.present(is_presenting).map(|()| DONE),
            ViewerCommand::SetHidden(object, is_hidden) => {
                ui()?.set_hidden(object, is_hidden).map(|()| DONE)
            }
            ViewerCommand::Look(aim, orthographic) => {
                if let Some(is_orthographic) = orthographic {
                    ui()?.set_orthographic(is_orthographic)?;
                }
                self.wait(PendingCommand::Outlook, |reply| viewer.look(aim.into(), reply))
            }
            ViewerCommand::Head(pose) => {
                viewer.set_head(pose.map(Motion::still).into()).map(|()| DONE)
            }
        }
    }
}
