//! A deterministic discrete-event simulator of machines on a network, in virtual time. Each machine
//! is a real kernel with the real modules: only the sockets, the clock and the command line's
//! services are simulated. The seed determines every event.

mod clock;
mod disk;
mod invariants;
mod machine;
mod machine_id;
mod network;
mod process;
mod sockets;
mod stub_services;

pub(crate) use clock::SkewedClock;
pub(crate) use disk::SimulatedDisk;
pub(crate) use invariants::{BROADCAST_CHANNEL, InvariantChecker};
pub(crate) use machine::{AVATAR, Machine, MachineSetup, ModuleStack};
pub(crate) use machine_id::MachineId;
pub(crate) use network::{LinkImpairments, SimulatedNetwork};
pub(crate) use process::{BootContext, SimulatedProcess, StandardTransport};
pub(crate) use stub_services::StubServices;

use madake_module::{Result, Time};
use process::FailureLog;
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

struct RunningMachine<M> {
    machine: M,
    /// The machine's entry in [`Simulator::wake_times`], if it has a timer.
    wake_time: Option<Time>,
}

/// The event loop over a network and its machines. `M` is what each machine runs.
pub(crate) struct Simulator<M = Machine> {
    pub(crate) random: fastrand::Rng,
    network: Rc<RefCell<SimulatedNetwork>>,
    machines: BTreeMap<MachineId, RunningMachine<M>>,
    /// When each machine's next timer is due, in true time, earliest first.
    wake_times: BTreeSet<(Time, MachineId)>,
    failures: FailureLog,
}

impl Simulator {
    /// Starts a machine that runs the standard modules.
    pub(crate) fn start(&mut self, setup: &MachineSetup) -> Result<MachineId> {
        self.start_with(setup.link, |boot_context| Machine::boot(boot_context, setup))
    }
}

impl<M: AsMut<SimulatedProcess>> Simulator<M> {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            network: Rc::default(),
            machines: BTreeMap::new(),
            wake_times: BTreeSet::new(),
            failures: FailureLog::default(),
        }
    }

    /// The simulation's true time. Each machine sees only its own skewed clock.
    pub(crate) fn now(&self) -> Time {
        self.network.borrow().now
    }

    pub(crate) fn network(&self) -> RefMut<'_, SimulatedNetwork> {
        self.network.borrow_mut()
    }

    /// Connects a new machine to the network, and starts it with `boot`.
    pub(crate) fn start_with(
        &mut self,
        link: LinkImpairments,
        boot: impl FnOnce(BootContext) -> Result<M>,
    ) -> Result<MachineId> {
        let id = self.network.borrow_mut().connect(link, &mut self.random);
        let network = self.network.clone();
        let failures = self.failures.clone();
        let machine = boot(BootContext { id, random: self.random.fork(), network, failures })?;
        self.machines.insert(id, RunningMachine { machine, wake_time: None });
        self.advance(id);
        Ok(id)
    }

    /// Shuts a machine down gracefully: its modules stop while it is still connected, so they can
    /// say goodbye.
    pub(crate) fn stop(&mut self, id: MachineId) {
        self.advance(id);
        self.machines.remove(&id);
        self.network().disconnect(id);
    }

    /// Kills a machine. It is disconnected first, so it sends nothing more.
    pub(crate) fn crash(&mut self, id: MachineId) {
        self.network().disconnect(id);
        self.machines.remove(&id);
    }

    pub(crate) fn running(&self) -> Vec<MachineId> {
        self.machines.keys().copied().collect()
    }

    /// Runs `work` on a machine, as its user would, and lets the machine react. Fails if the
    /// machine has stopped.
    pub(crate) fn on<T>(&mut self, id: MachineId, work: impl FnOnce(&M) -> Result<T>) -> Result<T> {
        self.advance(id);
        let done = work(&self.machines.get(&id).ok_or("it has stopped")?.machine);
        self.advance(id);
        done
    }

    pub(crate) fn run_for(&mut self, duration: Duration) -> Result<()> {
        self.run_until(self.now() + duration)
    }

    /// Runs every event up to the true time `end`. Fails if a module has failed, or an
    /// [`InvariantChecker`] has found a violation.
    pub(crate) fn run_until(&mut self, end: Time) -> Result<()> {
        loop {
            if let Some(failure) = self.failures.borrow().first() {
                return Err(failure.as_str().into());
            }
            let next = self
                .wake_times
                .first()
                .map(|(time, _)| *time)
                .into_iter()
                .chain(self.network().next_arrival())
                .min();
            let Some(now) = next.filter(|time| *time <= end) else {
                self.network().advance(end);
                return Ok(());
            };
            let mut due = self.network().advance(now);
            due.extend(
                self.wake_times
                    .extract_if(..=(now, MachineId(usize::MAX)), |_| true)
                    .map(|(_, id)| id),
            );
            for id in due {
                self.advance(id);
            }
        }
    }

    /// Runs a machine's due callbacks, and records when it must next be woken.
    fn advance(&mut self, id: MachineId) {
        let now = self.now();
        let Some(RunningMachine { machine, wake_time }) = self.machines.get_mut(&id) else {
            return;
        };
        let next = machine.as_mut().advance(now);
        if let Some(old) = std::mem::replace(wake_time, next) {
            self.wake_times.remove(&(old, id));
        }
        if let Some(time) = next {
            self.wake_times.insert((time, id));
        }
    }
}
