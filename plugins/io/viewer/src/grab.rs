//! An object in the user's hand, or its handle.

use crate::display::DisplayState;
use crate::geometry::{Ray, isometry, motion_at_rest, pose};
use crate::pick_hit::PickHit;
use crate::user_command::UserCommand;
use madake_world::{Motion, Part, directory::ObjectId, environment::Action};
use nalgebra::{Point3, Similarity3};

pub(crate) struct GrabbedObject {
    object: ObjectId,
    /// With the frame of the body.
    handle: Option<(Part, Similarity3<f64>)>,
    /// In the world, at rest where the user has put it.
    pub(crate) motion: Motion,
}

impl GrabbedObject {
    pub(crate) fn grab(hit: PickHit, display: &mut DisplayState) -> Option<Self> {
        let object = hit.piece.object;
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

    /// Likewise, but presses no button of an object that has a handle.
    pub(crate) fn grab_for_drag(mut hit: PickHit, display: &mut DisplayState) -> Option<Self> {
        hit.piece =
            display.scene.handle_of(hit.piece.object).map_or(hit.piece, |(handle, _)| handle.id);
        Self::grab(hit, display)
    }

    pub(crate) fn is_handle(&self) -> bool {
        self.handle.is_some()
    }

    /// Slides a handle along its body's X and Y, onto a ray.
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
