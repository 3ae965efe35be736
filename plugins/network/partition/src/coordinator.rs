//! The coordinator's soft state: the latest reports, recent moves, and relays that have failed.

use crate::message::LoadReport;
use crate::problem::PlacementProblem;
use madake_module::Time;
use madake_world::PeerId;
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A participant is moved at most once in this long.
pub(crate) const MOVE_COOLDOWN: Duration = Duration::from_secs(12);
/// A participant whose latest report is this old is left out of the plan.
const REPORT_EXPIRY: Duration = Duration::from_secs(7);
const PLAN_INTERVAL: Duration = Duration::from_secs(5);
/// A relay has failed if nobody reports from it this long after somebody was sent there.
const MOVE_TIMEOUT: Duration = Duration::from_millis(4500);
/// A failed relay is left out of the plans until this long after the move to it.
const FAILED_RELAY_BACKOFF: Duration = Duration::from_secs(60);

pub(crate) struct Coordinator {
    next_heartbeat: Time,
    next_plan: Time,
    /// Each participant's latest report, and when it arrived.
    reports: BTreeMap<PeerId, (Time, LoadReport)>,
    /// When each participant was last told to move.
    last_moved: BTreeMap<PeerId, Time>,
    /// When somebody was last sent to each relay.
    last_tried: BTreeMap<String, Time>,
    /// Each relay's slowness, as learnt from the load that it reported under a known amount of work.
    slowness: BTreeMap<String, f64>,
}

impl Coordinator {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            next_heartbeat: now,
            next_plan: now + PLAN_INTERVAL,
            reports: BTreeMap::new(),
            last_moved: BTreeMap::new(),
            last_tried: BTreeMap::new(),
            slowness: BTreeMap::new(),
        }
    }

    pub(crate) fn handle_report(&mut self, now: Time, from: PeerId, report: LoadReport) {
        self.reports.insert(from, (now, report));
    }

    pub(crate) fn note_move(&mut self, now: Time, peer: PeerId, relay: &str) {
        self.last_moved.insert(peer, now);
        self.last_tried.insert(relay.into(), now);
    }

    /// Whether to broadcast a heartbeat now.
    pub(crate) fn poll_heartbeat(&mut self, now: Time) -> bool {
        let is_due = self.next_heartbeat <= now;
        if is_due {
            self.next_heartbeat = now + HEARTBEAT_INTERVAL;
        }
        is_due
    }

    /// The problem to solve, if a plan is due and moving participants could help.
    pub(crate) fn poll_problem(
        &mut self,
        now: Time,
        relays: &[String],
    ) -> Option<PlacementProblem> {
        if now < self.next_plan {
            return None;
        }
        self.next_plan = now + PLAN_INTERVAL;
        self.reports.retain(|_, (arrived, _)| now < *arrived + REPORT_EXPIRY);
        self.last_moved.retain(|_, moved| now < *moved + MOVE_COOLDOWN);
        let usable = relays.iter().filter(|relay| self.is_usable(now, relay)).cloned().collect();
        let reports = self
            .reports
            .iter()
            .map(|(peer, (_, report))| (*peer, report, self.last_moved.contains_key(peer)));
        PlacementProblem::from_reports(reports, usable, &mut self.slowness)
    }

    pub(crate) fn poll_deadline(&self) -> Time {
        self.next_heartbeat.min(self.next_plan)
    }

    fn is_usable(&self, now: Time, relay: &str) -> bool {
        let is_recent = |(arrived, report): &(Time, LoadReport)| {
            report.relay == relay && now < *arrived + MOVE_TIMEOUT
        };
        let is_backing_off =
            |tried: &Time| (*tried + MOVE_TIMEOUT..*tried + FAILED_RELAY_BACKOFF).contains(&now);
        self.reports.values().any(is_recent)
            || !self.last_tried.get(relay).is_some_and(is_backing_off)
    }
}
