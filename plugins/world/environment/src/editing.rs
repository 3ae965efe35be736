//! Records the local user's changes as steps, and undoes and redoes them.
//!
//! An undo is a new change like any other: it saves an earlier state again, or adds a copy of a
//! removed object. So the directory's merge rules know nothing of it.

use crate::history::{EditBaseline, History, RemovedObject, Replacement, Reversal, Step};
use crate::{marks, object_table::ObjectTable, services::Services};
use madake_module::{
    Result,
    abi::{RString, RVec},
};
use madake_world::directory::{Description, Edit, Grip, LostWork, ObjectCopy, ObjectId};
use madake_world::editing::{Direction, OnConflict, Outcome};
use madake_world::environment::Action;
use std::collections::{BTreeMap, BTreeSet};

/// What an editor is called who is not present.
pub(crate) const UNKNOWN_EDITOR: &str = "somebody else";

#[derive(Default)]
pub(crate) struct Editor {
    history: History,
    /// For each object that the user holds: the drag's step, until the object first changes.
    drags: BTreeMap<ObjectId, Option<Step>>,
    /// During a gesture: the objects that have a step for it already.
    gesture: Option<BTreeSet<ObjectId>>,
}

/// The latest edit of an object's state by anyone else.
fn foreign_edit(services: &Services, id: ObjectId) -> Result<Option<Edit>> {
    let edits =
        services.directory.checkpoint(id)?.map(|checkpoint| checkpoint.edits).unwrap_or_default();
    Ok(edits.into_iter().rfind(|edit| edit.author != services.me.id))
}

pub(crate) fn baseline(services: &Services, id: ObjectId) -> Result<EditBaseline> {
    foreign_edit(services, id).map(EditBaseline::Seen)
}

/// The name of whoever else last edited an object, if they are present.
pub(crate) fn editor_name(services: &Services, id: ObjectId) -> Result<String> {
    let author = foreign_edit(services, id)?.map(|edit| edit.author);
    let peer = services.channels.peers()?.into_iter().find(|peer| Some(peer.id) == author);
    Ok(peer.map_or(UNKNOWN_EDITOR.into(), |peer| peer.name.into()))
}

/// Names a step, as in "moving jaw". To the user, every step on a tint is a colouring of its object.
fn label(services: &Services, table: &ObjectTable, id: ObjectId, verb: &str) -> Result<String> {
    let description = table.description(id)?;
    let tinted = marks::tinted_object(services, description);
    Ok(match tinted.and_then(|object| table.description(object).ok()) {
        Some(object) => format!("colouring {}", object.name),
        None => format!("{verb} {}", description.name),
    })
}

/// A step that would give an object its present state again. None if the object saves no state.
fn state_step(
    services: &mut Services,
    table: &ObjectTable,
    id: ObjectId,
    verb: &str,
) -> Result<Option<Step>> {
    let state = table.state(services, id)?;
    let label = label(services, table, id, verb)?;
    let baseline = baseline(services, id)?;
    Ok((!state.is_empty()).then(|| Step {
        object: id,
        label,
        baseline,
        reversal: Reversal::SetState(state.into()),
    }))
}

/// Copies of an object and of its marks, the object first.
fn to_add_again(
    services: &mut Services,
    table: &ObjectTable,
    id: ObjectId,
) -> Result<Vec<RemovedObject>> {
    let mut objects = Vec::new();
    for id in table.with_shared_marks(id) {
        let (cell, listing) = table.listing_to_add_again(services, id)?;
        objects.push(RemovedObject { id, cell, listing, baseline: baseline(services, id)? });
    }
    Ok(objects)
}

/// The name of an object that is out of range, and has not been removed.
fn distant_name(services: &Services, id: ObjectId) -> Result<Option<RString>> {
    let found = services.directory.distant_objects()?.into_iter().find(|object| object.id == id);
    Ok(found.map(|object| object.description.name))
}

/// Removes objects and their marks, and returns what would add them again: the objects first.
pub(crate) fn remove_with_marks(
    services: &mut Services,
    table: &mut ObjectTable,
    ids: &[ObjectId],
) -> Result<Vec<RemovedObject>> {
    for id in ids {
        table.expect_unlocked(services, *id)?;
    }
    let mut removed = Vec::new();
    for id in ids {
        removed.extend(to_add_again(services, table, *id)?);
        table.remove(services, *id)?;
    }
    removed.sort_by_key(|object| !ids.contains(&object.id));
    Ok(removed)
}

impl Editor {
    fn record(&mut self, step: Option<Step>) {
        if let Some(step) = step
            && self.gesture.as_mut().is_none_or(|objects| objects.insert(step.object))
        {
            self.history.record(step);
        }
    }

    pub(crate) fn set_gesture(&mut self, is_in_gesture: bool) {
        self.gesture = is_in_gesture.then(BTreeSet::new);
    }

    /// Applies a user's action, and records it. All that happens between a grab and its release is one
    /// step. An object with a handle is played with and not edited, so it has no steps.
    pub(crate) fn act(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        id: ObjectId,
        action: Action,
    ) -> Result<()> {
        if table.is_personal(id) || table.handle(id).is_some() {
            return table.act(services, id, action, false);
        }
        table.expect_live(id)?;
        let is_in_drag = table.is_held(services, id);
        let step = match action {
            Action::Grab(..) | Action::Move(..) if !is_in_drag => {
                state_step(services, table, id, "moving")?
            }
            Action::Paint(_) if !is_in_drag => state_step(services, table, id, "colouring")?,
            _ => None,
        };
        // A grab changes an object only by stopping it.
        let is_change = match action {
            Action::Grab(..) => table.is_moving(services, id),
            Action::Move(..) | Action::Paint(_) => true,
            Action::Release | Action::LoseSight => false,
        };
        table.act(services, id, action, is_change)?;
        match action {
            Action::Release => _ = self.drags.remove(&id),
            Action::Grab(..) if !is_in_drag => _ = self.drags.insert(id, step),
            _ => self.record(step),
        }
        if is_change && table.is_held(services, id) {
            let step = self.drags.get_mut(&id).and_then(Option::take);
            self.record(step);
        }
        Ok(())
    }

    pub(crate) fn note_added(&mut self, services: &Services, table: &ObjectTable, id: ObjectId) {
        let step = label(services, table, id, "adding").ok().map(|label| Step {
            object: id,
            label,
            baseline: EditBaseline::Seen(None),
            reversal: Reversal::Remove,
        });
        self.record(step);
    }

    pub(crate) fn remove(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        id: ObjectId,
    ) -> Result<()> {
        let Some(label) =
            label(services, table, id, "removing").ok().filter(|_| !table.is_personal(id))
        else {
            return table.remove(services, id);
        };
        let reversal = Reversal::AddAgain(remove_with_marks(services, table, &[id])?);
        self.history.record(Step {
            object: id,
            label,
            baseline: EditBaseline::Seen(None),
            reversal,
        });
        Ok(())
    }

    pub(crate) fn note_split(&mut self, name: &str, replacement: Replacement) {
        self.history.record(Step {
            object: replacement.present[0],
            label: format!("splitting {name}"),
            baseline: EditBaseline::Seen(None),
            reversal: Reversal::Replace(replacement),
        });
    }

    pub(crate) fn reset(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        id: ObjectId,
    ) -> Result<()> {
        let initial = table.initial_state(services, id)?;
        let step = state_step(services, table, id, "resetting")?;
        table.set_state(services, id, &initial)?;
        self.record(step);
        Ok(())
    }

    /// Makes it the next undo to put back work that has lost. `winner` is whoever changed the object.
    pub(crate) fn offer_lost_work(&mut self, work: LostWork, winner: &str, baseline: EditBaseline) {
        let Some(ObjectCopy { id, description, state, .. }) = work.copies.first() else { return };
        let name = &description.name;
        let object = *id;
        let (label, reversal) = if work.is_removed {
            let label = format!("the removal of {name}");
            (label, Reversal::AddAgain(work.copies.into_iter().map(RemovedObject::from).collect()))
        } else {
            (format!("the change of {name} by {winner}"), Reversal::SetState(state.to_vec()))
        };
        self.history.push(Direction::Undo, Step { object, label, baseline, reversal });
    }

    pub(crate) fn next_step(&self, direction: Direction) -> Option<&str> {
        self.history.latest(direction, None).map(|step| step.label.as_str())
    }

    /// Undoes or redoes the latest step, or the latest on `object`. A step that fails stays.
    pub(crate) fn step(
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
                return Ok(Outcome::Conflict(
                    format!("{conflict}; to {verb} {label} would overwrite that").into(),
                ));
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
            self.add_again(services, table, objects)?;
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
    fn add_again(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        objects: Vec<RemovedObject>,
    ) -> Result<()> {
        for RemovedObject { id, cell, mut listing, baseline } in objects {
            let present_anchor = |anchor| {
                let anchor = self.history.present_id(anchor);
                table.description(anchor).is_ok().then_some(anchor)
            };
            if marks::rebind(services, &mut listing.description, present_anchor) {
                let new = table.add_again(services, cell, listing)?;
                self.history.note_added_again(id, baseline, new);
            }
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
                if !known.contains(mark) {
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
