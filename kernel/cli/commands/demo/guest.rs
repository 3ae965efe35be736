//! A demo's other participants.

use super::{Hosted, Stage};
use crate::{home::Home, terminal::Terminal};
use anyhow::{Context, Result, ensure};
use madake_files::write_file;
use madake_signing::{Contents, Scope, Stored, Trust};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// It is ended when this is dropped.
pub(super) struct Guest(Child);

impl Stage<'_> {
    pub(super) fn home_of(&self, guest: &str) -> Home {
        Home::at(self.folder.join(guest))
    }

    /// Starts a guest that trusts the host for these contents, on the same bad network if there is one.
    /// Returns the way to give it commands. `narrate` is given each line of its control stream.
    pub(super) fn invite(
        &self,
        hosted: &Hosted,
        name: &str,
        allows: Contents,
        options: &[&str],
        narrate: impl Fn(&Value) -> Option<&'static str> + Send + 'static,
    ) -> Result<(Guest, ChildStdin)> {
        let trust = Trust { key: self.home.key()?.public(), scope: Scope::Everyone, allows };
        Stored::update(&self.home_of(name).trust_path(), |stored| stored.add(trust))?;
        let faults = hosted.session.options.impair.map(|it| format!("--impair={it}"));
        // Other users can read a process's arguments.
        let link = self.folder.join(name).join("link.txt");
        write_file(&link, hosted.link.as_bytes())?;
        let child = Command::new(std::env::current_exe()?)
            .arg("open")
            .arg(link)
            .args(["--json", "--name", name, "--untrusted", "ignore"])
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
        std::thread::spawn(move || {
            follow(output, &terminal, narrate)
                .unwrap_or_else(|why| terminal.warn(format!("{why:#}")))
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
        narrate(&line).into_iter().for_each(|text| terminal.say(text));
    }
    Ok(())
}
