//! The local user's undo and redo stacks. This file only keeps steps; [`editing`](crate::editing)
//! applies them.

use madake_world::directory::{Edit, ObjectCopy, ObjectId};
use madake_world::{cells::Cell, editing::Direction, link::Listing};
use std::collections::{BTreeMap, VecDeque};

/// A batch is what the user undoes at once.
const MAX_BATCHES: usize = 1000;
/// The oldest steps are dropped when a stack's states and configs have more bytes than this.
const MAX_BYTES: usize = 64 << 20;

/// What other people had done to an object when a step was made.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EditBaseline {
    /// Their latest edit, if there was one.
    Seen(Option<Edit>),
    /// They are known to have changed the object since.
    Outdated,
}

/// An object that has been removed, with all that is needed to add it again.
pub(crate) struct RemovedObject {
    pub(crate) id: ObjectId,
    pub(crate) cell: Cell,
    pub(crate) listing: Listing,
    /// What other people had done to it by then.
    pub(crate) baseline: EditBaseline,
}

impl From<ObjectCopy> for RemovedObject {
    fn from(ObjectCopy { id, cell, description, state, is_locked }: ObjectCopy) -> Self {
        let listing = Listing { description, state, is_locked };
        Self { id, cell, listing, baseline: EditBaseline::Seen(None) }
    }
}

/// The change that applying a step makes.
pub(crate) enum Reversal {
    /// Gives the object this saved state.
    SetState(Vec<u8>),
    /// Removes the object.
    Remove,
    /// Adds these again: the object, and then its marks.
    AddAgain(Vec<RemovedObject>),
    /// Exchanges a model and its pieces.
    Replace(Replacement),
}

pub(crate) struct Replacement {
    /// The objects to remove, which nobody else has edited, by ids that they have had.
    pub(crate) present: Vec<ObjectId>,
    /// The marks that were added with those objects, likewise.
    pub(crate) present_marks: Vec<ObjectId>,
    /// What to add again in their place: objects, and then their marks.
    pub(crate) absent: Vec<RemovedObject>,
}

pub(crate) struct Step {
    pub(crate) object: ObjectId,
    /// What the user did, as in "moving jaw".
    pub(crate) label: String,
    pub(crate) baseline: EditBaseline,
    pub(crate) reversal: Reversal,
}

impl Step {
    fn bytes(&self) -> usize {
        let size = |RemovedObject { listing, .. }: &RemovedObject| {
            listing.state.len() + listing.description.config.len()
        };
        match &self.reversal {
            Reversal::SetState(state) => state.len(),
            Reversal::Remove => 0,
            Reversal::AddAgain(objects)
            | Reversal::Replace(Replacement { absent: objects, .. }) => {
                objects.iter().map(size).sum()
            }
        }
    }
}

#[derive(Default)]
struct Stack {
    /// Each step, with the number of its batch. The steps of a batch are undone together.
    steps: VecDeque<(Step, u64)>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct History {
    /// Indexed by [`Direction`].
    stacks: [Stack; 2],
    /// The ids that objects had before they were removed and added again, each with its next id.
    new_ids: BTreeMap<ObjectId, ObjectId>,
    /// The number of the latest batch.
    batch: u64,
    /// While a batch is open: the label that its steps get. Otherwise each step is a batch of its own.
    batch_label: Option<String>,
}

impl History {
    /// Records something that the user has just done. Nothing can be redone after that.
    pub(crate) fn record(&mut self, step: Step) {
        self.stacks[Direction::Redo as usize] = Stack::default();
        self.push(Direction::Undo, step);
    }

    /// Puts the steps that follow in one batch, until [`close_batch`](Self::close_batch).
    pub(crate) fn open_batch(&mut self, label: String) {
        self.batch += 1;
        self.batch_label = Some(label);
    }

    pub(crate) fn close_batch(&mut self) {
        self.batch_label = None;
    }

    /// The steps of the latest batch, the latest first.
    pub(crate) fn latest_batch(&self, direction: Direction) -> impl Iterator<Item = &Step> {
        let steps = &self.stacks[direction as usize].steps;
        let latest = steps.back().map(|(_, batch)| *batch);
        steps
            .iter()
            .rev()
            .take_while(move |(_, batch)| Some(*batch) == latest)
            .map(|(step, _)| step)
    }

    pub(crate) fn push(&mut self, direction: Direction, mut step: Step) {
        match &self.batch_label {
            Some(label) => step.label.clone_from(label),
            None => self.batch += 1,
        }
        let Stack { steps, bytes } = &mut self.stacks[direction as usize];
        // Counting the batches takes a pass over all the steps, so only a batch's first step does that.
        let begins_batch = steps.back().is_none_or(|(_, batch)| *batch != self.batch);
        *bytes += step.bytes();
        steps.push_back((step, self.batch));
        let is_too_long = |steps: &VecDeque<(Step, u64)>| {
            let starts =
                steps.iter().zip(steps.iter().skip(1)).filter(|(one, next)| one.1 != next.1);
            begins_batch && steps.len() > MAX_BATCHES && starts.count() >= MAX_BATCHES
        };
        while (*bytes > MAX_BYTES || is_too_long(steps))
            && let Some(oldest) =
                steps.front().map(|(_, batch)| *batch).filter(|batch| *batch != self.batch)
        {
            while let Some((step, _)) = steps.pop_front_if(|(_, batch)| *batch == oldest) {
                *bytes -= step.bytes();
            }
        }
    }

    /// The latest step, or the latest on `object`.
    pub(crate) fn latest(&self, direction: Direction, object: Option<ObjectId>) -> Option<&Step> {
        let index = self.index_of_latest(direction, object)?;
        Some(&self.stacks[direction as usize].steps[index].0)
    }

    pub(crate) fn take_latest(
        &mut self,
        direction: Direction,
        object: Option<ObjectId>,
    ) -> Option<Step> {
        let index = self.index_of_latest(direction, object)?;
        let stack = &mut self.stacks[direction as usize];
        let (step, _) = stack.steps.remove(index)?;
        stack.bytes -= step.bytes();
        Some(step)
    }

    fn index_of_latest(&self, direction: Direction, object: Option<ObjectId>) -> Option<usize> {
        let steps = &self.stacks[direction as usize].steps;
        steps.iter().rposition(|(step, _)| object.is_none_or(|id| id == step.object))
    }

    /// The id that an object has now.
    pub(crate) fn present_id(&self, mut id: ObjectId) -> ObjectId {
        while let Some(next) = self.new_ids.get(&id) {
            id = *next;
        }
        id
    }

    /// Makes the steps on a removed object apply to its new copy, which nobody else has edited.
    pub(crate) fn note_added_again(
        &mut self,
        old: ObjectId,
        baseline: EditBaseline,
        new: ObjectId,
    ) {
        self.new_ids.insert(old, new);
        for step in self.steps_on(old) {
            step.object = new;
            step.baseline = if step.baseline == baseline {
                EditBaseline::Seen(None)
            } else {
                EditBaseline::Outdated
            };
        }
    }

    /// Notes that the user has overwritten all that others did to an object between two baselines.
    pub(crate) fn note_overwritten(
        &mut self,
        object: ObjectId,
        from: EditBaseline,
        to: EditBaseline,
    ) {
        for step in self.steps_on(object).filter(|step| step.baseline == from) {
            step.baseline = to;
        }
    }

    fn steps_on(&mut self, object: ObjectId) -> impl Iterator<Item = &mut Step> {
        let steps = self.stacks.iter_mut().flat_map(|stack| &mut stack.steps);
        steps.map(|(step, _)| step).filter(move |step| step.object == object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_steps_go_past_either_limit() {
        let kept = |count: u64, size: usize| {
            let mut history = History::default();
            for id in 0..count {
                let reversal = Reversal::SetState(vec![0; size]);
                history.record(Step {
                    object: ObjectId(id),
                    label: String::new(),
                    baseline: EditBaseline::Outdated,
                    reversal,
                });
            }
            history.latest(Direction::Undo, Some(ObjectId(0))).is_some()
        };
        assert_eq!(
            [kept(1000, 1), kept(1001, 1), kept(64, 1 << 20), kept(65, 1 << 20)],
            [true, false, true, false]
        );
    }
}
