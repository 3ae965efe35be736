//! Tells the participants who came by an earlier link of the session's relay. Without that, they and
//! those who come through the relay would not hear each other.

use crate::runtime::Runtime;
use madake_gateway::RelayAnnouncement;
use madake_kit::RelayPath;
use madake_module::{Host, Place, Result};
use madake_world::channels::{ChannelId, Channels, Delivery, Event};
use madake_world::{Batch, PeerId};

/// About this many peers tell a newcomer, besides the participant who has put the session on the relay.
const TELLERS: u64 = 8;

struct RelayAnnouncer {
    channels: Channels,
    path: RelayPath,
    /// Whether the peers who were there when the session gained its relay have been told.
    has_announced: bool,
}

pub(crate) fn start(runtime: &mut Runtime) -> anyhow::Result<()> {
    let channels: Channels = runtime.service()?;
    let path: RelayPath = runtime.service()?;
    runtime.adopt("relay announcements", |host: Host<RelayAnnouncer>| {
        channels.subscribe(ChannelId::RELAY, true)?;
        host.add_callback("peers", Place::After(channels.node()?), RelayAnnouncer::handle_peers)?;
        Ok(RelayAnnouncer { channels, path, has_announced: false })
    })?;
    Ok(())
}

impl RelayAnnouncer {
    fn handle_peers(&mut self) -> Result<()> {
        let mut arrived = Batch::default();
        self.channels.receive(ChannelId::RELAY, &mut arrived)?;
        for (envelope, message) in arrived.iter() {
            if let Ok(RelayAnnouncement { url }) = postcard::from_bytes(message)
                && let Err(error) = self.path.follow(url.as_str().into())
            {
                tracing::debug!(peer = %envelope.from, %error, "ignored the announcement of a relay");
            }
        }
        let Some(url) = self.path.relay()?.into_option() else { return Ok(()) };
        let joined = |event| if let Event::PeerJoined(peer) = event { Some(peer.id) } else { None };
        let untold: Vec<PeerId> = if std::mem::replace(&mut self.has_announced, true) {
            self.channels.events()?.into_iter().filter_map(joined).collect()
        } else {
            self.channels.peers()?.iter().map(|peer| peer.id).collect()
        };
        for peer in untold {
            let peer_count = self.channels.peers()?.len().max(1) as u64;
            if self.path.is_host()? || (self.channels.me()?.id.0 ^ peer.0) % peer_count < TELLERS {
                let message = madake_kit::encoded(&RelayAnnouncement { url: url.to_string() });
                self.channels.send(
                    ChannelId::RELAY,
                    Delivery::ReliableTo(peer),
                    message.as_slice().into(),
                )?;
            }
        }
        Ok(())
    }
}
