//! Writes and reads marks as 3D Slicer's markups, a `.mrk.json` file.

use crate::measurements::Measurement;
use madake_files::{FileKind, decode_text};
use madake_module::Result;
use serde::Deserialize;
use serde_json::{Value, json};

/// Slicer knows the file by this address, and fetches nothing from it. Its own files have a line break
/// before the field.
const SIGNATURE: &str = r#"{"@schema":"https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#","#;
pub(crate) const KIND: FileKind = FileKind {
    name: "markups file that Madake has exported",
    matches: |path| FileKind::starts_with(path, SIGNATURE.as_bytes()),
};

/// The marks' points must be in millimetres. All pins form one point list.
pub(crate) fn encode(marks: &[Measurement]) -> Vec<u8> {
    let control_points = |mark: &Measurement| {
        let label = if mark.text.is_empty() { &mark.name } else { &mark.text };
        let describe =
            |point| json!({ "label": label, "position": point, "positionStatus": "defined" });
        Vec::from_iter(mark.points.iter().map(describe))
    };
    let markup = |kind: &str, points: Vec<Value>| json!({ "type": kind, "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points });
    let of_kind =
        |kind: &'static str| marks.iter().filter(move |mark| mark.kind == kind).map(control_points);
    let pins = Vec::from_iter(of_kind("pin").flatten());
    let mut markups = Vec::from_iter((!pins.is_empty()).then(|| markup("Fiducial", pins)));
    markups.extend(of_kind("ruler").map(|points| markup("Line", points)));
    markups.extend(of_kind("angle").map(|points| markup("Angle", points)));
    markups.extend(of_kind("drawing").map(|points| markup("Curve", points)));
    json!({ "markups": markups }).to_string().replacen('{', SIGNATURE, 1).into_bytes()
}

#[derive(Deserialize)]
struct MarkupsFile {
    markups: Vec<Markup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Markup {
    r#type: String,
    name: Option<String>,
    coordinate_system: Option<String>,
    /// A unit's code, or an array that begins with one.
    #[serde(default)]
    coordinate_units: Value,
    #[serde(default)]
    control_points: Vec<ControlPoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ControlPoint {
    #[serde(default)]
    label: String,
    /// Three numbers, or an empty string for a point that has not been placed.
    #[serde(default)]
    position: Value,
    position_status: Option<String>,
}

/// A mark in a markups file.
pub(crate) struct FileMark {
    /// The mark's `kind`, as `madake/marks` has it.
    pub(crate) kind: &'static str,
    pub(crate) text: String,
    /// In LPS metres.
    pub(crate) points: Vec<[f64; 3]>,
}

/// Returns a file's marks, and the types of the markups that are left out.
pub(crate) fn decode(bytes: &[u8]) -> Result<(Vec<FileMark>, Vec<String>)> {
    let file: MarkupsFile = serde_json::from_str(&decode_text(bytes))
        .map_err(|why| format!("it is no markups file ({why}); save it from 3D Slicer again"))?;
    let mut marks = Vec::new();
    let mut left_out = Vec::new();
    for markup in file.markups {
        let (labels, mut points): (Vec<_>, Vec<_>) = markup.placed_points()?.into_iter().unzip();
        let common_label =
            labels.first().filter(|first| labels.iter().all(|label| label == *first));
        let text = markup.name.as_deref().or(common_label.copied()).unwrap_or_default().to_owned();
        let kind = match (markup.r#type.as_str(), points.len()) {
            ("Fiducial", _) => {
                let pin = |(label, point): (&str, _)| FileMark {
                    kind: "pin",
                    text: label.into(),
                    points: vec![point],
                };
                marks.extend(labels.into_iter().zip(points).map(pin));
                continue;
            }
            ("Line", 2) => "ruler",
            ("Angle", 3) => "angle",
            ("Curve", 2..) => "drawing",
            ("ClosedCurve", 2..) => {
                points.push(points[0]);
                "drawing"
            }
            _ => {
                left_out.push(markup.r#type);
                continue;
            }
        };
        marks.push(FileMark { kind, text, points });
    }
    Ok((marks, left_out))
}

impl Markup {
    /// The label of each point that has been placed, and its position in LPS metres.
    fn placed_points(&self) -> Result<Vec<(&str, [f64; 3])>> {
        let metres = match self.coordinate_units.get(0).unwrap_or(&self.coordinate_units).as_str() {
            None | Some("mm") => 1e-3,
            Some("um") => 1e-6,
            Some(unit) => {
                return Err(format!("its unit is {unit:?}; save it in millimetres").into());
            }
        };
        let sideways = match self.coordinate_system.as_deref() {
            None | Some("LPS") => metres,
            Some("RAS") => -metres,
            Some(space) => {
                return Err(format!("its coordinates are {space:?}; save it as LPS or RAS").into());
            }
        };
        let mut placed = Vec::new();
        for point in &self.control_points {
            if point.position_status.as_deref().is_none_or(|status| status == "defined") {
                let position = <[f32; 3]>::deserialize(&point.position)
                    .ok()
                    .filter(|all| all.iter().all(|number| number.is_finite()));
                let [x, y, z] = position
                    .ok_or("a point has no position; save it from 3D Slicer again")?
                    .map(f64::from);
                placed.push((point.label.as_str(), [x * sideways, y * sideways, z * metres]));
            }
        }
        Ok(placed)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_damaged_file_is_refused_or_gives_finite_points() {
        let sample = r#"{"markups":[{"type":"ClosedCurve","coordinateSystem":"RAS","coordinateUnits":["um","UCUM"],
            "controlPoints":[{"label":"a","position":[1,2e30,3]},{"position":[4,5,6]},{"position":"","positionStatus":"undefined"}]}]}"#;
        madake_fuzz::text(&[sample], 5000, |text| {
            let Ok((marks, _)) = super::decode(text.as_bytes()) else { return false };
            assert!(
                marks
                    .iter()
                    .flat_map(|mark| mark.points.as_flattened())
                    .all(|number| number.is_finite())
            );
            true
        });
    }

    #[test]
    fn a_file_reads_however_its_text_was_saved() {
        let text = r#"{"markups":[{"type":"Fiducial","controlPoints":[{"label":"é","position":[1,2,3]}]}]}"#;
        let marked = format!("\u{feff}{text}\r\n");
        let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), marked.as_bytes(), utf16.as_slice()] {
            assert_eq!(super::decode(bytes).unwrap().0[0].text, "é");
        }
    }
}
