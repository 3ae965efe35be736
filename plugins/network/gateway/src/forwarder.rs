//! The gateway's side of one browser: makes its calls on a transport, within limits.

use crate::message::{Arrival, Call, MAX_SUBSCRIPTIONS, RouteId};
use madake_module::Result;
use madake_world::transport::{ChannelId, MAX_DATAGRAM, Route, Transport};
use madake_world::{Batch, PeerId, udp::Address};
use std::collections::{BTreeMap, BTreeSet};

/// Past this many routes, all are forgotten. Those in use get new ids with their next datagrams.
const MAX_ROUTES: usize = 4096;
const MAX_CONFIRMED_PEERS: usize = 16_384;
/// The longest heartbeat interval that a browser may state, in seconds.
const MAX_HEARTBEAT_INTERVAL: f64 = 3600.0;

/// Drives one browser's instance of the session's transport.
///
/// The browser can confirm only a route along which the transport has received something, so it
/// cannot have a packet sent to an address of its choice.
pub struct Forwarder {
    transport: Transport,
    has_cells: bool,
    subscriptions: BTreeSet<ChannelId>,
    confirmed: BTreeSet<PeerId>,
    route_ids: BTreeMap<Address, RouteId>,
    routes: BTreeMap<RouteId, Route>,
    last_route_id: u32,
}

impl Forwarder {
    /// `transport` must be open, in the browser's name. `has_cells` says whether the world has cells.
    pub fn new(transport: Transport, has_cells: bool) -> Self {
        Self {
            transport,
            has_cells,
            subscriptions: BTreeSet::new(),
            confirmed: BTreeSet::new(),
            route_ids: BTreeMap::new(),
            routes: BTreeMap::new(),
            last_route_id: 0,
        }
    }

    /// Makes the calls in one of the browser's messages. After an error, close the connection.
    pub fn handle_message(&mut self, message: &[u8]) -> Result<()> {
        let calls: Vec<Call> = postcard::from_bytes(message).or(Err("a message is malformed"))?;
        let mut datagrams = Batch::default();
        for call in calls {
            match call {
                Call::Send(_, datagram) if datagram.len() > MAX_DATAGRAM => {
                    return Err("a datagram is too long".into());
                }
                Call::Send(to, datagram) => datagrams.push(to, &datagram),
                Call::Subscribe(channel, is_wanted) => self.subscribe(channel, is_wanted)?,
                Call::Confirm(peer, id) => self.confirm(peer, id)?,
                Call::Forget(peer) => {
                    self.confirmed.remove(&peer);
                    self.transport.forget(peer)?;
                }
                Call::NoteBeat(seconds) => {
                    if !(0.0..=MAX_HEARTBEAT_INTERVAL).contains(&seconds) {
                        return Err("a heartbeat interval is out of range".into());
                    }
                    self.transport.note_beat(seconds)?;
                }
                Call::NoteAction => self.transport.note_action()?,
                Call::WatchMembers | Call::HearDirectly(..) => {}
            }
        }
        self.transport.send(&datagrams)
    }

    /// Takes the datagrams that the transport has received.
    pub fn take_arrivals(&mut self) -> Result<Vec<Arrival>> {
        let mut received = Batch::default();
        self.transport.receive(&mut received)?;
        let datagrams = received.iter().filter(|(_, datagram)| datagram.len() <= MAX_DATAGRAM);
        let arrival = |(route, datagram): (Route, &[u8])| Arrival {
            route: self.id_of(route),
            datagram: datagram.into(),
        };
        Ok(datagrams.map(arrival).collect())
    }

    fn subscribe(&mut self, channel: ChannelId, is_wanted: bool) -> Result<()> {
        if channel.0 >= ChannelId::FIRST_OF_CELLS.0 && !self.has_cells {
            return Err("the session has no cells".into());
        } else if is_wanted {
            self.subscriptions.insert(channel);
        } else {
            self.subscriptions.remove(&channel);
        }
        if self.subscriptions.len() > MAX_SUBSCRIPTIONS {
            return Err(format!("a browser may subscribe to {MAX_SUBSCRIPTIONS} channels").into());
        }
        self.transport.subscribe(channel, is_wanted)
    }

    fn confirm(&mut self, peer: PeerId, id: RouteId) -> Result<()> {
        let Some(route) = self.routes.get(&id) else { return Ok(()) };
        self.confirmed.insert(peer);
        if self.confirmed.len() > MAX_CONFIRMED_PEERS {
            return Err(format!("a browser may have {MAX_CONFIRMED_PEERS} peers").into());
        }
        self.transport.confirm(peer, *route)
    }

    fn id_of(&mut self, route: Route) -> RouteId {
        if let Some(id) = self.route_ids.get(&route.0) {
            return *id;
        }
        if self.routes.len() >= MAX_ROUTES {
            self.routes.clear();
            self.route_ids.clear();
        }
        self.last_route_id = self.last_route_id.wrapping_add(1);
        let id = RouteId(self.last_route_id);
        self.route_ids.insert(route.0, id);
        self.routes.insert(id, route);
        id
    }
}
