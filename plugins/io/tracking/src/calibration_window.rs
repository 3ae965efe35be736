//! The viewer's window, in which `madake tracking display` shows its crosses.

use madake_kit::{SeeThroughDisplay, remedies};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::bundles::{Bundles, Lease, Loaded};

enum OpeningStep {
    LoadingViewer(Ticket<Loaded>),
    OpeningWindow(Ticket<bool>),
    Open,
}

pub(crate) struct CalibrationWindow {
    step: OpeningStep,
    /// Keeps the viewer loaded.
    lease: Option<Lease>,
    node: NodeId,
}

impl CalibrationWindow {
    /// Starts to open the window. `node` is woken when [`Self::poll`] can go on.
    pub(crate) fn open<M: 'static>(host: &Host<M>, node: NodeId) -> Result<Self> {
        let (reply, ticket) = host.ticket(node);
        host.service::<Bundles>()?.import("madake/viewer".into(), reply)?;
        Ok(Self { step: OpeningStep::LoadingViewer(ticket), lease: None, node })
    }

    /// Returns the window's service, once the window is open.
    pub(crate) fn poll<M: 'static>(&mut self, host: &Host<M>) -> Result<Option<SeeThroughDisplay>> {
        let display = || host.find::<SeeThroughDisplay>().ok_or("the viewer has stopped");
        if let OpeningStep::LoadingViewer(ticket) = &self.step
            && let Some(loaded) = ticket.redeem()
        {
            self.lease = Some(loaded?.lease);
            let (reply, ticket) = host.ticket(self.node);
            display()?.layout()?;
            display()?.open_window(reply)?;
            self.step = OpeningStep::OpeningWindow(ticket);
        }
        if let OpeningStep::OpeningWindow(ticket) = &self.step
            && let Some(has_window) = ticket.redeem()
        {
            if !has_window? {
                return Err(format!(
                    "the crosses need a window, and none can be opened; {}",
                    remedies::GRAPHICS
                )
                .into());
            }
            host.info(
                "Move the window to the see-through display, and press F11 so that it fills that.",
            );
            self.step = OpeningStep::Open;
        }
        Ok(matches!(self.step, OpeningStep::Open).then(display).transpose()?)
    }
}
