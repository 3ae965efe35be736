//! Commands that wait for another module's answer.

use super::CommandRunner;
use crate::controls;
use crate::outcome::{CommandOutcome, DONE, PendingCommand, identify};
use madake_module::{Reply, Result, Ticket};
use madake_world::{editing::Split, viewer::Outlook};
use serde_json::json;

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
