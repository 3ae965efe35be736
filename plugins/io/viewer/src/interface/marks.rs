//! The marks that tint and cut each object.

use crate::scenery::{Look, Scenery, UNTINTED};
use crate::{bridge::Requests, errands::Errand};
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, environment::Action};
use std::collections::HashMap;

pub(super) struct Marks {
    tints: HashMap<ObjectId, (ObjectId, Colour)>,
    cuts: HashMap<ObjectId, (ObjectId, Pose)>,
}

impl Marks {
    pub(super) fn of(scenery: &Scenery) -> Self {
        let (mut tints, mut cuts) = (HashMap::new(), HashMap::new());
        for (item, _) in scenery.placed() {
            match (&item.look, item.anchor) {
                (Look::Tint, Some(object)) => {
                    _ = tints.insert(object, (item.id.object, item.colour.unwrap_or(UNTINTED)))
                }
                (Look::Cut, Some(object)) => {
                    _ = cuts.insert(object, (item.id.object, item.motion.pose))
                }
                _ => {}
            }
        }
        Self { tints, cuts }
    }

    pub(super) fn is_tinted(&self, object: ObjectId) -> bool {
        self.tints.contains_key(&object)
    }

    pub(super) fn tint_of(&self, object: ObjectId) -> Colour {
        self.tints.get(&object).map_or(UNTINTED, |(_, colour)| *colour)
    }

    pub(super) fn tint(&self, object: ObjectId, colour: Colour, requests: &Requests) {
        requests.ask_for(match self.tints.get(&object) {
            Some((mark, _)) => Errand::Act(*mark, Action::Paint(colour)),
            None => Errand::Tint(object, colour),
        });
    }

    /// The plane, relative to the object's body.
    pub(super) fn cut_of(&self, object: ObjectId) -> Option<Pose> {
        self.cuts.get(&object).map(|(_, plane)| *plane)
    }

    pub(super) fn cut(&self, object: ObjectId, plane: Option<Pose>, requests: &Requests) {
        requests.ask_for(match (self.cuts.get(&object), plane) {
            (Some((mark, _)), Some(plane)) => {
                Errand::Act(*mark, Action::Move(Part::BODY, Motion::still(plane)))
            }
            (Some((mark, _)), None) => Errand::Remove(*mark),
            (None, Some(plane)) => Errand::Cut(object, plane),
            (None, None) => return,
        });
    }
}
