//! The delay history and the probe rate of the Adaptive Synchronization Algorithm (Hamza-Lup,
//! *Dynamic Shared State Maintenance in Distributed Virtual Environments*, 3.1.4).
//!
//! The dissertation leaves open the history's length, the rate's bounds, and how many measurements
//! make the average delay.

use crate::statistics::mean_and_deviation;
use madake_module::Time;
use std::collections::VecDeque;
use std::{str::FromStr, time::Duration};

/// How many delays are kept. Their spread steers the ping rate.
const HISTORY_LENGTH: usize = 10;
/// The delay estimate is the mean of this many of the newest delays. The mean of the whole history
/// would follow a change too slowly at the lowest ping rate.
const AVERAGED_DELAYS: usize = 4;
/// The highest ping rate that a user may choose, in pings a second.
const MAX_PING_RATE: u8 = 100;
/// A longer round trip is ignored.
const MAX_ROUND_TRIP: Duration = Duration::from_secs(10);

/// The bounds on the pings a second. It parses from `10`, which is a fixed rate, or from `1-10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PingRate {
    floor: u8,
    ceiling: u8,
}

impl Default for PingRate {
    fn default() -> Self {
        Self { floor: 1, ceiling: 10 }
    }
}

impl FromStr for PingRate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (floor, ceiling) = text.split_once('-').unwrap_or((text, text));
        match (floor.parse(), ceiling.parse()) {
            (Ok(floor @ 1..), Ok(ceiling @ ..=MAX_PING_RATE)) if floor <= ceiling => {
                Ok(Self { floor, ceiling })
            }
            _ => Err(
                "give the probes a second, from 1 to 100: fixed, such as 10, or adaptive, such as 1-10",
            ),
        }
    }
}

/// The recent delays to one peer, and the rate at which that peer is pinged.
pub(crate) struct DelayHistory {
    /// One-way delays in seconds, the newest first.
    delays: VecDeque<f64>,
    bounds: PingRate,
    /// The present pings a second.
    pub(crate) rate: u8,
    pub(crate) probes_sent: u64,
    last_probe: Option<Time>,
}

impl DelayHistory {
    /// Starts at the highest rate, so that the history fills quickly.
    pub(crate) fn new(bounds: PingRate) -> Self {
        Self {
            delays: VecDeque::new(),
            bounds,
            rate: bounds.ceiling,
            probes_sent: 0,
            last_probe: None,
        }
    }

    pub(crate) fn next_probe(&self) -> Time {
        self.last_probe
            .map_or(Time::default(), |last| last + Duration::from_secs(1) / self.rate.into())
    }

    /// Whether to send a probe now.
    pub(crate) fn poll_probe(&mut self, now: Time) -> bool {
        let is_due = self.next_probe() <= now;
        if is_due {
            self.last_probe = Some(now);
            self.probes_sent += 1;
        }
        is_due
    }

    /// Records the round trip of a ping that was sent at `asked`. The rate falls if the delay is
    /// within a standard deviation of the mean, and rises otherwise.
    pub(crate) fn handle_pong(&mut self, asked: Time, arrived: Time) {
        if asked > arrived || arrived.since(asked) > MAX_ROUND_TRIP {
            return;
        }
        let newest = arrived.seconds_since(asked) / 2.0;
        self.delays.push_front(newest);
        self.delays.truncate(HISTORY_LENGTH);
        if self.delays.len() == HISTORY_LENGTH
            && let Some((mean, deviation)) = mean_and_deviation(self.delays.iter().copied())
        {
            let rate =
                if (newest - mean).abs() <= deviation { self.rate - 1 } else { self.rate + 1 };
            self.rate = rate.clamp(self.bounds.floor, self.bounds.ceiling);
        }
    }

    /// The estimated one-way delay.
    pub(crate) fn delay(&self) -> Option<Duration> {
        let (mean, _) = mean_and_deviation(self.delays.iter().copied().take(AVERAGED_DELAYS))?;
        Some(Duration::from_secs_f64(mean))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates_after(history: &mut DelayHistory, round_trips: &[i64]) -> Vec<u8> {
        let answer = |milliseconds: &i64| {
            history.handle_pong(Time::default(), Time::from_nanos(milliseconds * 1_000_000));
            history.rate
        };
        round_trips.iter().map(answer).collect()
    }

    #[test]
    fn the_rate_falls_by_one_within_a_deviation_of_the_mean_and_rises_by_one_beyond() {
        let mut history = DelayHistory::new("2-4".parse().unwrap());
        assert_eq!(rates_after(&mut history, &[90, 110, 90, 110, 90, 110, 90, 110, 100]), [4; 9]);
        assert_eq!(rates_after(&mut history, &[100, 101, 99]), [3, 2, 2]);
        assert_eq!(rates_after(&mut history, &[200, 200, 200, 200]), [3, 4, 4, 4]);
        assert_eq!(history.delay(), Some(Duration::from_millis(100)));
    }

    #[test]
    fn a_rate_has_a_floor_above_zero_and_a_ceiling() {
        assert_eq!("10".parse(), Ok(PingRate { floor: 10, ceiling: 10 }));
        assert!(
            ["0", "0-5", "5-1", "101", "1-", "fast"]
                .iter()
                .all(|text| text.parse::<PingRate>().is_err())
        );
    }
}
