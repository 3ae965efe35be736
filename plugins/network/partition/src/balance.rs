//! ALB: the initial partition, which minds only the load.
//!
//! The paper leaves it to another, so this is our own. It lowers the sum of the loads' fourth powers,
//! which falls both as they become equal and as fewer messages pass between servers. It does so by
//! moving single avatars, or else by heading for a partition made afresh.

use crate::world::{MAX_LOAD, Server};
use crate::{bisection::recursive_bisection, placement::Placement};
use std::cmp::Reverse;

const MAX_PASSES: usize = 12;
/// A run must save this share of the strain, unless a server is overloaded.
const MIN_SAVING_PER_RUN: f64 = 0.04;
/// A fresh partition moves many, so it must save this much more than single moves do.
const MIN_SAVING_FOR_REPARTITION: f64 = 0.08;
/// A move must save this share of an avatar's part of the strain.
const MIN_SAVING_PER_MOVE: f64 = 0.05;
/// A server this far above the mean may give avatars to one where they have no neighbours.
const OVERFULL_RATIO: f64 = 1.1;

/// A better balanced partition, within the limit on migrations; or the same, if little is to be gained.
pub fn balance<'w>(present: &Placement<'w>, random: &mut fastrand::Rng) -> Placement<'w> {
    let objective = BalanceObjective::of(present);
    let (mut refined, mut fresh) =
        (present.clone(), present.with(&recursive_bisection(present, random)));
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

/// As far towards `goal` as one run may go. Those who have most neighbours there go first.
fn step_towards<'w>(present: &Placement<'w>, goal: &Placement) -> Placement<'w> {
    let (mut step, ceiling) = (present.clone(), present.highest_load().max(goal.highest_load()));
    for _ in 0..MAX_PASSES {
        let ways = step.servers().iter().zip(goal.servers()).enumerate();
        let mut waiting = Vec::from_iter(
            ways.filter(|(_, (from, to))| from != to).map(|(it, (from, to))| (it, *from, *to)),
        );
        waiting.sort_by_key(|&(it, from, to)| {
            Reverse(i64::from(step.neighbours_on(it, to)) - i64::from(step.neighbours_on(it, from)))
        });
        for (avatar, _, to) in waiting {
            if step.may_move(avatar) && step.load(to) <= ceiling {
                step.move_avatar(avatar, to);
            }
        }
    }
    step
}

struct BalanceObjective {
    /// Of two neighbours being apart. Only the last to leave a server ends the messages to it, so
    /// the loads alone would give no reason for the first to go.
    cost_of_cut: f64,
    min_gain: f64,
}

impl BalanceObjective {
    fn of(placement: &Placement) -> Self {
        let (avatars, slowness) = (&placement.world.avatars, &placement.world.slowness);
        let [count, servers] = [avatars.len(), slowness.len()].map(|it| it.max(1) as f64);
        let [load, slowness] =
            [placement.loads().sum::<f64>(), slowness.iter().sum()].map(|it| it / servers);
        let rates: f64 = avatars.iter().map(|it| it.rate).sum();
        let pairs: f64 = avatars.iter().map(|it| it.neighbours.len() as f64).sum();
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

    /// Moves one avatar at a time, for as long as that helps.
    fn refine<'w>(
        &self,
        placement: &mut Placement<'w>,
        may_move: fn(&Placement<'w>, usize) -> bool,
    ) {
        let mut choices = Vec::new();
        for _ in 0..MAX_PASSES {
            let mut best_move = |placement: &mut Placement<'w>, avatar| {
                may_move(placement, avatar)
                    .then(|| self.best_move(placement, avatar, &mut choices))?
            };
            let gains = (0..placement.servers().len())
                .filter_map(|it| Some((best_move(placement, it)?.0, it)));
            let mut movers = Vec::from_iter(gains);
            if movers.is_empty() {
                return;
            }
            // The limit on migrations is spent on the best.
            movers.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (_, avatar) in movers {
                if let Some((_, to)) = best_move(placement, avatar) {
                    placement.move_avatar(avatar, to);
                }
            }
        }
    }

    /// With its gain, if that is enough.
    fn best_move(
        &self,
        placement: &mut Placement,
        avatar: usize,
        choices: &mut Vec<Server>,
    ) -> Option<(f64, Server)> {
        let (from, servers) = (placement.servers()[avatar], placement.world.slowness.len());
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
        let gain = |to: &Server| {
            placement.move_avatar(avatar, *to);
            (before - self.cost(placement), *to)
        };
        let best = choices.iter().map(gain).max_by(|a, b| a.0.total_cmp(&b.0));
        placement.move_avatar(avatar, from);
        best.filter(|(gain, _)| *gain > self.min_gain)
    }
}
