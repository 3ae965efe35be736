//! The geometry of marks in world space, and what they read.

use super::{NodePlacement, NodeShape, SceneGraph, SceneNode};
use crate::geometry::Plane;
use madake_kit::{NoLength, RulerEnd, ruler_length};
use madake_world::scene::PieceId;
use nalgebra::{Point3, Vector3};

/// Half the side of a cutting plane's outline, as a fraction of the radius of what it cuts.
const OUTLINE_SIZE: f64 = 0.8;

/// The square that shows a cutting plane.
pub(crate) struct CutOutline {
    pub(crate) middle: Point3<f64>,
    pub(crate) normal: Vector3<f64>,
    /// From the middle to the middles of the four sides, in order.
    pub(crate) to_sides: [Vector3<f64>; 4],
}

impl CutOutline {
    pub(crate) fn corners(&self) -> [Point3<f64>; 4] {
        [0, 1, 2, 3].map(|side| self.middle + self.to_sides[side] + self.to_sides[(side + 1) % 4])
    }
}

impl SceneGraph {
    /// A ruler's far end in world space, and its length in metres at the natural size of the object
    /// that it is on. None if the node is not a ruler, or its far end is not placed.
    pub(crate) fn measure(
        &self,
        ruler: &SceneNode,
        start: &NodePlacement,
    ) -> Option<(Point3<f64>, Result<f64, NoLength>)> {
        let NodeShape::Ruler(part) = ruler.shape else { return None };
        let (far, end) = self.get(PieceId { part, ..ruler.id })?;
        let ends = [(ruler, start), (far, end)].map(|(node, placement)| RulerEnd {
            position: placement.bounds.centre.into(),
            object: node.anchor.unwrap_or(node.id.object),
            scale: placement.frame.scaling(),
            has_known_unit: !node.is_on_unknown_unit,
        });
        Some((end.bounds.centre, ruler_length(ends)))
    }

    /// The three points of an angle in world space, with its vertex in the middle. None if the node is not
    /// an angle, or a point is not placed.
    pub(crate) fn angle_points(&self, angle: &SceneNode) -> Option<[Point3<f64>; 3]> {
        let NodeShape::Angle(vertex, to) = angle.shape else { return None };
        let point = |part| Some(self.get(PieceId { part, ..angle.id })?.1.bounds.centre);
        Some([point(angle.id.part)?, point(vertex)?, point(to)?])
    }

    /// The outline of a cutting plane, sized to what the plane cuts. None if that is not shown.
    pub(crate) fn cut_outline(
        &self,
        cut: &SceneNode,
        placement: &NodePlacement,
    ) -> Option<CutOutline> {
        let bounds = self.bounds_of(cut.anchor)?;
        let plane = Plane::of(&placement.frame);
        let [x, z] = [Vector3::x(), Vector3::z()]
            .map(|axis| placement.frame.isometry.rotation * axis * bounds.radius * OUTLINE_SIZE);
        let middle = bounds.centre - plane.normal * plane.height_of(bounds.centre);
        Some(CutOutline { middle, normal: plane.normal, to_sides: [x, z, -x, -z] })
    }
}
