//! Draws the game's text: the scores on a board beside the court, and a status banner inside the
//! court.

use super::palette::{WHITE, team_colour};
use super::room::{BOARD_LEFT, BOARD_WIDTH, WALL_THICKNESS};
use super::shapes::place_part;
use crate::court::HALF_WIDTH;
use crate::game::{Game, MAX_PLAYERS};
use madake_object::{Align, Colour, Context, Part, Pose, Shape};

const FIRST_TEXT: u32 = 20;
const GREY: Colour = [0.7, 0.75, 0.82, 1.0];
/// The position, as a share of the board's width, and the alignment of each column: names, bricks
/// and lost balls.
const COLUMNS: [(f64, Align); 3] =
    [(0.06, Align::Left), (0.73, Align::Right), (0.94, Align::Right)];
const HEADING_Y: f64 = 0.86;
const ROW_SPACING: f64 = 0.155;

#[derive(PartialEq)]
struct TextItem {
    text: String,
    height: f32,
    align: Align,
    colour: Colour,
    pose: Pose,
}

/// The text items that are currently drawn, in the order of their part numbers.
#[derive(Default)]
pub(super) struct Scoreboard(Vec<TextItem>);

impl Scoreboard {
    /// Draws the banner and the scores, and updates only the text items that have changed.
    pub(super) fn show(&mut self, context: &mut Context, game: &Game, is_playing: bool) {
        let mut all = scores(game);
        let pose = Pose::at([0.0, -0.76, -0.8]);
        let text = banner(game, is_playing, game.player(context.me()).is_some());
        all.insert(0, TextItem { text, height: 0.19, align: Align::Centre, colour: WHITE, pose });
        for (nth, part) in (0..all.len().max(self.0.len())).zip((FIRST_TEXT..).map(Part)) {
            match all.get(nth) {
                new if new == self.0.get(nth) => {}
                Some(TextItem { text, height, align, colour, pose }) => {
                    let shape = Shape::Text { text: text.clone(), height: *height, align: *align };
                    place_part(context, part, shape, *colour, *pose);
                }
                None => context.remove(part),
            }
        }
        self.0 = all;
    }
}

fn banner(game: &Game, is_playing: bool, is_player: bool) -> String {
    if game.bricks.count() == 0 {
        "All clear! Click for more".into()
    } else if game.is_over() {
        "Game over. Click for more".into()
    } else if !is_player && game.players.len() == usize::from(MAX_PLAYERS) {
        "The court is full".into()
    } else if !is_playing {
        "Drag here to play".into()
    } else if game.turn.is_none() {
        "Waiting for players".into()
    } else if game.pause > 0.0 {
        format!("{}", game.pause.ceil())
    } else {
        String::new()
    }
}

/// Lays out the table of scores, with the best player first.
fn scores(game: &Game) -> Vec<TextItem> {
    let mut players = Vec::from_iter(&game.players);
    players
        .sort_by_key(|player| (std::cmp::Reverse(player.bricks), player.balls_lost, player.seat));
    let balls = format!("Balls: {}", game.balls_left);
    let heading = [
        ([balls, String::new(), String::new()], WHITE),
        (["", "bricks", "lost"].map(String::from), GREY),
    ];
    let rows = players.iter().map(|player| {
        (
            [
                format!("{:.10}", player.name),
                player.bricks.to_string(),
                player.balls_lost.to_string(),
            ],
            team_colour(player.seat, 1.0),
        )
    });
    let row = |(nth, (cells, colour)): (u8, ([String; 3], Colour))| {
        cells.into_iter().zip(COLUMNS).map(move |(text, (share, align))| {
            let [x, y] =
                [BOARD_LEFT + BOARD_WIDTH * share, HEADING_Y - ROW_SPACING * f64::from(nth)];
            let height = [0.15, 0.08].get(usize::from(nth)).copied().unwrap_or(0.11);
            TextItem {
                text,
                height,
                align,
                colour,
                pose: Pose::at([x, y, HALF_WIDTH + WALL_THICKNESS * 0.6]),
            }
        })
    };
    (0..)
        .zip(heading.into_iter().chain(rows))
        .flat_map(row)
        .filter(|item| !item.text.is_empty())
        .collect()
}
