//! Reproduces the QoS paper's tables: ALB and GRASP over each whole scenario.

use super::scenario::{
    AvatarScenario, Distribution, MOVES, MovementPattern, SIZES, ScenarioKind, WorldSize,
};
use crate::{Findings, plane::Point, statistics::mean};
use madake_partition::{Placement, USUAL_THRESHOLD, balance, plan};
use serde_json::json;

/// The paper's Tables I and II. Each row has ALB's and then GRASP's figures, in the order of
/// [`MethodOutcome::figures`].
const PUBLISHED: [(&str, ScenarioKind, [[f64; 4]; 2]); 4] = [
    (
        "MEDIUM1",
        ScenarioKind(MovementPattern::Hpa, Distribution::Uniform),
        [[97.0, 219.2, 168.0, 21.0], [97.0, 167.6, 238.0, 81.0]],
    ),
    (
        "MEDIUM1",
        ScenarioKind(MovementPattern::Hpn, Distribution::Clustered),
        [[99.0, 247.5, 170.0, 48.0], [98.0, 189.4, 235.0, 121.0]],
    ),
    (
        "MEDIUM2",
        ScenarioKind(MovementPattern::Hpn, Distribution::Uniform),
        [[98.0, 278.7, 214.0, 56.0], [98.0, 233.9, 404.0, 139.0]],
    ),
    (
        "MEDIUM2",
        ScenarioKind(MovementPattern::Hpa, Distribution::Skewed),
        [[100.0, 411.8, 101.0, 103.0], [100.0, 259.2, 240.0, 271.0]],
    ),
];

/// The result of one method over a whole scenario.
#[derive(Default)]
pub(super) struct MethodOutcome {
    /// The highest load of any server after any move, as a share of its capacity.
    highest_load: f64,
    /// The round trip in seconds, averaged over avatars and moves.
    round_trip: f64,
    /// How many avatars have QoS: a mean round trip within the threshold.
    served: usize,
    migrations: usize,
    /// Each avatar's server after the last move.
    pub(super) servers: Vec<usize>,
    /// For each avatar, whether its round trip is over the threshold after the last move.
    pub(super) lacks_qos: Vec<bool>,
}

impl MethodOutcome {
    /// The table's columns: the highest load in per cent, the round trip in milliseconds, the avatars
    /// with QoS, and the migrations.
    fn figures(&self) -> [f64; 4] {
        [
            self.highest_load * 100.0,
            self.round_trip * 1e3,
            self.served as f64,
            self.migrations as f64,
        ]
    }
}

/// The results of ALB and GRASP on one scenario.
pub(super) struct TableRow {
    pub(super) size: WorldSize,
    pub(super) kind: ScenarioKind,
    /// Each avatar's position after the last move, as fractions of the world's width.
    pub(super) places: Vec<Point>,
    alb: MethodOutcome,
    pub(super) grasp: MethodOutcome,
}

/// Plays one scenario with each method, which runs after every move as it would in a live session.
pub(super) fn play(size: WorldSize, kind: ScenarioKind, seed: u64) -> TableRow {
    let scenario = AvatarScenario::random(size, kind, &mut fastrand::Rng::with_seed(seed));
    let first_servers = scenario.balanced(0);
    let threshold = USUAL_THRESHOLD.as_secs_f64();
    let [alb, grasp] = [false, true].map(|has_grasp| {
        let mut outcome = MethodOutcome { servers: first_servers.clone(), ..Default::default() };
        let mut mean_round_trips = vec![0.0; size.avatars];
        for step in 1..=MOVES {
            let world = scenario.world(step, &outcome.servers);
            let random = &mut fastrand::Rng::with_seed(0);
            let present = Placement::new(&world, &outcome.servers);
            let next = if has_grasp { plan(&present, random) } else { balance(&present, random) };
            let round_trips = scenario.round_trips(&world, &next);
            for (mean, round_trip) in mean_round_trips.iter_mut().zip(&round_trips) {
                *mean += round_trip / MOVES as f64;
            }
            outcome.lacks_qos = round_trips.iter().map(|seconds| *seconds > threshold).collect();
            outcome.highest_load = outcome.highest_load.max(next.highest_load());
            outcome.migrations += next.migrations();
            outcome.servers = next.servers().into();
        }
        outcome.served = mean_round_trips.iter().filter(|seconds| **seconds <= threshold).count();
        outcome.round_trip = mean(mean_round_trips);
        outcome
    });
    let as_fractions = |place: Point| place.map(|coordinate| coordinate / scenario.side);
    let places = scenario.places(MOVES).into_iter().map(as_fractions).collect();
    TableRow { size, kind, places, alb, grasp }
}

/// Makes the table, with the paper's figures where it has any. It fails if, over all the scenarios
/// of a world size, GRASP gives QoS to no more avatars than ALB does.
pub(super) fn summarise(rows: &[TableRow]) -> Findings {
    let mut lines = vec![
        format!("{:23}  highest load %  round trip ms   avatars with QoS  migrations", ""),
        format!("{:23}{}", "", "     ALB   GRASP".repeat(4)),
    ];
    let format_row = |title: &str, [alb, grasp]: [[f64; 4]; 2]| {
        let pairs = alb.iter().zip(grasp).map(|(alb, grasp)| format!("{alb:8.0}{grasp:8.0}"));
        format!("{title:23}{}", String::from_iter(pairs))
    };
    let mut cases = Vec::new();
    for TableRow { size, kind, alb, grasp, .. } in rows {
        let figures = [alb.figures(), grasp.figures()];
        lines.push(format_row(&format!("{} {kind}", size.name), figures));
        for (published_size, published_kind, figures) in PUBLISHED {
            if published_size == size.name && published_kind == *kind {
                lines.push(format_row("        the paper", figures));
            }
        }
        let [alb, grasp] = figures.map(|[load, milliseconds, served, migrations]| {
            json!({ "highest_load": load / 100.0, "round_trip": milliseconds / 1e3, "served": served, "migrations": migrations })
        });
        cases.push(
            json!({ "size": size.name, "kind": kind.to_string(), "alb": alb, "grasp": grasp }),
        );
    }
    let mut failures = Vec::new();
    for size in SIZES {
        let of_size = || rows.iter().filter(|row| row.size == size);
        let alb: usize = of_size().map(|row| row.alb.served).sum();
        let grasp: usize = of_size().map(|row| row.grasp.served).sum();
        if grasp <= alb {
            failures.push(format!("in {} GRASP serves {grasp} avatars, and ALB {alb}", size.name));
        }
    }
    Findings { json: json!({ "cases": cases }), lines, failures }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grasp_must_serve_more_avatars_than_alb_in_each_world() {
        let failures = |alb, grasp| {
            let rows = SIZES.map(|size| TableRow {
                size,
                kind: ScenarioKind::all()[0],
                places: Vec::new(),
                alb: MethodOutcome { served: alb, ..Default::default() },
                grasp: MethodOutcome { served: grasp, ..Default::default() },
            });
            summarise(&rows).failures.len()
        };
        assert_eq!([failures(185, 186), failures(185, 185)], [0, 2]);
    }
}
