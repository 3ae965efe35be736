//! Fallback shapes for an entity that has no module: a few boxes chosen by its entity type, in the
//! colour of its force.

use crate::records::{EntityIdentity, LIFE_FORM};
use serde_json::{Value, json};

const PLATFORM: u8 = 1;
const MUNITION: u8 = 2;

/// A list of boxes, each with its size and its centre in metres. The first box is the object's
/// body, centred on the entity's location.
type Boxes = &'static [[[f32; 3]; 2]];

const AT_ORIGIN: [f32; 3] = [0.0; 3];
const VEHICLE: Boxes = &[
    [[3.4, 1.2, 7.0], AT_ORIGIN],
    [[2.4, 0.8, 3.0], [0.0, 1.0, 0.5]],
    [[0.25, 0.25, 4.0], [0.0, 1.0, -3.0]],
];
const AIRCRAFT: Boxes = &[
    [[1.5, 1.5, 15.0], AT_ORIGIN],
    [[11.0, 0.25, 3.0], [0.0, 0.0, 0.5]],
    [[0.25, 2.5, 2.0], [0.0, 2.0, 6.5]],
];
const VESSEL: Boxes = &[[[12.0, 8.0, 90.0], AT_ORIGIN], [[6.0, 8.0, 18.0], [0.0, 8.0, 15.0]]];
const PERSON: Boxes = &[[[0.5, 1.5, 0.3], AT_ORIGIN], [[0.2, 0.25, 0.25], [0.0, 0.9, -0.05]]];
const MISSILE: Boxes = &[[[0.2, 0.2, 3.0], AT_ORIGIN], [[0.8, 0.05, 0.4], [0.0, 0.0, 1.3]]];
/// The shape for all other entity kinds. It is small, because the entity may stand for another
/// session's model.
const OTHER: Boxes = &[[[0.05; 3], AT_ORIGIN]];

/// The JSON config that makes an object of `madake/rigid` show an entity's fallback shapes.
pub(crate) fn rigid_config(identity: &EntityIdentity) -> String {
    let boxes = match (identity.kind, identity.domain) {
        (PLATFORM, 2 | 5) => AIRCRAFT,
        (PLATFORM, 3 | 4) => VESSEL,
        (PLATFORM, _) => VEHICLE,
        (MUNITION, _) => MISSILE,
        (LIFE_FORM, _) => PERSON,
        _ => OTHER,
    };
    // Force IDs from 1 upwards cycle through friendly, opposing and neutral.
    let colour = match identity.force.checked_sub(1).map(|force| force % 3) {
        Some(0) => [0.25, 0.5, 0.95, 1.0],
        Some(1) => [0.9, 0.25, 0.2, 1.0],
        Some(_) => [0.3, 0.75, 0.35, 1.0],
        None => [0.95, 0.8, 0.25, 1.0],
    };
    let shape = |size| json!({ "cuboid": { "size": size } });
    let part = |[size, centre]: &[[f32; 3]; 2]| json!({ "shape": shape(*size), "position": centre, "colour": colour });
    let parts = Value::from_iter(boxes[1..].iter().map(part));
    json!({ "shape": shape(boxes[0][0]), "colour": colour, "label": identity.marking, "parts": parts }).to_string()
}
