//! The context that every object instance works in: handles to other modules' services, and the
//! state that all objects share.

use crate::queries::{NameIndex, QueryHandler};
use crate::{
    controls::ControlTable, host::KernelCalls, latency::LatencyCompensator, listed::ListedObjects,
    message_tags::MessageTags, object_channels::ObjectChannels, sounds::SoundQueue,
};
use madake_module::abi::{RSlice, RVec};
use madake_module::{Host, NodeId, Place, Reply, Result, Ticket, provide};
use madake_object::records::{self, Event as ObjectEvent};
use madake_object::service::{Objects, Progress, Queries};
use madake_world::bundles::{Archive, Bundles, Loaded};
use madake_world::channels::{Channels, Peer};
use madake_world::directory::{Directory, ObjectId};
use madake_world::{PeerId, environment::Event, link::Link, roles::Roles, scene::Scene};
use std::{collections::BTreeSet, rc::Rc, time::Duration};

/// The id under which a dry run's instance runs. No object in the directory has it, since listed
/// objects count from 1.
pub(crate) const DRY_RUN_ID: ObjectId = ObjectId(0);
/// The id of the private instance from which a reset takes its state.
pub(crate) const RESET_ID: ObjectId = ObjectId(u64::MAX);
/// How often a sandboxed module is polled while it has effects pending.
pub(crate) const PENDING_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The services that objects use, and the queue of events for the environment's consumers.
pub(crate) struct Services {
    pub(crate) host: Rc<dyn KernelCalls>,
    pub(crate) channels: Channels,
    pub(crate) object_channels: ObjectChannels,
    pub(crate) tags: MessageTags,
    pub(crate) latency: LatencyCompensator,
    pub(crate) directory: Directory,
    pub(crate) scene: Scene,
    pub(crate) bundles: Bundles,
    /// The session's own bundle.
    pub(crate) session: Archive,
    pub(crate) me: Peer,
    /// The participants that are present, including this one.
    pub(crate) present: BTreeSet<PeerId>,
    pub(crate) names: NameIndex,
    pub(crate) listed: ListedObjects,
    /// The events that consumers will get after the next update.
    pub(crate) events: Vec<Event>,
    pub(crate) sounds: SoundQueue,
    pub(crate) controls: ControlTable,
    /// The callback that is woken when an asynchronous request is answered.
    pub(crate) loads_node: NodeId,
    /// A buffer for effects, reused between calls to avoid an allocation.
    pub(crate) spare_effects: RVec<u8>,
    /// The service through which an object asks about other objects and participants.
    queries: Queries,
    /// A buffer for the encoded event, reused between calls.
    scratch: Vec<u8>,
}

impl Services {
    pub(crate) fn new<M: 'static>(
        host: &Rc<Host<M>>,
        channels: Channels,
        directory: Directory,
        loads_node: NodeId,
    ) -> Result<Self> {
        let scene: Scene = host.service()?;
        let names = NameIndex::default();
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
                .map(|peer| peer.id)
                .collect(),
            queries: provide(handler),
            object_channels: ObjectChannels::new(channels.clone()),
            tags: MessageTags::new(channels.me()?.id, &host.service::<Roles>()?.rights()?),
            latency: LatencyCompensator::new(host)?,
            host: host.clone(),
            channels,
            directory,
            scene,
            names,
            events: Vec::new(),
            sounds: SoundQueue {
                node: host.add_callback("sounds", Place::Root, |_| Ok(()))?,
                waiting: Vec::new(),
            },
            controls: ControlTable::default(),
            loads_node,
            spare_effects: RVec::new(),
            scratch: Vec::new(),
        })
    }

    /// Fails, with a reason for the user, if they are a viewer.
    pub(crate) fn expect_editor(&self) -> Result<()> {
        self.tags.role.expect_editor()
    }

    /// Starts an asynchronous request, whose answer wakes `loads_node`.
    pub(crate) fn request<T: Send + 'static>(
        &self,
        ask: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<Ticket<T>> {
        let (reply, ticket) = madake_module::ticket(self.host.waker(self.loads_node));
        ask(reply)?;
        Ok(ticket)
    }

    /// Gives one object `event`, or with `None` polls for its pending effects. Replaces `effects`
    /// with the effects that the object returns.
    pub(crate) fn call(
        &mut self,
        module: &Objects,
        id: ObjectId,
        event: Option<&ObjectEvent>,
        effects: &mut RVec<u8>,
    ) -> Result<Progress> {
        self.scratch.clear();
        effects.clear();
        if let Some(event) = event {
            records::write(&mut self.scratch, event);
        }
        module.handle(id.0, self.host.now(), self.scratch.as_slice().into(), effects, &self.queries)
    }

    /// Calls a module with no event, and fails with the reason if the module has stopped.
    pub(crate) fn check_health(&self, module: &Objects) -> Result<()> {
        let no_events = RSlice::default();
        module.handle(DRY_RUN_ID.0, self.host.now(), no_events, &mut RVec::new(), &self.queries)?;
        Ok(())
    }

    /// The service that runs a bundle's objects. For a sandboxed bundle, each call creates a
    /// separate guest.
    pub(crate) fn objects_of(&self, loaded: &Loaded) -> Result<Objects> {
        match loaded.programs.split_first() {
            Some((object, libraries)) => {
                self.host.sandbox_of(loaded.module)?.admit(object.clone(), libraries.into())
            }
            None => self.host.objects_of(loaded.module).map_err(|why| {
                format!("{} is no object module: {why}", loaded.reference.name).into()
            }),
        }
    }
}
