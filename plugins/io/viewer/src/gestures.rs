//! What the pointer does: on an object it moves that for everyone, and elsewhere it moves the eye.

use crate::{camera::Camera, layout::Layout};
use madake_module::Time;
use madake_world::{Motion, Part, directory::ObjectId, environment::Action};
use nalgebra::{Point2, Point3, Vector3};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grip {
    /// Turns an object, or orbits the eye.
    Turn,
    /// Slides an object, or the eye, across the view.
    Slide,
}

struct Held {
    object: ObjectId,
    motion: Motion,
    point: Point3<f64>,
}

#[derive(Default)]
pub(crate) struct Gestures {
    pointer: Point2<f64>,
    drag: Option<(Grip, Option<Held>)>,
}

impl Gestures {
    pub(crate) fn is_dragging(&self) -> bool {
        self.drag.is_some()
    }

    pub(crate) fn press(
        &mut self,
        grip: Grip,
        camera: &Camera,
        layout: &Layout,
        now: Time,
    ) -> Option<(ObjectId, Action)> {
        let hit = layout.pick(&camera.ray(self.pointer));
        let held = hit.map(|(item, point)| Held {
            object: item.object,
            motion: item.body.stopped_at(now),
            point,
        });
        self.drag = Some((grip, held));
        hit.map(|(item, point)| (item.object, Action::Grab(item.part, point.into())))
    }

    pub(crate) fn point_at(
        &mut self,
        pointer: Point2<f64>,
        camera: &mut Camera,
        now: Time,
    ) -> Option<(ObjectId, Action)> {
        let drag = pointer - std::mem::replace(&mut self.pointer, pointer);
        match self.drag.as_mut()? {
            (Grip::Turn, None) => camera.orbit(drag),
            (Grip::Slide, None) => camera.pan(drag),
            (Grip::Turn, Some(held)) => {
                held.motion.pose = held.motion.pose.turned(camera.roll(drag).into())
            }
            (Grip::Slide, Some(held)) => {
                held.motion.pose.position = (Vector3::from(held.motion.pose.position)
                    + camera.shift(drag, held.point))
                .into();
            }
        }
        let held = self.drag.as_ref()?.1.as_ref()?;
        Some((held.object, Action::Move(Part::BODY, held.motion.stopped_at(now))))
    }

    pub(crate) fn release(&mut self) -> Option<(ObjectId, Action)> {
        Some((self.drag.take()?.1?.object, Action::Release))
    }
}
