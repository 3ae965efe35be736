//! Finds the point of a pin, a ruler or an angle that is under the pointer.

use crate::display::DisplayState;
use crate::scene_graph::NodeShape;
use crate::{draw_list_builder::PIN_LENGTH, geometry::Plane, pick_hit::PickHit};
use madake_world::scene::PieceId;
use nalgebra::{Point2, Point3};

/// A point of a mark that the user can drag.
#[derive(Clone)]
pub(crate) struct MarkPoint {
    /// All the mark's points, in the order of its lines.
    pieces: Vec<PieceId>,
    index: usize,
    /// In world space. For a pin this is its foot.
    pub(crate) position: Point3<f64>,
}

impl MarkPoint {
    pub(crate) fn piece(&self) -> PieceId {
        self.pieces[self.index]
    }

    /// The lines that the mark would have with this point at `target`. For a pin, that is a line to there.
    pub(crate) fn preview(&self, target: Point3<f64>, display: &DisplayState) -> Vec<Point3<f64>> {
        if self.pieces.len() == 1 {
            return vec![self.position, target];
        }
        let position = |piece: &PieceId| {
            if *piece == self.piece() {
                Some(target)
            } else {
                Some(display.scene.get(*piece)?.1.bounds.centre)
            }
        };
        self.pieces.iter().filter_map(position).collect()
    }
}

/// The nearest point within `tolerance` pixels of the pointer. `surface` is what the pointer is on, and may hide a pin.
pub(crate) fn pick(
    pointer: Point2<f64>,
    tolerance: f64,
    surface: Option<PickHit>,
    display: &DisplayState,
) -> Option<MarkPoint> {
    let DisplayState { scene, summary, navigation, .. } = display;
    let camera = &navigation.camera;
    let ray = camera.ray(pointer);
    let mut candidates = Vec::new();
    // A new mark is drawn before the summary lists it, and a drag on it must not move the model below.
    for (node, placement) in
        scene.placed().filter(|(node, _)| summary.object(node.id.object).is_none())
    {
        let parts = match node.shape {
            NodeShape::Pin => vec![node.id.part],
            NodeShape::Ruler(to) => vec![node.id.part, to],
            NodeShape::Angle(vertex, to) => vec![node.id.part, vertex, to],
            _ => continue,
        };
        let pieces = Vec::from_iter(parts.into_iter().map(|part| PieceId { part, ..node.id }));
        for (index, piece) in pieces.iter().enumerate() {
            let Some(position) = scene.get(*piece).map(|(_, placed)| placed.bounds.centre) else {
                continue;
            };
            let pixel_size = camera.metres_per_pixel(position);
            let mut nearest = position;
            if let NodeShape::Pin = node.shape {
                let head = position
                    + Plane::of(&placement.frame).normal
                        * PIN_LENGTH
                        * display.pixels_per_point
                        * pixel_size;
                nearest = ray.nearest_on_segment([position, head]);
                let depth_in_surface = surface
                    .map_or(0.0, |hit| (nearest - hit.point).dot(&ray.direction.normalize()));
                if depth_in_surface > 3.0 * tolerance * pixel_size {
                    continue;
                }
            }
            if let Some(distance) = camera
                .project(nearest)
                .map(|pixel| (pixel - pointer).norm())
                .filter(|distance| *distance <= tolerance)
            {
                candidates.push((distance, MarkPoint { pieces: pieces.clone(), index, position }));
            }
        }
    }
    candidates.into_iter().min_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, point)| point)
}
