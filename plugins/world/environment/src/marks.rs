//! Ties each pin, ruler, cut and tint to the very object that it was put on, and not to its name.
//!
//! A mark's config has up to two spots, and each may name an `object`. When a mark is added, that name
//! is replaced by the object's id. A saved session has names again, since its objects get new ids, so
//! a name in a config always means the object that the session's bundle lists under it.

use madake_module::{Result, abi::RString};
use madake_world::directory::{Description, ObjectId};
use madake_world::link::Link;
use serde_json::Value;
use std::cell::OnceCell;
use std::collections::HashMap;

const MODULE: &str = "madake/marks";
/// The spot that is the mark's own pose.
pub(crate) const FIRST_SPOT: &str = "at";
const SPOTS: [&str; 2] = [FIRST_SPOT, "to"];
const ID_PREFIX: &str = "id:";

pub(crate) fn is_mark(description: &Description) -> bool {
    description.module.name == MODULE
}

/// Has `edit` change each spot that is on an object. It is given the object as the spot names it,
/// and the spot. Other objects than marks, and bad configs, stay as they are.
fn edit_spots(
    description: &mut Description,
    mut edit: impl FnMut(&str, &mut Value) -> Result<()>,
) -> Result<()> {
    if !is_mark(description) {
        return Ok(());
    }
    let Ok(mut config) = serde_json::from_str::<Value>(&description.config) else { return Ok(()) };
    for key in SPOTS {
        if let Some(spot) = config.get_mut(key)
            && let Some(object) = spot["object"].as_str().map(String::from)
        {
            edit(&object, spot)?;
        }
    }
    description.config = config.to_string().into();
    Ok(())
}

/// Ties a new mark to the objects that `find` gives for the names in its config.
pub(crate) fn bind(
    description: &mut Description,
    find: impl Fn(&str) -> Result<ObjectId>,
) -> Result<()> {
    edit_spots(description, |name, spot| {
        spot["object"] = format!("{ID_PREFIX}{}", find(name)?).into();
        Ok(())
    })
}

/// Finds the objects that marks are on.
pub(crate) struct Anchors {
    link: Link,
    /// The ids of the objects that the session's bundle lists, once a mark has named one.
    listed: OnceCell<HashMap<RString, ObjectId>>,
}

impl Anchors {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, listed: OnceCell::new() }
    }

    /// The object that a spot means by `text`. It may have been removed since.
    pub(crate) fn find(&self, text: &str) -> Option<ObjectId> {
        if let Some(hex) = text.strip_prefix(ID_PREFIX) {
            return u64::from_str_radix(hex, 16).ok().map(ObjectId);
        }
        let listed = self.listed.get_or_init(|| {
            let mut ids = HashMap::new();
            for (id, listing) in (1..).zip(self.link.objects().unwrap_or_default()) {
                ids.entry(listing.description.name).or_insert(ObjectId(id));
            }
            ids
        });
        listed.get(text).copied()
    }

    /// The objects that a mark is on, each with the key of its spot.
    pub(crate) fn of(&self, description: &Description) -> Vec<(&'static str, ObjectId)> {
        if !is_mark(description) {
            return Vec::new();
        }
        let config = serde_json::from_str::<Value>(&description.config).unwrap_or_default();
        let anchor = |key| Some((key, self.find(config[key]["object"].as_str()?)?));
        SPOTS.into_iter().filter_map(anchor).collect()
    }

    /// Has a mark call its objects by these names, for a saved session. Returns false if one of them
    /// has none.
    pub(crate) fn rename(
        &self,
        description: &mut Description,
        names: &HashMap<ObjectId, String>,
    ) -> bool {
        let renamed = edit_spots(description, |object, spot| {
            let name = self.find(object).and_then(|id| names.get(&id));
            spot["object"] = name.ok_or("its object is not saved")?.as_str().into();
            Ok(())
        });
        renamed.is_ok()
    }

    /// Keeps a mark's spots where they are on `anchor`, when that becomes `factor` times as large.
    pub(crate) fn rescale(
        &self,
        description: &mut Description,
        anchor: ObjectId,
        factor: f64,
    ) -> Result<()> {
        edit_spots(description, |object, spot| {
            if self.find(object) == Some(anchor)
                && let Ok(position) = serde_json::from_value::<[f64; 3]>(spot["position"].clone())
            {
                spot["position"] = position.map(|coordinate| coordinate * factor).to_vec().into();
            }
            Ok(())
        })
    }
}
