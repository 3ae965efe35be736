//! The election of a coordinator, and the exchange of reports and moves with it. There is no I/O
//! and no clock here.
//!
//! The coordinator broadcasts a heartbeat each second. A participant that hears none takes over
//! after a random wait, and of two coordinators the one with the lower id stays. The coordinator has
//! only soft state, which the next reports rebuild.

use crate::coordinator::{Coordinator, HEARTBEAT_INTERVAL, MOVE_COOLDOWN};
use crate::message::{LoadReport, PartitionMessage};
use crate::problem::PlacementProblem;
use madake_module::Time;
use madake_world::{PeerId, channels::Delivery};
use std::time::Duration;
use tracing::debug;

/// A follower takes over after this long without a heartbeat, plus a random wait of up to as much.
const COORDINATOR_TIMEOUT: Duration = Duration::from_secs(4);
/// The longest random wait is `e` to this power times as likely as the shortest, so that few
/// participants take over at once.
const ELECTION_BACKOFF_STEEPNESS: f64 = 6.0;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

enum ElectionRole {
    Follower { coordinator: Option<PeerId>, take_over_at: Time },
    Coordinator(Box<Coordinator>),
}

pub(crate) struct Election {
    me: PeerId,
    /// The addresses of all the session's relays.
    relays: Vec<String>,
    role: ElectionRole,
    next_report: Time,
    next_move_allowed: Time,
    pending_move: Option<String>,
    random: fastrand::Rng,
    outbox: Vec<(Delivery, PartitionMessage)>,
}

impl Election {
    pub(crate) fn new(me: PeerId, relays: Vec<String>, now: Time) -> Self {
        let mut this = Self {
            me,
            relays,
            role: ElectionRole::Follower { coordinator: None, take_over_at: now },
            next_report: now,
            next_move_allowed: now,
            pending_move: None,
            random: fastrand::Rng::with_seed(me.0),
            outbox: Vec::new(),
        };
        this.follow(now, None);
        this
    }

    pub(crate) fn is_coordinator(&self) -> bool {
        matches!(self.role, ElectionRole::Coordinator(_))
    }

    pub(crate) fn handle_message(&mut self, now: Time, from: PeerId, message: &[u8]) {
        let Ok(message) = postcard::from_bytes(message) else { return };
        match (message, &mut self.role) {
            (PartitionMessage::Heartbeat, ElectionRole::Coordinator(_)) if from < self.me => {
                debug!(coordinator = %from, "yielding to a coordinator with a lower id");
                self.follow(now, Some(from));
            }
            // A higher id is followed only once the present coordinator seems to have died.
            (PartitionMessage::Heartbeat, ElectionRole::Follower { coordinator, take_over_at })
                if coordinator.is_none_or(|present| from <= present)
                    || *take_over_at < now + COORDINATOR_TIMEOUT / 2 =>
            {
                if *coordinator != Some(from) {
                    debug!(coordinator = %from, "following a new coordinator");
                }
                self.follow(now, Some(from));
            }
            (PartitionMessage::Report(report), ElectionRole::Coordinator(coordinator)) => {
                coordinator.handle_report(now, from, report);
            }
            (PartitionMessage::Move(relay), ElectionRole::Follower { coordinator, .. })
                if *coordinator == Some(from) =>
            {
                self.accept_move(now, relay);
            }
            _ => {}
        }
    }

    /// Runs the timers. `report` gives our measurements, or `None` while we have no relay. If a
    /// problem is returned, the caller solves it and passes the moves to `handle_plan`.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        report: impl FnOnce() -> Option<LoadReport>,
    ) -> Option<PlacementProblem> {
        if matches!(self.role, ElectionRole::Follower { take_over_at, .. } if take_over_at <= now) {
            debug!("no coordinator is heard, so this participant takes over");
            self.role = ElectionRole::Coordinator(Box::new(Coordinator::new(now)));
        }
        if self.next_report <= now {
            self.next_report = now + REPORT_INTERVAL;
            match (report(), &mut self.role) {
                (Some(report), ElectionRole::Coordinator(coordinator)) => {
                    coordinator.handle_report(now, self.me, report);
                }
                (Some(report), ElectionRole::Follower { coordinator: Some(coordinator), .. }) => {
                    let delivery = Delivery::UnreliableTo(*coordinator);
                    self.outbox.push((delivery, PartitionMessage::Report(report)));
                }
                (Some(_), ElectionRole::Follower { coordinator: None, .. }) => {}
                // A disconnected participant must not elect itself, or it would return as a rival.
                (None, _) => self.follow(now, None),
            }
        }
        let ElectionRole::Coordinator(coordinator) = &mut self.role else { return None };
        if coordinator.poll_heartbeat(now) {
            self.outbox.push((Delivery::Unreliable, PartitionMessage::Heartbeat));
        }
        coordinator.poll_problem(now, &self.relays)
    }

    /// Tells each participant in `moves` its new relay, if we are still the coordinator.
    pub(crate) fn handle_plan(&mut self, now: Time, moves: Vec<(PeerId, String)>) {
        for (peer, relay) in moves {
            let ElectionRole::Coordinator(coordinator) = &mut self.role else { return };
            coordinator.note_move(now, peer, &relay);
            if peer == self.me {
                self.accept_move(now, relay);
            } else {
                self.outbox.push((Delivery::UnreliableTo(peer), PartitionMessage::Move(relay)));
            }
        }
    }

    pub(crate) fn poll_deadline(&self) -> Time {
        self.next_report.min(match &self.role {
            ElectionRole::Follower { take_over_at, .. } => *take_over_at,
            ElectionRole::Coordinator(coordinator) => coordinator.poll_deadline(),
        })
    }

    pub(crate) fn take_messages(&mut self) -> impl Iterator<Item = (Delivery, Vec<u8>)> {
        self.outbox.drain(..).map(|(delivery, message)| (delivery, madake_kit::encoded(&message)))
    }

    /// The relay that this participant has been told to move to.
    pub(crate) fn take_move(&mut self) -> Option<String> {
        self.pending_move.take()
    }

    /// Becomes a follower, and restarts the election timer with a new random wait.
    fn follow(&mut self, now: Time, coordinator: Option<PeerId>) {
        let steepness = ELECTION_BACKOFF_STEEPNESS;
        let wait = (self.random.f64() * steepness.exp_m1()).ln_1p() / steepness;
        let take_over_at = now + COORDINATOR_TIMEOUT.mul_f64(1.0 + wait);
        self.role = ElectionRole::Follower { coordinator, take_over_at };
    }

    fn accept_move(&mut self, now: Time, relay: String) {
        if now >= self.next_move_allowed {
            debug!(?relay, "the coordinator moves this participant to another relay");
            self.pending_move = Some(relay);
            // The cooldown is a second shorter than the coordinator's, to allow for network delay.
            self.next_move_allowed = now + MOVE_COOLDOWN - HEARTBEAT_INTERVAL;
        }
    }
}
