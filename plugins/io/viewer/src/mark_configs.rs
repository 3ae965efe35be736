//! Writes the configs of `madake/marks` for what the user has pointed at.

use crate::{geometry::isometry, pick_hit::PickHit};
use madake_world::{Part, Pose, directory::ObjectId};
use nalgebra::Vector3;
use serde_json::{Value, json};

/// The field of a config that places each part of a mark, by the part's number.
const SPOT_FIELDS: [&str; 3] = ["at", "to", "vertex"];

pub(crate) fn spot(PickHit { piece, local, normal, model_scale, .. }: PickHit) -> Value {
    let [position, normal] = [local.coords, normal].map(<[f64; 3]>::from);
    json!({ "object": piece.object.to_string(), "part": piece.part, "position": position, "normal": normal, "scale": model_scale })
}

/// The change that puts one part of a mark at `hit`.
pub(crate) fn moved_point(part: Part, hit: PickHit) -> Option<Value> {
    Some(json!({ *SPOT_FIELDS.get(part.0 as usize)?: spot(hit) }))
}

/// A plane at `pose`, which is relative to the body of `object`, or else to the world.
pub(crate) fn plane(object: Option<ObjectId>, pose: Pose) -> Value {
    let normal = isometry(pose) * Vector3::<f64>::y();
    json!({ "at": { "object": object.map(|id| id.to_string()), "position": pose.position, "normal": normal.as_slice() } })
}

pub(crate) fn drawing(hits: &[PickHit]) -> Option<Value> {
    // With this normal, the mark's axes are those of the part that it is on.
    let start = PickHit { normal: Vector3::y(), ..*hits.first()? };
    let points =
        Vec::from_iter(hits.iter().map(|hit| <[f32; 3]>::from((hit.local - start.local).cast())));
    Some(json!({ "at": spot(start), "points": points }))
}
