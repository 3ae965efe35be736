//! A simulated user, who has files and runs commands.

use super::{FinishedCommand, platform};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::TempDir;

/// Takes the lock that serialises builds. All users share one build folder, so a session that builds
/// must not start while a long build holds that folder.
pub(crate) fn build_alone() -> MutexGuard<'static, ()> {
    static BUILDING: Mutex<()> = Mutex::new(());
    BUILDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A user with a folder to work in, an empty Madake home, and no display.
pub(crate) struct User {
    folder: TempDir,
    /// The network namespace in which the user's programs run. `None` is that of the test.
    pub(crate) namespace: Option<String>,
    /// The words that start Madake.
    pub(crate) madake: Vec<String>,
}

impl User {
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            namespace: None,
            madake: vec![env!("CARGO_BIN_EXE_madake").into()],
        }
    }

    /// A user whose programs run in this network namespace.
    pub(crate) fn on(namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::new() }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn read_text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Every file in the folder `name` and below it.
    pub(crate) fn files_below(&self, name: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path(name)).into_iter().map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
    }

    pub(crate) fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }

    /// Replaces the first occurrence of `old`, which must be in the file.
    #[track_caller]
    pub(crate) fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read_text(name);
        assert!(text.contains(old), "no {old:?} in {name}");
        self.write(name, text.replacen(old, new, 1));
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let leading = Vec::from_iter(self.madake.iter().map(String::as_str));
        self.program(leading[0], &[&leading[1..], arguments].concat())
    }

    /// A command that runs `program` in this user's folder, environment and network namespace.
    pub(crate) fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = match &self.namespace {
            Some(namespace) => {
                let mut command = Command::new("ip");
                command.args(["netns", "exec", namespace, program]);
                command
            }
            None => Command::new(program),
        };
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("MADAKE_HOME", self.path("home")).env("XDG_RUNTIME_DIR", self.folder.path());
        command.env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        command.env_remove("PULSE_SERVER").env_remove("PULSE_RUNTIME_PATH");
        // With no session bus, a file dialog is zenity's, and never appears on the developer's desktop.
        command.env("DBUS_SESSION_BUS_ADDRESS", "disabled:").env("NO_AT_BRIDGE", "1");
        // A test's policy is never the machine's. To name one that is missing is an error.
        let policy = self.path("policy.toml");
        if policy.exists() || arguments.iter().any(|argument| argument.contains("--machine")) {
            command.env("MADAKE_POLICY", policy);
        } else {
            command.env_remove("MADAKE_POLICY");
        }
        // All authors share one build of the crates that the workspace has fetched.
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
        command.env("CARGO_NET_OFFLINE", "true").env("CARGO_PROFILE_DEV_DEBUG", "false");
        // CI lints through this wrapper, which authors do not have.
        command.env_remove("RUSTC_WORKSPACE_WRAPPER");
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> FinishedCommand {
        FinishedCommand::of(&mut self.command(arguments))
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn succeed(&self, arguments: &[&str]) -> String {
        self.run(arguments).success()
    }

    /// Runs a command that must succeed with `--json`, and returns its report.
    #[track_caller]
    pub(crate) fn report(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.succeed(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// Runs a simulated experiment of the lab, and returns its report. It runs at the lowest
    /// priority, so that it does not starve the tests that run in real time.
    #[track_caller]
    pub(crate) fn simulate(&self, arguments: &[&str]) -> serde_json::Value {
        let words = platform::with_low_priority(env!("CARGO_BIN_EXE_madake"));
        let mut command = self.program(words[0], &words[1..]);
        let report =
            FinishedCommand::of(command.arg("lab").args(arguments).arg("--json")).success();
        serde_json::from_str(&report).unwrap()
    }

    /// Runs a line of shell that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn shell(&self, line: &str) -> String {
        FinishedCommand::of(&mut self.program("bash", &["-ec", line])).success()
    }

    /// Puts another user's public key in `NAME.pub`.
    pub(crate) fn learn_key(&self, name: &str, other: &Self) {
        self.write(&format!("{name}.pub"), other.succeed(&["key", "show"]));
    }

    /// Trusts another user's key, for every name.
    pub(crate) fn trust(&self, other: &Self) {
        self.learn_key("other", other);
        self.succeed(&["trust", "add", "other.pub"]);
    }
}
