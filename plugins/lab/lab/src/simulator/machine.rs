//! One participant's process.

use super::{
    Faults, MachineId, Network, Witness, clock::SkewedClock, program::Program, sockets::Sockets,
};
use madake_kernel::{Kernel, Report};
use madake_module::{Host, Result, Time};
use madake_world::{Impairment, channels::Channels, environment::Environment};
use std::cell::RefCell;
use std::rc::Rc;

/// How many of the standard modules a machine runs.
#[derive(Clone, Copy)]
pub(crate) enum Stack {
    UpToChannels,
    /// With this many objects listed in the session's bundle.
    Whole {
        cubes: u32,
    },
}

pub(crate) struct Setup {
    pub(crate) stack: Stack,
    /// Up and down.
    pub(crate) line: [Impairment; 2],
    /// Of its clock, in parts per million, if that is not left to chance.
    pub(crate) skew: Option<i32>,
    pub(crate) settings: Vec<(&'static str, String)>,
}

impl Setup {
    pub(crate) fn new(stack: Stack, line: [Impairment; 2]) -> Self {
        Self { stack, line, skew: None, settings: Vec::new() }
    }
}

pub(crate) struct Machine {
    pub(crate) channels: Channels,
    pub(crate) witness: Rc<RefCell<Witness>>,
    pub(crate) host: Rc<Host<()>>,
    environment: Option<Environment>,
    pub(crate) clock: SkewedClock,
    kernel: Kernel,
}

impl Machine {
    pub(super) fn boot(
        id: MachineId,
        setup: &Setup,
        network: &Rc<RefCell<Network>>,
        faults: &Faults,
        mut random: fastrand::Rng,
    ) -> Result<Self> {
        let (clock, faults) = (SkewedClock::draw(&mut random, setup.skew), faults.clone());
        let settings = setup.settings.iter().cloned().chain([("channels.name", id.to_string())]);
        let settings = settings.map(|(key, value)| (key.into(), value)).collect();
        let mut kernel = Kernel::simulated(
            clock.read(network.borrow().now),
            settings,
            move |module, report| {
                if let Report::Failed(why) = report {
                    faults.borrow_mut().push(format!("{id}, {module}: {why}"));
                }
            },
        )?;
        let cubes = match setup.stack {
            Stack::UpToChannels => None,
            Stack::Whole { cubes } => Some(cubes),
        };
        let rigid = kernel.adopt_linked("rigid", &madake_rigid::ENTRY)?;
        let program =
            Program { rigid, cubes: cubes.unwrap_or(0), is_host: id == MachineId(0), random };
        kernel.adopt("program", |host| program.start(&host))?;
        kernel.adopt("udp", |host| Sockets::start(host, network.clone(), id))?;
        kernel.adopt_linked("multicast", &madake_multicast::ENTRY)?;
        kernel.adopt_linked("channels", &madake_channels::ENTRY)?;
        if cubes.is_some() {
            kernel.adopt_linked("asa", &madake_asa::ENTRY)?;
            kernel.adopt_linked("scene", &madake_scene::ENTRY)?;
            kernel.adopt_linked("directory", &madake_directory::ENTRY)?;
            kernel.adopt_linked("environment", &madake_environment::ENTRY)?;
        }
        let mut adopted = None;
        kernel.adopt("witness", |host| {
            let (channels, environment) =
                (host.service::<Channels>()?, host.service::<Environment>().ok());
            let witness = Witness::start(&host, channels.clone(), environment.clone())?;
            adopted = Some((host, channels, environment, witness));
            Ok(())
        })?;
        let (host, channels, environment, witness) = adopted.ok_or("the witness did not start")?;
        Ok(Self { channels, witness, host: Rc::new(host), environment, clock, kernel })
    }

    /// Fails until the participant has joined, since no user can act before then.
    pub(crate) fn environment(&self) -> Result<&Environment> {
        Ok(self
            .environment
            .as_ref()
            .filter(|it| it.has_joined() == Ok(true))
            .ok_or("it has not joined")?)
    }

    /// Runs what is due at this true time, and returns the true time at which to call again.
    pub(super) fn advance(&mut self, now: Time) -> Option<Time> {
        self.kernel
            .advance(self.clock.read(now))
            .map(|reading| self.clock.time_of(reading).max(now))
    }
}
