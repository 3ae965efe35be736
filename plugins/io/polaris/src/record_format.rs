//! Formats a tool record as a line of text or JSON, for `polaris track` and the emulator's `--verbose`.

use crate::report::ToolRecord;
use serde_json::json;

pub(crate) fn format_record(name: &str, record: &ToolRecord, json: bool) -> String {
    let fix = record.sighting.fix();
    let status = record.sighting;
    if json {
        let line = json!({
            "tool": record.handle.0,
            "name": name,
            "frame": record.frame,
            "status": status.to_string(),
            "position": fix.map(|fix| fix.pose.position),
            "rotation": fix.map(|fix| fix.pose.rotation),
            "residual": fix.map(|fix| fix.error),
        });
        return line.to_string();
    }
    let pose = fix.map(|fix| {
        let [x, y, z] = fix.pose.position.map(|metres| metres * 1e3);
        let [i, j, k, w] = fix.pose.rotation;
        let error = fix.error.unwrap_or_default() * 1e3;
        format!("{x:8.2} {y:8.2} {z:8.2} mm  {i:7.4} {j:7.4} {k:7.4} {w:7.4}  ±{error:.2} mm")
    });
    let frame = record.frame.map(|frame| frame.to_string()).unwrap_or_default();
    format!("{name:10} {frame:>7} {status:13} {}", pose.unwrap_or_default()).trim_end().into()
}
