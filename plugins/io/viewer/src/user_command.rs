//! The commands that the display sends to the kernel's thread when the user acts on the session.

use crate::pick_hit::PickHit;
use madake_world::editing::{Direction, OnConflict};
use madake_world::tracking::{Calibration, Duty};
use madake_world::{Colour, Pose, directory::ObjectId, environment::Action};
use std::path::{Path, PathBuf};

/// What the user wants the session's link for.
#[derive(Clone, Copy)]
pub(crate) enum LinkUse {
    Clipboard,
    QrCode,
}

pub(crate) enum UserCommand {
    Act(ObjectId, Action),
    /// Sets an object's angular velocity: an axis whose length is the speed in radians a second.
    Spin(ObjectId, [f64; 3]),
    AddPin(PickHit, String),
    AddRuler(PickHit, PickHit),
    /// Adds an angle, whose vertex is the second point.
    AddAngle(Box<[PickHit; 3]>),
    /// Adds a cutting plane to an object, at a pose relative to the object's body.
    AddCut(ObjectId, Pose),
    AddTint(ObjectId, Colour),
    Remove(ObjectId),
    /// Undoes or redoes the user's latest step.
    Step(Direction, OnConflict),
    /// Says whether the user has a button down on the interface, so that a slider's drag is one step.
    SetGesture(bool),
    Reset(ObjectId),
    SetLocked(ObjectId, bool),
    /// Adds a model or a bundle, with the model's unit in metres if the user has chosen one.
    AddFile(PathBuf, Option<f64>),
    /// Asks how large a model file would be if it were added.
    PreviewModel(PathBuf),
    /// Sets a model's unit, in metres.
    SetUnit(ObjectId, f64),
    Save(String),
    /// Splits a model along its cutting plane.
    Split(ObjectId),
    /// Exports one object, or else the session, in the format that the path ends in.
    Export(Option<ObjectId>, String),
    ShareLink(LinkUse),
    /// Gives a duty to the tracked tool with this name.
    AssignTool(String, Duty),
    /// Starts a calibration with the tracked tool with this name.
    CalibrateTool(String, Calibration),
    CapturePoint,
    CancelCalibration,
    /// Confirms the stored registration of the object with this name.
    ConfirmRegistration(String),
}

pub(crate) fn is_bundle(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bar"))
}
