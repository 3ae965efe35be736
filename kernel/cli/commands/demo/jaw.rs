//! A guest turns a mandible, and brings an object whose module the host has to download.

use super::{Session, Stage};
use crate::{
    approval::Untrusted, arguments::SessionOptions, standard::examples, terminal::Terminal,
};
use anyhow::{Result, bail, ensure};
use madake_signing::Contents;
use madake_world::environment::{Condition, Environment};
use serde_json::json;
use std::{io::Write, time::Duration};

pub(super) fn run(stage: &Stage, options: SessionOptions) -> Result<()> {
    let jaw = stage.folder.join("jaw.ply");
    std::fs::write(&jaw, madake_jaw::ply())?;
    let (drone, digest) = stage.pack(&examples::DRONE, &stage.home_of("Guest"))?;
    let mut hosted = stage.host(jaw, options)?;
    // The demo has just made this bundle itself. Giving --untrusted shows what a stranger's gets.
    if hosted.session.options.untrusted.is_none() {
        hosted.session.runtime.shared.loader.approver.allow_once(digest);
    }
    let mut options = vec!["--size", "640x480", "--avatar", "madake/avatar"];
    options.extend((!hosted.has_window).then_some("--headless"));
    let (_guest, mut commands) =
        stage.invite(&hosted, "Guest", Contents::Data, &options, |line| {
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

    if stage.is_only_told(&hosted) {
        await_drone(&mut hosted.session, stage.terminal)?;
        stage.end_soon(&mut hosted.session);
    }
    hosted.session.run()
}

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
    Ok(())
}
