//! What the session's bundle says of the objects that it lists. It holds also once they have been removed.

use crate::units::model_config;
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

/// The list is read when it is first needed. A session that nobody marks or adds a model to never does.
pub(crate) struct ListedObjects {
    link: Link,
    index: OnceCell<ListingIndex>,
}

impl ListedObjects {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, index: OnceCell::new() }
    }

    pub(crate) fn id_of(&self, name: &str) -> Option<ObjectId> {
        self.index().ids.get(name).copied()
    }

    /// Of those that are one model file, as they were when the session began.
    pub(crate) fn models(&self) -> &BTreeMap<ObjectId, ModelConfig> {
        &self.index().models
    }

    fn index(&self) -> &ListingIndex {
        self.index.get_or_init(|| {
            let mut index = ListingIndex::default();
            // The directory has read the same list, or the session would not have started.
            let listings = self.link.objects().unwrap_or_default();
            for (id, listing) in (1..).map(ObjectId).zip(listings) {
                index.models.extend(model_config(&listing.description).map(|model| (id, model)));
                index.ids.entry(listing.description.name).or_insert(id);
            }
            index
        })
    }
}
