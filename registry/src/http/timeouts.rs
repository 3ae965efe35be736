//! The time-outs of HTTP transfers, which the client and the servers share.

use std::time::{Duration, Instant};

/// A transfer has stalled if it moves fewer than [`MIN_PROGRESS_BYTES`] in this time. A slow
/// transfer that does not stall has no time limit.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(15);
/// A transfer counts as making progress each time it has moved this many bytes.
pub(crate) const MIN_PROGRESS_BYTES: u64 = 16 << 10;

/// Detects a transfer that has stalled or only trickles.
pub(crate) struct StallDetector {
    /// When the transfer last made progress.
    since: Instant,
    /// The bytes moved since the last progress.
    bytes: u64,
}

impl StallDetector {
    pub(crate) fn new() -> Self {
        Self { since: Instant::now(), bytes: 0 }
    }

    /// Counts bytes that have arrived, and fails if the transfer has stalled.
    pub(crate) fn record_bytes(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes as u64;
        if self.bytes >= MIN_PROGRESS_BYTES {
            *self = Self::new();
        }
        if self.since.elapsed() > STALL_TIMEOUT {
            Err("it comes too slowly".into())
        } else {
            Ok(())
        }
    }
}

/// The time-out of an upload of this many bytes: a minute, plus the time they take at 100 kB/s.
pub(crate) fn upload_timeout(bytes: u64) -> Duration {
    Duration::from_secs(60 + bytes / 100_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_has_15_seconds_for_each_16_kib() {
        let is_in_time = |seconds, bytes| {
            let since = Instant::now() - Duration::from_secs(seconds);
            StallDetector { since, bytes: 0 }.record_bytes(bytes).is_ok()
        };
        assert!(is_in_time(10, 1) && is_in_time(16, 16 << 10));
        assert!(!is_in_time(16, (16 << 10) - 1));
    }
}
