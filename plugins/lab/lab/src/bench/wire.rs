//! `lab bench wire`: an object whose guest copy times the way to its owner and back.

use super::two_processes;
use crate::statistics::median;
use crate::{ExperimentRunner, Findings};
use madake_object::{Context, Message, Object, Result, Setup, Time, Timer};
use serde::Deserialize;
use serde_json::json;
use std::time::Duration;

/// Messages have 64 bytes, and the first says what they are. This one is to be sent back.
const ECHO: [u8; 64] = [0; 64];
/// Asks for a burst of `DATA`, which ends with this again.
const BURST: [u8; 64] = [1; 64];
const DATA: [u8; 64] = [2; 64];
const BURST_LENGTH: usize = 512;
/// So many bursts are on their way at a time, which a socket's usual buffer holds.
const BURSTS_IN_FLIGHT: usize = 3;
/// After this much silence a message has been lost, and the guest asks again.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const WARM_UP_TIME: Duration = Duration::from_millis(1500);

pub(super) fn run(
    options: &two_processes::TwoProcessOptions,
    runner: &ExperimentRunner,
) -> Result<Findings> {
    let config = json!({ "spell": options.spell }).to_string();
    two_processes::session::<WireBenchObject>("wire", (1, &config), options, runner, |guest| {
        let logged = guest.await_logged_numbers(2, 2 * options.spell)?;
        let [microseconds, rate] = [logged[0] * 1e6, logged[1]];
        Ok(Findings {
            json: json!({ "round_trip_us": microseconds, "messages_per_second": rate }),
            lines: vec![
                format!("a round trip of 64 bytes: {microseconds:.1} µs, in the median"),
                format!("messages of 64 bytes delivered: {:.2} million a second", rate / 1e6),
            ],
            has_passed: true,
        })
    })
}

#[derive(Deserialize)]
struct WireConfig {
    spell: Duration,
}

enum WirePhase {
    /// Until the first echo.
    Waiting,
    /// With the seconds that each has taken since this time.
    Echoing(Time, Vec<f64>),
    /// With the messages that have come since this time.
    Receiving(Time, u64),
    Done,
}

struct WireBenchObject {
    spell: Duration,
    phase: WirePhase,
    last_heard: Time,
}

impl WireBenchObject {
    fn send_request(&self, context: &mut Context) {
        match self.phase {
            WirePhase::Waiting | WirePhase::Echoing(..) => context.send(&ECHO),
            WirePhase::Receiving(..) => (0..BURSTS_IN_FLIGHT).for_each(|_| context.send(&BURST)),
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
        let (now, kind) = (context.now(), bytes.first().copied());
        if context.is_owner() {
            if kind == Some(BURST[0]) {
                (1..BURST_LENGTH).for_each(|_| context.send(&DATA));
            }
            return context.send(bytes);
        }
        let then = std::mem::replace(&mut self.last_heard, now);
        match &mut self.phase {
            WirePhase::Waiting => self.phase = WirePhase::Echoing(now + WARM_UP_TIME, Vec::new()),
            WirePhase::Echoing(since, trips) if now < *since + self.spell => {
                trips.extend((now > *since).then(|| now.seconds_since(then)))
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
