//! The `geometry` object: a mesh, lines or points that a script can change many times a second, and that
//! anyone can move.
//!
//! The owner decides the motion. The arrays are a last-writer-wins register, so a script goes on changing
//! them while somebody else holds the object, and undoing a move does not bring old arrays back.

use madake_kit::{GeometryArrays, Indices};
use madake_object::{
    Colour, Context, FrameKind, Input, Message, Motion, MotionUpdate, Object, Part, PeerId, Result,
    Setup, Shape, decode, encode,
};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    colour: Option<Colour>,
}

/// A count of changes, and the author of the last.
type Stamp = (u64, Option<PeerId>);

/// Orders the versions of the arrays. A change of the indices outranks concurrent changes of the vertices
/// alone, which would not fit them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Revision {
    indices: Stamp,
    vertices: Stamp,
}

/// A message, or with both fields a saved state. A delta frame's arrays have no indices.
#[derive(Serialize, Deserialize)]
struct Update {
    motion: Option<MotionUpdate>,
    arrays: Option<(Revision, GeometryArrays)>,
}

struct Geometry {
    motion: Motion,
    revision: Revision,
    arrays: GeometryArrays,
}

impl Geometry {
    fn apply(&mut self, context: &mut Context, change: GeometryArrays) -> Result<()> {
        let sizes = |arrays: &GeometryArrays| [arrays.count(), arrays.vertex_colours().len()];
        let old_sizes = sizes(&self.arrays);
        let has_indices = change.indices.is_some();
        self.arrays.apply(change)?;
        let positions = self.arrays.positions.as_ref().map(|it| it.points()).unwrap_or_default();
        if has_indices || sizes(&self.arrays) != old_sizes {
            let shape = match &self.arrays.indices {
                Some(indices @ Indices::Triangles(_)) => {
                    Shape::Mesh { positions, triangles: indices.elements() }
                }
                Some(indices @ Indices::Lines(_)) => {
                    Shape::Lines { positions, segments: indices.elements() }
                }
                Some(Indices::Points) | None => Shape::Points { positions },
            };
            context.set_shape(Part::BODY, shape);
        } else if !positions.is_empty() {
            context.set_positions(Part::BODY, &positions);
        }
        if !self.arrays.vertex_colours().is_empty() {
            context.set_vertex_colours(Part::BODY, self.arrays.vertex_colours());
        }
        Ok(())
    }

    /// The arrays, as a frame of this kind has them. Each that it has replaces the receiver's.
    fn frame(&self, kind: FrameKind) -> (Revision, GeometryArrays) {
        let GeometryArrays { positions, colours, indices } = &self.arrays;
        let arrays = GeometryArrays {
            positions: Some(positions.clone().unwrap_or_default()),
            colours: Some(colours.clone().unwrap_or_default()),
            indices: (kind == FrameKind::Key).then(|| indices.clone().unwrap_or(Indices::Points)),
        };
        (self.revision, arrays)
    }

    fn merge(&mut self, context: &mut Context, revision: Revision, arrays: GeometryArrays) {
        let fits = arrays.indices.is_some() || revision.indices == self.revision.indices;
        if fits && revision > self.revision && self.apply(context, arrays).is_ok() {
            self.revision = revision;
        }
    }

    fn take_motion(&mut self, context: &mut Context, message: Message) {
        let update = decode::<Update>(message.bytes).and_then(|update| update.motion);
        if let Some(motion) = update.and_then(|it| it.motion(message.sent)) {
            self.motion = motion;
            context.set_motion(Part::BODY, motion);
        }
    }
}

impl Object for Geometry {
    fn create(context: &mut Context, setup: Setup) -> Result<Self> {
        let Config { colour } = setup.config()?;
        if let Some(colour) = colour {
            context.set_colour(Part::BODY, colour);
        }
        let motion = Motion::still(setup.pose);
        Ok(Self { motion, revision: Revision::default(), arrays: GeometryArrays::default() })
    }

    fn input(&mut self, context: &mut Context, input: Input) {
        self.motion = match input {
            Input::Touch { .. } => self.motion.stopped_at(context.now()),
            Input::Move(motion) => motion,
            _ => return,
        };
        context.set_motion(Part::BODY, self.motion);
        let motion = Some(MotionUpdate::new(&self.motion, context.now()));
        context.send(&encode(&Update { motion, arrays: None }));
    }

    fn request(&mut self, context: &mut Context, request: &[u8]) -> Result<Vec<u8>> {
        let change: GeometryArrays = decode(request).ok_or(r#"change it with "update""#)?;
        let kind = if change.indices.is_some() { FrameKind::Key } else { FrameKind::Delta };
        self.apply(context, change)?;
        let stamp = match kind {
            FrameKind::Key => &mut self.revision.indices,
            FrameKind::Delta => &mut self.revision.vertices,
        };
        *stamp = (stamp.0.saturating_add(1), Some(context.me()));
        context.send_frame(kind, &encode(&Update { motion: None, arrays: Some(self.frame(kind)) }));
        Ok(Vec::new())
    }

    fn receive(&mut self, context: &mut Context, message: Message) {
        // A motion that reaches the owner is a late one from a former owner.
        if !context.is_owner() {
            self.take_motion(context, message);
        }
    }

    fn receive_reliably(&mut self, context: &mut Context, message: Message) {
        if let Some(Update { arrays: Some((revision, arrays)), .. }) = decode(message.bytes) {
            self.merge(context, revision, arrays);
        }
    }

    fn save(&self, context: &Context) -> Vec<u8> {
        let motion = Some(MotionUpdate::new(&self.motion, context.now()));
        encode(&Update { motion, arrays: Some(self.frame(FrameKind::Key)) })
    }

    fn restore(&mut self, context: &mut Context, state: Message) {
        self.take_motion(context, state);
        self.receive_reliably(context, state);
    }

    fn revert(&mut self, context: &mut Context, state: Message) {
        self.take_motion(context, state);
        if let Some(Update { arrays: Some((revision, arrays)), .. }) = decode(state.bytes)
            && (arrays == self.frame(FrameKind::Key).1 || self.apply(context, arrays).is_ok())
        {
            self.revision = revision;
        }
    }
}

madake_object::export_object!(Geometry);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_kit::Positions;
    use madake_object::{Pair, Pose, Time};

    fn triangle(height: f32, has_indices: bool) -> GeometryArrays {
        GeometryArrays {
            positions: Some(
                Positions::of(&[[0.0; 3], [1.0, 0.0, 0.0], [0.0, height, 0.0]]).unwrap(),
            ),
            colours: None,
            indices: has_indices.then(|| Indices::triangles(&[[0, 1, 2]]).unwrap()),
        }
    }

    fn height(geometry: &Geometry) -> f32 {
        geometry.arrays.positions.as_ref().unwrap().points()[2][1].round()
    }

    #[test]
    fn a_replica_and_a_late_joiner_have_the_newest_vertices_and_the_first_triangles() {
        let mut pair = Pair::<Geometry>::new("{}").unwrap();
        pair.request(&encode(&triangle(1.0, true))).unwrap();
        pair.request(&encode(&triangle(2.0, false))).unwrap();
        assert_eq!(height(pair.replica()), 2.0);
        pair.join_late().unwrap();
        assert_eq!(height(pair.replica()), 2.0);
        assert_eq!(pair.replica().arrays.indices.as_ref().unwrap().elements(), [[0, 1, 2]]);
    }

    #[test]
    fn a_damaged_request_is_refused_or_leaves_every_index_in_range() {
        let mut pair = Pair::<Geometry>::new("{}").unwrap();
        let samples = [true, false].map(|has_indices| encode(&triangle(1.0, has_indices)));
        madake_fuzz::bytes(&samples, 5000, |request| {
            let is_taken = pair.request(request).is_ok();
            let arrays = &pair.replica().arrays;
            let indices = arrays.indices.iter().flat_map(Indices::elements::<1>);
            assert!(indices.into_iter().all(|[index]| (index as usize) < arrays.count()));
            is_taken
        });
    }

    #[test]
    fn a_state_is_as_released() {
        let motion =
            Some(MotionUpdate::new(&Motion::still(Pose::at([1.0, 2.0, 3.0])), Time::default()));
        let revision = Revision { indices: (1, Some(PeerId(7))), vertices: (2, Some(PeerId(8))) };
        let arrays = GeometryArrays { colours: Some(vec![9; 9].into()), ..triangle(1.0, true) };
        let state = Update { motion, arrays: Some((revision, arrays)) };
        madake_fuzz::pin_serialised("src/state.pinned", &[("triangle", state)]);
    }
}
