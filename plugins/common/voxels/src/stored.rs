//! A scan as files in a bundle: a header with nothing but numbers, and slabs of slices beside it.
//! `docs/formats.md` specifies them.

use crate::{Geometry, Intensity, Scan, allocate_voxels};
use madake_kit::check_room;
use madake_module::{Error, Result};
use madake_world::bundles::Files;
use madake_world::scans::{SCAN_HEADER, StoredFile};
use nalgebra::Point3;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const SLICES_PER_SLAB: usize = 16;
/// The most slices that a scan may have take two thirds of this.
const MAX_HEADER_BYTES: usize = 1 << 20;
const DAMAGED: &str = "the scan's voxels are damaged; add the scan again";

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    columns: u32,
    rows: u32,
    steps: [[f64; 3]; 2],
    origins: Vec<[f64; 3]>,
    #[serde(flatten)]
    intensity: Intensity,
}

/// The files of a scan. The first is its header, [`SCAN_HEADER`].
pub fn store(scan: &Scan) -> Result<Vec<StoredFile>> {
    check_room(size_of_val(scan.voxels.as_slice()))?;
    let geometry = &scan.geometry;
    let header = Header {
        version: VERSION,
        columns: geometry.size()[0] as u32,
        rows: geometry.size()[1] as u32,
        steps: geometry.steps().map(Into::into),
        origins: geometry.origins().iter().map(|origin| (*origin).into()).collect(),
        intensity: scan.intensity,
    };
    let header = serde_json::to_vec(&header).map_err(Error::new)?;
    let mut files = vec![StoredFile { path: SCAN_HEADER.into(), contents: header.into() }];
    for (slab, voxels) in scan.voxels.chunks(SLICES_PER_SLAB * geometry.slice_len()).enumerate() {
        let path = slab_path(SCAN_HEADER, slab).into();
        files.push(StoredFile { path, contents: encode(voxels).into() });
    }
    Ok(files)
}

fn slab_path(header_path: &str, slab: usize) -> String {
    format!("{header_path}.{slab}")
}

/// Neighbouring voxels are alike, so the high bytes of their zigzag-coded differences compress well.
fn encode(voxels: &[i16]) -> Vec<u8> {
    let mut planes = vec![0; 2 * voxels.len()];
    let (low_bytes, high_bytes) = planes.split_at_mut(voxels.len());
    let mut previous = 0;
    for ((voxel, low), high) in voxels.iter().zip(low_bytes).zip(high_bytes) {
        let difference = voxel.wrapping_sub(std::mem::replace(&mut previous, *voxel));
        [*low, *high] = (difference << 1 ^ difference >> 15).to_le_bytes();
    }
    let mut encoded = lz4_flex::block::compress(&planes);
    encoded.shrink_to_fit();
    encoded
}

fn decode(encoded: &[u8], voxels: &mut [i16]) -> Result<()> {
    check_room(size_of_val(voxels))?;
    let mut planes = vec![0; 2 * voxels.len()];
    if lz4_flex::block::decompress_into(encoded, &mut planes).ok() != Some(planes.len()) {
        return Err(DAMAGED.into());
    }
    let (low_bytes, high_bytes) = planes.split_at(voxels.len());
    let mut previous = 0_i16;
    for ((voxel, low), high) in voxels.iter_mut().zip(low_bytes).zip(high_bytes) {
        let zigzag = u16::from_le_bytes([*low, *high]);
        previous = previous.wrapping_add((zigzag >> 1 ^ (zigzag & 1).wrapping_neg()) as i16);
        *voxel = previous;
    }
    Ok(())
}

/// A scan in a bundle, of which only the header has been read.
pub struct StoredScan {
    /// Where the voxels are.
    pub geometry: Geometry,
    /// What they mean.
    pub intensity: Intensity,
    files: Files,
    path: String,
}

impl StoredScan {
    /// Reads the header at `path`.
    pub fn open(files: &Files, path: &str) -> Result<Self> {
        let header = files.read(path)?;
        if header.len() > MAX_HEADER_BYTES {
            return Err(DAMAGED.into());
        }
        let Versioned { version } = serde_json::from_slice(&header).or(Err(DAMAGED))?;
        if version > VERSION {
            return Err(format!(
                "its format is {version}, and this Madake reads {VERSION}; upgrade to see it"
            )
            .into());
        }
        let Header { columns, rows, steps, origins, intensity, .. } =
            serde_json::from_slice(&header).or(Err(DAMAGED))?;
        let [lowest, bright] = intensity.range;
        let is_sound = |value: f64| (value as f32).is_finite();
        if intensity.slope <= 0.0
            || lowest >= bright
            || ![intensity.value(-32768.0), intensity.value(32767.0), lowest, bright]
                .into_iter()
                .all(is_sound)
        {
            return Err(DAMAGED.into());
        }
        let origins = origins.into_iter().map(Into::into).collect();
        let size = [columns, rows].map(|side| side as usize);
        let geometry = Geometry::new(size, steps.map(Into::into), origins)?;
        Ok(Self { geometry, intensity, files: files.clone(), path: path.into() })
    }

    /// The number of slabs.
    pub fn slabs(&self) -> usize {
        self.geometry.size()[2].div_ceil(SLICES_PER_SLAB)
    }

    /// The path of a slab's file.
    pub fn path_of(&self, slab: usize) -> String {
        slab_path(&self.path, slab)
    }

    /// The voxels of a slab's slices.
    pub fn read_slab(&self, slab: usize) -> Result<Vec<i16>> {
        let [columns, rows, slices] = self.geometry.size();
        let slices = SLICES_PER_SLAB.min(slices - slab * SLICES_PER_SLAB);
        let mut voxels = allocate_voxels([columns, rows, slices])?;
        decode(&self.files.read(&self.path_of(slab))?, &mut voxels)?;
        Ok(voxels)
    }

    /// Reads all the voxels.
    pub fn read(self) -> Result<Scan> {
        let mut voxels = allocate_voxels(self.geometry.size())?;
        for (slab, part) in
            voxels.chunks_mut(SLICES_PER_SLAB * self.geometry.slice_len()).enumerate()
        {
            decode(&self.files.read(&self.path_of(slab))?, part)?;
        }
        Ok(Scan { geometry: self.geometry, intensity: self.intensity, voxels })
    }

    /// The value of the voxel that holds a point, for which one slab is read. None outside the scan.
    pub fn value_at(&self, point: Point3<f64>) -> Result<Option<f64>> {
        let Some([column, row, slice]) = self.geometry.voxel_at(point) else { return Ok(None) };
        let [columns, rows, _] = self.geometry.size();
        let slab = self.read_slab(slice / SLICES_PER_SLAB)?;
        let stored = slab[(slice % SLICES_PER_SLAB * rows + row) * columns + column];
        Ok(Some(self.intensity.value(stored.into())))
    }
}
