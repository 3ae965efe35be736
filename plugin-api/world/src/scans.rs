//! The service `scans/1`, which adds CT and MR scans to a session and works on them, and the types in which
//! `models/2` reads them.

use crate::{Colour, ModelPiece, ScanAdjustment, bundles::Files, directory::ObjectId};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{Reply, interface};
use serde::{Deserialize, Serialize};

/// The name of the first of a stored scan's files.
pub const SCAN_HEADER: &str = "scan";

/// The kind of a scan.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(Serialize, Deserialize, StableAbi)]
#[serde(rename_all = "UPPERCASE")]
pub enum Modality {
    /// Values are Hounsfield units.
    Ct,
    /// Values have no unit.
    Mr,
}

impl Modality {
    /// `CT` or `MR`, which is also what a scan's object is called.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ct => "CT",
            Self::Mr => "MR",
        }
    }
}

/// A scan that the local user has named.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct ScanSource {
    /// A folder, a zip, a NIfTI or NRRD file, or DICOM files.
    pub paths: RVec<RString>,
    /// The [number](Series::number) of a DICOM series. By default the largest is taken.
    pub series: ROption<u32>,
}

/// A DICOM series that is a volume.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Series {
    /// Its place in the list of its source's series, from 1. The largest comes first.
    pub number: u32,
    /// Its modality and size, such as "CT, 512 × 512 × 140".
    pub summary: RString,
    /// Its description from the header. That may name a patient, so it must not be logged or shared.
    pub description: RString,
}

/// A file that is to go into a bundle.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct StoredFile {
    /// Its path in the bundle.
    pub path: RString,
    /// Its bytes.
    pub contents: RVec<u8>,
}

impl StoredFile {
    /// Gives access to `files` by their paths.
    pub fn files_of(files: RVec<Self>) -> Files {
        Files::new(move |path| {
            let file = files.iter().find(|file| file.path == path);
            Ok(file.ok_or("there is no such file")?.contents.to_vec())
        })
    }
}

/// A scan that is ready to be shared. It has voxels and geometry, and nothing else of its source.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct ImportedScan {
    /// Its kind.
    pub modality: Modality,
    /// The corners of the box around its voxels' centres, in LPS millimetres.
    pub bounds: [[f64; 3]; 2],
    /// Its lowest value, and a value that few voxels exceed.
    pub range: [f64; 2],
    /// A coarse copy, which a guest gets first.
    pub preview: RVec<StoredFile>,
    /// The whole scan.
    pub voxels: RVec<StoredFile>,
}

/// The surface of one label of a label map.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Segment {
    /// The name that the user has given it, or else one with its label.
    pub name: RString,
    /// Its colour.
    pub colour: Colour,
    /// Its surface, in LPS millimetres.
    pub model: ModelPiece,
}

/// What a scan's file holds.
#[repr(u8)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum ScanImport {
    /// An image.
    Scan(ImportedScan),
    /// A label map, with at least one segment.
    Segments(RVec<Segment>),
}

/// Which surface of a scan is wanted.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Threshold {
    /// The value at the surface.
    pub level: f64,
    /// Whether only the largest connected piece is kept.
    pub keeps_largest_only: bool,
}

interface! {
    /// Works on the session's scans.
    pub struct Scans = "scans/1";
    pub trait ScansProvider {
        /// Adds a scan for everyone, or the segments of a label map, in one step. A scan with no `name`
        /// is called after its modality. The reply has the id of the first object.
        fn add(&mut self, source: ScanSource, name: ROption<RString>, reply: Reply<ObjectId>) -> Result<()>;
        /// Gives the whole `voxels` to a scan that a new session's bundle lists with its preview. The
        /// local participant has not joined until they are there.
        fn add_voxels(&mut self, name: RStr<'_>, voxels: RVec<StoredFile>) -> Result<()>;
        /// Changes how a scan is shown, for everyone. That is no step to undo.
        fn adjust(&mut self, id: ObjectId, adjustment: ScanAdjustment) -> Result<()>;
        /// Replies with the value of the voxel at a position in the world, or with none outside the scan.
        /// It waits for the whole scan.
        fn sample(&mut self, id: ObjectId, position: &[f64; 3], reply: Reply<ROption<f64>>) -> Result<()>;
        /// Adds a scan's isosurface as a model, where the scan is, and turns off the scan's volume
        /// rendering, which would hide it.
        fn add_surface(&mut self, id: ObjectId, threshold: Threshold, name: ROption<RString>, reply: Reply<ObjectId>) -> Result<()>;
    }
}
