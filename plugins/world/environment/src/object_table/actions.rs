//! Turns the local user's actions into ownership claims and into inputs for objects.

use super::ObjectTable;
use crate::services::Services;
use madake_module::{
    Reply, Result,
    abi::{RSome, RVec},
};
use madake_object::{ControlValue, Input, records::Event};
use madake_world::directory::{Grip, ObjectId};
use madake_world::environment::{Action, Condition, Handle};
use madake_world::{Motion, Part, PeerId, ScanAdjustment};
use std::time::Duration;

/// During a drag the claim is renewed this often. Each renewal counts as one action, so a long drag
/// outweighs an adoption by a peer that was partitioned off meanwhile.
const CLAIM_RENEWAL_INTERVAL: Duration = Duration::from_millis(600);

/// A saved state of more bytes than this is too costly to send with each of a script's moves.
const LARGE_STATE: usize = 16 << 10;

const NOT_HELD: &str = "you are not holding it";

pub(super) fn movement(part: Part, motion: Motion) -> Input {
    if part == Part::BODY { Input::Move(motion) } else { Input::MovePart(part, motion) }
}

/// Takes an object for a user's action that neither grabs nor releases it.
fn claim_with_same_grip(services: &Services, id: ObjectId) -> Result<()> {
    let grip = services.directory.ownership(id)?.grip_of(services.me.id);
    services.directory.claim(id, grip)
}

impl ObjectTable {
    /// Fails, with a reason for the user, unless the object is running here.
    pub(crate) fn expect_live(&self, id: ObjectId) -> Result<()> {
        match self.condition(id)? {
            Condition::Live => Ok(()),
            Condition::Waiting => Err("it has not loaded here yet; try again soon".into()),
            Condition::Failed(why) => Err(format!("it is only a placeholder: {why}").into()),
        }
    }

    /// Call this before working out a change from where an object is. The change must not build on an
    /// unsigned stream, unless somebody is holding the object, in which case it is refused anyway. A handle
    /// is moved from where its own user has put it.
    pub(crate) fn prepare_for_change(
        &mut self,
        services: &mut Services,
        id: ObjectId,
    ) -> Result<()> {
        if self.handle(id).is_some() || services.directory.ownership(id)?.grip != Grip::None {
            return Ok(());
        }
        self.with(id, |instance| instance.discard_stream(services))
    }

    /// Call this when the user has become an editor. No replay window has seen the messages until now.
    pub(crate) fn distrust_earlier_messages(&mut self, services: &mut Services) -> Result<()> {
        for id in self.ids() {
            self.with(id, |instance| instance.distrust_earlier_messages(services))?;
        }
        Ok(())
    }

    /// A part's motion continued from the present instant, as the base for changing one of its
    /// rates.
    pub(crate) fn onward(&self, services: &Services, id: ObjectId, part: Part) -> Result<Motion> {
        self.expect_live(id)?;
        let motion = self.instance(id)?.presenter.motion(services, part)?;
        Ok(motion
            .ok_or_else(|| format!("it has no part {}", part.0))?
            .continued_at(services.host.now()))
    }

    /// Hands an object to `peer`, after claiming it or releasing the user's grip. `done` is
    /// answered when the handoff succeeds or fails.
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
            self.act(services, id, Action::Release, false)?;
        } else {
            services.directory.claim(id, Grip::None)?;
        }
        self.with(id, |instance| {
            instance.follow_owner(services)?;
            instance.pass_to(services, peer, Some(done))
        })
    }

    /// Applies a user's action: claims the object, gives it the input, and saves its state so that
    /// the state travels with the claim. `is_edit` says whether others' undo must respect the action.
    pub(crate) fn act(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        action: Action,
        is_edit: bool,
    ) -> Result<()> {
        self.expect_live(id)?;
        if let Action::Grab(..) | Action::Move(..) = action {
            self.expect_unlocked(services, id)?;
        }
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
            // Nobody can contest a personal object, so its claim needs no renewal.
            Grip::None => {
                self.personal.contains_key(&id) && ownership.owner == RSome(services.me.id)
                    || self.continues_large_move(services, id)?
            }
            Grip::Stale => false,
        };
        let input = match action {
            Action::Grab(part, point) => {
                services.directory.claim(id, Grip::Firm)?;
                Input::Touch { part, point }
            }
            Action::Move(part, motion) if is_claim_current => {
                return self.edit(services, id, movement(part, motion), is_edit);
            }
            Action::Move(part, motion) => {
                services.directory.claim(id, if is_held { Grip::Firm } else { Grip::None })?;
                movement(part, motion)
            }
            Action::Release if is_held => {
                services.directory.claim(id, Grip::None)?;
                Input::Release
            }
            Action::Paint(colour) => {
                claim_with_same_grip(services, id)?;
                Input::Paint(colour)
            }
            Action::LoseSight if is_held => {
                services.directory.claim(id, Grip::Stale)?;
                return self.with(id, |instance| instance.follow_owner(services));
            }
            Action::Release | Action::LoseSight => return Err(NOT_HELD.into()),
        };
        self.edit(services, id, input, is_edit)?;
        self.with(id, |instance| instance.save_now(services))
    }

    /// Whether a move is to be treated as part of a drag, though nobody holds the object: it has a large
    /// state, and this participant has only just claimed it.
    pub(crate) fn continues_large_move(&self, services: &Services, id: ObjectId) -> Result<bool> {
        let instance = self.instance(id)?;
        Ok(services.directory.ownership(id)?.owner == RSome(services.me.id)
            && services.host.now() < instance.claimed_at + CLAIM_RENEWAL_INTERVAL
            && services
                .directory
                .checkpoint(id)?
                .into_option()
                .is_some_and(|it| it.state.len() > LARGE_STATE))
    }

    /// Takes an object, as an action does, and has it handle the use of a control.
    pub(crate) fn use_control(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        name: &str,
        value: ControlValue,
    ) -> Result<()> {
        if self.handle(id).is_none() {
            claim_with_same_grip(services, id)?;
        }
        self.with(id, |instance| {
            instance.follow_owner(services)?;
            instance.act(services, Event::Control(name, value), true)?;
            instance.save_now(services)
        })
    }

    /// Gives an object a script's request. The object is taken first if nobody is holding it, so that what
    /// the request changes is saved here.
    pub(crate) fn request(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        request: &[u8],
        reply: Reply<RVec<u8>>,
    ) -> Result<()> {
        self.expect_live(id)?;
        let ownership = services.directory.ownership(id)?;
        let is_taken = self.handle(id).is_none()
            && ownership.grip == Grip::None
            && ownership.owner != RSome(services.me.id);
        if is_taken {
            services.directory.claim(id, Grip::None)?;
        }
        self.with(id, |instance| {
            instance.follow_owner(services)?;
            instance.request(services, request, reply)?;
            if is_taken { instance.save_now(services) } else { Ok(()) }
        })
    }

    pub(crate) fn has_ignored_action(&self, id: ObjectId) -> bool {
        self.instance(id).is_ok_and(|instance| instance.has_ignored_action)
    }

    /// Takes a scan, as an action does, and changes how it is shown. Nobody's undo need respect that.
    pub(crate) fn adjust_scan(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        adjustment: ScanAdjustment,
    ) -> Result<()> {
        claim_with_same_grip(services, id)?;
        self.input(services, id, Input::AdjustScan(adjustment))?;
        self.with(id, |instance| instance.save_now(services))
    }

    fn edit(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        input: Input,
        is_edit: bool,
    ) -> Result<()> {
        self.with(id, |instance| {
            instance.follow_owner(services)?;
            instance.input(services, input, is_edit)
        })
    }

    pub(crate) fn handle(&self, id: ObjectId) -> Option<Handle> {
        self.instances.get(id)?.instance.handle
    }

    /// Applies an action to an object that has a handle. This takes no claim, so every participant
    /// can hold such an object at once.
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
            instance.input(services, input, matches!(action, Action::Move(..) | Action::Paint(_)))
        })
    }

    /// Gives an input to an object that this participant already owns.
    pub(crate) fn input(
        &mut self,
        services: &mut Services,
        id: ObjectId,
        input: Input,
    ) -> Result<()> {
        self.edit(services, id, input, false)
    }
}
