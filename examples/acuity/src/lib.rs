//! An example object: the Landolt C tests of visual acuity and of contrast sensitivity, after Hamza-Lup,
//! *Dynamic Shared State Maintenance in Distributed Virtual Environments*, appendix B. It judges a display
//! through an observer's eyes, and is not a medical device.
//!
//! Whoever answers sends the whole state, and the latest revision wins. So an examiner can answer for the
//! observer.

mod chart;
mod eye_test;
mod staircase;

use eye_test::{EyeTest, TestKind, ViewingSetup};
use madake_object::{
    Context, Control, ControlValue, Input, Message, Object, PeerId, Result, Setup, decode, encode,
};
use serde::{Deserialize, Serialize};
use staircase::TRIALS;

/// The options of the control `gap`, anticlockwise from the right.
const DIRECTION_NAMES: [&str; 8] =
    ["right", "up right", "up", "up left", "left", "down left", "down", "down right"];
const NO_ANSWER: &str = "?";
/// Each result is a control, and an object has 64 at most.
const MAX_RESULTS: usize = 50;
const MAX_OBSERVER_LENGTH: usize = 40;

#[derive(Clone, Serialize, Deserialize)]
struct State {
    /// How many changes there have been, and who made the last, which breaks a tie.
    revision: (u64, Option<PeerId>),
    viewing: ViewingSetup,
    /// Whom or what is being tested, such as `left eye`.
    observer: String,
    test: Option<EyeTest>,
    results: Vec<String>,
}

impl State {
    fn is_valid(&self) -> bool {
        self.viewing.is_valid()
            && self.results.len() <= MAX_RESULTS
            && self.test.as_ref().is_none_or(|test| test.staircase.is_valid())
    }

    fn status(&self) -> String {
        match (&self.test, self.results.last()) {
            (Some(test), _) => format!(
                "Where is the gap? Guess if need be. {} of {TRIALS}",
                test.staircase.answered() + 1
            ),
            _ if self.results.len() >= MAX_RESULTS => {
                "The chart is full. Export it, and add another.".into()
            }
            (None, Some(result)) => result.clone(),
            (None, None) => "Enter the bar's length and your distance, and start".into(),
        }
    }
}

struct EyeChart {
    state: State,
}

fn slider(value: f64, [min, max]: [f64; 2], step: f64, unit: &str) -> Control {
    Control::Slider { value, min, max, step, unit: unit.into() }
}

impl EyeChart {
    fn show(&self, context: &mut Context) {
        let State { viewing, observer, test, results, .. } = &self.state;
        chart::show(context, test.as_ref().map(|test| test.ring(*viewing)), &self.state.status());
        context.set_control("bar", slider(viewing.bar, ViewingSetup::BARS, 1.0, "mm"));
        context
            .set_control("distance", slider(viewing.distance, ViewingSetup::DISTANCES, 0.05, "m"));
        context.set_control("observer", Control::Text(observer.clone()));
        context.set_control("test acuity", Control::Button);
        context.set_control("test contrast", Control::Button);
        let options = [NO_ANSWER].into_iter().chain(DIRECTION_NAMES).map(String::from).collect();
        context.set_control("gap", Control::Choice { value: NO_ANSWER.into(), options });
        for (index, result) in results.iter().enumerate() {
            context.set_control(&result_name(index), Control::Readout(result.clone()));
        }
    }

    fn share(&mut self, context: &mut Context) {
        self.state.revision = (self.state.revision.0.saturating_add(1), Some(context.me()));
        self.show(context);
        context.send_reliably(&encode(&self.state));
    }

    fn start(&mut self, context: &Context, kind: TestKind) {
        if self.state.results.len() < MAX_RESULTS {
            let seed = context.me().0 ^ context.now().as_nanos().cast_unsigned();
            self.state.test = Some(EyeTest::new(kind, self.state.viewing, seed));
        }
    }

    fn answer(&mut self, context: &mut Context, direction: u8) {
        let State { viewing, observer, test, results, .. } = &mut self.state;
        let Some(running) = test else { return };
        running.staircase.answer(direction == running.ring(*viewing).direction);
        if let Some(finished) = test.take_if(|test| test.staircase.is_finished()) {
            let mut result = finished.result();
            if !observer.is_empty() {
                result += &format!(", {observer}");
            }
            context.log(&result);
            results.push(result);
        }
    }
}

fn result_name(index: usize) -> String {
    format!("result {}", index + 1)
}

impl Object for EyeChart {
    fn create(context: &mut Context, _: Setup) -> Result<Self> {
        let viewing = ViewingSetup { distance: 3.0, bar: 100.0 };
        let state = State {
            revision: (0, None),
            viewing,
            observer: String::new(),
            test: None,
            results: Vec::new(),
        };
        let this = Self { state };
        chart::build(context);
        this.show(context);
        Ok(this)
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        if let Input::Touch { part, .. } = input
            && let Some(direction) = chart::direction_of(part)
        {
            self.answer(context, direction);
            self.share(context);
        }
    }

    fn control(&mut self, context: &mut Context, name: &str, value: ControlValue) {
        match (name, value) {
            // The answers so far were given to rings of other sizes, so a new setup ends the test.
            ("bar", ControlValue::Number(bar)) => {
                self.state.viewing.bar = bar;
                self.state.test = None;
            }
            ("distance", ControlValue::Number(distance)) => {
                self.state.viewing.distance = distance;
                self.state.test = None;
            }
            ("observer", ControlValue::Text(text)) => {
                self.state.observer = text.trim().chars().take(MAX_OBSERVER_LENGTH).collect();
            }
            ("test acuity", _) => self.start(context, TestKind::Acuity),
            ("test contrast", _) => self.start(context, TestKind::Contrast),
            ("gap", ControlValue::Text(text)) => {
                if let Some(direction) = DIRECTION_NAMES.iter().position(|name| *name == text) {
                    self.answer(context, direction as u8);
                }
            }
            _ => {}
        }
        self.share(context);
    }

    fn receive_reliably(&mut self, context: &mut Context, message: Message) {
        let is_newer = |state: &State| state.is_valid() && state.revision >= self.state.revision;
        let Some(state) = decode(message.bytes).filter(is_newer) else { return };
        for index in state.results.len()..self.state.results.len() {
            context.remove_control(&result_name(index));
        }
        self.state = state;
        self.show(context);
    }

    /// Takes a saved state, or sends this copy's again if the owner has missed it.
    fn restore(&mut self, context: &mut Context, state: Message) {
        if decode(state.bytes).is_some_and(|saved: State| saved.revision < self.state.revision) {
            context.send_reliably(&encode(&self.state));
        }
        self.receive_reliably(context, state);
    }

    fn revert(&mut self, context: &mut Context, state: Message) {
        self.state.revision = (0, None);
        self.receive_reliably(context, state);
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        encode(&self.state)
    }
}

madake_object::export_object!(EyeChart);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_state_is_refused_or_can_be_taken_further() {
        let viewing = ViewingSetup { distance: 3.0, bar: 100.0 };
        let samples = [TestKind::Acuity, TestKind::Contrast].map(|kind| {
            let mut test = EyeTest::new(kind, viewing, 1);
            test.staircase.answer(true);
            test.staircase.answer(false);
            encode(&State {
                revision: (1, Some(PeerId(1))),
                viewing,
                observer: "left eye".into(),
                test: Some(test),
                results: vec!["logMAR 0.10".into()],
            })
        });
        madake_fuzz::bytes(&samples, 2000, |bytes| {
            let Some(state) = decode(bytes).filter(State::is_valid) else { return false };
            state.status();
            if let Some(mut test) = state.test {
                assert!(test.ring(state.viewing).gap.is_finite());
                test.staircase.answer(true);
                test.result();
            }
            true
        });
    }
}
