//! Makes a scan of slices that come one at a time, each with its own rescale.

use crate::samples::{Rescale, SampleFormat};
use madake_module::Result;
use madake_voxels::{Geometry, Intensity, Scan, allocate_voxels};
use madake_world::scans::Modality;

/// An image of no stated modality is a CT if it has values below this, as air has in Hounsfield units.
const AIR_THRESHOLD: f64 = -500.0;
/// The share of the voxels that are no brighter than the top of a scan's range.
const BRIGHT_QUANTILE: f64 = 0.995;
/// About this many voxels are looked at to find that quantile.
const QUANTILE_SAMPLES: usize = 100_000;

#[derive(Clone, Copy)]
struct SliceValues {
    rescale: Rescale,
    range: [f64; 2],
}

pub(crate) struct ScanBuilder {
    geometry: Geometry,
    voxels: Vec<i16>,
    slices: Vec<SliceValues>,
}

impl ScanBuilder {
    pub(crate) fn new(geometry: Geometry) -> Result<Self> {
        let unread = SliceValues { rescale: Rescale::NONE, range: [0.0; 2] };
        let slices = vec![unread; geometry.size()[2]];
        Ok(Self { voxels: allocate_voxels(geometry.size())?, slices, geometry })
    }

    /// `bytes` has a sample for each voxel of the slice, and `rescale` takes those to values.
    pub(crate) fn set_slice(
        &mut self,
        slice: usize,
        bytes: &[u8],
        format: SampleFormat,
        rescale: Rescale,
    ) {
        let len = self.geometry.slice_len();
        let voxels = &mut self.voxels[slice * len..][..len];
        let rescale = format.decode(bytes, voxels).then(rescale);
        let (mut min, mut max) = (i16::MAX, i16::MIN);
        for &voxel in &*voxels {
            min = min.min(voxel);
            max = max.max(voxel);
        }
        let [one, other] = [min, max].map(|stored| rescale.value(stored.into()));
        self.slices[slice] = SliceValues { rescale, range: [one.min(other), one.max(other)] };
    }

    /// Gives all the slices one rescale.
    pub(crate) fn finish(mut self, modality: Option<Modality>) -> Result<Scan> {
        let mut extremes = self.slices.iter().flat_map(|slice| slice.range);
        let lowest = extremes.clone().fold(f64::MAX, f64::min);
        let highest = extremes.clone().fold(f64::MIN, f64::max);
        if !extremes.all(|value| (2.0 * value as f32).is_finite()) {
            return Err("its values are too large, or no numbers; export it again".into());
        }
        let is_whole = self.slices.iter().all(|slice| slice.rescale.keeps_whole_numbers());
        let common = Rescale::spanning([lowest, highest], is_whole);
        for (voxels, slice) in self.voxels.chunks_mut(self.geometry.slice_len()).zip(&self.slices) {
            convert(voxels, slice.rescale, common);
        }
        let bright = common.value(bright_quantile(&self.voxels).into());
        let top = [bright, highest].into_iter().find(|top| *top > lowest);
        let intensity = Intensity {
            modality: modality.unwrap_or(if lowest < AIR_THRESHOLD {
                Modality::Ct
            } else {
                Modality::Mr
            }),
            slope: common.slope,
            intercept: common.intercept,
            range: [lowest, top.unwrap_or(lowest + lowest.abs().max(1.0))],
        };
        Ok(Scan { geometry: self.geometry, intensity, voxels: self.voxels })
    }
}

fn convert(voxels: &mut [i16], from: Rescale, to: Rescale) {
    if from == to {
        return;
    }
    let shift = (from.intercept - to.intercept) / to.slope;
    if from.slope == to.slope && shift.fract() == 0.0 {
        // Every sum is in range, so the shift's low 16 bits are all that count.
        let shift = shift as i64 as i16;
        for voxel in voxels {
            *voxel = voxel.wrapping_add(shift);
        }
    } else {
        for voxel in voxels {
            *voxel = to.stored(from.value((*voxel).into()));
        }
    }
}

fn bright_quantile(voxels: &[i16]) -> i16 {
    // An odd stride does not keep to a few columns.
    let stride = (voxels.len() / QUANTILE_SAMPLES) | 1;
    let mut samples = Vec::from_iter(voxels.iter().copied().step_by(stride));
    let rank = (samples.len() as f64 * BRIGHT_QUANTILE) as usize;
    *samples.select_nth_unstable(rank).1
}
