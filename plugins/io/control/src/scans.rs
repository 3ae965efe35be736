//! The controls of a scan, which `controls` lists and `set` changes.

use madake_module::{Result, abi::RSome};
use madake_world::scene::{Piece, Shape};
use madake_world::{ScanAdjustment, ScanView, directory::ObjectId};
use serde_json::{Value, json};

/// The slices, in the order of the LPS axes that they cross.
const SLICES: [&str; 3] = ["sagittal", "coronal", "axial"];

pub(crate) fn view_of(object: ObjectId, pieces: &[Piece]) -> Option<ScanView> {
    pieces.iter().find_map(|piece| match piece.shape {
        RSome(Shape::Scan(_, view)) if piece.object == object => Some(view),
        _ => None,
    })
}

pub(crate) fn controls(view: Option<ScanView>) -> Value {
    let mut controls = Vec::new();
    let mut add = |name: &str, kind: &str, value: Value| {
        controls.push(json!({ "name": name, "kind": kind, "value": value }));
    };
    if let Some(view) = view {
        add("rendering", "choice", json!(view.rendering));
        add("window", "slider", json!(view.window));
        add("level", "slider", json!(view.level));
        for (name, position) in SLICES.into_iter().zip(view.crosshair) {
            add(name, "slider", json!(position));
        }
        add("planes", "switch", json!(view.has_planes));
    }
    json!({ "controls": controls })
}

pub(crate) fn adjustment(control: &str, value: Value) -> Result<ScanAdjustment> {
    let number = value.as_f64().map(|number| number as f32).filter(|number| number.is_finite());
    let number = number.ok_or(format!("{control} takes a number"));
    if let Some(axis) = SLICES.iter().position(|name| *name == control) {
        return Ok(ScanAdjustment::Slice(axis as u8, number?));
    }
    Ok(match control {
        "rendering" => ScanAdjustment::Rendering(
            serde_json::from_value(value).or(Err("rendering is off, bone, soft-tissue or skin"))?,
        ),
        "window" => ScanAdjustment::Window(
            number.ok().filter(|window| *window > 0.0).ok_or("window takes a number above 0")?,
        ),
        "level" => ScanAdjustment::Level(number?),
        "planes" => ScanAdjustment::Planes(value.as_bool().ok_or("planes is true or false")?),
        _ => return Err(format!(r#"it has no control {control:?}; "controls" lists them"#).into()),
    })
}
