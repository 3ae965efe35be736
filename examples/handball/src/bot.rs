//! A computer player, with a limited hand speed and random aiming errors, like a human's.

use crate::court::{Ball, Bricks, HAND_LINE};
use crate::game::Game;
use madake_object::{PeerId, Pose};
use nalgebra::{UnitQuaternion, Vector3};

/// The speed of the bot's hand, as a multiple of the ball's speed.
const HAND_SPEED_FACTOR: f64 = 1.1;
/// The largest error in the bot's aim, in metres. Most errors are much smaller.
const MAX_AIM_ERROR: f64 = 0.24;

pub(crate) struct Bot {
    random: fastrand::Rng,
    /// The ball's velocity when the bot last planned, and the pose at which its hand will intercept
    /// the ball. A change of velocity makes the bot plan again.
    plan: Option<([f64; 3], Pose)>,
}

impl Bot {
    pub(crate) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), plan: None }
    }

    /// Returns the pose of the bot's hand after `seconds` of moving towards its goal.
    pub(crate) fn advance(&mut self, hand: Pose, seconds: f64, game: &Game, me: PeerId) -> Pose {
        let goal = match game.player(me) {
            Some(_) if game.turn == Some(me) => self.intercept_pose(game),
            player => Pose::at(waiting_position(player.map_or(0, |player| player.seat))),
        };
        let way = Vector3::from(goal.position) - Vector3::from(hand.position);
        let stride = way.cap_magnitude(HAND_SPEED_FACTOR * game.ball.speed() * seconds);
        Pose { position: (Vector3::from(hand.position) + stride).into(), ..goal }
    }

    fn intercept_pose(&mut self, game: &Game) -> Pose {
        if self.plan.is_none_or(|(velocity, _)| velocity != game.ball.velocity) {
            let crossing = game.ball.crossing(HAND_LINE - 0.07, game.bricks);
            let pose = crossing
                .map_or(Pose::at([0.0, 0.0, HAND_LINE]), |ball| self.aim(ball, game.bricks));
            self.plan = Some((game.ball.velocity, pose));
        }
        self.plan.map(|(_, pose)| pose).unwrap_or_default()
    }

    /// Returns the hand pose that would reflect `ball` towards a random brick, with an aiming error
    /// added.
    fn aim(&mut self, ball: Ball, bricks: Bricks) -> Pose {
        let target = self.random.choice(Vec::from_iter(bricks.standing())).unwrap_or(0);
        let out = Vector3::from(Bricks::centre(target)) - Vector3::from(ball.position);
        let normal = Vector3::from(ball.velocity).normalize() - out.normalize();
        let turn = UnitQuaternion::rotation_between(&Vector3::z(), &normal).unwrap_or_default();
        let error = [(); 2].map(|()| MAX_AIM_ERROR * (2.0 * self.random.f64() - 1.0).powi(9));
        let position = [ball.position[0] + error[0], ball.position[1] + error[1], HAND_LINE];
        Pose { position, rotation: turn.coords.into() }
    }
}

/// Where the bot in `seat` waits for its turn: near a side wall, so as not to block the others'
/// view.
fn waiting_position(seat: u8) -> [f64; 3] {
    let side = if seat.is_multiple_of(2) { -1.0 } else { 1.0 };
    [0.8 * side, 0.38 * f64::from(seat / 2) - 0.76, HAND_LINE]
}
