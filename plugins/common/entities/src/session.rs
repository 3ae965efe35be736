//! The services through which a bridge reads and changes the session.

use madake_module::{Host, NodeId, Reply, Result, Ticket};
use madake_world::directory::{Description, Directory, ObjectId};
use madake_world::environment::{Condition, Environment};
use madake_world::{Part, PeerId, bundles::Bundles, channels::Channels, scene::Scene};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

const MAX_WARNINGS: usize = 100;

pub(crate) struct SessionServices<M> {
    pub(crate) host: Host<M>,
    /// The protocol's name, such as `DIS`, for messages.
    pub(crate) protocol: &'static str,
    pub(crate) environment: Environment,
    pub(crate) directory: Directory,
    pub(crate) channels: Channels,
    pub(crate) scene: Scene,
    pub(crate) bundles: Bundles,
    pub(crate) me: PeerId,
    /// The bridge's tick callback, which the answers to slow requests wake.
    pub(crate) tick_node: NodeId,
    warnings: RefCell<BTreeSet<String>>,
}

/// The session's objects, sorted by what a bridge must do about them.
#[derive(Default)]
pub(crate) struct ClassifiedObjects {
    /// The objects to send as entities: those that are live, are not anchored to another object,
    /// and did not come from a bridge.
    pub(crate) exportable: Vec<(ObjectId, Description)>,
    /// The foreign ids of the objects that participants with lower ids than ours have imported.
    /// This bridge must not import those entities again.
    pub(crate) imported_by_others: HashSet<String>,
}

impl<M: 'static> SessionServices<M> {
    pub(crate) fn new(host: Host<M>, protocol: &'static str, tick_node: NodeId) -> Result<Self> {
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
            protocol,
            tick_node,
        })
    }

    /// The full name of one of the bridge's settings, for messages.
    pub(crate) fn setting_key(&self, name: &str) -> String {
        format!("{}.{name}", self.protocol.to_lowercase())
    }

    /// Starts a slow request, whose answer wakes the tick callback.
    pub(crate) fn request<T: Send + 'static>(
        &self,
        send_request: impl FnOnce(Reply<T>) -> Result<()>,
    ) -> Result<Ticket<T>> {
        let (reply, ticket) = self.host.ticket(self.tick_node);
        send_request(reply).map(|()| ticket)
    }

    /// Warns once of each text. At most [`MAX_WARNINGS`] are ever given, because anyone on the
    /// network can cause them.
    pub(crate) fn warn_once(&self, text: impl ToString) {
        let mut warnings = self.warnings.borrow_mut();
        let text = text.to_string();
        if warnings.len() < MAX_WARNINGS && warnings.insert(text.clone()) {
            self.host.warn(text);
        }
    }

    pub(crate) fn classify_objects(&self) -> Result<ClassifiedObjects> {
        let pieces = self.scene.snapshot()?.into_iter();
        let placed = pieces.filter(|piece| piece.part == Part::BODY && piece.anchor.is_none());
        let placed = HashSet::<_>::from_iter(placed.map(|piece| piece.object));
        let mut classified = ClassifiedObjects::default();
        for object in self.environment.objects()? {
            let Some(description) = self.directory.description(object.id)?.into_option() else {
                continue;
            };
            if let Some(id) = description.foreign_id.as_ref().into_option() {
                let has_priority =
                    description.belongs_to.into_option().is_some_and(|owner| owner < self.me);
                if has_priority {
                    classified.imported_by_others.insert(id.to_string());
                }
            } else if object.condition == Condition::Live && placed.contains(&object.id) {
                classified.exportable.push((object.id, description));
            }
        }
        Ok(classified)
    }
}
