//! A guest turns a mandible, and brings an object whose module the host has to download.

use super::{examples, setup::Demo};
use crate::session_options::{SessionOptions, UntrustedChoice};
use crate::{commands::session::RunningSession, terminal::Terminal};
use anyhow::{Result, bail, ensure};
use madake_signing::Contents;
use madake_world::environment::{Condition, Environment};
use serde_json::json;
use std::{io::Write, time::Duration};

pub(super) fn run(demo: &Demo, options: SessionOptions) -> Result<()> {
    let jaw = demo.folder.join("jaw.ply");
    std::fs::write(&jaw, madake_jaw::ply())?;
    let (drone, digest) = demo.pack(&examples::DRONE, &[], &demo.home_of("Guest"))?;
    let mut hosted = demo.host(jaw, options)?;
    // The demo has just made this bundle itself. With --untrusted it is treated as a stranger's.
    if hosted.running.arguments.untrusted.is_none() {
        hosted.running.session.runtime().approve_once(digest);
    }
    let mut options = vec!["--size", "640x480", "--avatar", "madake/avatar"];
    options.extend((!hosted.has_window).then_some("--headless"));
    let (_guest, mut commands) =
        demo.invite(&mut hosted, "Guest", Contents::Data, &options, |line| {
            match line["reply"].as_str()? {
                "spin" => Some("Guest sets the jaw turning"),
                "add" => Some("Guest brings a drone, and serves its module at a URL"),
                _ => None,
            }
        })?;
    let script = [
        json!({ "do": "spin", "object": "jaw", "axis": [0, 1, 0], "degrees_per_second": 12 }),
        json!({ "do": "add", "name": "drone", "module": drone.to_string_lossy(), "position": [0, 0.05, 0],
                "config": { "size": 0.03, "radius": 0.045 } }),
        json!({ "do": "view", "eye": [0.16, 0.1, -0.26], "target": [0, 0.02, 0] }),
    ];
    script.iter().try_for_each(|command| writeln!(commands, "{command}"))?;

    if demo.is_unwatched(&hosted) {
        await_drone(&mut hosted.running, demo.terminal)?;
        demo.end_soon(&mut hosted.running);
    }
    hosted.running.finish()
}

fn await_drone(running: &mut RunningSession, terminal: &Terminal) -> Result<()> {
    const DRONE_TIMEOUT: Duration = Duration::from_secs(60);
    let runtime = running.session.runtime();
    let environment = runtime.service::<Environment>()?;
    let deadline = runtime.now() + DRONE_TIMEOUT;
    let condition = runtime.run_until(Some(deadline), |runtime| {
        let objects = environment.objects().unwrap_or_default();
        let drone = objects
            .into_iter()
            .find(|object| object.name == "drone" && object.condition != Condition::Waiting);
        (drone.is_some() || runtime.now() >= deadline).then(|| drone.map(|drone| drone.condition))
    })?;
    match condition {
        Some(Condition::Live) => terminal
            .say("The drone's module was downloaded, verified and loaded here, and it flies."),
        Some(_) => ensure!(
            running.arguments.untrusted.is_some_and(|choice| choice != UntrustedChoice::Once),
            "the drone did not load"
        ),
        None => bail!("the guest did not bring the drone"),
    }
    Ok(())
}
