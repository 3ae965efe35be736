//! What the local user does to objects.

use super::Cast;
use crate::stage::Stage;
use madake_module::{Reply, Result, abi::RSome};
use madake_object::Input;
use madake_world::directory::{Grip, ObjectId};
use madake_world::environment::{Action, Condition, Handle};
use madake_world::{Motion, Part, PeerId};
use std::time::Duration;

/// A long drag counts as one action in each such time, so that it outweighs an adoption by a peer
/// that was cut off meanwhile.
const ACTION_TIME: Duration = Duration::from_secs(1);

const NOT_HELD: &str = "you are not holding it";

fn movement(part: Part, motion: Motion) -> Input {
    if part == Part::BODY { Input::Move(motion) } else { Input::MovePart(part, motion) }
}

impl Cast {
    pub(crate) fn expect_live(&self, id: ObjectId) -> Result<()> {
        match self.condition(id)? {
            Condition::Live => Ok(()),
            Condition::Waiting => Err("it has not loaded here yet; try again soon".into()),
            Condition::Failed(why) => Err(format!("it is only a placeholder: {why}").into()),
        }
    }

    pub(crate) fn onward(&self, stage: &Stage, id: ObjectId, part: Part) -> Result<Motion> {
        self.expect_live(id)?;
        let motion = self.actor(id)?.presenter.motion(stage, part)?;
        Ok(motion
            .ok_or_else(|| format!("it has no part {}", part.0))?
            .continued_at(stage.host.now()))
    }

    pub(crate) fn pass(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        peer: PeerId,
        done: Reply<()>,
    ) -> Result<()> {
        self.expect_live(id)?;
        if stage.channels.peers()?.iter().all(|present| present.id != peer) {
            return Err("it can pass only to somebody else who is here".into());
        }
        if stage.directory.ownership(id)?.grip_of(stage.me.id) != Grip::None {
            self.act(stage, id, Action::Release)?;
        } else {
            stage.directory.claim(id, Grip::None)?;
        }
        self.with(id, |actor| {
            actor.follow_owner(stage).and_then(|()| actor.pass_to(stage, peer, Some(done)))
        })
    }

    pub(crate) fn act(&mut self, stage: &mut Stage, id: ObjectId, action: Action) -> Result<()> {
        self.expect_live(id)?;
        if matches!(action, Action::Move(_, motion) if !motion.is_valid()) {
            return Err("a pose must be finite, its rotation not zero, its rates under a billion, and its scale from 0.001 to 1,000".into());
        }
        if let Some(handle) = self.handle(id) {
            return self.act_by_handle(stage, id, handle, action);
        }
        let ownership = stage.directory.ownership(id)?;
        let grip = ownership.grip_of(stage.me.id);
        let is_in_hand = grip != Grip::None;
        let is_claim_good = match grip {
            Grip::Firm => stage.host.now() < self.actor(id)?.claimed_at + ACTION_TIME,
            // Nobody can contest what belongs to us.
            Grip::None => {
                self.belongings.contains_key(&id) && ownership.owner == RSome(stage.me.id)
            }
            Grip::Stale => false,
        };
        let input = match action {
            Action::Grab(part, point) => {
                stage.directory.claim(id, Grip::Firm).map(|()| Input::Touch { part, point })
            }
            Action::Move(part, motion) if is_claim_good => {
                return self.input(stage, id, movement(part, motion));
            }
            Action::Move(part, motion) => stage
                .directory
                .claim(id, if is_in_hand { Grip::Firm } else { grip })
                .map(|()| movement(part, motion)),
            Action::Release if is_in_hand => {
                stage.directory.claim(id, Grip::None).map(|()| Input::Release)
            }
            Action::Paint(colour) => stage.directory.claim(id, grip).map(|()| Input::Paint(colour)),
            Action::LoseSight if is_in_hand => {
                stage.directory.claim(id, Grip::Stale)?;
                return self.with(id, |actor| actor.follow_owner(stage));
            }
            Action::Release | Action::LoseSight => Err(NOT_HELD.into()),
        }?;
        self.input(stage, id, input)?;
        self.with(id, |actor| actor.save_now(stage))
    }

    pub(crate) fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.actors.get(id)?.0.handle
    }

    fn act_by_handle(
        &mut self,
        stage: &mut Stage,
        id: ObjectId,
        handle: Handle,
        action: Action,
    ) -> Result<()> {
        let is_in_hand = handle.grip != Grip::None;
        let (grip, input) = match action {
            Action::Grab(part, point) => (Grip::Firm, Input::Touch { part, point }),
            Action::Move(part, motion) => (handle.grip.min(Grip::Firm), movement(part, motion)),
            Action::Paint(colour) => (handle.grip, Input::Paint(colour)),
            Action::Release if is_in_hand => (Grip::None, Input::Release),
            Action::LoseSight if is_in_hand => (Grip::Stale, Input::LoseSight),
            Action::Release | Action::LoseSight => return Err(NOT_HELD.into()),
        };
        self.with(id, |actor| {
            actor.handle = Some(Handle { grip, ..handle });
            actor.input(stage, input)
        })
    }

    /// For an object that we own.
    pub(crate) fn input(&mut self, stage: &mut Stage, id: ObjectId, input: Input) -> Result<()> {
        self.with(id, |actor| actor.follow_owner(stage).and_then(|()| actor.input(stage, input)))
    }
}
