//! A surface that was found in a scan, and what is done to it before it becomes a model.

use madake_world::ModelPiece;
use nalgebra::{Point3, Vector3};

/// The steps of one round of Taubin's smoothing. The second undoes the shrinking of the first.
const TAUBIN_STEPS: [f32; 2] = [0.5, -0.53];
const SMOOTHING_ROUNDS: usize = 15;

/// A triangle mesh in LPS millimetres.
#[derive(Default)]
pub struct Surface {
    /// The vertices.
    pub positions: Vec<Point3<f32>>,
    /// Indices into `positions`, anticlockwise as seen from outside.
    pub triangles: Vec<[u32; 3]>,
}

/// The representative of a vertex's set in a union-find forest.
fn root_of(parents: &mut [u32], mut vertex: u32) -> u32 {
    while parents[vertex as usize] != vertex {
        let grandparent = parents[parents[vertex as usize] as usize];
        parents[vertex as usize] = grandparent;
        vertex = grandparent;
    }
    vertex
}

impl Surface {
    /// The area of one of its triangles.
    fn area_of(&self, triangle: [u32; 3]) -> f64 {
        let [a, b, c] = triangle.map(|vertex| self.positions[vertex as usize]);
        f64::from((b - a).cross(&(c - a)).norm()) / 2.0
    }

    /// The connected piece with the largest area.
    pub fn largest_piece(&self) -> Self {
        let mut parents = Vec::from_iter(0..self.positions.len() as u32);
        for triangle in &self.triangles {
            let roots = triangle.map(|vertex| root_of(&mut parents, vertex));
            for root in roots {
                parents[root as usize] = roots[0].min(roots[1]).min(roots[2]);
            }
        }
        let mut areas = vec![0.0; parents.len()];
        for triangle in &self.triangles {
            areas[root_of(&mut parents, triangle[0]) as usize] += self.area_of(*triangle);
        }
        let largest = (0..areas.len()).max_by(|a, b| areas[*a].total_cmp(&areas[*b]));

        let mut piece = Self::default();
        let mut new_indices = vec![None; parents.len()];
        for (vertex, position) in self.positions.iter().enumerate() {
            if Some(root_of(&mut parents, vertex as u32) as usize) == largest {
                new_indices[vertex] = Some(piece.positions.len() as u32);
                piece.positions.push(*position);
            }
        }
        for triangle in &self.triangles {
            if let [Some(a), Some(b), Some(c)] = triangle.map(|vertex| new_indices[vertex as usize])
            {
                piece.triangles.push([a, b, c]);
            }
        }
        piece
    }

    /// Evens out the steps of a closed surface that was found in a label map.
    pub fn smooth(&mut self) {
        for step in TAUBIN_STEPS.repeat(SMOOTHING_ROUNDS) {
            let mut pulls = vec![(Vector3::zeros(), 0.0); self.positions.len()];
            for [a, b, c] in self.triangles.iter().map(|triangle| triangle.map(|v| v as usize)) {
                for [from, to] in [[a, b], [b, c], [c, a]] {
                    pulls[from].0 += self.positions[to] - self.positions[from];
                    pulls[from].1 += 1.0;
                }
            }
            for (position, (sum, neighbours)) in self.positions.iter_mut().zip(pulls) {
                *position += sum * (step / neighbours);
            }
        }
    }

    /// The surface as a PLY file that says it is in patient space.
    pub fn to_model(&self) -> ModelPiece {
        let mut file = format!(
            "ply\nformat binary_little_endian 1.0\ncomment SPACE=LPS\nelement vertex {}\n\
             property float x\nproperty float y\nproperty float z\n\
             element face {}\nproperty list uchar uint vertex_indices\nend_header\n",
            self.positions.len(),
            self.triangles.len()
        )
        .into_bytes();
        let mut min = Point3::from([f32::MAX; 3]);
        let mut max = Point3::from([f32::MIN; 3]);
        for position in &self.positions {
            min = min.inf(position);
            max = max.sup(position);
            file.extend(<[f32; 3]>::from(*position).map(f32::to_le_bytes).as_flattened());
        }
        for triangle in &self.triangles {
            file.push(3);
            file.extend(triangle.map(u32::to_le_bytes).as_flattened());
        }
        ModelPiece { file: file.into(), centre: nalgebra::center(&min.cast(), &max.cast()).into() }
    }
}
