//! A scan in memory, and its value at a point.

use crate::Geometry;
use madake_kit::check_room;
use madake_module::Result;
use madake_world::scans::Modality;
use nalgebra::Point3;
use serde::{Deserialize, Serialize};

/// What a scan's voxels mean.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intensity {
    /// A CT's values are Hounsfield units. An MR's have no unit.
    pub modality: Modality,
    /// The step in value from one stored number to the next, which is positive.
    pub slope: f64,
    /// The value that a stored 0 stands for.
    pub intercept: f64,
    /// The lowest value, and a value that few voxels exceed. An MR's presets are relative to these.
    pub range: [f64; 2],
}

impl Intensity {
    /// The value that a stored number stands for.
    pub fn value(&self, stored: f64) -> f64 {
        stored * self.slope + self.intercept
    }
}

/// A scan, with 16 bits for each voxel.
pub struct Scan {
    /// Where the voxels are.
    pub geometry: Geometry,
    /// What they mean.
    pub intensity: Intensity,
    /// One number for each voxel of `geometry`: along each row, then row by row, then slice by slice.
    pub voxels: Vec<i16>,
}

/// A zero for each voxel, if memory can hold them.
pub fn allocate_voxels(size: [usize; 3]) -> Result<Vec<i16>> {
    let count = size.iter().product();
    check_room(count * size_of::<i16>())?;
    Ok(vec![0; count])
}

impl Scan {
    /// The voxels of one slice.
    pub fn slice(&self, slice: usize) -> &[i16] {
        let len = self.geometry.slice_len();
        &self.voxels[slice * len..][..len]
    }

    fn voxel(&self, [column, row, slice]: [usize; 3]) -> f64 {
        let [columns, rows, _] = self.geometry.size();
        self.voxels[(slice * rows + row) * columns + column].into()
    }

    /// The value of the voxel that holds a point. None outside the scan.
    pub fn value_at(&self, point: Point3<f64>) -> Option<f64> {
        Some(self.intensity.value(self.voxel(self.geometry.voxel_at(point)?)))
    }

    /// The trilinear interpolation of the voxels around a point. None outside the scan.
    pub fn interpolate(&self, point: Point3<f64>) -> Option<f64> {
        let coordinates = self.geometry.locate(point)?;
        let size = self.geometry.size();
        let first = [0, 1, 2].map(|axis| (coordinates[axis] as usize).min(size[axis] - 2));
        let mix = |axis: usize, from: f64, to: f64| {
            from + (to - from) * (coordinates[axis] - first[axis] as f64)
        };
        let [column, row, slice] = first;
        let in_row = |row, slice| {
            mix(0, self.voxel([column, row, slice]), self.voxel([column + 1, row, slice]))
        };
        let in_slice = |slice| mix(1, in_row(row, slice), in_row(row + 1, slice));
        Some(self.intensity.value(mix(2, in_slice(slice), in_slice(slice + 1))))
    }
}
