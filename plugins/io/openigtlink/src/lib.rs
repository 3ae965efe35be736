//! OpenIGTLink: objects go out as transforms, and transforms come in as tools.

mod axes;
mod catalogue;
mod connection;
mod device_names;
mod dialler;
mod incoming;
mod inflow;
mod message;
mod outgoing;

use axes::WireAxes;
use catalogue::Catalogue;
use connection::Connection;
use device_names::DeviceNames;
use dialler::Dialler;
use inflow::{Inflow, Timeout};
use madake_module::abi::RVec;
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::Axes;
use madake_world::tracker::{Reading, Tracker, TrackerProvider};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

const USUAL_PORT: u16 = 18944;
const MAX_CONNECTIONS: usize = 16;
/// The least time between two sendings, and between two looks at which objects there are.
const INTERVAL: Duration = Duration::from_micros(16_667);
const LISTING_INTERVAL: Duration = Duration::from_millis(250);

struct Bridge {
    host: Host<Self>,
    receiving: NodeId,
    sending: NodeId,
    listener: Option<TcpListener>,
    server: Option<(String, Dialler)>,
    connections: Vec<Connection>,
    axes: WireAxes,
    timeout: Timeout,
    inflow: Inflow,
    /// So that each is made once.
    complaints: BTreeSet<String>,
    catalogue: Option<Catalogue>,
    device_names: DeviceNames,
    /// Whether the scene has changed since the catalogue was renewed.
    is_outdated: bool,
    next_listing: Time,
    next_sending: Time,
}

impl Module for Bridge {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Tracker>()?;
        let receiving = host.add_callback("receive", Place::Root, Self::receive)?;
        let sending = host.add_callback("send", Place::Root, Self::send)?;
        let catalogue = Catalogue::find(&host);
        if let Some(catalogue) = &catalogue {
            host.add_callback("scene", Place::After(catalogue.scene.node()?), |this| {
                this.is_outdated = true;
                this.host.wake_at(this.sending, Some(this.next_sending));
                Ok(())
            })?;
        }
        let server = host.setting::<String>("openigtlink.connect")?.map(with_port);
        let usual = server.is_none().then_some((Ipv4Addr::LOCALHOST, USUAL_PORT).into());
        let listener =
            host.setting("openigtlink.listen")?.or(usual).map(|it| listen(&host, it, receiving));
        let timeout = host.setting::<humantime::Duration>("openigtlink.timeout")?;
        let is_ras = host.setting("openigtlink.ras")?.unwrap_or(true);
        let (connections, inflow, complaints, next_listing, next_sending) = Default::default();
        Ok(Self {
            listener: listener.transpose()?,
            server: server
                .map(|it| {
                    Dialler::start(it.clone(), false, host.waker(receiving))
                        .map(|dialler| (it, dialler))
                })
                .transpose()?,
            axes: WireAxes(if is_ras { Axes::Ras } else { Axes::YUp }),
            timeout: Timeout::from_setting(timeout.map(Into::into)),
            device_names: DeviceNames::default(),
            is_outdated: true,
            host,
            receiving,
            sending,
            connections,
            inflow,
            complaints,
            catalogue,
            next_listing,
            next_sending,
        })
    }
}

fn with_port(server: String) -> String {
    match server.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, USUAL_PORT).to_string(),
        Err(_) if server.contains(':') => server,
        Err(_) => format!("{server}:{USUAL_PORT}"),
    }
}

fn listen(host: &Host<Bridge>, address: SocketAddr, node: NodeId) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(|why| {
        format!("cannot listen at {address}: {why}; choose another with openigtlink.listen")
    })?;
    listener.set_nonblocking(true)?;
    host.info(format!("OpenIGTLink listens at {}", listener.local_addr()?));
    host.wake_when_readable(node, &listener).map(|()| listener)
}

impl Bridge {
    fn receive(&mut self) -> Result<()> {
        self.inflow.readings.clear();
        self.take_connections();
        for mut connection in std::mem::take(&mut self.connections) {
            match self.hear(&mut connection) {
                Ok(()) => self.connections.push(connection),
                Err(why) => self.part(connection, why)?,
            }
        }
        let deadline = self.inflow.expire(self.host.now(), self.timeout);
        self.host.wake_at(self.receiving, deadline);
        Ok(())
    }

    fn take_connections(&mut self) {
        let accepted = std::iter::from_fn(|| self.listener.as_ref()?.accept().ok());
        let mut streams = Vec::from_iter(accepted.map(|(stream, _)| (stream, false)));
        streams.truncate(MAX_CONNECTIONS.saturating_sub(self.connections.len()));
        if let Some((address, dialler)) = &self.server {
            for outcome in dialler.outcomes.try_iter() {
                match outcome {
                    Ok(stream) => streams.push((stream, true)),
                    Err(why) => self.host.warn(format!(
                        "cannot reach an OpenIGTLink server at {address}: {why}. Trying again"
                    )),
                }
            }
        }
        for (stream, was_dialled) in streams {
            if let Err(why) = self.adopt(stream, was_dialled) {
                self.host.warn(format!("an OpenIGTLink connection has failed at once: {why}"));
            }
        }
    }

    fn adopt(&mut self, stream: TcpStream, was_dialled: bool) -> Result<()> {
        let node = self.host.add_callback("connection", Place::Root, |this| {
            this.host.wake(this.receiving);
            Ok(())
        })?;
        let watched = self.host.wake_when_readable(node, &stream);
        let connection = watched.and_then(|()| Connection::new(stream, node, was_dialled));
        let connection = connection.or_else(|why| self.close(node, was_dialled).and(Err(why)))?;
        self.host.info(format!("OpenIGTLink is connected with {}", connection.peer));
        self.connections.push(connection);
        self.host.wake(self.sending);
        Ok(())
    }

    fn hear(&mut self, connection: &mut Connection) -> Result<()> {
        let Some(messages) = connection.receive()? else { return Ok(()) };
        self.host.wake(self.receiving);
        let sender = connection.peer;
        for message in messages {
            let transforms =
                message.ok_or(incoming::DAMAGED.into()).and_then(|it| incoming::transforms(&it));
            match transforms {
                Ok(transforms) => {
                    for transform in transforms {
                        if let Err(what) =
                            self.inflow.take(transform, sender, self.host.now(), self.axes)
                        {
                            self.complain(sender, &what);
                        }
                    }
                }
                Err(what) => self.complain(sender, &what),
            }
        }
        Ok(())
    }

    fn complain(&mut self, sender: SocketAddr, what: &madake_module::Error) {
        if self.complaints.insert(what.to_string()) {
            self.host.warn(format!("{sender} has sent {what}; such are ignored"));
        }
    }

    fn part(&mut self, connection: Connection, why: madake_module::Error) -> Result<()> {
        self.host.info(format!("OpenIGTLink has lost {}: {why}", connection.peer));
        self.inflow.lose_sender(connection.peer, self.host.now());
        self.close(connection.node, connection.was_dialled)
    }

    fn close(&mut self, node: NodeId, was_dialled: bool) -> Result<()> {
        self.host.prune(node);
        if let Some((address, dialler)) = self.server.as_mut().filter(|_| was_dialled) {
            *dialler = Dialler::start(address.clone(), true, self.host.waker(self.receiving))?;
        }
        Ok(())
    }

    /// A connection that is behind gets nothing new, and the latest of everything when it has caught up.
    fn send(&mut self) -> Result<()> {
        let now = self.host.now();
        let Some(catalogue) = self.catalogue.as_mut().filter(|_| !self.connections.is_empty())
        else {
            return Ok(());
        };
        if self.is_outdated && now >= self.next_listing {
            (self.is_outdated, self.next_listing) = (false, now + LISTING_INTERVAL);
            catalogue.renew(&self.host, self.sending)?;
        }
        let placements = catalogue.placements(&self.host, now, self.axes);
        self.device_names.keep_only(&placements.iter().map(|it| it.id).collect());
        let mut is_done = !self.is_outdated && placements.iter().all(|it| it.rests);
        for connection in &mut self.connections {
            if connection.flush() {
                let told = std::mem::take(&mut connection.told);
                for placement in &placements {
                    let matrix = self.axes.matrix(placement.pose, placement.scale);
                    if told.get(&placement.id) != Some(&matrix) {
                        let name = self.device_names.of(placement.id, placement.name);
                        connection.queue(&outgoing::transform(name, matrix));
                    }
                    connection.told.insert(placement.id, matrix);
                }
            } else {
                is_done = false;
            }
            is_done &= connection.flush();
        }
        self.next_sending = now + INTERVAL;
        self.host.wake_at(self.sending, (!is_done).then_some(self.next_sending));
        Ok(())
    }
}

impl TrackerProvider for Bridge {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receiving)
    }

    fn readings(&mut self) -> Result<RVec<Reading>> {
        Ok(self.inflow.readings.clone())
    }
}

madake_module::export_module!(Bridge);

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_without_a_port_gets_the_usual_one() {
        let found =
            ["::1", "[::1]", "[::1]:7", "plus", "plus:7"].map(|it| super::with_port(it.into()));
        assert_eq!(found, ["[::1]:18944", "[::1]:18944", "[::1]:7", "plus:18944", "plus:7"]);
    }
}
