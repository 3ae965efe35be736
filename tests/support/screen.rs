//! A virtual X display on which tests open real windows, and drive them by mouse and keyboard.

use super::participant::Participant;
use super::{User, eventually, pictures, systems::Daemon};
use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

/// The colour of a dialog's primary button while the button is enabled.
const ACCENT: [u8; 3] = [38, 118, 222];
/// The background of the panel, and of menus.
const PANEL: [u8; 3] = [27, 29, 34];
const MENU_EDGE: [u8; 3] = [52, 55, 63];

/// An Xvfb server of 1,280 × 720 pixels, with no window manager.
pub(crate) struct Screen {
    _server: Daemon,
    pub(crate) display: String,
    last_capture: RefCell<image::RgbImage>,
}

impl Screen {
    pub(crate) fn start() -> Self {
        let arguments =
            ["-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp", "-noreset"];
        let mut server = Daemon::start(
            Command::new("Xvfb").args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()),
        );
        let number = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        Self {
            _server: server,
            display: format!(":{}", number.unwrap().unwrap()),
            last_capture: RefCell::default(),
        }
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
        let mut command = user.command(arguments);
        // The file dialog shows this folder under Home.
        let home = user.path("documents");
        std::fs::create_dir_all(&home).unwrap();
        Participant::piped(command.arg("--json").env("DISPLAY", &self.display).env("HOME", &home))
    }

    /// Focuses the system's file dialog, and returns whether one is open.
    pub(crate) fn focus_file_dialog(&self) -> bool {
        let search = "search --onlyvisible --class zenity windowfocus".split(' ');
        Command::new("xdotool")
            .args(search)
            .env("DISPLAY", &self.display)
            .output()
            .unwrap()
            .status
            .success()
    }

    /// Waits until the system's file dialog has been drawn, and focuses it.
    pub(crate) fn await_file_dialog(&self) {
        eventually("the file dialog shows", || {
            (self.grab()[(600, 600)].0 == [255; 3] && self.focus_file_dialog()).then_some(())
        });
    }

    /// Types `path` into the system's file dialog, and presses Return.
    pub(crate) fn choose_file(&self, path: &Path) {
        self.await_file_dialog();
        self.xdotool("key ctrl+l ctrl+a");
        self.xdotool(&format!("type {}", path.display()));
        // The dialog ignores Return while it completes the path.
        eventually("the file dialog closes", || {
            let is_open = self.focus_file_dialog();
            if is_open {
                self.xdotool("key Return sleep 1");
            }
            (!is_open).then_some(())
        });
    }

    /// Waits until the pixel at `place` has `colour`.
    #[track_caller]
    pub(crate) fn await_colour(&self, what: &str, [x, y]: [f64; 2], colour: [u8; 3]) {
        eventually(what, || (self.grab()[(x as u32, y as u32)].0 == colour).then_some(()));
    }

    /// Chooses the entry of the Add menu with this index.
    pub(crate) fn add(&self, entry: u8) {
        self.click([1100.0, 24.0]);
        self.await_colour("the menu opens", [1078.0, 80.0], MENU_EDGE);
        self.click([1130.0, 55.0 + 29.0 * f64::from(entry)]);
    }

    /// Chooses the entry of the Export menu with this index.
    pub(crate) fn export(&self, entry: u8) {
        self.click([1170.0, 24.0]);
        self.await_colour("the menu opens", [984.0, 120.0], PANEL);
        self.click([1080.0, 55.0 + 29.0 * f64::from(entry)]);
    }

    /// Captures the screen with ffmpeg, independently of Madake's own screenshots.
    pub(crate) fn grab(&self) -> image::RgbImage {
        let mut command = Command::new("ffmpeg");
        command.args(["-v", "error", "-f", "x11grab", "-draw_mouse", "0", "-i", &self.display]);
        let output =
            command.args("-frames:v 1 -f rawvideo -pix_fmt rgb24 -".split(' ')).output().unwrap();
        let capture = image::RgbImage::from_raw(1280, 720, output.stdout).unwrap();
        self.last_capture.replace(capture.clone());
        capture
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

impl Drop for Screen {
    /// Keeps what a failing test last saw.
    fn drop(&mut self) {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("screen{}.png", self.display.replace(':', "-")));
        if std::thread::panicking() && self.last_capture.borrow().save(&path).is_ok() {
            println!("the screen's last capture is {}", path.display());
        }
    }
}
