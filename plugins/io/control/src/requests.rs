//! The JSON schema of the control stream's commands, and the parser of one input line.

use crate::arrays::ArrayFields;
use madake_kit::{GeometryArrays, Unit};
use madake_module::Result;
use madake_world::environment::{Addition, Source, Tenure};
use madake_world::{
    Colour, Part, Pose, editing::OnConflict, roles::Role, scans::ScanSource, voice::DeviceKind,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) const GEOMETRY: &str = "madake/geometry";
pub(crate) const MARKS: &str = "madake/marks";

/// One input line. The field `do` selects the variant.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Command {
    Objects {},
    Peers {},
    Modules {},
    Tree {},
    Stats {},
    Parts {
        object: String,
    },
    Measurements {},
    Units {
        object: Option<String>,
        units: String,
    },
    Spin {
        object: String,
        part: Option<Part>,
        axis: [f64; 3],
        degrees_per_second: f64,
    },
    Slide {
        object: String,
        part: Option<Part>,
        velocity: [f64; 3],
    },
    Scale {
        object: String,
        part: Option<Part>,
        scale: Option<f64>,
        growth: Option<f64>,
    },
    Place {
        object: String,
        part: Option<Part>,
        position: Option<[f64; 3]>,
        rotation: Option<[f64; 4]>,
    },
    Move(Move),
    Split {
        object: String,
        position: Option<[f64; 3]>,
        normal: Option<[f64; 3]>,
    },
    Group {
        objects: Vec<String>,
        name: String,
    },
    Ungroup {
        object: String,
    },
    Edit {
        object: String,
        name: Option<String>,
        #[serde(default)]
        config: Map<String, Value>,
    },
    Import {
        path: String,
    },
    Hide {
        object: String,
        hidden: Option<bool>,
    },
    Load {
        object: String,
    },
    Export {
        object: Option<String>,
        path: String,
    },
    Grab {
        object: String,
        part: Option<Part>,
    },
    Release {
        object: String,
    },
    Pass {
        object: String,
        to: String,
    },
    Fidelity {
        level: String,
    },
    Go {
        position: [f64; 3],
    },
    Relay {
        to: String,
    },
    Add(Add),
    Upgrade {
        object: String,
        module: String,
    },
    Remove {
        object: String,
    },
    Undo(Step),
    Redo(Step),
    Reset {
        object: String,
    },
    Lock {
        object: String,
        locked: Option<bool>,
    },
    Screenshot {
        path: String,
    },
    View(View),
    Head(Head),
    Save {
        path: String,
    },
    Tools {},
    Assign(Assign),
    Confirm {
        object: String,
    },
    Share {
        #[serde(default)]
        lan: bool,
        relay: Option<String>,
        role: Option<Role>,
    },
    Role {
        peer: String,
        role: Role,
    },
    Dismiss {
        peer: String,
    },
    Present {
        on: Option<bool>,
    },
    Sample {
        object: String,
        position: [f64; 3],
    },
    Surface {
        object: String,
        level: f64,
        #[serde(default)]
        largest: bool,
        name: Option<String>,
    },
    Controls {
        object: String,
    },
    Set {
        object: String,
        control: String,
        #[serde(default)]
        value: Value,
    },
    Watch {
        on: Option<bool>,
    },
    Arrays {
        object: String,
    },
    Update(Update),
    Send {
        object: String,
        text: Option<String>,
        data: Option<String>,
    },
    Registry {
        url: String,
    },
    Say {
        text: String,
    },
    Chat {},
    Microphone {
        on: Option<bool>,
        #[serde(default)]
        paused: bool,
    },
    Voice {},
    Volume {
        peer: Option<String>,
        volume: f32,
    },
    Mute {
        peer: String,
        muted: Option<bool>,
    },
    Devices {},
    Device {
        kind: DeviceKind,
        device: String,
    },
    Quit {},
}

/// The fields of `add`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Add {
    name: String,
    module: Option<String>,
    config: Option<Map<String, Value>>,
    model: Option<String>,
    units: Option<String>,
    position: Option<[f64; 3]>,
    series: Option<u32>,
    vertices: Option<Value>,
    colours: Option<Value>,
    triangles: Option<Value>,
    lines: Option<Value>,
}

/// The fields of `update`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Update {
    pub(crate) object: String,
    pub(crate) config: Option<Map<String, Value>>,
    pub(crate) colour: Option<Colour>,
    vertices: Option<Value>,
    colours: Option<Value>,
    triangles: Option<Value>,
    lines: Option<Value>,
}

/// The fields of `move`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Move {
    pub(crate) object: String,
    by: Option<[f64; 3]>,
    degrees: Option<f64>,
    axis: Option<[f64; 3]>,
    pivot: Option<[f64; 3]>,
}

/// The fields of `undo` and `redo`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) object: Option<String>,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    skip: bool,
}

/// The fields of `head`, which places the viewer's head relative to the screen.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Head {
    position: Option<[f64; 3]>,
    rotation: Option<[f64; 4]>,
}

/// The fields of `view`, which points the viewer's camera.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct View {
    pub(crate) eye: Option<[f64; 3]>,
    pub(crate) target: Option<[f64; 3]>,
    pub(crate) follow: Option<String>,
    pub(crate) orthographic: Option<bool>,
}

/// The fields of `assign`, which gives a tracked tool a duty or an object.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Assign {
    pub(crate) tool: String,
    pub(crate) duty: Option<String>,
    pub(crate) object: Option<String>,
}

/// Parses a line. Also returns the first fields of its reply, which are there even if the command is invalid.
pub(crate) fn parse(line: &str) -> (Value, Result<Command>) {
    let mut request = serde_json::from_str::<Value>(line.trim_start_matches('\u{feff}'));
    let mut reply = json!({ "reply": null });
    if let Ok(Value::Object(fields)) = &mut request {
        reply["reply"] = fields.get("do").cloned().unwrap_or_default();
        if let Some(id) = fields.remove("id") {
            reply["request"] = id;
        }
    }
    let command = request.and_then(serde_json::from_value::<Command>).map_err(|why| {
        format!(r#"this is no command: {why}; write one like {{"do":"objects"}}"#).into()
    });
    (reply, command)
}

/// Scales a vector that the user has given as `field` to unit length.
pub(crate) fn direction(vector: [f64; 3], field: &str) -> Result<[f64; 3]> {
    let length = madake_kit::length(vector);
    if !length.is_normal() {
        return Err(format!("the {field} must have a direction, such as [0,1,0]").into());
    }
    Ok(vector.map(|component| component / length))
}

impl Move {
    /// Turns `pose` about the pivot, and then shifts it. By default the pivot is `centre`.
    pub(crate) fn apply(&self, pose: Pose, centre: [f64; 3]) -> Result<Pose> {
        let turn = match (self.degrees, self.axis) {
            (Some(degrees), Some(axis)) => {
                direction(axis, "axis")?.map(|component| component * degrees.to_radians())
            }
            (None, None) if self.by.is_some() && self.pivot.is_none() => [0.0; 3],
            _ => {
                return Err(
                    r#"give "by", or "degrees" with "axis" and perhaps a "pivot", or both"#.into(),
                );
            }
        };
        let pivot = Pose::at(self.pivot.unwrap_or(centre));
        Ok(Pose::at(self.by.unwrap_or_default())
            .then(pivot.turned(turn))
            .then(pivot.inverse())
            .then(pose))
    }
}

impl Step {
    pub(crate) fn on_conflict(&self) -> Result<OnConflict> {
        match (self.force, self.skip) {
            (false, false) => Ok(OnConflict::Ask),
            (true, false) => Ok(OnConflict::Overwrite),
            (false, true) => Ok(OnConflict::Skip),
            (true, true) => Err(r#"give "force" or "skip", and not both"#.into()),
        }
    }
}

impl Head {
    /// The head's pose, or `None` for the default position straight in front of the screen.
    pub(crate) fn pose(self) -> Result<Option<Pose>> {
        if self.position.is_none() && self.rotation.is_some() {
            return Err(r#"a "rotation" alone places no head; give its "position" too"#.into());
        }
        let rotation = self.rotation.unwrap_or(Pose::default().rotation);
        Ok(self.position.map(|position| Pose { position, rotation }))
    }
}

impl Update {
    pub(crate) fn take_arrays(&mut self) -> Result<Option<GeometryArrays>> {
        let [vertices, colours, triangles, lines] =
            [&mut self.vertices, &mut self.colours, &mut self.triangles, &mut self.lines]
                .map(Option::take);
        let arrays = ArrayFields { vertices, colours, triangles, lines }.read()?;
        if arrays.is_none() && self.config.is_none() && self.colour.is_none() {
            return Err(r#"give a "config", a "colour", or arrays such as "vertices""#.into());
        }
        Ok(arrays)
    }
}

impl Add {
    /// If there are arrays, checks them and makes this the addition of a geometry object.
    pub(crate) fn take_arrays(&mut self) -> Result<Option<GeometryArrays>> {
        let [vertices, colours, triangles, lines] =
            [&mut self.vertices, &mut self.colours, &mut self.triangles, &mut self.lines]
                .map(Option::take);
        let Some(given) = ArrayFields { vertices, colours, triangles, lines }.read()? else {
            return Ok(None);
        };
        if self.module.is_some() || self.model.is_some() || given.positions.is_none() {
            return Err(r#"give one of "module", "model" and "vertices""#.into());
        }
        self.module = Some(GEOMETRY.into());
        let mut arrays = GeometryArrays::default();
        arrays.apply(given)?;
        Ok(Some(arrays))
    }

    /// The name and the source of the scan, if a DICOM series is asked for.
    pub(crate) fn series(&self) -> Result<Option<(&str, ScanSource)>> {
        let Some(series) = self.series else { return Ok(None) };
        let Self {
            model: Some(path), module: None, config: None, units: None, position: None, ..
        } = self
        else {
            return Err(r#"a "series" goes with a "name" and a "model" alone"#.into());
        };
        Ok(Some((
            &self.name,
            ScanSource { paths: vec![path.as_str().into()].into(), series: Some(series).into() },
        )))
    }
}

impl TryFrom<Add> for Addition {
    type Error = madake_module::Error;

    fn try_from(add: Add) -> Result<Self> {
        let source = match (add.module, add.model) {
            (Some(_), None) if add.units.is_some() => {
                return Err(r#"only a "model" has "units"; leave them out"#.into());
            }
            (None, Some(_)) if add.config.is_some() => {
                return Err(r#"only a "module" has a "config"; leave it out"#.into());
            }
            (Some(module), None) => {
                let config = Value::Object(add.config.unwrap_or_default());
                Source::Module(module.into(), config.to_string().into())
            }
            (None, Some(model)) => {
                let unit = add.units.map(|name| name.parse::<Unit>()).transpose()?;
                Source::Model(model.into(), unit.map(|unit| unit.metres).into())
            }
            _ => return Err(r#"give either "module" or "model", or "vertices""#.into()),
        };
        Ok(Self {
            name: add.name.into(),
            source,
            pose: add.position.map(Pose::at).into(),
            tenure: Tenure::Shared,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_kit::{Indices, Positions};

    /// Parses a line, and returns the numbers that it would pass to the session.
    fn numbers(line: &str) -> Result<Vec<f64>> {
        let of = |pose: Option<Pose>| {
            pose.map_or(Vec::new(), |pose| [&pose.position[..], &pose.rotation[..]].concat())
        };
        Ok(match parse(line).1? {
            Command::Add(add) => of(Addition::try_from(add)?.pose.into_option()),
            Command::Head(head) => of(head.pose()?),
            Command::Spin { axis: [x, y, z], degrees_per_second, .. } => {
                vec![x, y, z, degrees_per_second]
            }
            Command::Scale { scale, growth, .. } => scale.into_iter().chain(growth).collect(),
            _ => Vec::new(),
        })
    }

    #[test]
    fn a_field_that_would_be_ignored_is_an_error() {
        for (line, field) in [
            (r#"{"do":"head","rotation":[0,0,0,1]}"#, "rotation"),
            (r#"{"do":"add","name":"a","model":"a.stl","config":{}}"#, "config"),
            (r#"{"do":"add","name":"a","module":"a.bar","units":"mm"}"#, "units"),
        ] {
            let error = numbers(line).unwrap_err().to_string();
            assert!(error.contains(field) && !error.contains("no command"), "{error}");
        }
    }

    #[test]
    fn a_damaged_line_is_refused_or_has_a_name_and_finite_numbers() {
        let samples = [
            r#"{"do":"spin","object":"jaw","part":1,"axis":[0,1,0],"degrees_per_second":100}"#,
            r#"{"do":"scale","object":"jaw","scale":2,"growth":0.5}"#,
            r#"{"do":"add","name":"a","module":"a.bar","config":{"a":[1]},"position":[0,1,0]}"#,
            r#"{"do":"add","name":"a","model":"a.stl","units":"cm"}"#,
            r#"{"do":"head","position":[0,0,0.6],"rotation":[0,0,0,1]}"#,
            r#"{"do":"view","eye":[0,0,1],"target":[0,0,0]}"#,
            r#"{"do":"assign","tool":"probe","duty":"head"}"#,
        ];
        madake_fuzz::text(&samples, 10_000, |line| {
            let Ok(numbers) = numbers(line) else { return false };
            assert!(
                parse(line).0["reply"].is_string()
                    && numbers.iter().all(|number| number.is_finite())
            );
            true
        });
    }

    /// The arrays of a new geometry object, after a line has added or updated it.
    fn arrays_after(line: &str) -> Result<GeometryArrays> {
        let given = match parse(line).1? {
            Command::Add(mut add) => add.take_arrays()?,
            Command::Update(mut update) => update.take_arrays()?,
            _ => None,
        };
        let mut arrays = GeometryArrays::default();
        arrays.apply(given.ok_or("it has no arrays")?)?;
        Ok(arrays)
    }

    #[test]
    fn damaged_arrays_are_refused_or_can_be_drawn() {
        let samples = [
            r#"{"do":"add","name":"a","vertices":[[0,0,0],[1,0,0],[0,1,0]],"triangles":[[0,1,2]]}"#,
            r#"{"do":"add","name":"a","vertices":"AAAAAAAAAAAAAAAAAACAPwAAAEAAAEBA","lines":"AAAAAAEAAAA="}"#,
            r#"{"do":"update","object":"a","vertices":"AAAAAAAAAAAAAAAAAACAPwAAAEAAAEBA","colours":"/wAAAP8A"}"#,
        ];
        madake_fuzz::text(&samples, 5000, |line| {
            let Ok(arrays) = arrays_after(line) else { return false };
            let points = arrays.positions.as_ref().map(Positions::points).unwrap_or_default();
            let indices = arrays.indices.as_ref().map(Indices::elements::<1>).unwrap_or_default();
            assert!(points.as_flattened().iter().all(|number| number.is_finite()));
            assert!(indices.as_flattened().iter().all(|index| (*index as usize) < points.len()));
            assert!([0, points.len()].contains(&arrays.vertex_colours().len()));
            true
        });
    }
}
