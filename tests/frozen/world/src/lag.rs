//! Local lag: an object is shown a little late to everyone, its owner included, so that an action
//! has reached them all by the time that it is seen.

use abi_stable::StableAbi;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How late an object is shown. Its owner chooses, and says so with each message and saved state.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
pub struct Lag {
    milliseconds: u16,
}

impl Lag {
    /// No lag is longer.
    pub const LONGEST: Duration = Duration::from_secs(1);

    /// The nearest to this that there is: whole milliseconds, up to a second.
    pub fn from_seconds(seconds: f64) -> Self {
        Self { milliseconds: (seconds.min(Self::LONGEST.as_secs_f64()) * 1e3).round() as u16 }
    }

    /// At most a second, whatever a peer has said.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.milliseconds.into()).min(Self::LONGEST)
    }
}
