//! The thread that keeps a participant connected, and makes Zenoh's blocking calls.

use super::{bundle_transfer::BundleServer, connection::RelayConnection, mailbox::Mailbox};
use crate::locator::RelayLocator;
use madake_module::{Reply, Result};
use madake_world::{PeerId, relays::Label, transport::Destination};
use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, atomic::Ordering, mpsc};
use std::time::{Duration, Instant};
use std::{fs::File, thread};

/// How often to see whether the relay is still there.
const WATCH: Duration = Duration::from_millis(200);
/// For a relay to answer: at first, so that the next is tried soon; and when all have failed.
const PATIENCE: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(8)];
/// Between two rounds of all the relays.
const RETRY: Duration = Duration::from_secs(1);
/// In a move, we send the old way for so long, while our subscriptions spread among the relays.
const SPREADING: Duration = Duration::from_millis(400);
/// Then we go on listening the old way for so long.
const OVERLAP: Duration = Duration::from_secs(1);

pub(super) enum WorkerCommand {
    Send(Vec<(Destination, Vec<u8>)>),
    Subscribe(Destination, bool),
    Serve(Label, File),
    Move(RelayLocator, Reply<()>),
    /// From the thread that has tried.
    Connected(Result<Box<RelayConnection>>),
    Stop,
}

enum ConnectState {
    /// None is under way, and none begins before this.
    Idle(Instant),
    /// With whoever asked for it, if it is a move.
    Connecting(Option<Reply<()>>),
    /// The new connection listens already, and takes over at this time.
    Spreading(Box<RelayConnection>, Instant, Reply<()>),
}

pub(super) struct ConnectionWorker {
    me: PeerId,
    environment: [u8; 16],
    /// The next to try is first.
    relays: VecDeque<RelayLocator>,
    mailbox: Arc<Mailbox>,
    orders: mpsc::Sender<WorkerCommand>,
    current: Option<Box<RelayConnection>>,
    attempt: ConnectState,
    /// Attempts that have failed since there was a connection.
    failures: usize,
    /// Whether the user has been told that there is none.
    has_warned: bool,
    former: Option<(Box<RelayConnection>, Instant)>,
    wanted: BTreeSet<Destination>,
    bundle_server: Option<BundleServer>,
    labels: Vec<Label>,
}

/// Closing waits for the relay, which may be dead.
fn close(connection: Box<RelayConnection>) {
    let _ = thread::Builder::new().spawn(move || drop(connection));
}

impl ConnectionWorker {
    pub(super) fn new(
        me: PeerId,
        environment: [u8; 16],
        relays: VecDeque<RelayLocator>,
        mailbox: Arc<Mailbox>,
        orders: mpsc::Sender<WorkerCommand>,
    ) -> Self {
        let (current, failures, has_warned, former, bundle_server, labels) = Default::default();
        let (attempt, wanted) =
            (ConnectState::Idle(Instant::now()), [Destination::Peer(me)].into());
        Self {
            me,
            environment,
            relays,
            mailbox,
            orders,
            current,
            attempt,
            failures,
            has_warned,
            former,
            wanted,
            bundle_server,
            labels,
        }
    }

    pub(super) fn run(mut self, orders: &mpsc::Receiver<WorkerCommand>) {
        let mut next_look = Instant::now();
        loop {
            if next_look <= Instant::now() {
                next_look = Instant::now() + WATCH;
                self.look();
            }
            match orders.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                Ok(WorkerCommand::Stop) => return,
                // What fails on a connection that has just died is done again on the next.
                Ok(order) => _ = self.obey(order),
                Err(_) => {}
            }
        }
    }

    fn obey(&mut self, order: WorkerCommand) -> zenoh::Result<()> {
        match order {
            WorkerCommand::Send(datagrams) => {
                self.mailbox.unsent.fetch_sub(datagrams.len(), Ordering::Relaxed);
                if let Some(connection) = &self.current {
                    datagrams.into_iter().try_for_each(|(to, it)| connection.send(to, it))?;
                }
            }
            WorkerCommand::Subscribe(to, is_wanted) => {
                let is_change =
                    if is_wanted { self.wanted.insert(to) } else { self.wanted.remove(&to) };
                let mailbox = self.mailbox.clone();
                for connection in self.connections().filter(|_| is_change) {
                    if is_wanted {
                        subscribe(connection, to, &mailbox)?
                    } else {
                        connection.unsubscribe(to)
                    }
                }
            }
            WorkerCommand::Serve(label, file) => {
                let bundle_server =
                    self.bundle_server.take().map_or_else(|| BundleServer::start(self.me), Ok)?;
                if bundle_server.add(&label, file) {
                    self.labels.push(label);
                    self.connections().for_each(|it| _ = bundle_server.offer(&label, &it.session));
                }
                self.bundle_server = Some(bundle_server);
            }
            WorkerCommand::Move(relay, done) => match (&self.current, &self.attempt) {
                (Some(current), _) if current.relay == relay => done.send(Ok(())),
                (Some(_), ConnectState::Idle(_)) => self.connect(relay, Some(done)),
                _ => done.send(Err("a connection is being made already; try again soon".into())),
            },
            WorkerCommand::Connected(outcome) => self.conclude(outcome),
            WorkerCommand::Stop => {}
        }
        Ok(())
    }

    /// The present one, and the one that is about to be.
    fn connections(&mut self) -> impl Iterator<Item = &mut RelayConnection> {
        let next = if let ConnectState::Spreading(next, ..) = &mut self.attempt {
            Some(next)
        } else {
            None
        };
        self.current.iter_mut().chain(next).map(|it| &mut **it)
    }

    fn look(&mut self) {
        let now = Instant::now();
        self.former.take_if(|(_, until)| *until <= now).into_iter().for_each(|(it, _)| close(it));
        if let Some(lost) = self.current.take_if(|it| !it.is_alive()) {
            // It is tried last. Its participants scatter over the others.
            self.relays.retain(|relay| *relay != lost.relay);
            self.relays.rotate_left((self.me.0 >> 32) as usize % self.relays.len().max(1));
            self.relays.push_back(lost.relay.clone());
            self.warn(format!("the relay {} is lost; looking for another", lost.relay));
            self.mailbox.inbox().relay = None;
            close(lost);
        }
        match std::mem::replace(&mut self.attempt, ConnectState::Idle(now)) {
            ConnectState::Idle(until) if until <= now && self.current.is_none() => self.try_next(),
            ConnectState::Spreading(next, _, done) if !next.is_alive() => {
                done.send(Err(format!("the relay {} was lost during the move", next.relay).into()));
                close(next);
            }
            ConnectState::Spreading(next, until, done)
                if until <= now || self.current.is_none() =>
            {
                self.mailbox.inbox().moves += 1;
                self.take_up(next);
                done.send(Ok(()));
            }
            unchanged => self.attempt = unchanged,
        }
    }

    fn try_next(&mut self) {
        if let Some(relay) = self.relays.front().cloned() {
            self.relays.rotate_left(1);
            self.connect(relay, None);
        }
    }

    fn connect(&mut self, relay: RelayLocator, done: Option<Reply<()>>) {
        let patience = PATIENCE[usize::from(self.failures >= self.relays.len() || done.is_some())];
        let (mailbox, orders, environment) =
            (self.mailbox.clone(), self.orders.clone(), self.environment);
        let attempt = move || {
            let reported = relay.clone();
            let note_load = move |sample| mailbox.note_load(&reported, &sample);
            let outcome = RelayConnection::new(relay, patience, environment, note_load);
            // If the worker has stopped, the connection is closed here.
            let _ = orders.send(WorkerCommand::Connected(outcome.map(Box::new)));
        };
        self.attempt = ConnectState::Connecting(done);
        if let Err(why) = thread::Builder::new().spawn(attempt) {
            self.conclude(Err(why.into()));
        }
    }

    fn conclude(&mut self, outcome: Result<Box<RelayConnection>>) {
        let now = Instant::now();
        let ConnectState::Connecting(done) =
            std::mem::replace(&mut self.attempt, ConnectState::Idle(now))
        else {
            return;
        };
        match (outcome.and_then(|it| self.furnish(it)), done) {
            (Ok(connection), Some(done)) => {
                self.attempt = ConnectState::Spreading(connection, now + SPREADING, done)
            }
            (Ok(connection), None) => self.take_up(connection),
            (Err(why), Some(done)) => done.send(Err(why)),
            (Err(why), None) => {
                self.failures += 1;
                if self.failures == self.relays.len() {
                    let others = if self.failures > 1 { ", nor does any other" } else { "" };
                    self.warn(format!("{why}{others}, so you are alone for now, and Madake keeps trying; check the address, and that `madake relay` runs there"));
                }
                if self.failures.is_multiple_of(self.relays.len()) {
                    self.attempt = ConnectState::Idle(now + RETRY);
                } else {
                    self.try_next();
                }
            }
        }
    }

    /// Declares on a new connection all that the old one had.
    fn furnish(&self, mut connection: Box<RelayConnection>) -> Result<Box<RelayConnection>> {
        let mut offers = self
            .bundle_server
            .iter()
            .flat_map(|it| self.labels.iter().map(move |label| (it, label)));
        (self.wanted.iter().try_for_each(|to| subscribe(&mut connection, *to, &self.mailbox)))
            .and_then(|()| offers.try_for_each(|(it, label)| it.offer(label, &connection.session)))
            .map_err(super::connection::strip_source_location)?;
        Ok(connection)
    }

    fn take_up(&mut self, connection: Box<RelayConnection>) {
        let (relay, has_warned) = (connection.relay.clone(), std::mem::take(&mut self.has_warned));
        self.mailbox.tell(|inbox| {
            inbox.notes.extend(has_warned.then(|| format!("connected to the relay {relay}")));
            inbox.relay = Some(relay);
        });
        self.failures = 0;
        let former = self.current.replace(connection).map(|it| (it, Instant::now() + OVERLAP));
        std::mem::replace(&mut self.former, former).into_iter().for_each(|(it, _)| close(it));
    }

    fn warn(&mut self, text: String) {
        self.has_warned = true;
        self.mailbox.tell(|inbox| inbox.warnings.push(text));
    }
}

fn subscribe(
    connection: &mut RelayConnection,
    to: Destination,
    mailbox: &Arc<Mailbox>,
) -> zenoh::Result<()> {
    let mailbox = mailbox.clone();
    connection.subscribe(to, move |sample| mailbox.take_in(&sample))
}
