//! The global tier: announces this process's session by SAP, and lists the others.

mod announcer;
mod command;
mod sap;
mod scan;
mod schedule;

use announcer::Announcer;
use command::SessionsCommand;
use madake_command::parse;
use madake_module::abi::{RNone, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::Batch;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::discovery::{Discovery, DiscoveryProvider, PublicSession};
use madake_world::udp::{SocketId, Udp};
use scan::SessionScan;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;

/// RFC 2974: the highest address of the scope that the sessions' own groups are in.
const SAP_GROUP: Ipv4Addr = Ipv4Addr::new(239, 195, 255, 255);
const SAP_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(SAP_GROUP, 9875));
/// SAP has no questions, so ours go to another port, where other programs do not hear them.
const QUERY_ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(SAP_GROUP, 9876));
const QUERY: &[u8] = b"madake?";
const DEFAULT_SCAN_DURATION: Duration = Duration::from_millis(1500);

struct DiscoveryModule {
    host: Host<Self>,
    udp: Udp,
    node: NodeId,
    /// The first sends.
    sockets: [SocketId; 3],
    announcer: Option<Announcer>,
    scans: Vec<SessionScan>,
    command: Option<(SessionsCommand, Ticket<RVec<PublicSession>>, Reply<u8>)>,
}

impl Module for DiscoveryModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let (udp, node) =
            (host.service::<Udp>()?, host.add_callback("update", Place::Root, Self::update)?);
        let sockets = [
            udp.bind_any(node)?,
            udp.join(SAP_ADDRESS.into(), RNone, node)?,
            udp.join(QUERY_ADDRESS.into(), RNone, node)?,
        ];
        let SocketAddr::V4(source) = udp.address(sockets[0])?.into() else {
            return Err("sessions are announced only by IPv4".into());
        };
        let announcer = Announcer::new(&host, *source.ip())?;
        host.offer::<Discovery>()?;
        host.offer::<Command>()?;
        host.wake(node);
        Ok(Self { host, udp, node, sockets, announcer, scans: Vec::new(), command: None })
    }
}

impl DiscoveryModule {
    fn update(&mut self) -> Result<()> {
        self.receive_packets()?;
        let now = self.host.now();
        if let Some(packet) = self.announcer.as_mut().and_then(|it| it.poll_packet(now)) {
            self.send(SAP_ADDRESS, &packet)?;
        }
        if self.scans.iter_mut().any(|scan| scan.poll_query(now)) {
            self.send(QUERY_ADDRESS, QUERY)?;
        }
        self.scans.extract_if(.., |scan| scan.is_over(now)).for_each(SessionScan::finish);
        let deadlines = self.scans.iter().map(SessionScan::deadline);
        self.host.wake_at(
            self.node,
            deadlines.chain(self.announcer.as_ref().map(Announcer::deadline)).min(),
        );
        self.finish_command()
    }

    fn receive_packets(&mut self) -> Result<()> {
        let (now, ours, mut arrived) =
            (self.host.now(), self.udp.address(self.sockets[0])?, Batch::default());
        self.sockets.iter().try_for_each(|socket| self.udp.receive(*socket, &mut arrived))?;
        for (sender, packet) in arrived.iter() {
            let message = sap::parse(sender.into(), packet);
            match &mut self.announcer {
                Some(announcer) if packet == QUERY => announcer.handle_query(now),
                Some(announcer) if sender != ours => {
                    announcer.handle_packet(now, packet, message.as_ref())
                }
                _ => {}
            }
            if let Some(message) = message {
                self.scans.iter_mut().for_each(|scan| scan.handle_message(&message));
            }
        }
        Ok(())
    }

    fn scan(&mut self, length: Duration, reply: Reply<RVec<PublicSession>>) {
        self.scans.push(SessionScan::new(self.host.now(), length, reply));
        self.host.wake(self.node);
    }

    fn finish_command(&mut self) -> Result<()> {
        let Some(sessions) = self.command.as_ref().and_then(|(_, ticket, _)| ticket.redeem())
        else {
            return Ok(());
        };
        let (sessions, console) = (sessions?, self.host.service::<Console>()?);
        if sessions.is_empty() {
            self.host.info("No public session answers. One is started with `madake host --public`, and --lan looks beyond this machine.");
        }
        if let Some((command, _, done)) = self.command.take() {
            done.send(command.print(&sessions, &console).map(|()| 0));
        }
        Ok(())
    }

    fn send(&self, to: SocketAddr, packet: &[u8]) -> Result<()> {
        self.udp.send(self.sockets[0], &Batch::of(to.into(), packet))
    }
}

impl DiscoveryProvider for DiscoveryModule {
    fn list(&mut self, reply: Reply<RVec<PublicSession>>) -> Result<()> {
        self.scan(DEFAULT_SCAN_DURATION, reply);
        Ok(())
    }
}

impl CommandProvider for DiscoveryModule {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((command, done)) = parse::<SessionsCommand>(&arguments, done) else {
            return Ok(());
        };
        let (reply, ticket) = self.host.ticket(self.node);
        self.scan(command.length.unwrap_or(DEFAULT_SCAN_DURATION), reply);
        self.command = Some((command, ticket, done));
        Ok(())
    }
}

impl Drop for DiscoveryModule {
    fn drop(&mut self) {
        // If `udp` has stopped, its sockets went with it, and listeners notice the silence.
        if let Some(packet) = self.announcer.as_ref().and_then(Announcer::deletion) {
            let _ = self.send(SAP_ADDRESS, &packet);
        }
        self.sockets.iter().for_each(|socket| _ = self.udp.close(*socket));
    }
}

madake_module::export_module!(DiscoveryModule);
