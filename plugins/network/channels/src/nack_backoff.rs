//! The random backoff before a receiver sends a NACK, which prevents NACK implosion.
//!
//! If all receivers miss a segment, one NACK should serve them all. So the waits are drawn with a
//! density that grows exponentially: whatever the number of receivers, a few waits are short, and
//! the other receivers hear those NACKs in time to suppress their own (Nonnenmacher and Biersack,
//! "Scalable feedback for large groups", 1999).

use std::time::Duration;

/// The shortest wait, which lets a segment arrive that was only reordered.
const MIN_NACK_DELAY: Duration = Duration::from_millis(2);
/// The width of the range of waits for a stream with one receiver.
const MIN_NACK_SPREAD: Duration = Duration::from_millis(18);

/// The inputs from which a receiver draws its wait.
#[derive(Clone, Copy)]
pub(crate) struct NackBackoff {
    /// The round trip to the stream's sender.
    pub(crate) round_trip: Duration,
    pub(crate) receiver_count: u32,
}

impl NackBackoff {
    pub(crate) fn draw(self, random: &mut fastrand::Rng) -> Duration {
        let scale = f64::from(self.receiver_count.max(1)).ln();
        let spread = MIN_NACK_SPREAD + self.round_trip.mul_f64(0.7 * scale);
        let steepness = scale + 1.0;
        MIN_NACK_DELAY + spread.mul_f64((random.f64() * steepness.exp_m1()).ln_1p() / steepness)
    }

    /// How long to allow for the retransmission after a NACK, whichever receiver sent the NACK.
    pub(crate) fn retransmit_timeout(self) -> Duration {
        self.round_trip.mul_f64(1.5) + Duration::from_millis(20)
    }
}
