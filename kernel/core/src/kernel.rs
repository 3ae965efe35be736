//! The kernel as its owner holds it. `lifecycle.rs` and `turn.rs` have its other methods.

use crate::{platform::Platform, report::Report, state::KernelState};
use madake_module::Time;
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

/// Holds modules and runs their callbacks. Dropping it unloads them all, newest first.
pub struct Kernel {
    pub(crate) state: Rc<RefCell<KernelState>>,
}

impl Kernel {
    /// A kernel with no modules. `settings` are the local user's, by `MODULE.KEY`. `observer` is
    /// given each report, with the name of its module.
    pub fn new(
        platform: impl Platform + 'static,
        settings: BTreeMap<String, String>,
        observer: impl Fn(&str, Report<'_>) + 'static,
    ) -> Self {
        let state = KernelState::new(Some(Box::new(platform)), settings, Box::new(observer));
        Self { state: Rc::new(RefCell::new(state)) }
    }

    /// A kernel for a simulator, which watches no descriptors and whose clock stands at `now` until
    /// [`advance`](Self::advance) moves it.
    pub fn simulated(
        now: Time,
        settings: BTreeMap<String, String>,
        observer: impl Fn(&str, Report<'_>) + 'static,
    ) -> Self {
        let state = KernelState::new(None, settings, Box::new(observer));
        state.now.set(now);
        Self { state: Rc::new(RefCell::new(state)) }
    }

    /// The present time on the clock that modules see.
    pub fn now(&self) -> Time {
        self.state.borrow().read_clock()
    }

    /// Whether the user has made this setting, and no module has asked for it so far.
    pub fn is_unread(&self, setting: &str) -> bool {
        self.state.borrow().unread_settings.contains(setting)
    }
}
