//! GRASP (greedy randomised adaptive search procedure), for the avatars that lack quality of
//! service (QoS).
//!
//! The critical avatars are those without QoS that have the most neighbours. The construction phase
//! takes each in turn, and moves it or pulls neighbours to its server. The local search then tries
//! single moves among all avatars that construction has affected. The paper leaves both phases to
//! another paper, and moves critical avatars only.
//!
//! Single moves cannot free migrations that have been spent badly, or shift a whole border. So in a
//! world that is small enough, threshold accepting then goes on from the best placement.

use crate::search::{LocalSearch, UndoRecord};
use crate::world::{MAX_LOAD, ServerIndex};
use crate::{placement::Placement, threshold_accepting::accept_within_threshold};
use std::cmp::Reverse;

/// The largest share of the avatars that are critical. The paper uses 50 of 250, and 125 of 700.
const CRITICAL_SHARE: f64 = 0.2;
/// The length of the restricted candidate list: each choice is at random among this many of the
/// best.
const CANDIDATE_LIST_LENGTH: usize = 3;
/// No more neighbours than this are pulled to one avatar's server.
const MAX_PULLED_NEIGHBOURS: usize = 8;
/// The product of iterations and avatars, which bounds the running time.
const ITERATION_BUDGET: usize = 28_000;
const MIN_ITERATIONS: usize = 2;
const MAX_ITERATIONS: usize = 40;
/// When many avatars lack QoS, the local search tries every avatar, if there are at most this many.
const MAX_AVATARS_FOR_FULL_SWEEP: usize = 2000;
/// How often threshold accepting is run. Its result varies much from run to run.
const THRESHOLD_RUNS: usize = 2;
/// A smaller improvement of F is taken for rounding error.
const MIN_GAIN: f64 = 1e-9;

/// A placement whose F is no worse than `initial`'s, within the limits on load and migrations.
pub fn grasp<'w>(initial: &Placement<'w>, random: &mut fastrand::Rng) -> Placement<'w> {
    let best = search_from(initial, random);
    // Balancing may have spent every migration on the way to a partition that is still far off. If
    // that has cost avatars their QoS, also search from where they were before.
    let before = initial.without_migrations();
    if before.count_with_qos() > initial.count_with_qos() && before.highest_load() <= MAX_LOAD {
        let other = search_from(&before, random);
        if other.quality() < best.quality() {
            return other.placement;
        }
    }
    best.placement
}

fn search_from<'w>(initial: &Placement<'w>, random: &mut fastrand::Rng) -> LocalSearch<'w> {
    let mut best = LocalSearch::new(initial);
    let count = initial.servers().len();
    for _ in 0..(ITERATION_BUDGET / count.max(1)).clamp(MIN_ITERATIONS, MAX_ITERATIONS) {
        let mut search = best.clone();
        let mut critical = critical_avatars(&best.placement);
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
    for _ in 0..THRESHOLD_RUNS {
        if count > MAX_AVATARS_FOR_FULL_SWEEP || critical_avatars(&best.placement).is_empty() {
            break;
        }
        let mut search = best.clone();
        accept_within_threshold(&mut search, random);
        search_locally(&mut search, (0..count).collect());
        if search.quality() < best.quality() - MIN_GAIN {
            best = search;
        }
    }
    best
}

fn max_critical(avatars: usize) -> usize {
    (avatars as f64 * CRITICAL_SHARE).ceil() as usize
}

/// The critical avatars, with the one that has the most neighbours last. Avatars that no placement
/// could give QoS are left out.
fn critical_avatars(placement: &Placement) -> Vec<usize> {
    let avatars = &placement.world.avatars;
    let count = placement.servers().len();
    let can_be_helped = |avatar: usize| avatars[avatar].round_trip <= avatars[avatar].threshold;
    let mut late = Vec::from_iter(
        (0..count).filter(|avatar| placement.lacks_qos(*avatar) && can_be_helped(*avatar)),
    );
    late.sort_by_key(|avatar| Reverse(avatars[*avatar].neighbours.len()));
    late.truncate(max_critical(count));
    late.reverse();
    late
}

/// Tries to give an avatar QoS, on its own server or on one where it has neighbours. F may get a
/// little worse, which the local search may make good. Affected avatars are added to `touched`.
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

    let tolerated = search.quality() + random.f64() / 2.0;
    let mut moved = vec![avatar];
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
        touched.extend(moved.iter().flat_map(|other| world.neighbours(*other).chain([*other])));
    } else {
        for undo in undo_log.into_iter().rev() {
            search.undo(undo);
        }
    }
}

/// The avatar's neighbour that gains the most local neighbours, or loses the fewest, by moving to
/// `server`.
fn best_neighbour_to_pull(
    placement: &Placement,
    avatar: usize,
    server: ServerIndex,
) -> Option<usize> {
    let servers = placement.servers();
    let remote = placement
        .world
        .neighbours(avatar)
        .filter(|other| servers[*other] != server && placement.may_move(*other));
    remote.max_by_key(|other| {
        i64::from(placement.neighbours_on(*other, server))
            - i64::from(placement.neighbours_on(*other, servers[*other]))
    })
}

/// Hill climbing: makes the best single move of each avatar, and revisits the neighbours of those
/// that moved, until no move improves F.
fn search_locally(search: &mut LocalSearch, mut avatars: Vec<usize>) {
    let world = search.placement.world;
    let mut servers = Vec::new();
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
