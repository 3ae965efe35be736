//! Builds the SAP announcement of this process's session, and says when to send it.

use crate::sap::{Announcement, MAX_PACKET_BYTES, SapMessage, SessionId};
use crate::schedule::AnnounceSchedule;
use madake_module::{Error, Host, Interface, Module, Result, Time};
use madake_world::{
    channels::Channels, discovery::PublicSession, link::Link, transport::Transport,
};
use std::net::Ipv4Addr;

pub(crate) struct Announcer {
    announcement: Announcement,
    channels: Channels,
    schedule: AnnounceSchedule,
}

/// The first provider's service, or `None` if no module offers the service.
fn optional_service<I: Interface>(host: &Host<impl Module>) -> Result<Option<I>> {
    host.providers::<I>().first().map(|provider| host.service_of(*provider)).transpose()
}

impl Announcer {
    /// Returns `None` if this process is in no session. `source` is the address that announcements
    /// are sent from.
    pub(crate) fn new(host: &Host<impl Module>, source: Ipv4Addr) -> Result<Option<Self>> {
        let (Some(channels), Some(transport), Some(link)) = (
            optional_service::<Channels>(host)?,
            optional_service::<Transport>(host)?,
            optional_service::<Link>(host)?,
        ) else {
            return Ok(None);
        };
        let name = link.invitation()?.public_name.into_option();
        let groups = transport.groups()?;
        // Listeners are on this network, so the link names `source`, even if another address is
        // advertised to the outside.
        let describe = |name| -> Result<_> {
            let mut url = url::Url::parse(&link.share()?).map_err(Error::new)?;
            url.set_ip_host(source.into()).or(Err("the session's link has no host"))?;
            Ok(PublicSession { name, link: url.as_str().into() })
        };
        let announcement = Announcement {
            id: SessionId::of(channels.environment()?),
            source,
            groups: groups.first().map(|first| ((*first).into(), groups.len())),
            public: name.map(describe).transpose()?,
        };
        if announcement.packet().len() > MAX_PACKET_BYTES {
            return Err("its link is too long; name fewer relays or contacts".into());
        }
        let schedule = AnnounceSchedule::starting_at(host.now(), channels.me()?.id.0);
        Ok(Some(Self { announcement, channels, schedule }))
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
        if now < self.deadline() {
            return None;
        }
        let packet = self.announcement.packet();
        self.schedule.note_announced(now, packet.len(), true);
        Some(packet)
    }

    pub(crate) fn deadline(&self) -> Time {
        let peers = self.channels.peers().unwrap_or_default();
        let rank =
            self.channels.me().map_or(0, |me| peers.iter().filter(|peer| peer.id < me.id).count());
        self.schedule.deadline(rank)
    }

    /// The SAP deletion packet to send on leaving, if no other participant remains.
    pub(crate) fn deletion(&self) -> Option<Vec<u8>> {
        self.channels.peers().unwrap_or_default().is_empty().then(|| self.announcement.deletion())
    }
}
