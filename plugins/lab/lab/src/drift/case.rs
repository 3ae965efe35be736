//! The parameters that `lab drift` varies.

use madake_world::asa::Method;

/// Which peers act.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// One peer acts, and the others watch.
    Passive,
    /// Each peer acts on its own object.
    Active,
}

/// One combination of the experiment's parameters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DriftCase {
    pub(super) roles: Activity,
    pub(super) peers: u16,
    pub(super) degrees_per_second: u16,
    pub(super) method: Method,
}

impl Activity {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Passive => "passive",
            Self::Active => "active",
        }
    }
}
