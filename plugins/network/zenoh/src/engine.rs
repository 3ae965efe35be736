//! The module in a build that has Zenoh. It offers the services on the kernel's thread, and passes
//! Zenoh's blocking calls to a [`ConnectionWorker`].

mod bundle_transfer;
mod connection;
mod mailbox;
mod router;
mod worker;

use madake_kit::{RelayLocator, Router, RouterProvider};
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Remote, Reply, Result};
use madake_transport::{ActivityTimer, LogThrottle};
use madake_udp::DelayQueue;
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::relays::{Attachment, Courier, CourierProvider, Label, Relays, RelaysProvider};
use madake_world::transport::{
    Carriage, ChannelId, Destination, Role, Route, Status, Transport, TransportProvider,
};
use madake_world::{Batch, PeerId, blobs::Finder, udp::Address};
use mailbox::Mailbox;
use router::ZenohRouter;
use std::collections::VecDeque;
use std::sync::{Arc, atomic::Ordering, mpsc};
use std::{thread, time::Duration};
use tracing::debug;
use worker::{ConnectionWorker, WorkerCommand};

/// While this many datagrams wait for the worker, further ones are dropped.
const MAX_UNSENT: usize = 8192;
/// A relay's load report is ignored once it is this old.
const LOAD_REPORT_TIMEOUT: Duration = Duration::from_secs(5);

struct WorkerHandle {
    commands: mpsc::Sender<WorkerCommand>,
    thread: thread::JoinHandle<()>,
}

pub(crate) struct ZenohModule {
    host: Host<Self>,
    /// The callback that runs when the mailbox has datagrams or messages for the user.
    receive_callback: NodeId,
    mailbox: Arc<Mailbox>,
    /// The relays that this participant may use.
    relays: Vec<RelayLocator>,
    /// `None` until the consumer opens the transport.
    worker: Option<WorkerHandle>,
    /// Holds outgoing datagrams back, if the setting `udp.impair` is given.
    delay_queue: Option<DelayQueue<Destination>>,
    /// The callback that sends the datagrams that are due in `delay_queue`.
    release_callback: NodeId,
    activity: ActivityTimer,
    packets_sent: u64,
    unsent_overflows: LogThrottle,
    /// The router, if this process runs `madake relay`.
    router: Option<ZenohRouter>,
}

impl Module for ZenohModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        host.offer::<Transport>()?;
        host.offer::<Relays>()?;
        host.offer::<Courier>()?;
        host.offer::<Router>()?;
        host.offer::<Counters>()?;
        let receive_callback = host.add_callback("arrivals", Place::Root, Self::show_messages)?;
        let relays = host.setting::<String>("zenoh.relays")?.unwrap_or_default();
        Ok(Self {
            receive_callback,
            mailbox: Arc::new(Mailbox::new(host.waker(receive_callback))),
            relays: RelayLocator::parse_list(&relays)
                .map_err(|why| format!("zenoh.relays: {why}"))?,
            worker: None,
            delay_queue: host.setting("udp.impair")?.map(DelayQueue::new),
            release_callback: host.add_callback("impair", Place::Root, Self::release_due)?,
            activity: ActivityTimer::default(),
            packets_sent: 0,
            unsent_overflows: LogThrottle::default(),
            router: None,
            host,
        })
    }
}

impl ZenohModule {
    /// Shows the user the warnings and notes that the worker has left in the mailbox.
    fn show_messages(&mut self) -> Result<()> {
        let mut inbox = self.mailbox.lock();
        for warning in inbox.warnings.drain(..) {
            self.host.warn(warning);
        }
        for note in inbox.notes.drain(..) {
            self.host.info(note);
        }
        Ok(())
    }

    /// Takes the relays among an invitation link's `contacts`, unless the user has set their own.
    fn choose_relays(&mut self, contacts: &[RString]) {
        if self.relays.is_empty() {
            self.relays = RelayLocator::from_contacts(contacts.iter().map(RString::as_str));
        }
    }

    fn tell_worker(&self, command: WorkerCommand) -> Result<()> {
        let worker = self.worker.as_ref().ok_or("the transport carries no session")?;
        worker.commands.send(command).map_err(|_| "Zenoh has stopped".into())
    }

    fn transmit(&mut self, datagrams: Vec<(Destination, Vec<u8>)>) -> Result<()> {
        if datagrams.is_empty() {
            return Ok(());
        }
        if self.mailbox.unsent.load(Ordering::Relaxed) >= MAX_UNSENT {
            if let Some(count) = self.unsent_overflows.count() {
                debug!(count, "dropped outgoing datagrams: the queue to the relay is full");
            }
            return Ok(());
        }
        self.mailbox.unsent.fetch_add(datagrams.len(), Ordering::Relaxed);
        self.packets_sent += datagrams.len() as u64;
        self.tell_worker(WorkerCommand::Send(datagrams))
    }

    fn release_due(&mut self) -> Result<()> {
        let Some(queue) = &mut self.delay_queue else { return Ok(()) };
        let due = queue.take_due(self.host.now());
        self.host.wake_at(self.release_callback, queue.deadline());
        self.transmit(due)
    }
}

impl TransportProvider for ZenohModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receive_callback)
    }

    fn open(&mut self, session: Carriage) -> Result<()> {
        let Carriage { environment: session_id, me, contacts, .. } = session;
        self.choose_relays(&contacts);
        if self.relays.is_empty() {
            return Err("it needs a relay; start `madake relay`, and name that with --set zenoh.relays=tcp/HOST:PORT".into());
        }
        debug!(transport = "zenoh", %me, relays = self.relays.len(), "opening the transport");
        // Peer ids are random, so by default the participants spread over the relays.
        let first = self.host.setting("zenoh.first")?.unwrap_or(me.0 as usize);
        let mut relays = VecDeque::from(self.relays.clone());
        relays.rotate_left(first % self.relays.len());
        let (commands, receiver) = mpsc::channel();
        let worker =
            ConnectionWorker::new(me, session_id, relays, self.mailbox.clone(), commands.clone());
        let thread =
            thread::Builder::new().name("zenoh".into()).spawn(move || worker.run(&receiver))?;
        self.worker = Some(WorkerHandle { commands, thread });
        Ok(())
    }

    fn contacts(&mut self) -> Result<RVec<RString>> {
        self.all()
    }

    fn groups(&mut self) -> Result<RVec<Address>> {
        Ok(RVec::new())
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        self.tell_worker(WorkerCommand::Subscribe { to: Destination::Channel(channel), wanted })
    }

    fn confirm(&mut self, _: PeerId, _: Route) -> Result<()> {
        Ok(())
    }

    fn forget(&mut self, _: PeerId) -> Result<()> {
        Ok(())
    }

    fn note_beat(&mut self, _: f64) -> Result<()> {
        Ok(())
    }

    fn note_action(&mut self) -> Result<()> {
        self.activity.note_action(self.host.now());
        Ok(())
    }

    fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()> {
        let Some(queue) = &mut self.delay_queue else {
            let owned = datagrams.iter().map(|(to, datagram)| (to, datagram.to_vec()));
            return self.transmit(owned.collect());
        };
        for (to, datagram) in datagrams.iter() {
            queue.hold(self.host.now(), to, datagram);
        }
        self.release_due()
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.append(&mut self.mailbox.lock().datagrams);
        Ok(())
    }

    fn status(&mut self) -> Result<Status> {
        let is_active = self.activity.is_active(self.host.now());
        Ok(Status {
            path: "relay".into(),
            role: Role { is_active, is_forwarder: false },
            packets_sent: self.packets_sent,
            ..Status::default()
        })
    }
}

impl RelaysProvider for ZenohModule {
    fn all(&mut self) -> Result<RVec<RString>> {
        Ok(self.relays.iter().map(|relay| relay.to_string().into()).collect())
    }

    fn attachment(&mut self) -> Result<ROption<Attachment>> {
        let inbox = self.mailbox.lock();
        let Some(relay) = &inbox.relay else { return Ok(ROption::RNone) };
        let report = inbox.load_report.as_ref().filter(|report| {
            report.relay == *relay && report.received.elapsed() < LOAD_REPORT_TIMEOUT
        });
        let load = report.map(|report| report.load).into();
        Ok(ROption::RSome(Attachment { relay: relay.to_string().into(), load }))
    }

    fn move_to(&mut self, relay: RString, done: Reply<()>) -> Result<()> {
        let relay: RelayLocator = relay.parse()?;
        if !self.relays.contains(&relay) {
            return Err(format!(
                "{relay} is not among this session's relays, which are {}",
                Vec::from_iter(self.relays.iter().map(RelayLocator::to_string)).join(", ")
            )
            .into());
        }
        self.tell_worker(WorkerCommand::Move(relay, done))
    }
}

impl CourierProvider for ZenohModule {
    fn finder(&mut self, contacts: RVec<RString>) -> Result<Finder> {
        self.choose_relays(&contacts);
        let relays = self.relays.clone();
        Ok(Remote::new(move |label| bundle_transfer::download(&relays, &label)))
    }

    fn serve(&mut self, label: &Label, path: RString) -> Result<()> {
        self.tell_worker(WorkerCommand::Serve(*label, path.as_str().into()))
    }
}

impl CountersProvider for ZenohModule {
    fn counts(&mut self) -> Result<RVec<Count>> {
        Ok(vec![Count { name: "moves".into(), value: self.mailbox.lock().moves }].into())
    }
}

impl RouterProvider for ZenohModule {
    fn open(&mut self, listen: RVec<RString>, connect: RVec<RString>) -> Result<()> {
        self.router = Some(ZenohRouter::open(&listen, &connect)?);
        Ok(())
    }

    fn publish_load(&mut self, load: f64) -> Result<()> {
        self.router.as_ref().ok_or("the router is not open")?.publish_load(load)
    }

    fn connected_relays(&mut self) -> Result<usize> {
        Ok(self.router.as_ref().map_or(0, ZenohRouter::connected_relays))
    }
}

impl Drop for ZenohModule {
    fn drop(&mut self) {
        // A real network would still deliver the datagrams in flight, so the held ones are sent now.
        if let Some(mut queue) = self.delay_queue.take() {
            let _ = self.transmit(queue.take_matching(|_| true));
        }
        if let Some(worker) = self.worker.take() {
            let _ = worker.commands.send(WorkerCommand::Stop);
            let _ = worker.thread.join();
        }
    }
}
