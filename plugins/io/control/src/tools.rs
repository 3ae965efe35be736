//! The commands for tracked tools.

use crate::Control;
use madake_module::Result;
use madake_world::tracking::{Duty, Tool, Tracking};
use serde::Deserialize;
use serde_json::{Value, json};

const DUTIES: [(&str, Duty); 4] = [
    ("idle", Duty::Idle),
    ("reference", Duty::Reference),
    ("pointer", Duty::Pointer),
    ("head", Duty::Head),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Assign {
    tool: String,
    duty: Option<String>,
    object: Option<String>,
}

fn describe(Tool { name, sighting, duty, tip }: Tool) -> Value {
    let (fix, object) =
        (sighting.fix(), if let Duty::Object(it) = &duty { Some(it) } else { None });
    json!({
        "name": name,
        "status": sighting.to_string(),
        "duty": DUTIES.iter().find(|(_, it)| *it == duty).map_or("object", |(word, _)| word),
        "object": object,
        "tip": tip,
        "position": fix.map(|it| it.pose.position),
        "rotation": fix.map(|it| it.pose.rotation),
        "residual": fix.map(|it| it.error),
    })
}

impl Control {
    pub(crate) fn tracking(&self) -> Result<Tracking> {
        Ok(self.host.find().ok_or("there is no tracker; start with one, such as --with polaris")?)
    }

    pub(crate) fn tools(&self) -> Result<Value> {
        Ok(
            json!({ "tools": Value::from_iter(self.tracking()?.tools()?.into_iter().map(describe)) }),
        )
    }

    pub(crate) fn assign(&self, Assign { tool, duty, object }: Assign) -> Result<()> {
        let duty = match (duty.as_deref(), object) {
            (None | Some("object"), Some(object)) => Some(Duty::Object(self.find(&object)?.name)),
            (Some(duty), None) => {
                DUTIES.into_iter().find(|(word, _)| *word == duty).map(|(_, it)| it)
            }
            _ => None,
        };
        let duty =
            duty.ok_or(r#"give an "object", or a "duty": idle, reference, pointer or head"#)?;
        let tracking = self.tracking()?;
        if tracking.tools()?.iter().all(|it| it.name != tool) {
            return Err(format!(r#"there is no tool {tool:?}; {{"do":"tools"}} lists them"#).into());
        }
        tracking.assign(tool.as_str().into(), duty)
    }
}
