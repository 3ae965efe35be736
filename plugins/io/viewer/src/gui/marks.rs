//! Finds and edits the tint mark and the cut mark of each object.

use crate::messages::KernelSender;
use crate::scene_graph::{NodeShape, SceneGraph, UNTINTED};
use crate::user_command::UserCommand;
use madake_world::{Colour, Motion, Part, Pose, directory::ObjectId, environment::Action};
use std::collections::HashMap;

pub(super) struct ObjectMarks {
    tints: HashMap<ObjectId, (ObjectId, Colour)>,
    cuts: HashMap<ObjectId, (ObjectId, Pose)>,
}

impl ObjectMarks {
    pub(super) fn of(scene: &SceneGraph) -> Self {
        let mut tints = HashMap::new();
        let mut cuts = HashMap::new();
        for (node, _) in scene.placed() {
            match (&node.shape, node.anchor) {
                (NodeShape::Tint, Some(object)) => {
                    tints.insert(object, (node.id.object, node.colour.unwrap_or(UNTINTED)));
                }
                (NodeShape::Cut, Some(object)) => {
                    cuts.insert(object, (node.id.object, node.motion.pose));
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

    pub(super) fn tint(&self, object: ObjectId, colour: Colour, to_kernel: &KernelSender) {
        to_kernel.send_command(match self.tints.get(&object) {
            Some((mark, _)) => UserCommand::Act(*mark, Action::Paint(colour)),
            None => UserCommand::AddTint(object, colour),
        });
    }

    /// The pose of the object's cutting plane, relative to the object's body.
    pub(super) fn cut_of(&self, object: ObjectId) -> Option<Pose> {
        self.cuts.get(&object).map(|(_, plane)| *plane)
    }

    pub(super) fn cut(&self, object: ObjectId, plane: Option<Pose>, to_kernel: &KernelSender) {
        to_kernel.send_command(match (self.cuts.get(&object), plane) {
            (Some((mark, _)), Some(plane)) => {
                UserCommand::Act(*mark, Action::Move(Part::BODY, Motion::still(plane)))
            }
            (Some((mark, _)), None) => UserCommand::Remove(*mark),
            (None, Some(plane)) => UserCommand::AddCut(object, plane),
            (None, None) => return,
        });
    }
}
