//! Writes model files in patient coordinates, as 3D Slicer saves them.

use super::User;

/// The corners of a tetrahedron that stands in for a jaw, in LPS millimetres. It has no symmetry,
/// so any wrong rotation or reflection shows.
pub(crate) const JAW: [[f64; 3]; 4] =
    [[-20.0, -150.0, 300.0], [60.0, -110.0, 305.0], [0.0, -90.0, 290.0], [5.0, -120.0, 340.0]];
const FACES: [[usize; 3]; 4] = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]];

/// Converts a point from LPS to RAS, or from RAS to LPS.
pub(crate) fn flipped([x, y, z]: [f64; 3]) -> [f64; 3] {
    [-x, -y, z]
}

/// Converts a point from LPS millimetres to world metres, by the rule in `docs/models.md`.
pub(crate) fn in_world([left, posterior, superior]: [f64; 3]) -> [f64; 3] {
    [left, superior, -posterior].map(|millimetres| millimetres / 1e3)
}

impl User {
    /// Writes [`JAW`] as OBJ, PLY or binary STL, by the extension of `name`. `space` is `LPS`,
    /// `RAS`, or empty for LPS coordinates with no `SPACE=` tag.
    pub(crate) fn write_jaw(&self, name: &str, space: &str) {
        let corners = if space == "RAS" { JAW.map(flipped) } else { JAW };
        let mark = if space.is_empty() {
            "scan".into()
        } else {
            format!("3D Slicer output. SPACE={space}")
        };
        let vertices =
            |prefix: &str| corners.map(|[x, y, z]| format!("{prefix}{x} {y} {z}\n")).concat();
        let faces = |prefix: &str, first: usize| {
            FACES
                .map(|[a, b, c]| format!("{prefix} {} {} {}\n", a + first, b + first, c + first))
                .concat()
        };
        let bytes = match name.rsplit('.').next().unwrap() {
            "obj" => format!("# {mark}\n{}{}", vertices("v "), faces("f", 1)).into_bytes(),
            "ply" => format!(
                "ply\nformat ascii 1.0\ncomment VTK generated PLY File\ncomment {mark}\nelement vertex 4\n\
                 property float x\nproperty float y\nproperty float z\nelement face 4\n\
                 property list uchar int vertex_indices\nend_header\n{}{}",
                vertices(""),
                faces("3", 0)
            )
            .into_bytes(),
            _ => {
                let mut bytes = [format!("{mark:80}").as_bytes(), &4_u32.to_le_bytes()].concat();
                for face in FACES {
                    bytes.extend([0; 12]);
                    for coordinate in face.map(|corner| corners[corner]).as_flattened() {
                        bytes.extend((*coordinate as f32).to_le_bytes());
                    }
                    bytes.extend([0; 2]);
                }
                bytes
            }
        };
        self.write(name, bytes);
    }
}
