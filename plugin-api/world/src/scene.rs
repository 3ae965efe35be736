//! The service `scene/2`: the scene graph of shapes and motions, for renderers and other readers.

use crate::bundles::{Digest, Files};
use crate::directory::ObjectId;
use crate::{Align, Axes, Colour, MAX_POLYLINE_POINTS, MAX_WEIGHTS, Motion, Part, PeerId, Pose};
use crate::{
    ScanView,
    models::{Elements, Model},
    units::ModelSize,
};
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RString, RVec};
use madake_module::{NodeId, Result, interface};

/// The geometry of a part, in metres. This is the object interface's `Shape`, with any model file
/// resolved to its bundle.
#[repr(u8)]
#[derive(Clone, StableAbi)]
pub enum Shape {
    /// A box with these edge lengths along X, Y and Z.
    Cuboid([f32; 3]),
    /// A ball of this radius.
    Sphere(f32),
    /// A capped cylinder along Y, with this radius and length.
    Cylinder(f32, f32),
    /// A model file.
    File(RArc<ModelFile>),
    /// Triangles, lines or points that the object generated.
    Geometry(RArc<Geometry>),
    /// A stand-in for an object that cannot be shown. The renderer chooses its look and size.
    Placeholder,
    /// A marker along Y. The renderer chooses its look and size.
    Pin,
    /// A measuring line to this part of the same object, labelled with its length.
    Ruler(Part),
    /// Measuring lines to the first of these parts of the same object and on to the second, labelled
    /// with the angle between them.
    Angle(Part, Part),
    /// A line through these points. The renderer chooses its width.
    Polyline(RArc<RVec<[f32; 3]>>),
    /// A clipping plane that hides what is on its +Y side. It clips the object of its anchor, or
    /// every object if it has no anchor.
    Cut,
    /// An invisible part whose colour tints the object of its anchor. White changes only the
    /// opacity.
    Tint,
    /// A line of text that faces +Z: its characters, its height, and where the part's origin is
    /// along its middle.
    Text(RString, f32, Align),
    /// The initial camera, which looks from the part's +Z side and takes in this radius around the
    /// part.
    Viewpoint(f32),
    /// A scan, of which this file is a coarse preview. The file has a `centre`.
    Scan(RArc<ModelFile>, ScanView),
    /// The whole of the scan that is the part's anchor.
    Voxels(RArc<ModelFile>),
}

/// The weight of each of a part's morph targets.
pub type Weights = [f32; MAX_WEIGHTS];

/// A model file in a bundle, and how to place it on a part.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct ModelFile {
    /// The digest of the bundle that holds the file.
    pub bundle: Digest,
    /// The bundle's files.
    pub files: Files,
    /// The model's path among `files`.
    pub path: RString,
    /// The length of one of the file's units, in metres.
    pub scale: f64,
    /// Whether the part's origin is the centre of the model's bounding box, instead of the file's
    /// origin.
    pub centred: bool,
    /// The point of the file that `centred` takes as its centre, in place of the default.
    pub centre: ROption<[f64; 3]>,
    /// The file's coordinate system, from which the model is rotated to the part's.
    pub axes: Axes,
    /// Whether `scale` was stated and not guessed.
    pub is_unit_stated: bool,
}

impl ModelFile {
    /// The point of the file that is at the part's origin, given the `model` that was read from it.
    pub fn origin(&self, model: &Model) -> [f64; 3] {
        if self.centred { self.centre.unwrap_or(model.default_centre) } else { [0.0; 3] }
    }

    /// Returns the model's size, given the `model` that was read from this file.
    pub fn size(&self, model: &Model) -> ModelSize {
        let edges = model.edges(self.axes);
        ModelSize { edges, scale: self.scale, is_unit_stated: self.is_unit_stated }
    }
}

/// Triangles, lines or points that an object generated. In the scene, their indices are in range and
/// their numbers are finite. The arrays are shared, so that one of them can be replaced cheaply.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Geometry {
    /// The vertex positions, in metres.
    pub positions: RArc<RVec<[f32; 3]>>,
    /// The colour of each vertex in sRGB, or of none.
    pub colours: RArc<RVec<[u8; 3]>>,
    /// What the vertices form.
    pub elements: RArc<Elements>,
    /// The morph targets: for each weight, each vertex's displacement when that weight is 1.
    pub targets: RArc<RVec<RVec<[f32; 3]>>>,
}

impl Geometry {
    /// Creates geometry with no vertex colours and no morph targets.
    pub fn new(positions: RVec<[f32; 3]>, elements: Elements) -> Self {
        Self {
            positions: RArc::new(positions),
            colours: RArc::default(),
            elements: RArc::new(elements),
            targets: RArc::default(),
        }
    }

    fn is_valid(&self) -> bool {
        let count = self.positions.len();
        let (indices, max_targets) = match &*self.elements {
            Elements::Triangles(triangles) => (triangles.as_flattened(), MAX_WEIGHTS),
            Elements::Lines(segments) => (segments.as_flattened(), MAX_WEIGHTS),
            Elements::Points => (&[][..], 0),
        };
        let fits =
            |points: &RVec<[f32; 3]>| points.len() == count && are_finite(points.as_flattened());
        fits(&self.positions)
            && [0, count].contains(&self.colours.len())
            && self.targets.len() <= max_targets
            && self.targets.iter().all(fits)
            && indices.iter().all(|index| (*index as usize) < count)
    }
}

fn are_finite(numbers: &[f32]) -> bool {
    numbers.iter().all(|number| number.is_finite())
}

/// A node of the scene: the current state of one part of one object.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Piece {
    /// The object that the part belongs to.
    pub object: ObjectId,
    /// The part's number within its object.
    pub part: Part,
    /// The part's shape, if it has one.
    pub shape: ROption<Shape>,
    /// The part's colour, if it was given one.
    pub colour: ROption<Colour>,
    /// The text to show above the part. Empty for no label.
    pub label: RString,
    /// The part's motion, relative to its `anchor`. With no anchor, a body moves in the world, and
    /// any other part relative to its body.
    pub motion: Motion,
    /// The weights of the part's morph targets.
    pub weights: Weights,
    /// The piece that this part is attached to, if any.
    pub anchor: ROption<PieceId>,
    /// The participant whose avatar the part's object is, if it is an avatar.
    pub avatar_of: ROption<PeerId>,
    /// Whether the part's object is personal to one participant, as an avatar or a stylus is.
    pub is_personal: bool,
    /// Whether the part is its object's handle, which moves when a user grabs the object.
    pub is_handle: bool,
    /// The pose in the world at which the body of the part's object began.
    pub start: Pose,
}

impl Piece {
    /// Creates a piece with no shape, at rest at the origin.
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
            start: Pose::default(),
        }
    }

    /// The piece's id: its object and its part.
    pub fn id(&self) -> PieceId {
        PieceId { object: self.object, part: self.part }
    }
}

/// Identifies one part of one object in the scene.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, StableAbi)]
pub struct PieceId {
    /// The object that the part belongs to.
    pub object: ObjectId,
    /// The part's number within its object.
    pub part: Part,
}

/// Selects the object that a part is attached to.
#[repr(u8)]
#[derive(Clone, StableAbi)]
pub enum Anchor {
    /// The object with this id.
    Object(ObjectId),
    /// Whichever object currently has this name.
    Named(RString),
}

/// A change to one part in the scene.
#[repr(u8)]
#[derive(Clone, StableAbi)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each update an allocation")]
pub enum Change {
    /// Sets the part's shape.
    Shape(Shape),
    /// Moves the vertices of the part's geometry, of which there must be as many.
    Positions(RArc<RVec<[f32; 3]>>),
    /// Colours the vertices of the part's geometry, of which there must be as many.
    VertexColours(RArc<RVec<[u8; 3]>>),
    /// Sets the part's colour.
    Colour(Colour),
    /// Sets the part's label.
    Label(RString),
    /// Sets the part's motion.
    Motion(Motion),
    /// Sets the part's morph target weights.
    Weights(Weights),
    /// Attaches the part to the given part of another object.
    Attach(Anchor, Part),
    /// Sets the properties of the part's whole object.
    Identity {
        /// The object's name, which [`Anchor::Named`] refers to.
        name: RString,
        /// The participant whose avatar the object is, if it is an avatar.
        avatar_of: ROption<PeerId>,
        /// Whether the object is personal to one participant.
        is_personal: bool,
    },
    /// Sets the pose at which the body of the part's object began.
    Start(Pose),
    /// Makes the part its object's handle.
    Handle,
    /// Removes the part. Removing the body removes the whole object.
    Remove,
}

impl Change {
    /// Validates the change, and fails for numbers or indices that cannot be drawn. Objects compute
    /// their changes from what peers send, so this check spares every reader of the scene from
    /// repeating it.
    pub fn check(&self) -> Result<()> {
        let is_valid = match self {
            Self::Shape(Shape::Cuboid(size)) => are_finite(size),
            Self::Shape(Shape::Sphere(radius)) => radius.is_finite(),
            Self::Shape(Shape::Cylinder(radius, length)) => are_finite(&[*radius, *length]),
            Self::Shape(Shape::Text(_, size, _) | Shape::Viewpoint(size)) => {
                size.is_normal() && *size > 0.0
            }
            Self::Shape(Shape::Polyline(points)) => {
                (2..=MAX_POLYLINE_POINTS).contains(&points.len())
                    && are_finite(points.as_flattened())
            }
            Self::Shape(Shape::File(file)) => (file.scale as f32).is_normal(),
            Self::Shape(Shape::Scan(file, view)) => file.centre.is_some() && view.is_valid(),
            Self::Shape(Shape::Geometry(geometry)) => geometry.is_valid(),
            Self::Positions(positions) => are_finite(positions.as_flattened()),
            Self::Colour(colour) => are_finite(colour),
            Self::Motion(motion) => motion.is_valid(),
            Self::Weights(weights) => are_finite(weights),
            Self::Shape(_) | Self::VertexColours(_) | Self::Label(_) | Self::Remove => true,
            Self::Attach(..) | Self::Identity { .. } | Self::Start(_) | Self::Handle => true,
        };
        if is_valid { Ok(()) } else { Err(self.broken_rule().into()) }
    }

    /// The error message for a change that has failed its check.
    #[cold]
    fn broken_rule(&self) -> String {
        match self {
            Self::Shape(Shape::Polyline(_)) => {
                format!("a polyline needs 2 to {MAX_POLYLINE_POINTS} finite points")
            }
            Self::Shape(Shape::Geometry(_)) => format!(
                "geometry needs finite vertices, indices below their count, and at most {MAX_WEIGHTS} morph targets of that count"
            ),
            _ => "a number is not finite, or is out of range".into(),
        }
    }
}

interface! {
    /// Stores everything that is drawn. The scene holds motions instead of poses, and each reader
    /// evaluates them for the instant that it needs.
    pub struct Scene = "scene/2";
    pub trait SceneProvider {
        /// Returns the callback that runs at the end of each turn in which the scene has changed.
        fn node(&mut self) -> Result<NodeId>;
        /// Applies a change to a part, and creates the part if need be. Fails if [`Change::check`]
        /// does, or if a limit would be exceeded.
        fn change(&mut self, object: ObjectId, part: Part, change: Change) -> Result<()>;
        /// Puts a part at rest in `pose`. This is a cheaper call than the equivalent
        /// [`Change::Motion`].
        fn rest(&mut self, object: ObjectId, part: Part, pose: &Pose) -> Result<()>;
        /// Lists the parts that were given a motion during the turn that the current run of `node`
        /// ends.
        fn moved(&mut self) -> Result<RVec<PieceId>>;
        /// Returns a part's motion, or none if there is no such part.
        fn motion(&mut self, object: ObjectId, part: Part) -> Result<ROption<Motion>>;
        /// Returns every piece in the order of their ids, except pieces attached to an object that
        /// is absent. The snapshot may be sent to any thread.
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
            let triangles = Elements::Triangles(vec![[0, 1, index]].into());
            Change::Shape(Shape::Geometry(RArc::new(Geometry::new(positions, triangles))))
        };
        assert!(mesh(2).check().is_ok() && mesh(3).check().is_err());
        assert!((Change::Motion(Motion::still(Pose::at([f64::NAN; 3])))).check().is_err());
        assert!((Change::Shape(Shape::Sphere(f32::INFINITY))).check().is_err());
    }
}
