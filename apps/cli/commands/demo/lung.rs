//! A trainee pushes the tube too far, and then draws it back. The user is the instructor.

use super::{examples, setup::Demo};
use crate::session_options::SessionOptions;
use anyhow::Result;
use madake_signing::Contents;
use serde_json::json;
use std::io::{self, Write};
use std::time::Duration;

const STEP: Duration = Duration::from_millis(50);
/// Where the trainee's hand goes, and in how many steps.
const MOVES: [([f64; 2], u8); 5] = [
    ([0.0, 0.04], 80),
    ([-0.016, -0.026], 40),
    ([-0.016, -0.026], 140),
    ([0.0, 0.0], 20),
    ([0.0, 0.04], 20),
];

pub(super) fn run(demo: &Demo, options: SessionOptions) -> Result<()> {
    demo.pack(&examples::BREATH, &[], &demo.home)?;
    demo.pack(&examples::LUNG, &[], &demo.home)?;
    let mut hosted = demo.host_object("lung", "{}", options)?;
    // The lung's first log line shows that it has loaded in the trainee's process.
    let (logged, log) = std::sync::mpsc::channel();
    let (_trainee, commands) =
        demo.invite(&mut hosted, "Trainee", Contents::Native, &["--headless"], move |line| {
            if line["event"] == "object-log" {
                let _ = logged.send(());
            }
            None
        })?;
    std::thread::spawn(move || log.recv().map(|()| intubate(commands)));
    if hosted.has_window {
        demo.terminal
            .say("Drag on the lungs to move the tube, and use the sliders in the panel to change the breathing.");
    }
    demo.finish(hosted, "Both lungs")
}

/// Sends the trainee the commands for `MOVES`. It fails only if the trainee's process has gone.
fn intubate(mut commands: impl Write) -> io::Result<()> {
    let mut from = MOVES[0].0;
    for (to, steps) in MOVES {
        for share in (1..=steps).map(|step| f64::from(step) / f64::from(steps)) {
            std::thread::sleep(STEP);
            let [x, y] = [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * share);
            if from != to {
                writeln!(
                    commands,
                    "{}",
                    json!({ "do": "place", "object": "lung", "position": [x, y, 0] })
                )?;
            }
        }
        from = to;
    }
    Ok(())
}
