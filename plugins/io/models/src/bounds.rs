//! Axis-aligned bounding boxes.

use crate::raw_mesh::RawMesh;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) min: [f64; 3],
    pub(crate) max: [f64; 3],
}

impl Bounds {
    pub(crate) const EMPTY: Self = Self { min: [f64::INFINITY; 3], max: [f64::NEG_INFINITY; 3] };

    /// Includes the vertices at `indices`, except those that do not exist or are not finite.
    pub(crate) fn include(&mut self, raw_mesh: &RawMesh, indices: &[u32]) {
        if indices.is_empty() {
            return;
        }
        let mut is_used = vec![false; raw_mesh.positions.len()];
        for index in indices {
            if let Some(flag) = is_used.get_mut(*index as usize) {
                *flag = true;
            }
        }
        for (position, is_used) in raw_mesh.positions.iter().zip(is_used) {
            if is_used && position.iter().all(|x| (*x as f32).is_finite()) {
                for (axis, coordinate) in position.iter().enumerate() {
                    self.min[axis] = self.min[axis].min(*coordinate);
                    self.max[axis] = self.max[axis].max(*coordinate);
                }
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.min[0] > self.max[0]
    }

    /// None if the box is empty.
    pub(crate) fn centre(&self) -> Option<[f64; 3]> {
        let middle = |axis: usize| self.min[axis].midpoint(self.max[axis]);
        (!self.is_empty()).then(|| std::array::from_fn(middle))
    }
}
