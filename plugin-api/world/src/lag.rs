//! Local lag: an object is shown slightly late to everyone, its owner included, so that an action
//! has reached all participants by the time that it is shown.

use abi_stable::StableAbi;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The delay with which an object is shown. The object's owner chooses the lag, and sends it with
/// each message and saved state.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
pub struct Lag {
    milliseconds: u16,
}

impl Lag {
    /// The upper bound of a lag.
    pub const LONGEST: Duration = Duration::from_secs(1);

    /// Creates a lag, rounded to whole milliseconds and capped at [`LONGEST`](Self::LONGEST).
    pub fn from_seconds(seconds: f64) -> Self {
        Self { milliseconds: (seconds.min(Self::LONGEST.as_secs_f64()) * 1e3).round() as u16 }
    }

    /// The lag's length, capped at [`LONGEST`](Self::LONGEST) whatever value a peer has sent.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.milliseconds.into()).min(Self::LONGEST)
    }
}
