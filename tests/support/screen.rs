//! A virtual X display on which tests open real windows, and drive them by mouse and keyboard.

use super::participant::Participant;
use super::{User, eventually, pictures, systems::Daemon};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

/// The colour of a dialog's primary button while the button is enabled.
const ACCENT: [u8; 3] = [38, 118, 222];

/// An Xvfb server of 1,280 × 720 pixels, with no window manager.
pub(crate) struct Screen {
    _server: Daemon,
    pub(crate) display: String,
}

impl Screen {
    pub(crate) fn start() -> Self {
        let arguments =
            ["-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp", "-noreset"];
        let mut server = Daemon::start(
            Command::new("Xvfb").args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let number = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        Self { _server: server, display: format!(":{}", number.unwrap().unwrap()) }
    }

    pub(crate) fn xdotool(&self, line: &str) {
        assert!(
            Command::new("xdotool")
                .args(line.split(' '))
                .env("DISPLAY", &self.display)
                .status()
                .unwrap()
                .success()
        );
    }

    /// Focuses Madake's window, which no window manager does here, and presses the space-separated
    /// `keys` in turn.
    pub(crate) fn press(&self, keys: &str) {
        self.xdotool("search --name Madake windowfocus --sync");
        self.xdotool(&format!("key {keys}"));
    }

    /// Starts a participant whose window opens at the top left of this screen.
    pub(crate) fn show(&self, user: &User, arguments: &[&str]) -> Participant {
        Participant::piped(user.command(arguments).arg("--json").env("DISPLAY", &self.display))
    }

    /// Captures the screen with ffmpeg, independently of Madake's own screenshots.
    pub(crate) fn grab(&self) -> image::RgbImage {
        let mut command = Command::new("ffmpeg");
        command.args(["-v", "error", "-f", "x11grab", "-draw_mouse", "0", "-i", &self.display]);
        let output =
            command.args("-frames:v 1 -f rawvideo -pix_fmt rgb24 -".split(' ')).output().unwrap();
        image::RgbImage::from_raw(1280, 720, output.stdout).unwrap()
    }

    /// The left, top, right and bottom of a dialog's primary button in pixels, if one is enabled.
    pub(crate) fn primary_button_bounds(&self) -> Option<[f64; 4]> {
        let (share, [left, top, right, bottom]) =
            pictures::find(&self.grab(), |pixel| pixel == ACCENT);
        (share > 5e-4).then_some([left * 1280.0, top * 720.0, right * 1280.0, bottom * 720.0])
    }

    /// The centre of a dialog's primary button in pixels, if one is enabled.
    pub(crate) fn primary_button_centre(&self) -> Option<[f64; 2]> {
        let [left, top, right, bottom] = self.primary_button_bounds()?;
        Some([left.midpoint(right), top.midpoint(bottom)])
    }

    pub(crate) fn await_dialog(&self) -> [f64; 2] {
        eventually("a dialog shows", || self.primary_button_centre())
    }

    pub(crate) fn click(&self, [x, y]: [f64; 2]) {
        self.xdotool(&format!("mousemove {x:.0} {y:.0} click 1"));
    }
}
