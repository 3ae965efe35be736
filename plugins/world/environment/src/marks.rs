//! Ties each pin, ruler, cut and tint to the very object that it was put on, and not to its name.
//!
//! A mark's config has up to two spots, and each may name an `object`. When a mark is added, that name
//! is replaced by the object's id. A saved session has names again, since its objects get new ids, so
//! a name in a config always means the object that the session's bundle lists under it.
//!
//! A spot on a model also keeps the `scale` that the model had then. When the unit is corrected, no mark
//! changes for everyone: each participant gives its own copy the model's `present_scale`. So a mark is
//! in the right place whatever the order in which marks and corrections arrive.

use crate::{services::Services, units::model_config};
use madake_module::Result;
use madake_world::directory::{Description, ObjectId};
use serde_json::{Map, Value};
use std::collections::HashMap;

const MODULE: &str = "madake/marks";
const SPOTS: [&str; 2] = ["at", "to"];
const ID_PREFIX: &str = "id:";
const SCALE: &str = "scale";
const PRESENT_SCALE: &str = "present_scale";

type SpotJson = Map<String, Value>;

pub(crate) fn is_mark(description: &Description) -> bool {
    description.module.name == MODULE
}

/// The object that a spot means by `text`. It may have been removed since.
pub(crate) fn find_anchor(services: &Services, text: &str) -> Option<ObjectId> {
    match text.strip_prefix(ID_PREFIX) {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(ObjectId),
        None => services.listed.id_of(text),
    }
}

/// The objects that a mark is on.
pub(crate) fn anchors_of(services: &Services, description: &Description) -> Vec<ObjectId> {
    if !is_mark(description) {
        return Vec::new();
    }
    let config = serde_json::from_str::<Value>(&description.config).unwrap_or_default();
    let anchor = |key| find_anchor(services, config[key]["object"].as_str()?);
    SPOTS.into_iter().filter_map(anchor).collect()
}

/// Ties a new mark to the objects that `find` gives for the names in its config.
pub(crate) fn bind(
    services: &Services,
    description: &mut Description,
    find: impl Fn(&str) -> Result<ObjectId>,
) -> Result<()> {
    edit_spots(description, |name, spot| {
        let id = find(name)?;
        spot.insert("object".into(), format!("{ID_PREFIX}{id}").into());
        if let Some(scale) = present_scale(services, id)
            && spot.get(SCALE).is_none_or(Value::is_null)
        {
            spot.insert(SCALE.into(), scale.into());
        }
        Ok(())
    })
}

/// Tells this participant's copy of a mark of any unit that has been corrected since it was made.
pub(crate) fn follow_units(services: &Services, description: &mut Description) -> Result<()> {
    edit_spots(description, |object, spot| {
        spot.remove(PRESENT_SCALE);
        let Some(id) = find_anchor(services, object) else { return Ok(()) };
        let as_listed = || Some(services.listed.models().get(&id)?.scale);
        let then = spot.get(SCALE).and_then(Value::as_f64).or_else(as_listed);
        if let (Some(then), Some(now)) = (then, present_scale(services, id))
            && then != now
        {
            spot.insert(SCALE.into(), then.into());
            spot.insert(PRESENT_SCALE.into(), now.into());
        }
        Ok(())
    })
}

/// Has a mark call its objects by these names, for a saved session. Returns false if one of them has none.
pub(crate) fn prepare_for_saving(
    services: &Services,
    description: &mut Description,
    names: &HashMap<ObjectId, String>,
) -> bool {
    let renamed = edit_spots(description, |object, spot| {
        let name = find_anchor(services, object).and_then(|id| names.get(&id));
        spot.insert("object".into(), name.ok_or("its object is not saved")?.as_str().into());
        if spot.remove(PRESENT_SCALE).is_none() {
            // It is the scale that its model is saved with.
            spot.remove(SCALE);
        }
        Ok(())
    });
    renamed.is_ok()
}

fn present_scale(services: &Services, id: ObjectId) -> Option<f64> {
    let description = services.directory.description(id).ok()?.into_option()?;
    Some(model_config(&description)?.scale)
}

/// Has `edit` change each spot that is on an object. It is given the object as the spot names it, and
/// the spot. Other objects than marks, and bad configs, stay as they are.
fn edit_spots(
    description: &mut Description,
    mut edit: impl FnMut(&str, &mut SpotJson) -> Result<()>,
) -> Result<()> {
    if !is_mark(description) {
        return Ok(());
    }
    let Ok(mut config) = serde_json::from_str::<Value>(&description.config) else { return Ok(()) };
    for key in SPOTS {
        if let Some(spot) = config.get_mut(key).and_then(Value::as_object_mut)
            && let Some(object) = spot.get("object").and_then(Value::as_str).map(String::from)
        {
            edit(&object, spot)?;
        }
    }
    description.config = config.to_string().into();
    Ok(())
}
