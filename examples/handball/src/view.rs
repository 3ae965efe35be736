//! Draws the game's moving parts: the ball and its shadow, the hands, and bricks as they break.
//! It also plays their sounds.

pub(crate) mod palette;
mod room;
mod scoreboard;
mod shapes;

use crate::court::{BALL_RADIUS, Bricks, HALF_WIDTH};
use crate::game::{BALLS, Game, MAX_PLAYERS};
use madake_object::{Context, Convergence, Motion, Part, PeerId, Pose, Shape};
use nalgebra::Vector3;
use palette::{BLUE, INACTIVE_OPACITY, WHITE, team_colour};
use scoreboard::Scoreboard;
use shapes::{hand_shape, lathe, place_part};
use std::time::Duration;

/// The part that shows the ball.
pub const BALL: Part = Part(1);
pub(crate) const OWN_HAND: Part = Part(2);
const SHADOW: Part = Part(3);
/// The ring that marks where the ball will arrive, for a player who cannot judge depth on a screen.
const AIM_RING: Part = Part(4);
/// The part number of the hand in seat 0. The other seats follow it.
const FIRST_HAND: u32 = 10;

/// The time over which a hand or the ball blends onto a newly received motion.
const CONVERGENCE_TIME: Duration = Duration::from_millis(100);
/// If the ball is further than this from where it was shown, in metres, it is a new ball and snaps
/// into place.
const SNAP_DISTANCE: f64 = 0.6;
/// The least change of the ball's direction that is heard as a bounce, in radians.
const MIN_BOUNCE_ANGLE: f64 = 0.02;

/// Blends a part from the motion `shown` onto the motion `new` over `time`, and updates `shown`.
fn converge(context: &mut Context, part: Part, shown: &mut Motion, new: Motion, time: Duration) {
    *shown = new.converging(shown, context.now(), Convergence::Linear(time));
    context.set_motion(part, *shown);
}

/// What is currently drawn, kept in order to smooth motions and to redraw only what changes.
pub(crate) struct CourtView {
    scoreboard: Scoreboard,
    bricks: Bricks,
    balls_left: u8,
    ball: Motion,
    /// The ball's direction of flight when it was last shown, or `None` before a serve.
    heading: Option<Vector3<f64>>,
    shadow: Motion,
    /// The other players' ids and hand motions, by seat.
    hands: [Option<(PeerId, Motion)>; MAX_PLAYERS as usize],
}

impl CourtView {
    pub(crate) fn new(context: &mut Context, own_hand: Pose) -> Self {
        room::build(context);
        let radius = BALL_RADIUS as f32;
        context.set_shape(BALL, Shape::Sphere { radius });
        context.set_shape(SHADOW, Shape::Cylinder { radius: radius * 1.2, length: 0.002 });
        context.set_colour(SHADOW, [0.0, 0.0, 0.0, 0.75]);
        context
            .set_shape(AIM_RING, lathe(|angle| [0.06 + 0.007 * angle.cos(), 0.007 * angle.sin()]));
        place_part(context, OWN_HAND, hand_shape(), WHITE, own_hand);
        context.set_handle(OWN_HAND);
        Self {
            scoreboard: Scoreboard::default(),
            bricks: Bricks::default(),
            balls_left: BALLS,
            ball: Motion::default(),
            heading: None,
            shadow: Motion::default(),
            hands: [None; MAX_PLAYERS as usize],
        }
    }

    pub(crate) fn show(
        &mut self,
        context: &mut Context,
        game: &Game,
        simulator: PeerId,
        hand: Option<Pose>,
    ) {
        let me = context.me();
        let is_mine = simulator == me && game.turn == Some(me) && !game.is_over();
        if std::mem::replace(&mut self.balls_left, game.balls_left) == game.balls_left + 1 {
            room::splash(context, self.ball.at(context.now()).position);
            context.play_sound(BALL, "sounds/lost.wav", 0.6);
        }
        self.sound_bounce(context, game);
        self.show_ball(context, game, game.speed_factor(simulator));
        context.set_colour(BALL, if is_mine { BLUE } else { WHITE });

        let crossing = hand
            .filter(|_| is_mine)
            .and_then(|hand| game.ball.crossing(hand.position[2] - BALL_RADIUS, game.bricks));
        context.set_colour(AIM_RING, if crossing.is_some() { BLUE } else { [0.0; 4] });
        if let Some(ball) = crossing {
            context.set_motion(AIM_RING, Motion::still(Pose::at(ball.position)));
        }

        let own_colour =
            game.player(me).map(|player| team_colour(player.seat, if is_mine { 0.8 } else { 0.5 }));
        context.set_colour(OWN_HAND, own_colour.unwrap_or([1.0, 1.0, 1.0, INACTIVE_OPACITY]));
        for (seat, shown) in (0..).zip(&mut self.hands) {
            if shown
                .take_if(|(id, _)| game.player(*id).is_none_or(|player| player.seat != seat))
                .is_some()
            {
                context.remove(Part(FIRST_HAND + u32::from(seat)));
            }
        }
        room::show_bricks(context, std::mem::replace(&mut self.bricks, game.bricks), game.bricks);
        self.scoreboard.show(context, game, hand.is_some());
    }

    pub(crate) fn show_own_hand(&self, context: &mut Context, pose: Pose) {
        context.set_motion(OWN_HAND, Motion::still(pose));
    }

    pub(crate) fn show_hand(&mut self, context: &mut Context, game: &Game, id: PeerId, pose: Pose) {
        let Some(player) = game.player(id) else { return };
        let part = Part(FIRST_HAND + u32::from(player.seat));
        let motion = Motion::still(pose);
        let (_, shown) = self.hands[usize::from(player.seat)].get_or_insert_with(|| {
            context.set_shape(part, hand_shape());
            (id, motion)
        });
        let has_turn = game.turn == Some(id);
        context.set_colour(
            part,
            team_colour(player.seat, if has_turn { 0.9 } else { INACTIVE_OPACITY }),
        );
        context.set_label(part, if has_turn { &player.name } else { "" });
        converge(context, part, shown, motion, CONVERGENCE_TIME);
    }

    fn sound_bounce(&mut self, context: &mut Context, game: &Game) {
        let heading = (game.pause == 0.0).then(|| Vector3::from(game.ball.velocity).normalize());
        let before = std::mem::replace(&mut self.heading, heading);
        if before.zip(heading).is_some_and(|(before, now)| before.angle(&now) > MIN_BOUNCE_ANGLE) {
            let has_broken_brick = game.bricks != self.bricks;
            let path = if has_broken_brick { "sounds/brick.wav" } else { "sounds/bounce.wav" };
            context.play_sound(BALL, path, 0.6);
        }
    }

    /// Moves the ball by smoothed dead reckoning. The flight starts when the update arrives, not
    /// when it was sent: the owner's hand is shown equally late, and ball and hand must be seen to
    /// meet.
    fn show_ball(&mut self, context: &mut Context, game: &Game, speed_factor: f64) {
        let now = context.now();
        let ball = game.ball;
        let time_to_next_contact =
            Duration::try_from_secs_f64(ball.time_to_next_contact(game.bricks) / speed_factor);
        let flight = Motion {
            velocity: ball.velocity.map(|component| component * speed_factor),
            since: now,
            until: now + time_to_next_contact.unwrap_or_default(),
            ..Motion::still(Pose::at(ball.position))
        };
        // The blend is long enough that a ball shown too far ahead slows to half its speed, and
        // never reverses.
        let time = match self.ball.at(now).distance_to(flight.pose) {
            error if error > SNAP_DISTANCE || game.pause > 0.0 => Duration::ZERO,
            error => CONVERGENCE_TIME.max(Duration::from_secs_f64(2.0 * error / ball.speed())),
        };
        converge(context, BALL, &mut self.ball, flight, time);

        let mut shadow = flight;
        shadow.pose.position[1] = 0.004 - HALF_WIDTH;
        shadow.velocity[1] = 0.0;
        converge(context, SHADOW, &mut self.shadow, shadow, time);
    }
}
