//! What has been read of a scan's files, and what a session gets of it.

use crate::label_map::{self, LabelHints};
use madake_module::Result;
use madake_voxels::{Downsampler, Scan, VoxelBudget, store};
use madake_world::scans::{ImportedScan, ScanImport};

/// A preview is about a megabyte in its bundle.
const PREVIEW: VoxelBudget = VoxelBudget { voxels: 1_000_000, side: 256 };

/// A scan or a label map, as it was read.
pub struct Image {
    /// There is at least one. Only a label map whose segments overlap has more.
    pub(crate) layers: Vec<Scan>,
    pub(crate) labels: LabelHints,
    /// What the user should know of how it was read. This has no text from a header.
    pub warnings: Vec<String>,
}

impl Image {
    /// The voxels, whether they are values or labels.
    pub fn scan(&self) -> &Scan {
        &self.layers[0]
    }

    /// Whether the voxels are labels of segments.
    pub fn is_label_map(&self) -> bool {
        self.labels.is_label_map(self.scan())
    }

    /// Makes the files of a scan, or the surfaces of a label map.
    pub fn import(&self) -> Result<ScanImport> {
        let scan = self.scan();
        if self.is_label_map() {
            return Ok(ScanImport::Segments(
                label_map::segments(&self.layers, &self.labels)?.into(),
            ));
        }
        Ok(ScanImport::Scan(ImportedScan {
            modality: scan.intensity.modality,
            bounds: scan.geometry.bounds().map(Into::into),
            range: scan.intensity.range,
            preview: store(&Downsampler::reduce(scan, PREVIEW)?)?.into(),
            voxels: store(scan)?.into(),
        }))
    }
}
