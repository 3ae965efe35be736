//! The failure detector for one remote participant: verification, heartbeats and the peer timeout.
//!
//! A sender is verified only once it, or a peer who vouches for it, has answered a challenge of
//! ours. So a recording of a session cannot be replayed to a newcomer, or revive a peer that has
//! left.
//!
//! A verified sender is a peer. In a world with cells it must also send heartbeats on a channel
//! that we subscribe to.

use madake_module::Time;
use madake_world::channels::{ChannelId, Parting};
use std::time::Duration;

/// The time between a participant's heartbeats, except in a crowd.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A cap on our own heartbeat interval, and on the interval that a peer announces.
pub(crate) const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(600);
/// Challenges and probes are retried with exponential backoff, starting from this interval.
const MIN_CHALLENGE_INTERVAL: Duration = Duration::from_millis(50);
const MAX_CHALLENGE_INTERVAL: Duration = Duration::from_millis(500);
/// After this much silence a peer is probed, and an unverified sender is no longer challenged.
pub(crate) const SUSPECT_TIMEOUT: Duration = Duration::from_secs(3);
/// While a watched peer's silence is in this range, its watcher broadcasts `Suspect` frames.
const SUSPECT_REPORT_WINDOW: std::ops::Range<Duration> =
    Duration::from_secs(5)..Duration::from_secs(6);
/// The peer timeout: a peer that is silent for this long has timed out, and is dropped. A challenge
/// response that takes this long is ignored.
const PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// A round trip longer than this may be due to a busy moment, so it is measured again, up to
/// [`MAX_REMEASUREMENTS`] times.
const REMEASURE_ROUND_TRIP_ABOVE: Duration = Duration::from_millis(300);
const MAX_REMEASUREMENTS: u8 = 10;
/// A peer's messages are accepted for this long after its goodbye, which can overtake them because
/// they travel on other channels.
const GOODBYE_GRACE_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum PeerState {
    /// The sender is new to us, or has timed out.
    Unverified,
    /// The sender has proved that it is running now.
    Verified,
    /// The sender has said goodbye, less than [`GOODBYE_GRACE_PERIOD`] ago.
    Leaving { since: Time },
    /// The sender has said goodbye, and can never be verified again.
    Gone,
}

/// How soon a peer's silence starts to count towards the peer timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Monitoring {
    /// Silence counts only after the peer has missed its heartbeats, however rare those are.
    Passive,
    /// The peer is suspected of having failed. Silence counts from this time, until it is next
    /// heard.
    Suspected(Time),
    /// The peer is one of the few that we watch for a crowd. Silence counts from this time.
    Watched(Time),
}

/// When and where a peer's latest heartbeat was heard, and the interval that it announced.
#[derive(Clone, Copy)]
pub(crate) struct LastHeartbeat {
    pub(crate) heard: Time,
    pub(crate) channel: ChannelId,
    pub(crate) interval: Duration,
}

impl LastHeartbeat {
    /// How much is added to the timeouts of a peer whose heartbeats are rarer than usual.
    fn extra_timeout(self) -> Duration {
        self.interval.saturating_sub(HEARTBEAT_INTERVAL) * 3
    }

    /// In a world with cells, when the peer is out of range unless another heartbeat comes.
    fn expiry(self) -> Time {
        self.heard + self.extra_timeout() + PEER_TIMEOUT
    }
}

/// What the endpoint must do about a remote participant now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LivenessAction {
    /// Challenge the unverified sender.
    Challenge,
    /// Send the verified peer a unicast challenge, to end its silence or to measure the round trip.
    Probe,
    /// Probe the peer, and broadcast on this channel that it is suspected of having failed.
    ProbeAndReport(ChannelId),
    /// The peer has been silent for [`PEER_TIMEOUT`], and is no longer verified.
    TimedOut,
    /// The grace period after the peer's goodbye has ended.
    Left,
}

/// Our clock and a peer's, as they read for one message.
#[derive(Clone, Copy)]
struct ClockReadings {
    ours: Time,
    theirs: Time,
}

pub(crate) struct Liveness {
    has_cells: bool,
    state: PeerState,
    monitoring: Monitoring,
    /// Whether consumers have had a `PeerJoined` for the sender, and no `PeerLeft` since.
    is_peer: bool,
    last_heard: Time,
    heartbeat: Option<LastHeartbeat>,
    /// The clock readings of the peer's latest challenge response.
    last_response: Option<ClockReadings>,
    /// The earliest time for the next challenge or probe.
    next_challenge: Time,
    /// The wait that follows the next challenge or probe.
    challenge_interval: Duration,
    /// The least round trip measured since the peer was verified.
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
            last_response: None,
            next_challenge: now,
            challenge_interval: MIN_CHALLENGE_INTERVAL,
            round_trip: PEER_TIMEOUT,
            remeasurements_left: MAX_REMEASUREMENTS,
        }
    }

    /// Whether the sender's messages are accepted.
    pub(crate) fn is_verified(&self) -> bool {
        matches!(self.state, PeerState::Verified | PeerState::Leaving { .. })
    }

    /// Whether the sender has joined, and has neither said goodbye nor timed out.
    pub(crate) fn is_active_peer(&self) -> bool {
        self.is_peer && self.state == PeerState::Verified
    }

    /// The sender's latest heartbeat, if the sender is an active peer or is still being challenged.
    pub(crate) fn last_heartbeat(&self, now: Time) -> Option<LastHeartbeat> {
        let is_awaited =
            self.state == PeerState::Unverified && now < self.last_heard + SUSPECT_TIMEOUT;
        self.heartbeat.filter(|_| self.is_active_peer() || is_awaited)
    }

    /// Whether the sender is no member, and has no timer running until it is heard again.
    pub(crate) fn is_dormant(&self, now: Time) -> bool {
        !self.is_verified()
            && !self.is_peer
            && self.last_heartbeat(now).is_none()
            && self.next_action_at().is_none()
    }

    /// Whether the peer may have failed, so that we must not vouch for it.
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

    /// Handles the response to a challenge that we sent at `asked`. `stamp` is on the sender's
    /// clock. Returns whether the sender has just become verified.
    pub(crate) fn handle_challenge_response(
        &mut self,
        now: Time,
        asked: Time,
        stamp: Time,
    ) -> bool {
        if asked > now || now.since(asked) >= PEER_TIMEOUT {
            return false;
        }
        self.round_trip = self.round_trip.min(now.since(asked));
        self.last_response = Some(ClockReadings { ours: now, theirs: stamp });
        self.verify(now)
    }

    /// Handles a vouch for this participant, from a peer that is `round_trip` away. Returns whether
    /// the participant has just become verified.
    pub(crate) fn handle_vouch(
        &mut self,
        now: Time,
        heartbeat: LastHeartbeat,
        round_trip: Duration,
    ) -> bool {
        let is_newly_verified = self.verify(now);
        if is_newly_verified {
            (self.last_heard, self.round_trip, self.remeasurements_left) = (now, round_trip, 0);
        }
        if !self.is_peer {
            self.handle_heartbeat(heartbeat);
        }
        is_newly_verified
    }

    /// Handles the timestamp of the sender's newest datagram, and returns whether the sender has
    /// just become verified.
    ///
    /// With cells, participants pass in and out of range all the time. A returning one needs no new
    /// challenge if its clock has kept up with ours, which shows that the datagram is no replay.
    pub(crate) fn handle_timestamp(&mut self, now: Time, stamp: Time) -> bool {
        let is_recent = |ClockReadings { ours, theirs }| {
            now.since(ours) < stamp.since(theirs) + SUSPECT_TIMEOUT
        };
        self.has_cells && self.last_response.is_some_and(is_recent) && self.verify(now)
    }

    /// Returns whether this is the sender's first goodbye.
    pub(crate) fn handle_goodbye(&mut self, now: Time) -> bool {
        self.state = match self.state {
            PeerState::Verified => PeerState::Leaving { since: now },
            PeerState::Unverified => PeerState::Gone,
            PeerState::Leaving { .. } | PeerState::Gone => return false,
        };
        true
    }

    /// Marks the peer as suspected. It has one second to be heard before we probe it ourselves.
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

    /// Sends the unverified sender no challenge before `until`.
    pub(crate) fn postpone_challenge(&mut self, until: Time) {
        self.next_challenge = until;
    }

    /// Whether the action that `poll` has just returned is the first challenge to this sender.
    pub(crate) fn is_first_challenge(&self) -> bool {
        self.challenge_interval == MIN_CHALLENGE_INTERVAL * 2
    }

    /// Returns true, once, when the sender has become a peer.
    pub(crate) fn take_joined(&mut self, now: Time) -> bool {
        let has_joined =
            !self.is_peer && self.state == PeerState::Verified && self.is_in_range(now);
        self.is_peer |= has_joined;
        has_joined
    }

    /// Returns the reason, once, when the sender has ceased to be a peer.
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

    /// Advances the state machine. This is where a silent peer times out.
    pub(crate) fn poll(&mut self, now: Time) -> Option<LivenessAction> {
        self.next_action_at().filter(|due| *due <= now)?;
        self.next_challenge = now + self.challenge_interval;
        self.challenge_interval = (self.challenge_interval * 2).min(MAX_CHALLENGE_INTERVAL);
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
                self.state = PeerState::Unverified;
                self.next_challenge = now;
                self.challenge_interval = MIN_CHALLENGE_INTERVAL;
                if !self.has_cells {
                    (self.round_trip, self.remeasurements_left) =
                        (PEER_TIMEOUT, MAX_REMEASUREMENTS);
                }
                LivenessAction::TimedOut
            }
            (PeerState::Leaving { .. } | PeerState::Gone, ..) => {
                self.state = PeerState::Gone;
                LivenessAction::Left
            }
        })
    }

    fn next_action_at(&self) -> Option<Time> {
        let retry = self.next_challenge;
        let silent_since = self.silent_since();
        match self.state {
            PeerState::Unverified => (retry < self.last_heard + SUSPECT_TIMEOUT).then_some(retry),
            // With cells a silent peer is not probed: it would answer even from out of range.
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

    /// The time from which the peer's silence counts towards the timeouts.
    fn silent_since(&self) -> Time {
        let passively =
            self.last_heard + self.heartbeat.map(LastHeartbeat::extra_timeout).unwrap_or_default();
        match self.monitoring {
            Monitoring::Passive => passively,
            Monitoring::Suspected(since) | Monitoring::Watched(since) => {
                since.clamp(self.last_heard, passively)
            }
        }
    }

    fn is_in_range(&self, now: Time) -> bool {
        !self.has_cells || self.heartbeat.is_some_and(|heartbeat| now < heartbeat.expiry())
    }

    /// Returns whether the sender was unverified until now.
    fn verify(&mut self, now: Time) -> bool {
        let is_newly_verified = self.state == PeerState::Unverified;
        if is_newly_verified {
            self.state = PeerState::Verified;
            self.next_challenge = now;
            self.challenge_interval = MAX_CHALLENGE_INTERVAL;
        }
        is_newly_verified
    }
}
