//! What one frame shows, for the adapter to draw.

use crate::camera::Eye;
use crate::figure::Figure;
use crate::geometry::{Plane, Sphere};
use crate::scenery::Extent;
use crate::settings::Background;
use madake_world::{Colour, scene::Weights, viewer::Size};
use nalgebra::{Matrix4, Point3, Similarity3, UnitQuaternion, Vector3};
use std::sync::Arc;

/// From where the world is seen.
#[derive(Clone, PartialEq)]
pub(crate) struct Vantage {
    /// One, or the left and the right.
    pub(crate) eyes: Vec<Eye>,
    /// Of each eye's picture.
    pub(crate) size: Size,
    pub(crate) to_room: Similarity3<f64>,
    /// Pixels to a point, the unit of whatever keeps its size on the screen.
    pub(crate) magnification: f64,
}

impl Vantage {
    /// Between the eyes.
    pub(crate) fn middle(&self) -> Eye {
        let (mut middle, last) = (self.eyes[0], self.eyes[self.eyes.len() - 1]);
        middle.pose.translation = nalgebra::center(&middle.position(), &last.position()).into();
        middle.edges = std::array::from_fn(|nth| middle.edges[nth].midpoint(last.edges[nth]));
        middle
    }

    /// From between the eyes to the world.
    pub(crate) fn head(&self) -> Similarity3<f64> {
        self.to_room.inverse() * self.middle().pose
    }

    /// A pixel's width and height, at a depth of 1.
    pub(crate) fn pixel(&self) -> [f64; 2] {
        let [left, right, down, up] = self.middle().edges;
        [(right - left) / f64::from(self.size.width), (up - down) / f64::from(self.size.height)]
    }

    /// How long a point of the screen is at this place in the world.
    pub(crate) fn point_at(&self, place: Point3<f64>) -> f64 {
        (place - self.head() * Point3::origin()).norm() * self.pixel()[1] * self.magnification
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Lit, and casts shadows.
    Furniture,
    /// Lit.
    Prop,
    /// In its own colours, over all else, in the order given.
    Overlay,
}

/// One figure, once. All of it is in the world.
pub(crate) struct Drawing {
    pub(crate) figure: Arc<Figure>,
    pub(crate) transform: Matrix4<f64>,
    pub(crate) bounds: Sphere,
    pub(crate) role: Role,
    pub(crate) colour: Option<Colour>,
    pub(crate) opacity: f32,
    pub(crate) weights: Weights,
    /// What is above it is left out.
    pub(crate) cut: Option<Plane>,
    pub(crate) is_selected: bool,
}

impl Drawing {
    pub(crate) fn new(
        figure: &Arc<Figure>,
        transform: Matrix4<f64>,
        role: Role,
        colour: Colour,
    ) -> Self {
        let (weights, cut, is_selected) = Default::default();
        let (figure, bounds) = (figure.clone(), figure.bounds(&weights).transformed(&transform));
        Self {
            figure,
            transform,
            bounds,
            role,
            colour: Some(colour),
            opacity: colour[3],
            weights,
            cut,
            is_selected,
        }
    }
}

/// Stretches a cylinder of radius and length 1 between two points.
pub(crate) fn rod([from, to]: [Point3<f64>; 2], radius: f64) -> Matrix4<f64> {
    let turn = UnitQuaternion::rotation_between(&Vector3::y(), &(to - from)).unwrap_or_default();
    turn.to_homogeneous()
        .prepend_nonuniform_scaling(&Vector3::new(radius, (to - from).norm(), radius))
        .append_translation(&nalgebra::center(&from, &to).coords)
}

pub(crate) fn ball(centre: Point3<f64>, radius: f64) -> Matrix4<f64> {
    Matrix4::new_scaling(radius).append_translation(&centre.coords)
}

pub(crate) struct Shot<'a> {
    pub(crate) vantage: &'a Vantage,
    pub(crate) drawings: Vec<Drawing>,
    pub(crate) background: Background,
    pub(crate) extent: Option<Extent>,
    /// While it stays the same, so does the shadow on the ground.
    pub(crate) epoch: u64,
}
