use madake_module::Time;
use std::time::Duration;

/// Clocks run at slightly different rates, so a sample is forgotten after one to two of these.
const PERIOD: Duration = Duration::from_secs(5);

/// Maps a peer's stamps onto our clock by the least delayed of its recent datagrams. That removes
/// queueing and the wait for a repair, but not the path's own delay.
#[derive(Default)]
pub(crate) struct PeerClock {
    /// The least of arrival minus stamp, in nanoseconds, in the previous period and in this one.
    least: [Option<i64>; 2],
    period_began: Time,
}

impl PeerClock {
    pub(crate) fn observe(&mut self, stamp: Time, now: Time) {
        if now.since(self.period_began) >= PERIOD {
            self.least = [self.least[1], None];
            self.period_began = now;
        }
        let sample = now.as_nanos().saturating_sub(stamp.as_nanos());
        self.least[1] = Some(self.least[1].map_or(sample, |least| least.min(sample)));
    }

    pub(crate) fn to_ours(&self, stamp: Time) -> Time {
        let offset = self.least.into_iter().flatten().min().unwrap_or(0);
        Time::from_nanos(stamp.as_nanos().saturating_add(offset))
    }
}
