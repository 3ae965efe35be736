//! The JSON config of a `panel` object, which lists its controls.

use madake_object::{Control, ControlValue, MAX_CONTROLS, Result};
use serde::Deserialize;
use std::collections::BTreeSet;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(default)]
    controls: Vec<ListedControl>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum ListedControl {
    Button {
        name: String,
    },
    Switch {
        name: String,
        #[serde(default)]
        value: bool,
    },
    Slider {
        name: String,
        value: Option<f64>,
        min: f64,
        max: f64,
        #[serde(default)]
        step: f64,
        #[serde(default)]
        unit: String,
    },
    Choice {
        name: String,
        value: Option<String>,
        options: Vec<String>,
    },
    Text {
        name: String,
        #[serde(default)]
        value: String,
    },
    Readout {
        name: String,
        #[serde(default)]
        value: String,
    },
}

impl Config {
    pub(crate) fn into_controls(self) -> Result<Vec<(String, Control)>> {
        let controls = Vec::from_iter(self.controls.into_iter().map(ListedControl::into_control));
        let mut names = BTreeSet::new();
        for (name, control) in &controls {
            if !names.insert(name) {
                return Err(format!("bad config: two controls are named {name:?}").into());
            }
            control.check(name).map_err(|why| format!("bad config: {why}"))?;
            let first_value = match control {
                Control::Slider { value, .. } => ControlValue::Number(*value),
                Control::Choice { value, .. } => ControlValue::Text(value),
                _ => continue,
            };
            if !control.accepts(first_value) {
                return Err(format!("bad config: {name:?} cannot have that value").into());
            }
        }
        if controls.len() > MAX_CONTROLS {
            return Err(format!("bad config: a panel has at most {MAX_CONTROLS} controls").into());
        }
        Ok(controls)
    }
}

impl ListedControl {
    fn into_control(self) -> (String, Control) {
        match self {
            Self::Button { name } => (name, Control::Button),
            Self::Switch { name, value } => (name, Control::Switch(value)),
            Self::Slider { name, value, min, max, step, unit } => {
                (name, Control::Slider { value: value.unwrap_or(min), min, max, step, unit })
            }
            Self::Choice { name, value, options } => {
                let value = value.or(options.first().cloned()).unwrap_or_default();
                (name, Control::Choice { value, options })
            }
            Self::Text { name, value } => (name, Control::Text(value)),
            Self::Readout { name, value } => (name, Control::Readout(value)),
        }
    }
}
