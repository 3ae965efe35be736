//! The events that follow `watch`: objects that move, and controls that change.

use crate::controls;
use madake_module::{Host, Result, Time};
use madake_world::directory::{Directory, ObjectId};
use madake_world::environment::{Event, ObjectInfo};
use madake_world::{Part, Pose, controls::Control, scene::Scene};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How often an object is reported while it moves by itself, as in a spin.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);
/// A smaller change is only rounding, in metres, in radians and as a factor.
const MIN_CHANGE: f64 = 1e-9;

pub(crate) struct Watcher {
    scene: Scene,
    directory: Directory,
    /// The pose and the scale that the script knows of each object.
    known: BTreeMap<ObjectId, (Pose, f64)>,
    /// The objects whose motions go on.
    moving: BTreeSet<ObjectId>,
}

impl Watcher {
    pub(crate) fn start<M: 'static>(host: &Host<M>, objects: &[ObjectInfo]) -> Result<Self> {
        let now = host.now();
        let known = objects.iter().map(|it| (it.id, (it.motion.at(now), it.motion.scale_at(now))));
        let moving = objects.iter().filter(|it| !it.motion.rests_from(now)).map(|it| it.id);
        Ok(Self {
            scene: host.service()?,
            directory: host.service()?,
            known: known.collect(),
            moving: moving.collect(),
        })
    }

    pub(crate) fn handle_event(&mut self, event: &Event) {
        if let Event::Removed(id, _) = event {
            self.known.remove(id);
        }
    }

    /// The events for the objects that have been given a motion. Call this after the scene's node.
    pub(crate) fn after_scene(&mut self, now: Time) -> Result<Vec<Value>> {
        let bodies = self.scene.moved()?.into_iter().filter(|piece| piece.part == Part::BODY);
        self.report(now, bodies.map(|piece| piece.object).collect())
    }

    /// The events for the objects that move by themselves. Call this at [`deadline`](Self::deadline).
    pub(crate) fn handle_deadline(&mut self, now: Time) -> Result<Vec<Value>> {
        self.report(now, self.moving.clone())
    }

    /// When to report the objects that move by themselves, given when that was last done.
    pub(crate) fn deadline(&self, last: Time) -> Option<Time> {
        (!self.moving.is_empty()).then(|| last + REPORT_INTERVAL)
    }

    pub(crate) fn control_event(&self, control: &Control) -> Result<Value> {
        let name = self.directory.description(control.object)?.map(|description| description.name);
        let value = controls::describe(control)["value"].take();
        Ok(
            json!({ "event": "control", "id": control.object.to_string(), "name": name, "control": control.name, "value": value }),
        )
    }

    fn report(&mut self, now: Time, objects: BTreeSet<ObjectId>) -> Result<Vec<Value>> {
        let mut events = Vec::new();
        for id in objects {
            self.moving.remove(&id);
            let description =
                self.directory.description(id)?.into_option().filter(|it| !it.is_avatar);
            let motion = self.scene.motion(id, Part::BODY)?.into_option();
            let Some((description, motion)) = description.zip(motion) else { continue };
            if !motion.rests_from(now) {
                self.moving.insert(id);
            }
            let (pose, scale) = (motion.at(now), motion.scale_at(now));
            let (old_pose, old_scale) = *self.known.entry(id).or_insert((pose, scale));
            if pose
                .distance_to(old_pose)
                .max(pose.angle_to(old_pose))
                .max((scale - old_scale).abs())
                < MIN_CHANGE
            {
                continue;
            }
            self.known.insert(id, (pose, scale));
            let by = self.directory.ownership(id)?.owner.map(|peer| peer.to_string());
            events.push(json!({
                "event": "moved",
                "id": id.to_string(),
                "name": description.name,
                "by": by,
                "position": pose.position,
                "rotation": pose.rotation,
                "scale": scale,
            }));
        }
        Ok(events)
    }
}
