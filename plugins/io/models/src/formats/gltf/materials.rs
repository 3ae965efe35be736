//! Converts glTF's materials, and reads their textures.

use super::buffers::{Buffers, Uri, decode_base64};
use super::document::{self, Primitive, TextureInfo, TextureTransform, get};
use crate::resources::ModelResources;
use madake_module::{Result, abi::RArc};
use madake_world::models::{AlphaMode, MapRole, Material, Texture, TextureMap, Wrap};
use std::borrow::Cow;

const NEAREST: u32 = 9728;
const CLAMP_TO_EDGE: u32 = 33071;
const MIRRORED_REPEAT: u32 = 33648;

/// Returns the primitive's material, and the numbers of the one or two `TEXCOORD` sets that its maps use.
pub(super) fn read_material(
    buffers: &Buffers,
    primitive: &Primitive,
    resources: &mut ModelResources,
) -> Result<(Material, Vec<u32>)> {
    // glTF's default material is fully metallic, which is not what an author who gave none intends.
    let Some(index) = primitive.material else { return Ok(Default::default()) };
    let source = get(&buffers.document.materials, index, "material")?;
    let mut material = without_maps(source, resources);
    let mut uv_sets = Vec::new();
    for (role, info) in texture_infos(source) {
        let set = info.extensions.transform.tex_coord.unwrap_or(info.tex_coord);
        if !primitive.attributes.contains_key(&format!("TEXCOORD_{set}")) {
            resources.leave_out("textures on primitives that have no texture coordinates");
            continue;
        } else if !uv_sets.contains(&set) && uv_sets.len() == 2 {
            resources.leave_out("textures on a third set of coordinates");
            continue;
        }
        let Some(map) = read_map(buffers, role, info, resources)? else { continue };
        if !uv_sets.contains(&set) {
            uv_sets.push(set);
        }
        material.maps.push(TextureMap { uses_second_uvs: set != uv_sets[0], ..map });
    }
    // Without its texture, an emissive factor of 1 would make the whole surface white.
    if source.emissive_texture.is_some() && material.map(MapRole::Emission).is_none() {
        material.emission = [0.0; 3];
    }
    Ok((material, uv_sets))
}

fn without_maps(source: &document::Material, resources: &mut ModelResources) -> Material {
    let pbr = &source.pbr_metallic_roughness;
    let extensions = &source.extensions;
    let strength = extensions.emissive_strength.emissive_strength.unwrap_or(1.0);
    let mut material = Material {
        colour: Some(pbr.base_color_factor.unwrap_or([1.0; 4])).into(),
        emission: source.emissive_factor.map(|channel| channel * strength),
        roughness: pbr.roughness_factor.unwrap_or(1.0),
        metallic: pbr.metallic_factor.unwrap_or(1.0),
        transmission: extensions.transmission.transmission_factor,
        alpha_mode: match source.alpha_mode.as_str() {
            "MASK" => AlphaMode::Mask(source.alpha_cutoff.unwrap_or(0.5).min(2.0)),
            "BLEND" => AlphaMode::Blend,
            _ => AlphaMode::Opaque,
        },
        is_unlit: extensions.unlit.is_some(),
        is_single_sided: !source.double_sided,
        ..Material::default()
    };
    if let Some(older) = &extensions.specular_glossiness {
        let mut colour = older.diffuse_factor.unwrap_or([1.0; 4]);
        material.metallic = 0.0;
        material.roughness = 1.0 - older.glossiness_factor.unwrap_or(1.0);
        if older.specular_glossiness_texture.is_some() {
            resources.leave_out("specular-glossiness textures");
            material.roughness = material.roughness.max(0.5);
        } else if colour[..3].iter().all(|channel| *channel < 0.02) {
            // In this model, a metal has no diffuse colour.
            colour[..3].copy_from_slice(&older.specular_factor.unwrap_or([1.0; 3]));
            material.metallic = 1.0;
        }
        material.colour = Some(colour).into();
    }
    material
}

fn texture_infos(source: &document::Material) -> impl Iterator<Item = (MapRole, &TextureInfo)> {
    let pbr = &source.pbr_metallic_roughness;
    let (base_colour, metallic_roughness) = match &source.extensions.specular_glossiness {
        Some(older) => (&older.diffuse_texture, &None),
        None => (&pbr.base_color_texture, &pbr.metallic_roughness_texture),
    };
    let infos = [
        (MapRole::BaseColour, base_colour),
        (MapRole::MetallicRoughness, metallic_roughness),
        (MapRole::Normal, &source.normal_texture),
        (MapRole::Emission, &source.emissive_texture),
        (MapRole::Occlusion, &source.occlusion_texture),
        (MapRole::Transmission, &source.extensions.transmission.transmission_texture),
    ];
    infos.into_iter().filter_map(|(role, info)| Some((role, info.as_ref()?)))
}

fn read_map(
    buffers: &Buffers,
    role: MapRole,
    info: &TextureInfo,
    resources: &mut ModelResources,
) -> Result<Option<TextureMap>> {
    let texture = get(&buffers.document.textures, info.index, "texture")?;
    let extensions = &texture.extensions;
    let Some(image) = texture.source.or(extensions.webp.source).or(extensions.basisu.source) else {
        resources.leave_out("textures that are not PNG, JPEG, WebP or KTX2");
        return Ok(None);
    };
    let Some(image) = read_image(buffers, image, resources)? else { return Ok(None) };
    let mut map =
        TextureMap { strength: info.strength.unwrap_or(1.0), ..TextureMap::new(role, image) };
    if let Some(sampler) = texture.sampler.and_then(|index| buffers.document.samplers.get(index)) {
        map.is_pixelated = sampler.mag_filter == NEAREST;
        map.wrap = [sampler.wrap_s, sampler.wrap_t].map(|mode| match mode {
            CLAMP_TO_EDGE => Wrap::Clamp,
            MIRRORED_REPEAT => Wrap::Mirror,
            _ => Wrap::Repeat,
        });
    }
    let TextureTransform { offset: [du, dv], rotation, scale, .. } = info.extensions.transform;
    let [su, sv] = scale.unwrap_or([1.0; 2]);
    let (sin, cos) = rotation.sin_cos();
    map.transform = [[cos * su, sin * sv, du], [-sin * su, cos * sv, dv]];
    Ok(Some(map))
}

fn read_image(
    buffers: &Buffers,
    index: usize,
    resources: &mut ModelResources,
) -> Result<Option<RArc<Texture>>> {
    let image = get(&buffers.document.images, index, "image")?;
    let name = format!("image {index}");
    Ok(match (image.uri.as_deref().map(Uri::parse), image.buffer_view) {
        (_, Some(view)) => {
            // The buffer is read first, since it stays a part of the model if the image is left out.
            let bytes = buffers.view(view, resources)?;
            resources.texture(&name, |_| Ok(Cow::Borrowed(bytes)))
        }
        (Some(Uri::Path(path)), _) => resources.texture_file(&path),
        (Some(Uri::Data(payload)), _) => {
            resources.texture(&name, |_| decode_base64(payload).map(Cow::Owned))
        }
        (None, None) => resources.texture(&name, |_| Err(format!("{name} has no data").into())),
    })
}
