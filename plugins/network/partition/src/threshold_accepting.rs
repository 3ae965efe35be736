//! Threshold accepting (Dueck and Scheuer, 1990): a local search that also takes the moves which worsen F
//! by less than a threshold, and lowers that threshold as it goes.

use crate::search::LocalSearch;

/// The greatest threshold in the first and in the last sweep, in the units of F.
const THRESHOLDS: [f64; 2] = [8.0, 0.2];
/// The product of sweeps and avatars, which bounds the running time.
const MOVE_BUDGET: usize = 420_000;
const MAX_SWEEPS: usize = 600;

/// In each sweep, tries to move each avatar to the server of a random neighbour.
pub(crate) fn accept_within_threshold(search: &mut LocalSearch, random: &mut fastrand::Rng) {
    let avatars = &search.placement.world.avatars;
    let sweeps = (MOVE_BUDGET / avatars.len().max(1)).min(MAX_SWEEPS);
    let [first, last] = THRESHOLDS;
    for sweep in 0..sweeps {
        let threshold = first * (last / first).powf(sweep as f64 / sweeps as f64);
        for (index, avatar) in avatars.iter().enumerate() {
            let Some(neighbour) = random.choice(&avatar.neighbours) else { continue };
            let servers = search.placement.servers();
            let to = servers[*neighbour as usize];
            if to != servers[index] && search.placement.may_move(index) {
                let tolerated = search.quality() + threshold * random.f64();
                let undo = search.move_avatar(index, to);
                if search.quality() > tolerated {
                    search.undo(undo);
                }
            }
        }
    }
}
