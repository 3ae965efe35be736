//! Finds what crosses a slice: the outlines of models, and the marks that lie on it.

use crate::draw_list_builder::{
    DRAWING_COLOUR, PIN_COLOUR, RULER_COLOUR, describe_angle, describe_length,
};
use crate::render_model::RenderModel;
use crate::scene_graph::{NodeShape, SceneGraph};
use crate::{geometry::Plane, slice_plane::SlicePlane};
use madake_world::{Colour, scene::Weights};
use nalgebra::{Matrix4, Point3, Similarity3};
use std::sync::Arc;

/// For a model with no colour of its own, since bone's would not show on bone.
const OUTLINE_COLOUR: Colour = [0.3, 0.95, 0.5, 1.0];

/// Where one model crosses a slice.
pub(super) struct Outline {
    model: Arc<RenderModel>,
    placing: (Matrix4<f64>, Weights, Plane),
    pub(super) colour: Colour,
    /// In the scan's LPS millimetres.
    pub(super) lines: Vec<[Point3<f64>; 2]>,
}

/// A mark, as a line through points in the scan's LPS millimetres.
pub(super) struct SliceMark {
    pub(super) points: Vec<Point3<f64>>,
    pub(super) colour: Colour,
    pub(super) text: String,
}

/// The outline of each model. Those of `known` that still hold are kept.
pub(super) fn outlines(
    scene: &SceneGraph,
    to_scan: &Similarity3<f64>,
    slice: &SlicePlane,
    mut known: Vec<Outline>,
) -> Vec<Outline> {
    let plane = Plane::through(slice.centre, slice.normal());
    let mut outlines = Vec::new();
    for (node, placement) in
        scene.placed().filter(|(node, _)| node.is_content() && node.scan.is_none())
    {
        let NodeShape::Solid { render_model, .. } = &node.shape else { continue };
        let bounds = placement.bounds.transformed_by(to_scan);
        if plane.height_of(bounds.centre).abs() > bounds.radius {
            continue;
        }
        let transform = to_scan.to_homogeneous() * placement.transform;
        let placing = (transform, node.weights, plane);
        let is_same =
            |old: &Outline| Arc::ptr_eq(&old.model, render_model) && old.placing == placing;
        let lines = match known.iter().position(is_same) {
            Some(nth) => known.swap_remove(nth).lines,
            None => {
                let lines =
                    render_model.section(transform.tr_mul(&plane.coefficients()), &node.weights);
                lines
                    .into_iter()
                    .map(|ends| ends.map(|end| transform.transform_point(&end)))
                    .collect()
            }
        };
        let colour = node.colour.unwrap_or(OUTLINE_COLOUR);
        outlines.push(Outline { model: render_model.clone(), placing, colour, lines });
    }
    outlines
}

/// Every pin, ruler, angle and drawing.
pub(super) fn marks(scene: &SceneGraph, to_scan: &Similarity3<f64>) -> Vec<SliceMark> {
    let mut marks = Vec::new();
    for (node, placement) in scene.placed() {
        let start = placement.bounds.centre;
        let (points, colour, reading) = match &node.shape {
            NodeShape::Pin => (vec![start], PIN_COLOUR, String::new()),
            NodeShape::Ruler(_) if let Some((end, length)) = scene.measure(node, placement) => {
                (vec![start, end], RULER_COLOUR, describe_length(length))
            }
            NodeShape::Angle(..) if let Some(points) = scene.angle_points(node) => {
                (points.into(), RULER_COLOUR, describe_angle(points))
            }
            NodeShape::Polyline(points) => {
                let points =
                    points.iter().map(|point| placement.frame * Point3::from(*point).cast());
                (points.collect(), DRAWING_COLOUR, String::new())
            }
            _ => continue,
        };
        marks.push(SliceMark {
            points: points.into_iter().map(|point| to_scan * point).collect(),
            colour: node.colour.unwrap_or(colour),
            text: format!("{} {reading}", node.label).trim().into(),
        });
    }
    marks
}
