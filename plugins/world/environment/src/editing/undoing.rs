//! Undoes and redoes the steps that have been recorded.
//!
//! An undo is a new change like any other: it saves an earlier state again, or adds a copy of a
//! removed object. So the directory's merge rules know nothing of it.

use super::{Editor, UNKNOWN_EDITOR, baseline, editor_name, foreign_edit, remove_with_marks};
use crate::history::{EditBaseline, RemovedObject, Replacement, Reversal, Step};
use crate::{marks, object_table::ObjectTable, services::Services};
use madake_module::Result;
use madake_module::abi::{RString, RVec};
use madake_world::directory::{Description, Grip, ObjectId};
use madake_world::editing::{Direction, OnConflict, Outcome};
use std::collections::{BTreeSet, VecDeque};

/// The name of an object that is out of range, and has not been removed.
fn distant_name(services: &Services, id: ObjectId) -> Result<Option<RString>> {
    let found = services.directory.distant_objects()?.into_iter().find(|object| object.id == id);
    Ok(found.map(|object| object.description.name))
}

fn refusal(conflict: &str, direction: Direction, label: &str) -> Outcome {
    let verb = if direction == Direction::Undo { "undo" } else { "redo" };
    Outcome::Conflict(format!("{conflict}; to {verb} {label} would overwrite that").into())
}

impl Editor {
    /// Undoes or redoes the latest batch of steps, or else the latest step on `object`.
    pub(crate) fn step(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        direction: Direction,
        object: Option<ObjectId>,
        on_conflict: OnConflict,
    ) -> Result<Outcome> {
        let batch = Vec::from_iter(self.history.latest_batch(direction));
        if object.is_some() || batch.len() < 2 {
            return self.apply_latest(services, table, direction, object, on_conflict);
        }
        // Nothing is applied unless all can be, but for the steps whose objects have gone.
        let mut is_possible = Vec::new();
        for step in &batch {
            let missing = self.missing_object(services, table, step);
            if let Some(id) = missing
                && let Some(name) = distant_name(services, id)?
            {
                return Err(format!("{name} is out of range; go nearer").into());
            }
            is_possible.push(missing.is_none());
        }
        // An edit replaces one mark. If the new one has gone, the old one must not return.
        if let [_, Step { reversal: Reversal::AddAgain(_), .. }] = batch[..]
            && !is_possible[0]
        {
            is_possible[1] = false;
        }
        for (step, _) in batch.iter().zip(&is_possible).filter(|(_, is_possible)| **is_possible) {
            match (on_conflict, self.conflict(services, table, step)?) {
                (OnConflict::Skip, _) => {}
                (OnConflict::Ask, Some(conflict)) => {
                    return Ok(refusal(&conflict, direction, &step.label));
                }
                _ => table.expect_unlocked(services, step.object)?,
            }
        }
        self.in_one_step(batch[0].label.clone(), |editor| {
            let mut outcome = Err("what it changed has been removed since".into());
            for is_possible in is_possible {
                if is_possible {
                    outcome =
                        Ok(editor.apply_latest(services, table, direction, None, on_conflict)?);
                } else {
                    editor.take_step(services, direction, None)?;
                }
            }
            outcome
        })
    }

    /// Applies the latest step, or the latest on `object`. A step that fails stays.
    fn apply_latest(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        direction: Direction,
        object: Option<ObjectId>,
        on_conflict: OnConflict,
    ) -> Result<Outcome> {
        let (verb, done, opposite) = match direction {
            Direction::Undo => ("undo", "Undid", Direction::Redo),
            Direction::Redo => ("redo", "Redid", Direction::Undo),
        };
        let step =
            self.history.latest(direction, object).ok_or(format!("there is nothing to {verb}"))?;
        let label = step.label.clone();
        let id = step.object;
        if let Some(missing) = self.missing_object(services, table, step) {
            if let Some(name) = distant_name(services, missing)? {
                return Err(
                    format!("cannot {verb} {label}: {name} is out of range; go nearer").into()
                );
            }
            self.take_step(services, direction, object)?;
            let subject = if missing == id { "it" } else { "the object that it was on" };
            return Err(format!("cannot {verb} {label}: {subject} has been removed since").into());
        }
        match (on_conflict, self.conflict(services, table, step)?) {
            (OnConflict::Skip, _) => {
                self.take_step(services, direction, object)?;
                return Ok(Outcome::Done(format!("Skipped {label}").into()));
            }
            (OnConflict::Ask, Some(conflict)) => {
                return Ok(refusal(&conflict, direction, &label));
            }
            _ => {}
        }
        let reversal = match &step.reversal {
            Reversal::SetState(state) => {
                let present = table.state(services, id)?;
                table.set_state(services, id, state)?;
                Reversal::SetState(present.into())
            }
            Reversal::Remove => Reversal::AddAgain(remove_with_marks(services, table, &[id])?),
            Reversal::AddAgain(_) => Reversal::Remove,
            Reversal::Replace(Replacement { absent, .. }) => {
                let (marks, models): (Vec<_>, Vec<_>) =
                    absent.iter().partition(|object| marks::is_mark(&object.listing.description));
                let mut remaining = self.objects_of(step);
                remaining.retain(|id| table.description(*id).is_ok());
                Reversal::Replace(Replacement {
                    present: models.iter().map(|object| object.id).collect(),
                    present_marks: marks.iter().map(|object| object.id).collect(),
                    absent: remove_with_marks(services, table, &remaining)?,
                })
            }
        };
        let step = self.take_step(services, direction, object)?;
        if let Reversal::AddAgain(objects)
        | Reversal::Replace(Replacement { absent: objects, .. }) = step.reversal
        {
            let mut objects = VecDeque::from(objects);
            if let Err(why) = self.add_again(services, table, &mut objects) {
                // The step had the only copy of these objects, so they stay for another attempt.
                let rest = Step {
                    object: objects.front().map_or(id, |first| first.id),
                    label,
                    baseline: EditBaseline::Seen(None),
                    reversal: Reversal::AddAgain(objects.into()),
                };
                self.history.push(direction, rest);
                return Err(why);
            }
        }
        let object = self.history.present_id(match &reversal {
            Reversal::Replace(Replacement { present, .. }) => {
                present.first().copied().unwrap_or(id)
            }
            _ => id,
        });
        let baseline = baseline(services, object)?;
        if let Reversal::SetState(_) = reversal {
            self.history.note_overwritten(object, step.baseline, baseline);
        }
        let outcome = Outcome::Done(format!("{done} {label}").into());
        self.history.push(opposite, Step { object, label, baseline, reversal });
        Ok(outcome)
    }

    /// Takes the latest step, or the latest on `object`, off its stack. An object's lost work is its
    /// latest step to undo, so that need not be kept any longer.
    fn take_step(
        &mut self,
        services: &Services,
        direction: Direction,
        object: Option<ObjectId>,
    ) -> Result<Step> {
        let step = self.history.take_latest(direction, object).ok_or("it has gone")?;
        if direction == Direction::Undo {
            services.directory.set_lost_work(step.object, RVec::new())?;
        }
        Ok(step)
    }

    /// The objects that a step changes or removes.
    fn objects_of(&self, step: &Step) -> Vec<ObjectId> {
        match &step.reversal {
            Reversal::Replace(Replacement { present, .. }) => {
                present.iter().map(|id| self.history.present_id(*id)).collect()
            }
            _ => vec![step.object],
        }
    }

    /// An object that a step needs and that is not here, if there is one.
    fn missing_object(
        &self,
        services: &Services,
        table: &ObjectTable,
        step: &Step,
    ) -> Option<ObjectId> {
        let needed = match &step.reversal {
            Reversal::AddAgain(objects) => {
                marks::anchors_of(services, &objects.first()?.listing.description)
            }
            // The step has the only copy of what it adds, so it outlasts the removal of a piece.
            Reversal::Replace(_) => {
                let is_distant =
                    |id: &ObjectId| distant_name(services, *id).is_ok_and(|name| name.is_some());
                self.objects_of(step).into_iter().filter(is_distant).collect()
            }
            _ => vec![step.object],
        };
        let mut needed = needed.into_iter().map(|id| self.history.present_id(id));
        needed.find(|id| table.description(*id).is_err())
    }

    /// Adds removed objects under new ids. A mark is left out if its other object has gone meanwhile.
    /// After a failure, `objects` has those that were not added.
    fn add_again(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        objects: &mut VecDeque<RemovedObject>,
    ) -> Result<()> {
        while let Some(object) = objects.front() {
            let mut listing = object.listing.clone();
            let present_anchor = |anchor| {
                let anchor = self.history.present_id(anchor);
                table.description(anchor).is_ok().then_some(anchor)
            };
            if marks::rebind(services, &mut listing.description, present_anchor) {
                let new = table.add_again(services, object.cell, listing)?;
                self.history.note_added_again(object.id, object.baseline, new);
            }
            objects.pop_front();
        }
        Ok(())
    }

    /// What somebody else has done since `step` that applying it would overwrite.
    fn conflict(
        &self,
        services: &Services,
        table: &ObjectTable,
        step: &Step,
    ) -> Result<Option<String>> {
        let (baseline_then, marks_then) = match &step.reversal {
            Reversal::AddAgain(objects) => {
                let removed = objects.first().filter(|_| step.baseline == EditBaseline::Outdated);
                let name = removed.map(|object| &object.listing.description.name);
                return Ok(name.map(|name| format!("{UNKNOWN_EDITOR} has removed {name}")));
            }
            Reversal::SetState(_) => (step.baseline, None),
            Reversal::Remove => (step.baseline, Some(&[][..])),
            Reversal::Replace(replacement) => {
                (EditBaseline::Seen(None), Some(&replacement.present_marks[..]))
            }
        };
        for id in self.objects_of(step) {
            let Ok(Description { name, .. }) = table.description(id) else {
                return Ok(Some(format!(
                    "{UNKNOWN_EDITOR} has removed or split a part of it since"
                )));
            };
            if services.directory.ownership(id)?.grip_of(services.me.id) != Grip::None {
                return Err(format!("let go of {name} first").into());
            } else if baseline_then != baseline(services, id)? {
                return Ok(Some(format!(
                    "{} has changed {name} since",
                    editor_name(services, id)?
                )));
            }
            let Some(marks_then) = marks_then else { continue };
            let known =
                BTreeSet::from_iter(marks_then.iter().map(|mark| self.history.present_id(*mark)));
            for mark in &table.with_shared_marks(id)[1..] {
                if table.voxels_of(id) == Some(*mark) {
                    continue;
                } else if !known.contains(mark) {
                    return Ok(Some(format!("marks have been put on {name} since")));
                } else if foreign_edit(services, *mark)?.is_some() {
                    return Ok(Some(format!(
                        "{} has changed a mark on {name} since",
                        editor_name(services, *mark)?
                    )));
                }
            }
        }
        Ok(None)
    }
}
