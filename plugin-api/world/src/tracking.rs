//! The service `tracking/2`: assigning tracked tools to roles in the session, pivot calibration and
//! registration.

use crate::tracker::Sighting;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{NodeId, Reply, interface};

/// The role that a tracked tool has in the session.
#[repr(u8)]
#[derive(Clone, Debug, Default, PartialEq, Eq, StableAbi)]
pub enum Duty {
    /// The tool is not used.
    #[default]
    Idle,
    /// The tool is the reference frame: the other tools are measured relative to it.
    Reference,
    /// The tool is a pointer: everyone sees a stylus at its tip.
    Pointer,
    /// The tool is on the user's head, and moves the viewer's eye position.
    Head,
    /// The tool holds and moves the object with this name.
    Object(RString),
}

/// A tool that a tracker has reported, or that the user has named.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Tool {
    /// The tool's name.
    pub name: RString,
    /// The tool's latest status and pose.
    pub sighting: Sighting,
    /// The tool's role in the session.
    pub duty: Duty,
    /// The position of the tool's tip, from its pivot calibration, in metres in the tool's own
    /// frame.
    pub tip: ROption<[f64; 3]>,
}

/// A calibration procedure that uses a tracked tool.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Calibration {
    /// Pivot calibration: finds the tool's tip while the user swivels the tool about that tip.
    Pivot,
    /// Point registration: finds the physical counterpart of the named object, as the user touches
    /// the points that the object's pins mark.
    Registration(RString),
}

/// The current step of a calibration in progress.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Guidance {
    /// The instruction to show to the user.
    pub text: RString,
    /// Whether the calibration waits for a call to [`capture`](TrackingProvider::capture).
    pub awaits_capture: bool,
}

interface! {
    /// Binds the trackers' tools to the session, and calibrates them.
    pub struct Tracking = "tracking/2";
    pub trait TrackingProvider {
        /// Returns the callback that runs when the tools or the guidance may have changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Lists every tool, in the order of their names.
        fn tools(&mut self) -> Result<RVec<Tool>>;
        /// Assigns a duty to a tool, and takes that duty from any other tool that had it.
        fn assign(&mut self, tool: RStr<'_>, duty: Duty) -> Result<()>;
        /// Starts a calibration, replacing any calibration in progress. The reply is the RMS
        /// residual in metres, and comes once the result has been saved.
        fn calibrate(&mut self, tool: RStr<'_>, calibration: Calibration, done: Reply<f64>) -> Result<()>;
        /// Returns the current step of the calibration, or none if no calibration is in progress.
        fn guidance(&mut self) -> Result<ROption<Guidance>>;
        /// Tells the calibration that the tool is now placed as the guidance asks.
        fn capture(&mut self) -> Result<()>;
        /// Cancels any calibration in progress.
        fn cancel(&mut self) -> Result<()>;
        /// Lists the session's objects whose stored registration does not record which model it was
        /// made on. Such a registration is not applied until the user confirms it.
        fn unconfirmed(&mut self) -> Result<RVec<RString>>;
        /// Confirms that the named object's registration was made on the object's current model.
        fn confirm(&mut self, object: RStr<'_>, done: Reply<()>) -> Result<()>;
    }
}
