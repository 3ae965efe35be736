//! What tracked tools do in the session.

use crate::tracker::Sighting;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{NodeId, Reply, interface};

/// What a tool is used for.
#[repr(u8)]
#[derive(Clone, Debug, Default, PartialEq, Eq, StableAbi)]
pub enum Duty {
    /// Nothing.
    #[default]
    Idle,
    /// The other tools are measured relative to it.
    Reference,
    /// Everyone sees a stylus at its tip.
    Pointer,
    /// It is on the user's head, and moves the viewer's eyes.
    Head,
    /// It holds and moves the object with this name.
    Object(RString),
}

/// A tool that a tracker has reported, or that the user has named.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Tool {
    /// Its name.
    pub name: RString,
    /// The latest.
    pub sighting: Sighting,
    /// What it is used for.
    pub duty: Duty,
    /// From its pivot calibration, in metres in its own frame.
    pub tip: ROption<[f64; 3]>,
}

/// What is to be measured with a tool.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Calibration {
    /// Where its tip is, while the user swivels it about that.
    Pivot,
    /// Where the real counterpart of the object with this name is, as the user touches its pins.
    Registration(RString),
}

/// How a calibration that is under way stands.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Guidance {
    /// What the user is to do now.
    pub text: RString,
    /// Whether it goes on only after [`capture`](TrackingProvider::capture).
    pub awaits_capture: bool,
}

interface! {
    /// Binds the trackers' tools to the session, and calibrates them.
    pub struct Tracking = "tracking/2";
    pub trait TrackingProvider {
        /// Runs when the tools or the guidance may have changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Every tool, in the order of their names.
        fn tools(&mut self) -> Result<RVec<Tool>>;
        /// Gives a tool a duty, which any other tool that had it loses.
        fn assign(&mut self, tool: RStr<'_>, duty: Duty) -> Result<()>;
        /// Begins a calibration in place of any other. The reply is its RMS residual in metres, once
        /// it has been saved.
        fn calibrate(&mut self, tool: RStr<'_>, calibration: Calibration, done: Reply<f64>) -> Result<()>;
        /// None unless a calibration is under way.
        fn guidance(&mut self) -> Result<ROption<Guidance>>;
        /// Says that the tool is as the guidance asks.
        fn capture(&mut self) -> Result<()>;
        /// Gives up any calibration.
        fn cancel(&mut self) -> Result<()>;
        /// The names of the session's objects that have a registration which does not say what model
        /// it was made on. Such a one is not applied until the user confirms it.
        fn unconfirmed(&mut self) -> Result<RVec<RString>>;
        /// Says that the registration of the object with this name was made on its present model.
        fn confirm(&mut self, object: RStr<'_>, done: Reply<()>) -> Result<()>;
    }
}
