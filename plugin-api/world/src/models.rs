//! The service `models/2`: reading 3D model files into triangle meshes and materials.

use crate::bundles::{Digest, Files};
use crate::{Axes, Pose};
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{Reply, interface};

/// A vertex of a mesh.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct Vertex {
    /// The position relative to the model's [`centre`](Model::centre), so that a distant origin
    /// costs no precision.
    pub position: [f32; 3],
    /// The surface normal, of unit length.
    pub normal: [f32; 3],
    /// The texture coordinates, measured from the texture's top left corner.
    pub uv: [f32; 2],
    /// The vertex colour: red, green and blue in sRGB, then opacity.
    pub colour: [u8; 4],
}

/// A decoded texture image.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Texture {
    /// The image's width, in pixels.
    pub width: u32,
    /// The image's height, in pixels.
    pub height: u32,
    /// Four bytes for each pixel (red, green, blue and opacity), in rows from the top.
    pub pixels: RVec<u8>,
}

/// A metallic-roughness (PBR) material. Vertex colours and the texture are multiplied by `colour`.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Material {
    /// The base colour in linear light, with opacity. None if the file gives no colour at all.
    pub colour: ROption<[f32; 4]>,
    /// The base colour texture, in sRGB.
    pub texture: ROption<RArc<Texture>>,
    /// The metallic-roughness texture: its green channel multiplies `roughness`, and its blue
    /// channel `metallic`.
    pub finish: ROption<RArc<Texture>>,
    /// The normal map, in which red points to the texture's right and green to its top.
    pub relief: ROption<RArc<Texture>>,
    /// The surface's roughness, from 0 (polished) to 1 (matt).
    pub roughness: f32,
    /// How metallic the surface is, from 0 to 1.
    pub metallic: f32,
    /// Whether the surface is alpha-blended. If not, opacity is ignored.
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
    /// Returns the base colour texture, the metallic-roughness texture and the normal map, in that
    /// order.
    pub fn maps(&self) -> [Option<&Texture>; 3] {
        [&self.texture, &self.finish, &self.relief]
            .map(|map| map.as_ref().into_option().map(|texture| &**texture))
    }
}

/// The change that a morph target makes to one vertex at a weight of 1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, StableAbi)]
pub struct Displacement {
    /// The offset that is added to the vertex's position.
    pub position: [f32; 3],
    /// The offset that is added to the vertex's normal.
    pub normal: [f32; 3],
}

/// An indexed triangle mesh with one material.
#[repr(C)]
#[derive(Clone, Debug, StableAbi)]
pub struct Mesh {
    /// The mesh's vertices, whose numbers are all finite.
    pub vertices: RVec<Vertex>,
    /// Each triangle's indices into `vertices`, all in range.
    pub triangles: RVec<[u32; 3]>,
    /// The material of all the triangles.
    pub material: Material,
    /// Up to [`MAX_WEIGHTS`](crate::MAX_WEIGHTS) morph targets, each with one finite displacement
    /// for each vertex.
    pub targets: RVec<RVec<Displacement>>,
}

/// A node of a model file that is to be replaced by a live object of an object module.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, StableAbi)]
pub struct Inhabitant {
    /// The node's name, which may be empty.
    pub name: RString,
    /// The object module's bundle: a link, or a path among the model's files.
    pub source: RString,
    /// The object's configuration, as a JSON object.
    pub config: RString,
    /// The node's pose, in the file's units.
    pub pose: Pose,
}

/// A model in its file's axes and units, with its nodes' transforms applied.
#[repr(C)]
#[derive(Clone, Debug, Default, StableAbi)]
pub struct Model {
    /// The model's meshes. There is at least one, unless the model has inhabitants.
    pub meshes: RVec<Mesh>,
    /// The nodes that are to be replaced by objects. These nodes add nothing to `meshes`.
    pub inhabitants: RVec<Inhabitant>,
    /// The minimum corner of the model's bounding box.
    pub min: [f64; 3],
    /// The maximum corner of the model's bounding box.
    pub max: [f64; 3],
    /// The length of a unit in metres, by the convention of the file's format.
    pub usual_scale: f64,
    /// The axes that the file's format prescribes, or that its header names, as 3D Slicer's headers
    /// do.
    pub stated_axes: ROption<Axes>,
    /// The SHA-256 of all the bytes that were read. A model has the same digest in any bundle and
    /// under any name.
    pub digest: Digest,
    /// The files that the model was read from, starting with the model file itself.
    pub paths: RVec<RString>,
    /// Messages for the user about parts of the file that were left out.
    pub warnings: RVec<RString>,
}

impl Model {
    /// The centre of the model's bounding box.
    pub fn centre(&self) -> [f64; 3] {
        std::array::from_fn(|axis| self.min[axis].midpoint(self.max[axis]))
    }

    /// The width, height and depth of the bounding box in the world's axes, given the file's
    /// `axes`. The lengths are in the file's units.
    pub fn edges(&self, axes: Axes) -> [f64; 3] {
        axes.to_world(std::array::from_fn(|axis| self.max[axis] - self.min[axis])).map(f64::abs)
    }

    /// The total number of triangles in the model.
    pub fn triangles(&self) -> usize {
        self.meshes.iter().map(|mesh| mesh.triangles.len()).sum()
    }
}

interface! {
    /// Reads model files on a background thread.
    pub struct Models = "models/2";
    pub trait ModelsProvider {
        /// Reads the model at `path`, with any files that it refers to in its folder or below, and
        /// replies when done.
        fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()>;
    }
}
