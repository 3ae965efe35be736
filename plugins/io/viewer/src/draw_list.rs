//! The draw list: everything that the GPU renders in one frame.

use crate::geometry::{Plane, Sphere};
use crate::render_model::RenderModel;
use crate::scene_graph::{ScanNode, SceneExtent};
use crate::settings::Background;
use crate::view::RenderView;
use madake_world::{Colour, scene::Weights};
use nalgebra::{Matrix4, Point3, Similarity3, UnitQuaternion, Vector3};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DrawStyle {
    /// Lit, and casts shadows.
    ShadowCaster,
    /// Lit, but casts no shadow.
    Lit,
    /// Unlit, and drawn last with no depth test, in the order of the draw list.
    Overlay,
}

/// One instance of a model. The transform, the bounds and the cutting plane are in world space.
pub(crate) struct DrawItem {
    pub(crate) render_model: Arc<RenderModel>,
    pub(crate) transform: Matrix4<f64>,
    pub(crate) bounds: Sphere,
    pub(crate) style: DrawStyle,
    pub(crate) colour: Option<Colour>,
    pub(crate) opacity: f32,
    pub(crate) weights: Weights,
    /// A clipping plane, which removes the side that its normal points to.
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
        let weights = Weights::default();
        let radius = render_model.radius(&weights);
        let bounds = Sphere { centre: Point3::origin(), radius }.transformed(&transform);
        Self {
            render_model: render_model.clone(),
            transform,
            bounds,
            style,
            colour: Some(colour),
            opacity: colour[3],
            weights,
            cut: None,
            is_selected: false,
        }
    }
}

/// The transform that stretches the unit cylinder (radius and length 1, along Y) between two
/// points.
pub(crate) fn cylinder_between([from, to]: [Point3<f64>; 2], radius: f64) -> Matrix4<f64> {
    let turn = UnitQuaternion::rotation_between(&Vector3::y(), &(to - from)).unwrap_or_default();
    turn.to_homogeneous()
        .prepend_nonuniform_scaling(&Vector3::new(radius, (to - from).norm(), radius))
        .append_translation(&nalgebra::center(&from, &to).coords)
}

pub(crate) fn sphere_at(centre: Point3<f64>, radius: f64) -> Matrix4<f64> {
    Matrix4::new_scaling(radius).append_translation(&centre.coords)
}

/// One scan, with its volume rendering and its slices.
pub(crate) struct ScanItem {
    pub(crate) scan: ScanNode,
    /// From LPS millimetres to the world.
    pub(crate) to_world: Similarity3<f64>,
    /// A clipping plane in the world, on which there is a slice.
    pub(crate) cut: Option<Plane>,
    pub(crate) colour: Option<Colour>,
    pub(crate) opacity: f32,
}

pub(crate) struct DrawList<'a> {
    pub(crate) view: &'a RenderView,
    pub(crate) draw_items: Vec<DrawItem>,
    pub(crate) scan_items: Vec<ScanItem>,
    pub(crate) background: Background,
    pub(crate) extent: Option<SceneExtent>,
    /// The scene's revision. The ground's occlusion map is reused while this is unchanged.
    pub(crate) revision: u64,
}
