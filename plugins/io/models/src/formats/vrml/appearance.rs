//! Converts VRML's `Appearance`, `Material` and `ImageTexture` nodes to materials.

use super::files;
use super::graph::{NodeInstance, UnsupportedNodes};
use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use madake_kit::to_linear;
use madake_module::Result;
use madake_world::models::Material;

/// The most alternative URLs that are tried for one texture.
const MAX_URLS: usize = 4;

/// A mesh's material and vertex attributes. Meshes with equal keys can be merged.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct MaterialKey {
    colour: Option<[u32; 4]>,
    roughness: u32,
    texture: Option<String>,
    has_normals: bool,
    has_colours: bool,
}

impl MaterialKey {
    /// Sets `raw_mesh`'s material from the appearance of `shape`, and returns the mesh's key.
    pub(super) fn apply(
        shape: &NodeInstance,
        raw_mesh: &mut RawMesh,
        resources: &mut ModelResources,
        unsupported: &mut UnsupportedNodes,
    ) -> Result<Self> {
        let appearance = shape.child("appearance")?;
        let mut part = |field, kind: &str| {
            let node =
                appearance.as_ref().map_or(Ok(None), |appearance| appearance.child(field))?;
            unsupported.extend(
                node.iter().map(NodeInstance::kind).filter(|found| *found != kind).map(Into::into),
            );
            Result::<_>::Ok(node.filter(|node| node.kind() == kind))
        };
        let material_node = part("material", "Material")?;
        let texture_node = part("texture", "ImageTexture")?;
        part("textureTransform", "")?;

        if texture_node.is_some() && raw_mesh.uvs.is_empty() {
            unsupported.insert("ImageTexture with no texCoord".into());
        }
        let found = texture_node.filter(|_| !raw_mesh.uvs.is_empty()).and_then(|node| {
            let mut paths = node
                .texts("url")
                .iter()
                .take(MAX_URLS)
                .map(|url| files::resolve(&node.graph.path, url));
            paths.find_map(|path| Some((resources.texture_file(&path)?, path)))
        });
        let (texture, path) = found.unzip();
        if texture.is_none() {
            raw_mesh.uvs.clear();
        }
        let is_coloured = texture.is_some() || !raw_mesh.colours.is_empty();
        let plain =
            material_node.map_or(Ok(Material::default()), |node| material(&node, is_coloured))?;
        raw_mesh.material = Material { texture: texture.into(), ..plain };
        Ok(Self {
            colour: raw_mesh.material.colour.map(|colour| colour.map(f32::to_bits)).into(),
            roughness: raw_mesh.material.roughness.to_bits(),
            texture: path.filter(|_| raw_mesh.material.texture.is_some()),
            has_normals: !raw_mesh.normals.is_empty(),
            has_colours: !raw_mesh.colours.is_empty(),
        })
    }
}

/// Converts a `Material` node. If `is_coloured`, a texture or vertex colours replace the diffuse
/// colour, so the base colour is white.
fn material(node: &NodeInstance, is_coloured: bool) -> Result<Material> {
    let fraction = |number: f64| if number.is_nan() { 0.0 } else { number.clamp(0.0, 1.0) as f32 };
    let diffuse = node.vector("diffuseColor", [0.8; 3])?;
    let emissive = node.vector("emissiveColor", [0.0; 3])?;
    let channel = |nth: usize| {
        if is_coloured { 1.0 } else { to_linear(fraction(diffuse[nth] + emissive[nth])) }
    };
    let opacity = 1.0 - fraction(node.number("transparency", 0.0)?);
    let mut material = Material {
        colour: Some([channel(0), channel(1), channel(2), opacity]).into(),
        is_see_through: opacity < 1.0,
        ..Material::default()
    };
    if node.vector("specularColor", [0.0; 3])? != [0.0; 3] {
        // Choose the roughness whose highlight is as wide as that of this Phong exponent.
        let exponent = 128.0 * fraction(node.number("shininess", 0.2)?);
        material.roughness = (2.0 / (exponent + 2.0)).powf(0.25);
    }
    Ok(material)
}
