//! Shapes and motions, for any reader.

use crate::bundles::{Digest, Files};
use crate::directory::ObjectId;
use crate::{Colour, Motion, Part};
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RString, RVec};
use madake_module::{NodeId, interface};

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

/// A change to one part.
#[repr(u8)]
#[derive(Clone, StableAbi)]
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
        /// How an object's body moves.
        fn motion(&mut self, object: ObjectId) -> Result<ROption<Motion>>;
        /// Every piece, with each object's body first among its parts. It may go to any thread.
        fn snapshot(&mut self) -> Result<RVec<Piece>>;
    }
}
