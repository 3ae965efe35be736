//! Greedy randomised adaptive search, for the avatars that lack quality of service.
//!
//! The critical avatars are those of them with the most neighbours. Construction takes each in turn,
//! and either moves it or draws neighbours to it. The local search then tries single moves among all
//! whom that has touched. The paper leaves both steps to another, and moves critical avatars only.

use crate::search::{LocalSearch, UndoRecord};
use crate::{placement::Placement, world::MAX_LOAD, world::Server};
use std::cmp::Reverse;

/// The paper's c is 50 of 250, and 125 of 700.
const CRITICAL_SHARE: f64 = 0.2;
/// Each choice is at random among so many of the best.
const CANDIDATE_LIST_LENGTH: usize = 3;
/// No more neighbours than this are drawn to one avatar.
const MAX_PULLED_NEIGHBOURS: usize = 8;
/// Iterations times avatars, which bounds the time.
const ITERATION_BUDGET: usize = 28_000;
const ITERATION_BOUNDS: (usize, usize) = (2, 40);
/// Where many lack quality of service, the local search tries everybody, if they are no more than this.
const MAX_AVATARS_FOR_FULL_SWEEP: usize = 2000;
/// Less is rounding.
const MIN_GAIN: f64 = 1e-9;

/// A partition whose F is no worse, within the limits on load and migrations.
pub fn grasp<'w>(initial: &Placement<'w>, random: &mut fastrand::Rng) -> Placement<'w> {
    let (best, without_migrations) = (search_from(initial, random), initial.without_migrations());
    // Balancing may have spent every migration on the way to a partition that is still far off.
    let has_balancing_hurt = without_migrations.count_with_qos() > initial.count_with_qos()
        && without_migrations.highest_load() <= MAX_LOAD;
    let other = has_balancing_hurt.then(|| search_from(&without_migrations, random));
    other.filter(|it| it.quality() < best.quality()).unwrap_or(best).placement
}

fn search_from<'w>(initial: &Placement<'w>, random: &mut fastrand::Rng) -> LocalSearch<'w> {
    let (mut best, count) = (LocalSearch::new(initial), initial.servers().len());
    for _ in 0..(ITERATION_BUDGET / count.max(1)).clamp(ITERATION_BOUNDS.0, ITERATION_BOUNDS.1) {
        let (mut search, mut critical) = (best.clone(), critical(&best.placement));
        let is_widespread =
            critical.len() >= max_critical(count) && count <= MAX_AVATARS_FOR_FULL_SWEEP;
        let mut touched = if is_widespread { Vec::from_iter(0..count) } else { critical.clone() };
        while !critical.is_empty() {
            let avatar = critical.remove(
                critical.len() - 1 - random.usize(..CANDIDATE_LIST_LENGTH.min(critical.len())),
            );
            construct(&mut search, avatar, random, &mut touched);
        }
        search_locally(&mut search, touched);
        if search.quality() < best.quality() - MIN_GAIN {
            best = search;
        }
    }
    best
}

fn max_critical(avatars: usize) -> usize {
    (avatars as f64 * CRITICAL_SHARE).ceil() as usize
}

/// The one with the greatest presence factor is last. Those whom no partition could help are left out.
fn critical(placement: &Placement) -> Vec<usize> {
    let (avatars, count) = (&placement.world.avatars, placement.servers().len());
    let can_be_helped = |it: usize| avatars[it].round_trip <= avatars[it].threshold;
    let mut late =
        Vec::from_iter((0..count).filter(|it| placement.lacks_qos(*it) && can_be_helped(*it)));
    late.sort_by_key(|avatar| Reverse(avatars[*avatar].neighbours.len()));
    late.truncate(max_critical(count));
    late.reverse();
    late
}

/// Tries to serve an avatar where it is or on a server of its neighbours. That may worsen F a
/// little, which the local search may make good.
fn construct(
    search: &mut LocalSearch,
    avatar: usize,
    random: &mut fastrand::Rng,
    touched: &mut Vec<usize>,
) {
    let placement = &search.placement;
    if !placement.lacks_qos(avatar) {
        return;
    }
    let others = placement.adjacent_servers(avatar).filter(|_| placement.may_move(avatar));
    let mut servers = Vec::from_iter(others.chain([placement.servers()[avatar]]));
    servers.sort_by_key(|server| Reverse(placement.neighbours_on(avatar, *server)));
    let server = servers[random.usize(..servers.len().min(CANDIDATE_LIST_LENGTH - 1))];

    let (tolerated, mut moved) = (search.quality() + random.f64() / 2.0, vec![avatar]);
    let mut undo_log: Vec<UndoRecord> = vec![search.move_avatar(avatar, server)];
    while search.placement.lacks_qos(avatar)
        && moved.len() <= MAX_PULLED_NEIGHBOURS
        && let Some(other) = best_neighbour_to_pull(&search.placement, avatar, server)
    {
        undo_log.push(search.move_avatar(other, server));
        moved.push(other);
    }
    if search.quality() < tolerated {
        let world = search.placement.world;
        touched.extend(moved.iter().flat_map(|it| world.neighbours(*it).chain([*it])));
    } else {
        undo_log.into_iter().rev().for_each(|undo| search.undo(undo));
    }
}

/// The neighbour who gains most company, or loses least, by coming to this server.
fn best_neighbour_to_pull(placement: &Placement, avatar: usize, server: Server) -> Option<usize> {
    let servers = placement.servers();
    let remote = placement
        .world
        .neighbours(avatar)
        .filter(|it| servers[*it] != server && placement.may_move(*it));
    remote.max_by_key(|it| {
        i64::from(placement.neighbours_on(*it, server))
            - i64::from(placement.neighbours_on(*it, servers[*it]))
    })
}

fn search_locally(search: &mut LocalSearch, mut avatars: Vec<usize>) {
    let (world, mut servers) = (search.placement.world, Vec::new());
    while !avatars.is_empty() {
        avatars.sort_unstable();
        avatars.dedup();
        for avatar in std::mem::take(&mut avatars) {
            servers.clear();
            servers.extend(
                search
                    .placement
                    .adjacent_servers(avatar)
                    .filter(|_| search.placement.may_move(avatar)),
            );
            let outcomes = servers.iter().map(|to| (search.quality_after(avatar, *to), *to));
            let best = outcomes.min_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((_, to)) =
                best.filter(|(quality, _)| *quality < search.quality() - MIN_GAIN)
            {
                search.move_avatar(avatar, to);
                avatars.extend(world.neighbours(avatar));
            }
        }
    }
}
