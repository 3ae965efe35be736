//! The JSON of objects' controls, and of their answers to messages.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use madake_module::Result;
use madake_world::controls::{Control, ControlKind, ControlValue, Slider};
use serde_json::{Value, json};

pub(crate) fn describe(Control { name, kind, .. }: &Control) -> Value {
    match kind {
        ControlKind::Button => json!({ "name": name, "kind": "button", "value": null }),
        ControlKind::Switch(is_on) => json!({ "name": name, "kind": "switch", "value": is_on }),
        ControlKind::Slider(Slider { value, min, max, step, unit }) => {
            json!({ "name": name, "kind": "slider", "value": value, "min": min, "max": max, "step": step, "unit": unit })
        }
        ControlKind::Choice(value, options) => {
            json!({ "name": name, "kind": "choice", "value": value, "options": options })
        }
        ControlKind::Text(text) => json!({ "name": name, "kind": "text", "value": text }),
        ControlKind::Readout(text) => json!({ "name": name, "kind": "readout", "value": text }),
    }
}

pub(crate) fn value(value: Value) -> Result<ControlValue> {
    Ok(match value {
        Value::Null => ControlValue::Pressed,
        Value::Bool(is_on) => ControlValue::Switch(is_on),
        Value::String(text) => ControlValue::Text(text.into()),
        other => ControlValue::Number(
            other.as_f64().ok_or("a value is a number, a text, true or false")?,
        ),
    })
}

pub(crate) fn answer(bytes: &[u8]) -> Value {
    json!({ "text": str::from_utf8(bytes).ok(), "data": BASE64.encode(bytes) })
}
