//! An object's appearance: its parts, and their shapes and colours.

use crate::{Axes, ScanView};
use serde::{Deserialize, Serialize};

/// Red, green and blue in sRGB, then opacity, each from 0 to 1.
pub type Colour = [f32; 4];

/// The most parts that an object may have, its body included.
pub const MAX_PARTS: usize = 4096;

/// The most points that a [polyline](Shape::Polyline) may have.
pub const MAX_POLYLINE_POINTS: usize = 1000;

/// The most morph targets that a shape may have.
pub const MAX_WEIGHTS: usize = 8;

/// Identifies a part of an object: a scene node with a shape, a colour and a motion. Authors choose
/// the numbers.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct Part(pub u32);

impl Part {
    /// The object's root part, whose motion is the object's. Every other part moves relative to the
    /// body.
    pub const BODY: Self = Self(0);
}

/// The geometry of a part. Lengths are in metres, and primitives are centred on the part's origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// A box.
    Cuboid {
        /// The box's edge lengths along X, Y and Z, in metres.
        size: [f32; 3],
    },
    /// A ball.
    Sphere {
        /// The sphere's radius, in metres.
        radius: f32,
    },
    /// A capped cylinder along Y.
    Cylinder {
        /// The cylinder's radius, in metres.
        radius: f32,
        /// The cylinder's length from end to end, in metres.
        length: f32,
    },
    /// A model file, shown in the file's own axes.
    File {
        /// The file's path in the bundle that brought the object, or else in the module's own
        /// bundle.
        path: String,
        /// The length of one of the file's units, in metres.
        scale: f64,
        /// Whether the part's origin is the centre of the model's bounding box, instead of the
        /// file's origin.
        centred: bool,
    },
    /// A triangle mesh, shaded smoothly wherever triangles share vertices.
    /// [`set_positions`](crate::Context::set_positions) moves its vertices.
    Mesh {
        /// The vertex positions, in metres.
        positions: Vec<[f32; 3]>,
        /// Each triangle's indices into `positions`, anticlockwise as seen from outside.
        triangles: Vec<[u32; 3]>,
    },
    /// A triangle mesh with morph targets, which [`set_weights`](crate::Context::set_weights)
    /// deforms at almost no cost.
    Morphing {
        /// The vertex positions while every weight is 0, in metres.
        positions: Vec<[f32; 3]>,
        /// Each triangle's indices into `positions`, anticlockwise as seen from outside.
        triangles: Vec<[u32; 3]>,
        /// The morph targets: for each weight, each vertex's displacement when that weight is 1.
        targets: Vec<Vec<[f32; 3]>>,
    },
    /// A marker that keeps its size on the screen. The marker stands on the part's origin, along Y.
    Pin,
    /// A measuring line from the part's origin, labelled with its length in millimetres.
    Ruler {
        /// The part of the same object at whose origin the line ends.
        to: Part,
    },
    /// A clipping plane that hides what is on its +Y side. It clips the object that the part is
    /// [attached](crate::Context::attach) to, or every object if the part is not attached.
    Cut,
    /// An invisible part whose colour tints the object that the part is attached to. White leaves
    /// that object's colours unchanged, and an opacity of 0 hides the object.
    Tint,
    /// A line of up to 120 characters that faces +Z. Unlike a label, the text is geometry in the
    /// scene.
    Text {
        /// The characters to show.
        text: String,
        /// The height of the line, in metres. The line's vertical middle is level with the part's
        /// origin.
        height: f32,
        /// Where along the line the part's origin is.
        align: Align,
    },
    /// An invisible part that sets the initial camera, which looks at the part's origin from its +Z
    /// side.
    Viewpoint {
        /// The radius around the part's origin that the initial view takes in, in metres.
        radius: f32,
    },
    /// A model file that a user has brought. Unlike a [`File`](Self::File), the model is rotated
    /// from its own axes to the world's, and its unit may be a guess.
    Model {
        /// The file's path in the bundle that brought the object, or else in the module's own
        /// bundle.
        path: String,
        /// The length of one of the file's units, in metres.
        scale: f64,
        /// Whether the part's origin is the centre of the model's bounding box, instead of the
        /// file's origin.
        centred: bool,
        /// The file's coordinate system.
        axes: Axes,
        /// Whether `scale` was stated and not guessed. If it was guessed, rulers on the model show
        /// a length only while the model's size is plausible.
        is_unit_stated: bool,
        /// The point of the file that `centred` takes as its centre, in place of the default.
        centre: Option<[f64; 3]>,
    },
    /// Two measuring lines, from the part's origin to a vertex and on from there, labelled with the
    /// angle between them.
    Angle {
        /// The part of the same object at whose origin the lines meet.
        vertex: Part,
        /// The part of the same object at whose origin the second line ends.
        to: Part,
    },
    /// A line that keeps its width on the screen.
    Polyline {
        /// From 2 to [`MAX_POLYLINE_POINTS`] points, in metres.
        points: Vec<[f32; 3]>,
    },
    /// A CT or MR scan as Madake stores it, upright in patient space. It is a coarse preview, and the
    /// [`Voxels`](Self::Voxels) of a part that is attached to this one take its place once they have come.
    Scan {
        /// The path of the preview's header in the bundle that brought the object.
        path: String,
        /// The point of the scan that is at the part's origin, in LPS millimetres.
        centre: [f64; 3],
        /// How it is shown.
        view: ScanView,
    },
    /// The whole of the [scan](Self::Scan) that the part is attached to.
    Voxels {
        /// The path of its header in the bundle that brought the object.
        path: String,
    },
    /// A cloud of points, which keep their size on the screen.
    Points {
        /// The points, in metres.
        positions: Vec<[f32; 3]>,
    },
    /// Thin line segments.
    Lines {
        /// The vertex positions, in metres.
        positions: Vec<[f32; 3]>,
        /// Each segment's indices into `positions`.
        segments: Vec<[u32; 2]>,
    },
}

/// The horizontal alignment of a line of text, relative to its part's origin.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "they are as named")]
pub enum Align {
    Left,
    Centre,
    Right,
}
