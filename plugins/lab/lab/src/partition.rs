//! `lab partition`: the QoS paper's experiments on assigning avatars to servers. It compares ALB,
//! which only balances load, with GRASP, which also seeks quality of service (QoS): a round trip
//! under the avatar's threshold.

mod comparison;
mod maps;
mod scenario;

use crate::statistics::mean;
use crate::{ExperimentRunner, Findings, output_folder};
use madake_module::Result;
use madake_partition::{Placement, USUAL_THRESHOLD, balance, plan};
use scenario::{
    AvatarScenario, Distribution, MOVES, MovementPattern, Point, SIZES, ScenarioKind, WorldSize,
};
use serde_json::{Value, json};
use std::path::PathBuf;

/// The world on which the `speed` part times the methods.
const SPEED_TEST_SIZE: WorldSize = WorldSize { name: "large", avatars: 10_000, servers: 32 };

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

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum PartitionPart {
    /// The paper's tables, and maps
    Tables,
    /// ALB, GRASP and annealing from the same moments
    Contest,
    /// 10,000 avatars on 32 servers, by the real clock
    Speed,
}

#[derive(clap::Args)]
pub(crate) struct PartitionOptions {
    #[arg(long, value_enum, value_delimiter = ',', default_value = "tables,contest,speed")]
    parts: Vec<PartitionPart>,
    /// The folder for the table and the maps
    #[arg(long, value_name = "DIR", default_value = "partition")]
    out: PathBuf,
    /// Of the contest, for each size
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    seeds: u64,
    /// The moves that annealing tries for each avatar
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    sweeps: u32,
    /// Have METIS take part in the contest; it needs gpmetis
    #[arg(long)]
    metis: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// The result of one method over a whole scenario.
struct MethodOutcome {
    /// The highest load in per cent, the mean round trip in milliseconds, the number of avatars
    /// with QoS, and the number of migrations.
    figures: [f64; 4],
    /// Each avatar's server after the last move.
    servers: Vec<usize>,
    /// For each avatar, whether its round trip is over the threshold after the last move.
    lacks_qos: Vec<bool>,
}

/// The results of ALB and GRASP on one scenario.
struct TableRow {
    size: WorldSize,
    kind: ScenarioKind,
    /// Each avatar's position after the last move, as fractions of the world's width.
    places: Vec<Point>,
    /// The outcomes of ALB and of GRASP, in that order.
    outcomes: [MethodOutcome; 2],
}

pub(crate) fn run(options: &PartitionOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let mut findings = Findings { json: json!({}), lines: Vec::new(), has_passed: true };
    let mut cases = Vec::new();
    if options.parts.contains(&PartitionPart::Tables) {
        output_folder::create(&options.out)?;
        let play = |nth: u64| {
            play(
                SIZES[nth as usize / 9],
                ScenarioKind::all()[nth as usize % 9],
                options.seed.wrapping_add(nth),
            )
        };
        cases = runner.run_parallel(18, play)?;
        findings.json["cases"] = tabulate(&cases, &mut findings.lines);
    }
    for size in SIZES.into_iter().filter(|_| options.parts.contains(&PartitionPart::Contest)) {
        let compare = |nth| {
            comparison::compare(size, options.seed.wrapping_add(nth), options.sweeps, options.metis)
        };
        let rounds: Vec<_> =
            runner.run_parallel(options.seeds, compare)?.into_iter().collect::<Result<_>>()?;
        let (report, has_passed) = comparison::summarise(size, &rounds, &mut findings.lines);
        (findings.json["contest"][size.name], findings.has_passed) =
            (report, findings.has_passed && has_passed);
    }
    if options.parts.contains(&PartitionPart::Speed) {
        let seconds @ [first, later] = comparison::time(SPEED_TEST_SIZE);
        findings.json["seconds"] = json!(seconds);
        findings.lines.push(format!("\n10,000 avatars on 32 servers: {first:.2} s from round-robin, and {later:.2} s for a later run"));
    }
    if !cases.is_empty() {
        write(options, &cases, &findings.lines)
            .map_err(|why| output_folder::unwritable(&options.out, why))?;
        runner.report_progress(format!("the table and the maps are in {}", options.out.display()));
    }
    Ok(findings)
}

fn write(
    options: &PartitionOptions,
    cases: &[TableRow],
    lines: &[String],
) -> Result<(), Box<dyn std::error::Error>> {
    std::fs::write(options.out.join("table.txt"), lines.join("\n") + "\n")?;
    SIZES.into_iter().try_for_each(|size| {
        let file = options.out.join(size.name.to_lowercase()).with_extension("svg");
        maps::draw(&file, size, &Vec::from_iter(cases.iter().filter(|case| case.size == size)))
    })
}

/// Plays one scenario with each method, which runs after every move as it would in a live session.
fn play(size: WorldSize, kind: ScenarioKind, seed: u64) -> TableRow {
    let scenario = AvatarScenario::random(size, kind, &mut fastrand::Rng::with_seed(seed));
    let (first, threshold) = (scenario.balanced(0), USUAL_THRESHOLD.as_secs_f64());
    let outcomes = [false, true].map(|has_grasp| {
        let (mut servers, mut sums, mut lacks_qos) =
            (first.clone(), vec![0.0; size.avatars], Vec::new());
        let (mut highest, mut migrations) = (0.0_f64, 0);
        for step in 1..=MOVES {
            let (world, random) =
                (scenario.world(step, &servers), &mut fastrand::Rng::with_seed(0));
            let present = Placement::new(&world, &servers);
            let next = if has_grasp { plan(&present, random) } else { balance(&present, random) };
            let round_trips = scenario.round_trips(&world, &next);
            sums.iter_mut()
                .zip(&round_trips)
                .for_each(|(sum, round_trip)| *sum += round_trip / MOVES as f64);
            lacks_qos = round_trips.iter().map(|round_trip| *round_trip > threshold).collect();
            (highest, migrations) =
                (highest.max(next.highest_load()), migrations + next.migrations());
            servers = next.servers().into();
        }
        let served = sums.iter().filter(|round_trip| **round_trip <= threshold).count();
        MethodOutcome {
            figures: [highest * 100.0, mean(sums) * 1e3, served as f64, migrations as f64],
            servers,
            lacks_qos,
        }
    });
    let places = scenario
        .places(MOVES)
        .iter()
        .map(|place| place.map(|coordinate| coordinate / scenario.side))
        .collect();
    TableRow { size, kind, places, outcomes }
}

/// Appends the table to `lines`, with the paper's figures where it has any, and returns it as JSON.
fn tabulate(cases: &[TableRow], lines: &mut Vec<String>) -> Value {
    lines.push(format!("{:23}  highest load %  round trip ms   avatars with QoS  migrations", ""));
    lines.push(format!("{:23}{}", "", "     ALB   GRASP".repeat(4)));
    let row = |title: &str, figures: [[f64; 4]; 2]| {
        let pairs = (0..4).map(|nth| format!("{:8.0}{:8.0}", figures[0][nth], figures[1][nth]));
        format!("{title:23}{}", String::from_iter(pairs))
    };
    let report = |TableRow { size, kind, outcomes, .. }: &TableRow| {
        let figures = outcomes.each_ref().map(|outcome| outcome.figures);
        lines.push(row(&format!("{} {kind}", size.name), figures));
        let published =
            PUBLISHED.iter().find(|published| (published.0, published.1) == (size.name, *kind));
        lines.extend(published.map(|published| row("        the paper", published.2)));
        let [alb, grasp] = figures.map(|[load, milliseconds, served, migrations]| {
            json!({ "highest_load": load / 100.0, "round_trip": milliseconds / 1e3, "served": served, "migrations": migrations })
        });
        json!({ "size": size.name, "kind": kind.to_string(), "alb": alb, "grasp": grasp })
    };
    cases.iter().map(report).collect()
}
