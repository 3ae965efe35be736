//! The commands that the display sends to the kernel's thread when the user acts on the session.

use crate::conversation::ConversationCommand;
use crate::displacement::{Displacement, DisplacementAxis};
use crate::pick_hit::PickHit;
use madake_kit::OfferedObject;
use madake_module::abi::{RString, RVec};
use madake_world::controls::ControlValue;
use madake_world::editing::{Direction, OnConflict};
use madake_world::tracking::{Calibration, Duty};
use madake_world::{Colour, Pose, directory::ObjectId, environment::Action, scene::PieceId};
use madake_world::{PeerId, ScanAdjustment, roles::Role, scans::Threshold};
use std::path::{Path, PathBuf};

/// What the user wants the session's link for.
#[derive(Clone, Copy)]
pub(crate) enum LinkUse {
    Clipboard,
    /// To show in the dialog that invites others.
    Invitation,
}

#[derive(Clone, Copy)]
pub(crate) enum FileChoice {
    Files,
    /// The folder of a DICOM scan. A system's dialog takes either files or folders.
    Folder,
}

/// What the user is choosing files for.
#[derive(Clone, Copy)]
#[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page has its own file dialog"))]
pub(crate) enum FilePurpose {
    Start(FileChoice),
    Add(FileChoice),
    Save,
    /// To export this object, or else the session.
    Export(Option<ObjectId>),
    Picture,
}

/// What the user is typing a text for.
#[derive(Clone)]
pub(crate) enum TextPurpose {
    NewPin(PickHit),
    Mark(ObjectId),
    Displacement(Box<Displacement>, DisplacementAxis),
    Chat,
    /// The text of an object's control, by its name.
    Control(ObjectId, RString),
}

impl TextPurpose {
    /// The title, the help and the button of the prompt.
    pub(crate) fn wording(&self) -> [&'static str; 3] {
        let help = "Everyone will see this text.";
        match self {
            Self::NewPin(_) => ["New pin", help, "Pin"],
            Self::Mark(_) => ["Rename the mark", help, "Rename"],
            Self::Chat => ["Write in the chat", help, "Send"],
            Self::Control(..) => ["Change the text", help, "Change"],
            Self::Displacement(_, DisplacementAxis::Shift(_)) => {
                ["Move it", "Millimetres from where it began.", "Move"]
            }
            Self::Displacement(_, DisplacementAxis::Turn(_)) => {
                ["Turn it", "Degrees from how it began.", "Turn"]
            }
        }
    }

    pub(crate) fn command(self, text: &str) -> UserCommand {
        let text = text.trim().to_owned();
        match self {
            Self::NewPin(hit) => UserCommand::AddPin(hit, text),
            Self::Mark(id) => UserCommand::SetMarkText(id, text),
            Self::Control(id, name) => {
                UserCommand::SetControl(id, name, ControlValue::Text(RString::from(text)))
            }
            Self::Chat => UserCommand::Conversation(ConversationCommand::Say(text)),
            Self::Displacement(displacement, component) => {
                UserCommand::SetDisplacement(displacement, component, text)
            }
        }
    }
}

pub(crate) enum UserCommand {
    Act(ObjectId, Action),
    /// The text is the number as it was typed.
    SetDisplacement(Box<Displacement>, DisplacementAxis, String),
    /// Acts on an object, and moves these others with it.
    ActTogether(ObjectId, Vec<ObjectId>, Action),
    /// Sets an object's angular velocity: an axis whose length is the speed in radians a second.
    Spin(ObjectId, [f64; 3]),
    AddPin(PickHit, String),
    AddRuler(PickHit, PickHit),
    /// Adds an angle, whose vertex is the second point.
    AddAngle(Box<[PickHit; 3]>),
    /// Adds a line through these points, which are all on one part.
    AddDrawing(Vec<PickHit>),
    /// Adds a cutting plane to an object, at a pose relative to the object's body.
    AddCut(ObjectId, Pose),
    /// Makes a cutting plane cut one object, or else all, at a pose relative to that or to the world.
    ReanchorCut(ObjectId, Option<ObjectId>, Pose),
    /// Moves one point of a pin, a ruler or an angle.
    MoveMarkPoint(PieceId, PickHit),
    SetMarkText(ObjectId, String),
    Group(Vec<ObjectId>),
    /// Dissolves the group of this object.
    Ungroup(ObjectId),
    /// Asks again for a placeholder's bundles.
    LoadAgain(ObjectId),
    AddTint(ObjectId, Colour),
    Remove(ObjectId),
    /// Undoes or redoes the user's latest step.
    Step(Direction, OnConflict),
    /// Says whether the user has a button down on the interface, so that a slider's drag is one step.
    SetGesture(bool),
    Reset(ObjectId),
    SetLocked(ObjectId, bool),
    /// Adds a model, a bundle or markups, with the model's unit in metres if the user has chosen one.
    AddFile(PathBuf, Option<f64>),
    /// Asks for the objects of the registry at this address.
    ListRegistry(String),
    AddOffered(Box<OfferedObject>),
    SetControl(ObjectId, RString, ControlValue),
    /// Has the user choose a series of the scan at these paths, and adds it.
    AddScan(RVec<RString>),
    AdjustScan(ObjectId, ScanAdjustment),
    AddSurface(ObjectId, Threshold),
    /// Asks how large a model file would be if it were added.
    PreviewModel(PathBuf),
    /// Sets a model's unit, in metres.
    SetUnit(ObjectId, f64),
    Save(String),
    /// Splits a model along its cutting plane.
    Split(ObjectId),
    /// Exports one object, or else the session, in the format that the path ends in.
    Export(Option<ObjectId>, String),
    /// With no role, the link is an editor's if the user can make one.
    ShareLink(LinkUse, Option<Role>),
    SetRole(PeerId, Role),
    Dismiss(PeerId),
    Conversation(ConversationCommand),
    /// Opens the session to the local network, and then shows the invitation again.
    OpenToNetwork,
    /// Puts the session on the relay at this address, and then shows the new link.
    HostOnRelay(String),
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

pub(crate) fn is_markups(path: &Path) -> bool {
    madake_kit::has_extension(&path.to_string_lossy(), &[".mrk.json"])
}

pub(crate) fn is_scan(path: &Path) -> bool {
    !is_bundle(path) && !is_markups(path) && madake_kit::is_scan(&path.to_string_lossy())
}

pub(crate) fn as_text(path: &Path) -> madake_module::Result<&str> {
    Ok(path.to_str().ok_or("the file's path is not plain text; rename it")?)
}
