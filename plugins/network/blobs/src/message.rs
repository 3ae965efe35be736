use madake_world::bundles::Digest;
use serde::{Deserialize, Serialize};

/// The most bytes in a piece.
pub(crate) const PIECE_BYTES: u32 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) enum BlobMessage<'a> {
    /// To everyone, and again until somebody has it.
    Want(Digest),
    Have {
        digest: Digest,
        size: u64,
    },
    /// The holder keeps no state: each piece is asked for. `download` is the asker's own number.
    Get {
        download: u64,
        digest: Digest,
        offset: u64,
    },
    /// An empty one says that the holder cannot give it.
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
