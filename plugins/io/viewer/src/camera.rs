//! An eye that orbits a point.

use crate::layout::{Ray, Sphere};
use madake_world::viewer::Size;
use nalgebra::{Isometry3, Matrix4, Point2, Point3, UnitQuaternion, Vector2, Vector3};
use std::f64::consts::FRAC_PI_2;

/// The tangent of half the vertical field of view: a long lens, which does not distort a face.
const SLOPE: f64 = 0.27;
/// The room left around a framed scene.
const MARGIN: f64 = 1.06;
/// The near plane, as a share of the distance to the target.
const NEAR: f64 = 0.002;

#[derive(Clone, Copy)]
pub(crate) struct Camera {
    pub(crate) size: Size,
    target: Point3<f64>,
    distance: f64,
    yaw: f64,
    pitch: f64,
}

impl Camera {
    /// From a little above, between +X and +Z: files face one or the other.
    pub(crate) fn new(size: Size) -> Self {
        Self { size, target: Point3::origin(), distance: 1.0, yaw: 0.75, pitch: 0.26 }
    }

    pub(crate) fn frame(&mut self, bounds: Sphere) {
        let narrowest = SLOPE * self.aspect().min(1.0);
        self.target = bounds.centre;
        self.distance = MARGIN * bounds.radius / narrowest.atan().sin();
    }

    /// `drag` is in pixels, with Y down, as is every position on the screen.
    pub(crate) fn orbit(&mut self, drag: Vector2<f64>) {
        let radians = drag * self.radians_per_pixel();
        self.yaw -= radians.x;
        self.pitch = (self.pitch + radians.y).clamp(-FRAC_PI_2, FRAC_PI_2);
    }

    pub(crate) fn pan(&mut self, drag: Vector2<f64>) {
        self.target -= self.shift(drag, self.target);
    }

    pub(crate) fn zoom(&mut self, steps: f64) {
        self.distance = (self.distance * 0.88_f64.powf(steps)).clamp(1e-12, 1e15);
    }

    /// How a drag moves a point that stays under the pointer.
    pub(crate) fn shift(&self, drag: Vector2<f64>, point: Point3<f64>) -> Vector3<f64> {
        let depth = -self.pose().inverse_transform_point(&point).z;
        self.orientation() * Vector3::new(drag.x, -drag.y, 0.0) * depth * self.pixel()
    }

    /// How a drag turns an object, as a ball rolls under a hand: an axis with the angle as its length.
    pub(crate) fn roll(&self, drag: Vector2<f64>) -> Vector3<f64> {
        self.orientation() * Vector3::new(drag.y, drag.x, 0.0) * self.radians_per_pixel()
    }

    pub(crate) fn ray(&self, pointer: Point2<f64>) -> Ray {
        let [x, y] = [
            pointer.x - f64::from(self.size.width) / 2.0,
            f64::from(self.size.height) / 2.0 - pointer.y,
        ];
        let direction = self.orientation() * Vector3::new(x * self.pixel(), y * self.pixel(), -1.0);
        Ray { origin: self.pose() * Point3::origin(), direction }
    }

    /// From the world to the eye, in units of the distance to the target. Taken in double
    /// precision, this brings a scene of any size and offset within reach of single.
    pub(crate) fn view(&self) -> Matrix4<f64> {
        self.pose().inverse().to_matrix().append_scaling(1.0 / self.distance)
    }

    /// Depth runs from 1 at the near plane to 0 at infinity, where floating point is densest.
    pub(crate) fn projection(&self) -> Matrix4<f64> {
        let mut matrix = Matrix4::zeros();
        (matrix.m11, matrix.m22) = (1.0 / (SLOPE * self.aspect()), 1.0 / SLOPE);
        (matrix.m34, matrix.m43) = (NEAR, -1.0);
        matrix
    }

    /// The size of a pixel at a depth of one.
    pub(crate) fn pixel(&self) -> f64 {
        2.0 * SLOPE / f64::from(self.size.height)
    }

    fn radians_per_pixel(&self) -> f64 {
        std::f64::consts::PI / f64::from(self.size.height)
    }

    fn aspect(&self) -> f64 {
        f64::from(self.size.width) / f64::from(self.size.height)
    }

    fn orientation(&self) -> UnitQuaternion<f64> {
        UnitQuaternion::from_euler_angles(-self.pitch, self.yaw, 0.0)
    }

    fn pose(&self) -> Isometry3<f64> {
        let eye = self.target + self.orientation() * Vector3::z() * self.distance;
        Isometry3::from_parts(eye.into(), self.orientation())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scene_of_any_size_and_offset_fills_a_window_of_any_shape() {
        for (radius, offset, width) in [(1e-6, 0.0, 1280), (0.1, 6.4e6, 1280), (1e5, -3.0, 300)] {
            let mut camera = Camera::new(Size { width, height: 720 });
            let centre = Point3::new(offset, offset, 0.0);
            camera.frame(Sphere { centre, radius });
            let reach = [Vector3::x(), Vector3::y()].map(|axis| {
                let edge = centre + camera.orientation() * axis * radius;
                (camera.projection() * camera.view()).transform_point(&edge).coords.dot(&axis)
            });
            assert!((0.85..1.0).contains(&reach[0].max(reach[1])), "{reach:?}");
        }
    }
}
