//! Opens a `.gltf` or `.glb` file, and checks its version and its extensions.

use super::document::Document;
use crate::errors::{damaged, ends_early, unknown_extension};
use crate::resources::ModelResources;
use crate::text::ByteCursor;
use madake_files::decode_text;
use madake_module::{Error, Result};
use serde::Deserialize;

/// The extensions that are read, or that have nothing to show.
const SUPPORTED_EXTENSIONS: &[&str] = &[
    "EXT_mesh_gpu_instancing",
    "EXT_mesh_manifold",
    "EXT_meshopt_compression",
    "EXT_texture_webp",
    "FB_ngon_encoding",
    "KHR_draco_mesh_compression",
    "KHR_materials_emissive_strength",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_mesh_quantization",
    "KHR_meshopt_compression",
    "KHR_node_visibility",
    "KHR_texture_basisu",
    "KHR_texture_transform",
    "KHR_xmp",
    "KHR_xmp_json_ld",
];

/// The extensions that are known not to affect shape. A file that requires one opens without it.
const DISPENSABLE_EXTENSIONS: &[&str] = &[
    "EXT_lights_ies",
    "EXT_lights_image_based",
    "EXT_texture_astc",
    "EXT_texture_avif",
    "KHR_animation_pointer",
    "KHR_lights_punctual",
    "KHR_materials_anisotropy",
    "KHR_materials_clearcoat",
    "KHR_materials_common",
    "KHR_materials_diffuse_transmission",
    "KHR_materials_dispersion",
    "KHR_materials_ior",
    "KHR_materials_iridescence",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_variants",
    "KHR_materials_volume",
    "KHR_node_hoverability",
    "KHR_node_selectability",
    "KHR_technique_webgl",
    "KHR_techniques_webgl",
    "MSFT_texture_dds",
];

/// Returns the document, and a GLB file's binary chunk.
pub(super) fn open<'a>(
    bytes: &'a [u8],
    resources: &mut ModelResources,
) -> Result<(Document, Option<&'a [u8]>)> {
    let (json, binary) = match bytes.strip_prefix(b"glTF") {
        Some(rest) => glb_chunks(ByteCursor { rest })?,
        None => (bytes, None),
    };
    let json = decode_text(json);
    let json = json.trim_end_matches('\0');
    let document: Document = serde_json::from_str(json)
        .map_err(|why| if is_version_1(json) { version_1() } else { damaged(why) })?;
    let is_supported = |name: &&String| SUPPORTED_EXTENSIONS.contains(&name.as_str());
    let mut required = document.extensions_required.iter().filter(|name| !is_supported(name));
    if let Some(name) = required.find(|name| !DISPENSABLE_EXTENSIONS.contains(&name.as_str())) {
        resources.doubt_shape(unknown_extension(name))?;
    }
    let named = document.extensions_used.iter().chain(&document.extensions_required);
    for name in named.filter(|name| !is_supported(name)) {
        resources.leave_out(name);
    }
    Ok((document, binary))
}

fn version_1() -> Error {
    "it is glTF 1.0; export it as glTF 2.0".into()
}

/// Version 1 has objects where version 2 has lists.
fn is_version_1(json: &str) -> bool {
    #[derive(Deserialize)]
    struct Outline {
        meshes: serde_json::Value,
    }
    serde_json::from_str(json).is_ok_and(|Outline { meshes }| meshes.is_object())
}

/// Reads what follows a GLB file's magic number, and returns the JSON chunk and the binary chunk.
fn glb_chunks<'a>(mut cursor: ByteCursor<'a>) -> Result<(&'a [u8], Option<&'a [u8]>)> {
    let word = |cursor: &mut ByteCursor| {
        let bytes = cursor.take(4)?.try_into().map_err(|_| ends_early())?;
        Result::<_>::Ok(u32::from_le_bytes(bytes) as usize)
    };
    if word(&mut cursor)? == 1 {
        return Err(version_1());
    }
    let _file_length = word(&mut cursor)?;
    let mut json = None;
    let mut binary = None;
    while cursor.rest.len() >= 8 && binary.is_none() {
        let length = word(&mut cursor)?;
        match cursor.take(4)? {
            b"JSON" => json = Some(cursor.take(length)?),
            b"BIN\0" => binary = Some(cursor.take(length)?),
            _ => cursor.rest = cursor.rest.get(length..).unwrap_or_default(),
        }
    }
    Ok((json.ok_or_else(|| damaged("it has no JSON chunk"))?, binary))
}
