//! The paper's worlds. It names the patterns and distributions, and the numbers are ours.

use crate::numbers::{mean, most};
use madake_partition::{Avatar, Costs, Placement, USUAL_THRESHOLD, World, balance};
use std::collections::HashMap;
use std::f64::consts::{PI, TAU};

/// Each avatar makes so many, one in two seconds.
pub(super) const MOVES: usize = 40;
const RATE: f64 = 0.5;
/// If all are spread evenly. Distances are in radii of an area of interest.
const NEIGHBOURS: f64 = 20.0;
const AVATARS_TO_A_HOT_POINT: usize = 80;
/// Those who gather stand within this of the point.
const GATHERING: f64 = 1.3;
/// With `hpn`, those within this come.
const ATTRACTION: f64 = 2.0;
/// In seconds: the round trip from an avatar to its server is between these, and between servers it is that.
const LINES: [f64; 2] = [0.04, 0.14];
const BACKBONE: f64 = 0.15;
/// The servers are so slow that they would be this busy at the worst moment, if nothing passed between them.
const PEAK_LOAD: f64 = 0.7;

pub(super) type Point = [f64; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    pub(super) name: &'static str,
    pub(super) avatars: usize,
    pub(super) servers: usize,
}

pub(super) const SIZES: [Size; 2] = [
    Size { name: "MEDIUM1", avatars: 250, servers: 3 },
    Size { name: "MEDIUM2", avatars: 700, servers: 10 },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    /// Each goes round a circle.
    Ccp,
    /// All go to hot points.
    Hpa,
    /// Those near a hot point go to it.
    Hpn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Distribution {
    Uniform,
    Skewed,
    Clustered,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Kind(pub(super) Pattern, pub(super) Distribution);

impl Kind {
    pub(super) fn all() -> [Self; 9] {
        use {Distribution::*, Pattern::*};
        std::array::from_fn(|nth| {
            Self([Ccp, Hpa, Hpn][nth / 3], [Uniform, Skewed, Clustered][nth % 3])
        })
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!(
            "{} {}",
            format!("{:?}", self.0).to_uppercase(),
            format!("{:?}", self.1).to_lowercase()
        ))
    }
}

enum Way {
    /// Its radius, and the angle at which it starts.
    Round(f64, f64),
    To(Point),
}

pub(super) struct Scenario {
    size: Size,
    pub(super) side: f64,
    walks: Vec<(Point, Way)>,
    /// Each avatar's round trip to its server.
    lines: Vec<f64>,
    slowness: f64,
}

fn distance(a: Point, b: Point) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

fn near(centre: Point, radius: f64, random: &mut fastrand::Rng) -> Point {
    let (length, angle) = (radius * random.f64().sqrt(), TAU * random.f64());
    [centre[0] + length * angle.cos(), centre[1] + length * angle.sin()]
}

impl Scenario {
    pub(super) fn draw(
        size: Size,
        Kind(pattern, distribution): Kind,
        random: &mut fastrand::Rng,
    ) -> Self {
        let side = (size.avatars as f64 * PI / NEIGHBOURS).sqrt();
        let mut points = || {
            let inside = |_| [(); 2].map(|()| GATHERING + random.f64() * (side - 2.0 * GATHERING));
            Vec::from_iter((0..size.avatars.div_ceil(AVATARS_TO_A_HOT_POINT)).map(inside))
        };
        let (clusters, hot_points) = (points(), points());
        let walk = |nth: usize| {
            let start = match distribution {
                Distribution::Uniform => [(); 2].map(|()| side * random.f64()),
                Distribution::Skewed => [(); 2].map(|()| side * random.f64().powf(1.5)),
                Distribution::Clustered => near(clusters[nth % clusters.len()], GATHERING, random),
            };
            let nearest = hot_points
                .iter()
                .copied()
                .min_by(|a, b| distance(*a, start).total_cmp(&distance(*b, start)));
            let way = match (pattern, nearest.filter(|it| distance(*it, start) < ATTRACTION)) {
                (Pattern::Ccp, _) => Way::Round(0.2 + 0.6 * random.f64(), TAU * random.f64()),
                (Pattern::Hpa, _) => {
                    Way::To(near(hot_points[random.usize(..hot_points.len())], GATHERING, random))
                }
                (Pattern::Hpn, Some(point)) => Way::To(near(point, GATHERING, random)),
                (Pattern::Hpn, None) => Way::To(near(start, GATHERING, random)),
            };
            (start, way)
        };
        let walks = (0..size.avatars).map(walk).collect();
        let lines =
            (0..size.avatars).map(|_| LINES[0] + (LINES[1] - LINES[0]) * random.f64()).collect();
        let mut this = Self { size, side, walks, lines, slowness: 1.0 };
        let work = |step| {
            let world = this.bare_world(step);
            (0..size.avatars).map(|avatar| world.work_of(avatar)).sum::<f64>()
        };
        this.slowness = PEAK_LOAD * size.servers as f64 / most((0..=MOVES).step_by(4).map(work));
        this
    }

    pub(super) fn places(&self, step: usize) -> Vec<Point> {
        let progress = step as f64 / MOVES as f64;
        let place = |([x, y], way): &(Point, Way)| match *way {
            Way::Round(radius, first) => {
                let angle = first + TAU * progress;
                [x + radius * (angle.cos() - first.cos()), y + radius * (angle.sin() - first.sin())]
            }
            Way::To([u, v]) => [x + (u - x) * progress, y + (v - y) * progress],
        };
        self.walks.iter().map(place).collect()
    }

    /// By turns.
    pub(super) fn round_robin(&self) -> Vec<usize> {
        (0..self.size.avatars).map(|avatar| avatar % self.size.servers).collect()
    }

    /// As ALB leaves them at this step, after as many runs as it likes.
    pub(super) fn balanced(&self, step: usize) -> Vec<usize> {
        let (world, mut servers) = (self.bare_world(step), self.round_robin());
        for _ in 0..12 {
            servers = balance(&Placement::new(&world, &servers), &mut fastrand::Rng::with_seed(0))
                .servers()
                .into();
        }
        servers
    }

    /// With the round trips that are measured while the avatars are on these servers.
    pub(super) fn world(&self, step: usize, servers: &[usize]) -> World {
        let mut world = self.bare_world(step);
        let waits = self.waits(&Placement::new(&world, servers));
        let usual_wait = mean(waits.iter().copied());
        for (avatar, server) in world.avatars.iter_mut().zip(servers) {
            avatar.round_trip += 2.0 * waits[*server];
            avatar.detour += 2.0 * usual_wait;
        }
        world
    }

    /// What each avatar's round trip turns out to be, with the queues of this very placement.
    pub(super) fn round_trips(&self, world: &World, placement: &Placement) -> Vec<f64> {
        let (waits, servers) = (self.waits(placement), placement.servers());
        let round_trip = |(one, avatar): (usize, &Avatar)| {
            let onward = |other: usize| {
                let is_remote = servers[other] != servers[one];
                self.lines[other] + f64::from(is_remote) * (BACKBONE + 2.0 * waits[servers[other]])
            };
            let sum: f64 = avatar.neighbours.iter().map(|other| onward(*other as usize)).sum();
            self.lines[one]
                + 2.0 * waits[servers[one]]
                + sum / avatar.neighbours.len().max(1) as f64
        };
        world.avatars.iter().enumerate().map(round_trip).collect()
    }

    fn waits(&self, placement: &Placement) -> Vec<f64> {
        placement.loads().map(|load| Costs::MEASURED.wait(self.slowness, load)).collect()
    }

    /// With no queues.
    fn bare_world(&self, step: usize) -> World {
        let (places, mut squares) = (self.places(step), HashMap::<_, Vec<u32>>::new());
        let square = |place: Point| place.map(|it| it.floor() as i32);
        (0..)
            .zip(&places)
            .for_each(|(nth, place)| squares.entry(square(*place)).or_default().push(nth));
        let avatar = |(one, place): (u32, &Point)| {
            let [x, y] = square(*place);
            let around =
                (0..9).filter_map(|nth| squares.get(&[x + nth / 3 - 1, y + nth % 3 - 1])).flatten();
            let neighbours = Vec::from_iter(
                around
                    .copied()
                    .filter(|it| *it != one && distance(places[*it as usize], *place) < 1.0),
            );
            let theirs: f64 = neighbours.iter().map(|other| self.lines[*other as usize]).sum();
            Avatar {
                round_trip: self.lines[one as usize] + theirs / neighbours.len().max(1) as f64,
                neighbours,
                rate: RATE,
                detour: BACKBONE,
                threshold: USUAL_THRESHOLD.as_secs_f64(),
                is_pinned: false,
            }
        };
        World {
            avatars: (0..).zip(&places).map(avatar).collect(),
            slowness: vec![self.slowness; self.size.servers],
            costs: Costs::MEASURED,
        }
    }
}
