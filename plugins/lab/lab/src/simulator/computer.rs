//! A kernel on the simulated network, with a transport and nothing above it.

use super::{Faults, MachineId, Network, clock::SkewedClock, sockets::Sockets};
use madake_kernel::{Kernel, Report};
use madake_module::{Result, Time};
use std::{cell::RefCell, rc::Rc};

/// The standard transports.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Carrier {
    Auto,
    Multicast,
    Mesh,
    Cbt,
}

impl Carrier {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Multicast => "multicast",
            Self::Mesh => "mesh",
            Self::Cbt => "cbt",
        }
    }

    /// On a kernel that has sockets.
    pub(crate) fn start(self, kernel: &mut Kernel) -> Result<()> {
        let entry = match self {
            Self::Auto => &madake_auto::ENTRY,
            Self::Multicast => &madake_multicast::ENTRY,
            Self::Mesh => &madake_mesh::ENTRY,
            Self::Cbt => &madake_cbt::ENTRY,
        };
        kernel.adopt_linked(self.name(), entry).map(drop)
    }
}

/// What the simulator gives a machine that starts.
pub(crate) struct Berth {
    pub(crate) id: MachineId,
    pub(crate) random: fastrand::Rng,
    pub(super) network: Rc<RefCell<Network>>,
    pub(super) faults: Faults,
}

pub(crate) struct Computer {
    pub(crate) clock: SkewedClock,
    pub(crate) kernel: Kernel,
}

impl Computer {
    pub(crate) fn boot(
        Berth { id, network, faults, .. }: &Berth,
        clock: SkewedClock,
        carrier: Carrier,
        settings: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<Self> {
        let (id, faults) = (*id, faults.clone());
        let settings = settings.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let now = clock.read(network.borrow().now);
        let mut kernel = Kernel::simulated(now, settings, move |module, report| {
            if let Report::Failed(why) = report {
                faults.borrow_mut().push(format!("{id}, {module}: {why}"));
            }
        });
        kernel.adopt("udp", |host| Sockets::start(host, network.clone(), id))?;
        carrier.start(&mut kernel)?;
        Ok(Self { clock, kernel })
    }

    /// Runs what is due at this true time, and returns the true time at which to call again.
    pub(super) fn advance(&mut self, now: Time) -> Option<Time> {
        let reading = self.kernel.advance(self.clock.read(now))?;
        Some(self.clock.time_of(reading).max(now))
    }
}
