//! Simulated annealing, which the lab uses as a baseline for GRASP.

use crate::{placement::Placement, search::LocalSearch};

/// The temperature at the start and at the end, in the units of the quality function F.
const TEMPERATURES: [f64; 2] = [0.6, 0.005];
/// One move in this many is to a random server. The rest are to a random neighbour's server.
const RANDOM_MOVE_ONE_IN: u32 = 20;

/// The best placement found in `sweeps` tries for each avatar, under the same limits as GRASP.
pub fn anneal<'w>(
    initial: &Placement<'w>,
    sweeps: u32,
    random: &mut fastrand::Rng,
) -> Placement<'w> {
    let world = initial.world;
    let [hot, cold] = TEMPERATURES;
    let mut search = LocalSearch::new(initial);
    let mut best = search.clone();
    for sweep in 0..sweeps {
        let temperature = hot * (cold / hot).powf(f64::from(sweep) / f64::from(sweeps));
        for avatar in 0..world.avatars.len() {
            let servers = search.placement.servers();
            let to = match random.choice(&world.avatars[avatar].neighbours) {
                Some(other) if random.u32(..RANDOM_MOVE_ONE_IN) > 0 => servers[*other as usize],
                _ => random.usize(..world.slowness.len()),
            };
            if to != servers[avatar] && search.placement.may_move(avatar) {
                let before = search.quality();
                let undo = search.move_avatar(avatar, to);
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
