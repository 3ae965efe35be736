//! A ball that anyone can move and resize, and that changes colour when anyone clicks it.
//!
//! Every participant runs a copy of an object. One copy at a time is the owner: acting on it makes
//! yours so. `cargo doc -p madake-object --open` lists all that an object can hear and do.

use madake_object::{Colour, Context, Control, ControlValue, Input, Message, Motion, MotionUpdate};
use madake_object::{Object, Part, Result, Setup, Shape, decode, encode};

const COLOURS: [Colour; 3] = [
    [0.1, 0.6, 0.9, 1.0],
    [0.9, 0.4, 0.1, 1.0],
    [0.3, 0.8, 0.3, 1.0],
];

struct Ball {
    clicks: u8,
    /// The diameter, in millimetres.
    size: f64,
    motion: Motion,
}

impl Ball {
    /// What a copy sets shows only on its own screen, so each copy draws itself.
    fn show(&self, context: &mut Context) {
        let clicks = self.clicks;
        let radius = self.size as f32 / 2000.0;
        context.set_shape(Part::BODY, Shape::Sphere { radius });
        context.set_motion(Part::BODY, self.motion);
        context.set_colour(Part::BODY, COLOURS[usize::from(clicks) % COLOURS.len()]);
        context.set_label(Part::BODY, &format!("{clicks} clicks"));
        let slider = Control::Slider {
            value: self.size,
            min: 10.0,
            max: 200.0,
            step: 1.0,
            unit: "mm".into(),
        };
        context.set_control("size", slider);
    }

    /// The wire format is yours. Here each message is the whole state.
    fn show_and_send(&self, context: &mut Context) {
        self.show(context);
        context.send(&self.save(context));
    }
}

impl Object for Ball {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let ball = Self {
            clicks: 0,
            size: 60.0,
            motion: Motion::still(setup.pose),
        };
        ball.show(context);
        Ok(ball)
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        match input {
            Input::Touch { .. } => self.clicks = self.clicks.wrapping_add(1),
            Input::Move(motion) => self.motion = motion,
            _ => return,
        }
        self.show_and_send(context);
    }

    fn control(&mut self, context: &mut Context, name: &str, value: ControlValue) {
        if let ("size", ControlValue::Number(size)) = (name, value) {
            self.size = size;
            self.show_and_send(context);
        }
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        if let Some((clicks, size, update)) = decode::<(u8, f64, MotionUpdate)>(message.bytes)
            && let Some(motion) = update.motion(message.sent)
        {
            self.clicks = clicks;
            self.size = size;
            self.motion = motion;
            self.show(context);
        }
    }

    /// For those who join later or missed a message, and for the next version of this module.
    /// It reaches them through `receive`.
    fn save(&self, context: &Context) -> Vec<u8> {
        let motion = MotionUpdate::new(&self.motion, context.now());
        encode(&(self.clicks, self.size, motion))
    }
}

madake_object::export_object!(Ball);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::Pair;

    #[test]
    fn a_new_size_reaches_a_replica_and_a_late_joiner() {
        let mut pair = Pair::<Ball>::new("{}").unwrap();
        pair.control("size", ControlValue::Number(100.0));
        assert_eq!(pair.replica().size, 100.0);
        pair.join_late().unwrap();
        assert_eq!(pair.replica().size, 100.0);
    }
}
