//! Finds the surface that a user asks of a scan.

use madake_module::Result;
use madake_voxels::{Scan, StoredScan, Surface, isosurface};
use madake_world::{ModelPiece, bundles::Files, scans::Threshold};

pub(crate) fn surface_of(scan: &Scan, threshold: Threshold) -> Result<Surface> {
    let surface = isosurface(scan, threshold.level)?;
    if surface.triangles.is_empty() {
        let [lowest, bright] = scan.intensity.range.map(|value| value as f32);
        return Err(format!(
            "the scan has no surface at {}; most of its values are from {lowest} to {bright}",
            threshold.level
        )
        .into());
    }
    Ok(if threshold.keeps_largest_only { surface.largest_piece() } else { surface })
}

pub(crate) fn surface_of_stored(
    files: &Files,
    path: &str,
    threshold: Threshold,
) -> Result<ModelPiece> {
    let surface = surface_of(&StoredScan::open(files, path)?.read()?, threshold)?;
    Ok(surface.to_model())
}
