//! Handball's rules, and the game state that the owner replicates to all players.

use crate::court::{Ball, Bricks, Contact};
use madake_object::{PeerId, Pose};
use serde::{Deserialize, Serialize};

pub(crate) const MAX_PLAYERS: u8 = 10;
pub(crate) const BALLS: u8 = 10;
/// Player names are cut to this length, so that the whole game state fits in one message.
const MAX_NAME_BYTES: usize = 24;
/// The pause before a game's first ball, in seconds.
const COUNTDOWN: f64 = 3.0;
/// The pause before each ball after the first, in seconds.
const SERVE_DELAY: f64 = 1.0;
/// The share of its speed that the ball keeps during an ownership handoff.
const HANDOFF_SPEED_FACTOR: f64 = 0.05;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Player {
    pub(crate) id: PeerId,
    pub(crate) name: String,
    /// The player's slot, which sets their colour: the lowest number that was free when they
    /// joined.
    pub(crate) seat: u8,
    pub(crate) bricks: u8,
    pub(crate) balls_lost: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Game {
    pub(crate) number: u32,
    pub(crate) bricks: Bricks,
    pub(crate) balls_left: u8,
    pub(crate) ball: Ball,
    /// The seconds left until the ball is served.
    pub(crate) pause: f64,
    /// The players, sorted by id, which is also the order of their turns.
    pub(crate) players: Vec<Player>,
    /// How many players the game waits for before the first ball. Zero once enough have joined.
    pub(crate) players_needed: u8,
    /// The player who is to hit the ball, and who therefore simulates it.
    pub(crate) turn: Option<PeerId>,
    /// The player who last hit the ball, and who scores for the bricks that it breaks.
    hitter: Option<PeerId>,
    /// Whether the ball has glanced off a hand and still overlaps it, so that it must not bounce
    /// again.
    is_glancing: bool,
}

/// The most significant event in a stretch of simulation. Any event needs an immediate update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PlayOutcome {
    /// The ball flew as the other copies predict.
    None,
    Bounce,
    /// The current player has hit the ball or lost it, or the set of players has changed.
    TurnOver,
}

impl Game {
    pub(crate) fn new(number: u32, players_needed: u8, ball: Ball) -> Self {
        Self {
            number,
            bricks: Bricks::ALL,
            balls_left: BALLS,
            ball,
            pause: COUNTDOWN,
            players: Vec::new(),
            players_needed,
            turn: None,
            hitter: None,
            is_glancing: false,
        }
    }

    pub(crate) fn is_valid(&self) -> bool {
        let is_valid_player =
            |player: &Player| player.seat < MAX_PLAYERS && player.name.len() <= MAX_NAME_BYTES;
        self.ball.is_valid()
            && (0.0..=COUNTDOWN).contains(&self.pause)
            && self.balls_left <= BALLS
            && self.players.len() <= MAX_PLAYERS.into()
            && self.players.iter().all(is_valid_player)
    }

    pub(crate) fn is_over(&self) -> bool {
        self.bricks.count() == 0 || self.balls_left == 0
    }

    pub(crate) fn player(&self, id: PeerId) -> Option<&Player> {
        self.players.iter().find(|player| player.id == id)
    }

    /// Gives a new player the lowest free seat. Does nothing if the court is full.
    pub(crate) fn add_player(&mut self, id: PeerId, name: &str) {
        let is_free = |seat: &u8| self.players.iter().all(|player| player.seat != *seat);
        if let Some(seat) = (0..MAX_PLAYERS).find(is_free) {
            let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].into();
            self.players.push(Player { id, name, seat, bricks: 0, balls_lost: 0 });
            self.players.sort_by_key(|player| player.id);
        }
        if self.players.len() >= self.players_needed.into() {
            self.players_needed = 0;
        }
    }

    /// The players in round-robin order, starting after `id`. If `id` is a player, it comes last.
    pub(crate) fn players_after(&self, id: PeerId) -> impl Iterator<Item = PeerId> {
        let (earlier, later) =
            self.players.split_at(self.players.partition_point(|player| player.id <= id));
        later.iter().chain(earlier).map(|player| player.id)
    }

    /// The share of its speed at which the ball moves while `simulator` simulates it.
    pub(crate) fn speed_factor(&self, simulator: PeerId) -> f64 {
        match self.turn {
            _ if self.pause > 0.0 || self.is_over() => 0.0,
            Some(player) if player == simulator => 1.0,
            Some(_) => HANDOFF_SPEED_FACTOR,
            None => 0.0,
        }
    }

    /// Moves the ball slowly during a handoff. The ball must not bounce, because the next player
    /// has received the game state from before the handoff.
    pub(crate) fn advance_during_handoff(&mut self, seconds: f64) {
        let mut ball = self.ball;
        if self.pause == 0.0 && ball.step(seconds * HANDOFF_SPEED_FACTOR, self.bricks).is_none() {
            self.ball = ball;
        }
    }

    /// Simulates `seconds` of play with the hand of the player whose turn it is. No other hand
    /// collides with the ball. `serve` supplies the next ball when one is lost.
    pub(crate) fn play(
        &mut self,
        mut seconds: f64,
        hand: Pose,
        mut serve: impl FnMut() -> Ball,
    ) -> PlayOutcome {
        if self.pause > 0.0 {
            self.pause = (self.pause - seconds).max(0.0);
            return if self.pause == 0.0 { PlayOutcome::Bounce } else { PlayOutcome::None };
        }
        let mut outcome = PlayOutcome::None;
        while seconds > 0.0 && outcome < PlayOutcome::TurnOver && !self.is_over() {
            let step = seconds.min(self.ball.step_time());
            seconds -= step;
            outcome = outcome.max(match self.ball.step(step, self.bricks) {
                Some(Contact::Wall) => PlayOutcome::Bounce,
                Some(Contact::Brick(brick)) => self.score(brick),
                Some(Contact::YellowWall) => self.lose_ball(serve()),
                None => self.collide_with_hand(hand),
            });
        }
        outcome
    }

    pub(crate) fn summary(&self) -> String {
        let score = |player: &Player| {
            format!("{} scored {} and lost {}", player.name, player.bricks, player.balls_lost)
        };
        let bricks = self.bricks.count();
        let balls = self.balls_left;
        let scores =
            self.players.iter().map(|player| format!("; {}", score(player))).collect::<String>();
        format!("game over with {bricks} of 64 bricks and {balls} of {BALLS} balls left{scores}")
    }

    fn collide_with_hand(&mut self, hand: Pose) -> PlayOutcome {
        let touches = self.ball.is_coming_back() && self.ball.touches(hand);
        if std::mem::replace(&mut self.is_glancing, touches) || !touches {
            return PlayOutcome::None;
        }
        self.ball.reflect(hand);
        if self.ball.is_coming_back() {
            return PlayOutcome::Bounce;
        }
        self.hitter = self.turn;
        PlayOutcome::TurnOver
    }

    fn score(&mut self, brick: u32) -> PlayOutcome {
        self.bricks.knock_out(brick);
        self.increment(self.hitter, |player| &mut player.bricks);
        PlayOutcome::Bounce
    }

    fn lose_ball(&mut self, next: Ball) -> PlayOutcome {
        self.increment(self.turn, |player| &mut player.balls_lost);
        self.ball = next;
        self.pause = SERVE_DELAY;
        self.hitter = None;
        self.balls_left -= 1;
        PlayOutcome::TurnOver
    }

    fn increment(&mut self, id: Option<PeerId>, tally: impl Fn(&mut Player) -> &mut u8) {
        if let Some(count) = self.players.iter_mut().find(|player| Some(player.id) == id).map(tally)
        {
            *count = count.saturating_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRAIGHT: Ball = Ball { position: [0.1, 0.0, 0.0], velocity: [0.0, 0.0, 1.0] };

    fn game_of(players: u64) -> Game {
        let mut game = Game { pause: 0.0, turn: Some(PeerId(0)), ..Game::new(1, 1, STRAIGHT) };
        for id in 0..players {
            game.add_player(PeerId(id), &"é".repeat(64));
        }
        game
    }

    #[test]
    fn a_brick_scores_for_the_last_hitter_and_a_lost_ball_counts_against_the_owner() {
        let mut game = game_of(2);
        assert_eq!(game.play(1.0, Pose::at([0.1, 0.0, 0.8]), || STRAIGHT), PlayOutcome::TurnOver);
        game.turn = Some(PeerId(1));
        assert_eq!(game.play(9.0, Pose::at([0.9, 0.9, 0.8]), || STRAIGHT), PlayOutcome::TurnOver);
        let scores =
            Vec::from_iter(game.players.iter().map(|player| (player.bricks, player.balls_lost)));
        assert_eq!((scores, game.bricks.count(), game.balls_left), (vec![(1, 0), (0, 1)], 63, 9));
    }

    #[test]
    fn a_ball_that_is_handed_over_slows_and_touches_nothing() {
        let mut game = game_of(2);
        for _ in 0..60 {
            game.advance_during_handoff(1.0 / 60.0);
        }
        assert!((game.ball.position[2] - 0.05).abs() < 1e-9);
        for _ in 0..6000 {
            game.advance_during_handoff(1.0 / 60.0);
        }
        assert_eq!((game.balls_left, game.ball.velocity), (BALLS, STRAIGHT.velocity));
    }

    #[test]
    fn ten_play_in_turn_and_fit_in_one_message() {
        let game = game_of(11);
        let order = Vec::from_iter(game.players_after(PeerId(7)).map(|id| id.0));
        assert_eq!(order, [8, 9, 0, 1, 2, 3, 4, 5, 6, 7]);
        assert!(game.is_valid() && postcard::to_stdvec(&game).unwrap().len() < 600);
    }
}
