use crate::queries::{NameIndex, QueryHandler};
use crate::{
    EnvironmentModule, latency::LatencyCompensator, listed::ListedObjects,
    object_channels::ObjectChannels,
};
use madake_module::abi::{RSlice, RVec};
use madake_module::{Host, NodeId, Reply, Result, Ticket, provide};
use madake_object::records::{self, Event as ObjectEvent};
use madake_object::service::{Objects, Progress, Queries};
use madake_world::bundles::{Archive, Bundles, Loaded};
use madake_world::channels::{Channels, Peer};
use madake_world::directory::{Directory, ObjectId};
use madake_world::{PeerId, environment::Event, link::Link, sandbox::Sandbox, scene::Scene};
use std::{collections::BTreeSet, time::Duration};

/// No object of the directory has this id: listed ones count from 1.
pub(crate) const DRY_RUN_ID: ObjectId = ObjectId(0);
/// How soon a copy is called again while its effects are pending.
pub(crate) const PENDING_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// What every object works with: the services below, and the way to the consumers above.
pub(crate) struct Services {
    pub(crate) host: Host<EnvironmentModule>,
    pub(crate) channels: Channels,
    pub(crate) object_channels: ObjectChannels,
    pub(crate) latency: LatencyCompensator,
    pub(crate) directory: Directory,
    pub(crate) scene: Scene,
    pub(crate) bundles: Bundles,
    pub(crate) session: Archive,
    pub(crate) me: Peer,
    /// Ourselves included.
    pub(crate) present: BTreeSet<PeerId>,
    pub(crate) names: NameIndex,
    pub(crate) listed: ListedObjects,
    /// For the consumers, after the next update.
    pub(crate) events: Vec<Event>,
    /// Is woken by the answers to slow requests.
    pub(crate) loads_node: NodeId,
    /// It only saves an allocation.
    pub(crate) spare_effects: RVec<u8>,
    queries: Queries,
    scratch: Vec<u8>,
}

impl Services {
    pub(crate) fn new(
        host: Host<EnvironmentModule>,
        channels: Channels,
        directory: Directory,
        loads_node: NodeId,
    ) -> Result<Self> {
        let (scene, names) = (host.service::<Scene>()?, NameIndex::default());
        let handler =
            QueryHandler { channels: channels.clone(), scene: scene.clone(), names: names.clone() };
        Ok(Self {
            bundles: host.service()?,
            session: host.service::<Link>()?.archive()?,
            listed: ListedObjects::new(host.service()?),
            me: channels.me()?,
            present: channels
                .peers()?
                .into_iter()
                .chain([channels.me()?])
                .map(|it| it.id)
                .collect(),
            queries: provide(handler),
            object_channels: ObjectChannels::new(channels.clone()),
            latency: LatencyCompensator::new(&host)?,
            host,
            channels,
            directory,
            scene,
            names,
            events: Vec::new(),
            loads_node,
            spare_effects: RVec::new(),
            scratch: Vec::new(),
        })
    }

    /// Makes a slow request.
    pub(crate) fn request<T: Send + 'static>(
        &self,
        ask: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<Ticket<T>> {
        let (reply, ticket) = self.host.ticket(self.loads_node);
        ask(reply).map(|()| ticket)
    }

    /// Gives one object an event, if there is one, and replaces `effects` with what it has done.
    pub(crate) fn call(
        &mut self,
        module: &Objects,
        id: ObjectId,
        event: Option<&ObjectEvent>,
        effects: &mut RVec<u8>,
    ) -> Result<Progress> {
        self.scratch.clear();
        effects.clear();
        event.inspect(|event| records::write(&mut self.scratch, event));
        module.handle(id.0, self.host.now(), self.scratch.as_slice().into(), effects, &self.queries)
    }

    /// Why a module has stopped, if it has.
    pub(crate) fn check_health(&self, module: &Objects) -> Result<()> {
        let (nothing, mut effects) = (RSlice::default(), RVec::new());
        module.handle(DRY_RUN_ID.0, self.host.now(), nothing, &mut effects, &self.queries).map(drop)
    }

    /// What runs a bundle's objects. In the sandbox, each is a guest of its own.
    pub(crate) fn objects_of(&self, loaded: &Loaded) -> Result<Objects> {
        match loaded.programs.split_first() {
            Some((object, libraries)) => self
                .host
                .service_of::<Sandbox>(loaded.module)?
                .admit(object.clone(), libraries.into()),
            None => self.host.service_of(loaded.module).map_err(|why| {
                format!("{} is no object module: {why}", loaded.reference.name).into()
            }),
        }
    }
}
