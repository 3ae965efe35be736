//! The receiver's half of dead reckoning: smoothing from a wrong prediction to the corrected one.

use crate::Time;
use crate::pose::is_finite;
use crate::twist::Twist;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How a copy blends from the motion that it was showing to a newly received motion. See
/// [`Motion::converging`](crate::Motion::converging).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Convergence {
    /// The pose jumps to the new motion at once.
    Snap,
    /// The error shrinks at a constant rate over this time. The velocity jumps at both ends.
    Linear(Duration),
    /// The error follows a cubic spline to zero over this time, so neither pose nor velocity jumps.
    Cubic(Duration),
}

impl Default for Convergence {
    fn default() -> Self {
        Self::Cubic(Duration::from_millis(100))
    }
}

/// A pose offset that fades to zero, added to a motion to hide a prediction error. The default is
/// no offset.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct Correction {
    /// The offset at `begins`, and the offset's rate of change at that time.
    error: [[f64; 6]; 2],
    begins: Time,
    ends: Time,
    is_cubic: bool,
}

impl Correction {
    pub(crate) fn new(error: [Twist; 2], now: Time, how: Convergence) -> Self {
        let (duration, is_cubic) = match how {
            Convergence::Snap => (Duration::ZERO, false),
            Convergence::Linear(duration) => (duration, false),
            Convergence::Cubic(duration) => (duration, true),
        };
        let correction =
            Self { error: error.map(|twist| twist.0), begins: now, ends: now + duration, is_cubic };
        if correction.is_valid() { correction } else { Self::default() }
    }

    /// Returns the offset at `time` and its rate of change, or `None` once the offset has faded.
    pub(crate) fn at(&self, time: Time) -> Option<[Twist; 2]> {
        if time.max(self.begins) >= self.ends {
            return None;
        }
        let seconds = self.ends.seconds_since(self.begins);
        let elapsed = time.since(self.begins).as_secs_f64() / seconds;
        let remaining = 1.0 - elapsed;
        let [offset, rate] = self.error.map(Twist);
        Some(if self.is_cubic {
            // A cubic Hermite spline that ends with zero offset and zero rate.
            [
                (offset * (1.0 + 2.0 * elapsed) + rate * seconds * elapsed) * remaining * remaining,
                (offset * -6.0 * elapsed / seconds + rate * (1.0 - 3.0 * elapsed)) * remaining,
            ]
        } else {
            [offset * remaining, offset / -seconds]
        })
    }

    pub(crate) fn delayed(self, by: Duration) -> Self {
        if self.begins < self.ends {
            Self { begins: self.begins + by, ends: self.ends + by, ..self }
        } else {
            self
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.error.into_iter().flat_map(|step| Twist(step).linear_and_angular()).all(is_finite)
    }
}
