//! Records the local user's changes as steps, and undoes and redoes them.
//!
//! An undo is a new change like any other: it saves an earlier state again, or adds a copy of a
//! removed object. So the directory's merge rules know nothing of it.

use crate::history::{Baseline, History, RemovedObject, Reversal, Step};
use crate::{marks, object_table::ObjectTable, services::Services};
use madake_module::{Result, abi::RString};
use madake_world::directory::{Edit, Grip, ObjectId};
use madake_world::editing::{Direction, OnConflict, Outcome, Overruled};
use madake_world::environment::Action;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct Editor {
    history: History,
    /// For each object that the user holds: the drag's step, until the object first changes.
    drags: BTreeMap<ObjectId, Option<Step>>,
    /// During a gesture: the objects that have a step for it already.
    gesture: Option<BTreeSet<ObjectId>>,
    /// The edits that have lost since the last update.
    pub(crate) overruled: Vec<Overruled>,
}

/// The latest edit of an object's state by anyone else.
fn foreign_edit(services: &Services, id: ObjectId) -> Result<Option<Edit>> {
    let edits =
        services.directory.checkpoint(id)?.map(|checkpoint| checkpoint.edits).unwrap_or_default();
    Ok(edits.into_iter().rfind(|edit| edit.author != services.me.id))
}

fn baseline(services: &Services, id: ObjectId) -> Result<Baseline> {
    foreign_edit(services, id).map(Baseline::Seen)
}

/// The name of whoever else last edited an object, if they are present.
fn editor_name(services: &Services, id: ObjectId) -> Result<String> {
    let author = foreign_edit(services, id)?.map(|edit| edit.author);
    let peer = services.channels.peers()?.into_iter().find(|peer| Some(peer.id) == author);
    Ok(peer.map_or("somebody else".into(), |peer| peer.name.into()))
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

/// Removes an object and its marks, and returns what would add them again.
fn remove_with_marks(
    services: &mut Services,
    table: &mut ObjectTable,
    id: ObjectId,
) -> Result<Reversal> {
    table.expect_unlocked(services, id)?;
    let objects = to_add_again(services, table, id)?;
    table.remove(services, id)?;
    Ok(Reversal::AddAgain(objects))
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
            baseline: Baseline::Seen(None),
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
        let reversal = remove_with_marks(services, table, id)?;
        self.history.record(Step { object: id, label, baseline: Baseline::Seen(None), reversal });
        Ok(())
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

    /// Tells the user that their edit has lost, and makes putting it back the next undo. Whoever
    /// loses an object that they are holding is told of that instead.
    pub(crate) fn handle_overruled(
        &mut self,
        services: &mut Services,
        table: &ObjectTable,
        id: ObjectId,
    ) -> Result<()> {
        let (name, baseline) = match services.directory.description(id)?.into_option() {
            Some(description) => (Some(description.name), baseline(services, id)?),
            None => (distant_name(services, id)?, Baseline::Outdated),
        };
        let Some(name) = name else { return Ok(()) };
        let state = services.directory.take_overruled_state(id)?.into_option();
        let has_steps = table.handle(id).is_none();
        let Some(state) = state.filter(|_| has_steps && !table.is_held(services, id)) else {
            return Ok(());
        };
        let winner = editor_name(services, id)?;
        services.host.warn(format!(
            "{winner} changed {name} without having seen your change, and theirs stands; undo puts yours back"
        ));
        let label = format!("the change of {name} by {winner}");
        let reversal = Reversal::SetState(state.into());
        self.history.push(Direction::Undo, Step { object: id, label, baseline, reversal });
        self.overruled.push(Overruled { id, name });
        Ok(())
    }

    /// If a peer has removed an object without having had the user's work on it, tells the user, and
    /// makes bringing it back the next undo. Call this while the table still has the object.
    pub(crate) fn handle_removed(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        id: ObjectId,
    ) -> Result<()> {
        let Some(state) = services.directory.take_overruled_state(id)?.into_option() else {
            return Ok(());
        };
        let is_unshared = |id: ObjectId| services.directory.is_unshared(id) == Ok(true);
        if table.description(id).is_err()
            || !table.with_shared_marks(id).into_iter().any(is_unshared)
        {
            return Ok(());
        }
        let mut objects = to_add_again(services, table, id)?;
        let Some(object) = objects.first_mut() else { return Ok(()) };
        object.listing.state = state;
        let name = object.listing.description.name.clone();
        table.remove_marks_on(services, id)?;
        services.host.warn(format!(
            "somebody removed {name} without having seen your work on it; undo brings back yours"
        ));
        let label = format!("the removal of {name}");
        let reversal = Reversal::AddAgain(objects);
        let step = Step { object: id, label, baseline: Baseline::Seen(None), reversal };
        self.history.push(Direction::Undo, step);
        self.overruled.push(Overruled { id, name });
        Ok(())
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
            self.history.take_latest(direction, object);
            let subject = if missing == id { "it" } else { "the object that it was on" };
            return Err(format!("cannot {verb} {label}: {subject} has been removed since").into());
        }
        match (on_conflict, conflict(services, table, step)?) {
            (OnConflict::Skip, _) => {
                self.history.take_latest(direction, object);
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
            Reversal::Remove => remove_with_marks(services, table, id)?,
            Reversal::AddAgain(_) => Reversal::Remove,
        };
        let Some(step) = self.history.take_latest(direction, object) else {
            return Err("it has gone".into());
        };
        if let Reversal::AddAgain(objects) = step.reversal {
            self.add_again(services, table, objects)?;
        }
        let object = self.history.present_id(id);
        let baseline = baseline(services, object)?;
        if let Reversal::SetState(_) = reversal {
            self.history.note_overwritten(object, step.baseline, baseline);
        }
        let outcome = Outcome::Done(format!("{done} {label}").into());
        self.history.push(opposite, Step { object, label, baseline, reversal });
        Ok(outcome)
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
}

/// What somebody else has done since `step` that applying it would overwrite.
fn conflict(services: &Services, table: &ObjectTable, step: &Step) -> Result<Option<String>> {
    let id = step.object;
    if let Reversal::AddAgain(_) = step.reversal {
        return Ok(None);
    }
    let name = &table.description(id)?.name;
    if services.directory.ownership(id)?.grip_of(services.me.id) != Grip::None {
        return Err(format!("let go of {name} first").into());
    }
    Ok(if step.baseline != baseline(services, id)? {
        Some(format!("{} has changed {name} since", editor_name(services, id)?))
    } else if matches!(step.reversal, Reversal::Remove) && table.with_shared_marks(id).len() > 1 {
        Some(format!("marks have been put on {name} since"))
    } else {
        None
    })
}
