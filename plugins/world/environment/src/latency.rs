//! When the others' words were spoken, and how late to show our own.

use madake_kit::LagChoice;
use madake_module::{Host, Result, Time};
use madake_world::asa::{Asa, Method, Path};
use madake_world::{Lag, PeerId};
use std::time::Duration;

/// How often estimates are looked at again.
const ESTIMATE_REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// A smaller change in an estimate is not worth restoring an object for, in seconds.
const MIN_ESTIMATE_SHIFT: f64 = 0.0002;
/// An automatic lag allows for so many standard deviations of jitter.
const JITTER_MARGIN: f64 = 3.0;
/// It is a multiple of this, in seconds, since each change makes a moving object jump.
const LAG_STEP: f64 = 0.02;
/// An offer stands for this long, and for so many round trips: enough to repair it and its answer.
const OFFER_TIMEOUT: Duration = Duration::from_secs(3);
const OFFER_ROUND_TRIPS: f64 = 3.0;
/// Actions count for about this many seconds.
const RATE_TIME_CONSTANT: f64 = 2.0;

/// When a message was sent, or a state saved.
#[derive(Clone, Copy)]
pub(crate) struct SendTime {
    from: PeerId,
    /// On the sender's clock.
    pub(crate) stamp: Time,
    arrived: Time,
    /// On ours.
    pub(crate) sent: Time,
}

pub(crate) struct LatencyCompensator {
    asa: Asa,
    pub(crate) method: Method,
    lag_choice: LagChoice,
    /// The automatic lag, and when to measure it again.
    automatic_lag: (Lag, Time),
    /// The last that was worked out, and when. The messages of a datagram share it.
    last: Option<(SendTime, Time)>,
}

impl LatencyCompensator {
    pub(crate) fn new<M: 'static>(host: &Host<M>) -> Result<Self> {
        let (asa, lag_choice) =
            (host.service::<Asa>()?, host.setting("environment.lag")?.unwrap_or_default());
        Ok(Self {
            method: asa.method()?,
            asa,
            lag_choice,
            automatic_lag: Default::default(),
            last: None,
        })
    }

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
        Ok(self.last.insert((SendTime { from, stamp, arrived, sent }, now)).0)
    }

    /// When to ask [`has_shifted`](Self::has_shifted), if estimates can change. It is the same time
    /// for all objects, so that they cost one turn.
    pub(crate) fn next_estimate_check(&self, now: Time) -> Option<Time> {
        let period = ESTIMATE_REFRESH_INTERVAL.as_nanos() as i64;
        (self.method >= Method::Asa)
            .then(|| Time::from_nanos(now.as_nanos() / period * period) + ESTIMATE_REFRESH_INTERVAL)
    }

    pub(crate) fn has_shifted(&self, send_time: SendTime) -> Result<bool> {
        let sent = self.asa.sent(send_time.from, send_time.stamp, send_time.arrived)?.into_option();
        Ok(sent.is_some_and(|sent| sent.seconds_since(send_time.sent).abs() > MIN_ESTIMATE_SHIFT))
    }

    /// When an offer that is made to `peer` now is to lapse.
    pub(crate) fn offer_deadline(&self, now: Time, peer: PeerId) -> Result<Time> {
        let delay = self.asa.paths()?.iter().find(|it| it.peer == peer).map_or(0.0, |it| it.delay);
        let travel = Duration::try_from_secs_f64(2.0 * delay * OFFER_ROUND_TRIPS);
        Ok(now + OFFER_TIMEOUT + travel.unwrap_or_default())
    }

    /// For the objects that we own.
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

/// How often an object's owner has sent something lately.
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
