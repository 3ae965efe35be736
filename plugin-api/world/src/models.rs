//! Model files, read into triangles.

use crate::bundles::{Digest, Files};
use crate::{Axes, Pose};
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{Reply, interface};

/// A corner of a triangle.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Vertex {
    /// Relative to the model's [`centre`](Model::centre), so that a far origin costs no precision.
    pub position: [f32; 3],
    /// Of unit length.
    pub normal: [f32; 3],
    /// Into the texture, from its top left corner.
    pub uv: [f32; 2],
    /// In sRGB, with opacity.
    pub colour: [u8; 4],
}

/// An image.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Texture {
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
    /// Red, green, blue and opacity, in rows from the top.
    pub pixels: RVec<u8>,
}

/// A surface's look. The vertices' colours and the texture are multiplied by `colour`.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Material {
    /// In linear light, with opacity; none if the file gives no colour at all.
    pub colour: ROption<[f32; 4]>,
    /// Its picture, in sRGB.
    pub texture: ROption<RArc<Texture>>,
    /// Its green multiplies `roughness`, and its blue `metallic`.
    pub finish: ROption<RArc<Texture>>,
    /// Its normals, with red to the texture's right and green to its top.
    pub relief: ROption<RArc<Texture>>,
    /// From 0, polished, to 1, matt.
    pub roughness: f32,
    /// From 0 to 1.
    pub metallic: f32,
    /// Whether opacity counts. If not, the surface is solid.
    pub is_see_through: bool,
}

impl Default for Material {
    fn default() -> Self {
        Self {
            colour: ROption::RNone,
            texture: ROption::RNone,
            finish: ROption::RNone,
            relief: ROption::RNone,
            roughness: 0.5,
            metallic: 0.0,
            is_see_through: false,
        }
    }
}

impl Material {
    /// Its texture, finish and relief.
    pub fn maps(&self) -> [Option<&Texture>; 3] {
        [&self.texture, &self.finish, &self.relief]
            .map(|map| map.as_ref().into_option().map(|texture| &**texture))
    }
}

/// What a morph target adds to a vertex at a weight of 1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, StableAbi)]
pub struct Displacement {
    /// To its position.
    pub position: [f32; 3],
    /// To its normal.
    pub normal: [f32; 3],
}

/// Triangles of one material.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Mesh {
    /// All finite.
    pub vertices: RVec<Vertex>,
    /// Indices into `vertices`, all in range.
    pub triangles: RVec<[u32; 3]>,
    /// Their look.
    pub material: Material,
    /// Up to [`MAX_WEIGHTS`](crate::MAX_WEIGHTS) morph targets, finite and as long as `vertices`.
    pub targets: RVec<RVec<Displacement>>,
}

/// A node of a model that an object module is to stand in for.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Inhabitant {
    /// The node's name, or nothing.
    pub name: RString,
    /// The module's bundle: a link, or a path among the model's files.
    pub source: RString,
    /// A JSON object for that module.
    pub config: RString,
    /// Where the node is, in the file's units.
    pub pose: Pose,
}

/// A model in its file's axes and units, with its transforms applied.
#[repr(C)]
#[derive(Clone, Debug, Default, StableAbi)]
pub struct Model {
    /// At least one, unless it has inhabitants.
    pub meshes: RVec<Mesh>,
    /// Their nodes add nothing to `meshes`.
    pub inhabitants: RVec<Inhabitant>,
    /// The low corner of its bounds.
    pub min: [f64; 3],
    /// The high corner of its bounds.
    pub max: [f64; 3],
    /// Metres to a unit, as is usual for its format.
    pub usual_scale: f64,
    /// The axes that its format lays down, or that its header names, as 3D Slicer's do.
    pub stated_axes: ROption<Axes>,
    /// The SHA-256 of all that was read. It is the same in any bundle, and under any name.
    pub digest: Digest,
    /// The files that it was read from, its own first.
    pub paths: RVec<RString>,
    /// What was left out, in words for the user.
    pub warnings: RVec<RString>,
}

impl Model {
    /// The middle of its bounds.
    pub fn centre(&self) -> [f64; 3] {
        std::array::from_fn(|axis| self.min[axis].midpoint(self.max[axis]))
    }

    /// The width, height and depth of its bounds, if its file has these axes.
    pub fn edges(&self, axes: Axes) -> [f64; 3] {
        axes.to_world(std::array::from_fn(|axis| self.max[axis] - self.min[axis])).map(f64::abs)
    }

    /// How many triangles it has.
    pub fn triangles(&self) -> usize {
        self.meshes.iter().map(|mesh| mesh.triangles.len()).sum()
    }
}

interface! {
    /// Reads model files, on a thread of its own.
    pub struct Models = "models/2";
    pub trait ModelsProvider {
        /// Reads the model at `path`, and whatever it refers to in its folder or below.
        fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()>;
    }
}
