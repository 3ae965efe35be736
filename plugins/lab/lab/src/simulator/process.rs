//! The base of every simulated machine: a kernel with a skewed clock, simulated sockets and a
//! transport.

use super::{MachineId, SimulatedNetwork, clock::SkewedClock, sockets::SimulatedSockets};
use madake_kernel::{Kernel, Report};
use madake_module::{Result, Time};
use std::{cell::RefCell, rc::Rc};

/// The standard transports that the lab can run.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum StandardTransport {
    Auto,
    Multicast,
    Mesh,
    Cbt,
}

impl StandardTransport {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Multicast => "multicast",
            Self::Mesh => "mesh",
            Self::Cbt => "cbt",
        }
    }

    /// Starts this transport's module on a kernel that already offers `udp`.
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

/// The failures of modules on any machine, which the simulator and its machines share.
pub(super) type FailureLog = Rc<RefCell<Vec<String>>>;

/// What the simulator gives a machine to boot with.
pub(crate) struct BootContext {
    pub(crate) id: MachineId,
    pub(crate) random: fastrand::Rng,
    pub(super) network: Rc<RefCell<SimulatedNetwork>>,
    pub(super) failures: FailureLog,
}

/// A kernel that runs in virtual time, by its own skewed clock.
pub(crate) struct SimulatedProcess {
    id: MachineId,
    pub(crate) clock: SkewedClock,
    pub(crate) kernel: Kernel,
}

impl SimulatedProcess {
    pub(crate) fn boot(
        BootContext { id, network, failures, .. }: &BootContext,
        clock: SkewedClock,
        transport: StandardTransport,
        settings: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<Self> {
        let id = *id;
        let failures = failures.clone();
        let settings = settings.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let now = clock.read(network.borrow().now);
        let mut kernel = Kernel::simulated(now, settings, move |module, report| {
            if let Report::Failed(why) = report {
                failures.borrow_mut().push(format!("{id}, {module}: {why}"));
            }
        });
        kernel.adopt("udp", |host| SimulatedSockets::start(host, network.clone(), id))?;
        transport.start(&mut kernel)?;
        Ok(Self { id, clock, kernel })
    }

    /// Runs the callbacks that are due at the true time `now`, and returns the true time of the
    /// next timer.
    pub(super) fn advance(&mut self, now: Time) -> Option<Time> {
        tracing::trace!(machine = %self.id, seconds = now.seconds_since(Time::default()), "runs");
        let reading = self.kernel.advance(self.clock.read(now))?;
        Some(self.clock.time_of(reading).max(now))
    }
}
