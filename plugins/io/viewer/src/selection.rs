//! The objects that the local user has selected, and the pivot that they turn about.

use crate::{pick_hit::PickHit, scene_graph::SceneGraph, session_summary::SessionSummary};
use madake_world::directory::ObjectId;
use nalgebra::{Point3, Vector3};

#[derive(Default)]
pub(crate) struct Selection {
    /// In the order of their selection.
    objects: Vec<ObjectId>,
    /// The point that the user has chosen to turn about. It stays on the object that it was put on.
    pub(crate) pivot: Option<PickHit>,
    /// Whether each click adds or removes an object, as it otherwise does only with Shift or Ctrl.
    pub(crate) is_extending: bool,
}

impl Selection {
    /// The object that was selected first, whose controls the panel shows.
    pub(crate) fn primary(&self) -> Option<ObjectId> {
        self.objects.first().copied()
    }

    pub(crate) fn contains(&self, object: ObjectId) -> bool {
        self.objects.contains(&object)
    }

    /// Handles a click on an object. `extends` says that Shift or Ctrl is down.
    pub(crate) fn click(&mut self, object: ObjectId, extends: bool) {
        if !extends && !self.is_extending {
            let pivot = self.pivot.filter(|_| self.contains(object));
            *self = Self { objects: vec![object], pivot, is_extending: false };
        } else if self.contains(object) {
            self.objects.retain(|other| *other != object);
        } else {
            self.objects.push(object);
        }
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn forget_removed(&mut self, summary: &SessionSummary) {
        self.objects.retain(|object| summary.object(*object).is_some());
        if self.objects.is_empty() {
            self.clear();
        }
    }

    /// The selected objects, and the other members of their groups.
    pub(crate) fn with_groups(&self, summary: &SessionSummary) -> Vec<ObjectId> {
        summary.with_groups(&self.objects)
    }

    /// All that moves when the user moves `object`, which is among them.
    pub(crate) fn moving_with(&self, object: ObjectId, summary: &SessionSummary) -> Vec<ObjectId> {
        let selected = self.with_groups(summary);
        if selected.contains(&object) { selected } else { summary.with_groups(&[object]) }
    }

    /// The world point that `object` turns about: the chosen pivot, or the mean of the centres of all that moves.
    pub(crate) fn pivot_of(
        &self,
        object: ObjectId,
        scene: &SceneGraph,
        summary: &SessionSummary,
    ) -> Option<Point3<f64>> {
        let moving = self.moving_with(object, summary);
        let chosen =
            self.pivot.filter(|_| self.primary().is_some_and(|primary| moving.contains(&primary)));
        let centres = Vec::from_iter(
            moving
                .iter()
                .filter_map(|id| Some(scene.body(*id)?.1.frame.isometry.translation.vector)),
        );
        let mean = (!centres.is_empty())
            .then(|| (centres.iter().sum::<Vector3<f64>>() / centres.len() as f64).into());
        chosen.and_then(|pivot| scene.current_position(pivot)).or(mean)
    }
}
