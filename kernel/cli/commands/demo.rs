//! `demo`: hosts a mandible, and starts a second process that opens the link as a stranger would.
//! That guest turns the jaw, and brings an object whose module the host has to download.

use super::{host, session::Session};
use crate::approval::Untrusted;
use crate::arguments::{HostOptions, SessionOptions};
use crate::{MainThread, home::Home, standard::EXAMPLE, terminal::Terminal};
use anyhow::{Context, Result, bail, ensure};
use madake_registry::{Content, Draft};
use madake_signing::{Contents, Scope, Stored, Trust};
use madake_world::environment::{Condition, Environment};
use madake_world::viewer::Viewer;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

/// How long a demo with nothing to look at goes on after the guest has done its part.
const ENCORE: Duration = Duration::from_secs(2);

pub(super) fn run(
    options: SessionOptions,
    terminal: &Arc<Terminal>,
    main_thread: MainThread,
) -> Result<()> {
    let (home, scratch) = Home::find().and_then(|home| Ok((home.clone(), home.scratch()?)))?;
    let (jaw, drone, guest_home) = (
        scratch.path().join("jaw.ply"),
        scratch.path().join("drone.bar"),
        scratch.path().join("guest"),
    );
    std::fs::write(&jaw, madake_jaw::ply())?;
    let (manifest, library) = EXAMPLE.describe();
    let mut draft = Draft::new(manifest);
    draft.add_library(library, Content::Bytes(EXAMPLE.library.into()))?;
    let guest_files = Home::at(guest_home.clone());
    let drone_digest = draft.write(&drone, Some(&guest_files.key()?))?.signed().digest();
    let trust = Trust { key: home.key()?.public(), scope: Scope::Everyone, allows: Contents::Data };
    Stored::update(&guest_files.trust_path(), |stored| stored.add(trust))?;

    let (mut session, link) =
        host::start(&[jaw], &HostOptions::default(), options, terminal, main_thread)?;
    // The demo has just made this bundle itself. Giving --untrusted shows what a stranger's gets.
    if session.options.untrusted.is_none() {
        session.runtime.shared.loader.approver.allow_once(drone_digest);
    }
    let has_window = match session.runtime.service::<Viewer>() {
        Ok(viewer) => session.runtime.wait_for(|reply| viewer.has_window(reply))?,
        Err(_) => false,
    };
    let mut guest = Guest::start(&link, &guest_home, has_window)?;
    let output = guest.direct(&drone)?;
    let reporter = terminal.clone();
    std::thread::spawn(move || {
        narrate(output, &reporter).unwrap_or_else(|why| reporter.warn(format!("{why:#}")))
    });

    if !has_window && !terminal.json && session.options.duration.is_none() {
        await_drone(&mut session, terminal)?;
    }
    session.run()
}

/// With no window and no script, the demo says what there would be to see, and ends.
fn await_drone(session: &mut Session, terminal: &Terminal) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(60);
    let runtime = &mut session.runtime;
    let (environment, deadline) =
        (runtime.service::<Environment>()?, runtime.kernel.now() + PATIENCE);
    let condition = runtime.run_until(Some(deadline), |runtime| {
        let objects = environment.objects().unwrap_or_default();
        let drone =
            objects.into_iter().find(|it| it.name == "drone" && it.condition != Condition::Waiting);
        (drone.is_some() || runtime.kernel.now() >= deadline).then(|| drone.map(|it| it.condition))
    })?;
    match condition {
        Some(Condition::Live) => terminal
            .say("The drone's module was downloaded, verified and loaded here, and it flies."),
        Some(_) => ensure!(
            session.options.untrusted.is_some_and(|it| it != Untrusted::Once),
            "the drone did not load"
        ),
        None => bail!("the guest did not bring the drone"),
    }
    terminal.say("With no window to watch, the demo ends; --screenshot demo.png shows it, and --for 10m keeps it.");
    session.options.duration = Some(session.age() + ENCORE);
    Ok(())
}

/// The second participant. It is ended when this is dropped.
struct Guest(Child);

impl Guest {
    fn start(link: &str, home: &Path, has_window: bool) -> Result<Self> {
        let child = Command::new(std::env::current_exe()?)
            .args(["open", link, "--json", "--name", "Guest", "--untrusted", "ignore"])
            .args(["--size", "640x480", "--avatar", "madake/avatar"])
            .args((!has_window).then_some("--headless"))
            .env("MADAKE_HOME", home)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        child.map(Self).context("cannot start the demo's second process")
    }

    /// Gives the guest its part, which it plays once it has joined, and returns its control stream.
    fn direct(&mut self, drone: &Path) -> Result<ChildStdout> {
        let script = [
            json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 12 }),
            json!({ "do": "add", "name": "drone", "module": drone.to_string_lossy(), "position": [0, 0.05, 0],
                    "config": { "size": 0.03, "radius": 0.045 } }),
            json!({ "do": "view", "eye": [0.16, 0.1, -0.26], "target": [0, 0.02, 0] }),
        ];
        let (mut input, output) =
            self.0.stdin.take().zip(self.0.stdout.take()).context("the guest has no pipes")?;
        script.iter().try_for_each(|command| writeln!(input, "{command}"))?;
        Ok(output)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn narrate(output: ChildStdout, terminal: &Terminal) -> Result<()> {
    for line in BufReader::new(output).lines() {
        let line: Value = serde_json::from_str(&line?)?;
        ensure!(line["ok"] != false, "the guest cannot {}: {}", line["reply"], line["error"]);
        ensure!(
            line["state"] != "failed" && line["state"] != "refused",
            "the guest cannot join: {}",
            line["reason"]
        );
        match line["reply"].as_str() {
            Some("spin") => terminal.say("Guest sets the jaw turning"),
            Some("add") => terminal.say("Guest brings a drone, and serves its module at a URL"),
            _ => {}
        }
    }
    Ok(())
}
