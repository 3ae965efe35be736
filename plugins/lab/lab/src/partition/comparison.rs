//! Compares ALB, GRASP, simulated annealing and METIS, each started from the same moment of a
//! scenario. It also times a run of ALB and GRASP on a large world.

use super::scenario::{
    AvatarScenario, Distribution, MOVES, MovementPattern, ScenarioKind, WorldSize,
};
use crate::statistics::{maximum, mean};
use madake_module::Result;
use madake_partition::{
    MAX_LOAD, MAX_MIGRATION, Placement, USUAL_THRESHOLD, World, anneal, balance, grasp, plan,
    rename,
};
use serde_json::{Value, json};
use std::process::{Command, Output};
use std::time::Instant;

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
    let (folder, edges) = (
        tempfile::tempdir()?,
        world.avatars.iter().map(|avatar| avatar.neighbours.len()).sum::<usize>() / 2,
    );
    let mut text = format!("{} {edges} 010\n", world.avatars.len());
    for (nth, avatar) in world.avatars.iter().enumerate() {
        let neighbours =
            String::from_iter(avatar.neighbours.iter().map(|other| format!(" {}", other + 1)));
        text += &format!("{:.0}{neighbours}\n", world.work_of(nth) * 1e6);
    }
    let (file, parts) = (folder.path().join("graph"), world.slowness.len().to_string());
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
    (parts.len() == world.avatars.len())
        .then_some(parts)
        .ok_or("gpmetis has left some avatars out".into())
}

/// Adds a table to `lines`. Also returns whether GRASP has kept its promises.
pub(super) fn summarise(
    size: WorldSize,
    rounds: &[Comparison],
    lines: &mut Vec<String>,
) -> (Value, bool) {
    lines.push(format!(
        "\n{}, {} seeds   QoS       F  highest load  migrations: mean  most",
        size.name,
        rounds.len()
    ));
    let mut methods = serde_json::Map::new();
    for (nth, name) in METHODS.into_iter().enumerate().take(rounds[0].scores.len()) {
        let all =
            |of: fn(&MethodScore) -> f64| rounds.iter().map(move |round| of(&round.scores[nth]));
        let [served, quality, migrations] = [
            mean(all(|score| score.served)),
            mean(all(|score| score.quality)),
            mean(all(|score| score.migrations)),
        ];
        let [load, most_migrations] =
            [maximum(all(|score| score.highest_load)), maximum(all(|score| score.migrations))];
        lines.push(format!(
            "{name:16} {served:6.1} {quality:7.1} {:12.0}% {migrations:17.1} {most_migrations:5}",
            load * 100.0
        ));
        let figures = json!({ "served": served, "quality": quality, "highest_load": load, "migrations": migrations, "most_migrations": most_migrations });
        methods.insert(name.into(), figures);
    }
    let shares = Vec::from_iter(
        rounds.iter().map(|round| round.scores[1].served / round.scores[2].served.max(1.0)),
    );
    let (share, least) =
        (mean(shares.iter().copied()), shares.iter().copied().fold(f64::MAX, f64::min));
    let count = |is_so: &dyn Fn(&Comparison, &MethodScore) -> bool| {
        rounds.iter().filter(|round| is_so(round, &round.scores[1])).count()
    };
    let worse = count(&|round, ours| ours.quality > round.scores[0].quality + 1e-6);
    let beyond = count(&|round, ours| {
        ours.highest_load > round.ceiling + 1e-6
            || ours.migrations > size.avatars as f64 * MAX_MIGRATION
    });
    lines.push(format!(
        "GRASP serves {:.1}% of what annealing does, and {:.1}% at worst; it worsens F in {worse}, and passes a limit in {beyond}",
        share * 100.0,
        least * 100.0
    ));
    let report = json!({ "size": size.name, "methods": methods, "share": share, "least_share": least, "worsened": worse, "past_limits": beyond });
    (report, worse + beyond == 0)
}

/// The seconds that ALB and GRASP take together: from round-robin, and from a balanced partition
/// that has drifted.
pub(super) fn time(size: WorldSize) -> [f64; 2] {
    let random = &mut fastrand::Rng::with_seed(1);
    let scenario = AvatarScenario::random(
        size,
        ScenarioKind(MovementPattern::Hpn, Distribution::Uniform),
        random,
    );
    [scenario.round_robin(), scenario.balanced(MOVES / 2 - MOVES_SINCE_BALANCING)].map(|servers| {
        let (world, began) = (scenario.world(MOVES / 2, &servers), Instant::now());
        std::hint::black_box(plan(&Placement::new(&world, &servers), random));
        began.elapsed().as_secs_f64()
    })
}
