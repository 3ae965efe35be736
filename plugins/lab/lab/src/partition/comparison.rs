//! Compares ALB, GRASP, simulated annealing and METIS, each started from the same moment of a
//! scenario. It also times a run of ALB and GRASP on a large world.

use super::scenario::{
    AvatarScenario, Distribution, MOVES, MovementPattern, ScenarioKind, WorldSize,
};
use crate::Findings;
use crate::statistics::{maximum, mean};
use madake_module::Result;
use madake_partition::{
    MAX_LOAD, MAX_MIGRATION, Placement, USUAL_THRESHOLD, World, anneal, balance, grasp, plan,
    rename,
};
use serde_json::json;
use std::process::{Command, Output};
use std::time::Instant;

/// The world on which the `speed` part times the methods.
const SPEED_TEST_SIZE: WorldSize = WorldSize { name: "large", avatars: 10_000, servers: 32 };
const METHODS: [&str; 4] = ["ALB", "GRASP", "annealing", "METIS"];
/// How many moves the avatars have made since the load was last balanced, when the methods start.
const MOVES_SINCE_BALANCING: usize = 5;

/// How good the placement from one method is.
struct MethodScore {
    /// The number of avatars with quality of service.
    served: f64,
    /// The paper's objective function F. Lower is better.
    quality: f64,
    highest_load: f64,
    migrations: f64,
}

/// The scores of every method for one seed.
pub(super) struct Comparison {
    /// The scores in the order of [`METHODS`]. METIS is left out unless it was asked for.
    scores: Vec<MethodScore>,
    /// The load that GRASP must not exceed on any server: the limit, or the starting load if that
    /// is higher.
    ceiling: f64,
}

/// Runs every method on a scenario generated from `seed`.
pub(super) fn compare(
    size: WorldSize,
    seed: u64,
    sweeps: u32,
    has_metis: bool,
) -> Result<Comparison> {
    let random = &mut fastrand::Rng::with_seed(seed);
    let scenario = AvatarScenario::random(size, ScenarioKind::all()[seed as usize % 9], random);
    let step = random.usize(MOVES_SINCE_BALANCING..=MOVES);
    let servers = scenario.balanced(step - MOVES_SINCE_BALANCING);
    let world = scenario.world(step, &servers);
    let present = Placement::new(&world, &servers);
    let balanced = balance(&present, random);
    let is_served = |round_trip: &&f64| **round_trip <= USUAL_THRESHOLD.as_secs_f64();
    let score = |placement: &Placement| MethodScore {
        served: scenario.round_trips(&world, placement).iter().filter(is_served).count() as f64,
        quality: placement.quality(),
        highest_load: placement.highest_load(),
        migrations: placement.migrations() as f64,
    };
    let mut scores = vec![
        score(&balanced),
        score(&grasp(&balanced, random)),
        score(&anneal(&balanced, sweeps, random)),
    ];
    if has_metis {
        scores.push(score(&present.with(&rename(&metis(&world)?, &servers, size.servers))));
    }
    Ok(Comparison { scores, ceiling: present.highest_load().max(MAX_LOAD) })
}

/// Partitions the avatars' neighbour graph with `gpmetis`, for equal work and the least
/// communication volume. Returns each avatar's part.
fn metis(world: &World) -> Result<Vec<usize>> {
    let folder = tempfile::tempdir()?;
    let edges = world.avatars.iter().map(|avatar| avatar.neighbours.len()).sum::<usize>() / 2;
    let mut text = format!("{} {edges} 010\n", world.avatars.len());
    for (nth, avatar) in world.avatars.iter().enumerate() {
        let neighbours =
            String::from_iter(avatar.neighbours.iter().map(|other| format!(" {}", other + 1)));
        text += &format!("{:.0}{neighbours}\n", world.work_of(nth) * 1e6);
    }
    let file = folder.path().join("graph");
    let parts = world.slowness.len().to_string();
    std::fs::write(&file, text)?;
    let ran =
        Command::new("gpmetis").args(["-objtype=vol", "-seed=1"]).arg(&file).arg(&parts).output();
    let Output { status, stdout, stderr } = ran
        .map_err(|why| format!("cannot run gpmetis: {why}; install METIS, or leave out --metis"))?;
    if !status.success() {
        let said =
            String::from_utf8_lossy(if stderr.is_empty() { &stdout[..] } else { &stderr[..] });
        let last = said.trim().lines().next_back().unwrap_or_default();
        return Err(format!("gpmetis has failed ({status}): {last}; leave out --metis").into());
    }
    let answer = std::fs::read_to_string(file.with_extension(format!("part.{parts}")))?;
    let parts = Vec::from_iter(
        answer
            .lines()
            .filter_map(|line| line.parse().ok())
            .filter(|part| *part < world.slowness.len()),
    );
    if parts.len() != world.avatars.len() {
        return Err("gpmetis has left some avatars out".into());
    }
    Ok(parts)
}

/// Makes the table for one world size. It fails if GRASP, with any seed, made ALB's F worse or
/// exceeded the limit on load or on migrations.
pub(super) fn summarise(size: WorldSize, rounds: &[Comparison]) -> Findings {
    let mut lines = vec![format!(
        "\n{}, {} seeds   QoS       F  highest load  migrations: mean  most",
        size.name,
        rounds.len()
    )];
    let mut methods = serde_json::Map::new();
    for (nth, name) in METHODS.into_iter().enumerate().take(rounds[0].scores.len()) {
        let scores = || rounds.iter().map(|round| &round.scores[nth]);
        let served = mean(scores().map(|score| score.served));
        let quality = mean(scores().map(|score| score.quality));
        let load = maximum(scores().map(|score| score.highest_load));
        let migrations = mean(scores().map(|score| score.migrations));
        let most_migrations = maximum(scores().map(|score| score.migrations));
        lines.push(format!(
            "{name:16} {served:6.1} {quality:7.1} {:12.0}% {migrations:17.1} {most_migrations:5}",
            load * 100.0
        ));
        let figures = json!({ "served": served, "quality": quality, "highest_load": load, "migrations": migrations, "most_migrations": most_migrations });
        methods.insert(name.into(), figures);
    }
    let mut shares = Vec::new();
    let mut worse = 0;
    let mut beyond = 0;
    for Comparison { scores, ceiling } in rounds {
        let [alb, grasp, annealing] = [&scores[0], &scores[1], &scores[2]];
        shares.push(grasp.served / annealing.served.max(1.0));
        worse += usize::from(grasp.quality > alb.quality + 1e-6);
        beyond += usize::from(
            grasp.highest_load > ceiling + 1e-6 || has_too_many_migrations(size, grasp.migrations),
        );
    }
    let share = mean(shares.iter().copied());
    let least = shares.iter().copied().fold(f64::MAX, f64::min);
    lines.push(format!(
        "GRASP serves {:.1}% of what annealing does, and {:.1}% at worst; it worsens F in {worse}, and passes a limit in {beyond}",
        share * 100.0,
        least * 100.0
    ));
    let mut failures = Vec::new();
    if worse + beyond > 0 {
        failures.push(format!("in {} GRASP worsened F or passed a limit", size.name));
    }
    let json = json!({ "size": size.name, "methods": methods, "share": share, "least_share": least, "worsened": worse, "past_limits": beyond });
    Findings { json, lines, failures }
}

fn has_too_many_migrations(size: WorldSize, migrations: f64) -> bool {
    migrations > size.avatars as f64 * MAX_MIGRATION
}

/// One run of ALB and GRASP together, timed by the real clock.
struct TimedRun {
    seconds: f64,
    migrations: usize,
}

/// Times ALB and GRASP together on the large world: once from a round-robin assignment, and once
/// from a balanced one after the avatars have moved.
pub(super) fn time() -> Findings {
    let random = &mut fastrand::Rng::with_seed(1);
    let kind = ScenarioKind(MovementPattern::Hpn, Distribution::Uniform);
    let scenario = AvatarScenario::random(SPEED_TEST_SIZE, kind, random);
    let starts = [scenario.round_robin(), scenario.balanced(MOVES / 2 - MOVES_SINCE_BALANCING)];
    summarise_times(starts.map(|servers| {
        let world = scenario.world(MOVES / 2, &servers);
        let began = Instant::now();
        let placement = plan(&Placement::new(&world, &servers), random);
        TimedRun { seconds: began.elapsed().as_secs_f64(), migrations: placement.migrations() }
    }))
}

/// Reports the two timed runs. A run fails if it moved no avatar, since it then timed no real work,
/// or if it exceeded the limit on migrations.
fn summarise_times(runs: [TimedRun; 2]) -> Findings {
    let mut failures = Vec::new();
    for TimedRun { migrations, .. } in &runs {
        if *migrations == 0 || has_too_many_migrations(SPEED_TEST_SIZE, *migrations as f64) {
            failures.push(format!("a timed run moved {migrations} of 10,000 avatars"));
        }
    }
    let [first, later] = runs.map(|run| run.seconds);
    let line = format!(
        "\n10,000 avatars on 32 servers: {first:.2} s from round-robin, and {later:.2} s for a later run"
    );
    Findings { json: json!({ "seconds": [first, later] }), lines: vec![line], failures }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timed_run_must_move_some_avatars_and_keep_the_limit() {
        let failures = |migrations: [usize; 2]| {
            let runs = migrations.map(|migrations| TimedRun { seconds: 0.5, migrations });
            summarise_times(runs).failures.len()
        };
        assert_eq!([[3000, 1], [3001, 1], [3000, 0]].map(failures), [0, 1, 1]);
    }
}
