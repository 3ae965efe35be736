//! Handball, after Shaw and Green, *The MR Toolkit Peers Package and Experiment*, section 4.
//!
//! The protocol is one message, which may be lost: the sender's hand, and from the owner also the
//! whole game. Each replaces the last, so none needs repair.

mod bot;
mod court;
mod game;
mod look;
mod referee;
mod roll;

use bot::Bot;
use court::{HALF, HAND_LINE};
use game::{Game, MAX_PLAYERS, News};
use look::Look;
use madake_object::{Context, Input, Message, Object, Pose, Result, Setup, Time, Timer};
use referee::Referee;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub use court::SPEEDS;
pub use look::{BALL, BLUE};

const TICK: Timer = Timer(0);
const TICK_TIME: Duration = Duration::from_micros(16_667);
/// A longer stall of this process stops the ball, and does not throw it past the player.
const LONGEST_TICK: f64 = 0.1;
/// A player who sits through so many seconds of their own turns has stopped playing.
const LONGEST_IDLE: f64 = 10.0;
/// Between two messages: from a moving hand, from the owner, and from a still hand.
const INTERVALS: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(83), Duration::from_millis(200)];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// How many the first game waits for.
    players: u8,
    /// Of a new ball, in metres a second.
    speed: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { players: 1, speed: 1.3 }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    hand: Option<Pose>,
    /// The finished game after which the sender wants another.
    again: Option<u32>,
    game: Option<Game>,
}

impl Report {
    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let is_valid = |it: &Self| {
            it.hand.is_none_or(Pose::is_valid) && it.game.as_ref().is_none_or(Game::is_valid)
        };
        postcard::from_bytes(bytes).ok().filter(is_valid)
    }
}

struct Handball {
    referee: Referee,
    look: Look,
    /// None while the local user only watches.
    hand: Option<Pose>,
    /// For how many seconds of their own turns they have not moved it.
    idle: f64,
    bot: Option<Bot>,
    again: Option<u32>,
    /// When the last tick was, while they go on.
    ticked: Option<Time>,
    /// When the last message went, and the hand in it.
    told: (Time, Option<Pose>),
    /// The last result that was logged.
    result: String,
}

impl Handball {
    fn tick(&mut self, context: &mut Context, seconds: f64) {
        let (now, me) = (context.now(), context.me());
        if let Some((bot, hand)) = self.bot.as_mut().zip(self.hand) {
            self.hand = Some(bot.advance(hand, seconds, &self.referee.game, me));
        }
        if self.bot.is_none() && self.referee.game.turn == Some(me) {
            self.idle += seconds;
            self.hand.take_if(|_| self.idle > LONGEST_IDLE);
        }
        if let Some(hand) = self.hand {
            self.referee.roll.hear(me, now);
            if self.told.1 != self.hand {
                self.look.show_own_hand(context, hand);
            }
        }
        self.again.take_if(|finished| *finished != self.referee.game.number);
        self.again.into_iter().for_each(|finished| self.referee.play_again(finished));

        let news = self.referee.advance(context, seconds, self.hand);
        let is_waiting = self.hand.is_some() || self.again.is_some();
        let reasons = [self.told.1 != self.hand, self.referee.leads(), is_waiting];
        let mut intervals = reasons.into_iter().zip(INTERVALS);
        if news != News::None
            || intervals.any(|(holds, wait)| holds && now.since(self.told.0) >= wait)
        {
            self.tell(context);
        }
    }

    fn tell(&mut self, context: &mut Context) {
        let game = self.referee.leads().then(|| self.referee.game.clone());
        context.send(&Report { hand: self.hand, again: self.again, game }.encode());
        self.told = (context.now(), self.hand);
        if self.referee.leads() {
            self.show(context);
        }
    }

    fn show(&mut self, context: &mut Context) {
        let game = &self.referee.game;
        self.look.show(context, game, self.referee.leader(context.me()), self.hand);
        let result = if game.is_over() { game.summary() } else { String::new() };
        if std::mem::replace(&mut self.result, result) != self.result && game.is_over() {
            context.log(&self.result);
        }
    }

    /// A court where nobody plays costs nothing.
    fn keep_ticking(&mut self, context: &mut Context) {
        let Referee { game, roll, .. } = &self.referee;
        let has_players = !game.players.is_empty() || roll.ready(context.now()).next().is_some();
        let has_work = self.hand.is_some() || context.is_owner() && has_players;
        let is_needed =
            has_work && !game.is_over() || self.again.is_some() || self.told.1 != self.hand;
        if is_needed && self.ticked.is_none() {
            self.ticked = Some(context.now());
            context.set_timer(TICK, Some(context.now() + TICK_TIME));
        }
    }
}

impl Object for Handball {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let Config { players, speed } = setup.config()?;
        if !(1..=MAX_PLAYERS).contains(&players) || !SPEEDS.contains(&speed) {
            return Err("give 1 to 10 players, and a speed from 0.2 to 10 metres a second".into());
        }
        let bot = (context.setting("bot")? == Some(true)).then(|| Bot::new(context.me().0));
        let start = Pose::at([0.0, -0.5, HAND_LINE]);
        let mut handball = Self {
            referee: Referee::new(context, players, speed, setup.seed),
            look: Look::new(context, start),
            hand: bot.is_some().then_some(start),
            idle: 0.0,
            bot,
            again: None,
            ticked: None,
            told: (context.now(), None),
            result: String::new(),
        };
        handball.show(context);
        handball.keep_ticking(context);
        Ok(handball)
    }

    fn ownership_changed(&mut self, context: &mut Context) {
        self.referee.ownership_changed(context);
        // From our first word on, the session drops the old owner's that are still on their way.
        if context.is_owner() && !self.referee.game.players.is_empty() {
            self.tell(context);
        }
        self.show(context);
        self.keep_ticking(context);
    }

    fn pass_failed(&mut self, context: &mut Context) {
        self.referee.pass_failed(context);
    }

    fn presence_changed(&mut self, context: &mut Context) {
        let present = context.participants();
        self.referee.roll.keep_only(context.now(), |id| present.iter().any(|it| it.id == id));
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::MovePart(look::OWN_HAND, motion) if motion.is_valid() => {
                let position = motion.pose.position.map(|it| it.clamp(-HALF, HALF));
                self.hand = Some(Pose { position, ..motion.pose });
                (self.idle, self.bot) = (0.0, None);
            }
            Input::Touch { .. } if self.referee.game.is_over() => {
                self.again = Some(self.referee.game.number)
            }
            _ => {}
        }
        self.keep_ticking(context);
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        let Some(Report { hand, again, game }) = Report::decode(message.bytes) else { return };
        if let Some(game) = game {
            self.referee.follow(context.now(), message, game);
            self.show(context);
        }
        if let Some(hand) = hand {
            self.referee.roll.hear(message.from, context.now());
            self.look.show_hand(context, &self.referee.game, message.from, hand);
            // They may have missed the end, and would take our silence for death.
            if self.referee.leads() && self.referee.game.is_over() {
                self.tell(context);
            }
        }
        again.into_iter().for_each(|finished| self.referee.play_again(finished));
        self.keep_ticking(context);
    }

    fn timer(&mut self, context: &mut Context, _: Timer) {
        let seconds = self.ticked.take().map_or(0.0, |last| context.now().seconds_since(last));
        self.tick(context, seconds.min(LONGEST_TICK));
        self.keep_ticking(context);
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        Report { game: Some(self.referee.game.clone()), ..Report::default() }.encode()
    }

    /// A state that comes again is no sign that its owner lives.
    fn restore(&mut self, context: &mut Context, state: Message) {
        if state.bytes != self.save(context) {
            self.receive(context, state);
        }
    }
}

madake_object::export_object!(Handball);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Motion, Pair, Part};

    const MINUTE: Duration = Duration::from_secs(60);

    fn hand_at(x: f64) -> Input {
        Input::MovePart(look::OWN_HAND, Motion::still(Pose::at([x, 1.0, -1.0])))
    }

    #[test]
    fn two_who_never_reach_the_ball_lose_five_each_and_may_play_again() {
        let mut pair = Pair::<Handball>::new(r#"{"players": 2}"#).unwrap();
        pair.wait(MINUTE);
        assert_eq!(pair.bytes_sent(), 0);
        pair.input(hand_at(-1.0));
        pair.wait(MINUTE);
        assert_eq!(pair.replica().referee.game.balls_left, 10, "it waits for the second");

        for _ in 0..20 {
            pair.input(hand_at(-1.0));
            pair.replica_input(hand_at(1.0));
            pair.wait(MINUTE / 10);
        }
        let result = &pair.replica().result;
        assert!(result.ends_with("0 scored 0 and lost 5; 1 scored 0 and lost 5"), "{result}");
        assert_eq!(*result, pair.owner().result);

        let sent = pair.bytes_sent();
        pair.wait(MINUTE);
        assert_eq!(pair.bytes_sent(), sent);
        pair.replica_input(Input::Touch { part: Part::BODY, point: [0.0; 3] });
        pair.wait(Duration::from_secs(1));
        let game = &pair.replica().referee.game;
        assert_eq!((game.number, game.balls_left, game.players.len()), (2, 10, 2));
    }

    #[test]
    fn a_player_who_stops_moving_becomes_a_watcher_and_the_rest_of_the_balls_are_kept() {
        let mut pair = Pair::<Handball>::new("{}").unwrap();
        pair.replica_input(hand_at(1.0));
        pair.wait(MINUTE);
        let (game, sent) = (pair.owner().referee.game.clone(), pair.bytes_sent());
        assert_eq!(game, pair.replica().referee.game);
        assert!(game.players.is_empty() && game.balls_left >= 7, "{game:?}");
        pair.wait(MINUTE);
        assert_eq!(pair.bytes_sent(), sent);
    }

    #[test]
    fn a_game_that_cannot_be_is_ignored() {
        let pair = Pair::<Handball>::new("{}").unwrap();
        let report = |spoil: fn(&mut Game)| {
            let mut game = pair.owner().referee.game.clone();
            spoil(&mut game);
            Report::decode(&Report { game: Some(game), ..Report::default() }.encode())
        };
        assert!(report(|_| {}).is_some());
        assert!(report(|game| game.ball.velocity = [0.0; 3]).is_none());
        assert!(report(|game| game.ball.position[0] = f64::NAN).is_none());
        assert!(report(|game| game.pause = f64::INFINITY).is_none());
        assert!(Pair::<Handball>::new(r#"{"players": 11}"#).is_err());
    }
}
