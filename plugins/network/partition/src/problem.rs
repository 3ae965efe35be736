//! Turns the participants' reports into a partitioning problem, and its solution into moves.

use crate::message::LoadReport;
use crate::world::{Avatar, Costs, MAX_LOAD, ServerIndex, World};
use crate::{placement::Placement, plan::plan};
use madake_world::PeerId;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// A reported round trip of this many seconds or more is ignored.
const MAX_ROUND_TRIP: f32 = 10.0;
/// Reported rates are clamped to these messages a second. Everybody sends at least its heartbeats.
const RATE_BOUNDS: RangeInclusive<f32> = 1.0..=10_000.0;
/// Reported thresholds are clamped to these seconds.
const THRESHOLD_BOUNDS: RangeInclusive<f32> = 0.001..=MAX_ROUND_TRIP;
/// A relay's load up to this is mostly noise and the cost of idling, and says little of its speed.
const MIN_MEANINGFUL_LOAD: f64 = 0.5;
/// A relay is taken to be at most this many times slower or faster than the one that was measured.
const MAX_SLOWNESS: f64 = 10_000.0;

pub(crate) struct PlacementProblem {
    world: World,
    /// The participant that each avatar stands for.
    pub(crate) peers: Vec<PeerId>,
    /// The address of each server.
    relays: Vec<String>,
    /// The server that each avatar is on now.
    servers: Vec<ServerIndex>,
}

/// A participant that has reported from a usable relay.
struct Reporter<'a> {
    peer: PeerId,
    report: &'a LoadReport,
    is_pinned: bool,
    server: ServerIndex,
}

/// A measured round trip from a participant to one neighbour.
#[derive(Clone, Copy)]
struct RoundTrip {
    seconds: f64,
    /// Whether the neighbour is on another relay.
    is_remote: bool,
}

impl PlacementProblem {
    /// The problem of placing the participants that are on one of `relays`. Each report comes with
    /// its sender, and whether the sender must stay where it is. `slowness` carries what has been
    /// learnt of each relay from one call to the next.
    ///
    /// Returns `None` with fewer than two relays, or if all are overloaded, since moves would then
    /// only add to the load.
    pub(crate) fn from_reports<'a>(
        reports: impl Iterator<Item = (PeerId, &'a LoadReport, bool)>,
        relays: Vec<String>,
        slowness: &mut BTreeMap<String, f64>,
    ) -> Option<Self> {
        let reporters = Vec::from_iter(reports.filter_map(|(peer, report, is_pinned)| {
            let server = relays.iter().position(|relay| *relay == report.relay)?;
            Some(Reporter { peer, report, is_pinned, server })
        }));
        let peers = Vec::from_iter(reporters.iter().map(|reporter| reporter.peer));
        let servers = Vec::from_iter(reporters.iter().map(|reporter| reporter.server));
        let avatars = avatars_of(&reporters);
        let mut world =
            World { avatars, slowness: vec![1.0; relays.len()], costs: Costs::MEASURED };

        let work = Vec::from_iter(Placement::new(&world, &servers).loads());
        let loads = Vec::from_iter((0..relays.len()).map(|server| median_load(&reporters, server)));
        for (server, relay) in relays.iter().enumerate() {
            if let Some(load) = loads[server] {
                let observed = (load / work[server]).clamp(1.0 / MAX_SLOWNESS, MAX_SLOWNESS);
                if load > MIN_MEANINGFUL_LOAD {
                    slowness.insert(relay.clone(), observed);
                } else if let Some(learnt) = slowness.get_mut(relay) {
                    // The slowness that was learnt under load holds, unless the relay does better.
                    *learnt = learnt.min(observed).max(1.0);
                }
            }
            world.slowness[server] = slowness.get(relay).copied().unwrap_or(1.0);
        }
        let are_all_overloaded = loads.iter().all(|load| *load > Some(MAX_LOAD));
        (!are_all_overloaded && relays.len() > 1).then_some(Self { world, peers, relays, servers })
    }

    /// The participants that are to move, each with its new relay.
    pub(crate) fn solve(&self, seed: u64) -> Vec<(PeerId, String)> {
        let present = Placement::new(&self.world, &self.servers);
        let planned = plan(&present, &mut fastrand::Rng::with_seed(seed));
        let moves = self.peers.iter().zip(self.servers.iter().zip(planned.servers()));
        moves
            .filter(|(_, (from, to))| from != to)
            .map(|(peer, (_, to))| (*peer, self.relays[*to].clone()))
            .collect()
    }
}

/// An avatar for each reporter. Two are neighbours if either names the other.
fn avatars_of(reporters: &[Reporter]) -> Vec<Avatar> {
    let indexes = BTreeMap::from_iter(reporters.iter().map(|reporter| reporter.peer).zip(0_u32..));
    let mut neighbours = vec![BTreeSet::new(); reporters.len()];
    let mut round_trips = vec![Vec::new(); reporters.len()];
    for (index, reporter) in reporters.iter().enumerate() {
        for (peer, seconds) in &reporter.report.neighbours {
            let Some(&other) = indexes.get(peer) else { continue };
            if other as usize != index {
                neighbours[index].insert(other);
                neighbours[other as usize].insert(index as u32);
            }
            if let Some(seconds) = seconds.filter(|seconds| (0.0..MAX_ROUND_TRIP).contains(seconds))
            {
                let is_remote = reporters[other as usize].server != reporter.server;
                round_trips[index].push(RoundTrip { seconds: seconds.into(), is_remote });
            }
        }
    }
    let typical = |is_remote| {
        let trips = round_trips.iter().flatten().filter(|trip| trip.is_remote == is_remote);
        median(trips.map(|trip| trip.seconds).collect())
    };
    // The detour is how much longer a round trip is when it crosses between two relays.
    let detour = typical(true).zip(typical(false));
    let detour = detour.map_or(0.0, |(remote, local)| (remote - local).max(0.0));
    let avatar = |(index, reporter): (usize, &Reporter)| {
        let trips = &round_trips[index];
        let direct = trips.iter().map(|trip| trip.seconds - detour * f64::from(trip.is_remote));
        Avatar {
            neighbours: neighbours[index].iter().copied().collect(),
            rate: clamp_untrusted(reporter.report.rate, RATE_BOUNDS),
            round_trip: (direct.sum::<f64>() / trips.len().max(1) as f64).max(0.0),
            detour,
            threshold: clamp_untrusted(reporter.report.threshold, THRESHOLD_BOUNDS),
            is_pinned: reporter.is_pinned,
        }
    };
    reporters.iter().enumerate().map(avatar).collect()
}

/// The median of the plausible loads that a server's participants report.
fn median_load(reporters: &[Reporter], server: ServerIndex) -> Option<f64> {
    let on_server = reporters.iter().filter(|reporter| reporter.server == server);
    let loads = on_server.filter_map(|reporter| reporter.report.load);
    median(loads.filter(|load| (0.0..100.0).contains(load)).map(f64::from).collect())
}

/// Clamps a reported number, and takes NaN for the lower bound.
fn clamp_untrusted(value: f32, bounds: RangeInclusive<f32>) -> f64 {
    let (least, most) = bounds.into_inner();
    f64::from(if value.is_nan() { least } else { value.clamp(least, most) })
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}
