//! A native host with a model, and a guest's browser on another machine.

use super::browser::{Chromium, Device, Tab};
use super::pictures::is_bone;
use super::{User, eventually, participant::Participant, systems::Lan};

/// Its scene is 640 × 480 pixels, which is too narrow for the panel.
pub(crate) const LAPTOP: Device = Device::with_mouse(640, 520);
/// A point of the model, as [`LAPTOP`] first shows it.
pub(crate) const ON_THE_MODEL: [f64; 2] = [320.0, 260.0];
/// It has room for the panel.
pub(crate) const WIDE: Device = Device::with_mouse(1000, 600);
/// A point near the right end of the panel's first slider, as [`WIDE`] shows it.
pub(crate) const END_OF_FIRST_SLIDER: [f64; 2] = [862.0, 93.0];
/// A script that takes the graphics context from the page.
pub(crate) const LOSE_CONTEXT: &str = "document.getElementById('scene').getContext('webgl2').getExtension('WEBGL_lose_context').loseContext()";

/// The host is on machine 0 of `lan`, and the browser on machine 1. Machine 2 is free.
pub(crate) struct BrowserSession {
    pub(crate) host: Participant,
    pub(crate) chromium: Chromium,
    /// The link under the name `ward.test`, which only the browser knows.
    pub(crate) link: String,
    pub(crate) native_link: String,
    pub(crate) surgeon: User,
    pub(crate) guest: User,
    pub(crate) lan: Lan,
}

impl BrowserSession {
    pub(crate) fn start(label: &str, host_options: &[&str]) -> Self {
        Self::with_browser_options(label, host_options, &[])
    }

    pub(crate) fn with_browser_options(
        label: &str,
        host_options: &[&str],
        options: &[&str],
    ) -> Self {
        let lan = Lan::of(3, label);
        let [surgeon, guest] = [0, 1].map(|nth| lan.user(nth));
        let name_rule = format!("--host-resolver-rules=MAP ward.test {}", Lan::address(0));
        let chromium = Chromium::start(&guest, &[&[name_rule.as_str()], options].concat());
        surgeon.write_model("jaw.stl", [0.0; 3], 80.0);
        let (host, native_link) = surgeon.host(&[&["jaw.stl", "--lan"], host_options].concat());
        let link = native_link.replacen(&Lan::address(0), "ward.test", 1);
        Self { host, chromium, link, native_link, surgeon, guest, lan }
    }
}

/// Waits until the model is just below the middle of the scene.
#[track_caller]
pub(crate) fn await_model(tab: &Tab) {
    eventually("the model shows", || {
        let picture = tab.picture();
        is_bone(picture[(picture.width() / 2, picture.height() / 2)].0).then_some(())
    });
}
