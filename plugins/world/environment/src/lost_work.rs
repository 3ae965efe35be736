//! Tells the user when a merge has overwritten their work, and makes putting it back the next undo.
//! The directory keeps such work between runs, until the user has decided.

use crate::editing::{Editor, UNKNOWN_EDITOR, baseline, editor_name};
use crate::{history::EditBaseline, instance::seed, marks};
use crate::{object_table::ObjectTable, services::Services};
use madake_module::{Result, abi::RVec};
use madake_world::directory::{LostWork, ObjectCopy, ObjectId, Overwritten};
use madake_world::{editing::Overruled, link::Listing};
use std::collections::{BTreeMap, BTreeSet};

/// What is reported of the work that has lost since the last update.
#[derive(Default)]
pub(crate) struct Losses {
    pub(crate) overruled: Vec<Overruled>,
}

/// A removed object with all the marks that were on it.
struct RemovedTree {
    /// The object, and then its marks.
    copies: RVec<ObjectCopy>,
    has_unseen_edit: bool,
    /// The marks that the remover did not know, and so has left behind.
    orphans: Vec<ObjectId>,
}

/// Offers the work that lost in earlier runs. The user may have forgotten it, so undo asks first.
pub(crate) fn offer_from_earlier_runs(services: &Services, editor: &mut Editor) -> Result<()> {
    let all = services.directory.lost_work()?;
    let objects = all.iter().filter_map(|work| work.copies.first());
    let names = Vec::from_iter(objects.map(|copy| copy.description.name.as_str()));
    let subject = match names[..] {
        [] => return Ok(()),
        [name] => name.to_owned(),
        _ => format!("{} objects", names.len()),
    };
    services.host.info(format!(
        "Earlier work on {subject} lost to somebody else's change. It is kept here, and undo offers to put it back."
    ));
    for work in all {
        editor.offer_lost_work(work, UNKNOWN_EDITOR, EditBaseline::Outdated);
    }
    Ok(())
}

impl Losses {
    /// Handles an edit that has lost to another state. Call this before the table has followed the
    /// change: whoever loses an object that they are holding is told of that instead.
    pub(crate) fn handle_lost_state(
        &mut self,
        services: &Services,
        table: &ObjectTable,
        editor: &mut Editor,
        copy: ObjectCopy,
    ) -> Result<()> {
        let id = copy.id;
        if table.handle(id).is_some() || table.is_held(services, id) {
            return Ok(());
        }
        let is_in_range = services.directory.description(id)?.is_some();
        let baseline = if is_in_range { baseline(services, id)? } else { EditBaseline::Outdated };
        let winner = editor_name(services, id)?;
        services.host.warn(format!(
            "{winner} changed {} without having seen your change, and theirs stands; undo puts yours back",
            copy.description.name
        ));
        let work = LostWork { is_removed: false, copies: vec![copy].into() };
        self.keep(services, work.copies.clone())?;
        editor.offer_lost_work(work, &winner, baseline);
        Ok(())
    }

    /// Handles the objects that a peer has removed out of our hearing. Call this once the table has
    /// followed the removals, and before any mark is removed for having lost its object.
    pub(crate) fn handle_removals(
        &mut self,
        services: &mut Services,
        table: &mut ObjectTable,
        editor: &mut Editor,
        removed: &[Overwritten],
    ) -> Result<()> {
        if removed.is_empty() {
            return Ok(());
        }
        for tree in removed_trees(services, table, removed)? {
            let unseen = match (tree.has_unseen_edit, tree.orphans.is_empty()) {
                (true, _) => "your work on it; undo brings back yours",
                (false, false) => "all the marks on it; undo brings it back with them",
                (false, true) => continue,
            };
            let name = &tree.copies[0].description.name;
            services.host.warn(format!("somebody removed {name} without having seen {unseen}"));
            for mark in tree.orphans {
                // This fails for a mark whose cell is not held. It is hidden, as its object has gone.
                let _ = table.remove(services, mark);
            }
            self.keep(services, tree.copies.clone())?;
            let work = LostWork { is_removed: true, copies: tree.copies };
            editor.offer_lost_work(work, UNKNOWN_EDITOR, EditBaseline::Seen(None));
        }
        Ok(())
    }

    /// Has the directory keep the copies of an object and its marks, and reports their loss.
    fn keep(&mut self, services: &Services, copies: RVec<ObjectCopy>) -> Result<()> {
        let Some(ObjectCopy { id, description, .. }) = copies.first() else { return Ok(()) };
        let id = *id;
        self.overruled.push(Overruled { id, name: description.name.clone() });
        services.directory.set_lost_work(id, copies)
    }
}

/// Groups removed objects with their marks, whether those were removed too, are out of range, or
/// are still in the table.
fn removed_trees(
    services: &mut Services,
    table: &ObjectTable,
    removed: &[Overwritten],
) -> Result<Vec<RemovedTree>> {
    let distant = services.directory.distant_objects()?;
    let mut marks_outside_table = BTreeMap::<ObjectId, Vec<&ObjectCopy>>::new();
    for copy in removed.iter().map(|object| &object.copy).chain(&distant) {
        for anchor in marks::anchors_of(services, &copy.description) {
            marks_outside_table.entry(anchor).or_default().push(copy);
        }
    }
    let by_id = BTreeMap::from_iter(removed.iter().map(|object| (object.copy.id, object)));

    let mut trees = Vec::new();
    for Overwritten { copy: root, .. } in removed {
        if marks::anchors_of(services, &root.description).iter().any(|id| by_id.contains_key(id)) {
            continue;
        }
        let mut copies = vec![root.clone()];
        let mut included = BTreeSet::from([root.id]);
        let mut next = 0;
        while let Some(anchor) = copies.get(next).map(|copy| copy.id) {
            let outside = marks_outside_table.get(&anchor).into_iter().flatten();
            copies.extend(outside.filter(|mark| included.insert(mark.id)).copied().cloned());
            for id in table.with_shared_marks(anchor).into_iter().filter(|id| included.insert(*id))
            {
                let (cell, Listing { description, state, is_locked }) =
                    table.listing_to_add_again(services, id)?;
                copies.push(ObjectCopy { id, cell, description, state, is_locked });
            }
            next += 1;
        }
        for ObjectCopy { id, description, .. } in &mut copies {
            description.seed = Some(seed(services, *id, description)).into();
        }
        let mut were_removed = included.iter().filter_map(|id| by_id.get(id));
        trees.push(RemovedTree {
            copies: copies.into(),
            has_unseen_edit: were_removed.any(|object| object.has_unseen_edit),
            orphans: included.into_iter().filter(|id| !by_id.contains_key(id)).collect(),
        });
    }
    Ok(trees)
}
