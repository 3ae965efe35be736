//! Who coordinates, and what is said to and by that participant, with no I/O and no clock.
//!
//! The coordinator says so to everyone each second. Whoever hears none takes over after a random wait,
//! and of two the lesser id stays. It holds nothing that the next reports would not bring again.

use crate::problem::{LoadReport, PlacementProblem};
use madake_module::Time;
use madake_world::{PeerId, channels::Delivery};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// After this much silence, and up to as much again, somebody takes over.
const COORDINATOR_TIMEOUT: Duration = Duration::from_secs(4);
/// Early takers are rare: this many times rarer at the start of the wait than at its end, as a power of e.
const ELECTION_BACKOFF_STEEPNESS: f64 = 6.0;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const REPORT_EXPIRY: Duration = Duration::from_secs(7);
const PLAN_INTERVAL: Duration = Duration::from_secs(5);
/// A participant is moved no more often.
const MOVE_COOLDOWN: Duration = Duration::from_secs(12);
/// A relay that nobody has reached in this long after being sent there is shunned for that long.
const MOVE_TIMEOUT: Duration = Duration::from_millis(4500);
const FAILED_RELAY_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(crate) enum PartitionMessage {
    Heartbeat,
    Report(LoadReport),
    Move(String),
}

/// What the coordinator knows.
#[derive(Default)]
struct Coordinator {
    next_heartbeat: Time,
    next_plan: Time,
    reports: BTreeMap<PeerId, (Time, LoadReport)>,
    /// When each was last told to move.
    moved: BTreeMap<PeerId, Time>,
    /// When somebody was last sent to each relay.
    tried: BTreeMap<String, Time>,
    slowness: BTreeMap<String, f64>,
}

enum ElectionRole {
    /// Of whom, if anybody; and when to take over.
    Follower(Option<PeerId>, Time),
    Coordinator(Box<Coordinator>),
}

pub(crate) struct Election {
    me: PeerId,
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
        let (role, random) = (ElectionRole::Follower(None, now), fastrand::Rng::with_seed(me.0));
        let mut this = Self {
            me,
            relays,
            role,
            next_report: now,
            next_move_allowed: now,
            pending_move: None,
            random,
            outbox: Vec::new(),
        };
        this.follow(now, None);
        this
    }

    pub(crate) fn is_coordinator(&self) -> bool {
        matches!(self.role, ElectionRole::Coordinator(_))
    }

    pub(crate) fn handle_message(&mut self, now: Time, from: PeerId, message: &[u8]) {
        match (postcard::from_bytes(message), &mut self.role) {
            (Ok(PartitionMessage::Heartbeat), ElectionRole::Coordinator(_)) if from < self.me => {
                self.follow(now, Some(from))
            }
            (Ok(PartitionMessage::Heartbeat), ElectionRole::Follower(coordinator, until))
                if coordinator.is_none_or(|it| from <= it)
                    || *until < now + COORDINATOR_TIMEOUT / 2 =>
            {
                self.follow(now, Some(from))
            }
            (Ok(PartitionMessage::Report(report)), ElectionRole::Coordinator(coordinator)) => {
                _ = coordinator.reports.insert(from, (now, report))
            }
            (Ok(PartitionMessage::Move(relay)), ElectionRole::Follower(coordinator, _))
                if *coordinator == Some(from) =>
            {
                self.accept_move(now, relay)
            }
            _ => {}
        }
    }

    /// Does what is due. `report` says how things are here, if there is a connection. Returns a
    /// problem, whose solution is for `handle_plan`.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        report: impl FnOnce() -> Option<LoadReport>,
    ) -> Option<PlacementProblem> {
        if matches!(self.role, ElectionRole::Follower(_, until) if until <= now) {
            let coordinator = Coordinator {
                next_heartbeat: now,
                next_plan: now + PLAN_INTERVAL,
                ..Coordinator::default()
            };
            self.role = ElectionRole::Coordinator(Box::new(coordinator));
        }
        if self.next_report <= now {
            self.next_report = now + REPORT_INTERVAL;
            match (report(), &mut self.role) {
                (Some(report), ElectionRole::Coordinator(coordinator)) => {
                    _ = coordinator.reports.insert(self.me, (now, report))
                }
                (Some(report), ElectionRole::Follower(Some(coordinator), _)) => self
                    .outbox
                    .push((Delivery::UnreliableTo(*coordinator), PartitionMessage::Report(report))),
                // Whoever is cut off would come back as a rival.
                (None, _) => self.follow(now, None),
                (Some(_), ElectionRole::Follower(None, _)) => {}
            }
        }
        let ElectionRole::Coordinator(coordinator) = &mut self.role else { return None };
        if coordinator.next_heartbeat <= now {
            coordinator.next_heartbeat = now + HEARTBEAT_INTERVAL;
            self.outbox.push((Delivery::Unreliable, PartitionMessage::Heartbeat));
        }
        if now < coordinator.next_plan {
            return None;
        }
        coordinator.next_plan = now + PLAN_INTERVAL;
        coordinator.build_problem(now, &self.relays)
    }

    pub(crate) fn handle_plan(&mut self, now: Time, moves: Vec<(PeerId, String)>) {
        for (peer, relay) in moves {
            let ElectionRole::Coordinator(coordinator) = &mut self.role else { return };
            coordinator.moved.insert(peer, now);
            coordinator.tried.insert(relay.clone(), now);
            if peer == self.me {
                self.accept_move(now, relay);
            } else {
                self.outbox.push((Delivery::UnreliableTo(peer), PartitionMessage::Move(relay)));
            }
        }
    }

    pub(crate) fn poll_deadline(&self) -> Time {
        self.next_report.min(match &self.role {
            ElectionRole::Follower(_, until) => *until,
            ElectionRole::Coordinator(coordinator) => {
                coordinator.next_heartbeat.min(coordinator.next_plan)
            }
        })
    }

    pub(crate) fn take_messages(&mut self) -> impl Iterator<Item = (Delivery, Vec<u8>)> {
        let encode = |(to, message)| (to, madake_kit::encoded(&message));
        self.outbox.drain(..).map(encode)
    }

    /// The relay that this participant is to move to.
    pub(crate) fn take_move(&mut self) -> Option<String> {
        self.pending_move.take()
    }

    fn follow(&mut self, now: Time, coordinator: Option<PeerId>) {
        let wait = (self.random.f64() * ELECTION_BACKOFF_STEEPNESS.exp_m1()).ln_1p()
            / ELECTION_BACKOFF_STEEPNESS;
        self.role =
            ElectionRole::Follower(coordinator, now + COORDINATOR_TIMEOUT.mul_f64(1.0 + wait));
    }

    fn accept_move(&mut self, now: Time, relay: String) {
        if now >= self.next_move_allowed {
            // A second less than the coordinator waits, for the way.
            (self.pending_move, self.next_move_allowed) =
                (Some(relay), now + MOVE_COOLDOWN - HEARTBEAT_INTERVAL);
        }
    }
}

impl Coordinator {
    fn build_problem(&mut self, now: Time, relays: &[String]) -> Option<PlacementProblem> {
        self.reports.retain(|_, (time, _)| now < *time + REPORT_EXPIRY);
        self.moved.retain(|_, time| now < *time + MOVE_COOLDOWN);
        let is_usable = |relay: &&String| {
            let has_failed =
                |time: &Time| (*time + MOVE_TIMEOUT..*time + FAILED_RELAY_BACKOFF).contains(&now);
            let is_heard = |(time, report): &(Time, LoadReport)| {
                report.relay == **relay && now < *time + MOVE_TIMEOUT
            };
            self.reports.values().any(is_heard) || !self.tried.get(*relay).is_some_and(has_failed)
        };
        let usable = relays.iter().filter(is_usable).cloned().collect();
        let reports = self
            .reports
            .iter()
            .map(|(peer, (_, report))| (*peer, report, self.moved.contains_key(peer)));
        PlacementProblem::from_reports(reports, usable, &mut self.slowness)
    }
}
