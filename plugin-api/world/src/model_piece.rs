//! A model that results from splitting or from a scan.

use abi_stable::StableAbi;
use madake_module::abi::RVec;
use serde::{Deserialize, Serialize};

/// A model that Madake has made: one side of a split, or a surface in a scan.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct ModelPiece {
    /// A PLY file, in the coordinates of the file that it was made from.
    pub file: RVec<u8>,
    /// The centre of the piece's bounding box.
    pub centre: [f64; 3],
}
