//! `lab bench wire`: an object whose guest copy times the way to its owner and back.

use super::pair;
use crate::numbers::median;
use crate::{Findings, Notebook};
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
const WINDOW: usize = 3;
/// After this much silence a message has been lost, and the guest asks again.
const TICK: Duration = Duration::from_millis(100);
const WARMING_UP: Duration = Duration::from_millis(1500);

pub(super) fn run(options: &pair::Options, notebook: &Notebook) -> Result<Findings> {
    let config = json!({ "spell": options.spell }).to_string();
    pair::session::<Courier>("wire", (1, &config), options, notebook, |guest| {
        let numbers = guest.numbers(2, 2 * options.spell)?;
        let [microseconds, rate] = [numbers[0] * 1e6, numbers[1]];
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
struct Config {
    spell: Duration,
}

enum Phase {
    /// Until the first echo.
    Waiting,
    /// With the seconds that each has taken since this time.
    Echoing(Time, Vec<f64>),
    /// With the messages that have come since this time.
    Flooded(Time, u64),
    Done,
}

struct Courier {
    spell: Duration,
    phase: Phase,
    last_heard: Time,
}

impl Courier {
    fn ask(&self, context: &mut Context) {
        match self.phase {
            Phase::Waiting | Phase::Echoing(..) => context.send(&ECHO),
            Phase::Flooded(..) => (0..WINDOW).for_each(|_| context.send(&BURST)),
            Phase::Done => {}
        }
    }
}

impl Object for Courier {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        context.set_timer(Timer(0), Some(context.now() + TICK));
        let Config { spell } = setup.config()?;
        Ok(Self { spell, phase: Phase::Waiting, last_heard: context.now() })
    }

    fn timer(&mut self, context: &mut Context, timer: Timer) {
        context.set_timer(timer, Some(context.now() + TICK));
        if !context.is_owner() && context.now() >= self.last_heard + TICK {
            self.ask(context);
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
            Phase::Waiting => self.phase = Phase::Echoing(now + WARMING_UP, Vec::new()),
            Phase::Echoing(since, trips) if now < *since + self.spell => {
                trips.extend((now > *since).then(|| now.seconds_since(then)))
            }
            Phase::Echoing(_, trips) => {
                context.log(median(trips.drain(..)));
                self.phase = Phase::Flooded(now, 0);
            }
            Phase::Flooded(since, count) if now < *since + self.spell => {
                *count += 1;
                if kind == Some(BURST[0]) {
                    context.send(&BURST);
                }
                return;
            }
            Phase::Flooded(since, count) => {
                context.log(*count as f64 / now.seconds_since(*since));
                self.phase = Phase::Done;
            }
            Phase::Done => {}
        }
        self.ask(context);
    }
}
