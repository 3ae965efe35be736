//! Builds the SAP announcement of this process's session, and says when to send it.

use crate::sap::{Announcement, MAX_PACKET_BYTES, SapMessage, SessionId};
use crate::schedule::AnnounceSchedule;
use madake_module::{Error, Host, Interface, Module, NodeId, Result, Ticket, Time, abi::RString};
use madake_world::{
    channels::Channels, discovery::PublicSession, link::Link, transport::Transport,
};
use std::net::Ipv4Addr;

pub(crate) struct Announcer {
    announcement: Announcement,
    /// A public session's name, and the ticket for its link, until the link has come.
    awaited_link: Option<(RString, Ticket<RString>)>,
    channels: Channels,
    schedule: AnnounceSchedule,
}

/// The first provider's service, or `None` if no module offers the service.
fn optional_service<I: Interface>(host: &Host<impl Module>) -> Result<Option<I>> {
    host.providers::<I>().first().map(|provider| host.service_of(*provider)).transpose()
}

impl Announcer {
    /// Returns `None` if this process is in no session. `source` is the address that announcements
    /// are sent from, and `node` is woken when the first one can be.
    pub(crate) fn new(
        host: &Host<impl Module>,
        source: Ipv4Addr,
        node: NodeId,
    ) -> Result<Option<Self>> {
        let (Some(channels), Some(transport), Some(link)) = (
            optional_service::<Channels>(host)?,
            optional_service::<Transport>(host)?,
            optional_service::<Link>(host)?,
        ) else {
            return Ok(None);
        };
        let name = link.invitation()?.public_name.into_option();
        let groups = transport.groups()?;
        let mut awaited_link = None;
        if let Some(name) = name {
            let (reply, ticket) = host.ticket(node);
            link.share(None.into(), reply)?;
            awaited_link = Some((name, ticket));
        }
        let announcement = Announcement {
            id: SessionId::of(channels.environment()?),
            source,
            groups: groups.first().map(|first| ((*first).into(), groups.len())),
            public: None,
        };
        let schedule = AnnounceSchedule::starting_at(host.now(), channels.me()?.id.0);
        Ok(Some(Self { announcement, awaited_link, channels, schedule }))
    }

    /// Puts a public session's name and link in the announcement, if the link has come. After an
    /// error the session cannot be announced.
    pub(crate) fn receive_link(&mut self) -> Result<()> {
        let Some((name, ticket)) = &self.awaited_link else { return Ok(()) };
        let Some(link) = ticket.redeem() else { return Ok(()) };
        let mut url = url::Url::parse(&link?).map_err(Error::new)?;
        // Listeners are on this network, so the link names our own address, even if another is
        // advertised to the outside.
        let source = self.announcement.source;
        url.set_ip_host(source.into()).or(Err("the session's link has no host"))?;
        self.announcement.public =
            Some(PublicSession { name: name.clone(), link: url.as_str().into() });
        self.awaited_link = None;
        if self.announcement.packet().len() > MAX_PACKET_BYTES {
            return Err("its link is too long; name fewer relays or contacts".into());
        }
        Ok(())
    }

    /// Notes a packet that somebody else sent to the group. `message` is its meaning, if it is
    /// about a Madake session.
    pub(crate) fn handle_packet(&mut self, now: Time, packet: &[u8], message: Option<&SapMessage>) {
        match (message, packet.first_chunk()) {
            (Some(SapMessage::Announced(id, _)), _) if *id == self.announcement.id => {
                self.schedule.note_announced(now, packet.len(), false)
            }
            (Some(SapMessage::Deleted(id)), _) if *id == self.announcement.id => {
                self.schedule.announce_soon(now)
            }
            // A SAP header holds the source and the message id, which identify an announcement.
            (None | Some(SapMessage::Announced(..)), Some(header)) => {
                self.schedule.note_other(now, u64::from_be_bytes(*header), packet.len())
            }
            _ => {}
        }
    }

    pub(crate) fn handle_query(&mut self, now: Time) {
        self.schedule.announce_soon(now);
    }

    pub(crate) fn poll_packet(&mut self, now: Time) -> Option<Vec<u8>> {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return None;
        }
        let packet = self.announcement.packet();
        self.schedule.note_announced(now, packet.len(), true);
        Some(packet)
    }

    /// When the next announcement is due. `None` while the announcement still lacks its link.
    pub(crate) fn deadline(&self) -> Option<Time> {
        if self.awaited_link.is_some() {
            return None;
        }
        let peers = self.channels.peers().unwrap_or_default();
        let rank =
            self.channels.me().map_or(0, |me| peers.iter().filter(|peer| peer.id < me.id).count());
        Some(self.schedule.deadline(rank))
    }

    /// The SAP deletion packet to send on leaving, if no other participant remains.
    pub(crate) fn deletion(&self) -> Option<Vec<u8>> {
        self.channels.peers().unwrap_or_default().is_empty().then(|| self.announcement.deletion())
    }
}
