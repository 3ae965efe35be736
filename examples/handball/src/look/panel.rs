//! The words: the scores on a board beside the court, and a banner in it.

use super::room::{BOARD_LEFT, BOARD_WIDTH, SLAB};
use super::{WHITE, dress, team_colour};
use crate::court::HALF;
use crate::game::{Game, MAX_PLAYERS};
use madake_object::{Align, Colour, Context, Part, Pose, Shape};

const FIRST_WORDS: u32 = 20;
const GREY: Colour = [0.7, 0.75, 0.82, 1.0];
/// Where the names, the bricks and the lost balls are across the board, as shares of its width.
const COLUMNS: [(f64, Align); 3] =
    [(0.06, Align::Left), (0.73, Align::Right), (0.94, Align::Right)];
const HEADING: f64 = 0.86;
const SPACING: f64 = 0.155;

#[derive(PartialEq)]
struct Words {
    text: String,
    height: f32,
    align: Align,
    colour: Colour,
    pose: Pose,
}

#[derive(Default)]
pub(super) struct Panel(Vec<Words>);

impl Panel {
    /// Sets only what has changed.
    pub(super) fn show(&mut self, context: &mut Context, game: &Game, is_playing: bool) {
        let mut all = scores(game);
        let pose = Pose::at([0.0, -0.76, -0.8]);
        let text = banner(game, is_playing, game.player(context.me()).is_some());
        all.insert(0, Words { text, height: 0.19, align: Align::Centre, colour: WHITE, pose });
        for (nth, part) in (0..all.len().max(self.0.len())).zip((FIRST_WORDS..).map(Part)) {
            match all.get(nth) {
                new if new == self.0.get(nth) => {}
                Some(Words { text, height, align, colour, pose }) => {
                    let shape = Shape::Text { text: text.clone(), height: *height, align: *align };
                    dress(context, part, shape, *colour, *pose);
                }
                None => context.remove(part),
            }
        }
        self.0 = all;
    }
}

fn banner(game: &Game, is_playing: bool, is_admitted: bool) -> String {
    match () {
        () if game.bricks.count() == 0 => "All clear! Click for more".into(),
        () if game.is_over() => "Game over. Click for more".into(),
        () if !is_admitted && game.players.len() == usize::from(MAX_PLAYERS) => {
            "The court is full".into()
        }
        () if !is_playing => "Drag here to play".into(),
        () if game.turn.is_none() => "Waiting for players".into(),
        () if game.pause > 0.0 => format!("{}", game.pause.ceil()),
        () => String::new(),
    }
}

/// The best player first.
fn scores(game: &Game) -> Vec<Words> {
    let mut players = Vec::from_iter(&game.players);
    players.sort_by_key(|it| (std::cmp::Reverse(it.bricks), it.balls_lost, it.seat));
    let balls = format!("Balls: {}", game.balls_left);
    let heading = [
        ([balls, String::new(), String::new()], WHITE),
        (["", "bricks", "lost"].map(String::from), GREY),
    ];
    let rows = players.iter().map(|it| {
        (
            [format!("{:.10}", it.name), it.bricks.to_string(), it.balls_lost.to_string()],
            team_colour(it.seat, 1.0),
        )
    });
    let row = |(nth, (cells, colour)): (u8, ([String; 3], Colour))| {
        cells.into_iter().zip(COLUMNS).map(move |(text, (share, align))| {
            let [x, y] = [BOARD_LEFT + BOARD_WIDTH * share, HEADING - SPACING * f64::from(nth)];
            let height = [0.15, 0.08].get(usize::from(nth)).copied().unwrap_or(0.11);
            Words { text, height, align, colour, pose: Pose::at([x, y, HALF + SLAB * 0.6]) }
        })
    };
    (0..)
        .zip(heading.into_iter().chain(rows))
        .flat_map(row)
        .filter(|it| !it.text.is_empty())
        .collect()
}
