//! Finds the outer surface of VTK's three-dimensional cells.

use crate::errors::damaged;
use foldhash::fast::RandomState;
use madake_module::Result;
use std::collections::HashMap;

type Faces = &'static [&'static [usize]];

/// The faces of a solid of this cell type, each anticlockwise from outside. A curved solid gets
/// flat faces between its corners.
pub(super) fn faces_of(cell_type: u8) -> Option<Faces> {
    const TETRAHEDRON: Faces = &[&[0, 1, 3], &[1, 2, 3], &[2, 0, 3], &[0, 2, 1]];
    const VOXEL: Faces =
        &[&[0, 4, 6, 2], &[1, 3, 7, 5], &[0, 1, 5, 4], &[2, 6, 7, 3], &[0, 2, 3, 1], &[4, 5, 7, 6]];
    const HEXAHEDRON: Faces =
        &[&[0, 4, 7, 3], &[1, 2, 6, 5], &[0, 1, 5, 4], &[3, 7, 6, 2], &[0, 3, 2, 1], &[4, 5, 6, 7]];
    const WEDGE: Faces = &[&[0, 1, 2], &[3, 5, 4], &[0, 3, 4, 1], &[1, 4, 5, 2], &[2, 5, 3, 0]];
    const PYRAMID: Faces = &[&[0, 3, 2, 1], &[0, 1, 4], &[1, 2, 4], &[2, 3, 4], &[3, 0, 4]];
    Some(match cell_type {
        10 | 24 | 71 => TETRAHEDRON,
        11 => VOXEL,
        12 | 25 | 29 | 72 => HEXAHEDRON,
        13 | 26 | 73 => WEDGE,
        14 | 27 => PYRAMID,
        _ => return None,
    })
}

/// Collects the faces that belong to only one solid.
#[derive(Default)]
pub(super) struct BoundaryFaces {
    /// Each face's cell and corners, keyed by its sorted corners.
    unshared: HashMap<Vec<u32>, (usize, Vec<u32>), RandomState>,
}

impl BoundaryFaces {
    pub(super) fn add(&mut self, cell: usize, corners: &[u32], faces: Faces) -> Result<()> {
        for face in faces {
            let face: Option<Vec<u32>> =
                face.iter().map(|nth| corners.get(*nth).copied()).collect();
            let face = face.ok_or_else(|| damaged("a cell has too few points for its type"))?;
            let mut key = face.clone();
            key.sort_unstable();
            if self.unshared.remove(&key).is_none() {
                self.unshared.insert(key, (cell, face));
            }
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.unshared.len()
    }

    /// The faces with their cells, in an order that is the same for every participant.
    pub(super) fn finish(self) -> Vec<(usize, Vec<u32>)> {
        let mut faces = Vec::from_iter(self.unshared.into_values());
        faces.sort_unstable();
        faces
    }
}
