//! The service `tracker/1`: the poses of physical tools, as a tracking device measures them.

use crate::Pose;
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, Time, interface};
use std::fmt;

/// One measurement of a tool's pose.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Fix {
    /// The tool's pose in metres, in a frame that is fixed to the tracker. Where the tracker can
    /// tell, Y is up, Z points at the user, and the origin is the centre of the tracker's working
    /// volume.
    pub pose: Pose,
    /// The RMS error of the fit to the tool's markers, in metres, if the device reports it.
    pub error: ROption<f64>,
}

/// A tool's tracking status, with its pose if that was measured.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub enum Sighting {
    /// The tool is visible, and measured within the device's specified accuracy.
    Valid(Fix),
    /// The tool is visible, but outside the volume in which the device's accuracy is specified.
    OutOfVolume(Fix),
    /// The tool is occluded, or the device cannot be reached.
    Missing,
    /// The device is not tracking the tool.
    Disabled,
}

impl Sighting {
    /// Returns the measured pose, even if the tool was outside the specified volume.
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

/// The status of one tool in one frame of the tracker.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Reading {
    /// The tool's name. Calibrations are stored under this name, so it should be the same in every
    /// run.
    pub tool: RString,
    /// When the reading reached this process, on the kernel's clock.
    pub time: Time,
    /// The tool's status and pose.
    pub sighting: Sighting,
}

interface! {
    /// A source of tool poses, such as the driver of a tracking device. Any number of modules may
    /// offer this service.
    pub struct Tracker = "tracker/1";
    pub trait TrackerProvider {
        /// Returns the callback that runs when there are new readings.
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the readings of the current run of `node`, oldest first. A tool's last reading
        /// holds until its next, so a tracker that loses its device must report its tools as
        /// missing.
        fn readings(&mut self) -> Result<RVec<Reading>>;
    }
}
