//! Makes a smaller scan of a large one, slice by slice, by averaging blocks of voxels.

use crate::{Geometry, Intensity, Scan, allocate_voxels};
use madake_module::Result;
use nalgebra::Vector3;

/// How large a scan may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VoxelBudget {
    /// The most voxels in all.
    pub voxels: usize,
    /// The most columns, rows or slices.
    pub side: usize,
}

impl VoxelBudget {
    /// How many columns, rows and slices must become one. The finest axis is reduced first.
    fn factors(self, geometry: &Geometry) -> [usize; 3] {
        let size = geometry.size();
        let spacing = geometry.spacing();
        let mut factors = size.map(|side| side.div_ceil(self.side.max(4)));
        while (0..3).map(|axis| size[axis] / factors[axis]).product::<usize>() > self.voxels {
            let reduced_spacing = |axis: &usize| spacing[*axis] * factors[*axis] as f64;
            let reducible = (0..3).filter(|axis| size[*axis] / (factors[*axis] + 1) >= 2);
            match reducible.min_by(|a, b| reduced_spacing(a).total_cmp(&reduced_spacing(b))) {
                Some(axis) => factors[axis] += 1,
                None => break,
            }
        }
        factors
    }
}

/// Takes a scan's slices in order, and keeps no more of them than fits a budget.
pub struct Downsampler {
    reduced: Scan,
    factors: [usize; 3],
    source_columns: usize,
    slices_taken: usize,
    /// The sums so far for the reduced slice that is being made.
    sums: Vec<i64>,
}

impl Downsampler {
    /// Prepares for the slices of a scan.
    pub fn new(source: &Geometry, intensity: Intensity, budget: VoxelBudget) -> Result<Self> {
        let factors = budget.factors(source);
        let size = [0, 1, 2].map(|axis| source.size()[axis] / factors[axis]);
        let block_centre = [0, 1].map(|axis| (factors[axis] - 1) as f64 / 2.0);
        let origin = |slice: usize| {
            let merged = slice * factors[2]..(slice + 1) * factors[2];
            let sum: Vector3<f64> =
                merged.map(|slice| source.position(block_centre, slice).coords).sum();
            (sum / factors[2] as f64).into()
        };
        let steps = [0, 1].map(|axis| source.steps()[axis] * factors[axis] as f64);
        let geometry =
            Geometry::new([size[0], size[1]], steps, (0..size[2]).map(origin).collect())?;
        Ok(Self {
            sums: vec![0; geometry.slice_len()],
            reduced: Scan { geometry, intensity, voxels: allocate_voxels(size)? },
            factors,
            source_columns: source.size()[0],
            slices_taken: 0,
        })
    }

    /// Reduces a scan that is in memory.
    pub fn reduce(scan: &Scan, budget: VoxelBudget) -> Result<Scan> {
        let mut reducer = Self::new(&scan.geometry, scan.intensity, budget)?;
        for slice in scan.voxels.chunks(scan.geometry.slice_len()) {
            reducer.take(slice);
        }
        Ok(reducer.finish())
    }

    /// Whether the result has fewer voxels than the source.
    pub fn is_lossy(&self) -> bool {
        self.factors != [1; 3]
    }

    /// Takes the source's next slice.
    pub fn take(&mut self, slice: &[i16]) {
        let is_lossy = self.is_lossy();
        let [across, down, deep] = self.factors;
        let mut targets = self.reduced.voxels.chunks_mut(self.sums.len());
        let Some(target) = targets.nth(self.slices_taken / deep) else { return };
        self.slices_taken += 1;
        if !is_lossy {
            return target.copy_from_slice(slice);
        }
        let rows_of_sums = self.sums.chunks_mut(self.reduced.geometry.size()[0]);
        for (sums, rows) in rows_of_sums.zip(slice.chunks(self.source_columns * down)) {
            for row in rows.chunks(self.source_columns) {
                for (sum, block) in sums.iter_mut().zip(row.chunks(across)) {
                    *sum += block.iter().copied().map(i64::from).sum::<i64>();
                }
            }
        }
        if self.slices_taken.is_multiple_of(deep) {
            for (voxel, sum) in target.iter_mut().zip(&mut self.sums) {
                *voxel = (std::mem::take(sum) / (across * down * deep) as i64) as i16;
            }
        }
    }

    /// The reduced scan, once all the slices have been taken.
    pub fn finish(self) -> Scan {
        self.reduced
    }
}
