//! Everyone stops, and any subset of those who have ever taken part resumes from their disks.

use crate::simulator::{MachineId, SimulatedDisk, Simulator};
use madake_module::Result;
use madake_world::directory::ObjectId;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// What a machine has done or seen this long before it crashes must be on its disk.
const DURABILITY: Duration = Duration::from_secs(1);

/// What is left of a machine that has stopped.
pub(super) struct StoppedMachine {
    pub(super) disk: SimulatedDisk,
    /// The machine's id, if its users stopped in time for all their work to be on the disk.
    pub(super) durable_as: Option<MachineId>,
    /// The objects that it had seen removed by then, none of which may come back.
    pub(super) removed: BTreeSet<ObjectId>,
}

#[derive(Default)]
pub(super) struct MachineDisks {
    pub(super) running: BTreeMap<MachineId, SimulatedDisk>,
    stopped: Vec<StoppedMachine>,
}

impl MachineDisks {
    /// Stops a machine at once, by a crash or gracefully.
    pub(super) fn stop(&mut self, simulator: &mut Simulator, id: MachineId, is_crash: bool) {
        let Some(mut disk) = self.running.remove(&id) else { return };
        if is_crash {
            disk = disk.image();
            simulator.crash(id);
        } else {
            simulator.stop(id);
        }
        self.stopped.push(StoppedMachine { disk, durable_as: None, removed: BTreeSet::new() });
    }

    /// Stops every machine, a second after its user's last action. Returns a random subset of all the
    /// stopped machines, in a random order. The others stay stopped, perhaps until the next shutdown.
    pub(super) fn shut_down(&mut self, simulator: &mut Simulator) -> Result<Vec<StoppedMachine>> {
        let mut machines = Vec::new();
        for id in simulator.running() {
            machines.push((
                id,
                simulator.on(id, |machine| Ok(machine.checker.borrow().removed.clone()))?,
            ));
        }
        simulator.run_for(DURABILITY)?;
        simulator.random.shuffle(&mut machines);
        for (id, removed) in machines {
            let is_crash = simulator.random.bool();
            self.stop(simulator, id, is_crash);
            if let Some(stopped) = self.stopped.last_mut() {
                stopped.durable_as = Some(id);
                stopped.removed = removed;
            }
        }
        simulator.random.shuffle(&mut self.stopped);
        let staying_away = simulator.random.usize(..self.stopped.len().max(1));
        Ok(self.stopped.split_off(staying_away))
    }
}
