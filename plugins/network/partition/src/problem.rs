//! From the participants' reports to a problem that can be solved.

use crate::placement::Placement;
use crate::world::{Avatar, Costs, MAX_LOAD, Server, World};
use madake_world::PeerId;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// So many fit in a datagram.
pub(crate) const MAX_NEIGHBOURS: usize = 48;
/// In seconds. A longer round trip is no measurement.
const MAX_ROUND_TRIP: f32 = 10.0;
/// In messages a second: a participant sends at least its beats, and no more than this.
const RATE_BOUNDS: (f32, f32) = (1.0, 10_000.0);
/// Below this, a relay's load is mostly noise and its cost of idling.
const MIN_MEANINGFUL_LOAD: f64 = 0.5;
/// A relay is taken to be at most so many times slower than ours, or faster.
const MAX_SLOWNESS: f64 = 10_000.0;

/// What a participant tells the coordinator. Nothing in it is trusted to be sane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LoadReport {
    pub(crate) relay: String,
    pub(crate) load: Option<f32>,
    /// Its datagrams a second.
    pub(crate) rate: f32,
    /// In seconds, like the round trips.
    pub(crate) threshold: f32,
    /// Each with the round trip to it, if that has been measured.
    pub(crate) neighbours: Vec<(PeerId, Option<f32>)>,
}

pub(crate) struct PlacementProblem {
    pub(crate) world: World,
    pub(crate) peers: Vec<PeerId>,
    pub(crate) relays: Vec<String>,
    pub(crate) servers: Vec<Server>,
}

fn clamp_untrusted(value: f32, (least, most): (f32, f32)) -> f64 {
    f64::from(if value.is_nan() { least } else { value.clamp(least, most) })
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}

impl PlacementProblem {
    /// Of those who are on one of `relays`. `slowness` remembers what each relay has shown itself to
    /// bear. There is none if all of them together are overloaded, when moves would only add to that.
    pub(crate) fn from_reports<'a>(
        reports: impl Iterator<Item = (PeerId, &'a LoadReport, bool)>,
        relays: Vec<String>,
        slowness: &mut BTreeMap<String, f64>,
    ) -> Option<Self> {
        let placed = |(peer, report, is_pinned): (_, &'a LoadReport, _)| {
            Some((peer, report, is_pinned, relays.iter().position(|it| *it == report.relay)?))
        };
        let members = Vec::from_iter(reports.filter_map(placed));
        let (peers, servers): (Vec<_>, Vec<_>) = members.iter().map(|it| (it.0, it.3)).unzip();
        let numbers = BTreeMap::from_iter(peers.iter().zip(0_u32..));

        // For each: the round trips to its neighbours, and whether those are on other relays.
        let (mut pairs, mut trips) = (BTreeSet::new(), vec![Vec::new(); members.len()]);
        for (one, (_, report, _, server)) in (0..).zip(&members) {
            for (other, trip) in
                report.neighbours.iter().filter_map(|(id, it)| Some((*numbers.get(id)?, *it)))
            {
                pairs.extend([(one, other), (other, one)].into_iter().filter(|_| one != other));
                let trip = trip.filter(|it| (0.0..MAX_ROUND_TRIP).contains(it));
                trips[one as usize]
                    .extend(trip.map(|it| (f64::from(it), servers[other as usize] != *server)));
            }
        }
        let typical = |is_remote| {
            median(trips.iter().flatten().filter(|it| it.1 == is_remote).map(|it| it.0).collect())
        };
        let detour = typical(true)
            .zip(typical(false))
            .map_or(0.0, |(remote, local)| (remote - local).max(0.0));
        let avatar = |(one, (_, report, is_pinned, _)): (u32, &(_, &LoadReport, bool, _))| {
            let direct = trips[one as usize]
                .iter()
                .map(|(trip, is_remote)| trip - detour * f64::from(*is_remote));
            Avatar {
                neighbours: pairs
                    .range((one, 0)..=(one, u32::MAX))
                    .map(|(_, other)| *other)
                    .collect(),
                rate: clamp_untrusted(report.rate, RATE_BOUNDS),
                round_trip: (direct.sum::<f64>() / trips[one as usize].len().max(1) as f64)
                    .max(0.0),
                detour,
                threshold: clamp_untrusted(report.threshold, (0.001, MAX_ROUND_TRIP)),
                is_pinned: *is_pinned,
            }
        };
        let avatars = (0..).zip(&members).map(avatar).collect();
        let mut world =
            World { avatars, slowness: vec![1.0; relays.len()], costs: Costs::MEASURED };

        let work = Vec::from_iter(Placement::new(&world, &servers).loads());
        let loads = Vec::from_iter((0..relays.len()).map(|server| {
            let said = members.iter().filter(|it| it.3 == server).filter_map(|it| it.1.load);
            median(said.filter(|load| (0.0..100.0).contains(load)).map(f64::from).collect())
        }));
        for (server, relay) in relays.iter().enumerate() {
            let shown =
                loads[server].map(|it| (it / work[server]).clamp(1.0 / MAX_SLOWNESS, MAX_SLOWNESS));
            match shown {
                Some(shown) if loads[server] > Some(MIN_MEANINGFUL_LOAD) => {
                    _ = slowness.insert(relay.clone(), shown)
                }
                // What it showed under load holds, unless it now does better.
                Some(shown) => {
                    _ = slowness.entry(relay.clone()).and_modify(|it| *it = it.min(shown).max(1.0))
                }
                None => {}
            }
            world.slowness[server] = slowness.get(relay).copied().unwrap_or(1.0);
        }
        let are_all_overloaded = loads.iter().all(|load| *load > Some(MAX_LOAD));
        (!are_all_overloaded && relays.len() > 1).then_some(Self { world, peers, relays, servers })
    }

    /// Who is to go where.
    pub(crate) fn solve(&self, seed: u64) -> Vec<(PeerId, String)> {
        let present = Placement::new(&self.world, &self.servers);
        let planned = crate::plan(&present, &mut fastrand::Rng::with_seed(seed));
        let ways = self.peers.iter().zip(self.servers.iter().zip(planned.servers()));
        ways.filter(|(_, (from, to))| from != to)
            .map(|(peer, (_, to))| (*peer, self.relays[*to].clone()))
            .collect()
    }
}
