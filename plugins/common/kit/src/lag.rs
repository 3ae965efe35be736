//! The user's choice of local lag, as `--lag` specifies it.

use crate::impairment::parse_seconds;
use madake_world::Lag;
use std::{fmt, str::FromStr};

/// The local lag that a participant applies to the objects that it owns. It parses from and prints
/// as `auto` or `80ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LagChoice {
    /// A lag that covers the delay to the farthest peer.
    Auto,
    /// A constant lag. The default is a constant lag of zero.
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
        match parse_seconds(text).filter(|seconds| *seconds <= Lag::LONGEST.as_secs_f64()) {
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
            Self::Fixed(lag) => write!(f, "{}ms", lag.duration().as_millis()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LagChoice;

    #[test]
    fn a_lag_is_up_to_a_second() {
        assert!("1s".parse::<LagChoice>().is_ok());
        assert!("1001ms".parse::<LagChoice>().unwrap_err().contains("up to 1s"));
    }
}
