//! Fidelity levels, with which a participant limits the rate of the object updates that it
//! receives.

use crate::Time;
use serde::{Deserialize, Serialize};
use std::{str::FromStr, time::Duration};

/// How much of the objects' traffic a participant subscribes to. Each level includes the levels
/// below it. Messages sent for a higher level never reach that participant's network link.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub enum Fidelity {
    /// The messages that every participant needs.
    Low,
    /// Enough messages for motion to look smooth.
    Medium,
    /// Every message.
    High,
}

impl Fidelity {
    /// Every level, from low to high.
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];
}

impl FromStr for Fidelity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "low" => Ok(Self::Low),
            "medium" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            _ => Err("a fidelity is low, medium or high"),
        }
    }
}

/// A rate limiter for updates of which each replaces the last. It picks each update's fidelity so
/// that a receiver gets about 5 a second at low fidelity, 20 at medium, and all at high. A stream's
/// final update needs no special care, because the saved state follows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thinning {
    /// When receivers at low and at medium fidelity were last sent an update.
    last_sent: [Option<Time>; 2],
}

impl Thinning {
    const INTERVALS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(50)];

    /// Returns the fidelity at which to send an update at `now`, and counts that update as sent.
    pub fn pick(&mut self, now: Time) -> Fidelity {
        let is_due = |(last_sent, interval): (&Option<Time>, Duration)| {
            last_sent.is_none_or(|last| now.since(last) >= interval)
        };
        let level = self
            .last_sent
            .iter()
            .zip(Self::INTERVALS)
            .position(is_due)
            .unwrap_or(self.last_sent.len());
        self.last_sent[level..].fill(Some(now));
        Fidelity::ALL[level]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_updates_a_second_are_thinned_to_twenty_and_to_five() {
        let mut thinning = Thinning::default();
        let picks: Vec<_> =
            (0..100).map(|step| thinning.pick(Time::from_nanos(step * 10_000_000))).collect();
        let taken = Fidelity::ALL.map(|level| picks.iter().filter(|pick| **pick <= level).count());
        assert_eq!(taken, [5, 20, 100]);
    }
}
