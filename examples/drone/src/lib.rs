//! An example object: a drone that circles its home. The owner picks a height for each leg of the
//! flight, and sends the leg to the other copies in one message of 17 bytes. Between messages,
//! every copy extrapolates the flight by itself.

mod body;
mod leg;

use leg::Leg;
use madake_object::{Context, Input, Message, Object, Part, Result, Setup, Timer};
use serde::Deserialize;

const NEXT_LEG: Timer = Timer(0);

/// The drone's size and the radius of its circle, both in metres.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    size: f32,
    radius: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self { size: 0.05, radius: 0.12 }
    }
}

struct Drone {
    radius: f64,
    leg: Leg,
    random: fastrand::Rng,
}

impl Drone {
    fn fly(&mut self, context: &mut Context, leg: Leg) {
        self.leg = leg;
        context.set_motion(Part::BODY, leg.motion(self.radius));
        context.set_timer(NEXT_LEG, context.is_owner().then(|| leg.end()));
    }

    fn fly_and_send(&mut self, context: &mut Context, leg: Leg) {
        self.fly(context, leg);
        context.send(&leg.encode(context.now()));
    }
}

impl Object for Drone {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let Config { size, radius } = setup.config()?;
        body::build(context, size);
        let leg = Leg::first(setup.pose.position, context.now());
        let mut drone = Self { radius, leg, random: fastrand::Rng::with_seed(setup.seed) };
        drone.fly(context, leg);
        Ok(drone)
    }

    /// A new owner continues from the current leg, and an old owner cancels its timer.
    fn ownership_changed(&mut self, context: &mut Context) {
        self.fly(context, self.leg);
    }

    fn timer(&mut self, context: &mut Context, _: Timer) {
        let next = self.leg.next(self.random.i8(..), context.now());
        self.fly_and_send(context, next);
    }

    /// Dragging the drone moves its home by the same amount.
    fn input(&mut self, context: &mut Context, input: Input) {
        if let Input::Move(wanted) = input {
            let here = self.leg.motion(self.radius).at(context.now()).position;
            let shift = std::array::from_fn(|axis| wanted.pose.position[axis] - here[axis]);
            self.fly_and_send(context, self.leg.moved(shift));
        }
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // Latency compensation: the leg is dated from `sent`, so a slow message does not leave this
        // copy behind.
        if let Some(leg) = Leg::decode(message.bytes, message.sent) {
            self.fly(context, leg);
        }
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        self.leg.encode(context.now())
    }
}

madake_object::export_object!(Drone);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::{Motion, Pair, Pose};
    use std::time::Duration;

    #[test]
    fn a_replica_follows_on_17_bytes_a_leg_and_so_does_a_late_one() {
        let mut pair = Pair::<Drone>::new("{}").unwrap();
        pair.wait(Duration::from_millis(5250));
        assert_eq!(pair.bytes_sent(), 10 * 17);
        let [owner, replica] = pair.poses();
        assert!(owner.distance_to(replica) < 1e-9);

        pair.join_late().unwrap();
        let [owner, late] = pair.poses();
        assert!(owner.distance_to(late) < 1e-9 && owner.angle_to(late) < 1e-6);
    }

    #[test]
    fn a_nan_home_is_refused() {
        let now = madake_object::Time::default();
        let decode = |x: f64| Leg::decode(&Leg::first([x, 0.0, 0.0], now).encode(now), now);
        assert!(decode(1.0).is_some() && decode(f64::NAN).is_none());
    }

    #[test]
    fn a_move_puts_both_copies_at_the_requested_position() {
        let mut pair = Pair::<Drone>::new("{}").unwrap();
        let there = Pose::at([1.0, 2.0, 3.0]);
        pair.input(Input::Move(Motion::still(there)));
        assert!(pair.poses().iter().all(|pose| pose.distance_to(there) < 1e-6));
    }
}
