//! Tessellates `Box`, `Sphere`, `Cylinder` and `Cone`, with VRML's standard texture coordinates.

use super::graph::NodeInstance;
use crate::raw_mesh::{RawMesh, from_bottom_left};
use madake_module::Result;
use std::f64::consts::{PI, TAU};

/// The number of segments around the Y axis. A multiple of four makes the bounding box exact.
const SEGMENTS: usize = 32;
const PARALLELS: usize = SEGMENTS / 2;

pub(super) enum Primitive {
    Box([f64; 3]),
    Sphere(f64),
    /// A cylinder or a cone. `radii` are at the bottom and the top, and `parts` says whether the
    /// bottom, the side and the top are present.
    Frustum {
        radii: [f64; 2],
        height: f64,
        parts: [bool; 3],
    },
}

impl Primitive {
    pub(super) fn of(node: &NodeInstance) -> Result<Option<Self>> {
        let frustum = |radii| {
            let parts = ["bottom", "side", "top"].map(|part| node.flag(part));
            node.number("height", 2.0).map(|height| Self::Frustum { radii, height, parts })
        };
        Ok(Some(match node.kind() {
            "Box" => Self::Box(node.vector("size", [2.0; 3])?),
            "Sphere" => Self::Sphere(node.number("radius", 1.0)?),
            "Cylinder" => frustum([node.number("radius", 1.0)?; 2])?,
            "Cone" => frustum([node.number("bottomRadius", 1.0)?, 0.0])?,
            _ => return Ok(None),
        }))
    }

    pub(super) fn max_triangles(&self) -> usize {
        match self {
            Self::Box(_) => 12,
            Self::Sphere(_) => 2 * SEGMENTS * PARALLELS,
            Self::Frustum { .. } => 4 * SEGMENTS,
        }
    }

    pub(super) fn to_raw_mesh(&self) -> RawMesh {
        let mut raw_mesh = RawMesh::default();
        raw_mesh.material.is_single_sided = true;
        match *self {
            Self::Box(size) => {
                let [x, y, z] = size.map(|edge| edge / 2.0);
                for side in [1.0, -1.0] {
                    let mut face = |at: &dyn Fn(f64, f64) -> [f64; 3]| {
                        add_grid(&mut raw_mesh, [1, 1], |u, v| {
                            (at(2.0 * u - 1.0, 2.0 * v - 1.0), [u, v])
                        });
                    };
                    face(&|u, v| [side * u * x, v * y, side * z]);
                    face(&|u, v| [side * x, v * y, -side * u * z]);
                    face(&|u, v| [u * x, side * y, -side * v * z]);
                }
            }
            Self::Sphere(radius) => add_grid(&mut raw_mesh, [SEGMENTS, PARALLELS], |u, v| {
                // Mirror `v`, because sin(π) is not exactly 0 and the pole's vertices must
                // coincide.
                let from_axis = (v.min(1.0 - v) * PI).sin();
                (around(u, radius * from_axis, -radius * (v * PI).cos()), [u, v])
            }),
            Self::Frustum { radii: [below, above], height, parts: [bottom, side, top] } => {
                let cap = |u, out: f64, radius: f64, side: f64| {
                    let [x, _, z] = around(u, out / 2.0, 0.0);
                    (around(u, out * radius, side * height / 2.0), [0.5 + x, 0.5 - side * z])
                };
                if bottom {
                    add_grid(&mut raw_mesh, [SEGMENTS, 1], |u, v| cap(u, v, below, -1.0));
                }
                if side {
                    add_grid(&mut raw_mesh, [SEGMENTS, 1], |u, v| {
                        (around(u, below * (1.0 - v) + above * v, height * (v - 0.5)), [u, v])
                    });
                }
                if top {
                    add_grid(&mut raw_mesh, [SEGMENTS, 1], |u, v| cap(u, 1.0 - v, above, 1.0));
                }
            }
        }
        raw_mesh
    }
}

/// The point on a circle around the Y axis at the fraction `turn` of a revolution from -Z,
/// anticlockwise as seen from above.
fn around(turn: f64, radius: f64, height: f64) -> [f64; 3] {
    let (sin, cos) = (turn.fract() * TAU).sin_cos();
    [-radius * sin, height, -radius * cos]
}

/// Adds a grid of quads, without degenerate triangles. `at` maps two parameters from 0 to 1, which
/// run rightwards and upwards as seen from outside, to a position and texture coordinates.
fn add_grid(
    raw_mesh: &mut RawMesh,
    [columns, rows]: [usize; 2],
    at: impl Fn(f64, f64) -> ([f64; 3], [f64; 2]),
) {
    let first = raw_mesh.positions.len();
    let stride = columns + 1;
    for (row, column) in (0..=rows).flat_map(|row| (0..=columns).map(move |column| (row, column))) {
        let (position, uv) = at(column as f64 / columns as f64, row as f64 / rows as f64);
        raw_mesh.positions.push(position);
        raw_mesh.uvs.push(from_bottom_left(uv));
        if row > 0 && column > 0 {
            let here = first + row * stride + column;
            let below = here - stride;
            for triangle in [[below - 1, below, here], [below - 1, here, here - 1]] {
                let [a, b, c] = triangle.map(|index| raw_mesh.positions[index]);
                if a != b && b != c && c != a {
                    raw_mesh.triangles.push(triangle.map(|index| index as u32));
                }
            }
        }
    }
}
