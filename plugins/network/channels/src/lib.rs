//! The `channels` module: peer membership, and encrypted unreliable or reliable messages between
//! peers, over any transport.
//!
//! [`endpoint`] holds the protocol, which does no I/O, and this file connects it to the kernel. The
//! specification is `docs/protocols/channels.md`.

mod drops;
mod endpoint;
mod liveness;
mod nack_backoff;
mod pacer;
mod packer;
mod peer_table;
mod presence;
mod receive_stream;
mod seal;
mod send_stream;
#[cfg(test)]
mod tests;
mod wire;

use endpoint::Endpoint;
use madake_crypto::SessionSecret;
use madake_kit::RelayPath;
use madake_module::abi::{RSlice, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::channels::{
    Channels, ChannelsProvider, Delivery, Envelope, Event, Peer, Traffic,
};
use madake_world::transport::{Carriage, ChannelId, Destination, Route, Transport};
use madake_world::{Batch, PeerId, link::Link, relays::Relays};
use presence::{DEFAULT_CROWD_THRESHOLD, SessionScale};
use std::collections::BTreeSet;
use std::time::Duration;
use tracing::debug;
use wire::VERSION;

/// If the link names contacts and no peer has been heard after this long, the user is warned.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(5);

struct ChannelsModule {
    host: Host<Self>,
    transport: Transport,
    relay_path: Option<RelayPath>,
    /// Whether the session has a relay, so that `relay_path` is in use.
    is_relayed: bool,
    endpoint: Endpoint,
    /// The session's public id.
    environment: [u8; 16],
    /// The other protocol versions that the user has been warned about.
    warned_versions: BTreeSet<u8>,
    receive: NodeId,
    flush: NodeId,
    flush_is_due: bool,
    /// Whether an object has sent anything since the last flush.
    has_sent_object_message: bool,
    /// The heartbeat interval that the transport was last told.
    heartbeat_interval: Duration,
    events: RVec<Event>,
    arrived: Batch<Route>,
    leaving: Batch<Destination>,
    /// Those of `leaving` that the relay leaves to the transport.
    leaving_directly: Batch<Destination>,
}

impl Module for ChannelsModule {
    fn start(host: Host<Self>) -> Result<Self> {
        madake_kit::forward_tracing(&host);
        let link: Link = host.service()?;
        let invitation = link.invitation()?;
        let salt = link.random()?;
        let secret = SessionSecret::new(&invitation.digest, invitation.key.into());
        let name: String = host.setting("channels.name")?.unwrap_or_default();
        let environment = secret.environment();
        let key = secret.transport_key();
        let has_cells = invitation.grid.is_some();
        let crowd_threshold = host.setting("channels.crowd")?.unwrap_or(DEFAULT_CROWD_THRESHOLD);
        let scale = SessionScale { has_cells, crowd_threshold };
        let endpoint = Endpoint::new(secret, salt, &name, scale, host.now());

        let transport: Transport = host.service()?;
        let me = endpoint.me().id;
        let session = format!("{:032x}", u128::from_be_bytes(environment));
        debug!(%me, %session, version = VERSION, has_cells, "joining the session");
        let contacts = Vec::from_iter(invitation.contacts.iter().map(RString::as_str)).join(", ");
        transport.open(Carriage {
            environment,
            key,
            me,
            contacts: invitation.contacts,
            has_cells,
        })?;
        transport.subscribe(ChannelId::PRESENCE, true)?;
        // With cells it is normal to be alone. A relay or a gateway that cannot be reached is reported
        // by its transport, which has no address of its own.
        let is_direct = host.find::<Relays>().is_none() && !transport.contacts()?.is_empty();
        if is_direct && !contacts.is_empty() && !has_cells {
            let check = move |this: &mut Self| this.warn_if_alone(&contacts);
            let alarm = host.add_callback("alone", Place::Root, check)?;
            host.wake_at(alarm, Some(host.now() + FIRST_CONTACT_TIMEOUT));
        }

        let receive =
            host.add_callback("receive", Place::After(transport.node()?), Self::receive_datagrams)?;
        let flush = host.add_callback("flush", Place::Root, Self::flush)?;
        host.wake_last(flush);
        let relay_path = host.find::<RelayPath>();
        if let Some(path) = &relay_path {
            path.open(me)?;
            path.subscribe(ChannelId::PRESENCE, true)?;
            host.add_callback("relayed", Place::After(path.node()?), |this| {
                this.is_relayed = true;
                this.host.wake(this.receive);
                Ok(())
            })?;
        }
        host.offer::<Channels>()?;
        Ok(Self {
            is_relayed: relay_path
                .as_ref()
                .map(RelayPath::relay)
                .transpose()?
                .is_some_and(|url| url.is_some()),
            relay_path,
            heartbeat_interval: endpoint.heartbeat_interval(),
            host,
            transport,
            endpoint,
            environment,
            warned_versions: BTreeSet::new(),
            receive,
            flush,
            flush_is_due: true,
            has_sent_object_message: false,
            events: RVec::new(),
            arrived: Batch::default(),
            leaving: Batch::default(),
            leaving_directly: Batch::default(),
        })
    }
}

impl ChannelsModule {
    /// Passes the transport's datagrams to the endpoint, and publishes the resulting peer events.
    fn receive_datagrams(&mut self) -> Result<()> {
        let now = self.host.now();
        self.transport.receive(&mut self.arrived)?;
        let relay_path = self.relay_path.as_ref().filter(|_| self.is_relayed);
        for (route, datagram) in self.arrived.iter() {
            if let Some(peer) = self.endpoint.handle_datagram(now, datagram) {
                self.transport.confirm(peer, route)?;
                if let Some(path) = relay_path {
                    path.confirm_direct(peer)?;
                }
            }
        }
        self.arrived.clear();
        if let Some(path) = relay_path {
            path.receive(&mut self.arrived)?;
            for (_, datagram) in self.arrived.iter() {
                self.endpoint.handle_datagram(now, datagram);
            }
            self.arrived.clear();
        }
        if let Some(theirs) = self.endpoint.other_version()
            && self.warned_versions.insert(theirs)
        {
            let who = if theirs > VERSION { "you" } else { "they" };
            self.host.warn(format!("a participant's datagrams have format {theirs} and yours have {VERSION}, so you cannot hear each other; {who} must upgrade Madake"));
        }
        self.events = self.endpoint.take_events().into();
        for event in &self.events {
            if let Event::PeerLeft(peer, _) = event {
                self.transport.forget(peer.id)?;
            }
        }
        for peer in self.endpoint.take_evicted() {
            self.transport.forget(peer)?;
        }
        self.flush_soon();
        Ok(())
    }

    fn warn_if_alone(&self, contacts: &str) -> Result<()> {
        if self.endpoint.traffic().datagrams_received == 0 && !self.is_relayed {
            self.host.warn(format!("nobody has answered at {contacts}, so you are alone for now, and Madake keeps trying; if they are still there, a firewall or port forward must pass UDP as well as TCP"));
        }
        Ok(())
    }

    /// Schedules `flush` for the end of this turn, so that the turn's messages share datagrams.
    fn flush_soon(&mut self) {
        if !self.flush_is_due {
            self.flush_is_due = true;
            self.host.wake_last(self.flush);
        }
    }

    /// Runs the endpoint's timers, and gives its datagrams to the transport.
    fn flush(&mut self) -> Result<()> {
        self.flush_is_due = false;
        if std::mem::take(&mut self.has_sent_object_message) {
            self.transport.note_action()?;
        }
        self.endpoint.poll_datagrams(self.host.now(), &mut self.leaving);
        if self.heartbeat_interval != self.endpoint.heartbeat_interval() {
            self.heartbeat_interval = self.endpoint.heartbeat_interval();
            debug!(interval = ?self.heartbeat_interval, "the heartbeat interval follows the crowd");
            self.transport.note_beat(self.heartbeat_interval.as_secs_f64())?;
            if let Some(path) = &self.relay_path {
                path.note_beat(self.heartbeat_interval.as_secs_f64())?;
            }
        }
        if !self.leaving.is_empty() {
            if let Some(path) = self.relay_path.as_ref().filter(|_| self.is_relayed) {
                path.send(&self.leaving, &mut self.leaving_directly)?;
                self.transport.send(&self.leaving_directly)?;
                self.leaving_directly.clear();
            } else {
                self.transport.send(&self.leaving)?;
            }
            self.leaving.clear();
        }
        if self.endpoint.has_events() {
            self.host.wake(self.receive);
        }
        self.host.wake_at(self.flush, Some(self.endpoint.poll_deadline()));
        Ok(())
    }
}

impl ChannelsProvider for ChannelsModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receive)
    }

    fn events(&mut self) -> Result<RVec<Event>> {
        Ok(self.events.clone())
    }

    fn me(&mut self) -> Result<Peer> {
        Ok(self.endpoint.me().clone())
    }

    fn environment(&mut self) -> Result<[u8; 16]> {
        Ok(self.environment)
    }

    fn peers(&mut self) -> Result<RVec<Peer>> {
        Ok(self.endpoint.peers().collect())
    }

    fn is_large(&mut self) -> Result<bool> {
        Ok(self.endpoint.is_large())
    }

    fn appear_on(&mut self, channels: RSlice<'_, ChannelId>) -> Result<()> {
        self.endpoint.appear_on(self.host.now(), &channels);
        self.flush_soon();
        Ok(())
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        self.endpoint.subscribe(self.host.now(), channel, wanted);
        if let Some(path) = &self.relay_path {
            path.subscribe(channel, wanted)?;
        }
        self.transport.subscribe(channel, wanted)
    }

    fn send(
        &mut self,
        channel: ChannelId,
        delivery: Delivery,
        message: RSlice<'_, u8>,
    ) -> Result<()> {
        self.has_sent_object_message |= channel.is_for_objects();
        self.flush_soon();
        self.endpoint.send(self.host.now(), channel, delivery, &message)
    }

    fn backlog(&mut self, channel: ChannelId, peer: PeerId) -> Result<usize> {
        Ok(self.endpoint.backlog(channel, peer))
    }

    fn receive(&mut self, channel: ChannelId, into: &mut Batch<Envelope>) -> Result<()> {
        self.endpoint.take_messages(channel, into);
        Ok(())
    }

    fn traffic(&mut self) -> Result<Traffic> {
        Ok(self.endpoint.traffic())
    }
}

impl Drop for ChannelsModule {
    fn drop(&mut self) {
        self.endpoint.leave(self.host.now());
        // If the goodbye cannot be sent, the other peers time this one out.
        let _ = self.flush();
    }
}

madake_module::export_module!(ChannelsModule);
