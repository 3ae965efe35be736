//! Latency compensation: maps the send times of remote messages onto the local clock, and chooses
//! the local lag and the time-out of an ownership offer.

use madake_kit::LagChoice;
use madake_module::{Host, Result, Time};
use madake_world::asa::{Asa, Method, Path};
use madake_world::{Lag, PeerId};
use std::time::Duration;

/// How often the estimated times of restored states, and the automatic lag, are recomputed.
const ESTIMATE_REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// The smallest change in a state's estimated time that is worth restoring the object again, in
/// seconds.
const MIN_ESTIMATE_SHIFT: f64 = 0.0002;
/// The automatic lag covers a peer's delay plus this many standard deviations of its jitter.
const JITTER_MARGIN: f64 = 3.0;
/// The automatic lag is a multiple of this, in seconds. It changes in steps because each change
/// makes a moving object jump.
const LAG_STEP: f64 = 0.02;
/// An ownership offer times out after this long plus [`OFFER_ROUND_TRIPS`] round trips to the peer.
const OFFER_TIMEOUT: Duration = Duration::from_secs(3);
/// The round trips that an offer's time-out allows, enough to retransmit the offer and its
/// acceptance.
const OFFER_ROUND_TRIPS: f64 = 3.0;
/// The time constant of the exponential moving average in [`ActionRate`], in seconds.
const RATE_TIME_CONSTANT: f64 = 2.0;

/// When a remote message was sent, or a state was saved.
#[derive(Clone, Copy)]
pub(crate) struct SendTime {
    from: PeerId,
    /// The time of sending, on the sender's clock.
    pub(crate) stamp: Time,
    /// The time of arrival, on the local clock.
    arrived: Time,
    /// The estimated time of sending, on the local clock.
    pub(crate) sent: Time,
}

/// Turns the `asa` service's clock and delay estimates into the times that objects need.
pub(crate) struct LatencyCompensator {
    asa: Asa,
    pub(crate) method: Method,
    lag_choice: LagChoice,
    /// The automatic lag, and when to recompute it.
    automatic_lag: (Lag, Time),
    /// The last result of `send_time`, and when it was computed. All the messages of a datagram
    /// share it.
    last: Option<(SendTime, Time)>,
}

impl LatencyCompensator {
    pub(crate) fn new<M: 'static>(host: &Host<M>) -> Result<Self> {
        let asa: Asa = host.service()?;
        let lag_choice = host.setting("environment.lag")?.unwrap_or_default();
        Ok(Self {
            method: asa.method()?,
            asa,
            lag_choice,
            automatic_lag: Default::default(),
            last: None,
        })
    }

    /// Estimates when a message was sent, on the local clock. The estimate is never later than
    /// `now`.
    pub(crate) fn send_time(
        &mut self,
        now: Time,
        from: PeerId,
        stamp: Time,
        arrived: Time,
    ) -> Result<SendTime> {
        if let Some((last, then)) = self.last
            && (last.from, last.stamp, last.arrived, then) == (from, stamp, arrived, now)
        {
            return Ok(last);
        }
        let sent = self.asa.sent(from, stamp, arrived)?.unwrap_or(arrived).min(now);
        let send_time = SendTime { from, stamp, arrived, sent };
        self.last = Some((send_time, now));
        Ok(send_time)
    }

    /// When next to call [`has_shifted`](Self::has_shifted), or `None` if the method's estimates
    /// never change. The time is the same for all objects, so that they share one wake-up.
    pub(crate) fn next_estimate_check(&self, now: Time) -> Option<Time> {
        let period = ESTIMATE_REFRESH_INTERVAL.as_nanos() as i64;
        (self.method >= Method::Asa)
            .then(|| Time::from_nanos(now.as_nanos() / period * period) + ESTIMATE_REFRESH_INTERVAL)
    }

    /// Whether the current estimate of a send time differs noticeably from the earlier estimate in
    /// `send_time`.
    pub(crate) fn has_shifted(&self, send_time: SendTime) -> Result<bool> {
        let sent = self.asa.sent(send_time.from, send_time.stamp, send_time.arrived)?.into_option();
        Ok(sent.is_some_and(|sent| sent.seconds_since(send_time.sent).abs() > MIN_ESTIMATE_SHIFT))
    }

    /// When an ownership offer that is made to `peer` at `now` times out.
    pub(crate) fn offer_deadline(&self, now: Time, peer: PeerId) -> Result<Time> {
        let delay =
            self.asa.paths()?.iter().find(|path| path.peer == peer).map_or(0.0, |path| path.delay);
        let travel = Duration::try_from_secs_f64(2.0 * delay * OFFER_ROUND_TRIPS);
        Ok(now + OFFER_TIMEOUT + travel.unwrap_or_default())
    }

    /// The local lag for the objects that this participant owns.
    pub(crate) fn lag(&mut self, now: Time) -> Result<Lag> {
        let (lag, stale_at) = &mut self.automatic_lag;
        match self.lag_choice {
            LagChoice::Fixed(lag) => return Ok(lag),
            LagChoice::Auto if now < *stale_at => {}
            LagChoice::Auto => {
                let worst_delay = |path: &Path| path.delay + JITTER_MARGIN * path.jitter;
                let needed = self.asa.paths()?.iter().map(worst_delay).fold(0.0, f64::max);
                if !(0.0..2.0 * LAG_STEP).contains(&(lag.duration().as_secs_f64() - needed)) {
                    *lag = Lag::from_seconds((needed / LAG_STEP).ceil() * LAG_STEP);
                }
                *stale_at = now + ESTIMATE_REFRESH_INTERVAL;
            }
        }
        Ok(*lag)
    }
}

/// An exponential moving average of the messages per second that an object's owner sends.
#[derive(Default)]
pub(crate) struct ActionRate {
    per_second: f64,
    as_of: Time,
}

impl ActionRate {
    pub(crate) fn record(&mut self, now: Time) {
        *self = Self { per_second: self.per_second(now) + 1.0 / RATE_TIME_CONSTANT, as_of: now };
    }

    pub(crate) fn per_second(&self, now: Time) -> f64 {
        self.per_second * (-now.since(self.as_of).as_secs_f64() / RATE_TIME_CONSTANT).exp()
    }
}
