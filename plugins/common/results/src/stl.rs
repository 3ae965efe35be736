//! Writes binary STL files.

use crate::placed_model::{PlacedModel, similarity};
use madake_files::{FileKind, write_private_file};
use madake_module::{Error, Result};
use madake_world::Axes;
use nalgebra::Point3;
use std::path::Path;

const SIGNATURE: &str = "Exported by Madake.";
const HEADER_BYTES: usize = 80;
const TRIANGLE_BYTES: usize = 50;
pub(crate) const KIND: FileKind = FileKind {
    name: "STL file that Madake has exported",
    matches: |path| FileKind::starts_with(path, SIGNATURE.as_bytes()),
};

/// Writes the models where they now are, in the units and the coordinates of the first one's file.
pub(crate) fn encode(models: &[PlacedModel]) -> Vec<u8> {
    let first = &models[0].place;
    let to_file = similarity(first.space.rotation_from_world(), 1.0 / first.unit());
    let mut file = StlFile::new(first.space.axes);
    for placed in models {
        let transform = (to_file * placed.to_world()).to_homogeneous();
        for mesh in &placed.model.meshes {
            let place = |position: [f32; 3]| {
                transform.transform_point(&Point3::from(position).cast()).cast::<f32>()
            };
            let points = Vec::from_iter(mesh.vertices.iter().map(|vertex| place(vertex.position)));
            file.add(&points, mesh.triangles());
        }
    }
    file.finish()
}

/// Writes a mesh in LPS millimetres, by the rules for exports. It blocks.
pub fn write_patient_stl(
    path: &Path,
    points: &[Point3<f32>],
    triangles: &[[u32; 3]],
) -> Result<()> {
    KIND.check(path).map_err(Error::new)?;
    let mut file = StlFile::new(Axes::Lps);
    file.add(points, triangles);
    write_private_file(path, &file.finish()).map_err(Error::new)
}

struct StlFile {
    bytes: Vec<u8>,
    count: u32,
}

impl StlFile {
    fn new(axes: Axes) -> Self {
        let space = match axes {
            Axes::Lps => "SPACE=LPS",
            Axes::Ras => "SPACE=RAS",
            _ => "",
        };
        let mut bytes = format!("{:HEADER_BYTES$}", format!("{SIGNATURE} {space}")).into_bytes();
        bytes.extend([0; 4]);
        Self { bytes, count: 0 }
    }

    fn add(&mut self, points: &[Point3<f32>], triangles: &[[u32; 3]]) {
        self.bytes.reserve(triangles.len() * TRIANGLE_BYTES);
        for triangle in triangles {
            let [a, b, c] = triangle.map(|index| points[index as usize]);
            // Rounding may have merged two corners, and such a triangle would break a closed surface.
            if a == b || b == c || c == a {
                continue;
            }
            let normal = (b - a).cross(&(c - a)).try_normalize(0.0).unwrap_or_default();
            for vector in [normal, a.coords, b.coords, c.coords] {
                self.bytes.extend(<[f32; 3]>::from(vector).map(f32::to_le_bytes).as_flattened());
            }
            self.bytes.extend([0; 2]);
            self.count += 1;
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.bytes[HEADER_BYTES..HEADER_BYTES + 4].copy_from_slice(&self.count.to_le_bytes());
        self.bytes
    }
}
