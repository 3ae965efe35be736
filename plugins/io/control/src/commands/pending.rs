//! Commands that wait for another module's answer.

use super::{CommandOutcome, CommandRunner, DONE, identify, viewing::ViewerCommand};
use crate::{controls, inviting::PendingLink};
use madake_kit::{GeometryArrays, OfferedObject};
use madake_module::abi::{ROption, RVec};
use madake_module::{Reply, Result, Ticket};
use madake_results::{Export, MarkupsImport};
use madake_world::{bundles::Loaded, directory::ObjectId, editing::Split, viewer::Outlook};
use serde_json::json;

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

impl<M: 'static> CommandRunner<M> {
    /// Continues an asynchronous command, which stays pending if its answer has not come.
    pub(crate) fn resume(&mut self, mut wait: PendingCommand) -> Result<CommandOutcome> {
        let outcome = match &mut wait {
            PendingCommand::Addition(ticket) => ticket.redeem().map(|id| id.map(identify)),
            PendingCommand::Geometry(ticket, arrays) => ticket.redeem().map(|id| self.send_arrays(id?, arrays)),
            PendingCommand::Arrays(ticket, id) => ticket.redeem().map(|answer| answer.map(|_| identify(*id))),
            PendingCommand::Tint(ticket, id) => ticket.redeem().map(|tint| tint.map(|_| identify(*id))),
            PendingCommand::Answer(ticket) => ticket.redeem().map(|answer| Ok(CommandOutcome::Done(controls::answer(&answer?)))),
            PendingCommand::Registry(ticket) => ticket.redeem().map(|objects| Ok(CommandOutcome::Done(json!({ "modules": objects? })))),
            PendingCommand::Viewer(ticket, viewing) => ticket.redeem().map(|loaded| {
                self.viewer = Some(loaded?.lease);
                self.view(viewing.clone())
            }),
            PendingCommand::Outlook(ticket) => ticket.redeem().map(|outlook| {
                let Outlook { eye, target, frames, triangles } = outlook?;
                let report = json!({ "eye": eye, "target": target, "frames": frames, "triangles": triangles });
                Ok(CommandOutcome::Done(report))
            }),
            PendingCommand::Link(link) => link.poll(&self.host, self.node)?.map(|fields| Ok(CommandOutcome::Done(fields))),
            PendingCommand::Import(import) => {
                import.poll(&self.host)?.map(|count| Ok(CommandOutcome::Done(json!({ "added": count }))))
            }
            PendingCommand::Split(ticket) => ticket.redeem().map(|split| {
                let Split { names, is_closed } = split?;
                Ok(CommandOutcome::Done(json!({ "pieces": names, "closed": is_closed })))
            }),
            PendingCommand::Export(export) => export.poll(&self.host, &self.environment)?.then_some(Ok(DONE)),
            PendingCommand::Sample(ticket) => ticket.redeem().map(|value| Ok(CommandOutcome::Done(json!({ "value": value? })))),
            PendingCommand::Devices(ticket) => ticket.redeem().map(|found| {
                found?;
                Ok(CommandOutcome::Done(json!({ "devices": self.voice.status()?.devices })))
            }),
            PendingCommand::Measurements => Some(self.measure()),
            PendingCommand::Completion(ticket) => ticket.redeem().map(|result| result.map(|()| DONE)),
        };
        outcome.unwrap_or(Ok(CommandOutcome::Waiting(wait)))
    }

    /// Starts an asynchronous request. `wait` wraps its ticket as a pending command.
    pub(super) fn wait<T: Send + 'static>(
        &self,
        wait: impl FnOnce(Ticket<T>) -> PendingCommand,
        request: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<CommandOutcome> {
        let (reply, ticket) = self.host.ticket(self.node);
        request(reply)?;
        Ok(CommandOutcome::Waiting(wait(ticket)))
    }
}
