//! Tells scans from models by their paths, and writes the configs of a scan and of its surfaces, for both
//! `host` and `add`.

use crate::{MODEL_EXTENSIONS, ModelConfig, has_extension};
use madake_module::abi::{RString, RVec};
use madake_world::ModelPiece;
use madake_world::scans::{ImportedScan, Modality, SCAN_HEADER};
use madake_world::{Axes, Colour, Rendering};
use serde::Serialize;
use std::path::{Path, PathBuf};

/// What a user is told before they first share a scan.
pub const FACE_NOTE: &str =
    "Only a scan's voxels are shared, and none of its text. But a scan of a head can show a face";

/// The name of the model file of a surface in a scan.
pub const SURFACE_FILE: &str = "surface.ply";

/// Whether a path is to be read as a scan. DICOM files have any name, so that is whatever is no model.
pub fn is_scan(path: &str) -> bool {
    !has_extension(path, &MODEL_EXTENSIONS)
}

/// Whether a file's name is that of a NIfTI or NRRD file.
pub fn is_volume_file(path: &str) -> bool {
    has_extension(path, &[".nii", ".nii.gz", ".nrrd", ".nhdr"])
}

/// Divides paths on the disk into the sources of scans. Loose DICOM files make one source together.
pub fn group_scans(paths: &[PathBuf]) -> Vec<RVec<RString>> {
    let is_whole = |path: &RString| {
        is_volume_file(path) || has_extension(path, &[".zip"]) || Path::new(path.as_str()).is_dir()
    };
    let paths = paths.iter().map(|path| RString::from(path.to_string_lossy()));
    let (whole, loose): (Vec<_>, Vec<_>) = paths.partition(is_whole);
    let sources = whole.into_iter().map(|path| vec![path]).chain([loose]);
    sources.filter(|source| !source.is_empty()).map(RVec::from).collect()
}

/// The config of `madake/scan`.
#[derive(Serialize)]
pub struct ScanConfig {
    preview: &'static str,
    bounds: [[f64; 3]; 2],
    rendering: Rendering,
    window: f64,
    level: f64,
}

impl ScanConfig {
    /// A CT first shows bone, and an MR skin.
    pub fn of(scan: &ImportedScan) -> Self {
        let [lowest, bright] = scan.range;
        let (rendering, window, level) = match scan.modality {
            Modality::Ct => (Rendering::Bone, 1800.0, 400.0),
            Modality::Mr => (Rendering::Skin, bright - lowest, lowest.midpoint(bright)),
        };
        Self { preview: SCAN_HEADER, bounds: scan.bounds, rendering, window, level }
    }

    /// The point of the scan that is at the object's position, in LPS millimetres.
    pub fn centre(&self) -> [f64; 3] {
        let [min, max] = self.bounds;
        [0, 1, 2].map(|axis| min[axis].midpoint(max[axis]))
    }
}

/// The config of the `madake/rigid` that shows a surface in a scan.
#[derive(Serialize)]
pub struct SurfaceConfig {
    #[serde(flatten)]
    model: ModelConfig,
    #[serde(skip_serializing_if = "Option::is_none")]
    colour: Option<Colour>,
}

impl SurfaceConfig {
    /// The surface's file must be in its bundle as [`SURFACE_FILE`].
    pub fn of(surface: &ModelPiece, colour: Option<Colour>) -> Self {
        let model = ModelConfig {
            model: SURFACE_FILE.into(),
            scale: 0.001,
            unit_stated: true,
            axes: Some(Axes::Lps),
            centre: Some(surface.centre),
        };
        Self { model, colour }
    }
}

/// Where a point in LPS millimetres is in the world.
pub fn patient_to_world(point: [f64; 3]) -> [f64; 3] {
    Axes::Lps.to_world(point).map(|millimetres| millimetres / 1e3)
}
