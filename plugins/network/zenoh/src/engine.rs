//! The module, in a build that has Zenoh. This file joins [`worker`] and [`relay`] to the kernel.

mod bundle_transfer;
mod connection;
mod mailbox;
mod relay;
mod worker;

use crate::locator::RelayLocator;
use madake_command::parse;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Remote, Reply, Result};
use madake_transport::ActivityTimer;
use madake_udp::DelayQueue;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::relays::{Attachment, Courier, CourierProvider, Label, Relays, RelaysProvider};
use madake_world::transport::{
    Carriage, ChannelId, Destination, Role, Route, Status, Transport, TransportProvider,
};
use madake_world::{Batch, PeerId, blobs::Finder, udp::Address};
use mailbox::Mailbox;
use relay::{RelayArguments, RelayServer};
use std::collections::VecDeque;
use std::sync::{Arc, atomic::Ordering, mpsc};
use std::{fs::File, thread, time::Duration};
use worker::{ConnectionWorker, WorkerCommand};

/// Past so many that wait for the worker, datagrams are dropped.
const MAX_UNSENT: usize = 8192;
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// An older report of a relay's load says nothing.
const REPORT_LIFE: Duration = Duration::from_secs(5);

pub(crate) struct ZenohModule {
    host: Host<Self>,
    arrivals: NodeId,
    mailbox: Arc<Mailbox>,
    relays: Vec<RelayLocator>,
    /// Once it carries a session.
    worker: Option<(mpsc::Sender<WorkerCommand>, thread::JoinHandle<()>)>,
    /// With `udp.impair`.
    delay: Option<DelayQueue<Destination>>,
    release: NodeId,
    activity: ActivityTimer,
    packets_sent: u64,
    /// With `madake relay`.
    relay: Option<(RelayServer, Reply<u8>)>,
    report: NodeId,
}

impl Module for ZenohModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Transport>().and(host.offer::<Relays>()).and(host.offer::<Courier>())?;
        host.offer::<Command>().and(host.offer::<Counters>())?;
        let arrivals = host.add_callback("arrivals", Place::Root, Self::pass_news_on)?;
        let relays = host.setting::<String>("zenoh.relays")?.unwrap_or_default();
        Ok(Self {
            arrivals,
            mailbox: Arc::new(Mailbox::new(host.waker(arrivals))),
            relays: RelayLocator::list(&relays).map_err(|why| format!("zenoh.relays: {why}"))?,
            worker: None,
            delay: host.setting("udp.impair")?.map(DelayQueue::new),
            release: host.add_callback("impair", Place::Root, Self::release)?,
            activity: ActivityTimer::default(),
            packets_sent: 0,
            relay: None,
            report: host.add_callback("report", Place::Root, Self::report)?,
            host,
        })
    }
}

impl ZenohModule {
    fn pass_news_on(&mut self) -> Result<()> {
        let mut inbox = self.mailbox.inbox();
        inbox.warnings.drain(..).for_each(|text| self.host.warn(text));
        inbox.notes.drain(..).for_each(|text| self.host.info(text));
        Ok(())
    }

    /// The user's own relays go before those of a link.
    fn choose_relays(&mut self, contacts: &[RString]) {
        if self.relays.is_empty() {
            self.relays = RelayLocator::among(contacts.iter().map(RString::as_str));
        }
    }

    fn order(&self, order: WorkerCommand) -> Result<()> {
        let (orders, _) = self.worker.as_ref().ok_or("the transport carries no session")?;
        orders.send(order).map_err(|_| "Zenoh has stopped".into())
    }

    fn transmit(&mut self, datagrams: Vec<(Destination, Vec<u8>)>) -> Result<()> {
        if datagrams.is_empty() || self.mailbox.unsent.load(Ordering::Relaxed) >= MAX_UNSENT {
            return Ok(());
        }
        self.mailbox.unsent.fetch_add(datagrams.len(), Ordering::Relaxed);
        self.packets_sent += datagrams.len() as u64;
        self.order(WorkerCommand::Send(datagrams))
    }

    fn release(&mut self) -> Result<()> {
        let Some(delay) = &mut self.delay else { return Ok(()) };
        let due = delay.take_due(self.host.now());
        self.host.wake_at(self.release, delay.deadline());
        self.transmit(due)
    }

    fn report(&mut self) -> Result<()> {
        self.host.wake_at(self.report, Some(self.host.now() + REPORT_INTERVAL));
        let line = self.relay.as_mut().map(|(relay, _)| relay.report()).transpose()?.flatten();
        line.map_or(Ok(()), |line| self.print(&line))
    }

    fn print(&self, line: &str) -> Result<()> {
        self.host.service::<Console>()?.print(line.into())
    }
}

impl TransportProvider for ZenohModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.arrivals)
    }

    fn open(&mut self, Carriage { environment, me, contacts, .. }: Carriage) -> Result<()> {
        self.choose_relays(&contacts);
        if self.relays.is_empty() {
            return Err("it needs a relay; start `madake relay`, and name that with --set zenoh.relays=tcp/HOST:PORT".into());
        }
        let mut relays = VecDeque::from(self.relays.clone());
        relays.rotate_left(
            self.host.setting("zenoh.first")?.unwrap_or(me.0 as usize) % self.relays.len(),
        );
        let (orders, received) = mpsc::channel();
        let worker =
            ConnectionWorker::new(me, environment, relays, self.mailbox.clone(), orders.clone());
        let thread =
            thread::Builder::new().name("zenoh".into()).spawn(move || worker.run(&received))?;
        self.worker = Some((orders, thread));
        Ok(())
    }

    fn contacts(&mut self) -> Result<RVec<RString>> {
        self.all()
    }

    fn groups(&mut self) -> Result<RVec<Address>> {
        Ok(RVec::new())
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        self.order(WorkerCommand::Subscribe(Destination::Channel(channel), wanted))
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
        self.activity.note(self.host.now());
        Ok(())
    }

    fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()> {
        let Some(delay) = &mut self.delay else {
            return self.transmit(datagrams.iter().map(|(to, it)| (to, it.to_vec())).collect());
        };
        datagrams.iter().for_each(|(to, datagram)| delay.hold(self.host.now(), to, datagram));
        self.release()
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.append(&mut self.mailbox.inbox().datagrams);
        Ok(())
    }

    fn status(&mut self) -> Result<Status> {
        let role =
            Role { is_active: self.activity.is_active(self.host.now()), is_forwarder: false };
        Ok(Status {
            path: "relay".into(),
            role,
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
        let inbox = self.mailbox.inbox();
        let attachment = |relay: &RelayLocator| {
            let report = inbox
                .load
                .as_ref()
                .filter(|(of, time, _)| of == relay && time.elapsed() < REPORT_LIFE);
            Attachment {
                relay: relay.to_string().into(),
                load: report.map(|(.., load)| *load).into(),
            }
        };
        Ok(inbox.relay.as_ref().map(attachment).into())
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
        self.order(WorkerCommand::Move(relay, done))
    }
}

impl CourierProvider for ZenohModule {
    fn finder(&mut self, contacts: RVec<RString>) -> Result<Finder> {
        self.choose_relays(&contacts);
        let relays = self.relays.clone();
        Ok(Remote::new(move |label| bundle_transfer::find(&relays, &label)))
    }

    fn serve(&mut self, label: &Label, path: RString) -> Result<()> {
        self.order(WorkerCommand::Serve(*label, File::open(path.as_str())?))
    }
}

impl CountersProvider for ZenohModule {
    fn counts(&mut self) -> Result<RVec<Count>> {
        Ok(vec![Count { name: "moves".into(), value: self.mailbox.inbox().moves }].into())
    }
}

impl CommandProvider for ZenohModule {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((arguments, done)) = parse::<RelayArguments>(&arguments, done) else {
            return Ok(());
        };
        let (relay, line) = RelayServer::start(arguments)?;
        self.relay = Some((relay, done));
        self.host.wake_at(self.report, Some(self.host.now() + REPORT_INTERVAL));
        self.print(&line)?;
        Ok(())
    }
}

impl Drop for ZenohModule {
    fn drop(&mut self) {
        self.relay.take().into_iter().for_each(|(_, done)| done.send(Ok(0)));
        // A real network would still deliver them.
        let held = self.delay.take().map(|mut delay| delay.take_all(|_| true)).unwrap_or_default();
        let _ = self.transmit(held);
        let _ = self.order(WorkerCommand::Stop);
        self.worker.take().map(|(_, thread)| thread.join());
    }
}
