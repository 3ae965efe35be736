//! Generated STL files.

use super::User;

impl User {
    /// Writes a text STL of a tetrahedron that spans `size` from `corner`.
    pub(crate) fn write_model(&self, name: &str, corner: [f64; 3], size: f64) {
        let vertex = |nth: usize| {
            let [x, y, z] =
                [1, 2, 3].map(|axis| corner[axis - 1] + if axis == nth { size } else { 0.0 });
            format!("vertex {x} {y} {z}\n")
        };
        let facet = |corners: [usize; 3]| {
            format!(
                "facet normal 0 0 0\nouter loop\n{}endloop\nendfacet\n",
                corners.map(vertex).concat()
            )
        };
        let facets = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]].map(facet).concat();
        self.write(name, format!("solid {name}\n{facets}endsolid\n"));
    }

    /// Writes a binary STL of a rippled sheet, with twice `side` squared triangles.
    pub(crate) fn write_large_model(&self, name: &str, side: u16) {
        let mut bytes = [&[0; 80][..], &(2 * u32::from(side).pow(2)).to_le_bytes()].concat();
        for (row, column) in (0..side).flat_map(|row| (0..side).map(move |column| (row, column))) {
            let [a, b, c, d] = [[0, 0], [1, 0], [1, 1], [0, 1]].map(|[i, j]| {
                let [x, y] =
                    [column + i, row + j].map(|step| 100.0 * f32::from(step) / f32::from(side));
                [x, y, x.sin() * y.sin()]
            });
            for facet in [[[0.0; 3], a, b, c], [[0.0; 3], a, c, d]] {
                for number in facet.as_flattened() {
                    bytes.extend_from_slice(&number.to_le_bytes());
                }
                bytes.extend([0, 0]);
            }
        }
        self.write(name, bytes);
    }
}
