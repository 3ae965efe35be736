//! Writes marks as 3D Slicer's markups, a `.mrk.json` file.

use crate::measurements::Measurement;
use madake_files::FileKind;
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
    json!({ "markups": markups }).to_string().replacen('{', SIGNATURE, 1).into_bytes()
}
