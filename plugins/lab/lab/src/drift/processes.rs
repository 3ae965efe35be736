//! Plays a drift script with real processes on loopback, through their control streams. Each
//! process's session clock counts from its own start. Only their recordings use the shared wall
//! clock.

use super::script::{DriftScript, ScriptAction};
use super::track::{MotionHistory, PeerHistory};
use super::{case::DriftCase, options::DriftOptions};
use crate::{ExperimentRunner, peer_process::PeerProcess};
use madake_kit::Impairment;
use madake_module::{Error, Result, Time};
use madake_world::{Motion, Pose};
use serde_json::json;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long after the script's end a process exits by itself, in case it is never told to quit.
const PROCESS_GRACE_TIME: Duration = Duration::from_secs(120);
const SESSION_MANIFEST: &str = "[module]\nname = 'lab/drift'\nversion = '1.0.0'\n";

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
    let recording = |nth| format!("{nth}.csv");
    let start = |nth, command: [&str; 2]| {
        let record = format!("--record={}", recording(nth));
        let options = common.iter().chain([&record]).map(String::as_str);
        PeerProcess::start(folder.path(), nth, &Vec::from_iter(command.into_iter().chain(options)))
    };
    let mut peers = vec![start(0, ["host", "session"])?];
    let link = peers[0].await_link()?;
    for nth in 1..case.peers {
        runner.check_cancelled()?;
        let mut peer = start(nth, ["open", &link])?;
        peer.await_line("event", "joined")?;
        peers.push(peer);
    }

    let began = Instant::now();
    for (time, peer, action) in &script.steps {
        runner.sleep_until(began + *time)?;
        let object = peer.to_string();
        peers[*peer].send_command(&match *action {
            ScriptAction::Spin { axis, degrees_per_second } => json!({ "do": "spin", "object": object, "axis": axis, "degrees_per_second": degrees_per_second }),
            ScriptAction::Grab => json!({ "do": "grab", "object": object }),
            ScriptAction::Place(Pose { position, rotation }) => json!({ "do": "place", "object": object, "position": position, "rotation": rotation }),
        })?;
    }
    runner.sleep_until(began + script.length)?;
    for peer in peers {
        peer.quit()?;
    }
    (0..case.peers).map(|nth| read_recording(&folder.path().join(recording(nth)), cubes)).collect()
}

/// Reads the recording of a process that has ended.
fn read_recording(path: &Path, cubes: usize) -> Result<PeerHistory> {
    /// A row of a recording: time, id, name, part, position, rotation, scale, velocity and
    /// spin.
    type Row = (f64, String, usize, u32, [f64; 3], [f64; 4], f64, [f64; 3], [f64; 3]);
    let mut view = vec![MotionHistory::default(); cubes];
    for row in csv::Reader::from_reader(std::fs::File::open(path)?).deserialize::<Row>() {
        let (seconds, _, cube, _, position, rotation, _, velocity, spin) =
            row.map_err(Error::new)?;
        let since = Time::from_nanos((seconds * 1e9) as i64);
        let motion = Motion { velocity, spin, since, ..Motion::still(Pose { position, rotation }) };
        view.get_mut(cube)
            .ok_or("a recording has an unknown object")?
            .motions
            .push((since, motion));
    }
    Ok(view)
}
