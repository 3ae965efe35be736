//! Converts VRML's `Appearance` node, with its material and its texture.

use super::files;
use super::graph::NodeInstance;
use crate::colour::roughness_of_phong;
use crate::images;
use crate::raw_mesh::{RawMesh, transform_from_bottom_left};
use crate::resources::ModelResources;
use madake_kit::to_linear;
use madake_module::{Result, abi::RArc};
use madake_world::models::{AlphaMode, MapRole, Material, Texture, TextureMap, Wrap};
use nalgebra::{Matrix3, Vector2};
use std::collections::HashMap;

/// The most alternative URLs that are tried for one texture.
const MAX_URLS: usize = 4;

#[derive(Default)]
pub(super) struct Appearances {
    /// The textures of `PixelTexture` nodes, by the address of the `image` field's numbers.
    pixel_textures: HashMap<*const f64, Option<RArc<Texture>>>,
}

impl Appearances {
    /// Sets `raw_mesh`'s material from the appearance of `shape`.
    pub(super) fn apply(
        &mut self,
        shape: &NodeInstance,
        raw_mesh: &mut RawMesh,
        resources: &mut ModelResources,
    ) -> Result<()> {
        let appearance = shape.child("appearance")?;
        let part =
            |field| appearance.as_ref().map_or(Ok(None), |appearance| appearance.child(field));
        let is_surface = !raw_mesh.triangles.is_empty();
        let mut material =
            Material { is_single_sided: raw_mesh.material.is_single_sided, ..Material::default() };
        match part("texture")?.filter(|_| is_surface) {
            Some(node) => material.maps.extend(self.texture_map(
                &node,
                part("textureTransform")?,
                resources,
            )?),
            None => raw_mesh.uvs.clear(),
        }
        let is_coloured = !material.maps.is_empty() || !raw_mesh.colours.is_empty();
        match part("material")? {
            Some(node) if node.kind() == "Material" => {
                apply_material(&node, is_coloured, is_surface, &mut material)?
            }
            Some(node) => resources.leave_out(node.kind()),
            None => material.is_unlit = !material.maps.is_empty(),
        }
        if material.maps.iter().any(|map| map.texture.has_alpha) {
            material.alpha_mode = AlphaMode::Blend;
        }
        raw_mesh.material = material;
        Ok(())
    }

    fn texture_map(
        &mut self,
        node: &NodeInstance,
        transform: Option<NodeInstance>,
        resources: &mut ModelResources,
    ) -> Result<Option<TextureMap>> {
        let texture = match node.kind() {
            "ImageTexture" => {
                let urls = node.texts("url").iter().take(MAX_URLS);
                resources.first_texture_file(urls.map(|url| files::resolve(&node.graph.path, url)))
            }
            "PixelTexture" => {
                let image = node.numbers("image");
                self.pixel_textures
                    .entry(image.as_ptr())
                    .or_insert_with(|| pixel_texture(image))
                    .clone()
            }
            kind => {
                resources.leave_out(kind);
                None
            }
        };
        let Some(texture) = texture else { return Ok(None) };
        let mut map = TextureMap::new(MapRole::BaseColour, texture);
        map.wrap = ["repeatS", "repeatT"]
            .map(|flag| if node.flag(flag) { Wrap::Repeat } else { Wrap::Clamp });
        if let Some(transform) = transform {
            map.transform = transform_from_bottom_left(texture_transform(&transform)?);
        }
        Ok(Some(map))
    }
}

/// Converts an `SFImage`: a width, a height, a number of channels, and the pixels from the bottom row up.
fn pixel_texture(image: &[f64]) -> Option<RArc<Texture>> {
    let (&[width, height, channels], pixels) = image.split_first_chunk()?;
    let [width, height] = [width, height].map(|side| side as u32);
    let pixels = pixels
        .get(..(width as usize).checked_mul(height as usize)?)
        .filter(|all| !all.is_empty())?;
    let to_rgba = |pixel: &f64| match (channels as u8, (*pixel as i64 as u32).to_be_bytes()) {
        (1, [.., grey]) => [grey, grey, grey, 255],
        (2, [.., grey, alpha]) => [grey, grey, grey, alpha],
        (3, [_, red, green, blue]) => [red, green, blue, 255],
        (_, rgba) => rgba,
    };
    let rows = pixels.chunks(width as usize).rev();
    Some(images::texture(width, height, rows.flatten().flat_map(to_rgba).collect()))
}

/// The transform of a `TextureTransform` node, which translates, rotates and then scales coordinates.
fn texture_transform(node: &NodeInstance) -> Result<Matrix3<f64>> {
    let vector = |name, default| node.vector(name, [default; 2]).map(Vector2::from);
    let centre = vector("center", 0.0)?;
    Ok(Matrix3::new_translation(&-centre)
        * Matrix3::new_nonuniform_scaling(&vector("scale", 1.0)?)
        * Matrix3::new_rotation(node.number("rotation", 0.0)?)
        * Matrix3::new_translation(&(centre + vector("translation", 0.0)?)))
}

/// Applies a `Material` node. If `is_coloured`, a texture or vertex colours replace its colour.
fn apply_material(
    node: &NodeInstance,
    is_coloured: bool,
    is_surface: bool,
    material: &mut Material,
) -> Result<()> {
    let fraction = |number: f64| if number.is_nan() { 0.0 } else { number.clamp(0.0, 1.0) as f32 };
    let colour = |name, default| {
        node.vector(name, [default; 3]).map(|rgb| rgb.map(|channel| to_linear(fraction(channel))))
    };
    let diffuse = colour("diffuseColor", 0.8)?;
    let emissive = colour("emissiveColor", 0.0)?;
    // Lines and points take the emissive colour, but many exporters give them only a diffuse one.
    let own = if is_surface || emissive == [0.0; 3] { diffuse } else { emissive };
    let [red, green, blue] = if is_coloured { [1.0; 3] } else { own };
    let opacity = 1.0 - fraction(node.number("transparency", 0.0)?);
    material.colour = Some([red, green, blue, opacity]).into();
    if is_surface {
        material.emission = emissive;
    }
    if opacity < 1.0 {
        material.alpha_mode = AlphaMode::Blend;
    }
    if node.vector("specularColor", [0.0; 3])? != [0.0; 3] {
        material.roughness =
            roughness_of_phong(128.0 * f64::from(fraction(node.number("shininess", 0.2)?)));
    }
    Ok(())
}
