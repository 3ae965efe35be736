//! What one frame shows, for the adapter to draw.

use crate::camera::Eye;
use crate::geometry::{Plane, Sphere};
use crate::render_model::RenderModel;
use crate::scene_graph::SceneExtent;
use crate::settings::Background;
use madake_world::{Colour, scene::Weights, viewer::Size};
use nalgebra::{Matrix4, Point3, Similarity3, UnitQuaternion, Vector3};
use std::sync::Arc;

/// From where the world is seen.
#[derive(Clone, PartialEq)]
pub(crate) struct RenderView {
    /// One, or the left and the right.
    pub(crate) eyes: Vec<Eye>,
    /// Of each eye's picture.
    pub(crate) size: Size,
    pub(crate) to_room: Similarity3<f64>,
    /// Pixels to a point, the unit of whatever keeps its size on the screen.
    pub(crate) pixels_per_point: f64,
}

impl RenderView {
    /// Between the eyes.
    pub(crate) fn centre_eye(&self) -> Eye {
        let (mut centre, last) = (self.eyes[0], self.eyes[self.eyes.len() - 1]);
        centre.pose.translation = nalgebra::center(&centre.position(), &last.position()).into();
        centre.fov_tangents =
            std::array::from_fn(|nth| centre.fov_tangents[nth].midpoint(last.fov_tangents[nth]));
        centre
    }

    /// From between the eyes to the world.
    pub(crate) fn head(&self) -> Similarity3<f64> {
        self.to_room.inverse() * self.centre_eye().pose
    }

    /// A pixel's width and height, at a depth of 1.
    pub(crate) fn pixel_size(&self) -> [f64; 2] {
        let [left, right, down, up] = self.centre_eye().fov_tangents;
        [(right - left) / f64::from(self.size.width), (up - down) / f64::from(self.size.height)]
    }

    /// How long a point of the screen is at this place in the world.
    pub(crate) fn point_size_at(&self, place: Point3<f64>) -> f64 {
        (place - self.head() * Point3::origin()).norm()
            * self.pixel_size()[1]
            * self.pixels_per_point
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DrawStyle {
    /// Lit, and casts shadows.
    ShadowCaster,
    /// Lit.
    Lit,
    /// In its own colours, over all else, in the order given.
    Overlay,
}

/// One figure, once. All of it is in the world.
pub(crate) struct DrawItem {
    pub(crate) render_model: Arc<RenderModel>,
    pub(crate) transform: Matrix4<f64>,
    pub(crate) bounds: Sphere,
    pub(crate) style: DrawStyle,
    pub(crate) colour: Option<Colour>,
    pub(crate) opacity: f32,
    pub(crate) weights: Weights,
    /// What is above it is left out.
    pub(crate) cut: Option<Plane>,
    pub(crate) is_selected: bool,
}

impl DrawItem {
    pub(crate) fn new(
        render_model: &Arc<RenderModel>,
        transform: Matrix4<f64>,
        style: DrawStyle,
        colour: Colour,
    ) -> Self {
        let (weights, cut, is_selected) = Default::default();
        let (render_model, bounds) =
            (render_model.clone(), render_model.bounds(&weights).transformed(&transform));
        Self {
            render_model,
            transform,
            bounds,
            style,
            colour: Some(colour),
            opacity: colour[3],
            weights,
            cut,
            is_selected,
        }
    }
}

/// Stretches a cylinder of radius and length 1 between two points.
pub(crate) fn cylinder_between([from, to]: [Point3<f64>; 2], radius: f64) -> Matrix4<f64> {
    let turn = UnitQuaternion::rotation_between(&Vector3::y(), &(to - from)).unwrap_or_default();
    turn.to_homogeneous()
        .prepend_nonuniform_scaling(&Vector3::new(radius, (to - from).norm(), radius))
        .append_translation(&nalgebra::center(&from, &to).coords)
}

pub(crate) fn sphere_at(centre: Point3<f64>, radius: f64) -> Matrix4<f64> {
    Matrix4::new_scaling(radius).append_translation(&centre.coords)
}

pub(crate) struct DrawList<'a> {
    pub(crate) view: &'a RenderView,
    pub(crate) draw_items: Vec<DrawItem>,
    pub(crate) background: Background,
    pub(crate) extent: Option<SceneExtent>,
    /// While it stays the same, so does the shadow on the ground.
    pub(crate) revision: u64,
}
