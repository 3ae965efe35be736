//! The commands `tools` and `assign`, for tracked tools.

use crate::{lookup::find_object, requests::Assign};
use madake_module::{Host, Result};
use madake_world::editing::Editing;
use madake_world::tracking::{Duty, Tool, Tracking};

use serde_json::{Value, json};

/// The JSON name of each duty, other than moving an object.
const DUTIES: [(&str, Duty); 4] = [
    ("idle", Duty::Idle),
    ("reference", Duty::Reference),
    ("pointer", Duty::Pointer),
    ("head", Duty::Head),
];

fn describe(Tool { name, sighting, duty, tip }: Tool) -> Value {
    let fix = sighting.fix();
    let object = if let Duty::Object(object) = &duty { Some(object) } else { None };
    json!({
        "name": name,
        "status": sighting.to_string(),
        "duty": DUTIES.iter().find(|(_, known)| *known == duty).map_or("object", |(word, _)| word),
        "object": object,
        "tip": tip,
        "position": fix.map(|fix| fix.pose.position),
        "rotation": fix.map(|fix| fix.pose.rotation),
        "residual": fix.map(|fix| fix.error),
    })
}

/// The `tracking` service, or an error that tells the user how to start a tracker.
pub(crate) fn tracking<M: 'static>(host: &Host<M>) -> Result<Tracking> {
    Ok(host.find().ok_or("there is no tracker; start with one, such as --with polaris")?)
}

/// The reply to `tools`.
pub(crate) fn list<M: 'static>(host: &Host<M>) -> Result<Value> {
    let tools = tracking(host)?.tools()?;
    Ok(json!({ "tools": Value::from_iter(tools.into_iter().map(describe)) }))
}

/// Gives a tool a duty, or an object to move.
pub(crate) fn assign<M: 'static>(
    host: &Host<M>,
    editing: &Editing,
    Assign { tool, duty, object }: Assign,
) -> Result<()> {
    let duty = match (duty.as_deref(), object) {
        (None | Some("object"), Some(object)) => {
            Some(Duty::Object(find_object(editing, &object)?.name))
        }
        (Some(name), None) => {
            DUTIES.into_iter().find(|(word, _)| *word == name).map(|(_, duty)| duty)
        }
        _ => None,
    };
    let duty = duty.ok_or(r#"give an "object", or a "duty": idle, reference, pointer or head"#)?;
    let tracking = tracking(host)?;
    if tracking.tools()?.iter().all(|known| known.name != tool) {
        return Err(format!(r#"there is no tool {tool:?}; {{"do":"tools"}} lists them"#).into());
    }
    tracking.assign(tool.as_str().into(), duty)
}
