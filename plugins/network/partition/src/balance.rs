//! ALB (adaptive load balancing): the initial partition, which considers only the servers' loads.
//!
//! The paper leaves ALB to another paper, so this version is our own. It lowers the sum of the
//! loads' fourth powers, which falls both as the loads become equal and as fewer messages are
//! forwarded between servers. It moves single avatars, or else steps towards a partition made from
//! scratch.

use crate::world::{MAX_LOAD, ServerIndex, World};
use crate::{bisection::recursive_bisection, placement::Placement};
use std::cmp::Reverse;

const MAX_PASSES: usize = 12;
/// A run must lower the cost by this share, unless it relieves an overloaded server.
const MIN_SAVING_PER_RUN: f64 = 0.04;
/// A partition from scratch moves many avatars, so it must cost this share less than single moves.
const MIN_SAVING_FOR_REPARTITION: f64 = 0.08;
/// A single move must lower the cost by this share of the mean cost of an avatar.
const MIN_SAVING_PER_MOVE: f64 = 0.05;
/// A server with this multiple of the mean load may give avatars to the least loaded server, even
/// if they have no neighbours there.
const OVERFULL_RATIO: f64 = 1.1;

/// A better balanced placement, within the limit on migrations. If little is to be gained, the
/// result equals `present`.
pub fn balance<'w>(present: &Placement<'w>, random: &mut fastrand::Rng) -> Placement<'w> {
    let objective = BalanceObjective::of(present);
    let mut refined = present.clone();
    let mut fresh = present.with(&recursive_bisection(present, random));
    objective.refine(&mut refined, Placement::may_move);
    objective.refine(&mut fresh, |_, _| true);

    let ceiling = present.highest_load().max(MAX_LOAD);
    if objective.cost(&fresh) < objective.cost(&refined) * (1.0 - MIN_SAVING_FOR_REPARTITION) {
        let step = step_towards(present, &fresh);
        if step.highest_load() <= ceiling.min(refined.highest_load().max(MAX_LOAD)) {
            return step;
        }
    }
    let saving = 1.0 - objective.cost(&refined) / objective.cost(present);
    let is_relief = present.highest_load() > MAX_LOAD && refined.highest_load() <= MAX_LOAD;
    let is_worth_it = saving >= MIN_SAVING_PER_RUN || is_relief;
    if is_worth_it && refined.highest_load() <= ceiling { refined } else { present.clone() }
}

/// Moves as far towards `goal` as one run may. The avatars that gain the most local neighbours move
/// first.
fn step_towards<'w>(present: &Placement<'w>, goal: &Placement) -> Placement<'w> {
    let mut step = present.clone();
    let ceiling = present.highest_load().max(goal.highest_load());
    for _ in 0..MAX_PASSES {
        let moves = step.servers().iter().zip(goal.servers()).enumerate();
        let mut waiting = Vec::from_iter(
            moves
                .filter(|(_, (from, to))| from != to)
                .map(|(avatar, (from, to))| (avatar, *from, *to)),
        );
        waiting.sort_by_key(|&(avatar, from, to)| {
            Reverse(
                i64::from(step.neighbours_on(avatar, to))
                    - i64::from(step.neighbours_on(avatar, from)),
            )
        });
        for (avatar, _, to) in waiting {
            if step.may_move(avatar) && step.load(to) <= ceiling {
                step.move_avatar(avatar, to);
            }
        }
    }
    step
}

/// The cost function that balancing minimises.
struct BalanceObjective {
    /// The cost of two neighbours being on different servers. Forwarding to a server ends only when
    /// the last neighbour leaves it, so the loads alone would give the first no reason to go.
    cost_of_cut: f64,
    /// The least fall in cost that justifies a move.
    min_gain: f64,
}

impl BalanceObjective {
    fn of(placement: &Placement) -> Self {
        let World { avatars, slowness, .. } = placement.world;
        let count = avatars.len().max(1) as f64;
        let servers = slowness.len().max(1) as f64;
        let load = placement.loads().sum::<f64>() / servers;
        let slowness = slowness.iter().sum::<f64>() / servers;
        let rates: f64 = avatars.iter().map(|avatar| avatar.rate).sum();
        let pairs: f64 = avatars.iter().map(|avatar| avatar.neighbours.len() as f64).sum();
        // The slope is the derivative of the cost by one server's work, at the mean load.
        let slope = 4.0 * load.powi(3) * slowness;
        Self {
            cost_of_cut: slope * placement.world.costs.pass * rates / pairs.max(1.0),
            min_gain: MIN_SAVING_PER_MOVE * servers * load.powi(4) / count,
        }
    }

    fn cost(&self, placement: &Placement) -> f64 {
        placement.loads().map(|load| load.powi(4)).sum::<f64>()
            + self.cost_of_cut * placement.cut() as f64
    }

    /// Moves one avatar at a time, for as long as that lowers the cost.
    fn refine<'w>(
        &self,
        placement: &mut Placement<'w>,
        may_move: fn(&Placement<'w>, usize) -> bool,
    ) {
        let mut choices = Vec::new();
        for _ in 0..MAX_PASSES {
            let mut best_move = |placement: &mut Placement<'w>, avatar| {
                if !may_move(placement, avatar) {
                    return None;
                }
                self.best_move(placement, avatar, &mut choices)
            };
            let gains = (0..placement.servers().len())
                .filter_map(|avatar| Some((best_move(placement, avatar)?.0, avatar)));
            let mut movers = Vec::from_iter(gains);
            if movers.is_empty() {
                return;
            }
            // Spend the limited migrations on the largest gains.
            movers.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (_, avatar) in movers {
                if let Some((_, to)) = best_move(placement, avatar) {
                    placement.move_avatar(avatar, to);
                }
            }
        }
    }

    /// An avatar's best move, as its gain and its server, if the gain is enough. `choices` is
    /// scratch space.
    fn best_move(
        &self,
        placement: &mut Placement,
        avatar: usize,
        choices: &mut Vec<ServerIndex>,
    ) -> Option<(f64, ServerIndex)> {
        let from = placement.servers()[avatar];
        let servers = placement.world.slowness.len();
        choices.clear();
        choices.extend(placement.adjacent_servers(avatar));
        if placement.load(from) * servers as f64 > OVERFULL_RATIO * placement.loads().sum::<f64>() {
            choices.extend(
                (0..servers).min_by(|a, b| placement.load(*a).total_cmp(&placement.load(*b))),
            );
        }
        if choices.is_empty() {
            return None;
        }
        let before = self.cost(placement);
        let gain = |to: &ServerIndex| {
            placement.move_avatar(avatar, *to);
            (before - self.cost(placement), *to)
        };
        let best = choices.iter().map(gain).max_by(|a, b| a.0.total_cmp(&b.0));
        placement.move_avatar(avatar, from);
        best.filter(|(gain, _)| *gain > self.min_gain)
    }
}
