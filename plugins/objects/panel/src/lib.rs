//! The `panel` object: the controls that its config lists, for a script to react to. It has no shape.
//!
//! Each control's value is a last-writer-wins register, so people and the script can change different
//! controls at the same moment.

mod config;

use config::Config;
use madake_object::{
    Context, Control, ControlValue, Error, MAX_CONTROL_TEXT, Message, Object, Part, PeerId, Result,
    Setup, decode, encode,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A count of changes, and the author of the last.
type Revision = (u64, Option<PeerId>);

/// One control's value. A message is a list of these, and a saved state lists all that have been changed.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    name: &'a str,
    revision: Revision,
    value: ControlValue<'a>,
}

struct Panel {
    controls: BTreeMap<String, (Revision, Control)>,
    /// The controls as the config gives them.
    initial: BTreeMap<String, Control>,
}

fn value_of(control: &Control) -> Option<ControlValue<'_>> {
    Some(match control {
        Control::Switch(is_on) => ControlValue::Switch(*is_on),
        Control::Slider { value, .. } => ControlValue::Number(*value),
        Control::Choice { value, .. } | Control::Text(value) | Control::Readout(value) => {
            ControlValue::Text(value)
        }
        _ => return None,
    })
}

/// Shows a value, and returns whether it fits the control.
fn show(context: &mut Context, name: &str, control: &mut Control, value: ControlValue) -> bool {
    let is_accepted = control.accepts(value);
    match (&mut *control, value) {
        (Control::Readout(shown), ControlValue::Text(text)) => {
            *shown = format!("{text:.MAX_CONTROL_TEXT$}")
        }
        _ if !is_accepted => return false,
        (Control::Switch(shown), ControlValue::Switch(is_on)) => *shown = is_on,
        (Control::Slider { value: shown, .. }, ControlValue::Number(number)) => *shown = number,
        (Control::Choice { value: shown, .. } | Control::Text(shown), ControlValue::Text(text)) => {
            *shown = text.into()
        }
        _ => context.report_press(name),
    }
    context.set_control(name, control.clone());
    true
}

fn entries_of(message: Message<'_>) -> Vec<Entry<'_>> {
    decode(message.bytes).unwrap_or_default()
}

impl Panel {
    fn changed_entries(&self) -> Vec<Entry<'_>> {
        let changed = self.controls.iter().filter(|(_, (revision, _))| revision.1.is_some());
        let entries = changed.filter_map(|(name, (revision, control))| {
            Some(Entry { name, revision: *revision, value: value_of(control)? })
        });
        entries.collect()
    }
}

impl Object for Panel {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        // With a handle, using a control takes no ownership.
        context.set_handle(Part::BODY);
        let mut panel = Self { controls: BTreeMap::new(), initial: BTreeMap::new() };
        for (name, control) in setup.config::<Config>()?.into_controls()? {
            context.set_control(&name, control.clone());
            panel.initial.insert(name.clone(), control.clone());
            panel.controls.insert(name, (Revision::default(), control));
        }
        Ok(panel)
    }

    fn control(&mut self, context: &mut Context, name: &str, value: ControlValue) {
        let Some((revision, control)) = self.controls.get_mut(name) else { return };
        if show(context, name, control, value) {
            *revision = (revision.0.saturating_add(1), Some(context.me()));
            let value = value_of(control).unwrap_or(value);
            context.send_reliably(&encode(&vec![Entry { name, revision: *revision, value }]));
        }
    }

    /// Takes a JSON object with the new text of some readouts, by their names.
    fn request(&mut self, context: &mut Context, request: &[u8]) -> Result<Vec<u8>> {
        let texts: BTreeMap<String, String> = serde_json::from_slice(request).map_err(|why| {
            Error::new(format!(r#"{why}; send a text like {{"NAME":"its new text"}}"#))
        })?;
        let is_readout =
            |name: &&String| matches!(self.controls.get(*name), Some((_, Control::Readout(_))));
        if let Some(name) = texts.keys().find(|name| !is_readout(name)) {
            return Err(format!(r#"it has no readout {name:?}; "controls" lists them"#).into());
        }
        for (name, text) in texts {
            self.control(context, &name, ControlValue::Text(&text));
        }
        Ok(Vec::new())
    }

    fn receive_reliably(&mut self, context: &mut Context, message: Message) {
        for Entry { name, revision, value } in entries_of(message) {
            // Every press counts, even if another was made at the same moment.
            if let Some((known, control)) = self.controls.get_mut(name)
                && (revision > *known || value == ControlValue::Pressed)
                && show(context, name, control, value)
            {
                *known = revision.max(*known);
            }
        }
    }

    /// Merges a saved state, and sends again any change that the owner has missed.
    fn restore(&mut self, context: &mut Context, state: Message) {
        self.receive_reliably(context, state);
        let saved = entries_of(state);
        let mut missed = self.changed_entries();
        missed.retain(|ours| {
            !saved.iter().any(|it| it.name == ours.name && it.revision >= ours.revision)
        });
        if !missed.is_empty() {
            context.send_reliably(&encode(&missed));
        }
    }

    fn revert(&mut self, context: &mut Context, state: Message) {
        let saved = entries_of(state);
        for (name, (revision, control)) in &mut self.controls {
            let entry = saved.iter().find(|entry| entry.name == name);
            *revision = entry.map(|entry| entry.revision).unwrap_or_default();
            let value = entry.map(|entry| entry.value).or_else(|| value_of(&self.initial[name]));
            if let Some(value) = value.filter(|value| Some(*value) != value_of(control)) {
                show(context, name, control, value);
            }
        }
    }

    fn save(&self, _: &Context) -> Vec<u8> {
        encode(&self.changed_entries())
    }
}

madake_object::export_object!(Panel);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_object::Pair;

    const CONFIG: &str = r#"{"controls":[
        {"name":"height","kind":"slider","min":0,"max":2},
        {"name":"style","kind":"choice","options":["flat","round"]},
        {"name":"status","kind":"readout"}]}"#;

    #[test]
    fn changes_from_both_sides_reach_a_late_joiner_and_none_is_out_of_range() {
        let mut pair = Pair::<Panel>::new(CONFIG).unwrap();
        pair.replica_control("height", ControlValue::Number(1.5));
        pair.control("height", ControlValue::Number(3.0));
        pair.control("style", ControlValue::Text("round"));
        pair.request(br#"{"status":"done"}"#).unwrap();
        assert!(pair.request(br#"{"style":"flat"}"#).is_err());
        pair.join_late().unwrap();
        let values =
            Vec::from_iter(pair.replica().controls.values().filter_map(|it| value_of(&it.1)));
        assert_eq!(
            values,
            [ControlValue::Number(1.5), ControlValue::Text("done"), ControlValue::Text("round")]
        );
    }

    #[test]
    fn a_bad_control_is_named() {
        for (control, words) in [
            (r#"{"name":"a","kind":"slider","min":1,"max":1}"#, "below"),
            (r#"{"name":"a","kind":"slider","min":0,"max":1,"value":2}"#, "that value"),
            (r#"{"name":"a","kind":"choice","options":[]}"#, "options"),
            (r#"{"name":"a","kind":"button"},{"name":"a","kind":"text"}"#, "two controls"),
        ] {
            let error =
                Pair::<Panel>::new(&format!(r#"{{"controls":[{control}]}}"#)).err().unwrap();
            assert!(
                error.to_string().contains(words) && error.to_string().contains(r#""a""#),
                "{error}"
            );
        }
    }

    #[test]
    fn a_state_is_as_released() {
        let values =
            [ControlValue::Switch(true), ControlValue::Number(0.5), ControlValue::Text("round")];
        let state = Vec::from(values.map(|value| Entry {
            name: "a",
            revision: (2, Some(PeerId(7))),
            value,
        }));
        madake_fuzz::pin("src/state.pinned", [("values", encode(&state))]);
    }

    #[test]
    fn a_panel_has_up_to_64_controls() {
        let with = |count: usize| {
            let button = |nth: usize| format!(r#"{{"name":"b{nth}","kind":"button"}}"#);
            let buttons = Vec::from_iter((0..count).map(button)).join(",");
            Pair::<Panel>::new(&format!(r#"{{"controls":[{buttons}]}}"#))
        };
        assert_eq!(with(64).unwrap().replica().controls.len(), 64);
        assert!(with(65).err().unwrap().to_string().contains("at most 64 controls"));
    }

    #[test]
    fn a_damaged_message_leaves_every_control_valid() {
        /// A test panel whose config is a list of bytes, which it receives as a message when it is
        /// created.
        struct Preloaded(Panel);
        impl Object for Preloaded {
            fn create(context: &mut Context, setup: Setup) -> Result<Self> {
                let bytes = setup.config::<Vec<u8>>()?;
                let now = context.now();
                let mut panel = Panel::create(context, Setup::new("panel", setup.pose, 0, CONFIG))?;
                panel.receive_reliably(context, Message::new(PeerId(0), now, &bytes));
                Ok(Self(panel))
            }
        }
        let revision = (1, Some(PeerId(7)));
        let sample = vec![
            Entry { name: "height", revision, value: ControlValue::Number(0.5) },
            Entry { name: "style", revision, value: ControlValue::Text("round") },
            Entry { name: "status", revision, value: ControlValue::Text("done") },
        ];
        madake_fuzz::bytes(&[encode(&sample)], 600, |bytes| {
            let pair = Pair::<Preloaded>::new(&format!("{bytes:?}")).unwrap();
            let panel = &pair.replica().0;
            assert!(panel.controls.iter().all(|(name, (_, control))| control.check(name).is_ok()));
            !panel.changed_entries().is_empty()
        });
    }
}
