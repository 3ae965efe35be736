//! How long a receiver waits before it asks for a repair.
//!
//! If all miss a segment, one request should serve all. So the waits are drawn with a density that
//! grows exponentially: whatever the size of the audience, a few are short, and the rest of the
//! receivers hear those requests in time (Nonnenmacher and Biersack, "Scalable feedback for large
//! groups", 1999).

use std::time::Duration;

/// Lets a segment that was only overtaken come.
const MIN_NACK_DELAY: Duration = Duration::from_millis(2);
const MIN_NACK_SPREAD: Duration = Duration::from_millis(18);

/// What a receiver knows of its place among a stream's receivers.
#[derive(Clone, Copy)]
pub(crate) struct NackBackoff {
    /// To the sender and back.
    pub(crate) round_trip: Duration,
    pub(crate) receiver_count: u32,
}

impl NackBackoff {
    pub(crate) fn draw(self, random: &mut fastrand::Rng) -> Duration {
        let scale = f64::from(self.receiver_count.max(1)).ln();
        let (spread, steepness) =
            (MIN_NACK_SPREAD + self.round_trip.mul_f64(0.7 * scale), scale + 1.0);
        MIN_NACK_DELAY + spread.mul_f64((random.f64() * steepness.exp_m1()).ln_1p() / steepness)
    }

    /// How long the answer to a request may take, whoever made it.
    pub(crate) fn retransmit_timeout(self) -> Duration {
        self.round_trip.mul_f64(1.5) + Duration::from_millis(20)
    }
}
