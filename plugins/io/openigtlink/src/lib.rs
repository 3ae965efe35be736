//! An OpenIGTLink client and server. The session's objects are sent as TRANSFORM messages, and the
//! transforms that arrive are offered as tools through `tracker/1`.

mod axes;
mod connection;
mod connector;
mod device_names;
mod incoming;
mod incoming_tools;
mod message;
mod outgoing;
mod outgoing_objects;

use axes::WireAxes;
use connection::IgtlConnection;
use connector::Connector;
use device_names::DeviceNames;
use incoming_tools::{IncomingTools, ToolTimeout};
use madake_module::abi::RVec;
use madake_module::{Host, Module, NodeId, Place, Result, Time};
use madake_world::Axes;
use madake_world::tracker::{Reading, Tracker, TrackerProvider};
use outgoing_objects::OutgoingObjects;
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

const DEFAULT_PORT: u16 = 18944;
const MAX_CONNECTIONS: usize = 16;
/// The shortest time between two rounds of TRANSFORM messages: 60 rounds a second.
const SEND_INTERVAL: Duration = Duration::from_micros(16_667);
/// The shortest time between two listings of the session's objects.
const OBJECT_REFRESH_INTERVAL: Duration = Duration::from_millis(250);

/// The server that `openigtlink.connect` names.
struct RemoteServer {
    address: String,
    connector: Connector,
}

struct IgtlBridge {
    host: Host<Self>,
    receive_node: NodeId,
    send_node: NodeId,
    listener: Option<TcpListener>,
    server: Option<RemoteServer>,
    connections: Vec<IgtlConnection>,
    axes: WireAxes,
    timeout: ToolTimeout,
    incoming_tools: IncomingTools,
    /// The problems that have been warned of, so that each warning is given once.
    warnings: BTreeSet<String>,
    /// The objects to send. None outside a session.
    outgoing_objects: Option<OutgoingObjects>,
    device_names: DeviceNames,
    /// Whether the scene has changed since `outgoing_objects` was last refreshed.
    has_scene_changed: bool,
    next_refresh: Time,
    next_send: Time,
}

impl Module for IgtlBridge {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Tracker>()?;
        let receive_node = host.add_callback("receive", Place::Root, Self::receive)?;
        let send_node = host.add_callback("send", Place::Root, Self::send)?;
        let outgoing_objects = OutgoingObjects::find(&host);
        if let Some(outgoing_objects) = &outgoing_objects {
            host.add_callback("scene", Place::After(outgoing_objects.scene.node()?), |this| {
                this.has_scene_changed = true;
                this.host.wake_at(this.send_node, Some(this.next_send));
                Ok(())
            })?;
        }
        let server_address = host.setting::<String>("openigtlink.connect")?.map(with_default_port);
        let default_address =
            server_address.is_none().then_some((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        let listener = match host.setting("openigtlink.listen")?.or(default_address) {
            Some(address) => Some(listen(&host, address, receive_node)?),
            None => None,
        };
        let timeout = host.setting::<humantime::Duration>("openigtlink.timeout")?;
        let is_ras = host.setting("openigtlink.ras")?.unwrap_or(true);
        let server = match server_address {
            Some(address) => {
                let connector = Connector::start(address.clone(), false, host.waker(receive_node))?;
                Some(RemoteServer { address, connector })
            }
            None => None,
        };
        Ok(Self {
            host,
            receive_node,
            send_node,
            listener,
            server,
            connections: Vec::new(),
            axes: WireAxes(if is_ras { Axes::Ras } else { Axes::YUp }),
            timeout: ToolTimeout::from_setting(timeout.map(Into::into)),
            incoming_tools: IncomingTools::default(),
            warnings: BTreeSet::new(),
            outgoing_objects,
            device_names: DeviceNames::default(),
            has_scene_changed: true,
            next_refresh: Time::default(),
            next_send: Time::default(),
        })
    }
}

/// Adds the default port to a host name or IP address that has none.
fn with_default_port(server: String) -> String {
    match server.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => SocketAddr::new(ip, DEFAULT_PORT).to_string(),
        Err(_) if server.contains(':') => server,
        Err(_) => format!("{server}:{DEFAULT_PORT}"),
    }
}

fn listen(host: &Host<IgtlBridge>, address: SocketAddr, node: NodeId) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(|why| {
        format!("cannot listen at {address}: {why}; choose another with openigtlink.listen")
    })?;
    listener.set_nonblocking(true)?;
    host.info(format!("OpenIGTLink listens at {}", listener.local_addr()?));
    host.wake_when_readable(node, &listener)?;
    Ok(listener)
}

impl IgtlBridge {
    fn receive(&mut self) -> Result<()> {
        self.incoming_tools.readings.clear();
        self.accept_connections();
        for mut connection in std::mem::take(&mut self.connections) {
            match self.read_from(&mut connection) {
                Ok(()) => self.connections.push(connection),
                Err(why) => self.handle_disconnect(connection, why)?,
            }
        }
        let deadline = self.incoming_tools.expire(self.host.now(), self.timeout);
        self.host.wake_at(self.receive_node, deadline);
        Ok(())
    }

    /// Takes new clients from the listener, and a new connection to the server from the connector.
    fn accept_connections(&mut self) {
        let accepted = std::iter::from_fn(|| self.listener.as_ref()?.accept().ok());
        let mut streams = Vec::from_iter(accepted.map(|(stream, _)| (stream, false)));
        streams.truncate(MAX_CONNECTIONS.saturating_sub(self.connections.len()));
        if let Some(RemoteServer { address, connector }) = &self.server {
            for outcome in connector.outcomes.try_iter() {
                match outcome {
                    Ok(stream) => streams.push((stream, true)),
                    Err(why) => self.host.warn(format!(
                        "cannot reach an OpenIGTLink server at {address}: {why}. Trying again"
                    )),
                }
            }
        }
        for (stream, is_outbound) in streams {
            if let Err(why) = self.add_connection(stream, is_outbound) {
                self.host.warn(format!("an OpenIGTLink connection has failed at once: {why}"));
            }
        }
    }

    fn add_connection(&mut self, stream: TcpStream, is_outbound: bool) -> Result<()> {
        let node = self.host.add_callback("connection", Place::Root, |this| {
            this.host.wake(this.receive_node);
            Ok(())
        })?;
        let watched = self.host.wake_when_readable(node, &stream);
        let connection = watched.and_then(|()| IgtlConnection::new(stream, node, is_outbound));
        let connection = match connection {
            Ok(connection) => connection,
            Err(why) => {
                self.release_connection(node, is_outbound)?;
                return Err(why);
            }
        };
        self.host.info(format!("OpenIGTLink is connected with {}", connection.peer));
        self.connections.push(connection);
        self.host.wake(self.send_node);
        Ok(())
    }

    fn read_from(&mut self, connection: &mut IgtlConnection) -> Result<()> {
        let Some(messages) = connection.receive()? else { return Ok(()) };
        self.host.wake(self.receive_node);
        let sender = connection.peer;
        for message in messages {
            let transforms = message
                .ok_or(incoming::DAMAGED.into())
                .and_then(|message| incoming::transforms(&message));
            match transforms {
                Ok(transforms) => {
                    for transform in transforms {
                        if let Err(problem) = self.incoming_tools.handle_transform(
                            transform,
                            sender,
                            self.host.now(),
                            self.axes,
                        ) {
                            self.warn_once(sender, &problem);
                        }
                    }
                }
                Err(problem) => self.warn_once(sender, &problem),
            }
        }
        Ok(())
    }

    fn warn_once(&mut self, sender: SocketAddr, problem: &madake_module::Error) {
        if self.warnings.insert(problem.to_string()) {
            self.host.warn(format!("{sender} has sent {problem}; such are ignored"));
        }
    }

    fn handle_disconnect(
        &mut self,
        connection: IgtlConnection,
        why: madake_module::Error,
    ) -> Result<()> {
        self.host.info(format!("OpenIGTLink has lost {}: {why}", connection.peer));
        self.incoming_tools.handle_disconnect(connection.peer, self.host.now());
        self.release_connection(connection.node, connection.is_outbound)
    }

    /// Removes a closed connection's callback. If the connection was to the server, starts to
    /// reconnect.
    fn release_connection(&mut self, node: NodeId, is_outbound: bool) -> Result<()> {
        self.host.prune(node);
        if let Some(RemoteServer { address, connector }) =
            self.server.as_mut().filter(|_| is_outbound)
        {
            *connector =
                Connector::start(address.clone(), true, self.host.waker(self.receive_node))?;
        }
        Ok(())
    }

    /// Sends each connection the transforms that have changed. A connection with unsent output is
    /// skipped, and gets the latest transforms once it has caught up.
    fn send(&mut self) -> Result<()> {
        let now = self.host.now();
        let Some(outgoing_objects) =
            self.outgoing_objects.as_mut().filter(|_| !self.connections.is_empty())
        else {
            return Ok(());
        };
        if self.has_scene_changed && now >= self.next_refresh {
            self.has_scene_changed = false;
            self.next_refresh = now + OBJECT_REFRESH_INTERVAL;
            outgoing_objects.refresh(&self.host, self.send_node)?;
        }
        let model_transforms = outgoing_objects.model_transforms(&self.host, now, self.axes);
        self.device_names.retain(&model_transforms.iter().map(|model| model.id).collect());
        let mut is_done =
            !self.has_scene_changed && model_transforms.iter().all(|model| model.is_at_rest);
        for connection in &mut self.connections {
            if connection.flush() {
                let last_sent = std::mem::take(&mut connection.last_sent);
                for model in &model_transforms {
                    let matrix = self.axes.matrix(model.pose, model.scale);
                    if last_sent.get(&model.id) != Some(&matrix) {
                        let name = self.device_names.assign(model.id, model.name);
                        connection.queue(&outgoing::transform(name, matrix));
                    }
                    connection.last_sent.insert(model.id, matrix);
                }
            } else {
                is_done = false;
            }
            is_done &= connection.flush();
        }
        self.next_send = now + SEND_INTERVAL;
        self.host.wake_at(self.send_node, (!is_done).then_some(self.next_send));
        Ok(())
    }
}

impl TrackerProvider for IgtlBridge {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receive_node)
    }

    fn readings(&mut self) -> Result<RVec<Reading>> {
        Ok(self.incoming_tools.readings.clone())
    }
}

madake_module::export_module!(IgtlBridge);

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_without_a_port_gets_the_default_port() {
        let found = ["::1", "[::1]", "[::1]:7", "plus", "plus:7"]
            .map(|server| super::with_default_port(server.into()));
        assert_eq!(found, ["[::1]:18944", "[::1]:18944", "[::1]:7", "plus:18944", "plus:7"]);
    }
}
