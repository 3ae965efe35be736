//! `lab handball`: bots play the handball example on a bad network, and the ball's owner is killed.
//! Every player's scene is sampled, to check the handoff of ownership. A player sees the ball blue
//! while that player owns it.

use crate::simulator::{
    LinkImpairments, Machine, MachineId, MachineSetup, ModuleStack, Simulator, StandardTransport,
};
use crate::statistics::{maximum, mean};
use crate::value_parsers::parse_in_range;
use crate::{ExperimentRunner, Findings};
use handball::SPEEDS;
use madake_kit::{Impairment, length};
use madake_module::{Result, Time};
use madake_world::{directory::ObjectId, scene::Scene};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);
const GAME_TIMEOUT: Duration = Duration::from_secs(1800);
/// How long the simulation runs after a game ends, so that its result, and any conflicting result,
/// reaches every player.
const RESULT_SETTLING_TIME: Duration = Duration::from_secs(30);
const COURT: ObjectId = ObjectId(1);

#[derive(clap::Args)]
pub(crate) struct HandballOptions {
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=10))]
    bots: u8,
    /// What happens to each datagram on its way to each receiver
    #[arg(long, value_name = "FAULTS", default_value = "delay=150ms,loss=10%")]
    impair: Impairment,
    /// Of a new ball, in metres a second
    #[arg(long, default_value_t = 1.3, value_parser = speed)]
    speed: f64,
    /// Kill nobody
    #[arg(long)]
    spare: bool,
    #[arg(long, value_enum, default_value = "auto")]
    transport: StandardTransport,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    games: u64,
    /// The first game's seed; the others count on from it
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn speed(text: &str) -> Result<f64, String> {
    let speed = parse_in_range(text, &SPEEDS);
    speed.ok_or_else(|| format!("give a number from {} to {}", SPEEDS.start(), SPEEDS.end()))
}

/// The measurements of one finished game.
#[derive(Default)]
struct GameStatistics {
    /// The game's length from the first serve.
    seconds: f64,
    /// How many times the ball's owner changed, counting the first owner.
    turns: f64,
    /// The longest time in seconds, after the first serve, for which no player saw the ball both
    /// blue and moving.
    longest_wait: f64,
    /// The total seconds for which two or more players saw the ball blue, each believing that they
    /// owned it.
    doubled: f64,
}

/// The state of the game in one player's scene.
struct PlayerView {
    is_blue: bool,
    is_moving: bool,
    is_over: bool,
}

pub(crate) fn run(options: &HandballOptions, runner: &ExperimentRunner) -> Result<Findings> {
    let seed = |nth: u64| options.seed.wrapping_add(nth);
    let games = runner.run_parallel(options.games, |nth| play(options, seed(nth)))?;
    let failed = (0..)
        .zip(&games)
        .filter_map(|(nth, game)| Some(format!("seed {}: {}", seed(nth), game.as_ref().err()?)));
    let failures = Vec::from_iter(failed);
    let finished = || games.iter().flatten();
    let seconds = mean(finished().map(|game| game.seconds));
    let turns = mean(finished().map(|game| game.turns));
    let wait = maximum(finished().map(|game| game.longest_wait));
    let doubled = maximum(finished().map(|game| game.doubled));
    let mut lines = failures.clone();
    lines.extend([
        format!("{} of {} games finished, with the survivors agreeing on bricks and scores", finished().count(), games.len()),
        format!("a game took {seconds:.0} s and {turns:.0} turns on average"),
        format!("the ball was out of play for at most {wait:.2} s at a time, and was two players' for at most {doubled:.2} s of a game"),
    ]);
    let json = json!({ "games": games.len(), "failures": failures, "seconds": seconds, "turns": turns, "longest_wait": wait, "doubled": doubled });
    let mut findings = Findings { json, lines, failures: Vec::new() };
    if !failures.is_empty() {
        findings.failures.push(format!("{} of {} games failed", failures.len(), games.len()));
    }
    Ok(findings)
}

/// Simulates one game. It fails unless the game ends and every survivor logs the same single
/// result.
fn play(options: &HandballOptions, seed: u64) -> Result<GameStatistics> {
    let link = LinkImpairments::downlink(options.impair);
    let setup = MachineSetup {
        transport: options.transport,
        settings: vec![("example/handball.bot", "true".into())],
        ..MachineSetup::new(
            ModuleStack::Handball { players: options.bots, speed: options.speed },
            link,
        )
    };
    let mut simulator = Simulator::new(seed);
    for _ in 0..options.bots {
        simulator.start(&setup)?;
    }
    let kills_nobody = options.spare || options.bots == 1;
    let mut kill_after =
        (!kills_nobody).then(|| Duration::from_secs_f64(5.0 + 30.0 * simulator.random.f64()));

    let start = simulator.now();
    let mut outcome = GameStatistics::default();
    let mut owner = None;
    let mut served_at: Option<Time> = None;
    let mut last_in_play_at: Option<Time> = None;
    loop {
        simulator.run_for(SAMPLE_INTERVAL)?;
        let now = simulator.now();
        let views = view_of_each_player(&mut simulator)?;
        if views.iter().any(|(_, view)| view.is_over) {
            outcome.seconds = now.seconds_since(served_at.unwrap_or(start));
            break;
        } else if now.since(start) > GAME_TIMEOUT {
            return Err("the game has not finished".into());
        }
        if views.iter().any(|(_, view)| view.is_blue && view.is_moving) {
            served_at.get_or_insert(now);
            last_in_play_at = Some(now);
        }
        outcome.longest_wait =
            outcome.longest_wait.max(last_in_play_at.map_or(0.0, |time| now.seconds_since(time)));
        match Vec::from_iter(views.iter().filter(|(_, view)| view.is_blue).map(|(id, _)| *id))[..] {
            [] => {}
            [id] => {
                outcome.turns += f64::from(owner.replace(id) != Some(id));
                if kill_after
                    .take_if(|after| served_at.is_some_and(|time| now.since(time) >= *after))
                    .is_some()
                {
                    simulator.crash(id);
                }
            }
            _ => outcome.doubled += SAMPLE_INTERVAL.as_secs_f64(),
        }
    }
    simulator.run_for(RESULT_SETTLING_TIME)?;
    let mut results = BTreeSet::new();
    for id in simulator.running() {
        let log = simulator.on(id, |machine| Ok(machine.checker.borrow().log.clone()))?;
        results.extend(if log.is_empty() { vec!["nothing".into()] } else { log });
    }
    if kill_after.is_some() {
        return Err("it was over before anyone was killed".into());
    }
    if results.len() > 1 {
        return Err(format!("the survivors report {results:?}").into());
    }
    Ok(outcome)
}

fn view_of_each_player(simulator: &mut Simulator) -> Result<Vec<(MachineId, PlayerView)>> {
    simulator.running().into_iter().map(|id| Ok((id, simulator.on(id, view_of)?))).collect()
}

fn view_of(machine: &Machine) -> Result<PlayerView> {
    let pieces = machine.host.service::<Scene>()?.snapshot()?;
    let ball = pieces.iter().find(|piece| (piece.object, piece.part) == (COURT, handball::BALL));
    Ok(PlayerView {
        is_blue: ball.is_some_and(|ball| ball.colour == Some(handball::BLUE).into()),
        is_moving: ball
            .is_some_and(|ball| length(ball.motion.velocity_at(machine.host.now())) > 0.0),
        is_over: !machine.checker.borrow().log.is_empty(),
    })
}
