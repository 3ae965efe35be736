//! A CT or MR scan as voxels in patient space: sampling it, reducing it, storing it in a bundle, and
//! finding its isosurfaces. All positions are in LPS millimetres.

mod cube_cases;
mod geometry;
mod isosurface;
mod reduction;
mod scan;
mod stored;
mod surface;
#[cfg(test)]
mod tests;

pub use geometry::{Geometry, MAX_SIDE, check_size};
pub use isosurface::isosurface;
pub use reduction::{Downsampler, VoxelBudget};
pub use scan::{Intensity, Scan, allocate_voxels};
pub use stored::{StoredScan, store};
pub use surface::Surface;
