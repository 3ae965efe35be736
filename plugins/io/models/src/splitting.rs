//! Splits a model along a plane into two pieces, and closes their cut faces.

mod caps;
mod surface;

use madake_module::Result;
use madake_world::Axes;
use madake_world::models::{Model, SplitModel, SplitPlane};
use nalgebra::Vector3;
use std::collections::HashMap;
use surface::{Triangle, Vertices, edges_of};

/// A vertex counts as on the plane within this share of the model's largest coordinate. New vertices
/// any nearer to it could merge with it in a file of single precision, such as an STL.
const PLANE_TOLERANCE: f64 = 2e-5;
/// For that tolerance, a coordinate counts as no more than this many times the model's size.
const MAX_OFFSET_RATIO: f64 = 10.0;

/// Sorts triangles to the two sides of a plane, and divides those that cross it.
struct Splitter {
    vertices: Vertices,
    normal: Vector3<f64>,
    /// Each vertex's height above the plane. It is exactly zero for those on the plane.
    heights: Vec<f64>,
    /// The vertex at which each edge crosses the plane. An edge's lower index comes first.
    crossings: HashMap<[u32; 2], u32>,
    /// The triangles below the plane, and those above.
    sides: [Vec<Triangle>; 2],
}

pub(crate) fn split(model: &Model, plane: SplitPlane) -> Result<SplitModel> {
    madake_kit::check_room_for_elements(model.triangles())?;
    let origin = plane.origin.unwrap_or(model.default_centre);
    let point = Vector3::from(origin) - Vector3::from(model.centre) + Vector3::from(plane.point);
    let normal = Vector3::from(plane.normal);
    let edges = model.edges(Axes::YUp);
    let reach = Vector3::from(model.min).amax().max(Vector3::from(model.max).amax());
    let tolerance = PLANE_TOLERANCE * reach.min(MAX_OFFSET_RATIO * Vector3::from(edges).norm());

    let (vertices, triangles) = Vertices::weld(model);
    let heights = vertices.positions.iter().map(|position| normal.dot(&(position - point)));
    let heights =
        Vec::from_iter(heights.map(|height| if height.abs() > tolerance { height } else { 0.0 }));
    let is_reached = |side: f64| {
        triangles.as_flattened().iter().any(|index| heights[*index as usize] * side > 0.0)
    };
    if !is_reached(-1.0) || !is_reached(1.0) {
        return Err("the plane does not pass through its surface; move the plane".into());
    }
    let mut splitter = Splitter {
        vertices,
        normal,
        heights,
        crossings: HashMap::default(),
        sides: Default::default(),
    };
    for triangle in &triangles {
        splitter.sort(*triangle);
    }
    splitter.close_sides();
    let has_textures = model.meshes.iter().any(|mesh| !mesh.material.maps.is_empty());
    Ok(SplitModel {
        pieces: splitter.sides.each_ref().map(|side| splitter.vertices.to_piece(side, model)),
        origin,
        edges,
        is_closed: surface::is_closed(&triangles),
        has_lost_details: has_textures || model.lines() + model.points() > 0,
    })
}

impl Splitter {
    fn height(&self, vertex: u32) -> f64 {
        self.heights[vertex as usize]
    }

    fn sort(&mut self, triangle: Triangle) {
        let heights = triangle.map(|vertex| self.height(vertex));
        let reaches_below = heights.iter().any(|height| *height < 0.0);
        let reaches_above = heights.iter().any(|height| *height > 0.0);
        let is_above = match (reaches_below, reaches_above) {
            (true, true) => return self.divide(triangle),
            // A triangle in the plane bounds the solid that lies behind it.
            (false, false) => {
                let [a, b, c] = triangle.map(|vertex| self.vertices.positions[vertex as usize]);
                (b - a).cross(&(c - a)).dot(&self.normal) < 0.0
            }
            _ => reaches_above,
        };
        self.sides[usize::from(is_above)].push(triangle);
    }

    fn divide(&mut self, triangle: Triangle) {
        let mut outline = Vec::with_capacity(5);
        for [from, to] in edges_of(triangle) {
            outline.push(from);
            if self.height(from) * self.height(to) < 0.0 {
                outline.push(self.crossing([from.min(to), from.max(to)]));
            }
        }
        for (side, sign) in [-1.0, 1.0].into_iter().enumerate() {
            let part = Vec::from_iter(
                outline.iter().copied().filter(|vertex| self.height(*vertex) * sign >= 0.0),
            );
            self.sides[side].extend(part[1..].array_windows().map(|[b, c]| [part[0], *b, *c]));
        }
    }

    fn crossing(&mut self, edge: [u32; 2]) -> u32 {
        let [from, to] = edge.map(|vertex| self.height(vertex));
        *self.crossings.entry(edge).or_insert_with(|| {
            self.heights.push(0.0);
            self.vertices.add_between(edge, from / (from - to))
        })
    }

    fn close_sides(&mut self) {
        for side in &mut self.sides {
            let is_in_plane =
                |edge: &[u32; 2]| edge.iter().all(|vertex| self.heights[*vertex as usize] == 0.0);
            let edges = side.iter().copied().flat_map(edges_of).filter(is_in_plane).collect();
            side.extend(caps::caps(edges, &self.vertices.positions, self.normal));
        }
    }
}
