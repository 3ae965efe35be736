//! Finds the tint mark and the cut mark of each object, and edits tints.

use crate::messages::KernelSender;
use crate::scene_graph::{NodeShape, SceneGraph, UNTINTED};
use crate::user_command::UserCommand;
use madake_world::{Colour, Pose, directory::ObjectId, environment::Action};
use std::collections::HashMap;

pub(super) struct ObjectMarks {
    tints: HashMap<ObjectId, (ObjectId, Colour)>,
    /// By the object that each cuts. None stands for all objects.
    cuts: HashMap<Option<ObjectId>, CutMark>,
}

#[derive(Clone, Copy)]
pub(super) struct CutMark {
    pub(super) id: ObjectId,
    /// The object that it cuts, unless it cuts all.
    pub(super) anchor: Option<ObjectId>,
    /// Relative to the body of `anchor`, or else to the world.
    pub(super) pose: Pose,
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
                (NodeShape::Cut, anchor) => {
                    cuts.insert(
                        anchor,
                        CutMark { id: node.id.object, anchor, pose: node.motion.pose },
                    );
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

    /// Whether the object is hidden for everyone.
    pub(super) fn is_hidden(&self, object: ObjectId) -> bool {
        self.tint_of(object)[3] <= 0.0
    }

    pub(super) fn set_hidden(&self, object: ObjectId, is_hidden: bool, to_kernel: &KernelSender) {
        let [red, green, blue, _] = self.tint_of(object);
        self.tint(object, [red, green, blue, if is_hidden { 0.0 } else { UNTINTED[3] }], to_kernel);
    }

    /// The plane that cuts the object: its own, or else the one that cuts all.
    pub(super) fn cut_of(&self, object: ObjectId) -> Option<CutMark> {
        self.cuts.get(&Some(object)).or(self.cuts.get(&None)).copied()
    }
}
