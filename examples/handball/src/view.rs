//! What moves: the ball and its shadow, the hands, and bricks as they break.

mod room;
mod scoreboard;

use crate::court::{BALL_RADIUS, Bricks, HALF_WIDTH, HAND_RADIUS, HAND_THICKNESS};
use crate::game::{BALLS, Game, MAX_PLAYERS};
use madake_object::{Colour, Context, Convergence, Motion, Part, PeerId, Pose, Shape};
use scoreboard::Scoreboard;
use std::f32::consts::TAU;
use std::time::Duration;

/// The ball's part.
pub const BALL: Part = Part(1);
/// The ball's colour, for the player who is to hit it.
pub const BLUE: Colour = [0.1, 0.45, 1.0, 1.0];
pub(crate) const OWN_HAND: Part = Part(2);
const SHADOW: Part = Part(3);
/// Where the ball will come, for a player who cannot judge depth on a screen.
const AIM_RING: Part = Part(4);
const FIRST_HAND: u32 = 10;

const WHITE: Colour = [0.98, 0.97, 0.93, 1.0];
/// By seat. None is blue.
const TEAM: [[f32; 3]; MAX_PLAYERS as usize] = [
    [1.0, 0.45, 0.35],
    [0.35, 0.85, 0.5],
    [0.85, 0.55, 1.0],
    [1.0, 0.7, 0.25],
    [0.3, 0.9, 0.85],
    [1.0, 0.55, 0.78],
    [0.78, 0.9, 0.3],
    [0.8, 0.65, 0.5],
    [0.9, 0.25, 0.45],
    [0.75, 0.78, 0.8],
];
/// Of the hands whose turn it is not.
const INACTIVE_OPACITY: f32 = 0.3;
const CONVERGENCE_TIME: Duration = Duration::from_millis(100);
/// A ball that is further than this from where it was shown is a new one.
const SNAP_DISTANCE: f64 = 0.6;

fn team_colour(seat: u8, opacity: f32) -> Colour {
    let [red, green, blue] = TEAM[usize::from(seat)];
    [red, green, blue, opacity]
}

fn place_part(context: &mut Context, part: Part, shape: Shape, colour: Colour, pose: Pose) {
    context.set_shape(part, shape);
    context.set_colour(part, colour);
    context.set_motion(part, Motion::still(pose));
}

/// Turns a closed outline of radii and depths about Z.
fn lathe(outline: impl Fn(f32) -> [f32; 2]) -> Shape {
    const STEPS: u32 = 32;
    let angle = |step: u32| (step % STEPS) as f32 * TAU / STEPS as f32;
    let vertex = |nth: u32| {
        let [radius, depth] = outline(angle(nth / STEPS));
        [radius * angle(nth).cos(), radius * angle(nth).sin(), depth]
    };
    let square = |here: u32| {
        let beside = here - here % STEPS + (here + 1) % STEPS;
        let [beyond, across] = [here, beside].map(|it| (it + STEPS) % (STEPS * STEPS));
        [[here, beside, beyond], [beside, across, beyond]]
    };
    let all = 0..STEPS * STEPS;
    Shape::Mesh {
        positions: all.clone().map(vertex).collect(),
        triangles: all.flat_map(square).collect(),
    }
}

fn hand_shape() -> Shape {
    let [radius, depth] = [HAND_RADIUS, HAND_THICKNESS / 2.0].map(|it| it as f32);
    // The outline ends early, on the axis, where the way back to its start has no area.
    let latitude = |angle: f32| (angle * 0.52).min(TAU / 2.0);
    lathe(|angle| [radius * latitude(angle).sin().max(0.0), -depth * latitude(angle).cos()])
}

/// Has a part glide from how it is `shown` onto a new motion.
fn converge(context: &mut Context, part: Part, shown: &mut Motion, new: Motion, time: Duration) {
    *shown = new.converging(shown, context.now(), Convergence::Linear(time));
    context.set_motion(part, *shown);
}

pub(crate) struct CourtView {
    scoreboard: Scoreboard,
    bricks: Bricks,
    balls_left: u8,
    ball: Motion,
    shadow: Motion,
    /// The others', by seat.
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
        let (scoreboard, bricks, ball, shadow, hands) = Default::default();
        Self { scoreboard, bricks, balls_left: BALLS, ball, shadow, hands }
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
        }
        self.show_ball(context, game, game.speed_factor(simulator));
        context.set_colour(BALL, if is_mine { BLUE } else { WHITE });

        let crossing = hand
            .filter(|_| is_mine)
            .and_then(|hand| game.ball.crossing(hand.position[2] - BALL_RADIUS, game.bricks));
        context.set_colour(AIM_RING, if crossing.is_some() { BLUE } else { [0.0; 4] });
        crossing
            .into_iter()
            .for_each(|it| context.set_motion(AIM_RING, Motion::still(Pose::at(it.position))));

        let own_colour =
            game.player(me).map(|it| team_colour(it.seat, if is_mine { 0.8 } else { 0.5 }));
        context.set_colour(OWN_HAND, own_colour.unwrap_or([1.0, 1.0, 1.0, INACTIVE_OPACITY]));
        for (seat, shown) in (0..).zip(&mut self.hands) {
            if shown.take_if(|(id, _)| game.player(*id).is_none_or(|it| it.seat != seat)).is_some()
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
        let (part, motion) = (Part(FIRST_HAND + u32::from(player.seat)), Motion::still(pose));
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

    /// Smoothed dead reckoning. The ball flies on from when it is heard of, and not from when that was
    /// sent: the owner's hand is seen just as late, and the two must be seen to meet.
    fn show_ball(&mut self, context: &mut Context, game: &Game, speed_factor: f64) {
        let (now, ball) = (context.now(), game.ball);
        let time_to_next_contact =
            Duration::try_from_secs_f64(ball.time_to_next_contact(game.bricks) / speed_factor);
        let flight = Motion {
            velocity: ball.velocity.map(|it| it * speed_factor),
            since: now,
            until: now + time_to_next_contact.unwrap_or_default(),
            ..Motion::still(Pose::at(ball.position))
        };
        // A ball that is ahead slows to half its speed, and does not go back.
        let time = match self.ball.at(now).distance_to(flight.pose) {
            error if error > SNAP_DISTANCE || game.pause > 0.0 => Duration::ZERO,
            error => CONVERGENCE_TIME.max(Duration::from_secs_f64(2.0 * error / ball.speed())),
        };
        converge(context, BALL, &mut self.ball, flight, time);

        let mut shadow = flight;
        (shadow.pose.position[1], shadow.velocity[1]) = (0.004 - HALF_WIDTH, 0.0);
        converge(context, SHADOW, &mut self.shadow, shadow, time);
    }
}
