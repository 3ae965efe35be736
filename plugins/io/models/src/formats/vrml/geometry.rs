//! The geometry nodes that a VRML `Shape` can have.

use super::graph::NodeInstance;
use super::primitives::Primitive;
use super::{elevation_grid, extrusion, face_set};
use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use madake_module::Result;

pub(super) enum Geometry {
    Faces(NodeInstance),
    Lines(NodeInstance),
    Points(NodeInstance),
    ElevationGrid(NodeInstance),
    Extrusion(NodeInstance),
    Primitive(Primitive),
}

impl Geometry {
    /// None if nodes of this type are not read.
    pub(super) fn of(node: &NodeInstance) -> Result<Option<Self>> {
        let variant = match node.kind() {
            "IndexedFaceSet" => Self::Faces,
            "IndexedLineSet" => Self::Lines,
            "PointSet" => Self::Points,
            "ElevationGrid" => Self::ElevationGrid,
            "Extrusion" => Self::Extrusion,
            _ => return Ok(Primitive::of(node)?.map(Self::Primitive)),
        };
        Ok(Some(variant(node.clone())))
    }

    /// An upper bound on the triangles, lines and points, for checking the limits.
    pub(super) fn max_elements(&self) -> Result<usize> {
        Ok(match self {
            Self::Faces(node) => face_set::max_triangles(node),
            Self::Lines(node) => node.numbers("coordIndex").len(),
            Self::Points(node) => face_set::point_count(node)?,
            Self::ElevationGrid(node) => 2 * node.numbers("height").len(),
            Self::Extrusion(node) => extrusion::max_triangles(node),
            Self::Primitive(primitive) => primitive.max_triangles(),
        })
    }

    pub(super) fn to_raw_mesh(&self, resources: &mut ModelResources) -> Result<RawMesh> {
        match self {
            Self::Faces(node) | Self::Lines(node) => face_set::indexed_set(node, resources),
            Self::Points(node) => face_set::point_set(node),
            Self::ElevationGrid(node) => {
                face_set::to_raw_mesh(node, &elevation_grid::polygons(node)?, resources)
            }
            Self::Extrusion(node) => {
                face_set::to_raw_mesh(node, &extrusion::polygons(node), resources)
            }
            Self::Primitive(primitive) => Ok(primitive.to_raw_mesh()),
        }
    }
}
