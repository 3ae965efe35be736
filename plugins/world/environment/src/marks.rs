//! Binds each mark (such as a pin, a ruler or a tint) to its anchor, the object that it was put on, by id
//! and not by name.
//!
//! A mark's config has up to three spots, and each may name an `object`. When a mark
//! is added, that name is replaced by the object's id. A saved session has names again, since its
//! objects get new ids. So a name in a config always means the object that the session's bundle
//! lists under that name.
//!
//! A spot on a model also records the model's `scale` at the time. Correcting the model's unit
//! changes no mark in the directory: each participant adds the model's `present_scale` to the
//! config of its local instance. So a mark is in the right place in whatever order marks and
//! corrections arrive.

use crate::{model_config::model_config, services::Services};
use madake_module::Result;
use madake_world::directory::{Description, ObjectId};
use madake_world::{Part, Pose, editing::Membership, scene::PieceId};
use serde_json::{Map, Value, json};
use std::collections::HashMap;

pub(crate) const MODULE: &str = "madake/marks";
/// The spots of a config, in the order of the numbers of their parts.
const SPOTS: [&str; 3] = ["at", "to", "vertex"];
const ID_PREFIX: &str = "id:";
const SCALE: &str = "scale";
const PRESENT_SCALE: &str = "present_scale";

type SpotJson = Map<String, Value>;

pub(crate) fn is_mark(description: &Description) -> bool {
    description.module.name == MODULE
}

/// Whether an object holds the whole voxels of a scan. To the user it is a part of that scan, so it is
/// never listed. This is asked of every object often, and so parses nothing.
pub(crate) fn is_voxels(description: &Description) -> bool {
    is_mark(description) && description.config.contains(r#""kind":"voxels""#)
}

/// Resolves a spot's `object` field, which is `id:HEX` or a listed name. The object may since have
/// been removed.
pub(crate) fn find_anchor(services: &Services, text: &str) -> Option<ObjectId> {
    match text.strip_prefix(ID_PREFIX) {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(ObjectId),
        None => services.listed.id_of(text),
    }
}

/// The anchors of a mark. Any other kind of object has none.
pub(crate) fn anchors_of(services: &Services, description: &Description) -> Vec<ObjectId> {
    if !is_mark(description) {
        return Vec::new();
    }
    let config = serde_json::from_str::<Value>(&description.config).unwrap_or_default();
    let anchor = |key| find_anchor(services, config[key]["object"].as_str()?);
    SPOTS.into_iter().filter_map(anchor).collect()
}

/// The object that a tint colours. Any other kind of object has none.
pub(crate) fn tinted_object(services: &Services, description: &Description) -> Option<ObjectId> {
    let anchor = anchors_of(services, description).pop()?;
    let config = serde_json::from_str::<Value>(&description.config).ok()?;
    (config["kind"] == "tint").then_some(anchor)
}

/// The membership that a mark of the kind `group` stands for. Any other object stands for none.
pub(crate) fn membership(services: &Services, description: &Description) -> Option<Membership> {
    let object = anchors_of(services, description).pop()?;
    let config = serde_json::from_str::<Value>(&description.config).ok()?;
    let group = config["text"].as_str().filter(|_| config["kind"] == "group")?.into();
    Some(Membership { object, group })
}

/// Replaces the names in a new mark's config by the ids that `find` returns, and records each
/// model's current scale.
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

/// Binds a removed mark to the ids that its anchors have now, before it is added again. Returns false
/// if `present_id` has none for an anchor.
pub(crate) fn rebind(
    services: &Services,
    description: &mut Description,
    present_id: impl Fn(ObjectId) -> Option<ObjectId>,
) -> bool {
    let rebound = edit_spots(description, |object, spot| {
        let old = find_anchor(services, object).ok_or("it has no object")?;
        let id = present_id(old).ok_or("its object has gone")?;
        spot.remove(PRESENT_SCALE);
        spot.insert("object".into(), format!("{ID_PREFIX}{id}").into());
        if let Some(listed) = services.listed.models().get(&old)
            && spot.get(SCALE).is_none_or(Value::is_null)
        {
            spot.insert(SCALE.into(), listed.scale.into());
        }
        Ok(())
    });
    rebound.is_ok()
}

/// Rewrites each spot of a mark. `new_spot` gives a part's anchor, and its pose on that anchor at the
/// present unit. Returns false if it gives none for some spot.
pub(crate) fn move_spots(
    services: &Services,
    config: &mut Value,
    new_spot: impl Fn(Part) -> Option<(PieceId, Pose)>,
) -> bool {
    for (part, key) in (0..).map(Part).zip(SPOTS) {
        let Some(spot) = config.get_mut(key).filter(|spot| spot.is_object()) else { continue };
        let Some((anchor, pose)) = new_spot(part) else { return false };
        *spot = self::spot(services, Some(anchor), pose);
    }
    true
}

/// Adds `present_scale` to each spot whose model's unit has been corrected since the mark was made.
/// Only the local instance sees this config.
pub(crate) fn follow_units(services: &Services, description: &mut Description) -> Result<()> {
    edit_spots(description, |object, spot| {
        spot.remove(PRESENT_SCALE);
        let Some(id) = find_anchor(services, object) else { return Ok(()) };
        let as_listed = || Some(services.listed.models().get(&id)?.scale);
        let original = spot.get(SCALE).and_then(Value::as_f64).or_else(as_listed);
        if let (Some(original), Some(current)) = (original, present_scale(services, id))
            && original != current
        {
            spot.insert(SCALE.into(), original.into());
            spot.insert(PRESENT_SCALE.into(), current.into());
        }
        Ok(())
    })
}

/// Replaces the ids in a mark's config by `names`, for a saved session. Returns false if an anchor
/// is not in `names`.
pub(crate) fn prepare_for_saving(
    services: &Services,
    description: &mut Description,
    names: &HashMap<ObjectId, String>,
) -> bool {
    let renamed = edit_spots(description, |object, spot| {
        let name = find_anchor(services, object).and_then(|id| names.get(&id));
        spot.insert("object".into(), name.ok_or("its object is not saved")?.as_str().into());
        if spot.remove(PRESENT_SCALE).is_none() {
            // The spot's scale equals the scale that its model is saved with, so it is redundant.
            spot.remove(SCALE);
        }
        Ok(())
    });
    renamed.is_ok()
}

/// The current metres per file unit of the object `id`, if that object is a single model file.
fn present_scale(services: &Services, id: ObjectId) -> Option<f64> {
    let description = services.directory.description(id).ok()?.into_option()?;
    Some(model_config(&description)?.scale)
}

/// Calls `edit` with the `object` field and the JSON of each spot that is on an object. An object
/// that is not a mark, or whose config is not JSON, is left unchanged.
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

/// A point of a mark as its config has it. `pose` is relative to `anchor`, or else to the world.
pub(crate) fn spot(services: &Services, anchor: Option<PieceId>, pose: Pose) -> Value {
    let normal = Pose { position: [0.0; 3], ..pose }.place([0.0, 1.0, 0.0]);
    let mut spot = json!({ "position": pose.position, "normal": normal });
    if let Some(anchor) = anchor {
        spot["object"] = format!("{ID_PREFIX}{}", anchor.object).into();
        spot["part"] = json!(anchor.part);
        spot[SCALE] = json!(present_scale(services, anchor.object));
    }
    spot
}
