//! Adds the scans that the user has chosen in the window, after asking them which series.

use crate::messages::{DisplayMessage, DisplaySender};
use crate::session_summary::service;
use madake_module::abi::{RNone, RString, RVec};
use madake_module::{Host, NodeId, Result, Ticket};
use madake_world::scans::{ScanSource, Scans, Series};
use madake_world::{directory::ObjectId, models::Models};

enum ImportStep {
    Listing(Ticket<RVec<Series>>),
    /// With whether the scan has series at all.
    Choosing(Ticket<u32>, bool),
    Adding(Ticket<ObjectId>),
}

pub(crate) struct ScanImport {
    paths: RVec<RString>,
    step: ImportStep,
}

impl ScanImport {
    /// `node` is woken when [`poll`](Self::poll) can go on.
    pub(crate) fn begin<M: 'static>(
        host: &Host<M>,
        node: NodeId,
        paths: RVec<RString>,
    ) -> Result<Self> {
        let (reply, ticket) = host.ticket(node);
        host.service::<Models>()?.list_series(paths.clone(), reply)?;
        Ok(Self { paths, step: ImportStep::Listing(ticket) })
    }

    /// Returns whether the scan has been added, or the user has cancelled.
    pub(crate) fn poll<M: 'static>(
        &mut self,
        host: &Host<M>,
        node: NodeId,
        to_display: &DisplaySender,
    ) -> Result<bool> {
        self.step = match &self.step {
            ImportStep::Listing(ticket) => {
                let Some(series) = ticket.redeem().transpose()? else { return Ok(false) };
                let has_series = !series.is_empty();
                let (reply, ticket) = host.ticket(node);
                to_display.send(DisplayMessage::ChooseSeries(series, reply));
                ImportStep::Choosing(ticket, has_series)
            }
            ImportStep::Choosing(ticket, has_series) => {
                let Some(choice) = ticket.redeem() else { return Ok(false) };
                let Ok(number) = choice else { return Ok(true) };
                let source = ScanSource {
                    paths: self.paths.clone(),
                    series: has_series.then_some(number).into(),
                };
                let (reply, ticket) = host.ticket(node);
                service::<Scans>(host)?.add(source, RNone, reply)?;
                host.info("Reading the scan…");
                ImportStep::Adding(ticket)
            }
            ImportStep::Adding(ticket) => return Ok(ticket.redeem().transpose()?.is_some()),
        };
        Ok(false)
    }
}
