//! A test object that moves 60 times a second, and measures how punctual its timer is.
//!
//! A touch logs the longest gap between ticks since the previous touch, in seconds. An object that
//! is named `doomed` panics when it is created.

use madake_object::{
    Context, Input, Message, Motion, Object, Part, Pose, Result, Setup, Time, Timer,
};
use std::time::Duration;

const FRAME_NANOS: i64 = 16_666_667;

struct Ticker {
    last: Time,
    ticks: u32,
    longest_gap: Duration,
}

impl Object for Ticker {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        assert_ne!(setup.name, "doomed", "as it was asked to");
        let mut ticker = Self { last: context.now(), ticks: 0, longest_gap: Duration::ZERO };
        ticker.timer(context, Timer(0));
        Ok(ticker)
    }

    fn timer(&mut self, context: &mut Context, timer: Timer) {
        let now = context.now();
        self.longest_gap = self.longest_gap.max(now.since(self.last));
        (self.last, self.ticks) = (now, self.ticks + 1);
        context.set_motion(Part::BODY, Motion::still(Pose::at([f64::from(self.ticks), 0.0, 0.0])));
        let next = (now.as_nanos() / FRAME_NANOS + 1) * FRAME_NANOS;
        context.set_timer(timer, Some(Time::from_nanos(next)));
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        if let Input::Touch { .. } = input {
            context.log(std::mem::take(&mut self.longest_gap).as_secs_f64());
        }
    }

    fn receive(&mut self, _: &mut Context, _: Message) {}

    fn save(&self, _: &Context) -> Vec<u8> {
        Vec::new()
    }
}

madake_object::export_object!(Ticker);
