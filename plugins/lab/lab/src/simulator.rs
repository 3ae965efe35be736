//! Machines on a network, in virtual time. Each machine is a real kernel with the real modules:
//! only the sockets, the clock and the program's own services are simulated. All that happens
//! follows from the seed.

mod clock;
mod computer;
mod machine;
mod network;
mod program;
mod sockets;
mod witness;

pub(crate) use clock::SkewedClock;
pub(crate) use computer::{Berth, Carrier, Computer};
pub(crate) use machine::{AVATAR, Machine, Setup, Stack};
pub(crate) use network::Network;
pub(crate) use program::Program;
pub(crate) use witness::{BROADCAST, Witness};

use madake_kit::Impairment;
use madake_module::{Result, Time};
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

/// Machines are numbered in the order in which they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MachineId(pub(crate) usize);

impl MachineId {
    pub(crate) const HOST: Self = Self(0);

    fn ip(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 1).to_bits() + self.0 as u32)
    }

    /// What its link says in `via`. A machine's first socket is its transport's.
    pub(crate) fn contact(self) -> String {
        format!("{}:1", self.ip())
    }
}

impl std::fmt::Display for MachineId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "peer {}", self.0)
    }
}

/// What has gone wrong on any machine.
type Faults = Rc<RefCell<Vec<String>>>;

pub(crate) struct Simulator<M = Machine> {
    pub(crate) random: fastrand::Rng,
    network: Rc<RefCell<Network>>,
    /// Each with its entry in `alarms`.
    machines: BTreeMap<MachineId, (M, Option<Time>)>,
    alarms: BTreeSet<(Time, MachineId)>,
    faults: Faults,
}

impl Simulator {
    pub(crate) fn start(&mut self, setup: &Setup) -> Result<MachineId> {
        self.start_with(setup.line, |berth| Machine::boot(berth, setup))
    }
}

impl<M: AsMut<Computer>> Simulator<M> {
    pub(crate) fn new(seed: u64) -> Self {
        let (network, machines, alarms, faults) = Default::default();
        Self { random: fastrand::Rng::with_seed(seed), network, machines, alarms, faults }
    }

    /// The true time, which no machine knows.
    pub(crate) fn now(&self) -> Time {
        self.network.borrow().now
    }

    pub(crate) fn network(&self) -> RefMut<'_, Network> {
        self.network.borrow_mut()
    }

    /// Starts a machine with these lines, up and down.
    pub(crate) fn start_with(
        &mut self,
        line: [Impairment; 2],
        boot: impl FnOnce(Berth) -> Result<M>,
    ) -> Result<MachineId> {
        let id = self.network.borrow_mut().connect(line, &mut self.random);
        let (network, faults) = (self.network.clone(), self.faults.clone());
        let machine = boot(Berth { id, random: self.random.fork(), network, faults })?;
        self.machines.insert(id, (machine, None));
        self.advance(id);
        Ok(id)
    }

    /// Ends a machine's process in good order.
    pub(crate) fn stop(&mut self, id: MachineId) {
        self.advance(id);
        self.machines.remove(&id);
        self.network().disconnect(id);
    }

    pub(crate) fn crash(&mut self, id: MachineId) {
        self.network().disconnect(id);
        self.machines.remove(&id);
    }

    pub(crate) fn running(&self) -> Vec<MachineId> {
        self.machines.keys().copied().collect()
    }

    /// Does what a user would, if the machine is still running.
    pub(crate) fn on<T>(&mut self, id: MachineId, work: impl FnOnce(&M) -> Result<T>) -> Result<T> {
        self.advance(id);
        let done = work(&self.machines.get(&id).ok_or("it has stopped")?.0);
        self.advance(id);
        done
    }

    pub(crate) fn run_for(&mut self, duration: Duration) -> Result<()> {
        self.run_until(self.now() + duration)
    }

    /// Fails if a module has, or if a [`Witness`] has seen a promise broken.
    pub(crate) fn run_until(&mut self, end: Time) -> Result<()> {
        loop {
            if let Some(fault) = self.faults.borrow().first() {
                return Err(fault.as_str().into());
            }
            let next = self
                .alarms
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
                self.alarms.extract_if(..=(now, MachineId(usize::MAX)), |_| true).map(|(_, id)| id),
            );
            due.into_iter().for_each(|id| self.advance(id));
        }
    }

    fn advance(&mut self, id: MachineId) {
        let now = self.now();
        let Some((machine, alarm)) = self.machines.get_mut(&id) else { return };
        let next = machine.as_mut().advance(now);
        if let Some(old) = std::mem::replace(alarm, next) {
            self.alarms.remove(&(old, id));
        }
        self.alarms.extend(next.map(|time| (time, id)));
    }
}
