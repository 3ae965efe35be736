//! An index of the objects that the session's bundle lists. It stays valid after those objects have
//! been removed or changed.

use crate::model_config::model_config;
use madake_kit::ModelConfig;
use madake_module::abi::RString;
use madake_world::{directory::ObjectId, link::Link};
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
struct ListingIndex {
    ids: HashMap<RString, ObjectId>,
    models: BTreeMap<ObjectId, ModelConfig>,
}

/// The objects that the session's bundle lists. The list is read on first use, so a session in
/// which nobody adds a mark or a model never reads it.
pub(crate) struct ListedObjects {
    link: Link,
    index: OnceCell<ListingIndex>,
}

impl ListedObjects {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, index: OnceCell::new() }
    }

    /// The id of the first listed object with this name.
    pub(crate) fn id_of(&self, name: &str) -> Option<ObjectId> {
        self.index().ids.get(name).copied()
    }

    /// The configs of the listed objects that are single model files, as they were when the session
    /// began.
    pub(crate) fn models(&self) -> &BTreeMap<ObjectId, ModelConfig> {
        &self.index().models
    }

    fn index(&self) -> &ListingIndex {
        self.index.get_or_init(|| {
            let mut index = ListingIndex::default();
            // This cannot fail: the directory has read the same list, or the session would not have
            // started.
            let descriptions = self.link.descriptions().unwrap_or_default();
            for (id, description) in (1..).map(ObjectId).zip(descriptions) {
                index.models.extend(model_config(&description).map(|model| (id, model)));
                index.ids.entry(description.name).or_insert(id);
            }
            index
        })
    }
}
