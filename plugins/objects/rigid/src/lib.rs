//! A solid model that anyone can move and spin. Its owner sends a motion whenever the motion
//! changes, so a steady spin costs nothing.

use madake_object::{
    Colour, Context, Input, Message, Motion, Object, Part, Pose, Result, Setup, Shape, Thinning,
};
use serde::{Deserialize, Serialize};

/// The edge of the cube that stands in where no model is given.
const CUBE: f32 = 0.1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The model's path in the bundle.
    model: Option<String>,
    /// Metres to one of the model's units.
    scale: Option<f64>,
    colour: Option<Colour>,
}

/// A motion as of the message's own time.
#[derive(Serialize, Deserialize)]
struct Packet {
    pose: Pose,
    /// Velocity and spin, unless it is at rest.
    rates: Option<([f64; 3], [f64; 3])>,
}

struct Rigid {
    motion: Motion,
    thinning: Thinning,
}

impl Rigid {
    fn set_motion(&mut self, context: &mut Context, motion: Motion) {
        if motion.is_valid() {
            self.motion = motion;
            context.set_motion(Part::BODY, motion);
        }
    }
}

impl Object for Rigid {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let Config { model, scale, colour } = setup.config()?;
        let shape = match model {
            Some(path) => Shape::File { path, scale: scale.unwrap_or(1.0), centred: true },
            None => Shape::Cuboid { size: [CUBE; 3] },
        };
        context.set_shape(Part::BODY, shape);
        if let Some(colour) = colour {
            context.set_colour(Part::BODY, colour);
        }
        Ok(Self { motion: Motion::still(setup.pose), thinning: Thinning::default() })
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        let motion = match input {
            Input::Move(motion) => motion,
            Input::Touch { .. } => Motion::still(self.motion.at(context.now())),
            _ => return,
        };
        self.set_motion(context, motion);
        context.send_at(self.thinning.pick(context.now()), &self.save(context));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // What reaches an owner is a former owner's last word.
        if !context.is_owner() {
            self.restore(context, message);
        }
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        let rates = (!self.motion.is_still()).then_some((self.motion.velocity, self.motion.spin));
        let packet = Packet { pose: self.motion.at(context.now()), rates };
        postcard::to_stdvec(&packet).expect("numbers serialise")
    }

    fn restore(&mut self, context: &mut Context, state: Message) {
        if let Ok(Packet { pose, rates }) = postcard::from_bytes(state.bytes) {
            let (velocity, spin) = rates.unwrap_or_default();
            self.set_motion(context, Motion { pose, velocity, spin, since: state.sent });
        }
    }
}

madake_object::export_object!(Rigid);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::Pair;
    use std::time::Duration;

    #[test]
    fn a_spin_is_sent_once_and_reaches_a_late_joiner() {
        let mut pair = Pair::<Rigid>::new("{}").unwrap();
        pair.input(Input::Move(Motion { spin: [0.0, 0.1, 0.0], ..Motion::default() }));
        let sent = pair.bytes_sent();
        pair.wait(Duration::from_secs(10));
        pair.join_late().unwrap();
        pair.wait(Duration::from_secs(10));

        let [owner, replica] = pair.poses();
        assert!((owner.angle_to(Pose::default()) - 2.0).abs() < 1e-6);
        assert!(owner.angle_to(replica) < 1e-6);
        assert_eq!(pair.bytes_sent(), sent);
    }

    #[test]
    fn taking_hold_stops_it_where_it_is() {
        let mut pair = Pair::<Rigid>::new("{}").unwrap();
        pair.input(Input::Move(Motion { velocity: [1.0, 0.0, 0.0], ..Motion::default() }));
        pair.wait(Duration::from_secs(1));
        pair.input(Input::Touch { part: Part::BODY, point: [0.0; 3] });
        pair.wait(Duration::from_secs(1));
        assert_eq!(pair.poses().map(|pose| pose.position), [[1.0, 0.0, 0.0]; 2]);
    }
}
