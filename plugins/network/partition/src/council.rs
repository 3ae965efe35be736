//! Who coordinates, and what is said to and by that participant, with no I/O and no clock.
//!
//! The coordinator says so to everyone each second. Whoever hears none takes over after a random wait,
//! and of two the lesser id stays. It holds nothing that the next reports would not bring again.

use crate::survey::{Report, Survey};
use madake_module::Time;
use madake_world::{PeerId, channels::Delivery};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

const LEAD_INTERVAL: Duration = Duration::from_secs(1);
/// After this much silence, and up to as much again, somebody takes over.
const VACANCY: Duration = Duration::from_secs(4);
/// Early takers are rare: this many times rarer at the start of the wait than at its end, as a power of e.
const RELUCTANCE: f64 = 6.0;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);
const REPORT_LIFE: Duration = Duration::from_secs(7);
const PLAN_INTERVAL: Duration = Duration::from_secs(5);
/// A participant is moved no more often.
const REST: Duration = Duration::from_secs(12);
/// A relay that nobody has reached in this long after being sent there is shunned for that long.
const ARRIVAL_TIME: Duration = Duration::from_millis(4500);
const SHUNNING: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Lead,
    Report(Report),
    Move(String),
}

/// What the coordinator knows.
#[derive(Default)]
struct Office {
    next_lead: Time,
    next_plan: Time,
    reports: BTreeMap<PeerId, (Time, Report)>,
    /// When each was last told to move.
    moved: BTreeMap<PeerId, Time>,
    /// When somebody was last sent to each relay.
    tried: BTreeMap<String, Time>,
    slowness: BTreeMap<String, f64>,
}

enum Role {
    /// Of whom, if anybody; and when to take over.
    Follower(Option<PeerId>, Time),
    Coordinator(Box<Office>),
}

pub(crate) struct Council {
    me: PeerId,
    relays: Vec<String>,
    role: Role,
    next_report: Time,
    rested_at: Time,
    order: Option<String>,
    random: fastrand::Rng,
    outbox: Vec<(Delivery, Message)>,
}

impl Council {
    pub(crate) fn new(me: PeerId, relays: Vec<String>, now: Time) -> Self {
        let (role, random) = (Role::Follower(None, now), fastrand::Rng::with_seed(me.0));
        let mut this = Self {
            me,
            relays,
            role,
            next_report: now,
            rested_at: now,
            order: None,
            random,
            outbox: Vec::new(),
        };
        this.follow(now, None);
        this
    }

    pub(crate) fn is_coordinator(&self) -> bool {
        matches!(self.role, Role::Coordinator(_))
    }

    pub(crate) fn handle_message(&mut self, now: Time, from: PeerId, message: &[u8]) {
        match (postcard::from_bytes(message), &mut self.role) {
            (Ok(Message::Lead), Role::Coordinator(_)) if from < self.me => {
                self.follow(now, Some(from))
            }
            (Ok(Message::Lead), Role::Follower(leader, until))
                if leader.is_none_or(|it| from <= it) || *until < now + VACANCY / 2 =>
            {
                self.follow(now, Some(from))
            }
            (Ok(Message::Report(report)), Role::Coordinator(office)) => {
                _ = office.reports.insert(from, (now, report))
            }
            (Ok(Message::Move(relay)), Role::Follower(leader, _)) if *leader == Some(from) => {
                self.obey(now, relay)
            }
            _ => {}
        }
    }

    /// Does what is due. `report` says how things are here, if there is a connection. Returns a
    /// problem, whose solution is for `handle_plan`.
    pub(crate) fn handle_time(
        &mut self,
        now: Time,
        report: impl FnOnce() -> Option<Report>,
    ) -> Option<Survey> {
        if matches!(self.role, Role::Follower(_, until) if until <= now) {
            let office =
                Office { next_lead: now, next_plan: now + PLAN_INTERVAL, ..Office::default() };
            self.role = Role::Coordinator(Box::new(office));
        }
        if self.next_report <= now {
            self.next_report = now + REPORT_INTERVAL;
            match (report(), &mut self.role) {
                (Some(report), Role::Coordinator(office)) => {
                    _ = office.reports.insert(self.me, (now, report))
                }
                (Some(report), Role::Follower(Some(leader), _)) => {
                    self.outbox.push((Delivery::UnreliableTo(*leader), Message::Report(report)))
                }
                // Whoever is cut off would come back as a rival.
                (None, _) => self.follow(now, None),
                (Some(_), Role::Follower(None, _)) => {}
            }
        }
        let Role::Coordinator(office) = &mut self.role else { return None };
        if office.next_lead <= now {
            office.next_lead = now + LEAD_INTERVAL;
            self.outbox.push((Delivery::Unreliable, Message::Lead));
        }
        if now < office.next_plan {
            return None;
        }
        office.next_plan = now + PLAN_INTERVAL;
        office.survey(now, &self.relays)
    }

    pub(crate) fn handle_plan(&mut self, now: Time, moves: Vec<(PeerId, String)>) {
        for (peer, relay) in moves {
            let Role::Coordinator(office) = &mut self.role else { return };
            office.moved.insert(peer, now);
            office.tried.insert(relay.clone(), now);
            if peer == self.me {
                self.obey(now, relay);
            } else {
                self.outbox.push((Delivery::UnreliableTo(peer), Message::Move(relay)));
            }
        }
    }

    pub(crate) fn poll_deadline(&self) -> Time {
        self.next_report.min(match &self.role {
            Role::Follower(_, until) => *until,
            Role::Coordinator(office) => office.next_lead.min(office.next_plan),
        })
    }

    pub(crate) fn take_messages(&mut self) -> impl Iterator<Item = (Delivery, Vec<u8>)> {
        let encode = |(to, message)| (to, madake_kit::encoded(&message));
        self.outbox.drain(..).map(encode)
    }

    /// The relay that this participant is to move to.
    pub(crate) fn take_order(&mut self) -> Option<String> {
        self.order.take()
    }

    fn follow(&mut self, now: Time, leader: Option<PeerId>) {
        let wait = (self.random.f64() * RELUCTANCE.exp_m1()).ln_1p() / RELUCTANCE;
        self.role = Role::Follower(leader, now + VACANCY.mul_f64(1.0 + wait));
    }

    fn obey(&mut self, now: Time, relay: String) {
        if now >= self.rested_at {
            // A second less than the coordinator waits, for the way.
            (self.order, self.rested_at) = (Some(relay), now + REST - LEAD_INTERVAL);
        }
    }
}

impl Office {
    fn survey(&mut self, now: Time, relays: &[String]) -> Option<Survey> {
        self.reports.retain(|_, (time, _)| now < *time + REPORT_LIFE);
        self.moved.retain(|_, time| now < *time + REST);
        let is_usable = |relay: &&String| {
            let has_failed = |time: &Time| (*time + ARRIVAL_TIME..*time + SHUNNING).contains(&now);
            let is_heard = |(time, report): &(Time, Report)| {
                report.relay == **relay && now < *time + ARRIVAL_TIME
            };
            self.reports.values().any(is_heard) || !self.tried.get(*relay).is_some_and(has_failed)
        };
        let usable = relays.iter().filter(is_usable).cloned().collect();
        let reports = self
            .reports
            .iter()
            .map(|(peer, (_, report))| (*peer, report, self.moved.contains_key(peer)));
        Survey::of(reports, usable, &mut self.slowness)
    }
}
