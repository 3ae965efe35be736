//! Local lag: an object is shown a little late to everyone, its owner included, so that an action
//! has reached them all by the time that it is seen.

use crate::impairment::seconds;
use abi_stable::StableAbi;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr, time::Duration};

/// How late an object is shown. Its owner chooses, and says so with each message and saved state.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, StableAbi)]
pub struct Lag {
    milliseconds: u16,
}

impl Lag {
    const LONGEST: Duration = Duration::from_secs(1);

    /// The nearest to this that there is: whole milliseconds, up to a second.
    pub fn from_seconds(seconds: f64) -> Self {
        Self { milliseconds: (seconds.min(Self::LONGEST.as_secs_f64()) * 1e3).round() as u16 }
    }

    /// At most a second, whatever a peer has said.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.milliseconds.into()).min(Self::LONGEST)
    }
}

/// A participant's lag for the objects that it owns. It reads and prints as `auto` or `80ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LagChoice {
    /// Enough for the farthest peer.
    Auto,
    /// This much; by default none.
    Fixed(Lag),
}

impl Default for LagChoice {
    fn default() -> Self {
        Self::Fixed(Lag::default())
    }
}

impl FromStr for LagChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match seconds(text).filter(|it| *it <= Lag::LONGEST.as_secs_f64()) {
            Some(seconds) => Ok(Self::Fixed(Lag::from_seconds(seconds))),
            None if text == "auto" => Ok(Self::Auto),
            None => Err("a lag is auto, or a time up to 1s such as 80ms"),
        }
    }
}

impl fmt::Display for LagChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(lag) => write!(f, "{}ms", lag.milliseconds),
        }
    }
}
