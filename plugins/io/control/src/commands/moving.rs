//! Commands that grab and move objects.

use super::CommandRunner;
use crate::outcome::{CommandOutcome, DONE};
use crate::requests::Move;
use madake_module::Result;
use madake_world::environment::{Action, ObjectInfo};
use madake_world::{Motion, Part, directory::ObjectId};

impl<M: 'static> CommandRunner<M> {
    pub(super) fn grab(&mut self, object: &str, part: Option<Part>) -> Result<CommandOutcome> {
        let now = self.host.now();
        let ObjectInfo { id, name, motion, .. } = self.find(object)?;
        let grab = Action::Grab(self.part_of(id, part)?, motion.at(now).position);
        self.environment.act(id, grab)?;
        // Everyone can hold an object with a handle at once.
        if self.environment.handle(id)?.is_none() {
            self.held.insert(id, name);
        }
        Ok(DONE)
    }

    /// Moves an object, or a group about the mean of its members' positions.
    pub(super) fn move_members(&self, movement: &Move) -> Result<CommandOutcome> {
        let now = self.host.now();
        let members = self.find_members(&movement.object)?;
        let id = members[0].id;
        let part = self.part_of(id, None)?;
        let motion = self.environment.onward(id, part)?.stopped_at(now);
        let mean = |axis: usize| {
            let sum: f64 = members.iter().map(|member| member.motion.at(now).position[axis]).sum();
            sum / members.len() as f64
        };
        let centre = if members.len() == 1 { motion.pose.position } else { [0, 1, 2].map(mean) };
        let moved = Motion { pose: movement.apply(motion.pose, centre)?, ..motion };
        self.move_part(id, part, moved)
    }

    /// Applies `change` to a part's current motion, as a user's action.
    pub(super) fn change_motion(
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

    /// The part that a command names. By default it is the object's handle, or else its body.
    fn part_of(&self, id: ObjectId, named: Option<Part>) -> Result<Part> {
        Ok(named.unwrap_or(self.environment.handle(id)?.map_or(Part::BODY, |handle| handle.part)))
    }
}
