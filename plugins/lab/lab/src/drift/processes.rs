//! Plays a drift script with real processes on loopback, through their control streams. Each
//! process's session clock counts from its own start. Only their recordings use the shared wall
//! clock.

use super::script::{DriftScript, ScriptAction};
use super::track::{MotionHistory, PeerHistory};
use super::{case::DriftCase, options::DriftOptions};
use crate::ExperimentRunner;
use madake_kit::Impairment;
use madake_module::{Error, Result, Time};
use madake_world::{Motion, Pose};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

/// How long after the script's end a process exits by itself, in case it is never told to quit.
const PROCESS_GRACE_TIME: Duration = Duration::from_secs(120);
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const SESSION_MANIFEST: &str = "[module]\nname = 'lab/drift'\nversion = '1.0.0'\n";

/// A `madake` child process, which is killed when this value is dropped.
struct PeerProcess {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    recording: PathBuf,
    log: PathBuf,
}

pub(super) fn play(
    options: &DriftOptions,
    case: DriftCase,
    script: &DriftScript,
    runner: &ExperimentRunner,
) -> Result<Vec<PeerHistory>> {
    let folder = tempfile::tempdir()?;
    let cubes = script.roles.len();
    let objects: String = (0..cubes)
        .map(|nth| format!("[[objects]]\nname = '{nth}'\nmodule = 'madake/rigid'\n"))
        .collect();
    std::fs::create_dir(folder.path().join("session"))?;
    std::fs::write(
        folder.path().join("session/madake.toml"),
        format!("{SESSION_MANIFEST}{objects}"),
    )?;
    let common = [
        format!("--sync={}", case.method),
        format!("--impair={}", Impairment { seed: None, ..options.impair }),
        format!("--lag={}", options.lag),
        format!("--for={}s", (script.length + PROCESS_GRACE_TIME).as_secs()),
    ];
    let mut peers = vec![PeerProcess::start(folder.path(), 0, ["host", "session"], &common)?];
    let link = peers[0].await_line("event", "link")?["url"].as_str().unwrap_or_default().to_owned();
    for nth in 1..case.peers {
        runner.check_cancelled()?;
        let mut peer = PeerProcess::start(folder.path(), nth, ["open", &link], &common)?;
        peer.await_line("event", "joined")?;
        peers.push(peer);
    }

    let began = Instant::now();
    let wait_until = |time: Duration| {
        while let Some(left) = time.checked_sub(began.elapsed()) {
            runner.check_cancelled()?;
            std::thread::sleep(left.min(CANCEL_CHECK_INTERVAL));
        }
        Ok::<_, Error>(())
    };
    for (time, peer, action) in &script.steps {
        wait_until(*time)?;
        let object = peer.to_string();
        peers[*peer].send_command(&match *action {
            ScriptAction::Spin { axis, degrees_per_second } => json!({ "do": "spin", "object": object, "axis": axis, "degrees_per_second": degrees_per_second }),
            ScriptAction::Grab => json!({ "do": "grab", "object": object }),
            ScriptAction::Place(Pose { position, rotation }) => json!({ "do": "place", "object": object, "position": position, "rotation": rotation }),
        })?;
    }
    wait_until(script.length)?;
    peers.into_iter().map(|peer| peer.finish(cubes)).collect()
}

impl PeerProcess {
    fn start(folder: &Path, nth: u16, command: [&str; 2], options: &[String]) -> Result<Self> {
        let [recording, log] =
            ["csv", "log"].map(|extension| folder.join(format!("{nth}.{extension}")));
        let mut child = Command::new(std::env::current_exe()?)
            .args(command)
            .args(options)
            .args(["--json", "--headless", "--set=discovery.announce=false", "--record"])
            .arg(&recording)
            .current_dir(folder)
            .env("MADAKE_HOME", folder.join("home"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(&log)?)
            .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self { child, input, output: BufReader::new(output), recording, log })
    }

    /// Reads the process's JSON output up to the first line whose `field` is `value`.
    fn await_line(&mut self, field: &str, value: &str) -> Result<Value> {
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
    fn send_command(&mut self, command: &Value) -> Result<()> {
        // A failed write is ignored: if the process has ended, reading its reply reports why.
        let _ = self.input.write_all(format!("{command}\n").as_bytes());
        let reply = self.await_line("reply", command["do"].as_str().unwrap_or_default())?;
        reply["error"].as_str().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Quits the process, and reads its recording.
    fn finish(mut self, cubes: usize) -> Result<PeerHistory> {
        /// A row of a recording: time, id, name, part, position, rotation, scale, velocity and
        /// spin.
        type Row = (f64, String, usize, u32, [f64; 3], [f64; 4], f64, [f64; 3], [f64; 3]);
        self.send_command(&json!({ "do": "quit" }))?;
        self.child.wait()?;
        let mut view = vec![MotionHistory::default(); cubes];
        for row in
            csv::Reader::from_reader(std::fs::File::open(&self.recording)?).deserialize::<Row>()
        {
            let (seconds, _, cube, _, position, rotation, _, velocity, spin) =
                row.map_err(Error::new)?;
            let since = Time::from_nanos((seconds * 1e9) as i64);
            let motion =
                Motion { velocity, spin, since, ..Motion::still(Pose { position, rotation }) };
            view.get_mut(cube)
                .ok_or("a recording has an unknown object")?
                .motions
                .push((since, motion));
        }
        Ok(view)
    }
}

impl Drop for PeerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
