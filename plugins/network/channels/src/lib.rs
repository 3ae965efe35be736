//! The `channels` module: peer membership, and encrypted unreliable or reliable messages between
//! peers, over any transport.
//!
//! [`endpoint`] holds the protocol, and [`access`] that of roles and key changes. They do no I/O, and
//! this file connects them to the kernel. The specification is `docs/protocols/channels.md`.

mod access;
mod bottleneck;
mod drops;
mod endpoint;
mod liveness;
mod nack_backoff;
mod pacer;
mod packer;
mod peer_table;
mod presence;
mod rate_limit;
mod receive_stream;
mod role_keeper;
mod seal;
mod send_stream;
#[cfg(test)]
mod tests;
mod transport_notices;
mod wire;

use access::Access;
use endpoint::Endpoint;
use madake_crypto::{KeyPair, SessionSecret};
use madake_kit::RelayPath;
use madake_module::abi::{ROption, RSlice, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Reply, Result, Time};
use madake_world::channels::{
    Channels, ChannelsProvider, Delivery, Envelope, Event, ObjectTraffic, ObjectTrafficProvider,
    Peer, Traffic,
};
use madake_world::roles::{Rights, Role, Roles, RolesProvider};
use madake_world::transport::{Carriage, ChannelId, Destination, Route, Transport};
use madake_world::{Batch, PeerId, link::Link, relays::Relays};
use presence::{DEFAULT_CROWD_THRESHOLD, SessionScale};
use role_keeper::RoleKeeper;
use std::collections::BTreeSet;
use std::time::Duration;
use tracing::debug;
use transport_notices::TransportNotices;
use wire::VERSION;

/// If the link names contacts and no peer has been heard after this long, the user is warned.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(5);

const NO_OWNER: &str = "this session has no owner, so all its members edit and none can be muted or dismissed; save it, and host the file privately";

struct ChannelsModule {
    host: Host<Self>,
    transport: Transport,
    relay_path: Option<RelayPath>,
    /// Whether the session has a relay, so that `relay_path` is in use.
    is_relayed: bool,
    endpoint: Endpoint,
    /// `None` if the session has no owner.
    roles: Option<RoleKeeper>,
    /// The callback that runs `update_roles`.
    roles_node: NodeId,
    has_cells: bool,
    /// The session's public id.
    environment: [u8; 16],
    /// The other protocol versions that the user has been warned about.
    warned_versions: BTreeSet<u8>,
    /// The callback that runs `receive_datagrams`.
    receive: NodeId,
    /// The callback that runs `publish_events`. Consumers place their callbacks after it.
    publish: NodeId,
    /// The consumer of the objects' channels.
    object_reader: Option<NodeId>,
    flush: NodeId,
    flush_is_due: bool,
    /// Whether an object has sent anything since the last flush.
    has_sent_object_message: bool,
    notices: TransportNotices,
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
        let access = match invitation.keyring.into_option() {
            Some(keyring) => {
                let random = [link.random()?, link.random()?].concat();
                let identity = KeyPair::new(&std::array::from_fn(|index| random[index]));
                Some(Access::new(host.now(), &identity, keyring)?)
            }
            None => None,
        };
        let salt = access.as_ref().map_or_else(|| link.random(), |access| Ok(access.salt()))?;
        let secret = SessionSecret::new(&invitation.digest, invitation.key.into());
        let name: String = host.setting("channels.name")?.unwrap_or_default();
        let environment = secret.environment();
        let key = secret.transport_key();
        let has_cells = invitation.grid.is_some();
        let crowd_threshold = host.setting("channels.crowd")?.unwrap_or(DEFAULT_CROWD_THRESHOLD);
        let scale = SessionScale { has_cells, crowd_threshold };
        let mut endpoint = Endpoint::new(secret, salt, &name, scale, host.now());
        let roles_node = host.add_callback("roles", Place::Root, Self::update_roles)?;
        let roles = access.map(|access| {
            RoleKeeper::new(access, link, invitation.digest, host.waker(roles_node), &mut endpoint)
        });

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
        let publish = host.add_callback("publish", Place::Root, Self::publish_events)?;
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
        host.offer::<ObjectTraffic>()?;
        host.offer::<Roles>()?;
        let mut module = Self {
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
            roles,
            roles_node,
            has_cells,
            environment,
            warned_versions: BTreeSet::new(),
            receive,
            publish,
            object_reader: None,
            flush,
            flush_is_due: true,
            has_sent_object_message: false,
            notices: TransportNotices::default(),
            events: RVec::new(),
            arrived: Batch::default(),
            leaving: Batch::default(),
            leaving_directly: Batch::default(),
        };
        if module.roles.is_some() {
            module.subscribe(ChannelId::ACCESS, true)?;
            module.host.wake(roles_node);
        }
        Ok(module)
    }
}

impl ChannelsModule {
    /// Passes the transport's datagrams to the endpoint, and wakes the consumers whom they concern.
    fn receive_datagrams(&mut self) -> Result<()> {
        let now = self.host.now();
        self.transport.receive(&mut self.arrived)?;
        let relay_path = self.relay_path.as_ref().filter(|_| self.is_relayed);
        for (route, datagram) in self.arrived.iter() {
            if let Some(peer) = self.endpoint.handle_datagram(now, datagram)
                && self.notices.should_confirm(now, peer, route)
            {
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
        for peer in self.endpoint.take_evicted() {
            self.transport.forget(peer)?;
        }
        if self.endpoint.has_access_messages() {
            self.host.wake(self.roles_node);
        }
        let concerns_all = self.endpoint.take_has_other_traffic() || self.endpoint.has_events();
        self.host.wake(self.object_reader.filter(|_| !concerns_all).unwrap_or(self.publish));
        self.flush_soon();
        Ok(())
    }

    /// Takes the endpoint's events, for the consumers that run next.
    fn publish_events(&mut self) -> Result<()> {
        self.events = self.endpoint.take_events().into();
        for event in &self.events {
            if let Event::PeerLeft(peer, _) = event {
                self.transport.forget(peer.id)?;
                self.notices.forget_route();
            }
            if let Some(roles) = &mut self.roles {
                roles.access.handle_peer(self.host.now(), event);
                self.host.wake(self.roles_node);
            }
        }
        Ok(())
    }

    fn update_roles(&mut self) -> Result<()> {
        let Some(roles) = &mut self.roles else { return Ok(()) };
        roles.update(self.host.now(), &mut self.endpoint)?;
        self.host.wake_at(self.roles_node, roles.deadline());
        self.flush_soon();
        Ok(())
    }

    /// Makes one of the owner's decisions. Its new keys apply before anything else is sent.
    fn decide(
        &mut self,
        done: Reply<()>,
        decision: impl FnOnce(&mut Access, Time) -> Result<()>,
    ) -> Result<()> {
        let roles = self.roles.as_mut().ok_or(NO_OWNER)?;
        decision(&mut roles.access, self.host.now())?;
        roles.await_confirmation(self.host.now(), done);
        self.host.wake(self.roles_node);
        roles.update(self.host.now(), &mut self.endpoint)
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
        if std::mem::take(&mut self.has_sent_object_message)
            && self.notices.should_note_action(self.host.now())
        {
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
        Ok(self.publish)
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

impl ObjectTrafficProvider for ChannelsModule {
    fn set_reader(&mut self, reader: NodeId) -> Result<()> {
        self.object_reader = Some(reader);
        Ok(())
    }
}

impl RolesProvider for ChannelsModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.roles_node)
    }

    fn rights(&mut self) -> Result<Rights> {
        Ok(self.roles.as_ref().map_or_else(Rights::without_owner, |roles| roles.access.rights()))
    }

    fn role_of(&mut self, peer: PeerId) -> Result<ROption<Role>> {
        Ok(self
            .roles
            .as_ref()
            .map_or(Some(Role::Editor), |roles| roles.access.role_of(peer))
            .into())
    }

    fn set_role(&mut self, peer: PeerId, role: Role, done: Reply<()>) -> Result<()> {
        let replaces_link = role == Role::Viewer
            && self.roles.as_ref().is_some_and(|roles| roles.access.has_editors_link(peer));
        if self.has_cells && replaces_link {
            return Err("they have an editor's link, and in a world with cells the distant editors would lose theirs too; save the world, and host the file".into());
        }
        self.decide(done, |access, now| access.set_role(now, peer, role))
    }

    fn set_muted(&mut self, peer: PeerId, is_muted: bool, done: Reply<()>) -> Result<()> {
        self.decide(done, |access, now| access.set_muted(now, peer, is_muted))
    }

    fn dismiss(&mut self, peer: PeerId, done: Reply<()>) -> Result<()> {
        if self.has_cells {
            return Err("in a world with cells you cannot see everybody who would get the new key; save the world, and host the file".into());
        }
        self.decide(done, |access, now| access.dismiss(now, peer))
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
