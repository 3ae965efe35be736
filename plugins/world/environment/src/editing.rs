//! Records the local user's changes as steps, which [`undoing`] applies.

mod undoing;

use crate::history::{EditBaseline, History, RemovedObject, Replacement, Reversal, Step};
use crate::{marks, object_table::ObjectTable, services::Services};
use madake_module::Result;
use madake_object::ControlValue;
use madake_world::directory::{Edit, LostWork, ObjectCopy, ObjectId};
use madake_world::{editing::Direction, environment::Action};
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

    /// Makes all that `change` records one step for the user, which is called `label`.
    pub(crate) fn in_one_step<T>(
        &mut self,
        label: String,
        change: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.history.open_batch(label);
        let outcome = change(self);
        self.history.close_batch();
        outcome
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
        if let Action::Release = action {
            // This comes first, since the release fails if the object has been removed or taken meanwhile.
            self.drags.remove(&id);
        }
        if table.is_personal(id) || table.handle(id).is_some() {
            return table.act(services, id, action, false);
        }
        table.expect_live(id)?;
        let is_in_drag = table.is_held(services, id);
        let step = match action {
            Action::Move(..) if table.continues_large_move(services, id)? => None,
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
            Action::Grab(..) if !is_in_drag => _ = self.drags.insert(id, step),
            _ => self.record(step),
        }
        if is_change && table.is_held(services, id) {
            let step = self.drags.get_mut(&id).and_then(Option::take);
            self.record(step);
        }
        Ok(())
    }

    /// Uses a control, and records that unless the object has a handle.
    pub(crate) fn use_control(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        id: ObjectId,
        name: &str,
        value: ControlValue,
    ) -> Result<()> {
        table.prepare_for_change(services, id)?;
        let step = match table.handle(id) {
            None if !table.is_personal(id) => {
                state_step(services, table, id, &format!("using {name} of"))?
            }
            _ => None,
        };
        table.use_control(services, id, name, value)?;
        self.record(step);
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
}
