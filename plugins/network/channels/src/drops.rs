//! Why a received datagram is dropped, and rate-limited logging of the drops.

use madake_world::PeerId;
use std::collections::BTreeMap;
use tracing::debug;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DropReason {
    /// The header does not parse, or the datagram is too long.
    Malformed,
    /// The datagram is our own, or is for another peer or a channel that we do not use.
    NotForUs,
    /// The datagram was sealed with another key, or has been altered.
    DecryptionFailed,
    /// The datagram is authentic, but has this other protocol version.
    OtherVersion(u8),
    /// The replay window has seen the datagram's counter, or has moved past it.
    Replayed,
    /// The sender is new, and the peer table is full of verified peers.
    PeerTableFull,
    /// The datagram is authentic, but its sender has not answered a challenge, or has left.
    SenderUnverified,
    /// The sender is past its rate limit.
    Flood,
}

/// Logs the 1st, 2nd, 4th, 8th... drop for each reason, so that a stranger cannot flood the log.
#[derive(Default)]
pub(crate) struct DropLog {
    counts: BTreeMap<DropReason, u64>,
}

impl DropLog {
    /// `sender` is the id that the datagram's header claims, if the header parses.
    pub(crate) fn record(&mut self, reason: DropReason, sender: Option<PeerId>) {
        let why = match reason {
            // Multicast brings these all the time.
            DropReason::NotForUs => return,
            DropReason::Malformed => "it is malformed",
            DropReason::DecryptionFailed => {
                "it cannot be opened, so its sender's link has another key or it was altered"
            }
            DropReason::OtherVersion(_) => "it has another protocol version",
            DropReason::Replayed => "it is a duplicate, a replay, or too old",
            DropReason::PeerTableFull => "its sender is new and the peer table is full",
            DropReason::SenderUnverified => "its sender has yet to answer a challenge, or has left",
            DropReason::Flood => "its sender is flooding the session",
        };
        let count = self.counts.entry(reason).or_default();
        *count += 1;
        if count.is_power_of_two() {
            let peer = sender.map(tracing::field::display);
            let version = match reason {
                DropReason::OtherVersion(version) => Some(version),
                _ => None,
            };
            debug!(peer, version, count = *count, "dropped a datagram: {why}");
        }
    }
}
