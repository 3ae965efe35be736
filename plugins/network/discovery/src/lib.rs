//! The `discovery` module: announces this process's session by SAP, and lists the other sessions on
//! the network. The specification is `docs/protocols/discovery.md`.

mod announcer;
mod sap;
mod scan;
mod schedule;

use announcer::Announcer;
use madake_module::abi::{RNone, ROption, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Time};
use madake_world::Batch;
use madake_world::discovery::{Discovery, DiscoveryProvider, PublicSession};
use madake_world::udp::{SocketId, Udp};
use scan::SessionScan;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;
use tracing::debug;

/// The group for announcements. RFC 2974 prescribes the highest address of the multicast scope that
/// the sessions' own groups are in.
const SAP_GROUP: Ipv4Addr = Ipv4Addr::new(239, 195, 255, 255);
const SAP_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(SAP_GROUP, 9875));
/// SAP has no queries, so ours go to another port, where other SAP programs do not hear them.
const QUERY_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(SAP_GROUP, 9876));
/// The whole of a query packet, which asks every session to announce itself now.
const QUERY: &[u8] = b"madake?";
const DEFAULT_SCAN_DURATION: Duration = Duration::from_millis(1500);

struct DiscoveryModule {
    host: Host<Self>,
    udp: Udp,
    node: NodeId,
    /// The socket that announcements and queries are sent from.
    sending_socket: SocketId,
    /// The sockets that have joined the group, for announcements and for queries.
    listening_sockets: [SocketId; 2],
    /// `None` if this process is in no session.
    announcer: Option<Announcer>,
    scans: Vec<SessionScan>,
}

impl Module for DiscoveryModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let udp: Udp = host.service()?;
        let node = host.add_callback("update", Place::Root, Self::update)?;
        let sending_socket = udp.bind_any(node)?;
        let listening_sockets = [
            udp.join(SAP_ADDRESS.into(), RNone, node)?,
            udp.join(QUERY_ADDRESS.into(), RNone, node)?,
        ];
        let SocketAddr::V4(source) = udp.address(sending_socket)?.into() else {
            return Err("sessions are announced only by IPv4".into());
        };
        let announcer = Announcer::new(&host, *source.ip(), node)?;
        debug!(%source, group = %SAP_ADDRESS, is_announcing = announcer.is_some(), "listening for sessions");
        host.offer::<Discovery>()?;
        host.wake(node);
        Ok(Self {
            host,
            udp,
            node,
            sending_socket,
            listening_sockets,
            announcer,
            scans: Vec::new(),
        })
    }
}

impl DiscoveryModule {
    fn update(&mut self) -> Result<()> {
        self.receive_packets()?;
        let now = self.host.now();
        if let Some(Err(error)) = self.announcer.as_mut().map(Announcer::receive_link) {
            self.host.warn(format!("the session works, but is not announced: {error}"));
            self.announcer = None;
        }
        if let Some(announcer) = &mut self.announcer
            && let Some(packet) = announcer.poll_packet(now)
        {
            self.send(SAP_ADDRESS, &packet)?;
        }
        if self.scans.iter_mut().any(|scan| scan.poll_query(now)) {
            self.send(QUERY_ADDRESS, QUERY)?;
        }
        for scan in self.scans.extract_if(.., |scan| scan.is_over(now)) {
            scan.finish();
        }
        let deadlines = self.scans.iter().map(SessionScan::deadline);
        let deadline = deadlines.chain(self.announcer.as_ref().and_then(Announcer::deadline)).min();
        self.host.wake_at(self.node, deadline);
        Ok(())
    }

    fn receive_packets(&mut self) -> Result<()> {
        let now = self.host.now();
        let own_address = self.udp.address(self.sending_socket)?;
        let mut arrived = Batch::default();
        for socket in self.sockets() {
            self.udp.receive(socket, &mut arrived)?;
        }
        for (sender, packet) in arrived.iter() {
            let message = sap::parse(sender.into(), packet);
            match &mut self.announcer {
                Some(announcer) if packet == QUERY => announcer.handle_query(now),
                Some(announcer) if sender != own_address => {
                    announcer.handle_packet(now, packet, message.as_ref())
                }
                _ => {}
            }
            if let Some(message) = message {
                for scan in &mut self.scans {
                    scan.handle_message(&message);
                }
            }
        }
        Ok(())
    }

    fn sockets(&self) -> [SocketId; 3] {
        let [announcements, queries] = self.listening_sockets;
        [self.sending_socket, announcements, queries]
    }

    fn send(&self, to: SocketAddr, packet: &[u8]) -> Result<()> {
        self.udp.send(self.sending_socket, &Batch::of(to.into(), packet))
    }
}

impl DiscoveryProvider for DiscoveryModule {
    fn list(&mut self, end: ROption<Time>, reply: Reply<RVec<PublicSession>>) -> Result<()> {
        let now = self.host.now();
        let duration = end.map_or(DEFAULT_SCAN_DURATION, |end| end.since(now));
        self.scans.push(SessionScan::new(now, duration, reply));
        self.host.wake(self.node);
        Ok(())
    }
}

impl Drop for DiscoveryModule {
    fn drop(&mut self) {
        // Sending fails if `udp` has stopped. Listeners then notice that the announcements end.
        if let Some(packet) = self.announcer.as_ref().and_then(Announcer::deletion) {
            let _ = self.send(SAP_ADDRESS, &packet);
        }
        for socket in self.sockets() {
            let _ = self.udp.close(socket);
        }
    }
}

madake_module::export_module!(DiscoveryModule);
