//! When the others' words were spoken, and how late to show our own.

use madake_kit::LagChoice;
use madake_module::{Host, Result, Time};
use madake_world::asa::{Asa, Method, Path};
use madake_world::{Lag, PeerId};
use std::time::Duration;

/// How often estimates are looked at again.
const REVIEW: Duration = Duration::from_millis(500);
/// A smaller change in an estimate is not worth restoring an object for, in seconds.
const NEGLIGIBLE: f64 = 0.0002;
/// An automatic lag allows for so many standard deviations of jitter.
const JITTERS: f64 = 3.0;
/// It is a multiple of this, in seconds, since each change makes a moving object jump.
const LAG_STEP: f64 = 0.02;
/// An offer stands for this long, and for so many round trips: enough to repair it and its answer.
const OFFER_TIME: Duration = Duration::from_secs(3);
const OFFER_ROUND_TRIPS: f64 = 3.0;
/// Actions count for about this many seconds.
const ACTIVITY_MEMORY: f64 = 2.0;

/// When a message was sent, or a state saved.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    from: PeerId,
    /// On the sender's clock.
    pub(crate) stamp: Time,
    arrived: Time,
    /// On ours.
    pub(crate) sent: Time,
}

pub(crate) struct Timing {
    asa: Asa,
    pub(crate) method: Method,
    choice: LagChoice,
    /// The automatic lag, and when to measure it again.
    automatic: (Lag, Time),
    /// The last that was worked out, and when. The messages of a datagram share it.
    last: Option<(Moment, Time)>,
}

impl Timing {
    pub(crate) fn new<M: 'static>(host: &Host<M>) -> Result<Self> {
        let (asa, choice) =
            (host.service::<Asa>()?, host.setting("environment.lag")?.unwrap_or_default());
        Ok(Self { method: asa.method()?, asa, choice, automatic: Default::default(), last: None })
    }

    pub(crate) fn moment(
        &mut self,
        now: Time,
        from: PeerId,
        stamp: Time,
        arrived: Time,
    ) -> Result<Moment> {
        if let Some((last, then)) = self.last
            && (last.from, last.stamp, last.arrived, then) == (from, stamp, arrived, now)
        {
            return Ok(last);
        }
        let sent = self.asa.sent(from, stamp, arrived)?.unwrap_or(arrived).min(now);
        Ok(self.last.insert((Moment { from, stamp, arrived, sent }, now)).0)
    }

    /// When to ask [`has_shifted`](Self::has_shifted), if estimates can change. It is the same time
    /// for all objects, so that they cost one turn.
    pub(crate) fn next_review(&self, now: Time) -> Option<Time> {
        let period = REVIEW.as_nanos() as i64;
        (self.method >= Method::Asa)
            .then(|| Time::from_nanos(now.as_nanos() / period * period) + REVIEW)
    }

    pub(crate) fn has_shifted(&self, moment: Moment) -> Result<bool> {
        let sent = self.asa.sent(moment.from, moment.stamp, moment.arrived)?.into_option();
        Ok(sent.is_some_and(|sent| sent.seconds_since(moment.sent).abs() > NEGLIGIBLE))
    }

    /// When an offer that is made to `peer` now is to lapse.
    pub(crate) fn lapse(&self, now: Time, peer: PeerId) -> Result<Time> {
        let delay = self.asa.paths()?.iter().find(|it| it.peer == peer).map_or(0.0, |it| it.delay);
        let travel = Duration::try_from_secs_f64(2.0 * delay * OFFER_ROUND_TRIPS);
        Ok(now + OFFER_TIME + travel.unwrap_or_default())
    }

    /// For the objects that we own.
    pub(crate) fn lag(&mut self, now: Time) -> Result<Lag> {
        let (lag, stale_at) = &mut self.automatic;
        match self.choice {
            LagChoice::Fixed(lag) => return Ok(lag),
            LagChoice::Auto if now < *stale_at => {}
            LagChoice::Auto => {
                let slowest = |path: &Path| path.delay + JITTERS * path.jitter;
                let needed = self.asa.paths()?.iter().map(slowest).fold(0.0, f64::max);
                if !(0.0..2.0 * LAG_STEP).contains(&(lag.duration().as_secs_f64() - needed)) {
                    *lag = Lag::from_seconds((needed / LAG_STEP).ceil() * LAG_STEP);
                }
                *stale_at = now + REVIEW;
            }
        }
        Ok(*lag)
    }
}

/// How often an object's owner has sent something lately.
#[derive(Default)]
pub(crate) struct Activity {
    per_second: f64,
    as_of: Time,
}

impl Activity {
    pub(crate) fn note(&mut self, now: Time) {
        *self = Self { per_second: self.per_second(now) + 1.0 / ACTIVITY_MEMORY, as_of: now };
    }

    pub(crate) fn per_second(&self, now: Time) -> f64 {
        self.per_second * (-now.since(self.as_of).as_secs_f64() / ACTIVITY_MEMORY).exp()
    }
}
