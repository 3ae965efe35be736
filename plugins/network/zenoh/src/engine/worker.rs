//! The thread that makes Zenoh's blocking calls. It keeps the participant connected to a relay, with
//! failover when the relay is lost and a make-before-break handover when the participant is moved.

use super::bundle_transfer::BundleServer;
use super::connection::{RelayConnection, strip_source_location};
use super::mailbox::Mailbox;
use madake_kit::RelayLocator;
use madake_module::{Reply, Result};
use madake_transport::LogThrottle;
use madake_world::{PeerId, relays::Label, transport::Destination};
use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, atomic::Ordering, mpsc};
use std::time::{Duration, Instant};
use std::{fs::File, path::PathBuf, thread};
use tracing::debug;

/// The interval at which the worker checks its connections and its timers.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The connect time-out in the first round over the relays, kept short so that the next is tried soon.
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// The connect time-out for a move, and once every relay has failed.
const LONG_CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// The pause between two rounds of trying every relay.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// In a move, we go on sending through the old relay for this long, while our subscriptions at the
/// new relay propagate to the other relays.
const HANDOVER_DELAY: Duration = Duration::from_millis(400);
/// After a move, we go on receiving through the old relay for this long.
const DRAIN_DURATION: Duration = Duration::from_secs(1);

pub(super) enum WorkerCommand {
    Send(Vec<(Destination, Vec<u8>)>),
    Subscribe {
        to: Destination,
        wanted: bool,
    },
    /// Serve this bundle file to whoever asks for its label.
    Serve(Label, PathBuf),
    /// Move to this relay, and answer when the handover is complete or has failed.
    Move(RelayLocator, Reply<()>),
    /// The outcome of a connection attempt, from the thread that made the attempt.
    ConnectFinished(Result<Box<RelayConnection>>),
    Stop,
}

/// The progress of making a new connection, whether or not there is a current one.
enum ConnectState {
    /// No attempt is under way, and no reconnection starts before this time.
    Idle { until: Instant },
    /// An attempt is under way. It has a reply to send if it is for a move.
    Connecting { move_done: Option<Reply<()>> },
    /// The new connection of a move already receives, and becomes the current one at `switch_at`.
    HandingOver { next: Box<RelayConnection>, switch_at: Instant, move_done: Reply<()> },
}

/// The connection that a move has replaced, which goes on receiving for a while.
struct DrainingConnection {
    connection: Box<RelayConnection>,
    until: Instant,
}

pub(super) struct ConnectionWorker {
    me: PeerId,
    session_id: [u8; 16],
    /// The relays, in the order in which they will be tried.
    relays: VecDeque<RelayLocator>,
    mailbox: Arc<Mailbox>,
    /// The worker's own command queue, on which connecting threads report back.
    commands: mpsc::Sender<WorkerCommand>,
    /// The connection through which datagrams are sent.
    current: Option<Box<RelayConnection>>,
    connect_state: ConnectState,
    /// How many attempts have failed since the last successful connection.
    failures: usize,
    /// Whether the user has been told that we have no relay, and so should be told when we have one.
    has_warned: bool,
    draining: Option<DrainingConnection>,
    /// The destinations that every connection subscribes to.
    subscriptions: BTreeSet<Destination>,
    /// `None` until there is a bundle to serve.
    bundle_server: Option<BundleServer>,
    /// The labels of the bundles that every connection serves.
    served_labels: Vec<Label>,
    failed_commands: LogThrottle,
}

/// Closes a connection on another thread, because closing waits for the relay, which may be dead.
fn close_in_background(connection: Box<RelayConnection>) {
    let _ = thread::Builder::new().spawn(move || drop(connection));
}

impl ConnectionWorker {
    pub(super) fn new(
        me: PeerId,
        session_id: [u8; 16],
        relays: VecDeque<RelayLocator>,
        mailbox: Arc<Mailbox>,
        commands: mpsc::Sender<WorkerCommand>,
    ) -> Self {
        Self {
            me,
            session_id,
            relays,
            mailbox,
            commands,
            current: None,
            connect_state: ConnectState::Idle { until: Instant::now() },
            failures: 0,
            has_warned: false,
            draining: None,
            subscriptions: BTreeSet::from([Destination::Peer(me)]),
            bundle_server: None,
            served_labels: Vec::new(),
            failed_commands: LogThrottle::default(),
        }
    }

    /// Runs until the command `Stop`.
    pub(super) fn run(mut self, commands: &mpsc::Receiver<WorkerCommand>) {
        let mut next_poll = Instant::now();
        loop {
            if next_poll <= Instant::now() {
                next_poll = Instant::now() + POLL_INTERVAL;
                self.poll();
            }
            match commands.recv_timeout(next_poll.saturating_duration_since(Instant::now())) {
                Ok(WorkerCommand::Stop) => return,
                // A command fails if its connection has just died. Subscriptions and bundles are
                // declared again on the next connection, and datagrams may be lost.
                Ok(command) => {
                    if let Err(error) = self.handle_command(command)
                        && let Some(count) = self.failed_commands.count()
                    {
                        debug!(%error, count, "cannot send to the relay");
                    }
                }
                Err(_) => {}
            }
        }
    }

    fn handle_command(&mut self, command: WorkerCommand) -> zenoh::Result<()> {
        match command {
            WorkerCommand::Send(datagrams) => {
                self.mailbox.unsent.fetch_sub(datagrams.len(), Ordering::Relaxed);
                if let Some(connection) = &self.current {
                    for (to, datagram) in datagrams {
                        connection.send(to, datagram)?;
                    }
                }
            }
            WorkerCommand::Subscribe { to, wanted: true } => {
                if self.subscriptions.insert(to) {
                    let mailbox = self.mailbox.clone();
                    for connection in self.active_connections() {
                        subscribe(connection, to, &mailbox)?;
                    }
                }
            }
            WorkerCommand::Subscribe { to, wanted: false } => {
                if self.subscriptions.remove(&to) {
                    for connection in self.active_connections() {
                        connection.unsubscribe(to);
                    }
                }
            }
            WorkerCommand::Serve(label, path) => self.serve(label, File::open(path)?)?,
            WorkerCommand::Move(relay, done) => match (&self.current, &self.connect_state) {
                (Some(current), _) if current.relay == relay => done.send(Ok(())),
                (Some(_), ConnectState::Idle { .. }) => self.start_connecting(relay, Some(done)),
                _ => done.send(Err("a connection is being made already; try again soon".into())),
            },
            WorkerCommand::ConnectFinished(outcome) => self.finish_connecting(outcome),
            WorkerCommand::Stop => {}
        }
        Ok(())
    }

    fn serve(&mut self, label: Label, file: File) -> Result<()> {
        let server = match self.bundle_server.take() {
            Some(server) => server,
            None => BundleServer::start(self.me)?,
        };
        if server.add(&label, file) {
            self.served_labels.push(label);
            for connection in self.active_connections() {
                // If the connection has just died, the label is declared on the next one.
                let _ = server.declare(&label, &connection.session);
            }
        }
        self.bundle_server = Some(server);
        Ok(())
    }

    /// The current connection, and during a handover the one that is about to replace it.
    fn active_connections(&mut self) -> impl Iterator<Item = &mut RelayConnection> {
        let next = match &mut self.connect_state {
            ConnectState::HandingOver { next, .. } => Some(next),
            _ => None,
        };
        self.current.iter_mut().chain(next).map(Box::as_mut)
    }

    /// Detects lost connections, reconnects, and completes a handover that is due.
    fn poll(&mut self) {
        let now = Instant::now();
        if let Some(drained) = self.draining.take_if(|draining| draining.until <= now) {
            close_in_background(drained.connection);
        }
        if let Some(lost) = self.current.take_if(|current| !current.is_alive()) {
            // The lost relay is tried last. Rotating by peer id spreads its clients over the others.
            self.relays.retain(|relay| *relay != lost.relay);
            self.relays.rotate_left((self.me.0 >> 32) as usize % self.relays.len().max(1));
            self.relays.push_back(lost.relay.clone());
            self.warn(format!("the relay {} is lost; looking for another", lost.relay));
            self.mailbox.lock().relay = None;
            close_in_background(lost);
        }
        match std::mem::replace(&mut self.connect_state, ConnectState::Idle { until: now }) {
            ConnectState::Idle { until } if until <= now && self.current.is_none() => {
                self.try_next_relay();
            }
            ConnectState::HandingOver { next, move_done, .. } if !next.is_alive() => {
                let why = format!("the relay {} was lost during the move", next.relay);
                debug!("{why}");
                move_done.send(Err(why.into()));
                close_in_background(next);
            }
            ConnectState::HandingOver { next, switch_at, move_done }
                if switch_at <= now || self.current.is_none() =>
            {
                self.mailbox.lock().moves += 1;
                self.make_current(next);
                move_done.send(Ok(()));
            }
            unchanged => self.connect_state = unchanged,
        }
    }

    fn try_next_relay(&mut self) {
        if let Some(relay) = self.relays.front().cloned() {
            self.relays.rotate_left(1);
            self.start_connecting(relay, None);
        }
    }

    /// Connects to `relay` on a new thread, which reports with `ConnectFinished`. `move_done` is
    /// given if the connection is for a move.
    fn start_connecting(&mut self, relay: RelayLocator, move_done: Option<Reply<()>>) {
        let is_move = move_done.is_some();
        let have_all_failed = self.failures >= self.relays.len();
        let timeout =
            if is_move || have_all_failed { LONG_CONNECT_TIMEOUT } else { FIRST_CONNECT_TIMEOUT };
        debug!(%relay, is_move, "connecting to a relay");
        let mailbox = self.mailbox.clone();
        let commands = self.commands.clone();
        let session_id = self.session_id;
        let attempt = move || {
            let reporter = relay.clone();
            let on_load_report = move |sample| mailbox.handle_load_report(&reporter, &sample);
            let outcome = RelayConnection::new(relay, timeout, session_id, on_load_report);
            // If the worker has stopped, the failed send drops the connection, which closes it.
            let _ = commands.send(WorkerCommand::ConnectFinished(outcome.map(Box::new)));
        };
        self.connect_state = ConnectState::Connecting { move_done };
        if let Err(why) = thread::Builder::new().spawn(attempt) {
            self.finish_connecting(Err(why.into()));
        }
    }

    fn finish_connecting(&mut self, outcome: Result<Box<RelayConnection>>) {
        let now = Instant::now();
        let state = std::mem::replace(&mut self.connect_state, ConnectState::Idle { until: now });
        let ConnectState::Connecting { move_done } = state else { return };
        let outcome = outcome.and_then(|mut connection| {
            self.declare_all(&mut connection).map_err(strip_source_location)?;
            Ok(connection)
        });
        match (outcome, move_done) {
            (Ok(next), Some(move_done)) => {
                let switch_at = now + HANDOVER_DELAY;
                self.connect_state = ConnectState::HandingOver { next, switch_at, move_done };
            }
            (Ok(connection), None) => self.make_current(connection),
            (Err(why), Some(move_done)) => move_done.send(Err(why)),
            (Err(why), None) => {
                self.failures += 1;
                if self.failures == self.relays.len() {
                    let others = if self.failures > 1 { ", nor does any other" } else { "" };
                    self.warn(format!("{why}{others}, so you are alone for now, and Madake keeps trying; check the address, and that `madake relay` runs there"));
                }
                if self.failures.is_multiple_of(self.relays.len()) {
                    self.connect_state = ConnectState::Idle { until: now + RECONNECT_INTERVAL };
                } else {
                    self.try_next_relay();
                }
            }
        }
    }

    /// Declares all our subscriptions and served bundles on a new connection.
    fn declare_all(&self, connection: &mut RelayConnection) -> zenoh::Result<()> {
        for to in &self.subscriptions {
            subscribe(connection, *to, &self.mailbox)?;
        }
        if let Some(server) = &self.bundle_server {
            for label in &self.served_labels {
                server.declare(label, &connection.session)?;
            }
        }
        Ok(())
    }

    /// Starts sending through `connection`, and lets any previous connection drain.
    fn make_current(&mut self, connection: Box<RelayConnection>) {
        let relay = connection.relay.clone();
        debug!(%relay, "connected to a relay");
        let has_warned = std::mem::take(&mut self.has_warned);
        self.mailbox.post(|inbox| {
            if has_warned {
                inbox.notes.push(format!("connected to the relay {relay}"));
            }
            inbox.relay = Some(relay);
        });
        self.failures = 0;
        if let Some(older) = self.draining.take() {
            close_in_background(older.connection);
        }
        if let Some(previous) = self.current.replace(connection) {
            let until = Instant::now() + DRAIN_DURATION;
            self.draining = Some(DrainingConnection { connection: previous, until });
        }
    }

    fn warn(&mut self, text: String) {
        self.has_warned = true;
        self.mailbox.post(|inbox| inbox.warnings.push(text));
    }
}

/// Subscribes `connection` to a destination, whose datagrams then go to `mailbox`.
fn subscribe(
    connection: &mut RelayConnection,
    to: Destination,
    mailbox: &Arc<Mailbox>,
) -> zenoh::Result<()> {
    let mailbox = mailbox.clone();
    connection.subscribe(to, move |sample| mailbox.handle_datagram(&sample))
}
