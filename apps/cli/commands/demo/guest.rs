//! A demo's other participants.

use super::setup::{Demo, DemoSession};
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use madake_files::write_file;
use madake_runtime::Home;
use madake_signing::{Contents, Scope, Trust, TrustFile};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// A guest's process, which is killed when this is dropped.
pub(super) struct Guest(Child);

impl Demo<'_> {
    pub(super) fn home_of(&self, guest: &str) -> Home {
        Home::at(self.folder.join(guest))
    }

    /// Starts a guest that trusts the host for `allows`, and has the host's `--impair`. Returns the
    /// guest, and its input for commands. `narrate` may give a line to print for each line of the
    /// guest's control stream.
    pub(super) fn invite(
        &self,
        hosted: &mut DemoSession,
        name: &str,
        allows: Contents,
        options: &[&str],
        narrate: impl Fn(&Value) -> Option<&'static str> + Send + 'static,
    ) -> Result<(Guest, ChildStdin)> {
        let trust = Trust { key: self.home.key()?.public(), scope: Scope::Everyone, allows };
        TrustFile::update(&self.home_of(name).trust_path(), |stored| stored.add(trust))?;
        let faults = hosted.running.arguments.impair.map(|faults| format!("--impair={faults}"));
        // The link goes in a file, because other users can read a process's arguments.
        let link = self.folder.join(name).join("link.txt");
        write_file(&link, hosted.link.as_bytes())?;
        let child = Command::new(std::env::current_exe()?)
            .arg("open")
            .arg(link)
            .args(["--json", "--name", name, "--untrusted", "ignore"])
            .args(["--set", "voice.output=none"])
            .args(options)
            .args(faults)
            .env("MADAKE_HOME", self.folder.join(name))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut guest = child.map(Guest).context("cannot start the demo's second process")?;
        let (input, output) =
            guest.0.stdin.take().zip(guest.0.stdout.take()).context("the guest has no pipes")?;
        let terminal = self.terminal.clone();
        let messenger = hosted.running.session.runtime().messenger().clone();
        std::thread::spawn(move || {
            if let Err(why) = follow(output, &terminal, narrate) {
                messenger.warn(format!("{why:#}"));
            }
        });
        Ok((guest, input))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn follow(
    output: ChildStdout,
    terminal: &Terminal,
    narrate: impl Fn(&Value) -> Option<&'static str>,
) -> Result<()> {
    for line in BufReader::new(output).lines() {
        let line: Value = serde_json::from_str(&line?)?;
        ensure!(line["ok"] != false, "the guest cannot {}: {}", line["reply"], line["error"]);
        ensure!(
            line["state"] != "failed" && line["state"] != "refused",
            "the guest cannot join: {}",
            line["reason"]
        );
        if let Some(text) = narrate(&line) {
            terminal.say(text);
        }
    }
    Ok(())
}
