//! Starts and controls the emulator of the NDI Polaris tracker.

use super::{User, participant::Participant};
use madake_world::Pose;
use serde_json::{Value, json};

pub(crate) const TCP: [&str; 2] = ["--tcp", "127.0.0.1:0"];
pub(crate) const PTY: [&str; 1] = ["--pty"];
/// The tip offset of every emulated tool, in metres, as the manual documents it.
pub(crate) const TIP: [f64; 3] = [-0.018, 0.001, -0.158];

pub(crate) struct Emulator {
    pub(crate) process: Participant,
    pub(crate) device: String,
}

impl User {
    pub(crate) fn emulate(&self, line: &[&str], options: &[&str]) -> Emulator {
        let mut process = Participant::piped(
            &mut self.command(&[&["polaris", "emulate", "--json"], line, options].concat()),
        );
        let device =
            process.expect(json!({ "event": "listening" }))["device"].as_str().unwrap().into();
        Emulator { process, device }
    }

    /// Writes a dummy file in the format of an NDI tool definition (`.rom`).
    pub(crate) fn write_rom(&self, name: &str) {
        self.write(name, [&b"NDI\0"[..], &746_u16.to_le_bytes(), &[1; 746]].concat());
    }

    /// Writes `settings.toml` so that `--with polaris` uses `emulator`. `more` is appended to the
    /// file.
    pub(crate) fn configure_polaris(&self, emulator: &Emulator, more: &str) {
        self.write(
            "home/settings.toml",
            format!("[polaris]\ndevice = {:?}\n{more}", emulator.device),
        );
    }
}

impl Emulator {
    /// Sends a command line to the emulator, and waits until it has taken effect.
    pub(crate) fn command(&mut self, line: &str) {
        self.process.type_line(line);
        self.process.expect(json!({ "event": "cue", "text": line }));
    }
}

/// The distance in millimetres between a JSON position and `to`, which are both in metres.
pub(crate) fn distance(position: &Value, to: [f64; 3]) -> f64 {
    Pose::at(serde_json::from_value(position.clone()).unwrap()).distance_to(Pose::at(to)) * 1e3
}
