//! Shapes and motions, for any reader.

use crate::bundles::{Digest, Files};
use crate::directory::ObjectId;
use crate::{Colour, Motion, Part};
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RString, RVec};
use madake_module::{NodeId, Result, interface};

/// What a part looks like, in metres: the object interface's `Shape`, with its file found.
#[repr(u8)]
#[derive(Clone, StableAbi)]
pub enum Shape {
    /// A box with these edges.
    Cuboid([f32; 3]),
    /// A ball of this radius.
    Sphere(f32),
    /// A closed tube along Y, of this radius and length.
    Cylinder(f32, f32),
    /// A model file.
    File(RArc<ModelFile>),
    /// Triangles.
    Mesh(RArc<Triangles>),
    /// A stand-in for an object that cannot be shown. The reader chooses its look and size.
    Placeholder,
}

/// A model in a bundle.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct ModelFile {
    /// The bundle.
    pub bundle: Digest,
    /// The bundle's files.
    pub files: Files,
    /// The model among them.
    pub path: RString,
    /// Metres to one of its units.
    pub scale: f64,
    /// Whether the middle of its bounds is the part's origin.
    pub centred: bool,
}

/// An object's own geometry. Its indices are in range and its numbers finite.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Triangles {
    /// The vertices.
    pub positions: RVec<[f32; 3]>,
    /// Indices into `positions`.
    pub triangles: RVec<[u32; 3]>,
}

/// One part of one object.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Piece {
    /// The object.
    pub object: ObjectId,
    /// The part.
    pub part: Part,
    /// Its shape, if it has one.
    pub shape: ROption<Shape>,
    /// Its colour, if it was given one.
    pub colour: ROption<Colour>,
    /// Text to show above it; often empty.
    pub label: RString,
    /// In the world for a body, and relative to the body for any other part.
    pub motion: Motion,
}

/// Which part of which object.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, StableAbi)]
pub struct PieceId {
    /// The object.
    pub object: ObjectId,
    /// The part.
    pub part: Part,
}

/// A change to one part.
#[repr(u8)]
#[derive(Clone, StableAbi)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Change {
    /// A new shape.
    Shape(Shape),
    /// A new colour.
    Colour(Colour),
    /// A new label.
    Label(RString),
    /// A new motion.
    Motion(Motion),
    /// The part goes; with the body goes the whole object.
    Remove,
}

impl Change {
    /// Fails for numbers that cannot be drawn. Objects compute their effects from what peers send, and
    /// no reader of the scene should have to check again.
    pub fn check(&self) -> Result<()> {
        let are_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
        let is_valid = match self {
            Self::Shape(Shape::Cuboid(size)) => are_finite(size),
            Self::Shape(Shape::Sphere(radius)) => radius.is_finite(),
            Self::Shape(Shape::Cylinder(radius, length)) => are_finite(&[*radius, *length]),
            Self::Shape(Shape::File(file)) => (file.scale as f32).is_normal(),
            Self::Shape(Shape::Mesh(mesh)) => {
                let is_vertex = |index: &u32| (*index as usize) < mesh.positions.len();
                are_finite(mesh.positions.as_flattened())
                    && mesh.triangles.as_flattened().iter().all(is_vertex)
            }
            Self::Colour(colour) => are_finite(colour),
            Self::Motion(motion) => motion.is_valid(),
            Self::Shape(Shape::Placeholder) | Self::Label(_) | Self::Remove => true,
        };
        if is_valid { Ok(()) } else { Err("a number is not finite, or is out of range".into()) }
    }
}

interface! {
    /// What there is to see. It holds motions and not poses: each reader evaluates them for the
    /// instant that it needs.
    pub struct Scene = "scene/1";
    pub trait SceneProvider {
        /// Runs at the end of a turn in which the scene has changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Changes a part, which is made if need be. It fails for numbers that cannot be drawn,
        /// and past a limit.
        fn change(&mut self, object: ObjectId, part: Part, change: Change) -> Result<()>;
        /// The parts that were given a motion, in the turn that this run of `node` ends.
        fn moved(&mut self) -> Result<RVec<PieceId>>;
        /// How a part moves.
        fn motion(&mut self, object: ObjectId, part: Part) -> Result<ROption<Motion>>;
        /// Every piece, with each object's body first among its parts. It may go to any thread.
        fn snapshot(&mut self) -> Result<RVec<Piece>>;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pose;

    #[test]
    fn what_cannot_be_drawn_is_refused() {
        let mesh = |index| {
            let (positions, triangles) = (vec![[0.0; 3]; 3].into(), vec![[0, 1, index]].into());
            Change::Shape(Shape::Mesh(RArc::new(Triangles { positions, triangles })))
        };
        assert!(mesh(2).check().is_ok() && mesh(3).check().is_err());
        assert!((Change::Motion(Motion::still(Pose::at([f64::NAN; 3])))).check().is_err());
        assert!((Change::Shape(Shape::Sphere(f32::INFINITY))).check().is_err());
    }
}
