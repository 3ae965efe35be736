//! Real tools, as a tracking device sees them.

use crate::Pose;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, Time, interface};
use std::fmt;

/// Where a tool was measured to be.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Fix {
    /// In a frame that is fixed to the tracker. Where the tracker can tell, Y is up, Z points at the
    /// user, and the origin is the middle of its working volume.
    pub pose: Pose,
    /// Its quality, if the device gives one: the RMS error of the markers' fit, in metres.
    pub error: ROption<f64>,
}

/// What a tracker makes of a tool.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub enum Sighting {
    /// It is seen, as accurately as the device promises.
    Valid(Fix),
    /// It is seen, where the device promises no accuracy.
    OutOfVolume(Fix),
    /// It is hidden, or the device is out of reach.
    Missing,
    /// The device does not look for it.
    Disabled,
}

impl Sighting {
    /// Any pose that was measured, however well.
    pub fn fix(self) -> Option<Fix> {
        match self {
            Self::Valid(fix) | Self::OutOfVolume(fix) => Some(fix),
            Self::Missing | Self::Disabled => None,
        }
    }
}

impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Valid(_) => "valid",
            Self::OutOfVolume(_) => "out-of-volume",
            Self::Missing => "missing",
            Self::Disabled => "disabled",
        })
    }
}

/// One tool in one frame.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Reading {
    /// The tool's name. Calibrations go by it, so it should be the same in every run.
    pub tool: RString,
    /// When it reached this process.
    pub time: Time,
    /// What was seen.
    pub sighting: Sighting,
}

interface! {
    /// A source of tools' poses. Any number of modules may offer it.
    pub struct Tracker = "tracker/1";
    pub trait TrackerProvider {
        /// Runs when there are readings.
        fn node(&mut self) -> Result<NodeId>;
        /// What this run of `node` has brought, oldest first. A tool's last reading holds until its
        /// next, so a tracker that loses its device must report the tools as missing.
        fn readings(&mut self) -> Result<RVec<Reading>>;
    }
}
