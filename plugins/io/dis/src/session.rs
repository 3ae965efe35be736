//! The session's side of the bridge.

use crate::DisBridge;
use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_world::directory::{Description, Directory, ObjectId};
use madake_world::environment::{Condition, Environment};
use madake_world::{Part, PeerId, bundles::Bundles, channels::Channels, scene::Scene};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

const MAX_WARNINGS: usize = 100;

pub(crate) struct SessionServices {
    pub(crate) host: Host<DisBridge>,
    pub(crate) environment: Environment,
    pub(crate) directory: Directory,
    pub(crate) channels: Channels,
    pub(crate) scene: Scene,
    pub(crate) bundles: Bundles,
    pub(crate) me: PeerId,
    /// Is woken by the answers to slow requests.
    pub(crate) tick_node: NodeId,
    warnings: RefCell<BTreeSet<String>>,
}

/// The session's objects, as they matter to a bridge.
#[derive(Default)]
pub(crate) struct ClassifiedObjects {
    /// Those that run, have a place of their own, and come from no bridge.
    pub(crate) exportable: Vec<(ObjectId, Description)>,
    /// The foreign ids of what has been brought by participants whose ids are less than ours.
    pub(crate) imported_by_others: HashSet<String>,
}

impl SessionServices {
    pub(crate) fn new(host: Host<DisBridge>, tick_node: NodeId) -> Result<Self> {
        let channels: Channels = host.service()?;
        Ok(Self {
            environment: host.service()?,
            directory: host.service()?,
            scene: host.service()?,
            bundles: host.service()?,
            me: channels.me()?.id,
            warnings: RefCell::default(),
            channels,
            host,
            tick_node,
        })
    }

    pub(crate) fn request<T: Send + 'static>(
        &self,
        send_request: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<Ticket<T>> {
        let (reply, ticket) = self.host.ticket(self.tick_node);
        send_request(reply).map(|()| ticket)
    }

    /// Warns once of each thing, and only of so many: anyone on the network can cause them.
    pub(crate) fn warn_once(&self, text: impl ToString) {
        let (mut warnings, text) = (self.warnings.borrow_mut(), text.to_string());
        if warnings.len() < MAX_WARNINGS && warnings.insert(text.clone()) {
            self.host.warn(text);
        }
    }

    pub(crate) fn classify_objects(&self) -> Result<ClassifiedObjects> {
        let pieces = self.scene.snapshot()?.into_iter();
        let placed = pieces.filter(|it| it.part == Part::BODY && it.anchor.is_none());
        let (placed, mut classified) =
            (HashSet::<_>::from_iter(placed.map(|it| it.object)), ClassifiedObjects::default());
        for object in self.environment.objects()? {
            let Some(description) = self.directory.description(object.id)?.into_option() else {
                continue;
            };
            if let Some(id) = description.foreign_id.as_ref().into_option() {
                let has_priority =
                    description.belongs_to.into_option().is_some_and(|it| it < self.me);
                classified.imported_by_others.extend(has_priority.then(|| id.to_string()));
            } else if object.condition == Condition::Live && placed.contains(&object.id) {
                classified.exportable.push((object.id, description));
            }
        }
        Ok(classified)
    }
}
