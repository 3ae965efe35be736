//! Delay-based congestion control for a unicast stream. A download keeps the queue at the path's
//! bottleneck short, so that poses and voice pass at once.
//!
//! The receiver reports when each status arrived. As in LEDBAT (RFC 6817), the queueing delay is the
//! one-way delay less the least that has been seen, so the clocks' offset cancels. The bytes between two
//! statuses and the time between their arrivals give the bottleneck's rate. From both, the sender predicts
//! when the queue will be empty, and sends just before then.

use crate::pacer::MIN_RATE;
use madake_module::Time;
use std::collections::VecDeque;
use std::time::Duration;

/// The queue that a stream aims at is this delay, the path's jitter, and [`TARGET_BYTES`].
const TARGET_DELAY: Duration = Duration::from_millis(2);
/// These bytes take a slow stream longer, so streams that share a bottleneck tend to equal rates.
const TARGET_BYTES: u64 = 600;
/// While no queue is seen, the target grows by this share of the time that passes, to find spare capacity.
const PROBING_GAIN: f64 = 0.05;
/// It grows by no more than a round trip and this.
const MAX_PROBING_MARGIN: Duration = Duration::from_millis(20);
/// The rate is measured over this time.
const RATE_WINDOW: Duration = Duration::from_millis(300);
/// Fewer bytes than this say nothing about the rate.
const MIN_RATE_BYTES: u64 = 8000;
/// The shortest queue among this many reports counts, which filters out jitter.
const FILTER_REPORTS: usize = 4;
/// The weight of each report in the estimate of jitter.
const JITTER_GAIN: f64 = 1.0 / 16.0;
/// Routes change and clocks drift. So the least delay is forgotten after two of these periods, and each
/// begins by draining the queue, to measure it again.
const BASE_DELAY_PERIOD: Duration = Duration::from_secs(5);
const LONG_QUEUE: Duration = Duration::from_millis(50);
/// A [`LONG_QUEUE`] that lasts for this time belongs to other traffic.
const MAX_YIELDING_TIME: Duration = Duration::from_secs(2);
/// For this long the stream then competes for its share, by aiming at a longer queue than the others do.
const COMPETING_TIME: Duration = Duration::from_secs(10);
/// The statuses that await a report, and the reports that are kept.
const MAX_SAMPLES: usize = 128;

/// A status that has been sent.
#[derive(Clone, Copy)]
struct Probe {
    sent: Time,
    /// All that the stream had sent before it.
    bytes: u64,
}

/// What the receiver says of a status.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    /// On our clock.
    pub(crate) sent: Time,
    /// On the receiver's clock.
    pub(crate) arrived: Time,
    /// All that the stream had brought before it.
    pub(crate) received_bytes: u64,
}

#[derive(Clone, Copy)]
struct Report {
    probe: Probe,
    arrival: Arrival,
}

impl Report {
    /// In seconds, with the offset between the two clocks.
    fn delay(&self) -> f64 {
        self.arrival.arrived.seconds_since(self.probe.sent)
    }
}

/// The least one-way delay in the present [`BASE_DELAY_PERIOD`], and in the one before.
struct BaseDelay {
    present: f64,
    earlier: f64,
    period_began: Time,
}

/// What a stream knows of the slowest link on its path.
pub(crate) struct Bottleneck {
    bytes_sent: u64,
    last_sent: Time,
    probes: VecDeque<Probe>,
    reports: VecDeque<Report>,
    /// When the latest status that the receiver has reported was sent.
    reported_until: Time,
    base_delay: BaseDelay,
    /// The mean change of the delay from one report to the next, in seconds.
    jitter: f64,
    /// In bytes a second.
    rate: Option<f64>,
    /// When the queue will be empty.
    drained_at: Time,
    /// The queue that the stream aims at.
    target: Duration,
    /// Whether the stream waits for an empty queue, in which to measure the base delay.
    is_draining: bool,
    queue_seen_at: Time,
    short_queue_seen_at: Time,
    competing_until: Time,
    /// The queue that the stream aims at while it competes.
    competing_target: Duration,
}

impl Bottleneck {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            bytes_sent: 0,
            last_sent: now,
            probes: VecDeque::new(),
            reports: VecDeque::new(),
            reported_until: now,
            base_delay: BaseDelay { present: f64::MAX, earlier: f64::MAX, period_began: now },
            jitter: 0.0,
            rate: None,
            drained_at: now,
            target: TARGET_DELAY,
            is_draining: true,
            queue_seen_at: now,
            short_queue_seen_at: now,
            competing_until: now,
            competing_target: Duration::ZERO,
        }
    }

    /// When the next segment may be sent.
    pub(crate) fn resume_at(&self) -> Time {
        if self.is_draining {
            self.drained_at + self.target * u32::from(self.rate.is_some())
        } else {
            self.drained_at - self.target
        }
    }

    /// Whether a status should go before the next segment, to measure the base delay.
    pub(crate) fn wants_probe(&self, now: Time) -> bool {
        self.is_draining && self.resume_at() <= now
    }

    /// Whether the stream has been silent for so long that the path may have changed.
    pub(crate) fn is_stale(&self, now: Time) -> bool {
        now.since(self.last_sent) > BASE_DELAY_PERIOD
    }

    /// Whether what was sent at this time may still be on its way, since no later status has arrived.
    pub(crate) fn may_be_in_flight(&self, sent: Time) -> bool {
        sent > self.reported_until
    }

    pub(crate) fn note_segment(&mut self, now: Time, bytes: usize) {
        self.bytes_sent += bytes as u64;
        self.last_sent = now;
        self.drained_at = self.drained_at.max(now) + self.time_for(bytes as u64);
    }

    /// The receiver has all that was sent. The silence that follows must not count as a slow link.
    pub(crate) fn note_idle(&mut self) {
        self.probes.clear();
        self.reports.clear();
    }

    pub(crate) fn note_status(&mut self, now: Time) {
        self.is_draining &= !self.wants_probe(now);
        if self.probes.len() == MAX_SAMPLES {
            self.probes.pop_front();
        }
        self.probes.push_back(Probe { sent: now, bytes: self.bytes_sent });
    }

    pub(crate) fn handle_arrival(&mut self, now: Time, arrival: Arrival) {
        let sent = arrival.sent;
        let Some(index) = self.probes.iter().position(|probe| probe.sent == sent) else { return };
        let report = Report { probe: self.probes[index], arrival };
        self.probes.drain(..=index);
        self.reported_until = sent;
        self.store(report);
        self.update_base_delay(now, report.delay());
        let queue =
            self.latest_reports().map(|report| self.queue(report)).min().unwrap_or_default();
        let jitter = seconds(self.jitter);
        let target = TARGET_DELAY + jitter + self.time_for(TARGET_BYTES);
        self.update_rate(target);
        if queue > target / 2 {
            self.queue_seen_at = now;
        }
        let probing = sent.since(self.queue_seen_at).mul_f64(PROBING_GAIN);
        self.target = target + probing.min(now.since(sent) + MAX_PROBING_MARGIN);
        let prediction = |report: &Report| {
            let Probe { sent, bytes } = report.probe;
            sent + self.queue(report) + self.time_for(self.bytes_sent - bytes)
        };
        self.drained_at = self.latest_reports().map(prediction).min().unwrap_or(now);
        self.compete_if_starved(now, sent, queue);
    }

    /// `queue` was met by the status that was `sent` at that time.
    fn compete_if_starved(&mut self, now: Time, sent: Time, queue: Duration) {
        if queue <= LONG_QUEUE || now < self.competing_until {
            self.short_queue_seen_at = now;
        } else if sent.since(self.short_queue_seen_at) > MAX_YIELDING_TIME {
            self.competing_until = now + COMPETING_TIME;
            self.competing_target = queue + LONG_QUEUE;
        }
        if now < self.competing_until {
            self.target = self.competing_target;
        }
    }

    fn store(&mut self, report: Report) {
        if let Some(last) = self.reports.back() {
            // A queue that builds or drains makes a few large changes, which must count for little.
            let change = (report.delay() - last.delay()).abs();
            let change = change.min(2.0 * self.jitter + TARGET_DELAY.as_secs_f64());
            self.jitter += JITTER_GAIN * (change - self.jitter);
        }
        self.reports.push_back(report);
        while self.reports.len() > MAX_SAMPLES
            || self.reports.get(1).is_some_and(|second| {
                report.arrival.arrived.since(second.arrival.arrived) > RATE_WINDOW
            })
        {
            self.reports.pop_front();
        }
    }

    fn update_base_delay(&mut self, now: Time, delay: f64) {
        let base = &mut self.base_delay;
        base.present = base.present.min(delay);
        // While the stream competes, its own queue hides the base delay.
        if now < self.competing_until {
            base.period_began = now;
        } else if now.since(base.period_began) > BASE_DELAY_PERIOD {
            *base = BaseDelay { present: delay, earlier: base.present, period_began: now };
            self.is_draining = true;
        }
    }

    fn update_rate(&mut self, target: Duration) {
        let (Some(first), Some(last)) = (self.reports.front(), self.reports.back()) else { return };
        // Behind a long queue, the bottleneck has dropped what was lost. Otherwise it has carried that too.
        let bytes = if self.reports.iter().any(|report| self.queue(report) > LONG_QUEUE) {
            last.arrival.received_bytes.saturating_sub(first.arrival.received_bytes)
        } else {
            last.probe.bytes - first.probe.bytes
        };
        let time = last.arrival.arrived.since(first.arrival.arrived);
        if bytes < MIN_RATE_BYTES || time.is_zero() {
            return;
        }
        // At a lower rate, no later window would hold enough bytes to correct it.
        let measured = (bytes as f64 / time.as_secs_f64()).max(MIN_RATE);
        // A link that may have stood idle may be faster than was measured.
        let is_lower_bound =
            self.reports.iter().skip(1).any(|report| self.queue(report) <= target / 2);
        self.rate = match self.rate {
            Some(rate) if is_lower_bound => Some(rate.max(measured)),
            None if is_lower_bound => None,
            _ => Some(measured),
        };
    }

    fn latest_reports(&self) -> impl Iterator<Item = &Report> {
        self.reports.iter().rev().take(FILTER_REPORTS)
    }

    fn queue(&self, report: &Report) -> Duration {
        seconds(report.delay() - self.base_delay.present.min(self.base_delay.earlier))
    }

    fn time_for(&self, bytes: u64) -> Duration {
        self.rate.map_or(Duration::ZERO, |rate| seconds(bytes as f64 / rate))
    }
}

/// Bounded, so that no report can stop a stream for long.
fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, MAX_YIELDING_TIME.as_secs_f64()))
}
