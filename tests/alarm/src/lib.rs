//! A test object that cancels and postpones timers that are already due.
//!
//! Any input sets three timers for the same instant. The first to fire cancels the second and
//! postpones the third. The object panics if it is given another module's saved state.

use madake_object::{Context, Input, Message, Object, Result, Setup, Time, Timer};
use std::time::Duration;

const STATE: &[u8] = b"alarm";
const DELAY: Duration = Duration::from_millis(200);

struct Alarm {
    touched: Time,
    /// The number of each timer that has fired, and whether [`DELAY`] had passed by then.
    fired: Vec<(u32, bool)>,
}

impl Object for Alarm {
    fn create(context: &mut Context, _: Setup) -> Result<Self> {
        Ok(Self { touched: context.now(), fired: Vec::new() })
    }

    fn input(&mut self, context: &mut Context, _: Input) {
        self.touched = context.now();
        for number in 0..3 {
            context.set_timer(Timer(number), Some(self.touched));
        }
    }

    fn timer(&mut self, context: &mut Context, Timer(number): Timer) {
        if number == 0 {
            self.touched = context.now();
            context.set_timer(Timer(1), None);
            context.set_timer(Timer(2), Some(self.touched + DELAY));
        }
        self.fired.push((number, context.now() >= self.touched + DELAY));
        if number == 2 {
            context.log(format!("{:?}", self.fired));
        }
    }

    fn receive(&mut self, _: &mut Context, message: Message) {
        assert_eq!(message.bytes, STATE, "that is another module's state");
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        STATE.into()
    }
}

madake_object::export_object!(Alarm);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_cancels_and_postpones_others_that_are_due_too() {
        let mut pair = madake_object::Pair::<Alarm>::new("{}").unwrap();
        pair.input(Input::Release);
        pair.wait(DELAY);
        assert_eq!(pair.owner().fired, [(0, false), (2, true)]);
    }
}
