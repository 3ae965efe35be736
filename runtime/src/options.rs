//! How the caller wants a participant to behave.

use crate::frontend::{Frontend, Silent};
use crate::{approval::Untrusted, home::Home, interrupt::Interrupt, network::Network};
use std::{collections::BTreeMap, sync::Arc};

/// The options of a participant. Start from [`Options::new`], and change the fields that you need.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where the user's key, trust store, settings and cache are.
    pub home: Home,
    /// Shows the participant's notices, and answers its questions.
    pub frontend: Arc<dyn Frontend>,
    /// Keep a clone of this, to end the participant's waits from another thread.
    pub interrupt: Interrupt,
    /// Settings by `MODULE.KEY`, such as `channels.name`. They override the home's `settings.toml`.
    pub settings: BTreeMap<String, String>,
    /// Whether to read the home's `settings.toml` at all.
    pub reads_settings_file: bool,
    /// What to do with intact bundles from unknown signers.
    pub untrusted: Untrusted,
    /// Where the participant can be reached.
    pub network: Network,
    /// Further modules to load, each by a standard name, a URL or the path of a bundle.
    pub modules: Vec<String>,
    /// How a session is shown.
    pub view: View,
    /// Whether an error that ends a session is first shown in a window, until the user closes that.
    /// This is for programs that have nowhere else to show it.
    pub shows_errors_in_window: bool,
}

impl Options {
    /// A participant with no window, that only this machine can reach, and that loads only what `home`
    /// trusts.
    pub fn new(home: Home) -> Self {
        Self {
            home,
            frontend: Arc::new(Silent),
            interrupt: Interrupt::default(),
            settings: BTreeMap::new(),
            reads_settings_file: true,
            untrusted: Untrusted::default(),
            network: Network::default(),
            modules: Vec::new(),
            view: View::None,
            shows_errors_in_window: false,
        }
    }
}

/// How the standard viewer shows a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The viewer is not loaded.
    None,
    /// The viewer draws only screenshots.
    Offscreen,
    /// The viewer draws in a headset alone, given the setting `viewer.stereo = xr`.
    Headset,
    /// The viewer opens a window, by [`Frontend::run_on_main_thread`].
    Window,
}
