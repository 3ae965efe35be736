use crate::Time;
use serde::{Deserialize, Serialize};
use std::{str::FromStr, time::Duration};

/// How much of the objects' traffic a participant takes. Each level includes those below it, and
/// the rest never reaches that participant's link.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(not(target_family = "wasm"), derive(abi_stable::StableAbi))]
pub enum Fidelity {
    /// What everyone needs.
    Low,
    /// Enough to look smooth.
    Medium,
    /// Everything.
    High,
}

impl Fidelity {
    /// From low to high.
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

/// Picks fidelities for updates of which each replaces the last, so that a receiver gets about 5 a
/// second at low fidelity and 20 at medium. The last update needs no care: the saved state follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thinning {
    /// When receivers at low and at medium fidelity last got one.
    last_sent: [Option<Time>; 2],
}

impl Thinning {
    const INTERVALS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(50)];

    /// The fidelity at which to send an update now.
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
