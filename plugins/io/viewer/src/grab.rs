//! Grabs, moves and releases an object, or the object's handle if it has one.

use crate::display::DisplayState;
use crate::geometry::{Ray, isometry, motion_at_rest, pose};
use crate::pick_hit::PickHit;
use crate::user_command::UserCommand;
use madake_world::{Motion, Part, directory::ObjectId, environment::Action, scene::PieceId};
use nalgebra::{Point3, Similarity3};

pub(crate) struct GrabbedObject {
    object: ObjectId,
    /// All that moves with the object.
    others: Vec<ObjectId>,
    /// For a handle or a mark: the part that moves, and the world transform that its motion is relative to.
    relative: Option<(Part, Similarity3<f64>)>,
    /// The stationary world-space motion at which the user has put the body or the handle.
    pub(crate) motion: Motion,
}

impl GrabbedObject {
    /// An object that is locked, or moves with one that is, is not grabbed, and a viewer grabs nothing.
    /// The drag then moves the camera.
    pub(crate) fn grab(piece: PieceId, point: Point3<f64>, display: &DisplayState) -> Option<Self> {
        let object = piece.object;
        let others = display.selection.moving_with(object, &display.summary);
        if display.summary.is_viewer() || others.iter().any(|id| display.summary.is_locked(*id)) {
            return None;
        }
        let (body, body_placement) = display.scene.body(object)?;
        let (relative, motion) = match display.scene.handle_of(object) {
            Some((node, placement)) => {
                (Some((node.id.part, body_placement.frame)), motion_at_rest(placement.frame))
            }
            None if body.anchor.is_some() => {
                let own = Similarity3::from_isometry(isometry(body.motion.pose), body.motion.scale);
                (
                    Some((Part::BODY, body_placement.frame * own.inverse())),
                    motion_at_rest(body_placement.frame),
                )
            }
            None => (None, body.motion.stopped_at(display.clock.now())),
        };
        let grabbed = Self { object, others, relative, motion };
        grabbed.send(Action::Grab(piece.part, point.into()), display);
        Some(grabbed)
    }

    /// Grabs an object to drag it. If the object has a handle, the grab names the handle instead of
    /// the part that was hit, so that the drag presses none of the object's buttons.
    pub(crate) fn grab_for_drag(hit: PickHit, display: &DisplayState) -> Option<Self> {
        let piece =
            display.scene.handle_of(hit.piece.object).map_or(hit.piece, |(handle, _)| handle.id);
        Self::grab(piece, hit.point, display)
    }

    pub(crate) fn object(&self) -> ObjectId {
        self.object
    }

    pub(crate) fn is_handle(&self) -> bool {
        self.relative.is_some_and(|(part, _)| part != Part::BODY)
    }

    /// Moves a handle to where `ray` meets the plane through the handle that is parallel to the
    /// body's XY plane. Does nothing if the object has no handle.
    pub(crate) fn slide_onto(&mut self, ray: &Ray) {
        let Some((_, body)) = self.relative else { return };
        let depth = |point| body.inverse_transform_point(&point).z;
        let wanted = depth(Point3::from(self.motion.pose.position));
        let from = depth(ray.origin);
        let distance = (wanted - from) / (depth(ray.at(1.0)) - from);
        if distance.is_normal() && distance > 0.0 {
            self.motion.pose.position = ray.at(distance).into();
        }
    }

    pub(crate) fn send_motion(&self, display: &DisplayState) {
        let (part, motion) = self.relative.map_or((Part::BODY, self.motion), |(part, body)| {
            (part, Motion::still(pose((body.inverse() * isometry(self.motion.pose)).isometry)))
        });
        let motion = motion.stopped_at(display.clock.now());
        self.send(Action::Move(part, motion), display);
    }

    pub(crate) fn release(self, display: &DisplayState) {
        self.send(Action::Release, display);
    }

    fn send(&self, action: Action, display: &DisplayState) {
        display.to_kernel.send_command(UserCommand::ActTogether(
            self.object,
            self.others.clone(),
            action,
        ));
    }
}
