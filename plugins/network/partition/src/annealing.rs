//! Simulated annealing, to compare with.

use crate::{placement::Placement, search::LocalSearch};

/// In F's units, at the start and at the end.
const TEMPERATURES: [f64; 2] = [0.6, 0.005];
/// One move in so many is to any server, and the rest are to a neighbour's.
const RANDOM_MOVE_ONE_IN: u32 = 20;

/// The best partition that it meets in so many tries for each avatar, under the same limits as GRASP.
pub fn anneal<'w>(
    initial: &Placement<'w>,
    sweeps: u32,
    random: &mut fastrand::Rng,
) -> Placement<'w> {
    let (world, [hot, cold]) = (initial.world, TEMPERATURES);
    let (mut search, mut best) = (LocalSearch::new(initial), LocalSearch::new(initial));
    for sweep in 0..sweeps {
        let temperature = hot * (cold / hot).powf(f64::from(sweep) / f64::from(sweeps));
        for avatar in 0..world.avatars.len() {
            let servers = search.placement.servers();
            let to = match random.choice(&world.avatars[avatar].neighbours) {
                Some(other) if random.u32(..RANDOM_MOVE_ONE_IN) > 0 => servers[*other as usize],
                _ => random.usize(..world.slowness.len()),
            };
            if to != servers[avatar] && search.placement.may_move(avatar) {
                let (before, undo) = (search.quality(), search.move_avatar(avatar, to));
                if random.f64() >= ((before - search.quality()) / temperature).exp() {
                    search.undo(undo);
                }
            }
        }
        if search.quality() < best.quality() {
            best = search.clone();
        }
    }
    best.placement
}
