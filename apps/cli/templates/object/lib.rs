//! A ball that changes colour for everyone when anyone clicks it.
//!
//! Every participant runs a copy of an object. One copy at a time is the owner: clicking makes yours
//! so. `cargo doc -p madake-object --open` lists all that an object can hear and do.

use madake_object::{Colour, Context, Input, Message, Object, Part, Result, Setup, Shape};

const COLOURS: [Colour; 3] = [[0.1, 0.6, 0.9, 1.0], [0.9, 0.4, 0.1, 1.0], [0.3, 0.8, 0.3, 1.0]];

struct Ball {
    clicks: u8,
}

impl Ball {
    /// What a copy sets shows only on its own screen, so each copy draws itself.
    fn show(&mut self, context: &mut Context, clicks: u8) {
        self.clicks = clicks;
        context.set_colour(Part::BODY, COLOURS[usize::from(clicks) % COLOURS.len()]);
        context.set_label(Part::BODY, &format!("{clicks} clicks"));
    }
}

impl Object for Ball {
    fn create(context: &mut Context, _setup: Setup) -> Result<Self> {
        context.set_shape(Part::BODY, Shape::Sphere { radius: 0.03 });
        let mut ball = Self { clicks: 0 };
        ball.show(context, 0);
        Ok(ball)
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        if let Input::Touch { .. } = input {
            self.show(context, self.clicks.wrapping_add(1));
            // The wire format is yours. This one is a single byte.
            context.send(&[self.clicks]);
        }
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        if let [clicks] = *message.bytes {
            self.show(context, clicks);
        }
    }

    /// For those who join later or missed a message, and for the next version of this module.
    /// It reaches them through `receive`.
    fn save(&self, _context: &Context) -> Vec<u8> {
        vec![self.clicks]
    }
}

madake_object::export_object!(Ball);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::Pair;

    #[test]
    fn a_click_reaches_a_replica_and_a_late_joiner() {
        let mut pair = Pair::<Ball>::new("{}").unwrap();
        pair.input(Input::Touch { part: Part::BODY, point: [0.0; 3] });
        assert_eq!(pair.replica().clicks, 1);
        pair.join_late().unwrap();
        assert_eq!(pair.replica().clicks, 1);
    }
}
