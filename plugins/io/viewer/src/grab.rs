//! Grabs, moves and releases an object, or the object's handle if it has one.

use crate::display::DisplayState;
use crate::geometry::{Ray, isometry, motion_at_rest, pose};
use crate::pick_hit::PickHit;
use crate::user_command::UserCommand;
use madake_world::{Motion, Part, directory::ObjectId, environment::Action};
use nalgebra::{Point3, Similarity3};

pub(crate) struct GrabbedObject {
    object: ObjectId,
    /// The object's handle, if it has one, and the body's world transform at the time of the grab.
    handle: Option<(Part, Similarity3<f64>)>,
    /// The stationary world-space motion at which the user has put the body or the handle.
    pub(crate) motion: Motion,
}

impl GrabbedObject {
    /// A locked object is not grabbed, so a drag on it moves the camera.
    pub(crate) fn grab(hit: PickHit, display: &mut DisplayState) -> Option<Self> {
        let object = hit.piece.object;
        if display.summary.is_locked(object) {
            return None;
        }
        let (body, body_placement) = display.scene.body(object)?;
        let (handle, motion) = match display.scene.handle_of(object) {
            Some((node, placement)) => {
                (Some((node.id.part, body_placement.frame)), motion_at_rest(placement.frame))
            }
            None => {
                display.highlights.selected = Some(object);
                (None, body.motion.stopped_at(display.clock.now()))
            }
        };
        display
            .to_kernel
            .send_command(UserCommand::Act(object, Action::Grab(hit.piece.part, hit.point.into())));
        Some(Self { object, handle, motion })
    }

    /// Grabs an object to drag it. If the object has a handle, the grab names the handle instead of
    /// the part that was hit, so that the drag presses none of the object's buttons.
    pub(crate) fn grab_for_drag(mut hit: PickHit, display: &mut DisplayState) -> Option<Self> {
        hit.piece =
            display.scene.handle_of(hit.piece.object).map_or(hit.piece, |(handle, _)| handle.id);
        Self::grab(hit, display)
    }

    pub(crate) fn is_handle(&self) -> bool {
        self.handle.is_some()
    }

    /// Moves a handle to where `ray` meets the plane through the handle that is parallel to the
    /// body's XY plane. Does nothing if the object has no handle.
    pub(crate) fn slide_onto(&mut self, ray: &Ray) {
        let Some((_, body)) = self.handle else { return };
        let depth = |point| body.inverse_transform_point(&point).z;
        let wanted = depth(Point3::from(self.motion.pose.position));
        let from = depth(ray.origin);
        let distance = (wanted - from) / (depth(ray.at(1.0)) - from);
        if distance.is_normal() && distance > 0.0 {
            self.motion.pose.position = ray.at(distance).into();
        }
    }

    pub(crate) fn send_motion(&self, display: &DisplayState) {
        let (part, motion) = self.handle.map_or((Part::BODY, self.motion), |(part, body)| {
            (part, Motion::still(pose((body.inverse() * isometry(self.motion.pose)).isometry)))
        });
        let motion = motion.stopped_at(display.clock.now());
        display.to_kernel.send_command(UserCommand::Act(self.object, Action::Move(part, motion)));
    }

    pub(crate) fn release(self, display: &DisplayState) {
        display.to_kernel.send_command(UserCommand::Act(self.object, Action::Release));
    }
}
