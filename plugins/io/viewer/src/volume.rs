//! A scan's voxels as the viewer holds them, and how they are loaded.

use madake_kit::check_room;
use madake_module::Result;
use madake_voxels::{Downsampler, Scan, StoredScan, VoxelBudget};
use madake_world::scene::ModelFile;
use nalgebra::Point3;

/// The longest side of a 3D texture on nearly every device.
const MAX_TEXTURE_SIDE: usize = 2048;
/// A scan is never reduced below this many voxels for lack of memory.
const MIN_VOXELS: usize = 1 << 21;
/// A voxel takes two bytes here, and two in a texture.
const BYTES_PER_VOXEL: usize = 4;

pub(crate) struct Volume {
    pub(crate) scan: Scan,
    /// The corners of the box around the voxels, in LPS millimetres.
    pub(crate) bounds: [Point3<f64>; 2],
    /// Whether its file has more voxels than this.
    pub(crate) is_reduced: bool,
    /// The most voxels that its texture may have.
    pub(crate) max_voxels: usize,
}

impl Volume {
    /// Reads as much detail as fits `max_voxels` and the free memory.
    pub(crate) async fn load(file: &ModelFile, mut max_voxels: usize) -> Result<Self> {
        let stored = StoredScan::open(&file.files, &file.path)?;
        let count: usize = stored.geometry.size().iter().product();
        while max_voxels > MIN_VOXELS
            && check_room(max_voxels.min(count).saturating_mul(BYTES_PER_VOXEL)).is_err()
        {
            max_voxels = max_voxels.min(count) / 2;
        }
        let budget = VoxelBudget { voxels: max_voxels, side: MAX_TEXTURE_SIDE };
        let mut reducer = Downsampler::new(&stored.geometry, stored.intensity, budget)?;
        for slab in 0..stored.slabs() {
            for slice in stored.read_slab(slab)?.chunks(stored.geometry.slice_len()) {
                reducer.take(slice);
            }
            // A page has one thread, on which the session must go on meanwhile.
            #[cfg(target_family = "wasm")]
            gloo_timers::future::TimeoutFuture::new(0).await;
        }
        let is_reduced = reducer.is_lossy();
        let scan = reducer.finish();
        Ok(Self { bounds: scan.geometry.bounds(), scan, is_reduced, max_voxels })
    }

    pub(crate) fn centre(&self) -> Point3<f64> {
        nalgebra::center(&self.bounds[0], &self.bounds[1])
    }

    /// The distance between the samples of a ray, in millimetres.
    pub(crate) fn ray_step(&self) -> f64 {
        /// No ray has more samples than this.
        const MAX_SAMPLES: f64 = 1500.0;
        let finest = self.scan.geometry.spacing().into_iter().fold(f64::MAX, f64::min);
        finest.max((self.bounds[1] - self.bounds[0]).norm() / MAX_SAMPLES)
    }
}
