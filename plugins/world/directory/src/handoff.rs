//! Handoffs: a participant gives its changes and bundles to one peer, the successor, and gets a
//! receipt. That happens soon after each edit, and before leaving.
//!
//! A broadcast is not acknowledged, and bundles are fetched only on demand. So without a receipt
//! nobody could know whether their work would outlast them.

mod receiver;
mod sender;

pub(crate) use receiver::{HandoffReceiver, WantedBundle};
pub(crate) use sender::HandoffSender;

/// Entries that would take a handoff past this size are left out of it. It is half of what
/// `channels` keeps for retransmission.
pub(crate) const MAX_HANDOFF_BYTES: usize = 32 << 20;
