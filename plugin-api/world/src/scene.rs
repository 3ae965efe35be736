//! Shapes and motions, for any reader.

use crate::bundles::{Digest, Files};
use crate::directory::ObjectId;
use crate::{Align, Axes, Colour, MAX_WEIGHTS, Motion, Part, PeerId, Pose};
use crate::{models::Model, units::ModelSize};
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
    /// A marker along Y. The reader chooses its look and size.
    Pin,
    /// A line to this part of the same object, with its length.
    Ruler(Part),
    /// Takes away what is on its +Y side: of its anchor's object, or else of all.
    Cut,
    /// Gives its colour to its anchor's object. White changes nothing but the opacity.
    Tint,
    /// A line of this height that faces +Z, with the origin at this place along its middle.
    Text(RString, f32, Align),
    /// A view starts from its +Z side, and reaches this far around it.
    Viewpoint(f32),
}

/// How much of each morph target shows.
pub type Weights = [f32; MAX_WEIGHTS];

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
    /// The file's axes, from which it is turned to the part's.
    pub axes: Axes,
    /// Whether somebody has said that `scale` is right.
    pub is_unit_stated: bool,
}

impl ModelFile {
    /// How large it is, given the model that was read from it.
    pub fn size(&self, model: &Model) -> ModelSize {
        let edges = model.edges(self.axes);
        ModelSize { edges, scale: self.scale, is_unit_stated: self.is_unit_stated }
    }
}

/// An object's own geometry. Its indices are in range and its numbers finite.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Triangles {
    /// The vertices.
    pub positions: RVec<[f32; 3]>,
    /// Indices into `positions`.
    pub triangles: RVec<[u32; 3]>,
    /// For each weight, how far each vertex moves when that is 1.
    pub targets: RVec<RVec<[f32; 3]>>,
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
    /// Relative to its anchor. With none: in the world for a body, and else relative to the body.
    pub motion: Motion,
    /// Of its morph targets.
    pub weights: Weights,
    /// The piece that it is attached to.
    pub anchor: ROption<PieceId>,
    /// The participant whom its object stands for.
    pub avatar_of: ROption<PeerId>,
    /// Whether its object is one participant's own, as an avatar or a stylus is.
    pub is_personal: bool,
    /// Whether it is what moves when a user takes hold of its object.
    pub is_handle: bool,
}

impl Piece {
    /// With no shape, at rest at the origin.
    pub fn new(object: ObjectId, part: Part) -> Self {
        Self {
            object,
            part,
            shape: ROption::RNone,
            colour: ROption::RNone,
            label: RString::new(),
            motion: Motion::default(),
            weights: Weights::default(),
            anchor: ROption::RNone,
            avatar_of: ROption::RNone,
            is_personal: false,
            is_handle: false,
        }
    }

    /// Which it is.
    pub fn id(&self) -> PieceId {
        PieceId { object: self.object, part: self.part }
    }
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

/// The object that a part is attached to.
#[repr(u8)]
#[derive(Clone, StableAbi)]
pub enum Anchor {
    /// This object, and no other.
    Object(ObjectId),
    /// Whichever object has this name.
    Named(RString),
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
    /// New morph weights.
    Weights(Weights),
    /// The part is attached to this part of another object.
    Attach(Anchor, Part),
    /// What the whole object is.
    Identity {
        /// What attachments call it.
        name: RString,
        /// As in [`Piece`].
        avatar_of: ROption<PeerId>,
        /// As in [`Piece`].
        is_personal: bool,
    },
    /// The part is its object's handle.
    Handle,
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
            Self::Shape(Shape::Text(_, size, _) | Shape::Viewpoint(size)) => {
                size.is_normal() && *size > 0.0
            }
            Self::Shape(Shape::File(file)) => (file.scale as f32).is_normal(),
            Self::Shape(Shape::Mesh(mesh)) => {
                let is_vertex = |index: &u32| (*index as usize) < mesh.positions.len();
                let fits = |target: &RVec<[f32; 3]>| {
                    target.len() == mesh.positions.len() && are_finite(target.as_flattened())
                };
                are_finite(mesh.positions.as_flattened())
                    && mesh.targets.len() <= MAX_WEIGHTS
                    && mesh.targets.iter().all(fits)
                    && mesh.triangles.as_flattened().iter().all(is_vertex)
            }
            Self::Colour(colour) => are_finite(colour),
            Self::Motion(motion) => motion.is_valid(),
            Self::Weights(weights) => are_finite(weights),
            Self::Shape(_) | Self::Label(_) | Self::Remove => true,
            Self::Attach(..) | Self::Identity { .. } | Self::Handle => true,
        };
        if is_valid { Ok(()) } else { Err("a number is not finite, or is out of range".into()) }
    }
}

interface! {
    /// What there is to see. It holds motions and not poses: each reader evaluates them for the
    /// instant that it needs.
    pub struct Scene = "scene/2";
    pub trait SceneProvider {
        /// Runs at the end of a turn in which the scene has changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Changes a part, which is made if need be. It fails for numbers that cannot be drawn,
        /// and past a limit.
        fn change(&mut self, object: ObjectId, part: Part, change: Change) -> Result<()>;
        /// Puts a part at rest. It is a cheaper way to the same [`Change::Motion`].
        fn rest(&mut self, object: ObjectId, part: Part, pose: &Pose) -> Result<()>;
        /// The parts that were given a motion, in the turn that this run of `node` ends.
        fn moved(&mut self) -> Result<RVec<PieceId>>;
        /// How a part moves.
        fn motion(&mut self, object: ObjectId, part: Part) -> Result<ROption<Motion>>;
        /// Every piece in the order of their ids, but those attached to an object that is not there.
        /// It may go to any thread.
        fn snapshot(&mut self) -> Result<RVec<Piece>>;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_indices_and_non_finite_numbers_are_refused() {
        let mesh = |index| {
            let positions = vec![[0.0; 3]; 3].into();
            let triangles = vec![[0, 1, index]].into();
            Change::Shape(Shape::Mesh(RArc::new(Triangles {
                positions,
                triangles,
                targets: RVec::new(),
            })))
        };
        assert!(mesh(2).check().is_ok() && mesh(3).check().is_err());
        assert!((Change::Motion(Motion::still(Pose::at([f64::NAN; 3])))).check().is_err());
        assert!((Change::Shape(Shape::Sphere(f32::INFINITY))).check().is_err());
    }
}
