//! `lab bench wire`: round-trip latency and message throughput between an object's owner and a
//! guest's copy, in two processes.

use super::two_processes;
use crate::statistics::median;
use crate::{ExperimentRunner, Findings};
use madake_object::{Context, Message, Object, Result, Setup, Time, Timer};
use serde::Deserialize;
use serde_json::json;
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

pub(super) fn run(
    options: &two_processes::TwoProcessOptions,
    runner: &ExperimentRunner,
) -> Result<Findings> {
    let config = json!({ "spell": options.spell }).to_string();
    two_processes::session::<WireBenchObject>("wire", (1, &config), options, runner, |guest| {
        let logged = guest.await_logged_numbers(2, 2 * options.spell)?;
        Ok(summarise(logged[0], logged[1]))
    })
}

/// Reports the median round trip and the messages a second. Either figure is zero if it had no
/// samples, which is a failure.
fn summarise(round_trip_seconds: f64, rate: f64) -> Findings {
    let microseconds = round_trip_seconds * 1e6;
    let mut failures = Vec::new();
    if round_trip_seconds <= 0.0 {
        failures.push("no round trip was measured".into());
    }
    if rate <= 0.0 {
        failures.push("no messages were delivered".into());
    }
    Findings {
        json: json!({ "round_trip_us": microseconds, "messages_per_second": rate }),
        lines: vec![
            format!("a round trip of 64 bytes: {microseconds:.1} µs, in the median"),
            format!("messages of 64 bytes delivered: {:.2} million a second", rate / 1e6),
        ],
        failures,
    }
}

#[derive(Deserialize)]
struct WireConfig {
    /// How long each of the two measurements lasts.
    spell: Duration,
}

/// The guest's progress through the benchmark.
enum WirePhase {
    /// Waiting for the first echo.
    Waiting,
    /// Measuring latency: when recording starts, and each round trip since then, in seconds.
    Echoing(Time, Vec<f64>),
    /// Measuring throughput: when that started, and how many messages have arrived since.
    Receiving(Time, u64),
    Done,
}

/// The benchmark's object. The owner's copy answers, and the guest's copy measures and logs the
/// results.
struct WireBenchObject {
    spell: Duration,
    phase: WirePhase,
    last_heard: Time,
}

impl WireBenchObject {
    fn send_request(&self, context: &mut Context) {
        match self.phase {
            WirePhase::Waiting | WirePhase::Echoing(..) => context.send(&ECHO),
            WirePhase::Receiving(..) => {
                for _ in 0..BURSTS_IN_FLIGHT {
                    context.send(&BURST);
                }
            }
            WirePhase::Done => {}
        }
    }
}

impl Object for WireBenchObject {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        context.set_timer(Timer(0), Some(context.now() + RETRY_INTERVAL));
        let WireConfig { spell } = setup.config()?;
        Ok(Self { spell, phase: WirePhase::Waiting, last_heard: context.now() })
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
            WirePhase::Waiting => self.phase = WirePhase::Echoing(now + WARM_UP_TIME, Vec::new()),
            WirePhase::Echoing(since, trips) if now < *since + self.spell => {
                if now > *since {
                    trips.push(now.seconds_since(then));
                }
            }
            WirePhase::Echoing(_, trips) => {
                context.log(median(trips.drain(..)));
                self.phase = WirePhase::Receiving(now, 0);
            }
            WirePhase::Receiving(since, count) if now < *since + self.spell => {
                *count += 1;
                if kind == Some(BURST[0]) {
                    context.send(&BURST);
                }
                return;
            }
            WirePhase::Receiving(since, count) => {
                context.log(*count as f64 / now.seconds_since(*since));
                self.phase = WirePhase::Done;
            }
            WirePhase::Done => {}
        }
        self.send_request(context);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_with_no_samples_fails() {
        let failures = |seconds, rate| summarise(seconds, rate).failures.len();
        assert_eq!([failures(36e-6, 2e6), failures(0.0, 2e6), failures(36e-6, 0.0)], [0, 1, 1]);
    }
}
