//! User commands.

use crate::pick_hit::PickHit;
use madake_world::tracking::{Calibration, Duty};
use madake_world::{Colour, Pose, directory::ObjectId, environment::Action};
use std::path::{Path, PathBuf};

pub(crate) enum UserCommand {
    Act(ObjectId, Action),
    /// An axis, with radians a second as its length.
    Spin(ObjectId, [f64; 3]),
    AddPin(PickHit, String),
    AddRuler(PickHit, PickHit),
    /// Relative to the object.
    AddCut(ObjectId, Pose),
    AddTint(ObjectId, Colour),
    Remove(ObjectId),
    /// With the metres to a model's unit, if the user has chosen one.
    AddFile(PathBuf, Option<f64>),
    /// Finds out how large a model file would be.
    PreviewModel(PathBuf),
    /// The metres to a model's unit.
    SetUnit(ObjectId, f64),
    Save(String),
    CopyLink,
    /// These two name a tool.
    AssignTool(String, Duty),
    CalibrateTool(String, Calibration),
    CapturePoint,
    CancelCalibration,
    /// The registration of the object with this name.
    ConfirmRegistration(String),
}

pub(crate) fn is_bundle(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("bar"))
}
