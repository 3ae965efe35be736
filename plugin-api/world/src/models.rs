//! The service `models/2`: reading 3D model files into meshes and materials, and reading scans.

use crate::bundles::{Digest, Files};
use crate::scans::{ScanImport, ScanSource, Series, Threshold};
use crate::{Axes, ModelPiece, Pose};
use abi_stable::StableAbi;
use madake_module::abi::{RArc, ROption, RStr, RString, RVec};
use madake_module::{Reply, interface};
use serde::{Deserialize, Serialize};

/// A vertex of a mesh.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Vertex {
    /// The position relative to the model's [`centre`](Model::centre), so that a distant origin
    /// costs no precision.
    pub position: [f32; 3],
    /// The surface normal, of unit length. It has no meaning for lines or unlit points.
    pub normal: [f32; 3],
    /// The texture coordinates, measured from the texture's top left corner.
    pub uv: [f32; 2],
    /// The vertex colour: red, green and blue in sRGB, then opacity.
    pub colour: [u8; 4],
}

/// A decoded texture image.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Texture {
    /// The image's width, in pixels.
    pub width: u32,
    /// The image's height, in pixels.
    pub height: u32,
    /// Four bytes for each pixel (red, green, blue and opacity), in rows from the top.
    pub pixels: RVec<u8>,
    /// Whether any pixel is less than opaque.
    pub has_alpha: bool,
}

/// The property of a material that a texture map varies.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum MapRole {
    /// Multiplies `colour`. The texture is in sRGB.
    BaseColour,
    /// The green channel multiplies `roughness`, and the blue channel `metallic`.
    MetallicRoughness,
    /// A normal map, in which red points to the texture's right and green to its top.
    Normal,
    /// Multiplies `emission`. The texture is in sRGB.
    Emission,
    /// The red channel is the share of the ambient light that reaches the surface.
    Occlusion,
    /// The alpha channel multiplies the opacity. If the texture has none, the green channel does.
    Opacity,
    /// The red channel multiplies `transmission`.
    Transmission,
}

/// What a texture shows at coordinates outside the range from 0 to 1.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum Wrap {
    /// The texture again.
    Repeat,
    /// The texture's mirror image and the texture in turn.
    Mirror,
    /// The texture's edge.
    Clamp,
}

/// A texture, and how it lies on a mesh.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct TextureMap {
    /// What the texture varies.
    pub role: MapRole,
    /// The image.
    pub texture: RArc<Texture>,
    /// The horizontal and the vertical wrap mode.
    pub wrap: [Wrap; 2],
    /// Whether magnified texels are shown as squares, without interpolation.
    pub is_pixelated: bool,
    /// Whether the map takes the mesh's `second_uvs` in place of each vertex's `uv`.
    pub uses_second_uvs: bool,
    /// The rows of an affine transform that is applied to `[u, v, 1]`. The numbers are finite.
    pub transform: [[f32; 3]; 2],
    /// A finite factor on the effect of a normal map or an occlusion map.
    pub strength: f32,
}

impl TextureMap {
    /// Creates a map that repeats, and takes each vertex's `uv` unchanged.
    pub fn new(role: MapRole, texture: RArc<Texture>) -> Self {
        Self {
            role,
            texture,
            wrap: [Wrap::Repeat; 2],
            is_pixelated: false,
            uses_second_uvs: false,
            transform: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]],
            strength: 1.0,
        }
    }
}

/// How a material's opacity is used.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum AlphaMode {
    /// Opacity is ignored.
    Opaque,
    /// The surface is absent where its opacity is below this cutoff, and opaque elsewhere.
    Mask(f32),
    /// The surface is blended with what lies behind it.
    Blend,
}

/// A metallic-roughness (PBR) material. Vertex colours are multiplied by `colour`.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Material {
    /// The base colour in linear light, with opacity. None if the file gives no colour at all.
    pub colour: ROption<[f32; 4]>,
    /// The linear light that the surface gives off.
    pub emission: [f32; 3],
    /// The surface's roughness, from 0 (polished) to 1 (matt).
    pub roughness: f32,
    /// How metallic the surface is, from 0 to 1.
    pub metallic: f32,
    /// The share of the light that passes through the surface, as through glass, from 0 to 1.
    pub transmission: f32,
    /// How the opacity is used.
    pub alpha_mode: AlphaMode,
    /// Whether the base colour is shown as it is, with no lighting.
    pub is_unlit: bool,
    /// Whether a triangle is invisible from behind, where its corners run clockwise.
    pub is_single_sided: bool,
    /// The texture maps, at most one for each role.
    pub maps: RVec<TextureMap>,
}

impl Default for Material {
    fn default() -> Self {
        Self {
            colour: ROption::RNone,
            emission: [0.0; 3],
            roughness: 0.5,
            metallic: 0.0,
            transmission: 0.0,
            alpha_mode: AlphaMode::Opaque,
            is_unlit: false,
            is_single_sided: false,
            maps: RVec::new(),
        }
    }
}

impl Material {
    /// Returns the map that has this role, if there is one.
    pub fn map(&self, role: MapRole) -> Option<&TextureMap> {
        self.maps.iter().find(|map| map.role == role)
    }

    /// Whether what lies behind the surface can show through it.
    pub fn is_see_through(&self) -> bool {
        self.alpha_mode == AlphaMode::Blend || self.transmission > 0.0
    }
}

/// The change that a morph target makes to one vertex at a weight of 1.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Displacement {
    /// The offset that is added to the vertex's position.
    pub position: [f32; 3],
    /// The offset that is added to the vertex's normal.
    pub normal: [f32; 3],
}

/// What a mesh's vertices form. All indices are in range.
#[repr(u8)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum Elements {
    /// Triangles, each with three indices into the vertices.
    Triangles(RVec<[u32; 3]>),
    /// Line segments, each with two indices into the vertices.
    Lines(RVec<[u32; 2]>),
    /// A point at each vertex. Points have no texture maps and no morph targets.
    Points,
}

/// Triangles, lines or points that have one material.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Mesh {
    /// The mesh's vertices, whose numbers are all finite.
    pub vertices: RVec<Vertex>,
    /// Further texture coordinates: none, or a finite pair for each vertex.
    pub second_uvs: RVec<[f32; 2]>,
    /// What the vertices form.
    pub elements: Elements,
    /// The material of the whole mesh.
    pub material: Material,
    /// Up to [`MAX_WEIGHTS`](crate::MAX_WEIGHTS) morph targets, each with one finite displacement
    /// for each vertex.
    pub targets: RVec<RVec<Displacement>>,
}

impl Mesh {
    /// The mesh's triangles. A mesh of lines or points has none.
    pub fn triangles(&self) -> &[[u32; 3]] {
        if let Elements::Triangles(triangles) = &self.elements { triangles } else { &[] }
    }

    /// The mesh's line segments. A mesh of triangles or points has none.
    pub fn lines(&self) -> &[[u32; 2]] {
        if let Elements::Lines(lines) = &self.elements { lines } else { &[] }
    }

    /// The mesh's points. A mesh of triangles or lines has none.
    pub fn points(&self) -> &[Vertex] {
        if let Elements::Points = self.elements { &self.vertices } else { &[] }
    }
}

/// A node of a model file that is to be replaced by a live object of an object module.
#[repr(C)]
#[derive(Clone, Debug, PartialEq)]
#[derive(Serialize, Deserialize, StableAbi)]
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
#[derive(Clone, Debug, Default)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct Model {
    /// The model's meshes. There is at least one, unless the model has inhabitants.
    pub meshes: RVec<Mesh>,
    /// The nodes that are to be replaced by objects. These nodes add nothing to `meshes`.
    pub inhabitants: RVec<Inhabitant>,
    /// The minimum corner of the model's bounding box.
    pub min: [f64; 3],
    /// The maximum corner of the model's bounding box.
    pub max: [f64; 3],
    /// The centre of the bounding box of the model's triangles or, if it has none, of the whole model.
    pub centre: [f64; 3],
    /// The centre of a part that is given none. It differs from `centre` in counting triangles as
    /// the file lists them: before skins, instancing and hiding, and without VRML's generated
    /// surfaces. Stored positions and marks are relative to it, so this rule must never change.
    pub default_centre: [f64; 3],
    /// The length of a unit in metres, as the file states it or by the convention of its format.
    pub usual_scale: f64,
    /// Whether the file itself states `usual_scale`.
    pub is_unit_stated: bool,
    /// The axes that the file's format prescribes, or that its header names, as 3D Slicer's headers
    /// do.
    pub stated_axes: ROption<Axes>,
    /// The SHA-256 of all the bytes that were read. A model has the same digest in any bundle and
    /// under any name.
    pub digest: Digest,
    /// The files that the model was read from, starting with the model file itself.
    pub paths: RVec<RString>,
    /// Messages about parts of the file that were left out. The service shows them to the user the
    /// first time that it reads the model.
    pub warnings: RVec<RString>,
}

impl Model {
    /// The width, height and depth of the bounding box in the world's axes, given the file's
    /// `axes`. The lengths are in the file's units.
    pub fn edges(&self, axes: Axes) -> [f64; 3] {
        axes.to_world(std::array::from_fn(|axis| self.max[axis] - self.min[axis])).map(f64::abs)
    }

    /// The total number of triangles in the model.
    pub fn triangles(&self) -> usize {
        self.meshes.iter().map(|mesh| mesh.triangles().len()).sum()
    }

    /// The total number of line segments in the model.
    pub fn lines(&self) -> usize {
        self.meshes.iter().map(|mesh| mesh.lines().len()).sum()
    }

    /// The total number of points in the model.
    pub fn points(&self) -> usize {
        self.meshes.iter().map(|mesh| mesh.points().len()).sum()
    }
}

/// A plane along which to split a model, in its file's axes and units.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct SplitPlane {
    /// The point of the file from which `point` is measured, if not the model's default centre.
    pub origin: ROption<[f64; 3]>,
    /// A point of the plane.
    pub point: [f64; 3],
    /// The plane's normal, of unit length.
    pub normal: [f64; 3],
}

/// The result of splitting a model.
#[repr(C)]
#[derive(Clone, Debug)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct SplitModel {
    /// The piece behind the plane, and the piece that its normal points to.
    pub pieces: [ModelPiece; 2],
    /// The point of the file from which the plane was measured.
    pub origin: [f64; 3],
    /// The edges of the whole model's bounding box.
    pub edges: [f64; 3],
    /// Whether the model is a closed surface, so that both pieces are.
    pub is_closed: bool,
    /// Whether the model has textures, lines or points, which the pieces lack.
    pub has_lost_details: bool,
}

interface! {
    /// Reads model files on a background thread.
    pub struct Models = "models/2";
    pub trait ModelsProvider {
        /// Reads a session's model at `path`, with any files that it refers to in its folder or
        /// below, and replies when done. What cannot be shown exactly causes a warning.
        fn read(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()>;
        /// Like `read`, for a file that a user is bringing and can still export again. It fails if
        /// the model's shape might be wrong.
        fn import(&mut self, files: Files, path: RStr<'_>, reply: Reply<RArc<Model>>) -> Result<()>;
        /// Reads a session's model, splits it in two, and closes the cut faces. It fails if the plane
        /// misses the model.
        fn split(&mut self, files: Files, path: RStr<'_>, plane: SplitPlane, reply: Reply<SplitModel>) -> Result<()>;
        /// Lists the volumes among DICOM files that the local user has named. A NIfTI or NRRD file has none.
        fn list_series(&mut self, paths: RVec<RString>, reply: Reply<RVec<Series>>) -> Result<()>;
        /// Reads a scan or a label map that the local user has named.
        fn import_scan(&mut self, source: ScanSource, reply: Reply<ScanImport>) -> Result<()>;
        /// Reads the value of a session's scan at a point in LPS millimetres. It is none outside the scan.
        fn sample(&mut self, files: Files, path: RStr<'_>, point: &[f64; 3], reply: Reply<ROption<f64>>) -> Result<()>;
        /// Finds an isosurface of a session's scan. It fails if there is none.
        fn surface(&mut self, files: Files, path: RStr<'_>, threshold: Threshold, reply: Reply<ModelPiece>) -> Result<()>;
    }
}
