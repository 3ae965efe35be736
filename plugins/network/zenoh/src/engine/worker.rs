//! The thread that keeps a participant connected, and makes Zenoh's blocking calls.

use super::{connection::Connection, courier::Counter, desk::Desk};
use crate::locator::Locator;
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

pub(super) enum Order {
    Send(Vec<(Destination, Vec<u8>)>),
    Subscribe(Destination, bool),
    Serve(Label, File),
    Move(Locator, Reply<()>),
    /// From the thread that has tried.
    Connected(Result<Box<Connection>>),
    Stop,
}

enum Attempt {
    /// None is under way, and none begins before this.
    Idle(Instant),
    /// With whoever asked for it, if it is a move.
    Connecting(Option<Reply<()>>),
    /// The new connection listens already, and takes over at this time.
    Spreading(Box<Connection>, Instant, Reply<()>),
}

pub(super) struct Worker {
    me: PeerId,
    environment: [u8; 16],
    /// The next to try is first.
    relays: VecDeque<Locator>,
    desk: Arc<Desk>,
    orders: mpsc::Sender<Order>,
    current: Option<Box<Connection>>,
    attempt: Attempt,
    /// Attempts that have failed since there was a connection.
    failures: usize,
    /// Whether the user has been told that there is none.
    has_warned: bool,
    former: Option<(Box<Connection>, Instant)>,
    wanted: BTreeSet<Destination>,
    counter: Option<Counter>,
    labels: Vec<Label>,
}

/// Closing waits for the relay, which may be dead.
fn close(connection: Box<Connection>) {
    let _ = thread::Builder::new().spawn(move || drop(connection));
}

impl Worker {
    pub(super) fn new(
        me: PeerId,
        environment: [u8; 16],
        relays: VecDeque<Locator>,
        desk: Arc<Desk>,
        orders: mpsc::Sender<Order>,
    ) -> Self {
        let (current, failures, has_warned, former, counter, labels) = Default::default();
        let (attempt, wanted) = (Attempt::Idle(Instant::now()), [Destination::Peer(me)].into());
        Self {
            me,
            environment,
            relays,
            desk,
            orders,
            current,
            attempt,
            failures,
            has_warned,
            former,
            wanted,
            counter,
            labels,
        }
    }

    pub(super) fn run(mut self, orders: &mpsc::Receiver<Order>) {
        let mut next_look = Instant::now();
        loop {
            if next_look <= Instant::now() {
                next_look = Instant::now() + WATCH;
                self.look();
            }
            match orders.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                Ok(Order::Stop) => return,
                // What fails on a connection that has just died is done again on the next.
                Ok(order) => _ = self.obey(order),
                Err(_) => {}
            }
        }
    }

    fn obey(&mut self, order: Order) -> zenoh::Result<()> {
        match order {
            Order::Send(datagrams) => {
                self.desk.unsent.fetch_sub(datagrams.len(), Ordering::Relaxed);
                if let Some(connection) = &self.current {
                    datagrams.into_iter().try_for_each(|(to, it)| connection.send(to, it))?;
                }
            }
            Order::Subscribe(to, is_wanted) => {
                let is_change =
                    if is_wanted { self.wanted.insert(to) } else { self.wanted.remove(&to) };
                let desk = self.desk.clone();
                for connection in self.connections().filter(|_| is_change) {
                    if is_wanted {
                        subscribe(connection, to, &desk)?
                    } else {
                        connection.unsubscribe(to)
                    }
                }
            }
            Order::Serve(label, file) => {
                let counter = self.counter.take().map_or_else(|| Counter::start(self.me), Ok)?;
                if counter.add(&label, file) {
                    self.labels.push(label);
                    self.connections().for_each(|it| _ = counter.offer(&label, &it.session));
                }
                self.counter = Some(counter);
            }
            Order::Move(relay, done) => match (&self.current, &self.attempt) {
                (Some(current), _) if current.relay == relay => done.send(Ok(())),
                (Some(_), Attempt::Idle(_)) => self.connect(relay, Some(done)),
                _ => done.send(Err("a connection is being made already; try again soon".into())),
            },
            Order::Connected(outcome) => self.conclude(outcome),
            Order::Stop => {}
        }
        Ok(())
    }

    /// The present one, and the one that is about to be.
    fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        let next =
            if let Attempt::Spreading(next, ..) = &mut self.attempt { Some(next) } else { None };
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
            self.desk.news().relay = None;
            close(lost);
        }
        match std::mem::replace(&mut self.attempt, Attempt::Idle(now)) {
            Attempt::Idle(until) if until <= now && self.current.is_none() => self.try_next(),
            Attempt::Spreading(next, _, done) if !next.is_alive() => {
                done.send(Err(format!("the relay {} was lost during the move", next.relay).into()));
                close(next);
            }
            Attempt::Spreading(next, until, done) if until <= now || self.current.is_none() => {
                self.desk.news().moves += 1;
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

    fn connect(&mut self, relay: Locator, done: Option<Reply<()>>) {
        let patience = PATIENCE[usize::from(self.failures >= self.relays.len() || done.is_some())];
        let (desk, orders, environment) =
            (self.desk.clone(), self.orders.clone(), self.environment);
        let attempt = move || {
            let reported = relay.clone();
            let note_load = move |sample| desk.note_load(&reported, &sample);
            let outcome = Connection::new(relay, patience, environment, note_load);
            // If the worker has stopped, the connection is closed here.
            let _ = orders.send(Order::Connected(outcome.map(Box::new)));
        };
        self.attempt = Attempt::Connecting(done);
        if let Err(why) = thread::Builder::new().spawn(attempt) {
            self.conclude(Err(why.into()));
        }
    }

    fn conclude(&mut self, outcome: Result<Box<Connection>>) {
        let now = Instant::now();
        let Attempt::Connecting(done) = std::mem::replace(&mut self.attempt, Attempt::Idle(now))
        else {
            return;
        };
        match (outcome.and_then(|it| self.furnish(it)), done) {
            (Ok(connection), Some(done)) => {
                self.attempt = Attempt::Spreading(connection, now + SPREADING, done)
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
                    self.attempt = Attempt::Idle(now + RETRY);
                } else {
                    self.try_next();
                }
            }
        }
    }

    /// Declares on a new connection all that the old one had.
    fn furnish(&self, mut connection: Box<Connection>) -> Result<Box<Connection>> {
        let mut offers =
            self.counter.iter().flat_map(|it| self.labels.iter().map(move |label| (it, label)));
        (self.wanted.iter().try_for_each(|to| subscribe(&mut connection, *to, &self.desk)))
            .and_then(|()| offers.try_for_each(|(it, label)| it.offer(label, &connection.session)))
            .map_err(super::connection::plain)?;
        Ok(connection)
    }

    fn take_up(&mut self, connection: Box<Connection>) {
        let (relay, has_warned) = (connection.relay.clone(), std::mem::take(&mut self.has_warned));
        self.desk.tell(|news| {
            news.notes.extend(has_warned.then(|| format!("connected to the relay {relay}")));
            news.relay = Some(relay);
        });
        self.failures = 0;
        let former = self.current.replace(connection).map(|it| (it, Instant::now() + OVERLAP));
        std::mem::replace(&mut self.former, former).into_iter().for_each(|(it, _)| close(it));
    }

    fn warn(&mut self, text: String) {
        self.has_warned = true;
        self.desk.tell(|news| news.warnings.push(text));
    }
}

fn subscribe(connection: &mut Connection, to: Destination, desk: &Arc<Desk>) -> zenoh::Result<()> {
    let desk = desk.clone();
    connection.subscribe(to, move |sample| desk.take_in(&sample))
}
