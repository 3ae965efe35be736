//! A Windows machine, as Wine imitates one, on which the packaged Madake is installed.

use super::{FinishedCommand, REPOSITORY, User, package, systems::Lan};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Wine's server opens every socket, so a prefix belongs to one network namespace.
pub(crate) struct WindowsMachine {
    /// Runs the installed Madake, and holds the prefix.
    pub(crate) user: User,
    /// The words that run a program of Wine's, with its environment.
    environment: Vec<String>,
    /// Wine takes much processor time, so one machine runs at a time.
    _turn: MutexGuard<'static, ()>,
}

impl WindowsMachine {
    /// Makes machine 0 of `lan` a Windows machine, and runs the installer. Its windows go to `display`.
    pub(crate) fn install(lan: &Lan, display: Option<&str>) -> Self {
        static RUNNING: Mutex<()> = Mutex::new(());
        let _turn = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let user = lan.user(0);
        let mut environment = vec![
            format!("WINEPREFIX={}", user.path("wine").display()),
            format!("HOME={}", user.path("").display()),
        ];
        environment.extend(display.map(|display| format!("DISPLAY={display}")));
        environment.push(format!("{REPOSITORY}/tests/wine/run"));
        let mut machine = Self { user, environment, _turn };
        machine.run_quietly(&["--make-prefix"]);
        machine.run_quietly(&["wine", &package("-setup.exe"), "/S"]);
        let program = machine.local_data().join("Programs/Madake/madake.exe").display().to_string();
        machine.user.madake =
            [&["env".into()], &machine.environment[..], &["wine".into(), program]].concat();
        machine
    }

    /// The folder `%LOCALAPPDATA%`.
    pub(crate) fn local_data(&self) -> PathBuf {
        let users = self.user.path("wine/drive_c/users").read_dir().unwrap();
        let mut folders = users.map(|user| user.unwrap().path().join("AppData/Local"));
        folders.find(|folder| folder.exists()).unwrap()
    }

    pub(crate) fn command(&self, words: &[&str]) -> Command {
        let environment = Vec::from_iter(self.environment.iter().map(String::as_str));
        self.user.program("env", &[&environment[..], words].concat())
    }

    /// Runs a command whose children may live on, and would hold a pipe open.
    #[track_caller]
    pub(crate) fn run_quietly(&self, words: &[&str]) {
        let status = self.command(words).stdout(Stdio::null()).stderr(Stdio::null()).status();
        assert!(status.unwrap().success(), "{words:?}");
    }

    pub(crate) fn has_registry_key(&self, key: &str) -> bool {
        FinishedCommand::of(&mut self.command(&["wine", "reg", "query", key])).code == Some(0)
    }
}

impl Drop for WindowsMachine {
    fn drop(&mut self) {
        for option in ["--kill", "--wait"] {
            let _ = self.command(&["wineserver", option]).status();
        }
    }
}
