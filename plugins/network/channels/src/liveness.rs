//! Whether one sender is there. It is believed only once it has answered a challenge of ours, so a
//! recording of a session cannot be played to a newcomer, or bring back somebody who has gone.

use madake_module::Time;
use madake_world::channels::Parting;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_millis(500);
/// After this much silence a peer is probed, and a stranger is no longer challenged.
const SUSPICION: Duration = Duration::from_secs(3);
/// After this much it is dropped. An answer that takes longer proves nothing.
const SILENCE: Duration = Duration::from_secs(10);
/// A longer round trip may be due to a busy moment, and is measured again so many times.
const DOUBTFUL_ROUND_TRIP: Duration = Duration::from_millis(300);
const REMEASUREMENTS: u8 = 10;
/// A goodbye can overtake the last messages, which travel on other channels.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// New to us, or dropped for its silence.
    Stranger,
    Present,
    Leaving {
        since: Time,
    },
    Gone,
}

/// What is due for a sender.
pub(crate) enum Step {
    Challenge,
    /// A challenge to that peer alone.
    Probe,
    Departure(Parting),
}

pub(crate) struct Liveness {
    standing: Standing,
    last_heard: Time,
    /// The earliest time for the next challenge or probe, and the wait after that one.
    retry: (Time, Duration),
    /// The least that was measured since it became present.
    round_trip: Duration,
    remeasurements_left: u8,
}

impl Liveness {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            standing: Standing::Stranger,
            last_heard: now,
            retry: (now, FIRST_RETRY),
            round_trip: SILENCE,
            remeasurements_left: REMEASUREMENTS,
        }
    }

    /// Whether its messages count.
    pub(crate) fn is_believed(&self) -> bool {
        matches!(self.standing, Standing::Present | Standing::Leaving { .. })
    }

    pub(crate) fn is_staying(&self) -> bool {
        self.standing == Standing::Present
    }

    pub(crate) fn last_heard(&self) -> Time {
        self.last_heard
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.round_trip
    }

    pub(crate) fn hear(&mut self, now: Time) {
        self.last_heard = now;
    }

    /// Whether this answer makes a stranger present.
    pub(crate) fn handle_answer(&mut self, now: Time, asked: Time) -> bool {
        if asked > now || now.since(asked) >= SILENCE {
            return false;
        }
        self.round_trip = self.round_trip.min(now.since(asked));
        let is_proof = self.standing == Standing::Stranger;
        if is_proof {
            (self.standing, self.retry) = (Standing::Present, (now, LAST_RETRY));
        }
        is_proof
    }

    pub(crate) fn handle_goodbye(&mut self, now: Time) {
        self.standing = match self.standing {
            Standing::Present => Standing::Leaving { since: now },
            Standing::Stranger => Standing::Gone,
            other => other,
        };
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let (retry, suspect_at) = (self.retry.0, self.last_heard + SUSPICION);
        match self.standing {
            Standing::Stranger => (retry < suspect_at).then_some(retry),
            Standing::Present
                if self.round_trip > DOUBTFUL_ROUND_TRIP && self.remeasurements_left > 0 =>
            {
                Some(retry)
            }
            Standing::Present => Some(retry.max(suspect_at).min(self.last_heard + SILENCE)),
            Standing::Leaving { since } => Some(since + LINGER),
            Standing::Gone => None,
        }
    }

    pub(crate) fn poll(&mut self, now: Time) -> Option<Step> {
        self.poll_deadline().filter(|due| *due <= now)?;
        self.retry = (now + self.retry.1, (self.retry.1 * 2).min(LAST_RETRY));
        Some(match self.standing {
            Standing::Stranger => Step::Challenge,
            Standing::Present if now < self.last_heard + SILENCE => {
                self.remeasurements_left = self.remeasurements_left.saturating_sub(1);
                Step::Probe
            }
            Standing::Present => {
                *self = Self { last_heard: self.last_heard, ..Self::new(now) };
                Step::Departure(Parting::Silence)
            }
            Standing::Leaving { .. } | Standing::Gone => {
                self.standing = Standing::Gone;
                Step::Departure(Parting::Goodbye)
            }
        })
    }
}
