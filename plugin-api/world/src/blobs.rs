//! The service `blobs/2`: peer-to-peer transfer of bundles, addressed by digest.

use crate::bundles::Digest;
use madake_module::abi::RVec;
use madake_module::{Remote, Reply, interface};

/// A download in progress. Each call blocks, and returns the next chunk of a bundle's file, or an
/// empty chunk at the end. The bytes come from an untrusted peer, so verify them.
pub type Chunks = Remote<(), RVec<u8>>;

/// A function that finds a peer who has the bundle with a digest, and starts the download. A call
/// blocks, and fails after a few seconds if no peer has the bundle. A repeated call prefers a
/// different peer.
pub type Finder = Remote<Digest, Chunks>;

interface! {
    /// Fetches bundles from other participants, and serves this participant's bundles to them.
    pub struct Blobs = "blobs/2";
    pub trait BlobsProvider {
        /// Returns the function that fetches bundles. It blocks, so never call it on the kernel's
        /// thread.
        fn finder(&mut self) -> Result<Finder>;
        /// Fetches a bundle's file of at most `max_bytes` into memory, for a caller that has no thread
        /// to block. The bytes come from an untrusted peer, so verify them.
        fn download(&mut self, digest: &Digest, max_bytes: usize, reply: Reply<RVec<u8>>) -> Result<()>;
    }
}
