//! Generates the QoS paper's worlds, and models their round trips. The paper names the movement
//! patterns and the initial distributions; the numbers here are this project's.
//!
//! The unit of distance is the radius of an avatar's area of interest.

use crate::plane::{Point, distance};
use crate::statistics::{maximum, mean};
use madake_partition::{Avatar, Costs, Placement, USUAL_THRESHOLD, World, balance};
use std::collections::HashMap;
use std::f64::consts::{PI, TAU};

/// How many moves each avatar makes in a scenario.
pub(super) const MOVES: usize = 40;
const MOVES_PER_SECOND: f64 = 0.5;
/// How many neighbours each avatar has if all are spread evenly. This sets the world's size.
const UNIFORM_NEIGHBOURS: f64 = 20.0;
const AVATARS_PER_HOT_POINT: usize = 80;
/// Avatars that start in a cluster, or gather at a hot point, stand within this distance of its
/// centre.
const CLUSTER_RADIUS: f64 = 1.3;
/// With the HPN pattern, avatars within this distance of a hot point move to it.
const ATTRACTION_RADIUS: f64 = 2.0;
/// The least and the greatest round trip between an avatar and its server, in seconds.
const ACCESS_ROUND_TRIP_RANGE: [f64; 2] = [0.04, 0.14];
/// The round trip between two servers, in seconds.
const SERVER_ROUND_TRIP: f64 = 0.15;
/// The servers' speed is scaled so that they would have this load at the busiest moment, if no
/// messages passed between them.
const PEAK_LOAD: f64 = 0.7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct WorldSize {
    pub(super) name: &'static str,
    pub(super) avatars: usize,
    pub(super) servers: usize,
}

pub(super) const SIZES: [WorldSize; 2] = [
    WorldSize { name: "MEDIUM1", avatars: 250, servers: 3 },
    WorldSize { name: "MEDIUM2", avatars: 700, servers: 10 },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MovementPattern {
    /// Changing Circular Pattern: each avatar moves round a circle.
    Ccp,
    /// Hot-Points-All: all avatars move to hot points, which are gathering places.
    Hpa,
    /// Hot-Point-Near: avatars near a hot point move to it.
    Hpn,
}

/// How the avatars are spread at the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Distribution {
    Uniform,
    Skewed,
    Clustered,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ScenarioKind(pub(super) MovementPattern, pub(super) Distribution);

impl ScenarioKind {
    pub(super) fn all() -> [Self; 9] {
        use {Distribution::*, MovementPattern::*};
        std::array::from_fn(|nth| {
            Self([Ccp, Hpa, Hpn][nth / 3], [Uniform, Skewed, Clustered][nth % 3])
        })
    }
}

impl std::fmt::Display for ScenarioKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!(
            "{} {}",
            format!("{:?}", self.0).to_uppercase(),
            format!("{:?}", self.1).to_lowercase()
        ))
    }
}

/// The path of one avatar over a whole scenario.
enum Trajectory {
    /// A full circle, with this radius and starting angle in radians.
    Circle(f64, f64),
    /// A straight line to this point.
    Line(Point),
}

pub(super) struct AvatarScenario {
    size: WorldSize,
    /// The width of the square world.
    pub(super) side: f64,
    /// Each avatar's starting point and path.
    walks: Vec<(Point, Trajectory)>,
    /// Each avatar's round trip to its server, in seconds.
    access_round_trips: Vec<f64>,
    /// The factor by which every server is slower than the measured relay.
    slowness: f64,
}

/// A point chosen uniformly from the disc with this centre and radius.
fn random_point_near(centre: Point, radius: f64, random: &mut fastrand::Rng) -> Point {
    let length = radius * random.f64().sqrt();
    let angle = TAU * random.f64();
    [centre[0] + length * angle.cos(), centre[1] + length * angle.sin()]
}

impl AvatarScenario {
    pub(super) fn random(
        size: WorldSize,
        ScenarioKind(pattern, distribution): ScenarioKind,
        random: &mut fastrand::Rng,
    ) -> Self {
        let side = (size.avatars as f64 * PI / UNIFORM_NEIGHBOURS).sqrt();
        let mut points = || {
            let inside =
                |_| [(); 2].map(|()| CLUSTER_RADIUS + random.f64() * (side - 2.0 * CLUSTER_RADIUS));
            Vec::from_iter((0..size.avatars.div_ceil(AVATARS_PER_HOT_POINT)).map(inside))
        };
        let clusters = points();
        let hot_points = points();
        let walk = |nth: usize| {
            let start = match distribution {
                Distribution::Uniform => [(); 2].map(|()| side * random.f64()),
                Distribution::Skewed => [(); 2].map(|()| side * random.f64().powf(1.5)),
                Distribution::Clustered => {
                    random_point_near(clusters[nth % clusters.len()], CLUSTER_RADIUS, random)
                }
            };
            let nearest = hot_points
                .iter()
                .copied()
                .min_by(|a, b| distance(*a, start).total_cmp(&distance(*b, start)));
            let trajectory = match (
                pattern,
                nearest.filter(|point| distance(*point, start) < ATTRACTION_RADIUS),
            ) {
                (MovementPattern::Ccp, _) => {
                    Trajectory::Circle(0.2 + 0.6 * random.f64(), TAU * random.f64())
                }
                (MovementPattern::Hpa, _) => Trajectory::Line(random_point_near(
                    hot_points[random.usize(..hot_points.len())],
                    CLUSTER_RADIUS,
                    random,
                )),
                (MovementPattern::Hpn, Some(point)) => {
                    Trajectory::Line(random_point_near(point, CLUSTER_RADIUS, random))
                }
                (MovementPattern::Hpn, None) => {
                    Trajectory::Line(random_point_near(start, CLUSTER_RADIUS, random))
                }
            };
            (start, trajectory)
        };
        let walks = (0..size.avatars).map(walk).collect();
        let access_round_trips = (0..size.avatars)
            .map(|_| {
                ACCESS_ROUND_TRIP_RANGE[0]
                    + (ACCESS_ROUND_TRIP_RANGE[1] - ACCESS_ROUND_TRIP_RANGE[0]) * random.f64()
            })
            .collect();
        let mut this = Self { size, side, walks, access_round_trips, slowness: 1.0 };
        let work = |step| {
            let world = this.world_without_queues(step);
            (0..size.avatars).map(|avatar| world.work_of(avatar)).sum::<f64>()
        };
        this.slowness = PEAK_LOAD * size.servers as f64 / maximum((0..=MOVES).step_by(4).map(work));
        this
    }

    /// Each avatar's position after `step` moves.
    pub(super) fn places(&self, step: usize) -> Vec<Point> {
        let progress = step as f64 / MOVES as f64;
        let place = |([x, y], trajectory): &(Point, Trajectory)| match *trajectory {
            Trajectory::Circle(radius, first) => {
                let angle = first + TAU * progress;
                [x + radius * (angle.cos() - first.cos()), y + radius * (angle.sin() - first.sin())]
            }
            Trajectory::Line([u, v]) => [x + (u - x) * progress, y + (v - y) * progress],
        };
        self.walks.iter().map(place).collect()
    }

    /// Assigns the avatars to the servers in rotation, and returns each avatar's server.
    pub(super) fn round_robin(&self) -> Vec<usize> {
        (0..self.size.avatars).map(|avatar| avatar % self.size.servers).collect()
    }

    /// Each avatar's server after `step` moves, once ALB has run 12 times from a round-robin
    /// assignment.
    pub(super) fn balanced(&self, step: usize) -> Vec<usize> {
        let world = self.world_without_queues(step);
        let mut servers = self.round_robin();
        for _ in 0..12 {
            servers = balance(&Placement::new(&world, &servers), &mut fastrand::Rng::with_seed(0))
                .servers()
                .into();
        }
        servers
    }

    /// The methods' input after `step` moves, with the round trips that would be measured while the
    /// avatars are on `servers`.
    pub(super) fn world(&self, step: usize, servers: &[usize]) -> World {
        let mut world = self.world_without_queues(step);
        let queue_delays = self.queue_delays(&Placement::new(&world, servers));
        let usual_wait = mean(queue_delays.iter().copied());
        for (avatar, server) in world.avatars.iter_mut().zip(servers) {
            avatar.round_trip += 2.0 * queue_delays[*server];
            avatar.detour += 2.0 * usual_wait;
        }
        world
    }

    /// Each avatar's true round trip under `placement`, in seconds, including the queueing delays
    /// that this placement causes.
    pub(super) fn round_trips(&self, world: &World, placement: &Placement) -> Vec<f64> {
        let queue_delays = self.queue_delays(placement);
        let servers = placement.servers();
        let round_trip = |(one, avatar): (usize, &Avatar)| {
            let onward = |other: usize| {
                let is_remote = servers[other] != servers[one];
                self.access_round_trips[other]
                    + f64::from(is_remote)
                        * (SERVER_ROUND_TRIP + 2.0 * queue_delays[servers[other]])
            };
            let sum: f64 = avatar.neighbours.iter().map(|other| onward(*other as usize)).sum();
            self.access_round_trips[one]
                + 2.0 * queue_delays[servers[one]]
                + sum / avatar.neighbours.len().max(1) as f64
        };
        world.avatars.iter().enumerate().map(round_trip).collect()
    }

    /// Each server's M/M/1 queueing delay under `placement`, in seconds.
    fn queue_delays(&self, placement: &Placement) -> Vec<f64> {
        placement.loads().map(|load| Costs::MEASURED.wait(self.slowness, load)).collect()
    }

    /// The methods' input after `step` moves, with no queueing delay in its round trips.
    fn world_without_queues(&self, step: usize) -> World {
        let places = self.places(step);
        // A spatial hash with squares of one radius: an avatar's neighbours are in the nine around it.
        let mut squares = HashMap::<_, Vec<u32>>::new();
        let square = |place: Point| place.map(|coordinate| coordinate.floor() as i32);
        for (nth, place) in (0..).zip(&places) {
            squares.entry(square(*place)).or_default().push(nth);
        }
        let avatar = |(one, place): (u32, &Point)| {
            let [x, y] = square(*place);
            let around =
                (0..9).filter_map(|nth| squares.get(&[x + nth / 3 - 1, y + nth % 3 - 1])).flatten();
            let neighbours =
                Vec::from_iter(around.copied().filter(|other| {
                    *other != one && distance(places[*other as usize], *place) < 1.0
                }));
            let theirs: f64 =
                neighbours.iter().map(|other| self.access_round_trips[*other as usize]).sum();
            Avatar {
                round_trip: self.access_round_trips[one as usize]
                    + theirs / neighbours.len().max(1) as f64,
                neighbours,
                rate: MOVES_PER_SECOND,
                detour: SERVER_ROUND_TRIP,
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
