//! The object of `madake lab bench wire`. The owner's copy answers, and the other copy logs two numbers:
//! the median round trip in seconds, and then the messages that it receives in a second.

use madake_object::{Context, Message, Object, Result, Setup, Time, Timer};
use serde::Deserialize;
use std::time::Duration;

/// A message that the owner sends straight back. Every message has 64 bytes, and the first byte
/// gives its kind.
const ECHO: [u8; 64] = [0; 64];
/// A request for a burst. The owner sends [`DATA`] messages, and ends the burst with this message.
const BURST: [u8; 64] = [1; 64];
const DATA: [u8; 64] = [2; 64];
/// The number of messages in a burst, including its last.
const BURST_LENGTH: usize = 512;
/// How many bursts are requested at a time. This many fit in a socket's default buffer.
const BURSTS_IN_FLIGHT: usize = 3;
/// After this long with no reply, the guest assumes that a message was lost and asks again.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How long echoes run before their round trips are recorded.
const WARM_UP_TIME: Duration = Duration::from_millis(1500);

#[derive(Deserialize)]
struct EchoConfig {
    /// How long each of the two measurements lasts.
    spell: Duration,
}

/// The guest's progress through the benchmark.
enum EchoPhase {
    /// Waiting for the first echo.
    Waiting,
    /// Measuring latency: when recording starts, and each round trip since then, in seconds.
    Echoing(Time, Vec<f64>),
    /// Measuring throughput: when that started, and how many messages have arrived since.
    Receiving(Time, u64),
    Done,
}

struct Echo {
    spell: Duration,
    phase: EchoPhase,
    last_heard: Time,
}

impl Echo {
    fn send_request(&self, context: &mut Context) {
        match self.phase {
            EchoPhase::Waiting | EchoPhase::Echoing(..) => context.send(&ECHO),
            EchoPhase::Receiving(..) => {
                for _ in 0..BURSTS_IN_FLIGHT {
                    context.send(&BURST);
                }
            }
            EchoPhase::Done => {}
        }
    }
}

impl Object for Echo {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        context.set_timer(Timer(0), Some(context.now() + RETRY_INTERVAL));
        let EchoConfig { spell } = setup.config()?;
        Ok(Self { spell, phase: EchoPhase::Waiting, last_heard: context.now() })
    }

    fn timer(&mut self, context: &mut Context, timer: Timer) {
        context.set_timer(timer, Some(context.now() + RETRY_INTERVAL));
        if !context.is_owner() && context.now() >= self.last_heard + RETRY_INTERVAL {
            self.send_request(context);
        }
    }

    fn receive(&mut self, context: &mut Context, Message { bytes, .. }: Message) {
        let now = context.now();
        let kind = bytes.first().copied();
        if context.is_owner() {
            if kind == Some(BURST[0]) {
                for _ in 1..BURST_LENGTH {
                    context.send(&DATA);
                }
            }
            return context.send(bytes);
        }
        let then = std::mem::replace(&mut self.last_heard, now);
        match &mut self.phase {
            EchoPhase::Waiting => self.phase = EchoPhase::Echoing(now + WARM_UP_TIME, Vec::new()),
            EchoPhase::Echoing(since, trips) if now < *since + self.spell => {
                if now > *since {
                    trips.push(now.seconds_since(then));
                }
            }
            EchoPhase::Echoing(_, trips) => {
                trips.sort_by(f64::total_cmp);
                context.log(trips.get(trips.len() / 2).unwrap_or(&0.0));
                self.phase = EchoPhase::Receiving(now, 0);
            }
            EchoPhase::Receiving(since, count) if now < *since + self.spell => {
                *count += 1;
                if kind == Some(BURST[0]) {
                    context.send(&BURST);
                }
                return;
            }
            EchoPhase::Receiving(since, count) => {
                context.log(*count as f64 / now.seconds_since(*since));
                self.phase = EchoPhase::Done;
            }
            EchoPhase::Done => {}
        }
        self.send_request(context);
    }
}

madake_object::export_object!(Echo);
