//! Where a scan's voxels are in patient space.

use madake_module::Result;
use nalgebra::{Matrix3, Point3, Vector3};
use std::ops::Range;

/// The most columns, rows or slices of a scan.
pub const MAX_SIDE: usize = 8192;
const MAX_VOXELS: u64 = 1 << 30;
/// The range of the distance between neighbouring voxels, in millimetres.
const SPACINGS: Range<f64> = 1e-4..1e3;
/// No voxel is further from the origin than this, in millimetres.
const MAX_DISTANCE: f64 = 1e6;

/// Parallel slices of one size. Each has its own position, so they may be sheared against each other, as by
/// gantry tilt, and unevenly spaced.
#[derive(Clone, Debug)]
pub struct Geometry {
    size: [usize; 3],
    steps: [Vector3<f64>; 2],
    origins: Vec<Point3<f64>>,
    /// Takes a vector to columns, rows, and millimetres along the normal that points to later slices.
    to_slice: Matrix3<f64>,
    /// Each origin after `to_slice`. Their Z rises.
    projected_origins: Vec<Vector3<f64>>,
}

/// Fails unless a scan may have this many columns, rows and slices.
pub fn check_size(size: [u64; 3]) -> Result<[usize; 3]> {
    let [columns, rows, slices] = size;
    if size.iter().any(|side| *side < 2) {
        return Err(format!(
            "it is a 2D image of {columns} × {rows} × {slices} voxels, and no volume; give the whole series, such as its folder"
        )
        .into());
    }
    if size.iter().any(|side| *side > MAX_SIDE as u64) || columns * rows * slices > MAX_VOXELS {
        return Err(format!(
            "it claims {columns} × {rows} × {slices} voxels, and the limit is 1,024³ in all and {MAX_SIDE} on a side; crop or resample it"
        )
        .into());
    }
    Ok(size.map(|side| side as usize))
}

impl Geometry {
    /// `steps` lead to the next column and to the next row. `origins` are the centres of the slices' first
    /// voxels, in order.
    pub fn new(
        [columns, rows]: [usize; 2],
        steps: [Vector3<f64>; 2],
        origins: Vec<Point3<f64>>,
    ) -> Result<Self> {
        const IMPOSSIBLE: &str = "its voxels have an impossible size or place; export it again";
        let size = check_size([columns, rows, origins.len()].map(|side| side as u64))?;
        let normal = steps[0].cross(&steps[1]).normalize();
        let normal = normal * normal.dot(&(origins[1] - origins[0])).signum();
        let to_slice =
            Matrix3::from_columns(&[steps[0], steps[1], normal]).try_inverse().ok_or(IMPOSSIBLE)?;
        let projected_origins =
            Vec::from_iter(origins.iter().map(|origin| to_slice * origin.coords));
        let gaps = projected_origins.array_windows().map(|[this, next]| next.z - this.z);
        let mut spacings = gaps.chain(steps.map(|step| step.norm()));
        if !spacings.all(|spacing| SPACINGS.contains(&spacing))
            || !origins.iter().all(|origin| origin.coords.norm() < MAX_DISTANCE)
        {
            return Err(IMPOSSIBLE.into());
        }
        Ok(Self { size, steps, origins, to_slice, projected_origins })
    }

    /// Evenly spaced slices. `steps` lead to the next column, row and slice.
    pub fn regular(size: [usize; 3], steps: [Vector3<f64>; 3], first: Point3<f64>) -> Result<Self> {
        let origins = (0..size[2]).map(|slice| first + steps[2] * slice as f64).collect();
        Self::new([size[0], size[1]], [steps[0], steps[1]], origins)
    }

    /// The numbers of columns, rows and slices.
    pub fn size(&self) -> [usize; 3] {
        self.size
    }

    /// The number of voxels in one slice.
    pub fn slice_len(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// The vectors to the next column and to the next row.
    pub fn steps(&self) -> [Vector3<f64>; 2] {
        self.steps
    }

    /// The centre of each slice's first voxel.
    pub fn origins(&self) -> &[Point3<f64>] {
        &self.origins
    }

    /// The distances between consecutive slices, along their normal.
    pub fn gaps(&self) -> impl Iterator<Item = f64> {
        self.projected_origins.array_windows().map(|[this, next]| next.z - this.z)
    }

    /// The mean distances between columns, between rows and between slices.
    pub fn spacing(&self) -> [f64; 3] {
        let gap = self.gaps().sum::<f64>() / (self.size[2] - 1) as f64;
        [self.steps[0].norm(), self.steps[1].norm(), gap]
    }

    /// Whether columns, rows and slices form a right-handed system.
    pub(crate) fn is_right_handed(&self) -> bool {
        self.to_slice.determinant() > 0.0
    }

    /// The position of a point of a slice.
    pub fn position(&self, [column, row]: [f64; 2], slice: usize) -> Point3<f64> {
        self.origins[slice] + self.steps[0] * column + self.steps[1] * row
    }

    /// The corners of the box around the voxels' centres.
    pub fn bounds(&self) -> [Point3<f64>; 2] {
        let [right, bottom] = [0, 1].map(|axis| (self.size[axis] - 1) as f64);
        let mut min = self.origins[0];
        let mut max = min;
        for slice in 0..self.size[2] {
            for corner in [[0.0, 0.0], [right, 0.0], [0.0, bottom], [right, bottom]] {
                min = min.inf(&self.position(corner, slice));
                max = max.sup(&self.position(corner, slice));
            }
        }
        [min, max]
    }

    /// A point's column, row and slice, with fractions. They go on past the scan's edges.
    pub fn coordinates(&self, point: Point3<f64>) -> Vector3<f64> {
        let projected = self.to_slice * point.coords;
        let origins = &self.projected_origins;
        let after = origins.partition_point(|origin| origin.z <= projected.z);
        let before = after.clamp(1, origins.len() - 1) - 1;
        let [this, next] = [origins[before], origins[before + 1]];
        let share = (projected.z - this.z) / (next.z - this.z);
        (projected - this.lerp(&next, share)).xy().push(before as f64 + share)
    }

    /// Like [`coordinates`](Self::coordinates), but none outside the scan, which reaches half a voxel
    /// past the outer voxels' centres.
    pub(crate) fn locate(&self, point: Point3<f64>) -> Option<[f64; 3]> {
        let coordinates = self.coordinates(point);
        let mut inside = [0.0; 3];
        for axis in 0..3 {
            let last = (self.size[axis] - 1) as f64;
            if !(-0.5..=last + 0.5).contains(&coordinates[axis]) {
                return None;
            }
            inside[axis] = coordinates[axis].clamp(0.0, last);
        }
        Some(inside)
    }

    /// The column, row and slice of the voxel that holds a point.
    pub fn voxel_at(&self, point: Point3<f64>) -> Option<[usize; 3]> {
        Some(self.locate(point)?.map(|coordinate| (coordinate + 0.5) as usize))
    }
}
