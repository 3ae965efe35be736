//! The convergence check: whether the surviving machines see the same peers, objects, owners and
//! poses.

use super::users::{SimulatedUsers, SoloObject};
use crate::simulator::{InvariantChecker, MachineId, Simulator};
use madake_module::{Result, Time};
use madake_world::PeerId;
use madake_world::directory::ObjectId;
use madake_world::environment::{Condition, ObjectInfo};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// How far two copies of a pose may differ, in metres and in radians. It allows only for rounding.
const POSE_TOLERANCE: f64 = 1e-6;
/// How far a copy of a spinning object may lag, in seconds. It allows for the clock error that
/// jitter and an asymmetric path leave.
const MAX_LAG_SECONDS: f64 = 0.1;

/// A snapshot of what one machine believes about the session.
struct SessionView {
    machine: MachineId,
    me: PeerId,
    /// The peers that the machine knows, including itself.
    peers: BTreeSet<PeerId>,
    /// The machine's own clock when the snapshot was taken.
    now: Time,
    objects: BTreeMap<ObjectId, ObjectInfo>,
    checker: Rc<RefCell<InvariantChecker>>,
}

/// Fails with the first difference between the survivors' views. Otherwise returns the largest lag
/// of any copy of a spinning object behind its owner's, in seconds.
pub(super) fn check(simulator: &mut Simulator, users: &SimulatedUsers) -> Result<f64> {
    let views = SessionView::of_all(simulator)?;
    let survivors = views.iter().map(|view| view.me).collect();
    let mut lag = 0.0_f64;
    for view in &views {
        let name_machine = |error| format!("{} {error}", view.machine);
        view.check_membership(&survivors)
            .and_then(|()| view.check_objects(&views, users))
            .map_err(name_machine)?;
        for object in view.objects.values() {
            let owner =
                views.iter().find(|view| Some(view.me) == object.ownership.owner.into_option());
            let owner = owner.ok_or_else(|| {
                name_machine(format!("has no living owner for {}", object.name).into())
            })?;
            lag = lag.max(view.compare(object, owner).map_err(name_machine)?);
        }
    }
    Ok(lag)
}

/// Fails if a survivor lacks another's final messages, which would mean that a reliable stream is
/// stuck.
pub(super) fn check_final_messages(simulator: &mut Simulator) -> Result<()> {
    let views = SessionView::of_all(simulator)?;
    for (view, other) in views.iter().flat_map(|view| views.iter().map(move |other| (view, other)))
    {
        if view.me != other.me
            && !view.checker.borrow().has_caught_up_with(&other.checker.borrow())?
        {
            return Err(
                format!("{} lacks the last messages of {}", view.machine, other.machine).into()
            );
        }
    }
    Ok(())
}

impl SessionView {
    fn of_all(simulator: &mut Simulator) -> Result<Vec<Self>> {
        simulator.running().into_iter().map(|id| Self::of(simulator, id)).collect()
    }

    fn of(simulator: &mut Simulator, id: MachineId) -> Result<Self> {
        simulator.on(id, |machine| {
            let me = machine.channels.me()?.id;
            let objects =
                machine.environment().map_err(|_| format!("{id} has not joined"))?.objects()?;
            Ok(Self {
                machine: id,
                me,
                peers: machine.channels.peers()?.iter().map(|peer| peer.id).chain([me]).collect(),
                now: machine.host.now(),
                objects: objects.into_iter().map(|object| (object.id, object)).collect(),
                checker: machine.checker.clone(),
            })
        })
    }

    fn check_membership(&self, survivors: &BTreeSet<PeerId>) -> Result<()> {
        match self.peers.symmetric_difference(survivors).next() {
            Some(peer) => Err(format!("is wrong about whether {peer} is there").into()),
            None => Ok(()),
        }
    }

    /// Fails if this view lacks a change that any survivor knows of: an addition, a removal or a
    /// solo object's move. A change may be lost only if no survivor knew of it.
    fn check_objects(&self, views: &[Self], users: &SimulatedUsers) -> Result<()> {
        let kept = users
            .solo_objects
            .iter()
            .filter(|(_, solo)| views.iter().any(|view| view.machine == solo.editor));
        for (id, SoloObject { editor, pose }) in kept {
            if self
                .objects
                .get(id)
                .is_none_or(|object| object.motion.pose.distance_to(*pose) > POSE_TOLERANCE)
            {
                return Err(format!("has lost the work of {editor} on its solo object").into());
            }
        }
        for other in views {
            if let Some(object) =
                other.checker.borrow().removed.iter().find_map(|id| self.objects.get(id))
            {
                return Err(format!(
                    "still has {}, which {} has seen removed",
                    object.name, other.machine
                )
                .into());
            }
            let added = users
                .added
                .iter()
                .filter(|(adder, id)| *adder == other.machine && !users.removed.contains(id));
            if let Some(id) = other
                .objects
                .keys()
                .chain(added.map(|(_, id)| id))
                .find(|id| !self.objects.contains_key(id))
            {
                return Err(format!("lacks the object {id} of {}", other.machine).into());
            }
        }
        Ok(())
    }

    /// Compares this machine's copy of an object with its owner's. Returns the copy's lag in
    /// seconds.
    fn compare(&self, ours: &ObjectInfo, owner: &Self) -> Result<f64> {
        let name = &ours.name;
        let theirs = owner.objects.get(&ours.id).ok_or("has an object that its owner lacks")?;
        if ours.ownership != theirs.ownership || ours.condition != Condition::Live {
            return Err(format!(
                "has {name} as {:?}, and {} as {:?}",
                ours.ownership, owner.machine, theirs.ownership
            )
            .into());
        }
        let here = ours.motion.at(self.now);
        let there = theirs.motion.at(owner.now);
        let angle = here.angle_to(there);
        let speed = madake_kit::length(theirs.motion.spin);
        if ours.motion.spin != theirs.motion.spin
            || here.distance_to(there) > POSE_TOLERANCE
            || angle > POSE_TOLERANCE + speed * MAX_LAG_SECONDS
        {
            return Err(format!(
                "has {name} at {here:.3?}, and its owner {} at {there:.3?}",
                owner.machine
            )
            .into());
        }
        Ok(if speed > 0.0 { angle / speed } else { 0.0 })
    }
}
