//! The receiver's half of dead reckoning: from a wrong prediction to the new one.

use crate::Time;
use crate::pose::{Twist, is_finite, linear_and_angular};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How a copy gets from what it showed to what it has been told. See
/// [`Motion::converging`](crate::Motion::converging).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Convergence {
    /// It jumps.
    Snap,
    /// The error shrinks evenly over this time. The speed jumps at both ends.
    Linear(Duration),
    /// Along a cubic spline over this time, so that the speed does not jump either.
    Cubic(Duration),
}

impl Default for Convergence {
    fn default() -> Self {
        Self::Cubic(Duration::from_millis(100))
    }
}

/// An error that fades. The default is none.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(not(target_family = "wasm"), derive(abi_stable::StableAbi))]
pub struct Correction {
    /// The offset at the beginning, and its rate of change then.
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
            Self { error: error.map(Into::into), begins: now, ends: now + duration, is_cubic };
        if correction.is_valid() { correction } else { Self::default() }
    }

    /// The offset and its rate of change, unless it has faded.
    pub(crate) fn at(&self, time: Time) -> Option<[Twist; 2]> {
        if time.max(self.begins) >= self.ends {
            return None;
        }
        let seconds = self.ends.seconds_since(self.begins);
        let elapsed = time.since(self.begins).as_secs_f64() / seconds;
        let remaining = 1.0 - elapsed;
        let [offset, rate] = self.error.map(Twist::from);
        Some(if self.is_cubic {
            // Hermite's basis, with no offset and no rate at the end.
            [
                (offset * (1.0 + 2.0 * elapsed) + rate * seconds * elapsed) * remaining * remaining,
                (offset * -6.0 * elapsed / seconds + rate * (1.0 - 3.0 * elapsed)) * remaining,
            ]
        } else {
            [offset * remaining, -offset / seconds]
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
        self.error.into_iter().flat_map(|step| linear_and_angular(step.into())).all(is_finite)
    }
}
