//! The random workload of a fault run: users grab, move, add and remove objects, undo and redo, and
//! send messages.
//! Any action may be refused, as it may for a real user.

use crate::simulator::{Machine, MachineId, Simulator};
use madake_module::abi::RNone;
use madake_module::{Reply, Result, Ticket, Waker};
use madake_world::directory::ObjectId;
use madake_world::editing::{Direction, Editing, OnConflict, Outcome};
use madake_world::environment::{Action, Addition, ObjectInfo, Source, Tenure};
use madake_world::{Fidelity, Motion, Part, Pose};
use std::collections::BTreeMap;

/// How many users have a solo object: one that no other user touches, so that its final pose is
/// known and a lost update can be detected.
const SOLE_EDITORS: usize = 3;
/// The start of each solo object's name.
const SOLO_OBJECT_NAME: &str = "solo object";

/// An action that a user has taken.
pub(super) struct UserAction {
    /// The name of the total in the report that counts this action.
    pub(super) kind: &'static str,
    /// The action's line in the `--verbose` log.
    pub(super) description: String,
}

/// An object that a user holds, and will move `moves_left` more times.
struct Drag {
    machine: MachineId,
    object: ObjectId,
    moves_left: u16,
}

/// An object that only one user moves.
pub(super) struct SoloObject {
    pub(super) editor: MachineId,
    /// The pose that the editor last gave the object.
    pub(super) pose: Pose,
}

/// The users' drags in progress, and the history that the convergence check needs.
#[derive(Default)]
pub(super) struct SimulatedUsers {
    drags: Vec<Drag>,
    /// Every object that was added, and by whom.
    pub(super) added: Vec<(MachineId, ObjectId)>,
    /// Every object that was removed, by anyone.
    pub(super) removed: Vec<ObjectId>,
    pub(super) solo_objects: BTreeMap<ObjectId, SoloObject>,
}

/// Starts an asynchronous call, and returns the ticket for its result.
fn request<T: Send + 'static>(ask: impl FnOnce(Reply<T>) -> Result<()>) -> Result<Ticket<T>> {
    let (reply, ticket) = madake_module::ticket(Waker::new(|| ()));
    ask(reply)?;
    Ok(ticket)
}

/// Moves an object to a random pose with the given spin, and returns that pose.
fn place(
    machine: &Machine,
    object: ObjectId,
    spin: [f64; 3],
    random: &mut fastrand::Rng,
) -> Result<Pose> {
    let [position, turn] = [(); 2].map(|()| [(); 3].map(|()| random.f64() * 2.0 - 1.0));
    let motion = Motion {
        pose: Pose::at(position).turned(turn),
        spin,
        since: machine.host.now(),
        ..Motion::default()
    };
    machine.environment()?.act(object, Action::Move(Part::BODY, motion))?;
    Ok(motion.pose)
}

impl SimulatedUsers {
    /// Runs one tick: each drag moves or ends, and a user may start a new action, which is
    /// returned.
    pub(super) fn act(&mut self, simulator: &mut Simulator) -> Option<UserAction> {
        let mut random = simulator.random.fork();
        self.drags.retain_mut(|Drag { machine, object, moves_left }| {
            *moves_left -= 1;
            let step = |machine: &Machine| match moves_left {
                0 => machine.environment()?.act(*object, Action::Release),
                _ => {
                    let pose = place(machine, *object, [0.0; 3], &mut random)?;
                    if let Some(solo) = self.solo_objects.get_mut(object) {
                        solo.pose = pose;
                    }
                    Ok(())
                }
            };
            simulator.on(*machine, step).is_ok() && *moves_left > 0
        });
        let mut machines = simulator.running();
        random.shuffle(&mut machines);
        match random.u8(..10) {
            0 if machines.len() > 1 => self
                .grab_concurrently(
                    simulator,
                    &machines[..random.usize(2..=machines.len().min(5))],
                    &mut random,
                )
                .ok(),
            4 if random.u8(..4) == 0 => {
                let editor = simulator.running()[random.usize(..SOLE_EDITORS.min(machines.len()))];
                self.edit_solo_object(simulator, editor, &mut random).ok()
            }
            5 if random.bool() => self.undo_or_redo(simulator, machines[0], &mut random).ok(),
            1..=3 => self.random_action(simulator, machines[0], &mut random).ok(),
            _ => None,
        }
    }

    /// Ends every drag.
    pub(super) fn let_go(&mut self, simulator: &mut Simulator) {
        for Drag { machine, object, .. } in self.drags.drain(..) {
            // The object may have been lost meanwhile.
            let _ =
                simulator.on(machine, |holder| holder.environment()?.act(object, Action::Release));
        }
    }

    /// Credits a machine that has resumed with the work that its user did on the old one.
    pub(super) fn move_to(&mut self, old: MachineId, new: MachineId) {
        let adders = self.added.iter_mut().map(|(adder, _)| adder);
        let editors = self.solo_objects.values_mut().map(|solo| &mut solo.editor);
        for machine in adders.chain(editors).filter(|machine| **machine == old) {
            *machine = new;
        }
    }

    /// A user undoes or redoes a step. What that has added, removed and moved is read from their machine.
    fn undo_or_redo(
        &mut self,
        simulator: &mut Simulator,
        user: MachineId,
        random: &mut fastrand::Rng,
    ) -> Result<UserAction> {
        let (direction, kind) = if random.u8(..3) == 0 {
            (Direction::Redo, "redos")
        } else {
            (Direction::Undo, "undos")
        };
        let on_conflict =
            [OnConflict::Ask, OnConflict::Overwrite, OnConflict::Skip][random.usize(..3)];
        let (before, outcome, after) = simulator.on(user, |machine| {
            let poses = || {
                Result::<BTreeMap<_, _>>::Ok(
                    machine
                        .environment()?
                        .objects()?
                        .iter()
                        .map(|object| (object.id, object.motion.pose))
                        .collect(),
                )
            };
            Ok((
                poses()?,
                machine.host.service::<Editing>()?.step(direction, RNone, on_conflict)?,
                poses()?,
            ))
        })?;
        for (id, pose) in &before {
            match (after.get(id), self.solo_objects.get_mut(id)) {
                (None, _) => {
                    self.removed.push(*id);
                    self.solo_objects.remove(id);
                }
                (Some(new), Some(solo)) if new != pose => solo.pose = *new,
                _ => {}
            }
        }
        self.added.extend(after.keys().filter(|id| !before.contains_key(id)).map(|id| (user, *id)));
        let (Outcome::Done(text) | Outcome::Conflict(text)) = outcome;
        Ok(UserAction { kind, description: format!("{user}: {text}") })
    }

    /// Several users grab the same object at the same instant.
    fn grab_concurrently(
        &mut self,
        simulator: &mut Simulator,
        contenders: &[MachineId],
        random: &mut fastrand::Rng,
    ) -> Result<UserAction> {
        let ObjectInfo { id, name, .. } = pick_object(simulator, contenders[0], random)?;
        let mut holders = Vec::new();
        for contender in contenders {
            if self.grab(simulator, *contender, id, random.u16(1..40)).is_ok() {
                holders.push(contender.0);
            }
        }
        let kind = match holders.len() {
            0 => return Err("nobody got it".into()),
            1 => "grabs",
            _ => "contested grabs",
        };
        Ok(UserAction { kind, description: format!("peers {holders:?} grab {name}") })
    }

    fn grab(
        &mut self,
        simulator: &mut Simulator,
        machine: MachineId,
        object: ObjectId,
        moves: u16,
    ) -> Result<()> {
        simulator.on(machine, |holder| {
            holder.environment()?.act(object, Action::Grab(Part::BODY, [0.0; 3]))
        })?;
        self.drags.push(Drag { machine, object, moves_left: moves });
        Ok(())
    }

    /// A user adds, places or drags their solo object. A drag may outlast the peer timeout, so a
    /// user who is partitioned off can be declared gone while still holding the object.
    fn edit_solo_object(
        &mut self,
        simulator: &mut Simulator,
        user: MachineId,
        random: &mut fastrand::Rng,
    ) -> Result<UserAction> {
        let own = self.solo_objects.iter().find(|(_, solo)| solo.editor == user);
        let what = match own.map(|(id, _)| *id) {
            None => {
                let id = self.add(simulator, user, &format!("{SOLO_OBJECT_NAME} {}", user.0))?;
                self.solo_objects.insert(id, SoloObject { editor: user, pose: Pose::default() });
                "adds"
            }
            Some(id) if self.drags.iter().any(|drag| drag.object == id) => {
                return Err("it is in hand".into());
            }
            Some(id) if random.u8(..8) == 0 => {
                self.grab(simulator, user, id, random.u16(1..600))?;
                "drags"
            }
            Some(id) => {
                let pose = simulator.on(user, |machine| place(machine, id, [0.0; 3], random))?;
                self.solo_objects.insert(id, SoloObject { editor: user, pose });
                "places"
            }
        };
        Ok(UserAction {
            kind: "actions on solo objects",
            description: format!("{user} {what} its {SOLO_OBJECT_NAME}"),
        })
    }

    fn add(&mut self, simulator: &mut Simulator, user: MachineId, name: &str) -> Result<ObjectId> {
        let addition = Addition {
            name: name.into(),
            source: Source::Module("madake/rigid".into(), "{}".into()),
            pose: RNone,
            tenure: Tenure::Shared,
        };
        let ticket = simulator
            .on(user, |machine| request(|reply| machine.environment()?.add(addition, reply)))?;
        let id = ticket.redeem().ok_or("it has not loaded")??;
        self.added.push((user, id));
        Ok(id)
    }

    /// A user sends a message, or places, spins, offers, removes or adds an object, or changes
    /// fidelity.
    fn random_action(
        &mut self,
        simulator: &mut Simulator,
        user: MachineId,
        random: &mut fastrand::Rng,
    ) -> Result<UserAction> {
        let object = pick_object(simulator, user, random);
        let peer = random
            .choice(simulator.on(user, |machine| machine.channels.peers())?.into_vec())
            .map(|peer| peer.id);
        let (kind, what) = match (random.u8(..20), object) {
            (0..=6, _) => {
                let to = peer.filter(|_| random.bool());
                let length = random.usize(..5000);
                simulator.on(user, |machine| machine.checker.borrow_mut().send(to, length))?;
                ("numbered messages sent", format!("sends {length} bytes"))
            }
            (7..=10, Ok(ObjectInfo { id, name, .. })) => {
                simulator.on(user, |machine| place(machine, id, [0.0; 3], random))?;
                ("placings", format!("places {name}"))
            }
            (11..=12, Ok(ObjectInfo { id, name, .. })) => {
                simulator.on(user, |machine| {
                    place(machine, id, [0.0, 0.1 + random.f64(), 0.0], random)
                })?;
                ("spins", format!("spins {name}"))
            }
            (13..=15, Ok(ObjectInfo { id, name, .. })) => {
                let peer = peer.ok_or("it is alone")?;
                simulator.on(user, |machine| {
                    request(|done| machine.environment()?.pass(id, peer, done))
                })?;
                ("hand-overs offered", format!("offers {name} to {peer}"))
            }
            (16, Ok(ObjectInfo { id, name, .. })) => {
                simulator.on(user, |machine| machine.environment()?.remove(id))?;
                self.removed.push(id);
                ("removals", format!("removes {name}"))
            }
            (17, _) => {
                let fidelity = Fidelity::ALL[random.usize(..Fidelity::ALL.len())];
                simulator.on(user, |machine| machine.environment()?.set_fidelity(fidelity))?;
                ("changes of fidelity", format!("chooses the fidelity {fidelity:?}"))
            }
            _ => {
                let name = format!("extra {}", self.added.len());
                self.add(simulator, user, &name)?;
                ("additions", format!("adds {name}"))
            }
        };
        Ok(UserAction { kind, description: format!("{user} {what}") })
    }
}

/// A random object that `user` sees, other than a solo object.
fn pick_object(
    simulator: &mut Simulator,
    user: MachineId,
    random: &mut fastrand::Rng,
) -> Result<ObjectInfo> {
    let mut objects = simulator.on(user, |machine| machine.environment()?.objects())?.into_vec();
    objects.retain(|object| !object.name.starts_with(SOLO_OBJECT_NAME));
    Ok(random.choice(objects).ok_or("there are no objects")?)
}
