//! The `relay-path` service, which keeps this participant connected to the session's relay.

use crate::relay_choice::{RelayChoice, is_remote, relay_of};
use crate::relay_content::RelayedContent;
use crate::relay_routes::RelayRoutes;
use crate::shared::{RelayedLink, SharedState};
use crate::{locking::lock, pool::JobKind, rejection::to_module_error, runtime::Runtime};
use madake_gateway::Call;
use madake_kit::{LanAccess, RelayPath, RelayPathProvider};
use madake_module::abi::{ROption, RStr, RString, RVec};
use madake_module::{Host, NodeId, Place, Reply, Result, Ticket, Time};
use madake_registry::HttpAccess;
use madake_relay::{HostingRequest, RelayConnection, RelayEvent, parse_relay_url};
use madake_world::counters::{Count, Counters, CountersProvider};
use madake_world::transport::{ChannelId, Destination, Route};
use madake_world::{Batch, PeerId, channels::Channels};
use std::{sync::Arc, time::Duration};
use url::Url;

const EXPIRY_INTERVAL: Duration = Duration::from_millis(500);
/// The user is told of a relay that has been failing for this long.
const WARNING_DELAY: Duration = Duration::from_secs(3);
const MAX_EVENTS_PER_TURN: usize = 64;
/// The most broadcasts that wait for the first connection.
const MAX_WAITING_DATAGRAMS: usize = 32;

/// A relay that this participant uses.
struct ChosenRelay {
    url: Url,
    /// Is handed to the connection when that starts.
    hosting: Option<HostingRequest>,
    is_host: bool,
    /// Whether another participant has named it, and not the user.
    is_announced: bool,
}

enum HostingStep {
    Uploading(Url, Ticket<HostingRequest>),
    MovingToLan(Ticket<()>),
}

enum RelayStatus {
    Working,
    FailingSince(Time),
    /// The user has been told of this cause.
    Reported(String),
}

struct RelayPathService {
    host: Host<Self>,
    shared: Arc<SharedState>,
    content: RelayedContent,
    me: Option<PeerId>,
    /// Whether the user has chosen the interface, which a relay must then leave as it is.
    has_fixed_interface: bool,
    relay: Option<ChosenRelay>,
    connection: Option<RelayConnection>,
    health: RelayStatus,
    routes: RelayRoutes,
    /// The calls that wait for the connection to be admitted.
    waiting: Vec<Call>,
    arrived: Batch<Route>,
    /// A call of `host` that is under way.
    hosting: Option<(HostingStep, Reply<()>)>,
    receive: NodeId,
    expire: NodeId,
    go_on_hosting: NodeId,
    datagrams_sent: u64,
    datagrams_received: u64,
}

/// Offers the service. It must come before the session's modules, and may wait for an upload.
pub(crate) fn start(
    runtime: &mut Runtime,
    content: RelayedContent,
    choice: RelayChoice,
    has_fixed_interface: bool,
) -> anyhow::Result<()> {
    let job_content = content.clone();
    let relay = match choice {
        RelayChoice::None => None,
        choice => runtime.in_background(move |shared| choose(shared, &job_content, choice))?,
    };
    let shared = runtime.shared.clone();
    runtime.adopt("relay", |host| {
        host.offer::<RelayPath>()?;
        host.offer::<Counters>()?;
        Ok(RelayPathService {
            receive: host.add_callback("arrivals", Place::Root, RelayPathService::handle_events)?,
            expire: host.add_callback(
                "expiry",
                Place::Root,
                RelayPathService::expire_direct_paths,
            )?,
            go_on_hosting: host.add_callback(
                "hosting",
                Place::Root,
                RelayPathService::go_on_hosting,
            )?,
            host,
            shared,
            content,
            me: None,
            has_fixed_interface,
            relay,
            connection: None,
            health: RelayStatus::Working,
            routes: RelayRoutes::new(),
            waiting: Vec::new(),
            arrived: Batch::default(),
            hosting: None,
            datagrams_sent: 0,
            datagrams_received: 0,
        })
    })?;
    Ok(())
}

/// A resumed session does not wait for its relay, since its link is known and its work is here.
fn choose(
    shared: &SharedState,
    content: &RelayedContent,
    choice: RelayChoice,
) -> anyhow::Result<Option<ChosenRelay>> {
    let (url, hosting, via) = match choice {
        RelayChoice::None => return Ok(None),
        RelayChoice::Join(link) => (relay_of(&link)?, None, Some(link.via)),
        RelayChoice::Require(url) => {
            (url.clone(), Some(content.upload(&shared.loader.home, &url)?), None)
        }
        RelayChoice::Prefer(url) => match content.upload(&shared.loader.home, &url) {
            Ok(hosting) => (url, Some(hosting), None),
            Err(error) => {
                shared.messenger.warn(format!("{error:#}. The session goes on without it"));
                return Ok(None);
            }
        },
        RelayChoice::Resume(link) => {
            let url = relay_of(&link)?;
            (url.clone(), Some(content.prepare(&shared.loader.home, &url)?), Some(link.via))
        }
    };
    *lock(&shared.relayed_link) = Some(RelayedLink { url: content.url_at(&url)?, via });
    *lock(&shared.hosted_on_relay) = hosting.is_some().then(|| (content.clone(), url.clone()));
    Ok(Some(ChosenRelay { url, is_host: hosting.is_some(), hosting, is_announced: false }))
}

impl RelayPathService {
    /// Connects, once there are both a relay and an id.
    fn connect(&mut self) -> Result<()> {
        let (Some(relay), Some(me)) = (&mut self.relay, self.me) else { return Ok(()) };
        let policy = &self.shared.loader.fetch_policy;
        let access = HttpAccess {
            fetch_policy: relay.is_announced.then(|| policy.clone()),
            ..HttpAccess::default()
        };
        policy.avoid_participants();
        if is_remote(&relay.url) {
            policy.leave_loopback();
        }
        let folder = self.content.folder_at(&relay.url).map_err(to_module_error)?;
        let admission_key = self.content.admission_key().map_err(to_module_error)?;
        let waker = self.host.waker(self.receive);
        let connection = RelayConnection::start(
            &folder,
            me,
            admission_key,
            access,
            relay.hosting.take(),
            move || waker.wake(),
        );
        self.connection = Some(connection.map_err(to_module_error)?);
        self.routes.handle_disconnection();
        self.host.wake(self.receive);
        self.expire_direct_paths()
    }

    /// The calls are dropped while there is no connection, which begins by stating everything anew.
    fn tell_relay(&self, calls: &[Call]) {
        if let Some(connection) =
            self.connection.as_ref().filter(|connection| connection.is_admitted())
        {
            connection.send(calls);
        }
    }

    fn expire_direct_paths(&mut self) -> Result<()> {
        let now = self.host.now();
        self.host.wake_at(self.expire, Some(now + EXPIRY_INTERVAL));
        let calls = self.routes.expire(now);
        self.tell_relay(&calls);
        Ok(())
    }

    fn handle_events(&mut self) -> Result<()> {
        for _ in 0..MAX_EVENTS_PER_TURN {
            let Some(event) = self.connection.as_mut().and_then(RelayConnection::poll_event) else {
                return Ok(());
            };
            match event {
                RelayEvent::Admitted => {
                    self.tell_relay(&self.routes.opening_calls());
                    let waiting = std::mem::take(&mut self.waiting);
                    self.tell_relay(&waiting);
                    if let RelayStatus::Reported(_) =
                        std::mem::replace(&mut self.health, RelayStatus::Working)
                    {
                        self.shared.messenger.info("The relay works again");
                    }
                }
                RelayEvent::Arrivals(arrivals) => {
                    self.datagrams_received += arrivals.len() as u64;
                    for arrival in arrivals {
                        self.arrived.push(Route::default(), &arrival.datagram);
                    }
                }
                RelayEvent::Members(changes) => self.routes.handle_members(changes),
                RelayEvent::Failed(why) => self.handle_failure(why),
            }
        }
        self.host.wake(self.receive);
        Ok(())
    }

    fn handle_failure(&mut self, why: String) {
        self.routes.handle_disconnection();
        self.waiting.clear();
        let now = self.host.now();
        let is_news = match &self.health {
            RelayStatus::Working => {
                self.health = RelayStatus::FailingSince(now);
                false
            }
            RelayStatus::FailingSince(since) => now.since(*since) >= WARNING_DELAY,
            RelayStatus::Reported(cause) => *cause != why,
        };
        if let Some(relay) = self.relay.as_ref().filter(|_| is_news) {
            self.shared.messenger.warn(format!(
                "cannot use the relay {}: {why}. You can go on working, and Madake keeps trying",
                relay.url.authority()
            ));
            self.health = RelayStatus::Reported(why);
        }
    }

    fn is_alone(&self) -> bool {
        self.host
            .find::<Channels>()
            .is_some_and(|channels| channels.peers().is_ok_and(|peers| peers.is_empty()))
    }

    fn lead_links_to(&self, relay: &Url) -> Result<()> {
        let url = self.content.url_at(relay).map_err(to_module_error)?;
        let mut link = lock(&self.shared.relayed_link);
        if link.as_ref().is_none_or(|link| link.url != url) {
            *link = Some(RelayedLink { url, via: None });
        }
        Ok(())
    }

    fn go_on_hosting(&mut self) -> Result<()> {
        let Some((step, done)) = self.hosting.take() else { return Ok(()) };
        match &step {
            HostingStep::Uploading(url, ticket) => match ticket.redeem() {
                None => self.hosting = Some((step, done)),
                Some(uploaded) => {
                    match uploaded.and_then(|hosting| self.begin_to_host(url, hosting)) {
                        Ok(Some(moving)) => {
                            self.hosting = Some((HostingStep::MovingToLan(moving), done))
                        }
                        outcome => done.send(outcome.map(drop)),
                    }
                }
            },
            HostingStep::MovingToLan(ticket) if ticket.redeem().is_none() => {
                self.hosting = Some((step, done))
            }
            // The relay is enough, if there is no local network.
            HostingStep::MovingToLan(_) => done.send(Ok(())),
        }
        Ok(())
    }

    /// Also opens the session to the local network, so that colleagues there need not go through the relay.
    /// That would cut off anyone who is here already, before they had heard of the relay.
    fn begin_to_host(&mut self, url: &Url, hosting: HostingRequest) -> Result<Option<Ticket<()>>> {
        self.lead_links_to(url)?;
        *lock(&self.shared.hosted_on_relay) = Some((self.content.clone(), url.clone()));
        self.relay = Some(ChosenRelay {
            url: url.clone(),
            hosting: Some(hosting),
            is_host: true,
            is_announced: false,
        });
        self.connect()?;
        let Some(lan) = self
            .host
            .find::<LanAccess>()
            .filter(|_| !self.has_fixed_interface && self.is_alone() && is_remote(url))
        else {
            return Ok(None);
        };
        let (moved, ticket) = self.host.ticket(self.go_on_hosting);
        Ok(lan.open(moved).ok().map(|()| ticket))
    }
}

impl RelayPathProvider for RelayPathService {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.receive)
    }

    fn open(&mut self, me: PeerId) -> Result<()> {
        self.me = Some(me);
        self.connect()
    }

    fn relay(&mut self) -> Result<ROption<RString>> {
        Ok(self.relay.as_ref().map(|relay| relay.url.as_str().into()).into())
    }

    fn host(&mut self, url: RStr<'_>, done: Reply<()>) -> Result<()> {
        let url = parse_relay_url(&url).map_err(to_module_error)?;
        let has_company =
            self.connection.as_ref().is_some_and(RelayConnection::is_admitted) && !self.is_alone();
        match &self.relay {
            _ if self.hosting.is_some() => {
                return Err("the session is being put on a relay; wait for that".into());
            }
            Some(relay) if relay.url == url => {
                done.send(self.lead_links_to(&url));
                return Ok(());
            }
            Some(relay) if has_company => {
                return Err(format!(
                    "the others are on the relay {}; give that one, or wait until they have left",
                    relay.url
                )
                .into());
            }
            _ => {}
        }
        let (uploaded, ticket) = self.host.ticket(self.go_on_hosting);
        let shared = self.shared.clone();
        let content = self.content.clone();
        let relay = url.clone();
        let upload = move || {
            uploaded.send(content.upload(&shared.loader.home, &relay).map_err(to_module_error))
        };
        self.shared.pool.submit(JobKind::Local, upload)?;
        self.hosting = Some((HostingStep::Uploading(url, ticket), done));
        Ok(())
    }

    fn follow(&mut self, url: RStr<'_>) -> Result<()> {
        if self.relay.is_some() || self.hosting.is_some() || self.content.key.is_none() {
            return Ok(());
        }
        let url = parse_relay_url(&url).map_err(to_module_error)?;
        self.shared
            .messenger
            .info(format!("The session now also goes through the relay {}", url.authority()));
        self.relay = Some(ChosenRelay { url, hosting: None, is_host: false, is_announced: true });
        self.connect()
    }

    fn is_host(&mut self) -> Result<bool> {
        Ok(self.relay.as_ref().is_some_and(|relay| relay.is_host))
    }

    fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()> {
        let call = self.routes.subscribe(channel, wanted);
        self.tell_relay(&[call]);
        Ok(())
    }

    fn confirm_direct(&mut self, peer: PeerId) -> Result<()> {
        let call = self.routes.confirm_direct(self.host.now(), peer);
        self.tell_relay(call.as_slice());
        Ok(())
    }

    fn note_beat(&mut self, seconds: f64) -> Result<()> {
        self.routes.heartbeat_interval =
            Duration::try_from_secs_f64(seconds).map_err(madake_module::Error::new)?;
        Ok(())
    }

    fn send(
        &mut self,
        datagrams: &Batch<Destination>,
        direct: &mut Batch<Destination>,
    ) -> Result<()> {
        let mut calls = Vec::new();
        for (to, datagram) in datagrams.iter() {
            let ways = self.routes.ways(to);
            if ways.relay {
                calls.push(Call::Send(to, datagram.into()));
            }
            if ways.direct {
                direct.push(to, datagram);
            }
        }
        match &self.connection {
            Some(connection) if connection.is_admitted() && connection.has_room() => {
                self.datagrams_sent += calls.len() as u64;
                connection.send(&calls);
            }
            Some(connection) if connection.is_admitted() => {}
            _ => {
                calls.truncate(MAX_WAITING_DATAGRAMS.saturating_sub(self.waiting.len()));
                self.waiting.extend(calls);
            }
        }
        Ok(())
    }

    fn receive(&mut self, into: &mut Batch<Route>) -> Result<()> {
        into.append(&mut self.arrived);
        Ok(())
    }
}

impl CountersProvider for RelayPathService {
    fn counts(&mut self) -> Result<RVec<Count>> {
        let [direct_peers, relayed_peers] = self.routes.counts();
        let counts = [
            (
                "connected",
                self.connection.as_ref().is_some_and(RelayConnection::is_admitted).into(),
            ),
            ("direct_peers", direct_peers as u64),
            ("relayed_peers", relayed_peers as u64),
            ("datagrams_sent", self.datagrams_sent),
            ("datagrams_received", self.datagrams_received),
        ];
        Ok(counts.into_iter().map(|(name, value)| Count { name: name.into(), value }).collect())
    }
}
