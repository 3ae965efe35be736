//! One participant's process.

use super::{Berth, Carrier, Computer, MachineId, Program, SkewedClock, Witness};
use madake_kit::Impairment;
use madake_module::{Host, Result};
use madake_world::transport::Transport;
use madake_world::{cells::Grid, channels::Channels, environment::Environment};
use std::cell::RefCell;
use std::rc::Rc;

pub(crate) const AVATAR: &str = "madake/avatar";
const RIGID: &str = "madake/rigid";

/// How many of the standard modules a machine runs.
#[derive(Clone, Copy)]
pub(crate) enum Stack {
    UpToChannels,
    /// With this many objects listed in the session's bundle.
    Whole {
        cubes: u32,
    },
    /// Likewise, with a court that waits for so many players, and serves at this speed.
    Handball {
        players: u8,
        speed: f64,
    },
    /// Likewise, with only the participants' avatars.
    Avatars(Option<Grid>),
}

pub(crate) struct Setup {
    pub(crate) stack: Stack,
    pub(crate) carrier: Carrier,
    /// Whose link it opens, unless it is the first.
    pub(crate) inviter: MachineId,
    /// Up and down.
    pub(crate) line: [Impairment; 2],
    /// Of its clock, in parts per million, if that is not left to chance.
    pub(crate) skew: Option<i32>,
    pub(crate) settings: Vec<(&'static str, String)>,
}

impl Setup {
    pub(crate) fn new(stack: Stack, line: [Impairment; 2]) -> Self {
        let (carrier, inviter) = (Carrier::Multicast, MachineId::HOST);
        Self { stack, carrier, inviter, line, skew: None, settings: Vec::new() }
    }
}

pub(crate) struct Machine {
    pub(crate) channels: Channels,
    pub(crate) witness: Rc<RefCell<Witness>>,
    pub(crate) host: Rc<Host<()>>,
    environment: Option<Environment>,
    pub(crate) transport: Transport,
    pub(crate) computer: Computer,
}

impl AsMut<Computer> for Machine {
    fn as_mut(&mut self) -> &mut Computer {
        &mut self.computer
    }
}

impl Machine {
    pub(super) fn boot(mut berth: Berth, setup: &Setup) -> Result<Self> {
        let (id, clock) = (berth.id, SkewedClock::draw(&mut berth.random, setup.skew));
        let settings = setup.settings.iter().cloned().chain([("channels.name", id.to_string())]);
        let mut computer = Computer::boot(&berth, clock, setup.carrier, settings)?;
        let kernel = &mut computer.kernel;
        let (name, entry, configs) = match setup.stack {
            Stack::UpToChannels => (RIGID, &madake_rigid::ENTRY, Vec::new()),
            Stack::Whole { cubes } => {
                (RIGID, &madake_rigid::ENTRY, vec!["{}".into(); cubes as usize])
            }
            Stack::Avatars(_) => (AVATAR, &madake_avatar::ENTRY, Vec::new()),
            Stack::Handball { players, speed } => (
                "example/handball",
                &handball::ENTRY,
                vec![format!(r#"{{"players":{players},"speed":{speed}}}"#)],
            ),
        };
        let module = (name, kernel.adopt_linked(name, entry)?);
        let grid = if let Stack::Avatars(grid) = setup.stack { grid } else { None };
        let contact = (id != MachineId::HOST).then(|| setup.inviter.contact());
        let program =
            Program { module, configs, grid, contact, key: [1; 32], random: berth.random };
        match setup.stack {
            Stack::UpToChannels => program.start_channels(kernel),
            _ => program.start(kernel),
        }?;
        let mut adopted = None;
        kernel.adopt("witness", |host| {
            let (channels, environment) =
                (host.service::<Channels>()?, host.service::<Environment>().ok());
            let witness = Witness::start(&host, channels.clone(), environment.clone())?;
            adopted = Some((host, channels, environment, witness));
            Ok(())
        })?;
        let (host, channels, environment, witness) = adopted.ok_or("the witness did not start")?;
        let transport = host.service()?;
        Ok(Self { channels, witness, host: Rc::new(host), environment, transport, computer })
    }

    /// Fails until the participant has joined, since no user can act before then.
    pub(crate) fn environment(&self) -> Result<&Environment> {
        Ok(self
            .environment
            .as_ref()
            .filter(|it| it.has_joined() == Ok(true))
            .ok_or("it has not joined")?)
    }
}
