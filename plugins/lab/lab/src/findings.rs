//! The results of an experiment, and the criteria that they failed.

use serde_json::Value;

/// What an experiment reports. It has passed if `failures` is empty.
#[derive(Default)]
pub(crate) struct Findings {
    /// The results for `--json`.
    pub(crate) json: Value,
    /// The results as text.
    pub(crate) lines: Vec<String>,
    /// One message for each criterion that the results failed. They are shown as warnings.
    pub(crate) failures: Vec<String>,
}

impl Findings {
    /// Adds the findings of another part of the same command, whose JSON has other field names.
    pub(crate) fn append(&mut self, part: Self) {
        if let Value::Object(fields) = part.json {
            for (name, value) in fields {
                self.json[name] = value;
            }
        }
        self.lines.extend(part.lines);
        self.failures.extend(part.failures);
    }

    /// The command's exit code: 1 if any criterion failed, and otherwise 0.
    pub(crate) fn exit_code(&self) -> u8 {
        u8::from(!self.failures.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn one_failed_part_fails_the_whole_command() {
        let mut all = Findings::default();
        all.append(Findings { json: json!({ "a": 1 }), ..Findings::default() });
        assert_eq!(all.exit_code(), 0);
        all.append(Findings { failures: vec!["too slow".into()], ..Findings::default() });
        all.append(Findings { json: json!({ "b": 2 }), ..Findings::default() });
        assert_eq!((all.exit_code(), all.json), (1, json!({ "a": 1, "b": 2 })));
    }
}
