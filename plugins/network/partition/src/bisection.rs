//! Graph partitioning from scratch, by recursive bisection of the graph of neighbours.

use crate::placement::Placement;
use crate::world::ServerIndex;
use std::cmp::Reverse;

/// Each bisection is tried this many times, and the try with the smallest edge cut is kept.
const TRIES_PER_BISECTION: usize = 4;
/// The mark of an avatar that a breadth-first search has yet to reach.
const UNREACHED: i32 = -1;
/// The mark of an avatar that is not in the set being bisected.
const OUTSIDE: i32 = -2;

/// Divides the avatars into a part of equal work for each server, and returns each avatar's server.
pub(crate) fn recursive_bisection(
    placement: &Placement,
    random: &mut fastrand::Rng,
) -> Vec<ServerIndex> {
    let count = placement.servers().len();
    let servers = placement.world.slowness.len();
    let mut bisector =
        Bisector { placement, random, marks: vec![OUTSIDE; count], parts: vec![0; count] };
    bisector.divide(Vec::from_iter(0..count), 0..servers);
    rename(&bisector.parts, placement.servers(), servers)
}

/// Matches parts to servers greedily, by their overlap with `present`, so that few avatars have to
/// move. `parts` gives each avatar's part, and the result gives each avatar's server.
pub fn rename(parts: &[usize], present: &[ServerIndex], servers: usize) -> Vec<ServerIndex> {
    let mut overlaps =
        Vec::from_iter((0..servers * servers).map(|nth| (0, nth / servers, nth % servers)));
    for (part, server) in parts.iter().zip(present) {
        overlaps[part * servers + server].0 += 1;
    }
    overlaps.sort_unstable_by_key(|overlap| Reverse(*overlap));
    let mut server_of_part = vec![None; servers];
    for (_, part, server) in overlaps {
        if server_of_part[part].is_none() && !server_of_part.contains(&Some(server)) {
            server_of_part[part] = Some(server);
        }
    }
    parts.iter().map(|part| server_of_part[*part].unwrap_or(*part)).collect()
}

struct Bisector<'a, 'w> {
    placement: &'a Placement<'w>,
    random: &'a mut fastrand::Rng,
    /// Scratch space with a mark or a hop count for each avatar. All are `OUTSIDE` between uses.
    marks: Vec<i32>,
    /// The part that each avatar has been put in.
    parts: Vec<usize>,
}

impl Bisector<'_, '_> {
    fn divide(&mut self, avatars: Vec<usize>, parts: std::ops::Range<usize>) {
        if parts.len() == 1 {
            for avatar in avatars {
                self.parts[avatar] = parts.start;
            }
            return;
        }
        let middle = parts.start + parts.len() / 2;
        let placement = self.placement;
        let total: f64 = avatars.iter().map(|avatar| placement.own_work(*avatar)).sum();
        let share = total * (parts.len() / 2) as f64 / parts.len() as f64;
        let attempt = |_| {
            let order = self.order_along_diameter(&avatars);
            let mut sum = 0.0;
            let is_before = |avatar: &&usize| {
                sum += placement.own_work(**avatar);
                sum - placement.own_work(**avatar) / 2.0 < share
            };
            let border = order.iter().take_while(is_before).count();
            (self.cut(order.split_at(border)), border, order)
        };
        if let Some((_, border, mut first)) =
            (0..TRIES_PER_BISECTION).map(attempt).min_by_key(|(cut, ..)| *cut)
        {
            let second = first.split_off(border);
            self.divide(first, parts.start..middle);
            self.divide(second, middle..parts.end);
        }
    }

    /// How many pairs of neighbours have one avatar in `first` and the other in `second`.
    fn cut(&mut self, (first, second): (&[usize], &[usize])) -> usize {
        self.mark(first, 0);
        let neighbours = second.iter().flat_map(|avatar| self.placement.world.neighbours(*avatar));
        let cut = neighbours.filter(|other| self.marks[*other] == 0).count();
        self.mark(first, OUTSIDE);
        cut
    }

    /// Orders the avatars by connected component, and within each from one far end to the other.
    fn order_along_diameter(&mut self, avatars: &[usize]) -> Vec<usize> {
        let mut order = Vec::with_capacity(avatars.len());
        let mut seeds = avatars.to_vec();
        self.random.shuffle(&mut seeds);
        self.mark(avatars, UNREACHED);
        for seed in seeds {
            if self.marks[seed] != UNREACHED {
                continue;
            }
            let around_seed = self.breadth_first_search(seed);
            self.mark(&around_seed, UNREACHED);
            let group = self.breadth_first_search(around_seed[around_seed.len() - 1]);
            let mut ranked =
                Vec::from_iter(group.iter().map(|avatar| (self.marks[*avatar], *avatar)));
            self.mark(&group, UNREACHED);
            self.breadth_first_search(group[group.len() - 1]);
            for (hops, avatar) in &mut ranked {
                *hops -= self.marks[*avatar];
            }
            ranked.sort_by_key(|(difference, _)| *difference);
            order.extend(ranked.into_iter().map(|(_, avatar)| avatar));
        }
        self.mark(avatars, OUTSIDE);
        order
    }

    /// Marks each reachable avatar with its hops from `start`, and returns them, the nearest first.
    fn breadth_first_search(&mut self, start: usize) -> Vec<usize> {
        let mut reached = vec![start];
        let mut next = 0;
        self.marks[start] = 0;
        while let Some(&avatar) = reached.get(next) {
            next += 1;
            for other in self.placement.world.neighbours(avatar) {
                if self.marks[other] == UNREACHED {
                    self.marks[other] = self.marks[avatar] + 1;
                    reached.push(other);
                }
            }
        }
        reached
    }

    fn mark(&mut self, avatars: &[usize], mark: i32) {
        for avatar in avatars {
            self.marks[*avatar] = mark;
        }
    }
}
