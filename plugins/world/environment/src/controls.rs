//! The controls that the local instances have set, and the check of what a user gives them.

use madake_kit::is_control;
use madake_module::{Result, abi::RVec};
use madake_object::{Control, ControlValue, MAX_CONTROL_TEXT, MAX_CONTROLS};
use madake_world::controls::{self, ControlKind, Slider};
use madake_world::directory::ObjectId;
use std::collections::BTreeMap;

/// A number that is within this share of a step from a slider's grid is on it, but for rounding.
const STEP_TOLERANCE: f64 = 1e-6;

#[derive(Default)]
pub(crate) struct ControlTable {
    /// Each object's controls with their names, in the order in which they were first set.
    objects: BTreeMap<ObjectId, Vec<(String, Control)>>,
    pub(crate) revision: u64,
    /// The changes that consumers will get after the next update.
    pub(crate) changes: Vec<controls::Control>,
}

impl ControlTable {
    /// Sets or removes a control. `is_starting` says that the object is only being created and given its
    /// saved state, which is no change for scripts.
    pub(crate) fn set(
        &mut self,
        object: ObjectId,
        name: &str,
        control: Option<Control>,
        is_starting: bool,
    ) -> Result<()> {
        let all = self.objects.entry(object).or_default();
        let index = all.iter().position(|(other, _)| other == name);
        let Some(mut control) = control else {
            all.retain(|(other, _)| other != name);
            self.revision += 1;
            return Ok(());
        };
        control.check(name)?;
        if let Control::Choice { value: text, .. } | Control::Text(text) | Control::Readout(text) =
            &mut control
        {
            *text = format!("{:.MAX_CONTROL_TEXT$}", text.replace(is_control, " "));
        }
        match index {
            Some(index) if all[index].1 == control => return Ok(()),
            Some(index) => {
                self.changes.extend(describe(object, name, &control).filter(|_| !is_starting));
                all[index].1 = control;
            }
            None if all.len() < MAX_CONTROLS => all.push((name.into(), control)),
            None => return Err(format!("an object may have {MAX_CONTROLS} controls").into()),
        }
        self.revision += 1;
        Ok(())
    }

    pub(crate) fn note_press(&mut self, object: ObjectId, name: &str) {
        if self.find(object, name) == Some(&Control::Button) {
            self.changes.extend(describe(object, name, &Control::Button));
        }
    }

    pub(crate) fn remove_all(&mut self, object: ObjectId) {
        self.revision += u64::from(self.objects.remove(&object).is_some());
    }

    pub(crate) fn list(&self) -> RVec<controls::Control> {
        let all = self.objects.iter().flat_map(|(object, controls)| {
            controls.iter().filter_map(|(name, control)| describe(*object, name, control))
        });
        all.collect()
    }

    /// What an object is given for a user's value. A slider's number is rounded to its steps.
    pub(crate) fn check<'a>(
        &self,
        object: ObjectId,
        name: &str,
        value: &'a controls::ControlValue,
    ) -> Result<ControlValue<'a>> {
        let control = self
            .find(object, name)
            .ok_or(format!(r#"it has no control {name:?}; "controls" lists them"#))?;
        let value = match value {
            controls::ControlValue::Pressed => ControlValue::Pressed,
            controls::ControlValue::Switch(is_on) => ControlValue::Switch(*is_on),
            controls::ControlValue::Number(number) => ControlValue::Number(*number),
            controls::ControlValue::Text(text) => ControlValue::Text(text),
        };
        match (control, value) {
            _ if !control.accepts(value) => {
                Err(format!("{name:?} {}", describe_values(control)).into())
            }
            (&Control::Slider { min, max, step, .. }, ControlValue::Number(number))
                if step > 0.0 =>
            {
                let nearest = (min + ((number - min) / step).round() * step).min(max);
                let is_on_grid = (nearest - number).abs() < step * STEP_TOLERANCE;
                Ok(ControlValue::Number(if is_on_grid { number } else { nearest }))
            }
            _ => Ok(value),
        }
    }

    fn find(&self, object: ObjectId, name: &str) -> Option<&Control> {
        self.objects
            .get(&object)?
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, control)| control)
    }
}

/// Says what a control takes, after its name.
fn describe_values(control: &Control) -> String {
    match control {
        Control::Button => "is a button, and takes no value".into(),
        Control::Switch(_) => "takes true or false".into(),
        Control::Slider { min, max, .. } => format!("takes a number from {min} to {max}"),
        Control::Choice { options, .. } => format!("takes one of {options:?}"),
        Control::Text(_) => format!("takes a text of up to {MAX_CONTROL_TEXT} characters"),
        _ => "can only be read".into(),
    }
}

/// A control, as other modules see it. `None` for one of an unknown kind.
fn describe(object: ObjectId, name: &str, control: &Control) -> Option<controls::Control> {
    let kind = match control.clone() {
        Control::Button => ControlKind::Button,
        Control::Switch(is_on) => ControlKind::Switch(is_on),
        Control::Slider { value, min, max, step, unit } => {
            ControlKind::Slider(Slider { value, min, max, step, unit: unit.into() })
        }
        Control::Choice { value, options } => {
            ControlKind::Choice(value.into(), options.into_iter().map(Into::into).collect())
        }
        Control::Text(text) => ControlKind::Text(text.into()),
        Control::Readout(text) => ControlKind::Readout(text.into()),
        _ => return None,
    };
    Some(controls::Control { object, name: name.into(), kind })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_has_64_controls_at_most_and_their_text_is_cut_to_200_characters() {
        let mut table = ControlTable::default();
        let text = |length: usize| Control::Text("é".repeat(length));
        let mut set = |nth: usize| {
            table.set(ObjectId(1), &format!("text {nth}"), Some(text(200 + nth)), true)
        };
        assert!((0..64).all(|nth| set(nth).is_ok()));
        assert_eq!(set(64).unwrap_err().to_string(), "an object may have 64 controls");
        for name in ["text 0", "text 1"] {
            assert_eq!(table.find(ObjectId(1), name), Some(&text(200)));
        }
    }
}
