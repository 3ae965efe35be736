//! The controls that an object offers in the panel and to scripts.

use crate::Result;
use serde::{Deserialize, Serialize};

/// The most controls that an object may have.
pub const MAX_CONTROLS: usize = 64;
/// The most characters of a control's text. A longer one is cut.
pub const MAX_CONTROL_TEXT: usize = 200;
/// The most characters of a control's name, of an option and of a unit.
const MAX_NAME: usize = 40;
const MAX_OPTIONS: usize = 100;

/// The kind of a control, with what it now shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Control {
    /// A button, which shows the control's name.
    Button,
    /// A switch, which is on or off.
    Switch(bool),
    /// A number within a range.
    Slider {
        /// The number.
        value: f64,
        /// The lowest number.
        min: f64,
        /// The highest number, which must be above `min`.
        max: f64,
        /// The distance between the numbers that can be chosen, or 0 for any.
        step: f64,
        /// What is shown after the number, such as "mm".
        unit: String,
    },
    /// One of up to 100 options.
    Choice {
        /// The chosen option.
        value: String,
        /// The options, of up to 40 characters each.
        options: Vec<String>,
    },
    /// A line of up to 200 characters that users can change.
    Text(String),
    /// A line of up to 200 characters that users can only read.
    Readout(String),
}

/// What a user has done with a control. It fits the control's kind, range and options.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ControlValue<'a> {
    /// A button has been pressed.
    Pressed,
    /// A switch has been turned on or off.
    Switch(bool),
    /// A slider has been moved to this number.
    Number(f64),
    /// This option has been chosen, or this text typed.
    Text(&'a str),
}

impl Control {
    /// Fails unless a session would show this control under `name`.
    pub fn check(&self, name: &str) -> Result<()> {
        let is_short =
            |text: &str| text.chars().count() <= MAX_NAME && !text.contains(char::is_control);
        if name.is_empty() || !is_short(name) {
            return Err(
                format!("a control's name must be a line of 1 to {MAX_NAME} characters").into()
            );
        }
        let rule = match self {
            &Self::Slider { value, min, max, step, .. }
                if !(min < max && step >= 0.0 && (max - min + step + value).is_finite()) =>
            {
                "needs finite numbers, a min below its max, and a step of 0 or more".into()
            }
            Self::Slider { unit, .. } if !is_short(unit) => {
                format!("needs a unit of up to {MAX_NAME} characters")
            }
            Self::Choice { options, .. }
                if !(1..=MAX_OPTIONS).contains(&options.len())
                    || !options.iter().all(|option| is_short(option)) =>
            {
                format!(
                    "needs 1 to {MAX_OPTIONS} options, each a line of up to {MAX_NAME} characters"
                )
            }
            _ => return Ok(()),
        };
        Err(format!("the control {name:?} {rule}").into())
    }

    /// Whether a user could give this control that value.
    pub fn accepts(&self, value: ControlValue) -> bool {
        match (self, value) {
            (Self::Button, ControlValue::Pressed) | (Self::Switch(_), ControlValue::Switch(_)) => {
                true
            }
            (Self::Slider { min, max, .. }, ControlValue::Number(number)) => {
                (min..=max).contains(&&number)
            }
            (Self::Choice { options, .. }, ControlValue::Text(text)) => {
                options.iter().any(|option| option == text)
            }
            (Self::Text(_), ControlValue::Text(text)) => text.chars().count() <= MAX_CONTROL_TEXT,
            _ => false,
        }
    }
}
