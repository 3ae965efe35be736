//! Writes an object's models as one binary STL file.

use crate::placed_model::{PlacedModel, similarity};
use madake_files::FileKind;
use madake_world::Axes;
use nalgebra::Point3;

const SIGNATURE: &str = "Exported by Madake.";
const HEADER_BYTES: usize = 80;
pub(crate) const KIND: FileKind = FileKind {
    name: "STL file that Madake has exported",
    matches: |path| FileKind::starts_with(path, SIGNATURE.as_bytes()),
};

/// Writes the models where they now are, in the units and the coordinates of the first one's file.
pub(crate) fn encode(models: &[PlacedModel]) -> Vec<u8> {
    let first = &models[0].place;
    let to_file = similarity(first.space.rotation_from_world(), 1.0 / first.file.scale);
    let space = match first.space.axes {
        Axes::Lps => "SPACE=LPS",
        Axes::Ras => "SPACE=RAS",
        _ => "",
    };
    let mut bytes = format!("{:HEADER_BYTES$}", format!("{SIGNATURE} {space}")).into_bytes();
    bytes.extend([0; 4]);
    let mut count = 0_u32;
    for placed in models {
        let transform = (to_file * placed.to_world()).to_homogeneous();
        for mesh in &placed.model.meshes {
            let place = |position: [f32; 3]| {
                transform.transform_point(&Point3::from(position).cast()).cast::<f32>()
            };
            let points = Vec::from_iter(mesh.vertices.iter().map(|vertex| place(vertex.position)));
            for triangle in mesh.triangles() {
                let [a, b, c] = triangle.map(|index| points[index as usize]);
                // Rounding may have merged two corners, and such a triangle would break a closed surface.
                if a == b || b == c || c == a {
                    continue;
                }
                let normal = (b - a).cross(&(c - a)).try_normalize(0.0).unwrap_or_default();
                for vector in [normal, a.coords, b.coords, c.coords] {
                    bytes.extend(<[f32; 3]>::from(vector).map(f32::to_le_bytes).as_flattened());
                }
                bytes.extend([0; 2]);
                count += 1;
            }
        }
    }
    bytes[HEADER_BYTES..HEADER_BYTES + 4].copy_from_slice(&count.to_le_bytes());
    bytes
}
