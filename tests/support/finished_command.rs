//! Running a command to its end, and asserting on its outcome.

use std::process::Command;

/// The exit code and the output of a command that has ended.
pub(crate) struct FinishedCommand {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl FinishedCommand {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    /// Asserts that the command exited with 0, and returns what it printed.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that the command exited with 1 and one line of error, which contains all of `phrases`.
    #[track_caller]
    pub(crate) fn failed_saying(&self, phrases: &[&str]) {
        assert_eq!((self.code, self.stderr.lines().count()), (Some(1), 1), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in: {}", self.stderr);
        }
    }
}
