//! The thread that calls the RTI, since any of its calls may block. It rejoins after every failure.

use crate::attributes::ATTRIBUTES;
use crate::connection::{Connection, RtiError};
use crate::message::{Kind, Message};
use crate::outbox::{Outbox, PendingUpdate};
use crate::{settings::HlaSettings, shim::ShimFunctions};
use madake_module::{Result, Waker};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

/// How long to wait before joining again, and between checks for a new FOM.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How often an idle RTI is asked for callbacks. Its interface has nothing to wait on.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long leaving waits for an RTI that does not answer.
const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);
/// With this many events unread, the thread waits.
pub(crate) const MAX_UNREAD_EVENTS: usize = 1024;

pub(crate) enum FederationEvent {
    Joined {
        has_created: bool,
        uses_rpr_fom: bool,
    },
    /// The federate has left the federation, or could not join it, for this reason.
    Left(String),
    Reflected(Message),
    /// The instance with this name has gone.
    Removed(String),
    /// A federate wants the attributes of our entity with this number.
    Wanted(u16),
}

pub(crate) struct RtiThread {
    pub(crate) outbox: Outbox,
    pub(crate) events: Receiver<FederationEvent>,
    stop: Sender<()>,
}

impl RtiThread {
    /// Starts the thread, which calls `waker` after each event.
    pub(crate) fn start(
        shim: &'static ShimFunctions,
        settings: HlaSettings,
        waker: Waker,
    ) -> Result<Self> {
        let outbox = Outbox::default();
        let (event_sender, events) = mpsc::sync_channel(MAX_UNREAD_EVENTS);
        let (stop, stop_receiver) = mpsc::channel();
        let federate = Federate {
            settings,
            outbox: outbox.clone(),
            events: event_sender,
            waker,
            stop: stop_receiver,
        };
        std::thread::Builder::new().name("rti".into()).spawn(move || federate.run(shim))?;
        Ok(Self { outbox, events, stop })
    }
}

impl Drop for RtiThread {
    /// Waits until the federate has resigned. A thread that is stuck in the RTI is left behind.
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let deadline = Instant::now() + RESIGN_TIMEOUT;
        while self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {
        }
    }
}

struct Federate {
    settings: HlaSettings,
    outbox: Outbox,
    events: SyncSender<FederationEvent>,
    waker: Waker,
    stop: Receiver<()>,
}

/// The instances that this federate has registered during one connection.
#[derive(Default)]
struct OwnInstances {
    /// Each instance's name, by its entity's number.
    names: BTreeMap<u16, String>,
}

/// Why a connection ends.
enum Ending {
    Stopped,
    FomChanged,
    Lost(String),
    Failed(RtiError),
}

impl From<RtiError> for Ending {
    fn from(error: RtiError) -> Self {
        if error.exception == "NotConnected" {
            Self::Lost(error.to_string())
        } else {
            Self::Failed(error)
        }
    }
}

/// An instance may be removed at any moment, and then there is nothing left to ask about it.
fn unless_instance_has_gone(error: RtiError) -> Result<(), Ending> {
    if error.exception == "ObjectInstanceNotKnown" { Ok(()) } else { Err(error.into()) }
}

impl Federate {
    fn run(self, shim: &'static ShimFunctions) {
        for attempt in 0.. {
            let federation = &self.settings.federation;
            let why = match Connection::open(shim, &self.settings, attempt)
                .map(|connection| self.serve(connection))
            {
                Err(why) => why,
                Ok(Ending::Stopped) => return,
                Ok(Ending::FomChanged) => {
                    format!("the federation {federation} now has the RPR FOM")
                }
                Ok(Ending::Lost(why)) => format!("the connection to the RTI is lost ({why})"),
                Ok(Ending::Failed(why)) => format!("the RTI has failed ({why})"),
            };
            self.report(FederationEvent::Left(why));
            if self.wait(RETRY_INTERVAL).is_err() {
                return;
            }
        }
    }

    fn report(&self, event: FederationEvent) {
        // This fails only once the module has stopped, which `wait` then sees.
        let _ = self.events.send(event);
        self.waker.wake();
    }

    fn wait(&self, time: Duration) -> Result<(), Ending> {
        match self.stop.recv_timeout(time) {
            Err(RecvTimeoutError::Timeout) => Ok(()),
            _ => Err(Ending::Stopped),
        }
    }

    fn serve(&self, mut connection: Connection) -> Ending {
        let has_created = connection.has_created;
        self.report(FederationEvent::Joined {
            has_created,
            uses_rpr_fom: connection.uses_rpr_fom(),
        });
        let mut instances = OwnInstances::default();
        let mut last_fom_check = Instant::now();
        loop {
            if let Err(ending) = self.step(&mut connection, &mut instances, &mut last_fom_check) {
                return ending;
            }
        }
    }

    fn step(
        &self,
        connection: &mut Connection,
        instances: &mut OwnInstances,
        last_fom_check: &mut Instant,
    ) -> Result<(), Ending> {
        if connection.has_server_closed() {
            return Err(Ending::Lost("its server has closed it".into()));
        }
        for (number, update) in self.outbox.take() {
            instances.send(connection, number, update)?;
        }
        let callbacks = connection.exchange(&Message::new(Kind::Evoke, "", &[]));
        let pause = if callbacks.is_empty() { POLL_INTERVAL } else { Duration::ZERO };
        for callback in callbacks {
            self.handle_callback(connection, instances, callback)?;
        }
        if last_fom_check.elapsed() >= RETRY_INTERVAL {
            *last_fom_check = Instant::now();
            if connection.has_rpr_fom_appeared()? {
                return Err(Ending::FomChanged);
            }
        }
        self.wait(pause)
    }

    fn handle_callback(
        &self,
        connection: &mut Connection,
        instances: &OwnInstances,
        callback: Message,
    ) -> Result<(), Ending> {
        match callback.kind {
            // A federate need not send an attribute again until it changes, or is asked for.
            Kind::Discovered => {
                let request = Message::new(Kind::Request, &callback.name, &ATTRIBUTES);
                connection.call(&request).map(drop).or_else(unless_instance_has_gone)?;
            }
            // The whole federation would otherwise wait for this federate.
            Kind::Announced => {
                _ = connection.call(&Message::new(Kind::Achieve, &callback.name, &[]))?
            }
            Kind::Reflected => self.report(FederationEvent::Reflected(callback)),
            Kind::Removed => self.report(FederationEvent::Removed(callback.name)),
            Kind::Provide => {
                if let Some(number) = instances.number_of(&callback.name) {
                    self.report(FederationEvent::Wanted(number));
                }
            }
            Kind::ConnectionLost => return Err(Ending::Lost(callback.name)),
            Kind::Exception => unless_instance_has_gone(callback.into())?,
            _ => {}
        }
        Ok(())
    }
}

impl OwnInstances {
    fn number_of(&self, name: &str) -> Option<u16> {
        self.names.iter().find(|(_, known)| known.as_str() == name).map(|(number, _)| *number)
    }

    fn send(
        &mut self,
        connection: &mut Connection,
        number: u16,
        update: PendingUpdate,
    ) -> Result<(), RtiError> {
        if update.is_deleted
            && let Some(name) = self.names.remove(&number)
        {
            connection.call(&Message::new(Kind::Delete, &name, &[]))?;
        }
        if update.values.is_empty() {
            return Ok(());
        }
        let name = match self.names.entry(number) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let class = connection.class_of(update.is_human);
                let reply = connection.call(&Message::new(Kind::Register, class, &[]))?;
                new.insert(reply.map(|reply| reply.name).unwrap_or_default()).clone()
            }
        };
        let items = update.values.into_iter().collect();
        connection.call(&Message { kind: Kind::Update, name, items, tag: update.tag }).map(drop)
    }
}
