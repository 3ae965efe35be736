//! The `transport` service in a browser: passes each call to the session's real transport, which a
//! gateway runs for this page. If the gateway goes, it moves to another.

use crate::{gateway_list::GatewayList, socket::Socket};
use madake_gateway::{
    Arrival, CALLS_PER_MESSAGE, CLIENT_KEEPALIVE_INTERVAL, Call, GatewayMessage, Hello, RouteId,
    VERSION, admission_key, proof,
};
use madake_kit::encoded;
use madake_module::abi::{RString, RVec};
use madake_module::{Host, NodeId, Place, Result, Time};
use madake_world::transport::{
    Carriage, ChannelId, Destination, Route, Status, Transport, TransportProvider,
};
use madake_world::{Batch, PeerId, udp::Address};
use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::{cell::RefCell, rc::Rc, time::Duration};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// A gateway is given up after this many checks with no message. Checks are counted, and not seconds,
/// since messages wait unread while the page is busy or asleep.
const MAX_SILENT_CHECKS: u32 = 6;
/// The user is told after this many checks without a gateway.
const CHECKS_BEFORE_WARNING: u32 = 12;
/// A peer's route is confirmed no more often than this, unless it has changed.
const CONFIRM_INTERVAL: Duration = Duration::from_millis(250);
/// While the socket has this many bytes to send, datagrams are dropped, as a network would.
const MAX_BACKLOG_BYTES: u32 = 1 << 20;
/// The most datagrams that wait for a connection.
const MAX_WAITING_DATAGRAMS: usize = 32;

/// How far a connection has come.
#[derive(Clone, Copy, PartialEq)]
enum ConnectionStep {
    AwaitingChallenge,
    /// The challenge is answered, so calls can be sent.
    Answered,
    Admitted,
}

struct Connection {
    socket: Socket,
    step: ConnectionStep,
    silent_checks: u32,
    last_sent: Time,
    /// The last route that was confirmed for each peer, and when.
    confirmed: HashMap<PeerId, (RouteId, Time)>,
}

pub(crate) struct GatewayTransport {
    host: Host<Self>,
    gateways: Rc<RefCell<GatewayList>>,
    receive: NodeId,
    flush: NodeId,
    check: NodeId,
    /// `None` until the consumer opens the transport.
    carriage: Option<Carriage>,
    connection: Option<Connection>,
    earlier_connections: u16,
    /// How many gateways have failed since the last check.
    recent_failures: usize,
    checks_without_gateway: u32,
    last_refusal: Option<String>,
    /// What a new gateway must be told.
    subscriptions: BTreeSet<ChannelId>,
    heartbeat_interval: Option<f64>,
    calls: Vec<Call>,
    arrived: Batch<Route>,
    status: Status,
}

/// A [`Route`] is an address, so a route's id is passed to the consumer as one.
fn to_route(id: RouteId) -> Route {
    Route(SocketAddr::from((Ipv4Addr::from_bits(id.0), 0)).into())
}

fn to_id(route: Route) -> RouteId {
    RouteId(if let IpAddr::V4(ip) = route.0.ip() { ip.to_bits() } else { 0 })
}

impl GatewayTransport {
    pub(crate) fn start(host: Host<Self>, gateways: Rc<RefCell<GatewayList>>) -> Result<Self> {
        host.offer::<Transport>()?;
        Ok(Self {
            receive: host.add_callback("arrivals", Place::Root, Self::receive_messages)?,
            flush: host.add_callback("flush", Place::Root, Self::flush)?,
            check: host.add_callback("check", Place::Root, Self::check_connection)?,
            host,
            gateways,
            carriage: None,
            connection: None,
            earlier_connections: 0,
            recent_failures: 0,
            checks_without_gateway: 0,
            last_refusal: None,
            subscriptions: BTreeSet::new(),
            heartbeat_interval: None,
            calls: Vec::new(),
            arrived: Batch::default(),
            status: Status { path: "gateway".into(), ..Status::default() },
        })
    }

    /// Connects to the next gateway. Once all have failed, that waits for the next check.
    fn reconnect(&mut self) {
        self.connection = None;
        self.calls.clear();
        let mut gateways = self.gateways.borrow_mut();
        while self.connection.is_none() && self.recent_failures < gateways.all().len() {
            self.recent_failures += 1;
            let reader = self.host.waker(self.receive);
            let socket = gateways.next().and_then(|url| Socket::connect(url.as_str(), reader));
            self.connection = socket.map(|socket| Connection {
                socket,
                step: ConnectionStep::AwaitingChallenge,
                silent_checks: 0,
                last_sent: self.host.now(),
                confirmed: HashMap::new(),
            });
        }
    }

    fn check_connection(&mut self) -> Result<()> {
        self.host.wake_at(self.check, Some(self.host.now() + CHECK_INTERVAL));
        self.recent_failures = 0;
        let must_move = std::mem::take(&mut self.gateways.borrow_mut().must_move);
        match &mut self.connection {
            Some(connection) if connection.silent_checks < MAX_SILENT_CHECKS && !must_move => {
                connection.silent_checks += 1
            }
            _ => self.reconnect(),
        }
        if self
            .connection
            .as_ref()
            .is_some_and(|connection| connection.step == ConnectionStep::Admitted)
        {
            self.checks_without_gateway = 0;
            return self.flush();
        }
        self.checks_without_gateway = self.checks_without_gateway.saturating_add(1);
        if self.checks_without_gateway == CHECKS_BEFORE_WARNING {
            let refusal = self.last_refusal.take();
            let problem = if self.gateways.borrow().live_link.is_relayed {
                format!(
                    "cannot use the relay: {:.200}",
                    refusal.unwrap_or("it does not answer".into())
                )
            } else {
                let why = refusal
                    .map_or("none answers".into(), |why| format!("one says that {why:.200}"));
                format!("a browser takes part through somebody who runs Madake itself, and {why}")
            };
            self.host.warn(format!("{problem}; the page keeps trying"));
        }
        Ok(())
    }

    fn receive_messages(&mut self) -> Result<()> {
        let Some(mut connection) = self.connection.take() else { return Ok(()) };
        let mut has_failed = connection.socket.is_closed();
        for message in connection.socket.take_messages() {
            connection.silent_checks = 0;
            match (postcard::from_bytes(&message), connection.step) {
                (
                    Ok(GatewayMessage::Challenge { version: VERSION, nonce }),
                    ConnectionStep::AwaitingChallenge,
                ) => {
                    self.answer_challenge(&connection.socket, |key| proof(key, &nonce));
                    connection.step = ConnectionStep::Answered;
                }
                (
                    Ok(GatewayMessage::RelayChallenge { version: VERSION, nonce }),
                    ConnectionStep::AwaitingChallenge,
                ) => {
                    self.answer_challenge(&connection.socket, |key| {
                        proof(&admission_key(key), &nonce)
                    });
                    connection.step = ConnectionStep::Answered;
                }
                (
                    Ok(GatewayMessage::Arrivals(arrivals)),
                    ConnectionStep::Answered | ConnectionStep::Admitted,
                ) => {
                    if connection.step == ConnectionStep::Answered {
                        self.gateways.borrow_mut().note_admission();
                    }
                    connection.step = ConnectionStep::Admitted;
                    for Arrival { route, datagram } in arrivals {
                        self.arrived.push(to_route(route), &datagram);
                    }
                }
                (Ok(GatewayMessage::Refusal(why)), _) => {
                    self.last_refusal = Some(why);
                    has_failed = true;
                }
                _ => {
                    self.last_refusal =
                        Some("it has another version of Madake; reload the page".into());
                    has_failed = true;
                }
            }
        }
        self.connection = Some(connection);
        if has_failed {
            self.reconnect();
        }
        Ok(())
    }

    /// `prove` makes the proof from the transport key.
    fn answer_challenge(&mut self, socket: &Socket, prove: impl Fn(&[u8; 32]) -> [u8; 32]) {
        let Some(Carriage { key, me, .. }) = &self.carriage else { return };
        let hello =
            Hello { proof: prove(key), me: *me, earlier_connections: self.earlier_connections };
        socket.send(&encoded(&hello));
        self.earlier_connections = self.earlier_connections.saturating_add(1);
        let subscriptions =
            self.subscriptions.iter().map(|channel| Call::Subscribe(*channel, true));
        self.calls.splice(..0, subscriptions.chain(self.heartbeat_interval.map(Call::NoteBeat)));
        self.host.wake_last(self.flush);
    }

    fn answered_connection(&mut self) -> Option<&mut Connection> {
        self.connection
            .as_mut()
            .filter(|connection| connection.step != ConnectionStep::AwaitingChallenge)
    }

    /// Queues a call for the end of the turn. With no connection it is dropped.
    fn call(&mut self, call: Call) -> Result<()> {
        if self.answered_connection().is_some() {
            self.calls.push(call);
            self.host.wake_last(self.flush);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let now = self.host.now();
        let Some(connection) = self.connection.as_mut() else { return Ok(()) };
        if connection.step == ConnectionStep::AwaitingChallenge {
            return Ok(());
        }
        for calls in std::mem::take(&mut self.calls).chunks(CALLS_PER_MESSAGE) {
            connection.socket.send(&encoded(&calls));
            connection.last_sent = now;
        }
        if now >= connection.last_sent + CLIENT_KEEPALIVE_INTERVAL {
            connection.socket.send(&encoded(&Vec::<Call>::new()));
            connection.last_sent = now;
        }
        Ok(())
    }
}

impl TransportProvider for GatewayTransport {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receive)
    }

    fn open(&mut self, carriage: Carriage) -> Result<()> {
        self.carriage = Some(carriage);
        self.check_connection()
    }

    fn contacts(&mut self) -> Result<RVec<RString>> {
        Ok(RVec::new())
    }

    fn groups(&mut self) -> Result<RVec<Address>> {
        Ok(RVec::new())
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        if wanted {
            self.subscriptions.insert(channel);
        } else {
            self.subscriptions.remove(&channel);
        }
        self.call(Call::Subscribe(channel, wanted))
    }

    fn confirm(&mut self, peer: PeerId, route: Route) -> Result<()> {
        let now = self.host.now();
        let id = to_id(route);
        let Some(connection) = self.answered_connection() else { return Ok(()) };
        let last = connection.confirmed.get(&peer);
        if last.is_some_and(|(last_id, time)| *last_id == id && now < *time + CONFIRM_INTERVAL) {
            return Ok(());
        }
        connection.confirmed.insert(peer, (id, now));
        self.call(Call::Confirm(peer, id))
    }

    fn forget(&mut self, peer: PeerId) -> Result<()> {
        if let Some(connection) = self.answered_connection() {
            connection.confirmed.remove(&peer);
        }
        self.call(Call::Forget(peer))
    }

    fn note_beat(&mut self, seconds: f64) -> Result<()> {
        self.heartbeat_interval = Some(seconds);
        self.call(Call::NoteBeat(seconds))
    }

    fn note_action(&mut self) -> Result<()> {
        self.call(Call::NoteAction)
    }

    /// The datagrams go at once, since the last ones are sent when no turn will follow.
    fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()> {
        let room = match self.answered_connection() {
            Some(connection) if connection.socket.backlog() > MAX_BACKLOG_BYTES => 0,
            Some(_) => usize::MAX,
            None => MAX_WAITING_DATAGRAMS.saturating_sub(self.calls.len()),
        };
        for (to, datagram) in datagrams.iter().take(room) {
            self.calls.push(Call::Send(to, datagram.into()));
            self.status.packets_sent += 1;
        }
        self.flush()
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.append(&mut self.arrived);
        Ok(())
    }

    fn status(&mut self) -> Result<Status> {
        Ok(self.status.clone())
    }
}
