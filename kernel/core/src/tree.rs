//! The callback tree: every callback has children before it and children after it.

use madake_module::{CallbackInfo, ModuleId, NodeId, Place};
use std::collections::HashMap;
use std::rc::Rc;

pub(crate) struct CallbackNode<C> {
    pub(crate) info: CallbackInfo,
    pub(crate) callback: C,
    /// The children that run before this callback. The list is replaced and never edited, so that a
    /// run can go through it while callbacks change the tree.
    pub(crate) before: Rc<[NodeId]>,
    /// The children that run after this callback.
    pub(crate) after: Rc<[NodeId]>,
    /// Whether the callback was due while it was paused.
    missed: bool,
}

/// The callbacks of all modules. Ids rise and are never reused, so siblings sort in the order in which they run.
pub(crate) struct CallbackTree<C> {
    nodes: HashMap<NodeId, CallbackNode<C>, foldhash::fast::FixedState>,
    last_id: u64,
    /// Whether any node has ever been paused. If none has, a run need not check ancestors.
    has_ever_paused: bool,
}

impl<C> Default for CallbackTree<C> {
    fn default() -> Self {
        Self { nodes: HashMap::default(), last_id: 0, has_ever_paused: false }
    }
}

fn parent(place: Place) -> Option<NodeId> {
    match place {
        Place::Root => None,
        Place::Before(parent) | Place::After(parent) => Some(parent),
    }
}

impl<C> CallbackTree<C> {
    /// Adds a callback. If its parent has been pruned, the callback comes back as the error.
    pub(crate) fn add(
        &mut self,
        module: ModuleId,
        name: &str,
        place: Place,
        callback: C,
    ) -> Result<NodeId, C> {
        if parent(place).is_some_and(|parent| !self.contains(parent)) {
            return Err(callback);
        }
        self.last_id += 1;
        let id = NodeId(self.last_id);
        if let Some(siblings) = self.siblings(place) {
            *siblings = siblings.iter().copied().chain([id]).collect();
        }
        let info = CallbackInfo { id, place, module, name: name.into(), is_paused: false, runs: 0 };
        self.nodes.insert(
            id,
            CallbackNode {
                info,
                callback,
                before: Rc::default(),
                after: Rc::default(),
                missed: false,
            },
        );
        Ok(id)
    }

    /// Removes a subtree and returns its callbacks.
    pub(crate) fn prune(&mut self, root: NodeId) -> Vec<(NodeId, C)> {
        let place = self.nodes.get(&root).map(|node| node.info.place);
        if let Some(siblings) = place.and_then(|place| self.siblings(place)) {
            *siblings = siblings.iter().copied().filter(|sibling| *sibling != root).collect();
        }
        let subtree = self.subtree(root).into_iter();
        subtree.filter_map(|id| Some((id, self.nodes.remove(&id)?.callback))).collect()
    }

    pub(crate) fn pause(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.info.is_paused = true;
            self.has_ever_paused = true;
        }
    }

    /// Ends the pause of a subtree. Returns its nodes that were due meanwhile.
    pub(crate) fn resume(&mut self, id: NodeId) -> Vec<NodeId> {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.info.is_paused = false;
        }
        let mut missed = self.subtree(id);
        missed.retain(|id| {
            self.nodes.get_mut(id).is_some_and(|node| std::mem::take(&mut node.missed))
        });
        missed
    }

    /// The node `id`, if it may run now. If it or an ancestor is paused, it is marked as having
    /// missed a run.
    pub(crate) fn runnable(&mut self, id: NodeId) -> Option<&mut CallbackNode<C>> {
        let up = |node: &&CallbackNode<C>| self.nodes.get(&parent(node.info.place)?);
        let paused = self.has_ever_paused
            && std::iter::successors(self.nodes.get(&id), up).any(|node| node.info.is_paused);
        let node = self.nodes.get_mut(&id)?;
        node.missed |= paused;
        (!paused).then_some(node)
    }

    pub(crate) fn contains(&self, id: NodeId) -> bool {
        self.nodes.contains_key(&id)
    }

    pub(crate) fn nodes_of(&self, module: ModuleId) -> Vec<NodeId> {
        self.iter().filter(|info| info.module == module).map(|info| info.id).collect()
    }

    /// Every callback, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &CallbackInfo> {
        let mut all = Vec::from_iter(self.nodes.values().map(|node| &node.info));
        all.sort_unstable_by_key(|info| info.id);
        all.into_iter()
    }

    fn subtree(&self, root: NodeId) -> Vec<NodeId> {
        let mut found = vec![root];
        let mut next = 0;
        while let Some(node) = found.get(next).and_then(|id| self.nodes.get(id)) {
            found.extend(node.before.iter().chain(node.after.iter()));
            next += 1;
        }
        found
    }

    fn siblings(&mut self, place: Place) -> Option<&mut Rc<[NodeId]>> {
        let parent = self.nodes.get_mut(&parent(place)?)?;
        Some(if matches!(place, Place::Before(_)) { &mut parent.before } else { &mut parent.after })
    }
}
