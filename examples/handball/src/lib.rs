//! An example object: multiplayer handball, after Shaw and Green, *The MR Toolkit Peers Package and
//! Experiment*, section 4.
//!
//! The protocol has one unreliable message, which holds the sender's hand and, from the owner, the
//! whole game state. Each message replaces the last, so none needs retransmission.

mod authority;
mod bot;
mod court;
mod game;
mod liveness;
mod view;

use authority::Authority;
use bot::Bot;
use court::{HALF_WIDTH, HAND_LINE};
use game::{Game, MAX_PLAYERS, PlayOutcome};
use madake_object::{Context, Input, Message, Object, Pose, Result, Setup, Time, Timer};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use view::CourtView;

pub use court::SPEEDS;
pub use view::{BALL, palette::BLUE};

const TICK: Timer = Timer(0);
const TICK_INTERVAL: Duration = Duration::from_micros(16_667);
/// The most time that one tick simulates. A longer stall of this process pauses the ball, instead
/// of throwing it past the player.
const MAX_TICK_SECONDS: f64 = 0.1;
/// A player who does not move for this many seconds of their own turns becomes a spectator.
const IDLE_TIMEOUT_SECONDS: f64 = 10.0;
/// The interval between updates from a player whose hand is moving.
const MOVING_HAND_INTERVAL: Duration = Duration::from_millis(50);
/// The interval between updates from the copy that simulates the game.
const GAME_STATE_INTERVAL: Duration = Duration::from_millis(83);
/// The interval between updates from a player who keeps still, or who has asked for another game.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The number of players that the first game waits for.
    players: u8,
    /// The speed of a newly served ball, in metres a second.
    speed: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { players: 1, speed: 1.3 }
    }
}

/// The protocol's only message. A saved state is the same message with only `game` set.
#[derive(Default, Serialize, Deserialize)]
struct PlayerUpdate {
    hand: Option<Pose>,
    /// The number of the finished game after which the sender asks for a new game.
    replay_after: Option<u32>,
    game: Option<Game>,
}

impl PlayerUpdate {
    fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let is_valid = |update: &Self| {
            update.hand.is_none_or(Pose::is_valid)
                && update.game.as_ref().is_none_or(Game::is_valid)
        };
        postcard::from_bytes(bytes).ok().filter(is_valid)
    }
}

struct Handball {
    authority: Authority,
    view: CourtView,
    /// The pose of the local player's hand, or `None` while the local user is a spectator.
    hand: Option<Pose>,
    /// The seconds of their own turns for which the local player has not moved their hand.
    idle_seconds: f64,
    bot: Option<Bot>,
    replay_after: Option<u32>,
    /// When the last tick ran, or `None` while no tick is scheduled.
    last_tick: Option<Time>,
    /// When this copy last sent an update.
    last_sent: Time,
    /// The pose of the local hand in the last update that this copy sent.
    sent_hand: Option<Pose>,
    /// The summary of the finished game that was last logged, or empty during a game.
    result: String,
}

impl Handball {
    fn tick(&mut self, context: &mut Context, seconds: f64) {
        let now = context.now();
        let me = context.me();
        if let Some((bot, hand)) = self.bot.as_mut().zip(self.hand) {
            self.hand = Some(bot.advance(hand, seconds, &self.authority.game, me));
        }
        if self.bot.is_none() && self.authority.game.turn == Some(me) {
            self.idle_seconds += seconds;
            if self.idle_seconds > IDLE_TIMEOUT_SECONDS {
                self.hand = None;
            }
        }
        if let Some(hand) = self.hand {
            self.authority.liveness.record_heartbeat(me, now);
            if self.sent_hand != self.hand {
                self.view.show_own_hand(context, hand);
            }
        }
        if self.replay_after != Some(self.authority.game.number) {
            self.replay_after = None;
        }
        if let Some(finished) = self.replay_after {
            self.authority.play_again(finished);
        }

        let outcome = self.authority.advance(context, seconds, self.hand);
        if outcome != PlayOutcome::None || self.is_update_due(now) {
            self.send_update(context);
        }
    }

    fn is_update_due(&self, now: Time) -> bool {
        let elapsed = now.since(self.last_sent);
        let needs_heartbeat = self.hand.is_some() || self.replay_after.is_some();
        (self.sent_hand != self.hand && elapsed >= MOVING_HAND_INTERVAL)
            || (self.authority.is_authoritative() && elapsed >= GAME_STATE_INTERVAL)
            || (needs_heartbeat && elapsed >= HEARTBEAT_INTERVAL)
    }

    fn send_update(&mut self, context: &mut Context) {
        let game = self.authority.is_authoritative().then(|| self.authority.game.clone());
        context.send(
            &PlayerUpdate { hand: self.hand, replay_after: self.replay_after, game }.encode(),
        );
        self.last_sent = context.now();
        self.sent_hand = self.hand;
        if self.authority.is_authoritative() {
            self.show(context);
        }
    }

    fn show(&mut self, context: &mut Context) {
        let game = &self.authority.game;
        self.view.show(context, game, self.authority.simulator(context.me()), self.hand);
        let result = if game.is_over() { game.summary() } else { String::new() };
        if std::mem::replace(&mut self.result, result) != self.result && game.is_over() {
            context.log(&self.result);
        }
    }

    /// Sets the tick timer if there is work to do, so that a court where nobody plays costs
    /// nothing.
    fn schedule_tick(&mut self, context: &mut Context) {
        let Authority { game, liveness, .. } = &self.authority;
        let has_players =
            !game.players.is_empty() || liveness.active_players(context.now()).next().is_some();
        let has_work = self.hand.is_some() || context.is_owner() && has_players;
        let is_needed = has_work && !game.is_over()
            || self.replay_after.is_some()
            || self.sent_hand != self.hand;
        if is_needed && self.last_tick.is_none() {
            self.last_tick = Some(context.now());
            context.set_timer(TICK, Some(context.now() + TICK_INTERVAL));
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
            authority: Authority::new(context, players, speed, setup.seed),
            view: CourtView::new(context, start),
            hand: bot.is_some().then_some(start),
            idle_seconds: 0.0,
            bot,
            replay_after: None,
            last_tick: None,
            last_sent: context.now(),
            sent_hand: None,
            result: String::new(),
        };
        handball.show(context);
        handball.schedule_tick(context);
        Ok(handball)
    }

    fn ownership_changed(&mut self, context: &mut Context) {
        self.authority.ownership_changed(context);
        // Once a new owner has sent a message, the session drops the old owner's messages still in
        // flight.
        if context.is_owner() && !self.authority.game.players.is_empty() {
            self.send_update(context);
        }
        self.show(context);
        self.schedule_tick(context);
    }

    fn pass_failed(&mut self, context: &mut Context) {
        self.authority.pass_failed(context);
    }

    fn presence_changed(&mut self, context: &mut Context) {
        let present = context.participants();
        self.authority.liveness.expire_absent(context.now(), |id| {
            present.iter().any(|participant| participant.id == id)
        });
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::MovePart(view::OWN_HAND, motion) if motion.is_valid() => {
                let position =
                    motion.pose.position.map(|metres| metres.clamp(-HALF_WIDTH, HALF_WIDTH));
                self.hand = Some(Pose { position, ..motion.pose });
                self.idle_seconds = 0.0;
                self.bot = None;
            }
            Input::Touch { .. } if self.authority.game.is_over() => {
                self.replay_after = Some(self.authority.game.number)
            }
            _ => {}
        }
        self.schedule_tick(context);
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        let Some(PlayerUpdate { hand, replay_after, game }) = PlayerUpdate::decode(message.bytes)
        else {
            return;
        };
        if let Some(game) = game {
            self.authority.follow(context.now(), message, game);
            self.show(context);
        }
        if let Some(hand) = hand {
            self.authority.liveness.record_heartbeat(message.from, context.now());
            self.view.show_hand(context, &self.authority.game, message.from, hand);
            // The sender may have missed the game's end, and would take the owner's silence for a
            // crash.
            if self.authority.is_authoritative() && self.authority.game.is_over() {
                self.send_update(context);
            }
        }
        if let Some(finished) = replay_after {
            self.authority.play_again(finished);
        }
        self.schedule_tick(context);
    }

    fn timer(&mut self, context: &mut Context, _: Timer) {
        let seconds = self.last_tick.take().map_or(0.0, |last| context.now().seconds_since(last));
        self.tick(context, seconds.min(MAX_TICK_SECONDS));
        self.schedule_tick(context);
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        PlayerUpdate { game: Some(self.authority.game.clone()), ..PlayerUpdate::default() }.encode()
    }

    /// Ignores a state equal to this copy's own. The session restores the same state repeatedly,
    /// and a repeat must not count as a sign that the owner is alive.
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
    use madake_object::{Motion, Pair, Part, PeerId};

    const MINUTE: Duration = Duration::from_secs(60);

    fn hand_at(x: f64) -> Input {
        Input::MovePart(view::OWN_HAND, Motion::still(Pose::at([x, 1.0, -1.0])))
    }

    #[test]
    fn two_players_who_miss_lose_five_balls_each_and_may_play_again() {
        let mut pair = Pair::<Handball>::new(r#"{"players": 2}"#).unwrap();
        pair.wait(MINUTE);
        assert_eq!(pair.bytes_sent(), 0);
        pair.input(hand_at(-1.0));
        pair.wait(MINUTE);
        assert_eq!(pair.replica().authority.game.balls_left, 10, "it waits for the second");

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
        let game = &pair.replica().authority.game;
        assert_eq!((game.number, game.balls_left, game.players.len()), (2, 10, 2));
    }

    #[test]
    fn a_player_who_stops_moving_becomes_a_watcher_and_the_rest_of_the_balls_are_kept() {
        let mut pair = Pair::<Handball>::new("{}").unwrap();
        pair.replica_input(hand_at(1.0));
        pair.wait(MINUTE);
        let game = pair.owner().authority.game.clone();
        let sent = pair.bytes_sent();
        assert_eq!(game, pair.replica().authority.game);
        assert!(game.players.is_empty() && game.balls_left >= 7, "{game:?}");
        pair.wait(MINUTE);
        assert_eq!(pair.bytes_sent(), sent);
    }

    #[test]
    fn an_invalid_game_state_is_ignored() {
        let pair = Pair::<Handball>::new("{}").unwrap();
        let report = |spoil: fn(&mut Game)| {
            let mut game = pair.owner().authority.game.clone();
            spoil(&mut game);
            PlayerUpdate::decode(
                &PlayerUpdate { game: Some(game), ..PlayerUpdate::default() }.encode(),
            )
        };
        assert!(report(|_| {}).is_some());
        assert!(report(|game| game.ball.velocity = [0.0; 3]).is_none());
        assert!(report(|game| game.ball.position[0] = f64::NAN).is_none());
        assert!(report(|game| game.pause = f64::INFINITY).is_none());
        assert!(Pair::<Handball>::new(r#"{"players": 11}"#).is_err());
    }

    /// A court that takes each request for another player's message, which [`Pair`] cannot forge.
    struct ForgedMessageCourt(Handball);

    impl Object for ForgedMessageCourt {
        fn create(context: &mut Context, setup: Setup) -> Result<Self> {
            Handball::create(context, setup).map(Self)
        }

        fn request(&mut self, context: &mut Context, bytes: &[u8]) -> Result<Vec<u8>> {
            let message = Message::new(PeerId(1), context.now(), bytes);
            self.0.receive(context, message);
            self.0.input(context, hand_at(0.0));
            self.0.ownership_changed(context);
            self.0.tick(context, 0.02);
            Ok(Vec::new())
        }
    }

    #[test]
    fn play_goes_on_after_a_damaged_update() {
        let mut pair = Pair::<ForgedMessageCourt>::new("{}").unwrap();
        let mut game = pair.owner().0.authority.game.clone();
        game.add_player(PeerId(0), "host");
        game.add_player(PeerId(1), "guest");
        game.turn = Some(PeerId(0));
        game.pause = 0.0;
        let update =
            PlayerUpdate { hand: Some(Pose::default()), replay_after: Some(1), game: Some(game) };
        madake_fuzz::bytes(&[update.encode()], 500, |bytes| {
            pair.request(bytes).unwrap();
            PlayerUpdate::decode(bytes).is_some()
        });
    }
}
