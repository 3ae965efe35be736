//! A partition made afresh, by halving the graph of neighbours again and again.

use crate::placement::Placement;
use crate::world::Server;
use std::cmp::Reverse;

/// Of each halving. The one that parts the fewest neighbours is taken.
const TRIES_PER_BISECTION: usize = 4;
const UNREACHED: i32 = -1;
const OUTSIDE: i32 = -2;

/// Parts of equal work, one for each server, named so that few avatars have to move.
pub(crate) fn recursive_bisection(
    placement: &Placement,
    random: &mut fastrand::Rng,
) -> Vec<Server> {
    let (count, servers) = (placement.servers().len(), placement.world.slowness.len());
    let mut bisector =
        Bisector { placement, random, marks: vec![OUTSIDE; count], parts: vec![0; count] };
    bisector.divide(Vec::from_iter(0..count), 0..servers);
    rename(&bisector.parts, placement.servers(), servers)
}

/// Gives each part the number of a server, the one that has most of its avatars now if it can.
pub fn rename(parts: &[usize], present: &[Server], servers: usize) -> Vec<Server> {
    let mut overlaps =
        Vec::from_iter((0..servers * servers).map(|nth| (0, nth / servers, nth % servers)));
    parts.iter().zip(present).for_each(|(part, server)| overlaps[part * servers + server].0 += 1);
    overlaps.sort_unstable_by_key(|overlap| Reverse(*overlap));
    let mut names = vec![None; servers];
    for (_, part, server) in overlaps {
        if names[part].is_none() && !names.contains(&Some(server)) {
            names[part] = Some(server);
        }
    }
    parts.iter().map(|part| names[*part].unwrap_or(*part)).collect()
}

struct Bisector<'a, 'w> {
    placement: &'a Placement<'w>,
    random: &'a mut fastrand::Rng,
    /// Scratch. All are `OUTSIDE` between two calls.
    marks: Vec<i32>,
    parts: Vec<usize>,
}

impl Bisector<'_, '_> {
    fn divide(&mut self, avatars: Vec<usize>, parts: std::ops::Range<usize>) {
        if parts.len() == 1 {
            return avatars.into_iter().for_each(|avatar| self.parts[avatar] = parts.start);
        }
        let (middle, placement) = (parts.start + parts.len() / 2, self.placement);
        let total: f64 = avatars.iter().map(|avatar| placement.own_work(*avatar)).sum();
        let share = total * (parts.len() / 2) as f64 / parts.len() as f64;
        let attempt = |_| {
            let (order, mut sum) = (self.order_along_diameter(&avatars), 0.0);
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

    fn cut(&mut self, (first, second): (&[usize], &[usize])) -> usize {
        self.mark(first, 0);
        let neighbours = second.iter().flat_map(|avatar| self.placement.world.neighbours(*avatar));
        let cut = neighbours.filter(|other| self.marks[*other] == 0).count();
        self.mark(first, OUTSIDE);
        cut
    }

    /// Each connected group in turn, from one of its far ends to the other.
    fn order_along_diameter(&mut self, avatars: &[usize]) -> Vec<usize> {
        let (mut seeds, mut order) = (avatars.to_vec(), Vec::with_capacity(avatars.len()));
        self.random.shuffle(&mut seeds);
        self.mark(avatars, UNREACHED);
        for seed in seeds {
            if self.marks[seed] != UNREACHED {
                continue;
            }
            let around_seed = self.breadth_first_search(seed);
            self.mark(&around_seed, UNREACHED);
            let group = self.breadth_first_search(around_seed[around_seed.len() - 1]);
            let mut ranked = Vec::from_iter(group.iter().map(|it| (self.marks[*it], *it)));
            self.mark(&group, UNREACHED);
            self.breadth_first_search(group[group.len() - 1]);
            ranked.iter_mut().for_each(|(hops, avatar)| *hops -= self.marks[*avatar]);
            ranked.sort_by_key(|(difference, _)| *difference);
            order.extend(ranked.into_iter().map(|(_, avatar)| avatar));
        }
        self.mark(avatars, OUTSIDE);
        order
    }

    /// Marks all that can be reached with their hops from `start`, and returns them, the nearest first.
    fn breadth_first_search(&mut self, start: usize) -> Vec<usize> {
        let (mut reached, mut next) = (vec![start], 0);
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
        avatars.iter().for_each(|avatar| self.marks[*avatar] = mark);
    }
}
