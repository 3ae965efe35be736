//! Scans that other libraries have written, and their values.

use super::{FinishedCommand, User, control_stream::ControlStream};
use serde_json::{Value, json};

impl User {
    /// Runs a command of `scan_files.py`, and returns what it prints.
    pub(crate) fn scan_files(&self, arguments: &[&str]) -> Value {
        let printed =
            FinishedCommand::of(&mut self.python_command("scan_files.py", arguments)).success();
        serde_json::from_str(&printed).unwrap()
    }
}

impl ControlStream {
    /// The value at a point in LPS millimetres, of a scan that has not been moved.
    #[track_caller]
    pub(crate) fn sample(
        &mut self,
        scan: &str,
        [left, posterior, superior]: [f64; 3],
    ) -> Option<f64> {
        let position = [left, superior, -posterior].map(|millimetres| millimetres / 1e3);
        self.tell(json!({ "do": "sample", "object": scan, "position": position }))["value"].as_f64()
    }
}
