//! Sound files, and PulseAudio with null devices.

use super::systems::Daemon;
use super::{FinishedCommand, User, control_stream::ControlStream, eventually};
use serde_json::{Value, json};
use std::process::Stdio;

/// The sound of `speakers` can be recorded, and what is played to `mouth` comes from `microphone`.
const DEVICES: [&str; 4] = [
    "module-native-protocol-unix",
    "module-null-sink sink_name=speakers rate=48000 norewinds=1 sink_properties=device.description=Speakers",
    "module-null-sink sink_name=mouth rate=48000 norewinds=1 sink_properties=device.description=Headphones",
    "module-remap-source source_name=microphone master=mouth.monitor source_properties=device.description=Headset",
];
/// A sample above this is sound, and not what noise suppression leaves of silence.
pub(crate) const AUDIBLE: f32 = 0.02;

impl User {
    /// Runs a command of `speech.py`, and returns what it prints.
    pub(crate) fn speech(&self, arguments: &[&str]) -> Value {
        let printed =
            FinishedCommand::of(&mut self.python_command("speech.py", arguments)).success();
        serde_json::from_str(&printed).unwrap()
    }

    /// Writes syllables of a buzz whose pitch glides, which noise suppression takes for speech.
    pub(crate) fn write_babble(&self, name: &str, seconds: u32) {
        let sample = |index: u32| {
            let time = (index % 8820) as f32 / 22_050.0;
            let loudness = (time * 10.0).min(std::f32::consts::PI).sin();
            0.5 * loudness * ((110.0 * time + 150.0 * time * time).fract() - 0.5)
        };
        self.write_wav(name, 22_050, &Vec::from_iter((0..22_050 * seconds).map(sample)));
    }

    pub(crate) fn write_wav(&self, name: &str, sample_rate: u32, samples: &[f32]) {
        let spec = hound::WavSpec {
            channels: 1,
            sample_rate,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        let mut writer = hound::WavWriter::create(self.path(name), spec).unwrap();
        for sample in samples {
            writer.write_sample((sample * 32_767.0) as i16).unwrap();
        }
    }

    /// The samples that a file has so far, with its channels in turn.
    pub(crate) fn read_wav(&self, name: &str) -> Vec<f32> {
        let reader = hound::WavReader::open(self.path(name)).into_iter();
        let samples = reader.flat_map(hound::WavReader::into_samples::<i16>).map_while(Result::ok);
        samples.map(|sample| f32::from(sample) / 32_768.0).collect()
    }

    /// The greatest sample of each ear in the last second of a file of `voice.output`.
    pub(crate) fn recent_peaks(&self, name: &str) -> [f32; 2] {
        let samples = self.read_wav(name);
        let recent = &samples[samples.len().saturating_sub(96_000)..];
        [0, 1].map(|ear| {
            recent.iter().skip(ear).step_by(2).fold(0.0, |peak, sample| sample.abs().max(peak))
        })
    }

    #[track_caller]
    pub(crate) fn await_sound(&self, name: &str, what: &str, is_wanted: impl Fn([f32; 2]) -> bool) {
        eventually(what, || is_wanted(self.recent_peaks(name)).then_some(()));
    }
}

impl ControlStream {
    #[track_caller]
    pub(crate) fn set_microphone(&mut self, is_on: bool) {
        self.tell(json!({ "do": "microphone", "on": is_on }));
    }

    #[track_caller]
    pub(crate) fn await_speaking(&mut self, peer: &Value, is_speaking: bool) {
        eventually("the speakers change", || {
            let status = self.tell(json!({ "do": "voice" }));
            (status["speaking"].as_array().unwrap().contains(peer) == is_speaking).then_some(())
        });
    }
}

/// The sound server of one user, which all that user's programs find. It listens on a Unix socket alone.
pub(crate) struct SoundServer<'a> {
    user: &'a User,
    _process: Daemon,
}

impl<'a> SoundServer<'a> {
    /// `speed` is the rate of its devices' clocks, of which the true one is 1.
    pub(crate) fn start(user: &'a User, speed: f64) -> Self {
        let mut command =
            user.program("sh", &["-c", "LD_PRELOAD=$(echo $FAKING) exec pulseaudio \"$@\"", "sh"]);
        command.args(["-n", "--exit-idle-time=-1", "--disable-shm", "--use-pid-file=no"]);
        command.args(DEVICES.iter().flat_map(|module| ["-L", module]));
        if speed != 1.0 {
            command
                .env("FAKING", "/usr/lib/*/faketime/libfaketimeMT.so.1")
                .env("FAKETIME", format!("+0 x{speed}"));
        }
        let _process = Daemon::start(command.env("HOME", user.path("")).stderr(Stdio::null()));
        let mut choose = user.program("pactl", &["set-default-source", "microphone"]);
        choose.env("HOME", user.path("")).stderr(Stdio::null());
        eventually("the sound server runs", || choose.status().unwrap().success().then_some(()));
        let server = Self { user, _process };
        server.pactl("set-default-sink speakers");
        server
    }

    pub(crate) fn pactl(&self, arguments: &str) -> String {
        self.user.shell(&format!("HOME=$PWD pactl {arguments}"))
    }

    /// Starts a shell command that uses this server.
    pub(crate) fn client(&self, line: &str) -> Daemon {
        Daemon::start(self.user.program("sh", &["-c", line]).env("HOME", self.user.path("")))
    }

    /// Plays a file into the microphone, over and over.
    pub(crate) fn keep_speaking(&self, name: &str) -> Daemon {
        self.client(&format!("while paplay -d mouth {name}; do :; done"))
    }

    /// Waits until something audible comes from the speakers.
    #[track_caller]
    pub(crate) fn await_sound(&self) {
        let _recorder = self.client(
            "exec parec -d speakers.monitor --format=float32le --latency-msec=50 >speakers.raw",
        );
        eventually("the speakers sound", || {
            let bytes = std::fs::read(self.user.path("speakers.raw")).ok()?;
            bytes
                .as_chunks()
                .0
                .iter()
                .any(|sample| f32::from_le_bytes(*sample).abs() > AUDIBLE)
                .then_some(())
        });
        std::fs::remove_file(self.user.path("speakers.raw")).unwrap();
    }
}
