//! What each command does.

use crate::{Control, measurements::FileKey, reports, requests::Command, viewing::ViewerCommand};
use madake_kit::Unit;
use madake_module::{Reply, Result, Ticket, abi::RArc};
use madake_world::bundles::{Bundles, Loaded};
use madake_world::directory::ObjectId;
use madake_world::environment::{Action, ObjectInfo, Posture};
use madake_world::{Axes, models::Model, units::Units};
use madake_world::{
    Motion, Part, PeerId, Pose, link::Link, relays::Relays, scene::Scene, viewer::Outlook,
};
use serde_json::{Value, json};

pub(crate) enum CommandOutcome {
    /// With the reply's further fields, if it is an object.
    Done(Value),
    Waiting(PendingCommand),
}

pub(crate) enum PendingCommand {
    Addition(Ticket<ObjectId>),
    Viewer(Ticket<Loaded>, ViewerCommand),
    Outlook(Ticket<Outlook>),
    Completion(Ticket<()>),
    Measurements(Vec<(FileKey, Ticket<RArc<Model>>)>),
}

const DONE: CommandOutcome = CommandOutcome::Done(Value::Null);

impl Control {
    pub(crate) fn run(&mut self, command: Command) -> Result<CommandOutcome> {
        let now = self.host.now();
        let report = match command {
            Command::Objects {} => {
                reports::objects(&self.environment.objects()?, self.host.clock())
            }
            Command::Peers {} => reports::peers(&self.channels.me()?, &self.channels.peers()?),
            Command::Modules {} => {
                let standings = self.host.service::<Bundles>()?.standings()?;
                reports::modules(&self.host.modules(), &standings)
            }
            Command::Tree {} => reports::tree(&self.host.callbacks(), &self.host.modules()),
            Command::Stats {} => self.stats()?,
            Command::Parts { object } => reports::parts(
                self.find(&object)?.id,
                &self.host.service::<Scene>()?.snapshot()?,
                self.host.clock(),
            ),
            Command::Measurements {} => return self.measurements(),
            Command::Units { object, units } => {
                let unit: Unit = units.parse()?;
                let id = object.map(|name| self.find(&name)).transpose()?.map(|found| found.id);
                let service: Units = self.host.find().ok_or("this session cannot change units")?;
                return self.wait(PendingCommand::Completion, |done| {
                    service.set_unit(id.into(), unit.metres, done)
                });
            }
            Command::Confirm { object } => {
                let (tracking, name) = (self.tracking()?, self.find(&object)?.name);
                return self.wait(PendingCommand::Completion, |done| {
                    tracking.confirm(name.as_rstr(), done)
                });
            }
            Command::Tools {} => self.tools()?,
            Command::Assign(assign) => return self.assign(assign).map(|()| DONE),
            Command::Share {} => json!({ "url": self.host.service::<Link>()?.share()? }),
            Command::Spin { object, part, axis, degrees_per_second } => {
                let length = madake_kit::length(axis);
                if !length.is_normal() {
                    return Err("the axis must have a direction, such as [0,1,0]".into());
                }
                let spin = axis.map(|part| part / length * degrees_per_second.to_radians());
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
                let (id, peer) = (self.find(&object)?.id, self.find_peer(&to)?);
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
            Command::Add(add) => {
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
            Command::Screenshot { path } => return self.view(ViewerCommand::Screenshot(path)),
            Command::View(view) => return self.view(ViewerCommand::Look(self.aim(view)?)),
            Command::Head(head) => return self.view(ViewerCommand::Head(head.pose()?)),
            Command::Quit {} => {
                self.has_quit = true;
                return self.console.quit().map(|()| DONE);
            }
        };
        Ok(CommandOutcome::Done(report))
    }

    pub(crate) fn resume(&mut self, mut wait: PendingCommand) -> Result<CommandOutcome> {
        let outcome = match &mut wait {
            PendingCommand::Addition(ticket) => {
                ticket.redeem().map(|id| Ok(CommandOutcome::Done(json!({ "id": id?.to_string() }))))
            }
            PendingCommand::Viewer(ticket, viewing) => ticket.redeem().map(|loaded| {
                self.viewer = Some(loaded?.lease);
                self.view(viewing.clone())
            }),
            PendingCommand::Outlook(ticket) => ticket.redeem().map(|outlook| {
                let Outlook { eye, target, frames, triangles } = outlook?;
                let report = json!({ "eye": eye, "target": target, "frames": frames, "triangles": triangles });
                Ok(CommandOutcome::Done(report))
            }),
            PendingCommand::Measurements(reading) => {
                reading.retain(|(file, ticket)| {
                    let Some(model) = ticket.redeem() else { return true };
                    let edges = model.ok().map(|model| model.edges(Axes::YUp));
                    self.model_edges.insert(file.clone(), edges);
                    false
                });
                reading.is_empty().then(|| self.measurements())
            }
            PendingCommand::Completion(ticket) => ticket.redeem().map(|saved| saved.map(|()| DONE)),
        };
        outcome.unwrap_or(Ok(CommandOutcome::Waiting(wait)))
    }

    pub(crate) fn wait<T: Send + 'static>(
        &self,
        wait: impl FnOnce(Ticket<T>) -> PendingCommand,
        request: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<CommandOutcome> {
        let (reply, ticket) = self.host.ticket(self.node);
        request(reply).map(|()| CommandOutcome::Waiting(wait(ticket)))
    }

    fn change_motion(
        &self,
        object: &str,
        part: Option<Part>,
        change: impl FnOnce(Motion) -> Motion,
    ) -> Result<CommandOutcome> {
        let id = self.find(object)?.id;
        let part = self.part_of(id, part)?;
        let motion = change(self.environment.onward(id, part)?);
        self.environment.act(id, Action::Move(part, motion)).map(|()| DONE)
    }

    /// The part that a command names, or else the one that a user would take hold of.
    fn part_of(&self, id: ObjectId, named: Option<Part>) -> Result<Part> {
        Ok(named.unwrap_or(self.environment.handle(id)?.map_or(Part::BODY, |it| it.part)))
    }

    pub(crate) fn find(&self, wanted: &str) -> Result<ObjectInfo> {
        let mut found = self.environment.objects()?;
        found.retain(|it| it.name == wanted || it.id.to_string() == wanted);
        // Somebody who takes an object's name does not hide it.
        let has_non_avatar = found.iter().any(|it| it.avatar_of.is_none());
        single_match(
            "object",
            wanted,
            found.into_iter().filter(|it| it.avatar_of.is_none() == has_non_avatar),
        )
    }

    pub(crate) fn find_peer(&self, wanted: &str) -> Result<PeerId> {
        let peers = self.channels.peers()?.into_iter();
        single_match(
            "peer",
            wanted,
            peers.filter(|it| it.name == wanted || it.id.to_string() == wanted).map(|it| it.id),
        )
    }
}

fn single_match<T>(kind: &str, wanted: &str, mut found: impl Iterator<Item = T>) -> Result<T> {
    match (found.next(), found.next()) {
        (Some(one), None) => Ok(one),
        (None, _) => {
            Err(format!(r#"there is no {kind} {wanted:?}; {{"do":"{kind}s"}} lists them"#).into())
        }
        _ => Err(format!("several {kind}s are named {wanted:?}; give an id").into()),
    }
}
