//! Whether one sender is there. It is believed only once it, or somebody who vouches for it, has
//! answered a challenge of ours. So a recording of a session cannot be played to a newcomer, or
//! bring back somebody who has gone.
//!
//! Whoever is believed is a peer. In a world with cells it must also beat on a channel of ours.

use madake_module::Time;
use madake_world::channels::{ChannelId, Parting};
use std::time::Duration;

/// Between two beats, except in a crowd.
pub(crate) const USUAL_INTERVAL: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_INTERVAL: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_millis(500);
/// After this much silence a peer is probed, and a stranger is no longer challenged.
pub(crate) const SUSPICION: Duration = Duration::from_secs(3);
/// During this part of a silence, a watcher tells everybody of it.
const ALARM: std::ops::Range<Duration> = Duration::from_secs(5)..Duration::from_secs(6);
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
    Believed,
    Leaving {
        since: Time,
    },
    Gone,
}

/// How soon a sender's silence counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attention {
    /// Only after it has missed its beats, however rare those are.
    Casual,
    /// From this time, until it is next heard.
    Doubting(Time),
    /// At once: it is one of the few whom we watch for the crowd.
    Watching(Time),
}

/// A sender's last sign of presence.
#[derive(Clone, Copy)]
pub(crate) struct Beat {
    pub(crate) heard: Time,
    pub(crate) channel: ChannelId,
    pub(crate) interval: Duration,
}

impl Beat {
    /// How much longer than usual its sender may be silent.
    fn slack(self) -> Duration {
        self.interval.saturating_sub(USUAL_INTERVAL) * 3
    }

    fn expiry(self) -> Time {
        self.heard + self.slack() + SILENCE
    }
}

/// What is due for a sender.
pub(crate) enum Step {
    Challenge,
    /// A challenge to that sender alone.
    Probe,
    /// Likewise, and everybody on this channel is to be told that it is absent.
    Alarm(ChannelId),
    /// It is no longer believed.
    Loss,
}

pub(crate) struct Liveness {
    has_cells: bool,
    standing: Standing,
    attention: Attention,
    /// Whether the consumers have been told of it.
    is_peer: bool,
    last_heard: Time,
    beat: Option<Beat>,
    /// What our clock and its own read when it last answered.
    clocks: Option<(Time, Time)>,
    /// The earliest time for the next challenge or probe, and the wait after that one.
    retry: (Time, Duration),
    /// The least that was measured since it was believed.
    round_trip: Duration,
    remeasurements_left: u8,
}

impl Liveness {
    pub(crate) fn new(now: Time, has_cells: bool) -> Self {
        Self {
            has_cells,
            standing: Standing::Stranger,
            attention: Attention::Casual,
            is_peer: false,
            last_heard: now,
            beat: None,
            clocks: None,
            retry: (now, FIRST_RETRY),
            round_trip: SILENCE,
            remeasurements_left: REMEASUREMENTS,
        }
    }

    /// Whether its messages count.
    pub(crate) fn is_believed(&self) -> bool {
        matches!(self.standing, Standing::Believed | Standing::Leaving { .. })
    }

    pub(crate) fn is_staying(&self) -> bool {
        self.is_peer && self.standing == Standing::Believed
    }

    /// Its last beat, if it is a peer or is about to become one.
    pub(crate) fn beat(&self, now: Time) -> Option<Beat> {
        let is_awaited = self.standing == Standing::Stranger && now < self.last_heard + SUSPICION;
        self.beat.filter(|_| self.is_staying() || is_awaited)
    }

    /// Whether it counts for nothing, and nothing is due for it, until it is heard of again.
    pub(crate) fn is_dormant(&self, now: Time) -> bool {
        !self.is_believed()
            && !self.is_peer
            && self.beat(now).is_none()
            && self.next_step().is_none()
    }

    pub(crate) fn is_in_doubt(&self, now: Time) -> bool {
        matches!(self.attention, Attention::Doubting(_)) || now >= self.silent_since() + ALARM.start
    }

    pub(crate) fn last_heard(&self) -> Time {
        self.last_heard
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.round_trip
    }

    pub(crate) fn hear(&mut self, now: Time) {
        self.last_heard = now;
        if let Attention::Doubting(_) = self.attention {
            self.attention = Attention::Casual;
        }
    }

    pub(crate) fn handle_beat(&mut self, beat: Beat) {
        self.beat = Some(Beat { interval: beat.interval.min(LONGEST_INTERVAL), ..beat });
    }

    /// Whether this answer, with its sender's stamp, makes a stranger believed.
    pub(crate) fn handle_answer(&mut self, now: Time, asked: Time, stamp: Time) -> bool {
        if asked > now || now.since(asked) >= SILENCE {
            return false;
        }
        (self.round_trip, self.clocks) =
            (self.round_trip.min(now.since(asked)), Some((now, stamp)));
        self.believe(now)
    }

    /// Likewise for the word of a peer who is this far away.
    pub(crate) fn handle_vouch(&mut self, now: Time, beat: Beat, round_trip: Duration) -> bool {
        let is_news = self.believe(now);
        if is_news {
            (self.last_heard, self.round_trip, self.remeasurements_left) = (now, round_trip, 0);
        }
        if !self.is_peer {
            self.handle_beat(beat);
        }
        is_news
    }

    /// Likewise for the stamp of its newest datagram. Among cells, people pass in and out of earshot
    /// all the time, and a clock that has kept up with ours shows that this is no recording.
    pub(crate) fn handle_stamp(&mut self, now: Time, stamp: Time) -> bool {
        let is_recent = |(ours, theirs)| now.since(ours) < stamp.since(theirs) + SUSPICION;
        self.has_cells && self.clocks.is_some_and(is_recent) && self.believe(now)
    }

    pub(crate) fn handle_goodbye(&mut self, now: Time) {
        self.standing = match self.standing {
            Standing::Believed => Standing::Leaving { since: now },
            Standing::Stranger => Standing::Gone,
            other => other,
        };
    }

    /// Somebody misses it. It has a second to speak up before we probe it ourselves.
    pub(crate) fn doubt(&mut self, now: Time) {
        if self.attention == Attention::Casual && now >= self.last_heard + SUSPICION {
            self.attention = Attention::Doubting(now + USUAL_INTERVAL - SUSPICION);
        }
    }

    pub(crate) fn set_watched(&mut self, now: Time, is_watched: bool) {
        self.attention = match (self.attention, is_watched) {
            (Attention::Casual, true) => Attention::Watching(now),
            (Attention::Doubting(since), true) => Attention::Watching(since),
            (Attention::Watching(_), false) => Attention::Casual,
            (unchanged, _) => unchanged,
        };
    }

    /// Puts off a stranger's first challenge, or its next.
    pub(crate) fn put_off(&mut self, until: Time) {
        self.retry.0 = until;
    }

    /// Whether it has been challenged once only, or was about to be.
    pub(crate) fn is_first_challenge(&self) -> bool {
        self.retry.1 == FIRST_RETRY * 2
    }

    /// Whether it has just become a peer.
    pub(crate) fn take_arrival(&mut self, now: Time) -> bool {
        let is_arrival = !self.is_peer && self.standing == Standing::Believed && self.is_near(now);
        self.is_peer |= is_arrival;
        is_arrival
    }

    /// How it has just ceased to be one, if it has.
    pub(crate) fn take_parting(&mut self, now: Time) -> Option<Parting> {
        if !self.is_peer || self.is_believed() && self.is_near(now) {
            return None;
        }
        (self.is_peer, self.beat, self.attention) = (false, None, Attention::Casual);
        Some(match self.standing {
            Standing::Gone => Parting::Goodbye,
            _ if self.has_cells => Parting::Distance,
            _ => Parting::Silence,
        })
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let expiry = self.beat.filter(|_| self.has_cells && self.is_peer).map(Beat::expiry);
        self.next_step().into_iter().chain(expiry).min()
    }

    pub(crate) fn poll(&mut self, now: Time) -> Option<Step> {
        self.next_step().filter(|due| *due <= now)?;
        self.retry = (now + self.retry.1, (self.retry.1 * 2).min(LAST_RETRY));
        let silence = now.since(self.silent_since());
        Some(match (self.standing, self.attention, self.beat) {
            (Standing::Stranger, ..) => Step::Challenge,
            (Standing::Believed, Attention::Watching(_), Some(beat))
                if ALARM.contains(&silence) =>
            {
                Step::Alarm(beat.channel)
            }
            (Standing::Believed, ..) if silence < SILENCE => {
                self.remeasurements_left = self.remeasurements_left.saturating_sub(1);
                Step::Probe
            }
            (Standing::Believed, ..) => {
                (self.standing, self.retry) = (Standing::Stranger, (now, FIRST_RETRY));
                if !self.has_cells {
                    (self.round_trip, self.remeasurements_left) = (SILENCE, REMEASUREMENTS);
                }
                Step::Loss
            }
            (Standing::Leaving { .. } | Standing::Gone, ..) => {
                self.standing = Standing::Gone;
                Step::Loss
            }
        })
    }

    fn next_step(&self) -> Option<Time> {
        let (retry, silent_since) = (self.retry.0, self.silent_since());
        match self.standing {
            Standing::Stranger => (retry < self.last_heard + SUSPICION).then_some(retry),
            // A probe would be answered from any distance.
            Standing::Believed if self.has_cells && self.attention == Attention::Casual => {
                Some(silent_since + SILENCE)
            }
            Standing::Believed
                if self.round_trip > DOUBTFUL_ROUND_TRIP && self.remeasurements_left > 0 =>
            {
                Some(retry)
            }
            Standing::Believed => {
                Some(retry.max(silent_since + SUSPICION).min(silent_since + SILENCE))
            }
            Standing::Leaving { since } => Some(since + LINGER),
            Standing::Gone => None,
        }
    }

    /// From when its silence counts.
    fn silent_since(&self) -> Time {
        let casually = self.last_heard + self.beat.map(Beat::slack).unwrap_or_default();
        match self.attention {
            Attention::Casual => casually,
            Attention::Doubting(since) | Attention::Watching(since) => {
                since.clamp(self.last_heard, casually)
            }
        }
    }

    fn is_near(&self, now: Time) -> bool {
        !self.has_cells || self.beat.is_some_and(|beat| now < beat.expiry())
    }

    fn believe(&mut self, now: Time) -> bool {
        let is_news = self.standing == Standing::Stranger;
        if is_news {
            (self.standing, self.retry) = (Standing::Believed, (now, LAST_RETRY));
        }
        is_news
    }
}
