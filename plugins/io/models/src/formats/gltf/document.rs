//! The parts of a glTF 2.0 document that Madake uses. A missing property has its default value.

use crate::errors::damaged;
use madake_module::Result;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::BTreeMap;

/// Declares structs that are read from JSON objects whose keys are in camel case.
macro_rules! json_objects {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $($(#[$attribute])* #[serde(deserialize_with = "null_as_default")] pub(super) $field: $type,)* }
    )*};
}

/// Some exporters write `null` in place of leaving a property out.
fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// An accessor's index, or a Draco attribute's id, for each of a primitive's attributes.
pub(super) type Attributes = BTreeMap<String, usize>;

json_objects! {
    struct Document {
        extensions_used: Vec<String>,
        extensions_required: Vec<String>,
        scene: Option<usize>,
        scenes: Vec<Scene>,
        nodes: Vec<Node>,
        skins: Vec<Skin>,
        meshes: Vec<Mesh>,
        accessors: Vec<Accessor>,
        buffer_views: Vec<BufferView>,
        buffers: Vec<Buffer>,
        materials: Vec<Material>,
        textures: Vec<Texture>,
        samplers: Vec<Sampler>,
        images: Vec<Image>,
        animations: Vec<serde::de::IgnoredAny>,
    }

    struct Scene {
        nodes: Vec<usize>,
    }

    struct Node {
        name: Option<String>,
        children: Vec<usize>,
        mesh: Option<usize>,
        skin: Option<usize>,
        weights: Option<Vec<f32>>,
        matrix: Option<[f64; 16]>,
        translation: Option<[f64; 3]>,
        rotation: Option<[f64; 4]>,
        scale: Option<[f64; 3]>,
        extras: Value,
        extensions: NodeExtensions,
    }

    struct NodeExtensions {
        #[serde(rename = "KHR_node_visibility")]
        visibility: Visibility,
        #[serde(rename = "EXT_mesh_gpu_instancing")]
        instancing: Instancing,
    }

    struct Visibility {
        visible: Option<bool>,
    }

    struct Instancing {
        attributes: Attributes,
    }

    struct Skin {
        joints: Vec<usize>,
        inverse_bind_matrices: Option<usize>,
    }

    struct Mesh {
        primitives: Vec<Primitive>,
        weights: Vec<f32>,
    }

    struct Primitive {
        attributes: Attributes,
        indices: Option<usize>,
        material: Option<usize>,
        mode: Option<u32>,
        targets: Vec<Attributes>,
        extensions: PrimitiveExtensions,
    }

    struct PrimitiveExtensions {
        #[serde(rename = "KHR_draco_mesh_compression")]
        draco: Option<Draco>,
    }

    struct Draco {
        buffer_view: usize,
        attributes: Attributes,
    }

    struct Accessor {
        buffer_view: Option<usize>,
        byte_offset: usize,
        component_type: u32,
        normalized: bool,
        count: usize,
        #[serde(rename = "type")]
        shape: String,
        sparse: Option<Sparse>,
    }

    struct Sparse {
        count: usize,
        indices: SparseArray,
        values: SparseArray,
    }

    struct SparseArray {
        buffer_view: usize,
        byte_offset: usize,
        component_type: u32,
    }

    struct BufferView {
        buffer: usize,
        byte_offset: usize,
        byte_length: usize,
        byte_stride: usize,
        extensions: BufferViewExtensions,
    }

    struct BufferViewExtensions {
        #[serde(rename = "EXT_meshopt_compression", alias = "KHR_meshopt_compression")]
        meshopt: Option<Meshopt>,
    }

    struct Meshopt {
        buffer: usize,
        byte_offset: usize,
        byte_length: usize,
        byte_stride: usize,
        count: usize,
        mode: String,
        filter: Option<String>,
    }

    struct Buffer {
        uri: Option<String>,
    }

    struct Material {
        pbr_metallic_roughness: MetallicRoughness,
        normal_texture: Option<TextureInfo>,
        occlusion_texture: Option<TextureInfo>,
        emissive_texture: Option<TextureInfo>,
        emissive_factor: [f32; 3],
        alpha_mode: String,
        alpha_cutoff: Option<f32>,
        double_sided: bool,
        extensions: MaterialExtensions,
    }

    struct MetallicRoughness {
        base_color_factor: Option<[f32; 4]>,
        base_color_texture: Option<TextureInfo>,
        metallic_factor: Option<f32>,
        roughness_factor: Option<f32>,
        metallic_roughness_texture: Option<TextureInfo>,
    }

    struct MaterialExtensions {
        #[serde(rename = "KHR_materials_unlit")]
        unlit: Option<serde::de::IgnoredAny>,
        #[serde(rename = "KHR_materials_emissive_strength")]
        emissive_strength: EmissiveStrength,
        #[serde(rename = "KHR_materials_transmission")]
        transmission: Transmission,
        #[serde(rename = "KHR_materials_pbrSpecularGlossiness")]
        specular_glossiness: Option<SpecularGlossiness>,
    }

    struct EmissiveStrength {
        emissive_strength: Option<f32>,
    }

    struct Transmission {
        transmission_factor: f32,
        transmission_texture: Option<TextureInfo>,
    }

    struct SpecularGlossiness {
        diffuse_factor: Option<[f32; 4]>,
        diffuse_texture: Option<TextureInfo>,
        specular_factor: Option<[f32; 3]>,
        glossiness_factor: Option<f32>,
        specular_glossiness_texture: Option<TextureInfo>,
    }

    struct TextureInfo {
        index: usize,
        tex_coord: u32,
        #[serde(alias = "scale")]
        strength: Option<f32>,
        extensions: TextureInfoExtensions,
    }

    struct TextureInfoExtensions {
        #[serde(rename = "KHR_texture_transform")]
        transform: TextureTransform,
    }

    struct TextureTransform {
        offset: [f32; 2],
        rotation: f32,
        scale: Option<[f32; 2]>,
        tex_coord: Option<u32>,
    }

    struct Texture {
        source: Option<usize>,
        sampler: Option<usize>,
        extensions: TextureExtensions,
    }

    struct TextureExtensions {
        #[serde(rename = "EXT_texture_webp")]
        webp: TextureSource,
        #[serde(rename = "KHR_texture_basisu")]
        basisu: TextureSource,
    }

    struct TextureSource {
        source: Option<usize>,
    }

    struct Sampler {
        mag_filter: u32,
        wrap_s: u32,
        wrap_t: u32,
    }

    struct Image {
        uri: Option<String>,
        buffer_view: Option<usize>,
    }
}

/// Looks up an index into one of the document's lists. `kind` names an item of the list.
pub(super) fn get<'a, T>(list: &'a [T], index: usize, kind: &str) -> Result<&'a T> {
    list.get(index).ok_or_else(|| damaged(format!("it refers to {kind} {index}, which it lacks")))
}
