//! Whether one sender is there. It is believed only once it, or somebody who vouches for it, has
//! answered a challenge of ours. So a recording of a session cannot be played to a newcomer, or
//! bring back somebody who has gone.
//!
//! Whoever is believed is a peer. In a world with cells it must also beat on a channel of ours.

use madake_module::Time;
use madake_world::channels::{ChannelId, Parting};
use std::time::Duration;

/// Between two beats, except in a crowd.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
pub(crate) const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(600);
const MIN_CHALLENGE_INTERVAL: Duration = Duration::from_millis(50);
const MAX_CHALLENGE_INTERVAL: Duration = Duration::from_millis(500);
/// After this much silence a peer is probed, and a stranger is no longer challenged.
pub(crate) const SUSPECT_TIMEOUT: Duration = Duration::from_secs(3);
/// During this part of a silence, a watcher tells everybody of it.
const SUSPECT_REPORT_WINDOW: std::ops::Range<Duration> =
    Duration::from_secs(5)..Duration::from_secs(6);
/// After this much it is dropped. An answer that takes longer proves nothing.
const PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// A longer round trip may be due to a busy moment, and is measured again so many times.
const REMEASURE_ROUND_TRIP_ABOVE: Duration = Duration::from_millis(300);
const MAX_REMEASUREMENTS: u8 = 10;
/// A goodbye can overtake the last messages, which travel on other channels.
const GOODBYE_GRACE_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum PeerState {
    /// New to us, or dropped for its silence.
    Unverified,
    Verified,
    Leaving {
        since: Time,
    },
    Gone,
}

/// How soon a sender's silence counts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Monitoring {
    /// Only after it has missed its beats, however rare those are.
    Passive,
    /// From this time, until it is next heard.
    Suspected(Time),
    /// At once: it is one of the few whom we watch for the crowd.
    Watched(Time),
}

/// A sender's last sign of presence.
#[derive(Clone, Copy)]
pub(crate) struct LastHeartbeat {
    pub(crate) heard: Time,
    pub(crate) channel: ChannelId,
    pub(crate) interval: Duration,
}

impl LastHeartbeat {
    /// How much longer than usual its sender may be silent.
    fn extra_timeout(self) -> Duration {
        self.interval.saturating_sub(HEARTBEAT_INTERVAL) * 3
    }

    fn expiry(self) -> Time {
        self.heard + self.extra_timeout() + PEER_TIMEOUT
    }
}

/// What is due for a sender.
pub(crate) enum LivenessAction {
    Challenge,
    /// A challenge to that sender alone.
    Probe,
    /// Likewise, and everybody on this channel is to be told that it is absent.
    ProbeAndReport(ChannelId),
    /// It is no longer believed.
    Loss,
}

pub(crate) struct Liveness {
    has_cells: bool,
    state: PeerState,
    monitoring: Monitoring,
    /// Whether the consumers have been told of it.
    is_peer: bool,
    last_heard: Time,
    heartbeat: Option<LastHeartbeat>,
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
            state: PeerState::Unverified,
            monitoring: Monitoring::Passive,
            is_peer: false,
            last_heard: now,
            heartbeat: None,
            clocks: None,
            retry: (now, MIN_CHALLENGE_INTERVAL),
            round_trip: PEER_TIMEOUT,
            remeasurements_left: MAX_REMEASUREMENTS,
        }
    }

    /// Whether its messages count.
    pub(crate) fn is_verified(&self) -> bool {
        matches!(self.state, PeerState::Verified | PeerState::Leaving { .. })
    }

    pub(crate) fn is_active_peer(&self) -> bool {
        self.is_peer && self.state == PeerState::Verified
    }

    /// Its last beat, if it is a peer or is about to become one.
    pub(crate) fn last_heartbeat(&self, now: Time) -> Option<LastHeartbeat> {
        let is_awaited =
            self.state == PeerState::Unverified && now < self.last_heard + SUSPECT_TIMEOUT;
        self.heartbeat.filter(|_| self.is_active_peer() || is_awaited)
    }

    /// Whether it counts for nothing, and nothing is due for it, until it is heard of again.
    pub(crate) fn is_dormant(&self, now: Time) -> bool {
        !self.is_verified()
            && !self.is_peer
            && self.last_heartbeat(now).is_none()
            && self.next_action_at().is_none()
    }

    pub(crate) fn is_suspected(&self, now: Time) -> bool {
        matches!(self.monitoring, Monitoring::Suspected(_))
            || now >= self.silent_since() + SUSPECT_REPORT_WINDOW.start
    }

    pub(crate) fn last_heard(&self) -> Time {
        self.last_heard
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.round_trip
    }

    pub(crate) fn note_heard(&mut self, now: Time) {
        self.last_heard = now;
        if let Monitoring::Suspected(_) = self.monitoring {
            self.monitoring = Monitoring::Passive;
        }
    }

    pub(crate) fn handle_heartbeat(&mut self, heartbeat: LastHeartbeat) {
        self.heartbeat = Some(LastHeartbeat {
            interval: heartbeat.interval.min(MAX_HEARTBEAT_INTERVAL),
            ..heartbeat
        });
    }

    /// Whether this answer, with its sender's stamp, makes a stranger believed.
    pub(crate) fn handle_challenge_response(
        &mut self,
        now: Time,
        asked: Time,
        stamp: Time,
    ) -> bool {
        if asked > now || now.since(asked) >= PEER_TIMEOUT {
            return false;
        }
        (self.round_trip, self.clocks) =
            (self.round_trip.min(now.since(asked)), Some((now, stamp)));
        self.verify(now)
    }

    /// Likewise for the word of a peer who is this far away.
    pub(crate) fn handle_vouch(
        &mut self,
        now: Time,
        heartbeat: LastHeartbeat,
        round_trip: Duration,
    ) -> bool {
        let is_news = self.verify(now);
        if is_news {
            (self.last_heard, self.round_trip, self.remeasurements_left) = (now, round_trip, 0);
        }
        if !self.is_peer {
            self.handle_heartbeat(heartbeat);
        }
        is_news
    }

    /// Likewise for the stamp of its newest datagram. Among cells, people pass in and out of earshot
    /// all the time, and a clock that has kept up with ours shows that this is no recording.
    pub(crate) fn handle_timestamp(&mut self, now: Time, stamp: Time) -> bool {
        let is_recent = |(ours, theirs)| now.since(ours) < stamp.since(theirs) + SUSPECT_TIMEOUT;
        self.has_cells && self.clocks.is_some_and(is_recent) && self.verify(now)
    }

    pub(crate) fn handle_goodbye(&mut self, now: Time) {
        self.state = match self.state {
            PeerState::Verified => PeerState::Leaving { since: now },
            PeerState::Unverified => PeerState::Gone,
            other => other,
        };
    }

    /// Somebody misses it. It has a second to speak up before we probe it ourselves.
    pub(crate) fn suspect(&mut self, now: Time) {
        if self.monitoring == Monitoring::Passive && now >= self.last_heard + SUSPECT_TIMEOUT {
            self.monitoring = Monitoring::Suspected(now + HEARTBEAT_INTERVAL - SUSPECT_TIMEOUT);
        }
    }

    pub(crate) fn set_watched(&mut self, now: Time, is_watched: bool) {
        self.monitoring = match (self.monitoring, is_watched) {
            (Monitoring::Passive, true) => Monitoring::Watched(now),
            (Monitoring::Suspected(since), true) => Monitoring::Watched(since),
            (Monitoring::Watched(_), false) => Monitoring::Passive,
            (unchanged, _) => unchanged,
        };
    }

    /// Puts off a stranger's first challenge, or its next.
    pub(crate) fn postpone_challenge(&mut self, until: Time) {
        self.retry.0 = until;
    }

    /// Whether it has been challenged once only, or was about to be.
    pub(crate) fn is_first_challenge(&self) -> bool {
        self.retry.1 == MIN_CHALLENGE_INTERVAL * 2
    }

    /// Whether it has just become a peer.
    pub(crate) fn take_joined(&mut self, now: Time) -> bool {
        let is_arrival =
            !self.is_peer && self.state == PeerState::Verified && self.is_in_range(now);
        self.is_peer |= is_arrival;
        is_arrival
    }

    /// How it has just ceased to be one, if it has.
    pub(crate) fn take_left(&mut self, now: Time) -> Option<Parting> {
        if !self.is_peer || self.is_verified() && self.is_in_range(now) {
            return None;
        }
        (self.is_peer, self.heartbeat, self.monitoring) = (false, None, Monitoring::Passive);
        Some(match self.state {
            PeerState::Gone => Parting::Goodbye,
            _ if self.has_cells => Parting::Distance,
            _ => Parting::Silence,
        })
    }

    pub(crate) fn poll_deadline(&self) -> Option<Time> {
        let expiry =
            self.heartbeat.filter(|_| self.has_cells && self.is_peer).map(LastHeartbeat::expiry);
        self.next_action_at().into_iter().chain(expiry).min()
    }

    pub(crate) fn poll(&mut self, now: Time) -> Option<LivenessAction> {
        self.next_action_at().filter(|due| *due <= now)?;
        self.retry = (now + self.retry.1, (self.retry.1 * 2).min(MAX_CHALLENGE_INTERVAL));
        let silence = now.since(self.silent_since());
        Some(match (self.state, self.monitoring, self.heartbeat) {
            (PeerState::Unverified, ..) => LivenessAction::Challenge,
            (PeerState::Verified, Monitoring::Watched(_), Some(heartbeat))
                if SUSPECT_REPORT_WINDOW.contains(&silence) =>
            {
                LivenessAction::ProbeAndReport(heartbeat.channel)
            }
            (PeerState::Verified, ..) if silence < PEER_TIMEOUT => {
                self.remeasurements_left = self.remeasurements_left.saturating_sub(1);
                LivenessAction::Probe
            }
            (PeerState::Verified, ..) => {
                (self.state, self.retry) = (PeerState::Unverified, (now, MIN_CHALLENGE_INTERVAL));
                if !self.has_cells {
                    (self.round_trip, self.remeasurements_left) =
                        (PEER_TIMEOUT, MAX_REMEASUREMENTS);
                }
                LivenessAction::Loss
            }
            (PeerState::Leaving { .. } | PeerState::Gone, ..) => {
                self.state = PeerState::Gone;
                LivenessAction::Loss
            }
        })
    }

    fn next_action_at(&self) -> Option<Time> {
        let (retry, silent_since) = (self.retry.0, self.silent_since());
        match self.state {
            PeerState::Unverified => (retry < self.last_heard + SUSPECT_TIMEOUT).then_some(retry),
            // A probe would be answered from any distance.
            PeerState::Verified if self.has_cells && self.monitoring == Monitoring::Passive => {
                Some(silent_since + PEER_TIMEOUT)
            }
            PeerState::Verified
                if self.round_trip > REMEASURE_ROUND_TRIP_ABOVE && self.remeasurements_left > 0 =>
            {
                Some(retry)
            }
            PeerState::Verified => {
                Some(retry.max(silent_since + SUSPECT_TIMEOUT).min(silent_since + PEER_TIMEOUT))
            }
            PeerState::Leaving { since } => Some(since + GOODBYE_GRACE_PERIOD),
            PeerState::Gone => None,
        }
    }

    /// From when its silence counts.
    fn silent_since(&self) -> Time {
        let casually =
            self.last_heard + self.heartbeat.map(LastHeartbeat::extra_timeout).unwrap_or_default();
        match self.monitoring {
            Monitoring::Passive => casually,
            Monitoring::Suspected(since) | Monitoring::Watched(since) => {
                since.clamp(self.last_heard, casually)
            }
        }
    }

    fn is_in_range(&self, now: Time) -> bool {
        !self.has_cells || self.heartbeat.is_some_and(|heartbeat| now < heartbeat.expiry())
    }

    fn verify(&mut self, now: Time) -> bool {
        let is_news = self.state == PeerState::Unverified;
        if is_news {
            (self.state, self.retry) = (PeerState::Verified, (now, MAX_CHALLENGE_INTERVAL));
        }
        is_news
    }
}
