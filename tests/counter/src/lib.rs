//! A test object that measures the order and the latency of reliable messages.
//!
//! After any input, the owner sends consecutive numbers reliably. Each copy logs every number that
//! it receives, with the latency in seconds.

use madake_object::{Context, Input, Message, Object, Result, Setup, Timer};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(50);

struct Counter {
    next: u64,
}

impl Object for Counter {
    fn create(_: &mut Context, _: Setup) -> Result<Self> {
        Ok(Self { next: 0 })
    }

    fn input(&mut self, context: &mut Context, _: Input) {
        context.set_timer(Timer(0), Some(context.now()));
    }

    fn timer(&mut self, context: &mut Context, timer: Timer) {
        context.send_reliably(&self.next.to_le_bytes());
        self.next += 1;
        context.set_timer(timer, Some(context.now() + INTERVAL));
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        if let Ok(number) = message.bytes.try_into().map(u64::from_le_bytes) {
            context.log(format!("{number} {}", context.now().seconds_since(message.sent)));
        }
    }
}

madake_object::export_object!(Counter);
