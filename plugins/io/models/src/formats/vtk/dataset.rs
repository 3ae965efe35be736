//! A VTK dataset of points, cells and attributes, and its conversion to a mesh.

use super::solids::{self, BoundaryFaces};
use crate::colour::to_unorm8;
use crate::errors::damaged;
use crate::polygon;
use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, too_many_elements};
use crate::resources::ModelResources;
use crate::scalar::to_index;
use madake_module::{Error, Result};
use madake_world::models::AlphaMode;

const VERTEX: u8 = 1;
const POLY_VERTEX: u8 = 2;
const LINE: u8 = 3;
const POLY_LINE: u8 = 4;
const TRIANGLE: u8 = 5;
const TRIANGLE_STRIP: u8 = 6;
const POLYGON: u8 = 7;
const PIXEL: u8 = 8;
const QUAD: u8 = 9;
const QUADRATIC_EDGE: u8 = 21;
const QUADRATIC_TRIANGLE: u8 = 22;
const QUADRATIC_QUAD: u8 = 23;
const BIQUADRATIC_QUAD: u8 = 28;
const BIQUADRATIC_TRIANGLE: u8 = 34;
const POLYHEDRON: u8 = 42;
const LAGRANGE_TRIANGLE: u8 = 69;
const LAGRANGE_QUAD: u8 = 70;

pub(super) fn unsupported_dataset(kind: &str) -> Error {
    let advice = "extract its surface, and save that as .vtp";
    format!("it holds a {:?} and not a mesh; {advice}", format!("{kind:.40}")).into()
}

/// A list of cells.
#[derive(Default)]
pub(super) struct Cells {
    pub(super) connectivity: Vec<f64>,
    /// Where each cell ends in `connectivity`.
    pub(super) ends: Vec<f64>,
    /// Each cell's type, in an unstructured grid.
    pub(super) types: Vec<f64>,
}

/// Colours from 0 to 1: grey or RGB, either of which may be followed by an opacity.
pub(super) fn to_colours(numbers: &[f64], components: usize) -> Vec<[u8; 4]> {
    let colour = |tuple: &[f64]| match *tuple {
        [red, green, blue, opacity, ..] => [red, green, blue, opacity],
        [red, green, blue] => [red, green, blue, 1.0],
        _ => [tuple[0], tuple[0], tuple[0], tuple.get(1).copied().unwrap_or(1.0)],
    };
    numbers.chunks_exact(components.max(1)).map(|tuple| colour(tuple).map(to_unorm8)).collect()
}

#[derive(Default)]
pub(super) struct Dataset {
    pub(super) points: Vec<f64>,
    pub(super) normals: Vec<f64>,
    pub(super) point_colours: Vec<[u8; 4]>,
    pub(super) cell_colours: Vec<[u8; 4]>,
    /// The cells of polygonal data, by their type. VTK numbers the cells in the order of the lists.
    pub(super) vertices: Cells,
    pub(super) lines: Cells,
    pub(super) polygons: Cells,
    pub(super) strips: Cells,
    /// The cells of an unstructured grid.
    pub(super) mixed: Cells,
}

impl Dataset {
    pub(super) fn into_raw_mesh(self, resources: &mut ModelResources) -> Result<RawMesh> {
        let shared = RawMesh {
            positions: self.points.as_chunks().0.to_vec(),
            normals: self
                .normals
                .as_chunks()
                .0
                .iter()
                .map(|normal| normal.map(|x| x as f32))
                .collect(),
            colours: self.point_colours,
            ..RawMesh::default()
        };
        let mut builder = if self.cell_colours.is_empty() || !shared.colours.is_empty() {
            MeshBuilder { raw_mesh: shared, per_cell: None }
        } else {
            MeshBuilder {
                raw_mesh: RawMesh::default(),
                per_cell: Some((shared, self.cell_colours)),
            }
        };
        let lists = [
            (self.vertices, Some(POLY_VERTEX)),
            (self.lines, Some(POLY_LINE)),
            (self.polygons, Some(POLYGON)),
            (self.strips, Some(TRIANGLE_STRIP)),
            (self.mixed, None),
        ];
        let mut boundary = BoundaryFaces::default();
        let mut cell = 0;
        for (cells, common_type) in lists {
            let indices = Vec::from_iter(cells.connectivity.into_iter().map(to_index));
            let mut start = 0;
            for (nth, end) in cells.ends.iter().map(|end| to_index(*end) as usize).enumerate() {
                let corners = indices
                    .get(start..end)
                    .ok_or_else(|| damaged("a cell lies outside its list"))?;
                let cell_type = common_type.or(cells.types.get(nth).map(|number| *number as u8));
                let cell_type = cell_type.ok_or_else(|| damaged("a cell has no type"))?;
                if let Some(faces) = solids::faces_of(cell_type) {
                    boundary.add(cell, corners, faces)?;
                } else if cell_type == POLYHEDRON {
                    resources.leave_out("polyhedra, whose surface must be extracted first");
                } else if !builder.add(cell, cell_type, corners)? {
                    resources.leave_out(&format!("cells of type {cell_type}"));
                }
                if builder.raw_mesh.element_count() + boundary.len() > MAX_ELEMENTS {
                    return Err(too_many_elements());
                }
                start = end;
                cell += 1;
            }
        }
        for (cell, corners) in boundary.finish() {
            builder.add(cell, POLYGON, &corners)?;
        }
        if cell == 0 {
            builder.raw_mesh.make_point_cloud();
        }
        let opacities = || builder.raw_mesh.colours.iter().map(|[.., opacity]| *opacity);
        if opacities().any(|opacity| opacity < 255) && opacities().any(|opacity| opacity > 0) {
            builder.raw_mesh.material.alpha_mode = AlphaMode::Blend;
        }
        Ok(builder.raw_mesh)
    }
}

struct MeshBuilder {
    raw_mesh: RawMesh,
    /// If cells have colours, the file's points and those colours. Each cell then copies its points.
    per_cell: Option<(RawMesh, Vec<[u8; 4]>)>,
}

impl MeshBuilder {
    /// Adds a cell that is not a solid, and returns whether its type is known.
    fn add(&mut self, cell: usize, cell_type: u8, corners: &[u32]) -> Result<bool> {
        let raw_mesh = &mut self.raw_mesh;
        let mut copies = Vec::new();
        if let Some((shared, colours)) = &self.per_cell {
            for corner in corners {
                copies.push(raw_mesh.copy_vertex(shared, *corner)?);
                raw_mesh.colours.extend(colours.get(cell));
            }
        }
        match (cell_type, if self.per_cell.is_some() { &copies } else { corners }) {
            (VERTEX | POLY_VERTEX, corners) => raw_mesh.points.extend(corners),
            (LINE | POLY_LINE, corners) => raw_mesh.lines.extend(polygon::polyline(corners)),
            (TRIANGLE_STRIP, corners) => raw_mesh.triangles.extend(polygon::strip(corners)),
            (TRIANGLE | QUAD | POLYGON, corners) => raw_mesh.add_polygon(corners)?,
            (PIXEL, &[a, b, c, d]) => raw_mesh.add_polygon(&[a, b, d, c])?,
            (QUADRATIC_EDGE, &[a, b, ab]) => raw_mesh.lines.extend([[a, ab], [ab, b]]),
            (QUADRATIC_TRIANGLE, &[a, b, c, ab, bc, ca]) => {
                raw_mesh.triangles.extend([[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]]);
            }
            (QUADRATIC_QUAD, &[a, b, c, d, ab, bc, cd, da]) => {
                raw_mesh.triangles.extend([[a, ab, da], [b, bc, ab], [c, cd, bc], [d, da, cd]]);
                raw_mesh.add_polygon(&[ab, bc, cd, da])?;
            }
            (BIQUADRATIC_TRIANGLE | LAGRANGE_TRIANGLE, &[a, b, c, ..]) => {
                raw_mesh.add_polygon(&[a, b, c])?
            }
            (BIQUADRATIC_QUAD | LAGRANGE_QUAD, &[a, b, c, d, ..]) => {
                raw_mesh.add_polygon(&[a, b, c, d])?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
