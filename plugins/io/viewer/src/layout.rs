//! Where everything is at one instant: for drawing, for framing and for picking.

use madake_module::{Time, abi::RArc};
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, models::Model};
use nalgebra::{Isometry3, Matrix4, Point3, UnitQuaternion, Vector3};
use std::sync::Arc;

/// A placeholder's edge: this share of the rest of the scene's radius, or alone this many metres.
const PLACEHOLDER: f64 = 0.3;

/// Triangles to draw, perhaps many times.
pub(crate) struct Figure {
    pub(crate) model: RArc<Model>,
    /// How far its vertices reach from its origin.
    radius: f64,
}

impl Figure {
    pub(crate) fn new(model: RArc<Model>) -> Arc<Self> {
        let vertices = model.meshes.iter().flat_map(|mesh| &mesh.vertices);
        let squares = vertices.map(|it| it.position.iter().map(|x| f64::from(*x).powi(2)).sum());
        Arc::new(Self { radius: squares.fold(0.0, f64::max).sqrt(), model })
    }

    /// A sphere around it, after a transform that scales and then moves it.
    pub(crate) fn bounds(&self, transform: &Matrix4<f64>) -> Sphere {
        let scale = (0..3).map(|axis| transform.column(axis).norm()).fold(0.0, f64::max);
        Sphere { centre: transform.transform_point(&Point3::origin()), radius: self.radius * scale }
    }
}

/// How a figure sits on its part.
#[derive(Clone, Copy)]
pub(crate) enum Stance {
    /// Moved by `offset`, in its own units, and then scaled.
    Scaled { scale: [f64; 3], offset: [f64; 3] },
    /// Sized to be seen among the rest.
    Placeholder,
}

/// One part of one object.
pub(crate) struct Item {
    pub(crate) object: ObjectId,
    pub(crate) part: Part,
    pub(crate) body: Motion,
    /// Relative to the body, unless this is the body.
    pub(crate) motion: Option<Motion>,
    pub(crate) figure: Option<(Arc<Figure>, Stance)>,
    pub(crate) colour: Option<Colour>,
    pub(crate) label: String,
}

impl Item {
    pub(crate) fn rests_from(&self, time: Time) -> bool {
        self.body.rests_from(time) && self.motion.is_none_or(|motion| motion.rests_from(time))
    }

    fn place(&self, time: Time, placeholder: f64) -> Option<Placed<'_>> {
        let (own, body_scale) = (self.motion.unwrap_or_default(), self.body.scale_at(time));
        let on_body = own.at(time);
        let pose = self
            .body
            .at(time)
            .then(Pose { position: on_body.position.map(|it| it * body_scale), ..on_body });
        let (scale, offset) = match self.figure {
            Some((_, Stance::Scaled { scale, offset })) => (scale, offset),
            _ => ([placeholder; 3], [0.0; 3]),
        };
        let transform = isometry(pose)
            .to_matrix()
            .prepend_nonuniform_scaling(&(Vector3::from(scale) * body_scale * own.scale_at(time)));
        let transform = transform.prepend_translation(&Vector3::from(offset));
        let point = Sphere { centre: pose.position.into(), radius: 0.0 };
        let bounds = self.figure.as_ref().map_or(point, |(figure, _)| figure.bounds(&transform));
        pose.is_valid().then_some(Placed { item: self, transform, bounds })
    }
}

fn isometry(pose: Pose) -> Isometry3<f64> {
    Isometry3::from_parts(pose.position.into(), UnitQuaternion::new_normalize(pose.rotation.into()))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sphere {
    pub(crate) centre: Point3<f64>,
    pub(crate) radius: f64,
}

impl Sphere {
    /// The least sphere around both.
    pub(crate) fn with(self, other: Self) -> Self {
        let apart = other.centre - self.centre;
        let radius = (apart.norm() + self.radius + other.radius) / 2.0;
        match () {
            () if radius <= self.radius => self,
            () if radius <= other.radius => other,
            () => Self { centre: self.centre + apart.normalize() * (radius - self.radius), radius },
        }
    }
}

pub(crate) struct Placed<'a> {
    pub(crate) item: &'a Item,
    /// From its figure to the world.
    pub(crate) transform: Matrix4<f64>,
    pub(crate) bounds: Sphere,
}

pub(crate) struct Ray {
    pub(crate) origin: Point3<f64>,
    pub(crate) direction: Vector3<f64>,
}

pub(crate) struct Layout<'a>(pub(crate) Vec<Placed<'a>>);

impl<'a> Layout<'a> {
    pub(crate) fn at(items: &'a [Item], time: Time) -> Self {
        let (placeholders, others): (Vec<_>, Vec<_>) =
            items.iter().partition(|item| matches!(item.figure, Some((_, Stance::Placeholder))));
        let mut layout = Self(others.iter().filter_map(|item| item.place(time, 0.0)).collect());
        let size = PLACEHOLDER * layout.bounds().map_or(1.0, |bounds| bounds.radius);
        layout.0.extend(placeholders.iter().filter_map(|item| item.place(time, size)));
        layout
    }

    /// A sphere around all that can be seen.
    pub(crate) fn bounds(&self) -> Option<Sphere> {
        let spheres =
            self.0.iter().map(|placed| placed.bounds).filter(|sphere| sphere.radius > 0.0);
        spheres.reduce(Sphere::with)
    }

    /// The first item that a ray hits, and where.
    pub(crate) fn pick(&self, ray: &Ray) -> Option<(&'a Item, Point3<f64>)> {
        let hits =
            self.0.iter().filter_map(|placed| Some((placed.item, placed.distance_along(ray)?)));
        let (item, distance) = hits.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((item, ray.origin + ray.direction * distance))
    }
}

impl Placed<'_> {
    fn distance_along(&self, ray: &Ray) -> Option<f64> {
        let miss = (self.bounds.centre - ray.origin).cross(&ray.direction.normalize()).norm();
        let (figure, _) = self.item.figure.as_ref().filter(|_| miss <= self.bounds.radius)?;
        let inverse = self.transform.try_inverse()?;
        let origin = inverse.transform_point(&ray.origin);
        let local = Ray { origin, direction: inverse.transform_vector(&ray.direction) };
        let distances = figure.model.meshes.iter().flat_map(|mesh| {
            let corner = |index: u32| Point3::from(mesh.vertices[index as usize].position).cast();
            mesh.triangles
                .iter()
                .map(move |triangle| triangle.map(corner))
                .filter_map(|it| local.hit(it))
        });
        distances.min_by(f64::total_cmp)
    }
}

impl Ray {
    /// How many lengths of `direction` away it meets either side of a triangle (Möller and Trumbore).
    fn hit(&self, [a, b, c]: [Point3<f64>; 3]) -> Option<f64> {
        let (ab, ac, from_a) = (b - a, c - a, self.origin - a);
        let (p, q) = (self.direction.cross(&ac), from_a.cross(&ab));
        let [u, v, distance] =
            [from_a.dot(&p), self.direction.dot(&q), ac.dot(&q)].map(|it| it / ab.dot(&p));
        (u >= 0.0 && v >= 0.0 && u + v <= 1.0 && distance > 0.0).then_some(distance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::primitives;

    fn cube(id: u64, position: [f64; 3]) -> Item {
        let figure =
            Some((primitives::cube(), Stance::Scaled { scale: [2.0; 3], offset: [0.0; 3] }));
        let (body, label) = (Motion::still(Pose::at(position)), String::new());
        Item {
            object: ObjectId(id),
            part: Part::BODY,
            body,
            motion: None,
            figure,
            colour: None,
            label,
        }
    }

    #[test]
    fn a_ray_picks_the_nearest_surface_and_not_a_bounding_sphere() {
        let items = [cube(1, [0.0, 0.0, -20.0]), cube(2, [0.0, 0.0, -10.0])];
        let layout = Layout::at(&items, Time::default());
        let from = |x| Ray { origin: Point3::new(x, 0.0, 0.0), direction: -Vector3::z() };
        let (item, point) = layout.pick(&from(0.5)).unwrap();
        assert_eq!((item.object, point), (ObjectId(2), Point3::new(0.5, 0.0, -9.0)));
        assert!(layout.pick(&from(1.1)).is_none());
    }
}
