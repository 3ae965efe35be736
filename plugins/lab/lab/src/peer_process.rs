//! A real participant on loopback: a headless `madake` process that is driven through its control stream.

use madake_module::Result;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// The process is killed when this value is dropped.
pub(crate) struct PeerProcess {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    log: PathBuf,
}

impl PeerProcess {
    /// Starts the `nth` process of an experiment in `folder`, which also gets its home and its log.
    pub(crate) fn start(folder: &Path, nth: u16, arguments: &[&str]) -> Result<Self> {
        let log = folder.join(format!("{nth}.log"));
        let mut child = Command::new(std::env::current_exe()?)
            .args(arguments)
            .args(["--json", "--headless", "--set=discovery.announce=false"])
            .current_dir(folder)
            .env("MADAKE_HOME", folder.join("home"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&log)?)
            .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, input, output: BufReader::new(output), log })
    }

    pub(crate) fn await_link(&mut self) -> Result<String> {
        Ok(self.await_line("event", "link")?["url"].as_str().unwrap_or_default().to_owned())
    }

    /// Reads the process's JSON output up to the first line whose `field` is `value`.
    pub(crate) fn await_line(&mut self, field: &str, value: &str) -> Result<Value> {
        let mut lines = (&mut self.output)
            .lines()
            .map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        let found = lines.find(|line| line[field] == value);
        found.ok_or_else(|| {
            format!(
                "a peer has ended: {}",
                std::fs::read_to_string(&self.log).unwrap_or_default().trim()
            )
            .into()
        })
    }

    /// Sends a control command, and waits for its reply.
    pub(crate) fn send_command(&mut self, command: &Value) -> Result<()> {
        // A failed write is ignored: if the process has ended, reading its reply reports why.
        let _ = self.input.write_all(format!("{command}\n").as_bytes());
        let reply = self.await_line("reply", command["do"].as_str().unwrap_or_default())?;
        reply["error"].as_str().map_or(Ok(()), |error| Err(error.into()))
    }

    pub(crate) fn quit(mut self) -> Result<()> {
        self.send_command(&json!({ "do": "quit" }))?;
        self.child.wait()?;
        Ok(())
    }
}

impl Drop for PeerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
