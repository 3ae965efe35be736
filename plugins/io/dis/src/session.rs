//! The session's side of the bridge.

use crate::Bridge;
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_world::directory::{Description, Directory, ObjectId};
use madake_world::environment::{Condition, Environment};
use madake_world::{Part, PeerId, bundles::Bundles, channels::Channels, scene::Scene};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

const MAX_COMPLAINTS: usize = 100;

pub(crate) struct Session {
    pub(crate) host: Host<Bridge>,
    pub(crate) environment: Environment,
    pub(crate) directory: Directory,
    pub(crate) channels: Channels,
    pub(crate) scene: Scene,
    pub(crate) bundles: Bundles,
    pub(crate) me: PeerId,
    /// Is woken by the answers to slow requests.
    pub(crate) tend: NodeId,
    complaints: RefCell<BTreeSet<String>>,
}

/// The session's objects, as they matter to a bridge.
#[derive(Default)]
pub(crate) struct Census {
    /// Those that run, have a place of their own, and come from no bridge.
    pub(crate) natives: Vec<(ObjectId, Description)>,
    /// The foreign ids of what has been brought by participants whose ids are less than ours.
    pub(crate) brought: HashSet<String>,
}

impl Session {
    pub(crate) fn new(host: Host<Bridge>, tend: NodeId) -> Result<Self> {
        let channels: Channels = host.service()?;
        Ok(Self {
            environment: host.service()?,
            directory: host.service()?,
            scene: host.service()?,
            bundles: host.service()?,
            me: channels.me()?.id,
            complaints: RefCell::default(),
            channels,
            host,
            tend,
        })
    }

    pub(crate) fn request<T: Send + 'static>(
        &self,
        ask: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<Ticket<T>> {
        let (reply, ticket) = self.host.ticket(self.tend);
        ask(reply).map(|()| ticket)
    }

    /// Warns once of each thing, and only of so many: anyone on the network can cause them.
    pub(crate) fn complain(&self, text: impl ToString) {
        let (mut made, text) = (self.complaints.borrow_mut(), text.to_string());
        if made.len() < MAX_COMPLAINTS && made.insert(text.clone()) {
            self.host.warn(text);
        }
    }

    pub(crate) fn census(&self) -> Result<Census> {
        let pieces = self.scene.snapshot()?.into_iter();
        let placed = pieces.filter(|it| it.part == Part::BODY && it.anchor.is_none());
        let (placed, mut census) =
            (HashSet::<_>::from_iter(placed.map(|it| it.object)), Census::default());
        for object in self.environment.objects()? {
            let Some(description) = self.directory.description(object.id)?.into_option() else {
                continue;
            };
            if let Some(id) = description.foreign_id.as_ref().into_option() {
                let is_before_us =
                    description.belongs_to.into_option().is_some_and(|it| it < self.me);
                census.brought.extend(is_before_us.then(|| id.to_string()));
            } else if object.condition == Condition::Live && placed.contains(&object.id) {
                census.natives.push((object.id, description));
            }
        }
        Ok(census)
    }
}
