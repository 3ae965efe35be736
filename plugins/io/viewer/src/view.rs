//! The eyes from which a frame is rendered, and their projections.

use crate::geometry::Sphere;
use madake_world::viewer::Size;
use nalgebra::{Isometry3, Matrix4, Point3, Similarity3, Vector3};

/// The distance from an eye to its near plane, in room-space metres.
pub(crate) const NEAR_PLANE: f64 = 0.002;

/// One eye's view frustum, in room space.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Eye {
    /// The eye's pose. The eye looks along its -Z axis.
    pub(crate) pose: Isometry3<f64>,
    /// The tangents of the angles from the view axis to the left, right, bottom and top planes.
    pub(crate) fov_tangents: [f64; 4],
    /// Whether the view rays are parallel. The frustum is then the prism through its section at the
    /// screen, from the eye to as far behind the screen.
    pub(crate) is_orthographic: bool,
}

impl Eye {
    pub(crate) fn position(&self) -> Point3<f64> {
        self.pose.translation.vector.into()
    }

    /// The view-projection matrix, with reversed Z and an infinite far plane. Depth runs from 1 at
    /// the near plane to 0 at infinity, where floating point is most precise. An orthographic depth
    /// runs from 1 to 0 evenly, and W is the eye's distance from the screen.
    pub(crate) fn projection(&self) -> Matrix4<f64> {
        let [left, right, down, up] = self.fov_tangents;
        let mut matrix = Matrix4::zeros();
        matrix.m11 = 2.0 / (right - left);
        matrix.m22 = 2.0 / (up - down);
        let skew = [(right + left) / (right - left), (up + down) / (up - down)];
        if self.is_orthographic {
            let distance = self.position().z;
            [matrix.m14, matrix.m24] = skew.map(|skew| -skew * distance);
            matrix.m33 = 0.5;
            matrix.m34 = distance;
            matrix.m44 = distance;
        } else {
            [matrix.m13, matrix.m23] = skew;
            matrix.m34 = NEAR_PLANE;
            matrix.m43 = -1.0;
        }
        matrix * self.pose.inverse().to_matrix()
    }

    /// The matrix from normalised device coordinates to the room-space direction of a view ray.
    pub(crate) fn to_ray(self) -> Matrix4<f64> {
        let [left, right, down, up] = self.fov_tangents;
        let ahead = Matrix4::new_nonuniform_scaling(&Vector3::new(
            (right - left) / 2.0,
            (up - down) / 2.0,
            0.0,
        ))
        .append_translation(&Vector3::new(left.midpoint(right), down.midpoint(up), -1.0));
        self.pose.rotation.to_homogeneous() * ahead
    }

    /// Returns a conservative test of whether a room-space sphere intersects the frustum.
    pub(crate) fn frustum_test(&self) -> impl Fn(Sphere) -> bool + use<> {
        let [left, right, down, up] = self.fov_tangents;
        let position = self.position();
        let inwards = [[1.0, 0.0, left], [-1.0, 0.0, -right], [0.0, 1.0, down], [0.0, -1.0, -up]]
            .map(|normal| self.pose.rotation * Vector3::from(normal).normalize());
        let is_orthographic = self.is_orthographic;
        move |sphere| {
            is_orthographic
                || inwards
                    .iter()
                    .all(|normal| normal.dot(&(sphere.centre - position)) >= -sphere.radius)
        }
    }
}

/// The eyes, the image size and the world-to-room transform with which a frame is rendered.
#[derive(Clone, PartialEq)]
pub(crate) struct RenderView {
    /// One eye for mono, or the left and the right eye for stereo.
    pub(crate) eyes: Vec<Eye>,
    /// The size of each eye's image, in pixels.
    pub(crate) size: Size,
    /// Each eye's [radial distortion](madake_kit::CalibratedEye::distortion), which compositing cancels.
    pub(crate) distortion: [f64; 2],
    pub(crate) to_room: Similarity3<f64>,
    /// The number of pixels in a UI point, the unit of whatever keeps its size on the screen.
    pub(crate) pixels_per_point: f64,
}

impl RenderView {
    /// A virtual eye midway between the two eyes.
    pub(crate) fn centre_eye(&self) -> Eye {
        let mut centre = self.eyes[0];
        let last = self.eyes[self.eyes.len() - 1];
        centre.pose.translation = nalgebra::center(&centre.position(), &last.position()).into();
        centre.fov_tangents =
            std::array::from_fn(|nth| centre.fov_tangents[nth].midpoint(last.fov_tangents[nth]));
        centre
    }

    /// The transform from the centre eye's space to world space.
    pub(crate) fn head(&self) -> Similarity3<f64> {
        self.to_room.inverse() * self.centre_eye().pose
    }

    /// The width and height that a pixel covers at a depth of 1.
    pub(crate) fn pixel_size(&self) -> [f64; 2] {
        let [left, right, down, up] = self.centre_eye().fov_tangents;
        [(right - left) / f64::from(self.size.width), (up - down) / f64::from(self.size.height)]
    }

    /// The world-space length that covers one UI point on the screen, at the world position
    /// `place`.
    pub(crate) fn point_size_at(&self, place: Point3<f64>) -> f64 {
        let place = if self.centre_eye().is_orthographic {
            self.to_room.inverse() * Point3::origin()
        } else {
            place
        };
        (place - self.head() * Point3::origin()).norm()
            * self.pixel_size()[1]
            * self.pixels_per_point
    }
}
