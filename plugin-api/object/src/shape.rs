use crate::Axes;
use serde::{Deserialize, Serialize};

/// Red, green and blue in sRGB, then opacity, each from 0 to 1.
pub type Colour = [f32; 4];

/// How many parts an object may have, with its body.
pub const MAX_PARTS: usize = 4096;

/// How many morph targets a shape may have.
pub const MAX_WEIGHTS: usize = 8;

/// One piece of an object. Number them as you like.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(not(target_family = "wasm"), derive(abi_stable::StableAbi))]
pub struct Part(pub u32);

impl Part {
    /// The part whose motion is the object's. Every other part moves relative to it.
    pub const BODY: Self = Self(0);
}

/// What a part looks like, in metres. Primitives are centred on the part's origin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// A box.
    Cuboid {
        /// Its edges along X, Y and Z.
        size: [f32; 3],
    },
    /// A ball.
    Sphere {
        /// Half its width.
        radius: f32,
    },
    /// A closed tube along Y.
    Cylinder {
        /// Half its width.
        radius: f32,
        /// From end to end.
        length: f32,
    },
    /// A model file.
    File {
        /// Its path in the bundle that brought the object, or else in the module's own.
        path: String,
        /// Metres to one of the file's units.
        scale: f64,
        /// Whether the middle of its bounds, and not the file's origin, is the part's origin.
        centred: bool,
    },
    /// Triangles, shaded smoothly wherever they share vertices. To change these, set it again.
    Mesh {
        /// The vertices.
        positions: Vec<[f32; 3]>,
        /// Indices into `positions`, anticlockwise as seen from outside.
        triangles: Vec<[u32; 3]>,
    },
    /// A mesh that [`set_weights`](crate::Context::set_weights) deforms, at next to no cost.
    Morphing {
        /// The vertices, while every weight is 0.
        positions: Vec<[f32; 3]>,
        /// As for a mesh.
        triangles: Vec<[u32; 3]>,
        /// For each weight, how far each vertex moves when that is 1.
        targets: Vec<Vec<[f32; 3]>>,
    },
    /// A marker that keeps its size on the screen. It stands on the part's origin, along Y.
    Pin,
    /// A line from the part's origin, with its length in millimetres.
    Ruler {
        /// The part of the same object at whose origin it ends.
        to: Part,
    },
    /// A plane that takes away what is on its +Y side: of the object that the part is
    /// [attached](crate::Context::attach) to, or else of all.
    Cut,
    /// Nothing itself. Its colour goes to the object that the part is attached to, where white
    /// leaves the colours as they are, and an opacity of 0 hides it.
    Tint,
    /// A line of up to 120 characters that faces +Z. Unlike a label, it lies in the scene.
    Text {
        /// What it says.
        text: String,
        /// Of the line, whose middle is level with the part's origin.
        height: f32,
        /// Where along it that origin is.
        align: Align,
    },
    /// Nothing itself. A view starts from its +Z side.
    Viewpoint {
        /// How far around its origin the view reaches.
        radius: f32,
    },
    /// A model file that a user has brought. Unlike a [`File`](Self::File), it is turned from its own
    /// axes to the world's, and its unit may be a guess.
    Model {
        /// Its path in the bundle that brought the object, or else in the module's own.
        path: String,
        /// Metres to one of the file's units.
        scale: f64,
        /// Whether the middle of its bounds, and not the file's origin, is the part's origin.
        centred: bool,
        /// The file's axes.
        axes: Axes,
        /// Whether somebody has said that `scale` is right. If not, rulers on it show a length only
        /// while its size is plausible.
        is_unit_stated: bool,
    },
}

/// A place along a line of text.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(not(target_family = "wasm"), derive(abi_stable::StableAbi))]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "they are as named")]
pub enum Align {
    Left,
    Centre,
    Right,
}
