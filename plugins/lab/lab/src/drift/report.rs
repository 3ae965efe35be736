//! Reports the results of `lab drift` as a table, JSON and CSV, and judges them.

use super::{case::DriftCase, track::Drift};
use crate::Findings;
use madake_world::asa::Method;
use serde_json::json;
use std::{error::Error, path::Path};

/// The columns that identify a case in the table and in the CSV files.
fn case_columns(case: &DriftCase) -> (&'static str, u16, u16, String) {
    (case.roles.name(), case.peers, case.degrees_per_second, case.method.to_string())
}

/// The criteria: every peer's copy of every cube moved. And if there is a delay to compensate, the
/// `clock` method drifts less before actions than `none` and `event` do in the same case.
fn failures(results: &[(DriftCase, Drift)], has_delay_to_compensate: bool) -> Vec<String> {
    let mut failures = Vec::new();
    for (case, drift) in results {
        let (roles, peers, speed, method) = case_columns(case);
        let name = format!("with {peers} {roles} peers at {speed}°/s");
        if drift.unchanged_copies > 0 {
            failures.push(format!("{name} and {method}, a peer never saw another's actions"));
        }
        if has_delay_to_compensate && matches!(case.method, Method::None | Method::Event) {
            let clock_case = DriftCase { method: Method::Clock, ..*case };
            if let Some((_, clock)) = results.iter().find(|(other, _)| *other == clock_case)
                && clock.before_actions() >= drift.before_actions()
            {
                failures.push(format!("{name}, clock drifted no less than {method}"));
            }
        }
    }
    failures
}

/// Makes the table and the JSON, and applies the criteria of [`failures`].
pub(super) fn findings(results: &[(DriftCase, Drift)], has_delay_to_compensate: bool) -> Findings {
    let mut lines = vec![
        "Mean drift in degrees".to_owned(),
        "roles    peers  °/s  method  before actions  over time  of trackers".to_owned(),
    ];
    let mut cases = Vec::new();
    for (case, drift) in results {
        let (roles, peers, speed, method) = case_columns(case);
        let before = drift.before_actions();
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
    Findings {
        json: json!({ "cases": cases }),
        lines,
        failures: failures(results, has_delay_to_compensate),
    }
}

/// Writes `table.txt`, `drift.csv` with a row for each case, and `actions.csv` with one for each action.
pub(super) fn write(
    folder: &Path,
    results: &[(DriftCase, Drift)],
    table: &[String],
) -> Result<(), Box<dyn Error>> {
    const CASE: [&str; 4] = ["roles", "peers", "degrees_per_second", "method"];
    std::fs::write(folder.join("table.txt"), table.join("\n") + "\n")?;
    let create = |name| csv::WriterBuilder::new().has_headers(false).from_path(folder.join(name));
    let mut summary = create("drift.csv")?;
    let mut actions = create("actions.csv")?;
    summary.serialize((CASE, ["before_actions", "over_time", "streamed"]))?;
    actions.serialize((CASE, ["action", "degrees"]))?;
    for (case, drift) in results {
        summary.serialize((
            case_columns(case),
            drift.before_actions(),
            drift.over_time,
            drift.streamed,
        ))?;
        for row in (1..).zip(&drift.by_action) {
            actions.serialize((case_columns(case), row))?;
        }
    }
    Ok(summary.flush().and(actions.flush())?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drift::case::Activity;

    fn result(method: Method, degrees: f64, unchanged_copies: usize) -> (DriftCase, Drift) {
        let case =
            DriftCase { roles: Activity::Passive, peers: 2, degrees_per_second: 100, method };
        (
            case,
            Drift {
                by_action: vec![degrees],
                over_time: degrees,
                streamed: None,
                unchanged_copies,
            },
        )
    }

    #[test]
    fn a_copy_that_never_moved_fails() {
        assert_eq!(findings(&[result(Method::Clock, 0.05, 0)], true).failures.len(), 0);
        assert_eq!(findings(&[result(Method::Clock, 90.0, 1)], true).failures.len(), 1);
    }

    #[test]
    fn the_clock_method_must_beat_no_compensation_if_there_is_a_delay_to_compensate() {
        let failures = |clock, has_delay| {
            let results = [result(Method::Event, 5.0, 0), result(Method::Clock, clock, 0)];
            findings(&results, has_delay).failures.len()
        };
        assert_eq!([failures(0.05, true), failures(5.0, true), failures(5.0, false)], [0, 1, 0]);
    }
}
