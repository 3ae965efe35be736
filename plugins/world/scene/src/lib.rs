//! Shapes and motions, for any reader.

use madake_module::abi::{RNone, ROption, RSome, RString, RVec};
use madake_module::{Host, Module, NodeId, Place, Result};
use madake_world::scene::{Change, Piece, Scene, SceneProvider, Shape};
use madake_world::{Motion, Part, directory::ObjectId};
use std::collections::{BTreeMap, HashMap};

const MAX_PARTS: usize = 4096;
const MAX_LABEL_CHARACTERS: usize = 120;

struct Stage {
    host: Host<Self>,
    objects: HashMap<ObjectId, BTreeMap<Part, Piece>>,
    changed: NodeId,
    has_changed: bool,
}

impl Module for Stage {
    fn start(host: Host<Self>) -> Result<Self> {
        let changed = host.add_callback("changed", Place::Root, |this| {
            this.has_changed = false;
            Ok(())
        })?;
        host.offer::<Scene>()?;
        Ok(Self { host, objects: HashMap::new(), changed, has_changed: false })
    }
}

impl SceneProvider for Stage {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.changed)
    }

    fn change(&mut self, object: ObjectId, part: Part, change: Change) -> Result<()> {
        check(&change)?;
        if !std::mem::replace(&mut self.has_changed, true) {
            self.host.wake_last(self.changed);
        }
        let parts = self.objects.entry(object).or_default();
        if parts.len() >= MAX_PARTS && !parts.contains_key(&part) {
            return Err(format!("an object may have {MAX_PARTS} parts").into());
        }
        let piece = parts.entry(part).or_insert_with(|| {
            let (label, motion) = (RString::new(), Motion::default());
            Piece { object, part, shape: RNone, colour: RNone, label, motion }
        });
        match change {
            Change::Shape(shape) => piece.shape = RSome(shape),
            Change::Colour(colour) => piece.colour = RSome(colour),
            Change::Label(text) => piece.label = text.chars().take(MAX_LABEL_CHARACTERS).collect(),
            Change::Motion(motion) => piece.motion = motion,
            Change::Remove if part == Part::BODY => _ = self.objects.remove(&object),
            Change::Remove => _ = parts.remove(&part),
        }
        Ok(())
    }

    fn motion(&mut self, object: ObjectId) -> Result<ROption<Motion>> {
        let body = self.objects.get(&object).and_then(|parts| parts.get(&Part::BODY));
        Ok(body.map(|body| body.motion).into())
    }

    fn snapshot(&mut self) -> Result<RVec<Piece>> {
        let mut pieces: RVec<_> = self.objects.values().flat_map(|o| o.values().cloned()).collect();
        pieces.sort_unstable_by_key(|piece| (piece.object, piece.part));
        Ok(pieces)
    }
}

/// Objects compute their effects from what peers send, so no reader should have to check again.
fn check(change: &Change) -> Result<()> {
    let are_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
    let is_valid = match change {
        Change::Shape(Shape::Cuboid(size)) => are_finite(size),
        Change::Shape(Shape::Sphere(radius)) => radius.is_finite(),
        Change::Shape(Shape::Cylinder(radius, length)) => are_finite(&[*radius, *length]),
        Change::Shape(Shape::File(file)) => (file.scale as f32).is_normal(),
        Change::Shape(Shape::Mesh(mesh)) => {
            let is_vertex = |index: &u32| (*index as usize) < mesh.positions.len();
            are_finite(mesh.positions.as_flattened())
                && mesh.triangles.as_flattened().iter().all(is_vertex)
        }
        Change::Colour(colour) => are_finite(colour),
        Change::Motion(motion) => motion.is_valid(),
        Change::Shape(Shape::Placeholder) | Change::Label(_) | Change::Remove => true,
    };
    if is_valid { Ok(()) } else { Err("a number is not finite, or is out of range".into()) }
}

madake_module::export_module!(Stage);

#[cfg(test)]
mod tests {
    use super::*;
    use madake_module::abi::RArc;
    use madake_world::{Pose, scene::Triangles};

    #[test]
    fn what_cannot_be_drawn_is_refused() {
        let mesh = |index| {
            let (positions, triangles) = (vec![[0.0; 3]; 3].into(), vec![[0, 1, index]].into());
            Change::Shape(Shape::Mesh(RArc::new(Triangles { positions, triangles })))
        };
        assert!(check(&mesh(2)).is_ok() && check(&mesh(3)).is_err());
        assert!(check(&Change::Motion(Motion::still(Pose::at([f64::NAN; 3])))).is_err());
        assert!(check(&Change::Shape(Shape::Sphere(f32::INFINITY))).is_err());
    }
}
