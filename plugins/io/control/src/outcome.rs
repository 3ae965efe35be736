//! How a command ends: with a reply, or by waiting for another module's answer.

use crate::inviting::PendingLink;
use madake_kit::{GeometryArrays, OfferedObject};
use madake_module::Ticket;
use madake_module::abi::{ROption, RVec};
use madake_results::{Export, MarkupsImport};
use madake_world::viewer::{Aim, Outlook};
use madake_world::{Pose, bundles::Loaded, directory::ObjectId, editing::Split};
use serde_json::{Value, json};

pub(crate) enum CommandOutcome {
    /// The command has succeeded. If the value is a JSON object, its fields are added to the reply.
    Done(Value),
    /// The command is asynchronous, and must be resumed.
    Waiting(PendingCommand),
}

/// What an asynchronous command is waiting for.
pub(crate) enum PendingCommand {
    /// The id of an object that is being added or upgraded.
    Addition(Ticket<ObjectId>),
    /// The id of a new geometry object, which then gets these arrays.
    Geometry(Ticket<ObjectId>, GeometryArrays),
    /// The id of a new tint for this object.
    Tint(Ticket<ObjectId>, ObjectId),
    /// A geometry object's acceptance of arrays.
    Arrays(Ticket<RVec<u8>>, ObjectId),
    /// An object's answer to a message.
    Answer(Ticket<RVec<u8>>),
    Registry(Ticket<RVec<OfferedObject>>),
    /// The viewer module, which is loading in order to run this command.
    Viewer(Ticket<Loaded>, ViewerCommand),
    /// The viewer's report of its camera.
    Outlook(Ticket<Outlook>),
    /// The link to this participant.
    Link(PendingLink),
    /// The success of a request that returns nothing.
    Completion(Ticket<()>),
    /// The model files that `measurements` needs.
    Measurements,
    /// The pieces of a model that is being split.
    Split(Ticket<Split>),
    Export(Export),
    Import(MarkupsImport),
    /// A scan's value at a point.
    Sample(Ticket<ROption<f64>>),
    /// The search for sound devices.
    Devices(Ticket<()>),
}

/// A command for the viewer. A headless session loads the viewer only when it gets one of these.
#[derive(Clone)]
pub(crate) enum ViewerCommand {
    Screenshot(String),
    /// Where to look, and whether in orthographic projection.
    Look(Option<Aim>, Option<bool>),
    SetHidden(ObjectId, bool),
    Present(bool),
    Head(Option<Pose>),
}

pub(crate) const DONE: CommandOutcome = CommandOutcome::Done(Value::Null);

/// A reply that gives an object's id.
pub(crate) fn identify(id: ObjectId) -> CommandOutcome {
    CommandOutcome::Done(json!({ "id": id.to_string() }))
}
