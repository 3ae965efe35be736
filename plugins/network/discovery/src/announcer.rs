//! Keeps this process's session announced.

use crate::sap::{Announcement, MAX_PACKET_BYTES, SapMessage, SessionId};
use crate::{DiscoveryModule, schedule::AnnounceSchedule};
use madake_module::{Error, Host, Interface, Result, Time};
use madake_world::{
    channels::Channels, discovery::PublicSession, link::Link, transport::Transport,
};
use std::net::Ipv4Addr;

pub(crate) struct Announcer {
    announcement: Announcement,
    channels: Channels,
    schedule: AnnounceSchedule,
}

fn service<I: Interface>(host: &Host<DiscoveryModule>) -> Result<Option<I>> {
    host.providers::<I>().first().map(|provider| host.service_of(*provider)).transpose()
}

impl Announcer {
    /// None outside a session.
    pub(crate) fn new(host: &Host<DiscoveryModule>, source: Ipv4Addr) -> Result<Option<Self>> {
        let (Some(channels), Some(transport), Some(link)) =
            (service::<Channels>(host)?, service::<Transport>(host)?, service::<Link>(host)?)
        else {
            return Ok(None);
        };
        let (name, groups) = (link.invitation()?.public_name.into_option(), transport.groups()?);
        // Listeners are on this network, whatever address is advertised beyond it.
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

    pub(crate) fn handle_packet(&mut self, now: Time, packet: &[u8], message: Option<&SapMessage>) {
        match (message, packet.first_chunk()) {
            (Some(SapMessage::Announced(id, _)), _) if *id == self.announcement.id => {
                self.schedule.note_announced(now, packet.len(), false)
            }
            (Some(SapMessage::Deleted(id)), _) if *id == self.announcement.id => {
                self.schedule.announce_soon(now)
            }
            // The header holds the source and the message's id.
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
        let packet = (self.deadline() <= now).then(|| self.announcement.packet())?;
        self.schedule.note_announced(now, packet.len(), true);
        Some(packet)
    }

    pub(crate) fn deadline(&self) -> Time {
        let (me, peers) = (self.channels.me().ok(), self.channels.peers().unwrap_or_default());
        self.schedule.deadline(
            peers.iter().filter(|peer| me.as_ref().is_some_and(|me| peer.id < me.id)).count(),
        )
    }

    /// What to send on leaving, if we are the last.
    pub(crate) fn deletion(&self) -> Option<Vec<u8>> {
        self.channels.peers().unwrap_or_default().is_empty().then(|| self.announcement.deletion())
    }
}
