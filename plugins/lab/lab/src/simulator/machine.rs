//! A simulated participant: a kernel with the standard modules and an invariant checker.

use super::{
    BootContext, InvariantChecker, LinkImpairments, MachineId, SimulatedDisk, SimulatedProcess,
    SkewedClock, StandardTransport, StubServices,
};
use madake_module::{Host, Result};
use madake_world::transport::Transport;
use madake_world::{cells::Grid, channels::Channels, environment::Environment, store::Store};
use std::cell::RefCell;
use std::rc::Rc;

pub(crate) const AVATAR: &str = "madake/avatar";
const RIGID: &str = "madake/rigid";

/// Which standard modules a machine runs, and which objects its session has.
#[derive(Clone, Copy)]
pub(crate) enum ModuleStack {
    /// Only a transport and `channels`, with no objects.
    UpToChannels,
    /// The full stack, with this many rigid cubes listed in the session's bundle.
    Cubes { cubes: u32 },
    /// The full stack, with a handball court that waits for `players` and serves at `speed` metres
    /// a second.
    Handball { players: u8, speed: f64 },
    /// The full stack, with no objects but the participants' avatars. With a grid, the world has
    /// cells.
    Avatars(Option<Grid>),
}

/// The configuration of a simulated participant.
pub(crate) struct MachineSetup {
    pub(crate) stack: ModuleStack,
    pub(crate) transport: StandardTransport,
    /// The machine whose link this one opens. The first machine is the host, and ignores this.
    pub(crate) inviter: MachineId,
    /// The impairments of the machine's link to the switch.
    pub(crate) link: LinkImpairments,
    /// The skew of the machine's clock in parts per million, or `None` for a random skew.
    pub(crate) skew: Option<i32>,
    /// Where the machine keeps the session, if it does.
    pub(crate) disk: Option<SimulatedDisk>,
    /// Whether the machine is the first to resume the session, and so has no contact.
    pub(crate) is_resuming_host: bool,
    /// Modules' settings, as `--set` would give them.
    pub(crate) settings: Vec<(&'static str, String)>,
}

impl MachineSetup {
    pub(crate) fn new(stack: ModuleStack, link: LinkImpairments) -> Self {
        Self {
            stack,
            transport: StandardTransport::Multicast,
            inviter: MachineId::HOST,
            link,
            skew: None,
            disk: None,
            is_resuming_host: false,
            settings: Vec::new(),
        }
    }
}

/// A running simulated participant, with handles to its services.
pub(crate) struct Machine {
    pub(crate) channels: Channels,
    pub(crate) checker: Rc<RefCell<InvariantChecker>>,
    pub(crate) host: Rc<Host<()>>,
    environment: Option<Environment>,
    pub(crate) transport: Transport,
    pub(crate) process: SimulatedProcess,
}

impl AsMut<SimulatedProcess> for Machine {
    fn as_mut(&mut self) -> &mut SimulatedProcess {
        &mut self.process
    }
}

impl Machine {
    pub(super) fn boot(mut boot_context: BootContext, setup: &MachineSetup) -> Result<Self> {
        let id = boot_context.id;
        let clock = SkewedClock::random(&mut boot_context.random, setup.skew);
        let settings = setup.settings.iter().cloned().chain([("channels.name", id.to_string())]);
        let mut process = SimulatedProcess::boot(&boot_context, clock, setup.transport, settings)?;
        let kernel = &mut process.kernel;
        let (name, entry, configs) = match setup.stack {
            ModuleStack::UpToChannels => (RIGID, &madake_rigid::ENTRY, Vec::new()),
            ModuleStack::Cubes { cubes } => {
                (RIGID, &madake_rigid::ENTRY, vec!["{}".into(); cubes as usize])
            }
            ModuleStack::Avatars(_) => (AVATAR, &madake_avatar::ENTRY, Vec::new()),
            ModuleStack::Handball { players, speed } => (
                "example/handball",
                &handball::ENTRY,
                vec![format!(r#"{{"players":{players},"speed":{speed}}}"#)],
            ),
        };
        let module = (name, kernel.adopt_linked(name, entry)?);
        let grid = if let ModuleStack::Avatars(grid) = setup.stack { grid } else { None };
        if let Some(disk) = setup.disk.clone() {
            kernel.adopt("store", |host| host.offer::<Store>().map(|()| disk))?;
        }
        let contact =
            (id != MachineId::HOST && !setup.is_resuming_host).then(|| setup.inviter.contact());
        let services = StubServices {
            module,
            configs,
            grid,
            contact,
            key: [1; 32],
            random: boot_context.random,
        };
        match setup.stack {
            ModuleStack::UpToChannels => services.start_channels(kernel),
            _ => services.start(kernel),
        }?;
        let mut adopted = None;
        kernel.adopt("witness", |host| {
            let channels = host.service::<Channels>()?;
            let environment = host.service::<Environment>().ok();
            let checker = InvariantChecker::start(&host, channels.clone(), environment.clone())?;
            adopted = Some((host, channels, environment, checker));
            Ok(())
        })?;
        let (host, channels, environment, checker) = adopted.ok_or("the witness did not start")?;
        let transport = host.service()?;
        Ok(Self { channels, checker, host: Rc::new(host), environment, transport, process })
    }

    /// The environment service. Fails until the participant has joined, since no user can act
    /// before then.
    pub(crate) fn environment(&self) -> Result<&Environment> {
        Ok(self
            .environment
            .as_ref()
            .filter(|environment| environment.has_joined() == Ok(true))
            .ok_or("it has not joined")?)
    }
}
