//! Reports the results of `lab drift` as a table, JSON and CSV, and judges them.

use super::{Activity, DriftCase, track::Drift};
use crate::Findings;
use serde_json::json;
use std::{error::Error, path::Path};

impl Activity {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Passive => "passive",
            Self::Active => "active",
        }
    }
}

impl DriftCase {
    fn fields(self) -> (&'static str, u16, u16, String) {
        (self.roles.name(), self.peers, self.degrees_per_second, self.method.to_string())
    }
}

pub(super) fn findings(results: &[(DriftCase, Drift)]) -> Findings {
    let mut lines = vec![
        "Mean drift in degrees".to_owned(),
        "roles    peers  °/s  method  before actions  over time  of trackers".to_owned(),
    ];
    let mut cases = Vec::new();
    for (case, drift) in results {
        let ((roles, peers, speed, method), before) = (case.fields(), drift.before_actions());
        let streamed = drift.streamed.map_or(String::new(), |degrees| format!("{degrees:13.3}"));
        lines.push(format!(
            "{roles:8} {peers:5} {speed:4}  {method:6} {before:15.3} {:10.3}{streamed}",
            drift.over_time
        ));
        cases.push(json!({
            "roles": roles, "peers": peers, "degrees_per_second": speed, "method": method,
            "before_actions": before, "over_time": drift.over_time, "streamed": drift.streamed,
        }));
    }
    Findings { json: json!({ "cases": cases }), lines, has_passed: true }
}

pub(super) fn write(
    folder: &Path,
    results: &[(DriftCase, Drift)],
    table: &[String],
) -> Result<(), Box<dyn Error>> {
    const CASE: [&str; 4] = ["roles", "peers", "degrees_per_second", "method"];
    std::fs::write(folder.join("table.txt"), table.join("\n") + "\n")?;
    let create = |name| csv::WriterBuilder::new().has_headers(false).from_path(folder.join(name));
    let (mut summary, mut actions) = (create("drift.csv")?, create("actions.csv")?);
    summary.serialize((CASE, ["before_actions", "over_time", "streamed"]))?;
    actions.serialize((CASE, ["action", "degrees"]))?;
    for (case, drift) in results {
        summary.serialize((
            case.fields(),
            drift.before_actions(),
            drift.over_time,
            drift.streamed,
        ))?;
        (1..).zip(&drift.by_action).try_for_each(|row| actions.serialize((case.fields(), row)))?;
    }
    Ok(summary.flush().and(actions.flush())?)
}
