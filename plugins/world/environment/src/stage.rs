use crate::queries::{Answers, Names};
use crate::{Session, timing::Timing, traffic::Traffic};
use madake_module::abi::RVec;
use madake_module::{Host, NodeId, Reply, Result, Ticket, provide};
use madake_object::records::{self, Event as ObjectEvent};
use madake_object::service::{Objects, Queries};
use madake_world::bundles::{Archive, Bundles};
use madake_world::channels::{Channels, Peer};
use madake_world::directory::{Directory, ObjectId};
use madake_world::{environment::Event, link::Link, scene::Scene};

/// What every object works with: the services below, and the way to the consumers above.
pub(crate) struct Stage {
    pub(crate) host: Host<Session>,
    pub(crate) channels: Channels,
    pub(crate) traffic: Traffic,
    pub(crate) timing: Timing,
    pub(crate) directory: Directory,
    pub(crate) scene: Scene,
    pub(crate) bundles: Bundles,
    pub(crate) session: Archive,
    pub(crate) me: Peer,
    pub(crate) names: Names,
    /// For the consumers, after the next update.
    pub(crate) events: Vec<Event>,
    /// Is woken by the answers to slow requests.
    pub(crate) loads: NodeId,
    queries: Queries,
    scratch: Vec<u8>,
}

impl Stage {
    pub(crate) fn new(
        host: Host<Session>,
        channels: Channels,
        directory: Directory,
        loads: NodeId,
    ) -> Result<Self> {
        let (scene, names) = (host.service::<Scene>()?, Names::default());
        let answers =
            Answers { channels: channels.clone(), scene: scene.clone(), names: names.clone() };
        Ok(Self {
            bundles: host.service()?,
            session: host.service::<Link>()?.archive()?,
            me: channels.me()?,
            queries: provide(answers),
            traffic: Traffic::new(channels.clone()),
            timing: Timing::new(&host)?,
            host,
            channels,
            directory,
            scene,
            names,
            events: Vec::new(),
            loads,
            scratch: Vec::new(),
        })
    }

    /// Makes a slow request.
    pub(crate) fn request<T: Send + 'static>(
        &self,
        ask: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<Ticket<T>> {
        let (reply, ticket) = self.host.ticket(self.loads);
        ask(reply).map(|()| ticket)
    }

    /// Gives one event to one object, and replaces `effects` with what it does.
    pub(crate) fn call(
        &mut self,
        module: &Objects,
        id: ObjectId,
        event: ObjectEvent,
        effects: &mut RVec<u8>,
    ) -> Result<()> {
        self.scratch.clear();
        effects.clear();
        records::write(&mut self.scratch, &event);
        module.handle(id.0, self.host.now(), self.scratch.as_slice().into(), effects, &self.queries)
    }
}
