//! The court's geometry, and the ball's physics and collisions. The court is a 2 m cube about the
//! origin, with the bricks towards -Z and the yellow wall at +Z. Lengths are in metres.

use madake_object::Pose;
use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

/// The distance from the court's centre to each wall, in metres.
pub(crate) const HALF_WIDTH: f64 = 1.0;
pub(crate) const BALL_RADIUS: f64 = 0.05;
pub(crate) const HAND_RADIUS: f64 = 0.16;
pub(crate) const HAND_THICKNESS: f64 = 0.04;
/// The Z coordinate of the plane in which a mouse or a bot moves a hand.
pub(crate) const HAND_LINE: f64 = 0.8;
pub(crate) const BRICK_SIZE: [f64; 3] = [0.25, 0.16, 0.06];
/// The speeds at which a ball may be served, in metres a second.
pub const SPEEDS: std::ops::RangeInclusive<f64> = 0.2..=10.0;

const GAP_BEHIND_BRICKS: f64 = 0.15;
/// The speed that each hit adds to the ball, in metres a second.
const SPEED_GAIN_PER_HIT: f64 = 0.01;
/// The slope of the domed palm at its rim. With a flat palm, a mouse could not aim.
const PALM_SLOPE: f64 = 0.3;
/// The least share of the ball's speed that is along Z after a bounce off a wall.
const MIN_LENGTHWISE_SHARE: f64 = 0.5;
/// The distance that the ball moves in one physics step, in metres. The step is short enough that
/// the ball cannot tunnel through anything.
const STEP_LENGTH: f64 = 0.005;
/// The furthest that the ball's centre gets from the court's centre along any axis.
const MAX_BALL_OFFSET: f64 = HALF_WIDTH - BALL_RADIUS;

/// A bit set of the bricks that still stand, in eight rows of eight from the top left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bricks(pub(crate) u64);

impl Bricks {
    pub(crate) const ALL: Self = Self(u64::MAX);

    pub(crate) fn centre(brick: u32) -> [f64; 3] {
        let [column, row] = [brick % 8, brick / 8].map(|nth| f64::from(nth) - 3.5);
        [
            column * BRICK_SIZE[0],
            0.1 - row * BRICK_SIZE[1],
            GAP_BEHIND_BRICKS + BRICK_SIZE[2] / 2.0 - HALF_WIDTH,
        ]
    }

    pub(crate) fn standing(self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(move |brick| self.0 >> brick & 1 == 1)
    }

    pub(crate) fn count(self) -> u32 {
        self.0.count_ones()
    }

    pub(crate) fn knock_out(&mut self, brick: u32) {
        self.0 &= !(1 << brick);
    }

    /// The nearest standing brick that a ball centred at `ball` would touch.
    fn at(self, ball: [f64; 3]) -> Option<u32> {
        let gap = |brick, axis: usize| (ball[axis] - Self::centre(brick)[axis]).abs();
        let overlaps = |brick, axis| gap(brick, axis) < BRICK_SIZE[axis] / 2.0 + BALL_RADIUS;
        if !overlaps(0, 2) {
            return None;
        }
        let touched = self.standing().filter(|brick| overlaps(*brick, 0) && overlaps(*brick, 1));
        touched.min_by(|a, b| gap(*a, 0).hypot(gap(*a, 1)).total_cmp(&gap(*b, 0).hypot(gap(*b, 1))))
    }
}

/// The thing that the ball has bounced off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contact {
    Wall,
    Brick(u32),
    YellowWall,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ball {
    pub(crate) position: [f64; 3],
    pub(crate) velocity: [f64; 3],
}

impl Ball {
    /// Serves a ball from the centre of the yellow wall, in a random direction towards the bricks.
    pub(crate) fn served(speed: f64, random: &mut fastrand::Rng) -> Self {
        let aim = Vector3::new(random.f64() - 0.5, random.f64() - 0.4, -1.5);
        Self { position: [0.0, 0.0, MAX_BALL_OFFSET], velocity: (aim.normalize() * speed).into() }
    }

    pub(crate) fn speed(self) -> f64 {
        Vector3::from(self.velocity).norm()
    }

    pub(crate) fn is_valid(self) -> bool {
        self.position.iter().all(|coordinate| coordinate.abs() <= MAX_BALL_OFFSET)
            && (SPEEDS.start() / 2.0..SPEEDS.end() * 2.0).contains(&self.speed())
    }

    /// Whether the ball is moving towards the players.
    pub(crate) fn is_coming_back(self) -> bool {
        self.velocity[2] > 0.0
    }

    /// The most seconds that one [`step`](Self::step) may cover.
    pub(crate) fn step_time(self) -> f64 {
        STEP_LENGTH / self.speed()
    }

    /// Moves the ball for `seconds`, or bounces it off an obstacle and returns that contact.
    pub(crate) fn step(&mut self, seconds: f64, bricks: Bricks) -> Option<Contact> {
        for axis in 0..3 {
            let mut onward = self.position;
            onward[axis] += self.velocity[axis] * seconds;
            let contact = match bricks.at(onward) {
                Some(brick) => Contact::Brick(brick),
                None if onward[2] > MAX_BALL_OFFSET => Contact::YellowWall,
                None if onward[axis].abs() > MAX_BALL_OFFSET => Contact::Wall,
                None => {
                    self.position = onward;
                    continue;
                }
            };
            self.velocity[axis] *= -1.0;
            if contact == Contact::Wall {
                self.keep_lengthwise_speed();
            }
            return Some(contact);
        }
        None
    }

    /// The seconds for which the ball will fly straight, until its next bounce.
    pub(crate) fn time_to_next_contact(mut self, bricks: Bricks) -> f64 {
        let step = self.step_time();
        std::iter::from_fn(|| self.step(step, bricks).is_none().then_some(step)).sum()
    }

    /// Predicts the ball's state when it reaches the depth `z`. Returns `None` if the ball is
    /// moving away from the players, or turns away before then.
    pub(crate) fn crossing(mut self, z: f64, bricks: Bricks) -> Option<Self> {
        // The prediction gives up on a ball that barely advances, or that rattles between two
        // bricks.
        const MAX_STEPS: usize = 2000;
        let step = self.step_time();
        for _ in 0..MAX_STEPS {
            if !self.is_coming_back() {
                return None;
            }
            if self.position[2] >= z {
                return Some(self);
            }
            self.step(step, bricks);
        }
        None
    }

    /// Whether the ball touches a hand, which is a disc whose axis is the Z axis of the pose
    /// `hand`.
    pub(crate) fn touches(self, hand: Pose) -> bool {
        let [x, y, z] = hand.inverse().place(self.position);
        x.hypot(y) < HAND_RADIUS + BALL_RADIUS && z.abs() < HAND_THICKNESS / 2.0 + BALL_RADIUS
    }

    /// Reflects the ball off a hand, as off a mirror: the hand's own velocity makes no difference.
    pub(crate) fn reflect(&mut self, hand: Pose) {
        let [x, y, _] =
            hand.inverse().place(self.position).map(|offset| offset * PALM_SLOPE / HAND_RADIUS);
        let turn = |vector| Vector3::from(Pose { position: [0.0; 3], ..hand }.place(vector));
        let velocity = Vector3::from(self.velocity);
        let speed = self.speed();
        let side = -turn([0.0, 0.0, 1.0]).dot(&velocity).signum();
        let normal = turn([x, y, side]).normalize();
        let mirrored = velocity - 2.0 * velocity.dot(&normal) * normal;
        self.velocity = (mirrored * (speed + SPEED_GAIN_PER_HIT).min(*SPEEDS.end()) / speed).into();
    }

    fn keep_lengthwise_speed(&mut self) {
        let ([x, y, z], speed) = (self.velocity, self.speed());
        if z.abs() < MIN_LENGTHWISE_SHARE * speed {
            let across = speed * (1.0 - MIN_LENGTHWISE_SHARE.powi(2)).sqrt() / x.hypot(y);
            self.velocity = [x * across, y * across, (MIN_LENGTHWISE_SHARE * speed).copysign(z)];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::f64::consts::{FRAC_PI_4, PI};

    #[test]
    fn both_sides_of_a_hand_reflect_the_ball_and_add_a_centimetre_a_second() {
        for turn in [FRAC_PI_4, FRAC_PI_4 + PI] {
            let mut ball = Ball { position: [0.0; 3], velocity: [0.0, 0.0, 1.0] };
            ball.reflect(Pose::default().turned([0.0, turn, 0.0]));
            assert!((Vector3::from(ball.velocity) - Vector3::new(-1.01, 0.0, 0.0)).norm() < 1e-12);
        }
    }

    #[test]
    fn a_ball_that_is_sent_sideways_still_comes_to_the_yellow_wall() {
        let mut ball = Ball { position: [0.0; 3], velocity: [1.0, 0.0, -1e-9] };
        let mut contacts = (0..3000).filter_map(|_| ball.step(STEP_LENGTH, Bricks::default()));
        assert!(contacts.any(|contact| contact == Contact::YellowWall));
        assert!(ball.is_valid() && (ball.speed() - 1.0).abs() < 1e-9);
    }

    #[test]
    fn a_ball_behind_the_bricks_knocks_them_out_from_there() {
        let [x, y, _] = Bricks::centre(27);
        let mut ball = Ball { position: [x, y, -MAX_BALL_OFFSET], velocity: [0.0, 0.0, 1.0] };
        assert!((ball.time_to_next_contact(Bricks::ALL) - 0.05).abs() <= 1.01 * STEP_LENGTH);
        assert_eq!(
            (0..20).find_map(|_| ball.step(STEP_LENGTH, Bricks::ALL)),
            Some(Contact::Brick(27))
        );
        assert!(!ball.is_coming_back());
    }
}
