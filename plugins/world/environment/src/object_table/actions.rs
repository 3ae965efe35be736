//! What the local user does to objects.

use super::ObjectTable;
use crate::services::Services;
use madake_module::{Reply, Result, abi::RSome};
use madake_object::Input;
use madake_world::directory::{Grip, ObjectId};
use madake_world::environment::{Action, Condition, Handle};
use madake_world::{Motion, Part, PeerId};
use std::time::Duration;

/// A long drag counts as one action in each such time, so that it outweighs an adoption by a peer
/// that was cut off meanwhile.
const CLAIM_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

const NOT_HELD: &str = "you are not holding it";

fn movement(part: Part, motion: Motion) -> Input {
    if part == Part::BODY { Input::Move(motion) } else { Input::MovePart(part, motion) }
}

impl ObjectTable {
    pub(crate) fn expect_live(&self, id: ObjectId) -> Result<()> {
        match self.condition(id)? {
            Condition::Live => Ok(()),
            Condition::Waiting => Err("it has not loaded here yet; try again soon".into()),
            Condition::Failed(why) => Err(format!("it is only a placeholder: {why}").into()),
        }
    }

    pub(crate) fn onward(&self, services: &Services, id: ObjectId, part: Part) -> Result<Motion> {
        self.expect_live(id)?;
        let motion = self.instance(id)?.presenter.motion(services, part)?;
        Ok(motion
            .ok_or_else(|| format!("it has no part {}", part.0))?
            .continued_at(services.host.now()))
    }

    pub(crate) fn pass(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        peer: PeerId,
        done: Reply<()>,
    ) -> Result<()> {
        self.expect_live(id)?;
        if services.channels.peers()?.iter().all(|present| present.id != peer) {
            return Err("it can pass only to somebody else who is here".into());
        }
        if services.directory.ownership(id)?.grip_of(services.me.id) != Grip::None {
            self.act(services, id, Action::Release)?;
        } else {
            services.directory.claim(id, Grip::None)?;
        }
        self.with(id, |instance| {
            instance
                .follow_owner(services)
                .and_then(|()| instance.pass_to(services, peer, Some(done)))
        })
    }

    pub(crate) fn act(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        action: Action,
    ) -> Result<()> {
        self.expect_live(id)?;
        if matches!(action, Action::Move(_, motion) if !motion.is_valid()) {
            return Err("a pose must be finite, its rotation not zero, its rates under a billion, and its scale from 0.001 to 1,000".into());
        }
        if let Some(handle) = self.handle(id) {
            return self.act_by_handle(services, id, handle, action);
        }
        let ownership = services.directory.ownership(id)?;
        let grip = ownership.grip_of(services.me.id);
        let is_held = grip != Grip::None;
        let is_claim_current = match grip {
            Grip::Firm => {
                services.host.now() < self.instance(id)?.claimed_at + CLAIM_RENEWAL_INTERVAL
            }
            // Nobody can contest what belongs to us.
            Grip::None => {
                self.personal.contains_key(&id) && ownership.owner == RSome(services.me.id)
            }
            Grip::Stale => false,
        };
        let input = match action {
            Action::Grab(part, point) => {
                services.directory.claim(id, Grip::Firm).map(|()| Input::Touch { part, point })
            }
            Action::Move(part, motion) if is_claim_current => {
                return self.input(services, id, movement(part, motion));
            }
            Action::Move(part, motion) => services
                .directory
                .claim(id, if is_held { Grip::Firm } else { grip })
                .map(|()| movement(part, motion)),
            Action::Release if is_held => {
                services.directory.claim(id, Grip::None).map(|()| Input::Release)
            }
            Action::Paint(colour) => {
                services.directory.claim(id, grip).map(|()| Input::Paint(colour))
            }
            Action::LoseSight if is_held => {
                services.directory.claim(id, Grip::Stale)?;
                return self.with(id, |instance| instance.follow_owner(services));
            }
            Action::Release | Action::LoseSight => Err(NOT_HELD.into()),
        }?;
        self.input(services, id, input)?;
        self.with(id, |instance| instance.save_now(services))
    }

    pub(crate) fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.instances.get(id)?.0.handle
    }

    fn act_by_handle(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        handle: Handle,
        action: Action,
    ) -> Result<()> {
        let is_held = handle.grip != Grip::None;
        let (grip, input) = match action {
            Action::Grab(part, point) => (Grip::Firm, Input::Touch { part, point }),
            Action::Move(part, motion) => (handle.grip.min(Grip::Firm), movement(part, motion)),
            Action::Paint(colour) => (handle.grip, Input::Paint(colour)),
            Action::Release if is_held => (Grip::None, Input::Release),
            Action::LoseSight if is_held => (Grip::Stale, Input::LoseSight),
            Action::Release | Action::LoseSight => return Err(NOT_HELD.into()),
        };
        self.with(id, |instance| {
            instance.handle = Some(Handle { grip, ..handle });
            instance.input(services, input)
        })
    }

    /// For an object that we own.
    pub(crate) fn input(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        input: Input,
    ) -> Result<()> {
        self.with(id, |instance| {
            instance.follow_owner(services).and_then(|()| instance.input(services, input))
        })
    }
}
