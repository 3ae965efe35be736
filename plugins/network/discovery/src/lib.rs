//! The global tier: announces this process's session by SAP, and lists the others.

mod announcer;
mod command;
mod sap;
mod survey;
mod turns;

use announcer::Announcer;
use command::Sessions;
use madake_command::parse;
use madake_module::abi::{RNone, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Ticket};
use madake_world::Batch;
use madake_world::console::{Command, CommandProvider, Console};
use madake_world::discovery::{Discovery, DiscoveryProvider, PublicSession};
use madake_world::udp::{SocketId, Udp};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::time::Duration;
use survey::Survey;

/// RFC 2974: the highest address of the scope that the sessions' own groups are in.
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 195, 255, 255);
const ANNOUNCEMENTS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(GROUP, 9875));
/// SAP has no questions, so ours go to another port, where other programs do not hear them.
const QUESTIONS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(GROUP, 9876));
const QUESTION: &[u8] = b"madake?";
const SURVEY_TIME: Duration = Duration::from_millis(1500);

struct Herald {
    host: Host<Self>,
    udp: Udp,
    node: NodeId,
    /// The first sends.
    sockets: [SocketId; 3],
    announcer: Option<Announcer>,
    surveys: Vec<Survey>,
    command: Option<(Sessions, Ticket<RVec<PublicSession>>, Reply<u8>)>,
}

impl Module for Herald {
    fn start(host: Host<Self>) -> Result<Self> {
        let (udp, node) =
            (host.service::<Udp>()?, host.add_callback("update", Place::Root, Self::update)?);
        let sockets = [
            udp.bind_any(node)?,
            udp.join(ANNOUNCEMENTS.into(), RNone, node)?,
            udp.join(QUESTIONS.into(), RNone, node)?,
        ];
        let SocketAddr::V4(source) = udp.address(sockets[0])?.into() else {
            return Err("sessions are announced only by IPv4".into());
        };
        let announcer = Announcer::new(&host, *source.ip())?;
        host.offer::<Discovery>()?;
        host.offer::<Command>()?;
        host.wake(node);
        Ok(Self { host, udp, node, sockets, announcer, surveys: Vec::new(), command: None })
    }
}

impl Herald {
    fn update(&mut self) -> Result<()> {
        self.take_in()?;
        let now = self.host.now();
        if let Some(packet) = self.announcer.as_mut().and_then(|it| it.poll_packet(now)) {
            self.send(ANNOUNCEMENTS, &packet)?;
        }
        if self.surveys.iter_mut().any(|survey| survey.poll_question(now)) {
            self.send(QUESTIONS, QUESTION)?;
        }
        self.surveys.extract_if(.., |survey| survey.is_over(now)).for_each(Survey::finish);
        let deadlines = self.surveys.iter().map(Survey::deadline);
        self.host.wake_at(
            self.node,
            deadlines.chain(self.announcer.as_ref().map(Announcer::deadline)).min(),
        );
        self.finish_command()
    }

    fn take_in(&mut self) -> Result<()> {
        let (now, ours, mut arrived) =
            (self.host.now(), self.udp.address(self.sockets[0])?, Batch::default());
        self.sockets.iter().try_for_each(|socket| self.udp.receive(*socket, &mut arrived))?;
        for (sender, packet) in arrived.iter() {
            let heard = sap::read(sender.into(), packet);
            match &mut self.announcer {
                Some(announcer) if packet == QUESTION => announcer.handle_question(now),
                Some(announcer) if sender != ours => {
                    announcer.handle_packet(now, packet, heard.as_ref())
                }
                _ => {}
            }
            if let Some(heard) = heard {
                self.surveys.iter_mut().for_each(|survey| survey.hear(&heard));
            }
        }
        Ok(())
    }

    fn survey(&mut self, length: Duration, reply: Reply<RVec<PublicSession>>) {
        self.surveys.push(Survey::new(self.host.now(), length, reply));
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

impl DiscoveryProvider for Herald {
    fn list(&mut self, reply: Reply<RVec<PublicSession>>) -> Result<()> {
        self.survey(SURVEY_TIME, reply);
        Ok(())
    }
}

impl CommandProvider for Herald {
    fn run(&mut self, arguments: RVec<RString>, done: Reply<u8>) -> Result<()> {
        let Some((command, done)) = parse::<Sessions>(&arguments, done) else {
            return Ok(());
        };
        let (reply, ticket) = self.host.ticket(self.node);
        self.survey(command.length.unwrap_or(SURVEY_TIME), reply);
        self.command = Some((command, ticket, done));
        Ok(())
    }
}

impl Drop for Herald {
    fn drop(&mut self) {
        // If `udp` has stopped, its sockets went with it, and listeners notice the silence.
        if let Some(packet) = self.announcer.as_ref().and_then(Announcer::withdrawal) {
            let _ = self.send(ANNOUNCEMENTS, &packet);
        }
        self.sockets.iter().for_each(|socket| _ = self.udp.close(*socket));
    }
}

madake_module::export_module!(Herald);
