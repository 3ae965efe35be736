//! The messages of the blob transfer protocol.

use madake_world::bundles::Digest;
use serde::{Deserialize, Serialize};

/// The size of every piece but a bundle's last.
pub(crate) const PIECE_BYTES: u32 = 64 << 10;

/// The order of the variants gives their tags on the wire, and must not change.
#[derive(Serialize, Deserialize)]
pub(crate) enum BlobMessage<'a> {
    /// Asks who has a bundle. It is repeated until somebody answers.
    Want(Digest),
    /// Answers a `Want` with the size of the bundle's file, in bytes.
    Have { digest: Digest, size: u64 },
    /// Requests the piece at `offset`. Each piece is requested, so the holder keeps no state.
    /// `download` is an id of the requester's choosing.
    Get { download: u64, digest: Digest, offset: u64 },
    /// Answers a `Get`. An empty piece means that the holder cannot serve the bundle.
    Piece {
        download: u64,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
}

impl BlobMessage<'_> {
    pub(crate) fn encode(&self) -> Vec<u8> {
        madake_kit::encoded(self)
    }
}
