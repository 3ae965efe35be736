//! The orbit camera, which maps world space to the user's physical space.
//!
//! *Room space* is that physical space: real metres from the centre of the screen, with +Z pointing
//! out of the screen. The camera scales and rotates the world so that its target is at the room's
//! origin. This is done in double precision, so that a scene of any size and offset can be rendered
//! in single precision.
//!
//! Pointer positions and drags are in pixels, with Y down.

use crate::calibrated_eyes::CalibratedEyes;
use crate::geometry::{Ray, Sphere};
use crate::view::{Eye, NEAR_PLANE, RenderView};
use madake_world::viewer::Size;
use nalgebra::{Isometry3, Point2, Point3, Similarity3, UnitQuaternion, Vector2, Vector3};
use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::RangeInclusive;

/// The height of a desktop monitor, in metres. From the usual distance it gives a narrow field of
/// view, which does not distort a face.
const DEFAULT_SCREEN_HEIGHT: f64 = 0.324;
/// The factor by which [`Camera::fit`] lengthens the distance, to leave a margin around the scene.
const FRAMING_MARGIN: f64 = 1.06;
const DISTANCE_RANGE: RangeInclusive<f64> = 1e-12..=1e15;
/// The distance from the target to a desktop user's avatar, as a fraction of the camera's distance.
/// The avatar is nearer than the camera so that it falls within the other participants' views.
const AVATAR_DISTANCE_FRACTION: f64 = 0.42;
/// An orthographic eye is this many times as far from the screen as any of the scene, which keeps the
/// ground in its range and makes the lighting even.
const ORTHOGRAPHIC_EYE_DISTANCE: f64 = 20.0;

/// The real dimensions of one eye's image and of the user's position, in metres. A side that is not
/// given is derived by assuming square pixels.
#[derive(Clone, Copy)]
pub(crate) struct PhysicalScreen {
    pub(crate) width: Option<f64>,
    pub(crate) height: Option<f64>,
    /// The distance from the eyes to the screen, which a tracked head's position overrides.
    pub(crate) distance: f64,
    /// The interpupillary distance.
    pub(crate) ipd: f64,
}

impl Default for PhysicalScreen {
    fn default() -> Self {
        Self {
            width: None,
            height: None,
            distance: madake_kit::Length::TO_SCREEN.metres,
            ipd: 0.063,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Camera {
    /// The size of one eye's image, in pixels.
    pub(crate) size: Size,
    /// The pixels that the panel covers at the right and at the bottom. The view is centred on the rest.
    pub(crate) covered: Vector2<f64>,
    /// The head's pose in room space, if it is tracked.
    pub(crate) head: Option<Isometry3<f64>>,
    pub(crate) screen: PhysicalScreen,
    pub(crate) is_orthographic: bool,
    /// What an orthographic view must hold in depth, in world space.
    pub(crate) scene_bounds: Option<Sphere>,
    /// The eyes behind a see-through display, which take the place of the orbit.
    calibrated: Option<CalibratedEyes>,
    target: Point3<f64>,
    distance: f64,
    yaw: f64,
    pitch: f64,
}

impl Camera {
    /// Creates a camera that looks from slightly above and from between +X and +Z, because model
    /// files usually face one of those two axes.
    pub(crate) fn new(size: Size, screen: PhysicalScreen) -> Self {
        let target = Point3::origin();
        let distance = 1.0;
        Self {
            size,
            covered: Vector2::zeros(),
            head: None,
            screen,
            is_orthographic: false,
            scene_bounds: None,
            calibrated: None,
            target,
            distance,
            yaw: 0.75,
            pitch: 0.26,
        }
    }

    /// Looks through a see-through display, or with `None` orbits again.
    pub(crate) fn look_through(&mut self, calibrated: Option<CalibratedEyes>) {
        self.calibrated = calibrated;
        if let Some(CalibratedEyes { to_world, .. }) = calibrated {
            self.head = None;
            self.is_orthographic = false;
            self.aim(
                to_world * Point3::new(0.0, 0.0, self.screen.distance),
                to_world * Point3::origin(),
            );
        }
    }

    pub(crate) fn fit(&mut self, bounds: Sphere) {
        self.target = bounds.centre;
        self.distance = FRAMING_MARGIN * bounds.radius
            / (self.screen_radius() / self.screen.distance).atan().sin();
    }

    /// Looks from `eye` at `target`. Does nothing, and returns false, unless the two points are
    /// finite and their distance is in [`DISTANCE_RANGE`].
    pub(crate) fn aim(&mut self, eye: Point3<f64>, target: Point3<f64>) -> bool {
        let back = eye - target;
        let is_valid = DISTANCE_RANGE.contains(&back.norm());
        if is_valid {
            self.target = target;
            self.distance = back.norm();
            self.yaw = back.x.atan2(back.z);
            self.pitch = back.y.atan2(back.xz().norm());
        }
        is_valid
    }

    /// Sets the pitch to zero, because in a headset the horizon must be level.
    pub(crate) fn level(&mut self) {
        self.pitch = 0.0;
    }

    /// The camera's position and its target, in world space.
    pub(crate) fn line_of_sight(&self) -> [Point3<f64>; 2] {
        [self.target + self.orientation() * Vector3::z() * self.distance, self.target]
    }

    /// The world transform of the head of this user's avatar. Its scale is its distance from the
    /// target.
    pub(crate) fn avatar_head(&self) -> Similarity3<f64> {
        let [eye, target] = self.line_of_sight();
        Similarity3::from_parts(
            target.lerp(&eye, AVATAR_DISTANCE_FRACTION).into(),
            self.orientation(),
            self.distance * AVATAR_DISTANCE_FRACTION,
        )
    }

    /// Takes the viewpoint of another participant's camera, by inverting [`Self::avatar_head`].
    pub(crate) fn follow(&mut self, head: &Similarity3<f64>) {
        let ray = Ray::of(head);
        self.aim(ray.at(1.0 - 1.0 / AVATAR_DISTANCE_FRACTION), ray.at(1.0));
    }

    /// Orbits the target by a pointer drag, which is in pixels with Y down.
    pub(crate) fn orbit(&mut self, drag: Vector2<f64>) {
        let radians = drag * self.radians_per_pixel();
        self.yaw -= radians.x;
        self.pitch = (self.pitch + radians.y).clamp(-FRAC_PI_2, FRAC_PI_2);
    }

    pub(crate) fn pan(&mut self, drag: Vector2<f64>) {
        self.translate(-self.drag_translation(drag, self.target));
    }

    pub(crate) fn translate(&mut self, shift: Vector3<f64>) {
        self.target += shift;
    }

    /// Multiplies the distance by `factor`. The world point `about` keeps its place on the screen.
    pub(crate) fn zoom(&mut self, factor: f64, about: Point3<f64>) {
        if DISTANCE_RANGE.contains(&(self.distance * factor)) {
            self.target = about.lerp(&self.target, factor);
            self.distance *= factor;
        }
    }

    /// The world-space translation that keeps `point` under the pointer during `drag`.
    pub(crate) fn drag_translation(&self, drag: Vector2<f64>, point: Point3<f64>) -> Vector3<f64> {
        let on_screen = drag.component_mul(&self.pixel_size());
        self.to_world() * Vector3::new(on_screen.x, -on_screen.y, 0.0) * self.relative_depth(point)
    }

    /// The world-space length that one pixel covers at `point`.
    pub(crate) fn metres_per_pixel(&self, point: Point3<f64>) -> f64 {
        self.drag_translation(Vector2::x(), point).norm()
    }

    /// The pixel at which a world point is seen from between the eyes. None if it is behind them.
    pub(crate) fn project(&self, point: Point3<f64>) -> Option<Point2<f64>> {
        let [left, .., top] = self.screen_edges();
        let eye = self.eye_position(0.0).xy();
        let depth = self.relative_depth(point);
        let on_screen = eye + ((self.to_room() * point).xy() - eye) / depth;
        let from_corner = Vector2::new(on_screen.x - left, top - on_screen.y);
        (depth > 0.0).then(|| from_corner.component_div(&self.pixel_size()).into())
    }

    /// How many times smaller something at `point` looks than it would in the plane of the screen.
    fn relative_depth(&self, point: Point3<f64>) -> f64 {
        if self.is_orthographic {
            1.0
        } else {
            1.0 - (self.to_room() * point).z / self.eye_position(0.0).z
        }
    }

    /// The trackball rotation that `drag` gives an object, as a world-space axis whose length is
    /// the angle in radians.
    pub(crate) fn drag_rotation(&self, drag: Vector2<f64>) -> Vector3<f64> {
        self.orientation() * Vector3::new(drag.y, drag.x, 0.0) * self.radians_per_pixel()
    }

    /// The world-space picking ray from between the eyes through `pointer`. The ray's parameter is
    /// 1 at the plane of the screen.
    pub(crate) fn ray(&self, pointer: Point2<f64>) -> Ray {
        let [left, .., top] = self.screen_edges();
        let pixel = self.pixel_size();
        let eye = self.eye_position(0.0);
        let on_screen = Point3::new(left + pointer.x * pixel.x, top - pointer.y * pixel.y, 0.0);
        let head = if self.is_orthographic { on_screen + Vector3::z() * eye.z } else { eye };
        Ray { origin: self.to_world() * head, direction: self.to_world() * (on_screen - head) }
    }

    pub(crate) fn to_world(self) -> Similarity3<f64> {
        let scale = self.distance / self.screen.distance;
        let orbit = Similarity3::from_parts(self.target.into(), self.orientation(), scale);
        self.calibrated.map_or(orbit, |calibrated| calibrated.to_world)
    }

    pub(crate) fn to_room(self) -> Similarity3<f64> {
        self.to_world().inverse()
    }

    pub(crate) fn render_view(&self, is_stereo: bool, pixels_per_point: f64) -> RenderView {
        let sides: &[f64] = if is_stereo { &[-1.0, 1.0] } else { &[0.0] };
        RenderView {
            eyes: sides.iter().map(|side| self.eye(*side)).collect(),
            size: self.size,
            distortion: self.calibrated.map_or([0.0; 2], |calibrated| calibrated.distortion),
            to_room: self.to_room(),
            pixels_per_point,
        }
    }

    /// The off-axis frustum from one eye through the screen's edges. `side` is -1 for the left eye,
    /// 1 for the right eye, or 0 for mono.
    fn eye(&self, side: f64) -> Eye {
        if let Some(calibrated) = self.calibrated {
            return calibrated.eyes[usize::from(side > 0.0)];
        }
        let at = self.eye_position(side);
        let [left, right, bottom, top] = self.screen_edges();
        Eye {
            pose: at.into(),
            fov_tangents: [left - at.x, right - at.x, bottom - at.y, top - at.y]
                .map(|offset| offset / at.z),
            is_orthographic: self.is_orthographic,
        }
    }

    /// The radius of the largest circle that fits the screen beside the panel, in room-space
    /// metres.
    fn screen_radius(&self) -> f64 {
        let [left, .., top] = self.screen_edges();
        top.min(-left)
    }

    fn eye_position(&self, side: f64) -> Point3<f64> {
        if self.is_orthographic {
            let bounds = self.scene_bounds.map(|bounds| bounds.transformed_by(&self.to_room()));
            let farthest =
                bounds.map_or(0.0, |Sphere { centre, radius }| centre.coords.norm() + radius);
            return Point3::new(
                0.0,
                0.0,
                (ORTHOGRAPHIC_EYE_DISTANCE * farthest).max(self.screen.distance),
            );
        }
        let head = self.head.unwrap_or(Isometry3::translation(0.0, 0.0, self.screen.distance));
        let place = head * Point3::new(side * self.screen.ipd / 2.0, 0.0, 0.0);
        Point3::new(place.x, place.y, place.z.max(10.0 * NEAR_PLANE))
    }

    /// A pixel's width and height, in room-space metres.
    fn pixel_size(&self) -> Vector2<f64> {
        let across = self.screen.width.map(|width| width / f64::from(self.size.width));
        let down = self.screen.height.map(|height| height / f64::from(self.size.height));
        let square = across.or(down).unwrap_or(DEFAULT_SCREEN_HEIGHT / f64::from(self.size.height));
        Vector2::new(across.unwrap_or(square), down.unwrap_or(square))
    }

    /// The screen's left, right, bottom and top edges, in room space.
    fn screen_edges(&self) -> [f64; 4] {
        let [width, height] = [self.size.width, self.size.height].map(f64::from);
        let pixel = self.pixel_size();
        let middle = (Vector2::new(width, height) - self.covered).map(|side| side.max(1.0) / 2.0);
        [
            -middle.x * pixel.x,
            (width - middle.x) * pixel.x,
            (middle.y - height) * pixel.y,
            middle.y * pixel.y,
        ]
    }

    fn radians_per_pixel(&self) -> f64 {
        PI / f64::from(self.size.height)
    }

    fn orientation(&self) -> UnitQuaternion<f64> {
        let orbit = UnitQuaternion::from_euler_angles(-self.pitch, self.yaw, 0.0);
        self.calibrated.map_or(orbit, |calibrated| calibrated.to_world.isometry.rotation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scene_of_any_size_and_offset_fills_a_window_of_any_shape() {
        for (radius, offset, width) in [(1e-6, 0.0, 1280), (0.1, 6.4e6, 1280), (1e5, -3.0, 300)] {
            let mut camera = Camera::new(Size { width, height: 720 }, PhysicalScreen::default());
            let centre = Point3::new(offset, offset, 0.0);
            camera.fit(Sphere { centre, radius });
            let reach = [Vector3::x(), Vector3::y()].map(|axis| {
                let edge = camera.to_room() * (centre + camera.orientation() * axis * radius);
                camera.eye(0.0).projection().transform_point(&edge).coords.dot(&axis)
            });
            assert!((0.85..1.0).contains(&reach[0].max(reach[1])), "{reach:?}");
        }
    }

    #[test]
    fn picking_projecting_and_drawing_agree_in_both_projections() {
        for is_orthographic in [false, true] {
            let mut camera = Camera::new(Size::default(), PhysicalScreen::default());
            camera.covered = Vector2::new(288.0, 100.0);
            camera.is_orthographic = is_orthographic;
            let pixel = Point2::new(100.0, 500.0);
            let [near, far] = [0.8, 1.2].map(|distance| camera.ray(pixel).at(distance));
            for point in [near, far] {
                assert!((camera.project(point).unwrap() - pixel).norm() < 1e-6);
                let drawn =
                    camera.eye(0.0).projection().transform_point(&(camera.to_room() * point));
                assert!(
                    (Point2::new((drawn.x + 1.0) * 640.0, (1.0 - drawn.y) * 360.0) - pixel).norm()
                        < 1e-6
                );
                assert!((0.0..1.0).contains(&drawn.z));
            }
            assert_eq!(
                camera.metres_per_pixel(near) == camera.metres_per_pixel(far),
                is_orthographic
            );
        }
    }

    #[test]
    fn a_follower_looks_from_the_same_place() {
        let [mut leader, mut follower] =
            [Camera::new(Size::default(), PhysicalScreen::default()); 2];
        leader.aim(Point3::new(1.0, 2.0, -3.0), Point3::new(0.5, 0.0, 0.0));
        follower.follow(&leader.avatar_head());
        for (theirs, ours) in leader.line_of_sight().into_iter().zip(follower.line_of_sight()) {
            assert!((theirs - ours).norm() < 1e-12);
        }
    }
}
