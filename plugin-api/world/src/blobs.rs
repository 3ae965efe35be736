//! Bundles by digest, from the other participants.

use crate::bundles::Digest;
use madake_module::abi::RVec;
use madake_module::{Remote, interface};

/// Gives the next chunk of a bundle's file, and an empty one at the end. It blocks. The bytes are
/// only a participant's word: verify them.
pub type Chunks = Remote<(), RVec<u8>>;

/// Finds a participant who has a bundle, or fails after a few seconds. It blocks. Asked again, it
/// prefers another participant.
pub type Finder = Remote<Digest, Chunks>;

interface! {
    /// Fetches bundles from participants, and gives them ours.
    pub struct Blobs = "blobs/1";
    pub trait BlobsProvider {
        /// For any thread but the kernel's.
        fn finder(&mut self) -> Result<Finder>;
    }
}
