//! Bounding spheres, rays and planes, and conversions between poses and nalgebra's transforms.

use madake_world::{Motion, Pose};
use nalgebra::{Isometry3, Matrix4, Point3, Similarity3, UnitQuaternion, Vector3, Vector4};

pub(crate) fn isometry(pose: Pose) -> Isometry3<f64> {
    Isometry3::from_parts(pose.position.into(), UnitQuaternion::new_normalize(pose.rotation.into()))
}

pub(crate) fn pose(isometry: Isometry3<f64>) -> Pose {
    Pose { position: isometry.translation.into(), rotation: isometry.rotation.coords.into() }
}

/// `pose`, rotated about `pivot` by `turn`, which is an axis whose length is the angle in radians.
pub(crate) fn turned_about(pose: Pose, pivot: Point3<f64>, turn: Vector3<f64>) -> Pose {
    let position =
        pivot + UnitQuaternion::from_scaled_axis(turn) * (Point3::from(pose.position) - pivot);
    Pose { position: position.into(), ..pose.turned(turn.into()) }
}

/// A stationary motion at `frame`, with the scale clamped to the range that a [`Motion`] allows.
pub(crate) fn motion_at_rest(frame: Similarity3<f64>) -> Motion {
    Motion { scale: frame.scaling().clamp(1e-3, 1e3), ..Motion::still(pose(frame.isometry)) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sphere {
    pub(crate) centre: Point3<f64>,
    pub(crate) radius: f64,
}

impl Sphere {
    /// The sphere around the bounding box of `points`, of which there must be at least one.
    pub(crate) fn around(points: impl Iterator<Item = Point3<f64>>) -> Self {
        let empty = (Point3::from([f64::MAX; 3]), Point3::from([f64::MIN; 3]));
        let (low, high) =
            points.fold(empty, |(low, high), point| (low.inf(&point), high.sup(&point)));
        Self { centre: nalgebra::center(&low, &high), radius: (high - low).norm() / 2.0 }
    }

    /// The smallest sphere that encloses both spheres.
    pub(crate) fn union(self, other: Self) -> Self {
        let apart = other.centre - self.centre;
        let radius = (apart.norm() + self.radius + other.radius) / 2.0;
        if radius <= self.radius {
            self
        } else if radius <= other.radius {
            other
        } else {
            Self { centre: self.centre + apart.normalize() * (radius - self.radius), radius }
        }
    }

    /// The bounding sphere after `transform`, which may scale, rotate and translate, but not shear.
    pub(crate) fn transformed(self, transform: &Matrix4<f64>) -> Self {
        let squares = (0..3).map(|axis| transform.column(axis).norm_squared());
        let centre = (transform * self.centre.to_homogeneous()).xyz().into();
        Self { centre, radius: self.radius * squares.fold(0.0, f64::max).sqrt() }
    }

    pub(crate) fn transformed_by(self, frame: &Similarity3<f64>) -> Self {
        Self { centre: frame * self.centre, radius: self.radius * frame.scaling() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plane {
    /// The plane's unit normal.
    pub(crate) normal: Vector3<f64>,
    offset: f64,
}

impl Plane {
    /// The plane through `frame`'s origin whose normal is the frame's +Y axis.
    pub(crate) fn of(frame: &Similarity3<f64>) -> Self {
        Self::through(
            frame.isometry.translation.vector.into(),
            frame.isometry.rotation * Vector3::y(),
        )
    }

    /// `normal` must be of unit length.
    pub(crate) fn through(point: Point3<f64>, normal: Vector3<f64>) -> Self {
        Self { normal, offset: -normal.dot(&point.coords) }
    }

    pub(crate) fn transformed_by(self, frame: &Similarity3<f64>) -> Self {
        let normal = frame.isometry.rotation * self.normal;
        Self {
            normal,
            offset: -normal.dot(&(frame * Point3::from(-self.offset * self.normal)).coords),
        }
    }

    pub(crate) fn height_of(&self, point: Point3<f64>) -> f64 {
        self.normal.dot(&point.coords) + self.offset
    }

    pub(crate) fn coefficients(&self) -> Vector4<f64> {
        self.normal.push(self.offset)
    }
}

/// A ray. `direction` need not be normalised, and distances along the ray are multiples of its
/// length.
#[derive(Clone, Copy)]
pub(crate) struct Ray {
    pub(crate) origin: Point3<f64>,
    pub(crate) direction: Vector3<f64>,
}

impl Ray {
    /// The ray from `frame`'s origin along the frame's -Z axis.
    pub(crate) fn of(frame: &Similarity3<f64>) -> Self {
        Self { origin: frame * Point3::origin(), direction: frame * -Vector3::z() }
    }

    pub(crate) fn at(&self, distance: f64) -> Point3<f64> {
        self.origin + self.direction * distance
    }

    pub(crate) fn passes_through(&self, sphere: Sphere) -> bool {
        let miss = (sphere.centre - self.origin).cross(&self.direction).norm_squared();
        miss <= sphere.radius.powi(2) * self.direction.norm_squared()
    }

    /// The distance at which the ray is nearest to `point`, if it misses that by less than `angle`
    /// radians.
    pub(crate) fn passes_within(&self, point: Point3<f64>, angle: f64) -> Option<f64> {
        let offset = point - self.origin;
        let along = offset.dot(&self.direction);
        let is_near =
            along > 0.0 && offset.cross(&self.direction).norm_squared() < (along * angle).powi(2);
        is_near.then(|| along / self.direction.norm_squared())
    }

    /// The point of a line segment that is nearest to the ray's line.
    pub(crate) fn nearest_on_segment(&self, [from, to]: [Point3<f64>; 2]) -> Point3<f64> {
        let across = (to - from).cross(&self.direction);
        let share =
            (self.origin - from).cross(&self.direction).dot(&across) / across.norm_squared();
        if share > 0.0 { from + (to - from) * share.min(1.0) } else { from }
    }

    /// The distance at which the ray hits either side of a triangle, by the Möller–Trumbore
    /// algorithm.
    pub(crate) fn intersect_triangle(&self, [a, b, c]: [Point3<f64>; 3]) -> Option<f64> {
        let ab = b - a;
        let ac = c - a;
        let from_a = self.origin - a;
        let p = self.direction.cross(&ac);
        let q = from_a.cross(&ab);
        let [u, v, distance] = [from_a.dot(&p), self.direction.dot(&q), ac.dot(&q)]
            .map(|product| product / ab.dot(&p));
        (u >= 0.0 && v >= 0.0 && u + v <= 1.0 && distance > 0.0).then_some(distance)
    }

    /// The range of distances over which the ray is behind `plane`, on the side opposite its
    /// normal.
    pub(crate) fn span_below(&self, plane: Plane) -> std::ops::Range<f64> {
        let height = plane.height_of(self.origin);
        let slope = plane.normal.dot(&self.direction);
        if slope < 0.0 {
            (-height / slope).max(0.0)..f64::INFINITY
        } else {
            0.0..-height / slope.abs()
        }
    }
}
