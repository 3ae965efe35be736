//! Reads the default scene of a glTF or GLB file.

mod accessors;
mod limits;

use crate::encoding::{strip_bom, to_unorm8};
use crate::errors::{catch_parser_panic, damaged};
use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use accessors::{Accessors, MorphTarget};
use base64::Engine;
use gltf::{Document, Gltf, Node, buffer, image, material::AlphaMode, mesh::Mode};
use madake_module::Result;
use madake_module::abi::{RArc, RString};
use madake_world::models::{Displacement, Material, Texture};
use nalgebra::{Matrix4, Vector3};
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};
use std::{borrow::Cow, rc::Rc};

const BUFFER_EXTENSIONS: &[&str] = &[".bin", ".glbin", ".glbuf"];
const IMAGE_EXTENSIONS: &[&str] = &[".png", ".jpg", ".jpeg"];

/// The bytes of a glTF buffer. Buffers that refer to the same file share one copy.
type Buffer = Rc<Vec<u8>>;

pub(super) fn parse(bytes: Vec<u8>, resources: &mut ModelResources) -> Result<Vec<RawMesh>> {
    let Gltf { document, blob } = open(strip_bom(&bytes))?;
    let buffers = read_buffers(&document, blob, resources)?;
    let nodes = flatten_scene(&document, resources)?;
    let largest = buffers.iter().map(|buffer| buffer.len()).max().unwrap_or(0);
    limits::check(&document, nodes.iter().filter_map(|(node, _)| node.mesh()), largest)?;

    let mut raw_meshes = Vec::new();
    for (node, transform) in nodes {
        let Some(mesh) = node.mesh() else { continue };
        let weights = node.weights().or(mesh.weights()).unwrap_or_default();
        for primitive in mesh.primitives() {
            let mut raw_mesh = read_primitive(&primitive, weights, &buffers, resources)?;
            // A skinned mesh is shown in its bind pose, to which the node's transform does not
            // apply.
            raw_mesh.apply_transform(&if node.skin().is_some() {
                Matrix4::identity()
            } else {
                transform
            });
            raw_meshes.push(raw_mesh);
        }
    }
    Ok(raw_meshes)
}

fn read_buffers(
    document: &Document,
    mut blob: Option<Vec<u8>>,
    resources: &mut ModelResources,
) -> Result<Vec<Buffer>> {
    let mut buffers = Vec::new();
    let mut files = HashMap::<RString, Buffer>::new();
    for buffer in document.buffers() {
        let bytes = match buffer.source() {
            buffer::Source::Bin => Rc::new(blob.take().unwrap_or_default()),
            buffer::Source::Uri(uri) => {
                let path = path_of(uri, resources);
                let bytes = match path.as_ref().and_then(|path| files.get(path)) {
                    Some(known) => known.clone(),
                    None => Rc::new(read_uri(uri, BUFFER_EXTENSIONS, resources)?),
                };
                files.extend(path.map(|path| (path, bytes.clone())));
                bytes
            }
        };
        if bytes.len() < buffer.length() {
            let found = bytes.len();
            let wanted = buffer.length();
            return Err(damaged(format!("a buffer of {wanted} bytes has only {found}")));
        }
        buffers.push(bytes);
    }
    Ok(buffers)
}

/// Lists the scene's nodes with their world transforms. A node that names a module is recorded in
/// `resources` instead, and its children are skipped.
fn flatten_scene<'a>(
    document: &'a Document,
    resources: &mut ModelResources,
) -> Result<Vec<(Node<'a>, Matrix4<f64>)>> {
    let scene = document.default_scene().or_else(|| document.scenes().next());
    let roots = scene.iter().flat_map(gltf::Scene::nodes);
    let mut to_visit: Vec<_> = roots.map(|node| (node, Matrix4::identity())).collect();
    let mut nodes = Vec::new();
    let mut visited = HashSet::new();
    while let Some((node, parent)) = to_visit.pop() {
        if !visited.insert(node.index()) {
            return Err(damaged("its nodes contain each other, or one has two parents"));
        }
        let transform = parent * Matrix4::from(node.transform().matrix()).cast::<f64>();
        if let Some((source, config)) = module_of(&node)? {
            resources.add_module_node(
                node.name().unwrap_or_default(),
                &source,
                config,
                &transform,
            )?;
        } else {
            to_visit.extend(node.children().map(|child| (child, transform)));
            nodes.push((node, transform));
        }
    }
    Ok(nodes)
}

fn open(bytes: &[u8]) -> Result<Gltf> {
    let unchecked =
        catch_parser_panic(|| Gltf::from_slice_without_validation(bytes))?.map_err(damaged)?;
    let is_compression =
        |name: &&str| ["draco", "meshopt", "quantization"].iter().any(|word| name.contains(word));
    if let Some(name) = unchecked.extensions_required().find(is_compression) {
        return Err(format!("it is compressed with {name}; export it without compression").into());
    }
    // Other required extensions are assumed to affect only appearance, so validation must not
    // refuse them.
    let mut json = unchecked.document.into_json();
    json.extensions_required.clear();
    let document = catch_parser_panic(|| Document::from_json(json))?.map_err(damaged)?;
    Ok(Gltf { document, blob: unchecked.blob })
}

/// The module's URL and the object's config, if the node's `extras` name a module.
fn module_of(node: &Node) -> Result<Option<(String, Map<String, Value>)>> {
    let extras = node.extras().as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
    let extras: Value = extras.unwrap_or_default();
    let config = match &extras["madake_config"] {
        Value::Null => Ok(Map::new()),
        // Custom properties in modelling programs cannot be nested, so JSON text is accepted too.
        Value::String(text) => serde_json::from_str(text),
        config => serde_json::from_value(config.clone()),
    };
    match (&extras["madake_module"], config) {
        (Value::Null, _) => Ok(None),
        (Value::String(source), Ok(config)) => Ok(Some((source.clone(), config))),
        _ => Err(format!(
            "in the extras of node {}, madake_module must be a URL and madake_config an object",
            node.index()
        )
        .into()),
    }
}

/// The base64 payload of a `data:` URI. None for any other URI.
fn data_uri_payload(uri: &str) -> Option<&str> {
    Some(uri.strip_prefix("data:")?.split_once(";base64,")?.1)
}

fn unescape(uri: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(uri).decode_utf8_lossy()
}

fn path_of(uri: &str, resources: &ModelResources) -> Option<RString> {
    data_uri_payload(uri).is_none().then(|| resources.locate(&unescape(uri)))
}

fn read_uri(uri: &str, extensions: &[&str], resources: &mut ModelResources) -> Result<Vec<u8>> {
    match data_uri_payload(uri) {
        Some(encoded) => base64::prelude::BASE64_STANDARD.decode(encoded).map_err(damaged),
        None => Ok(resources.read_with_extension(extensions, &unescape(uri))?.into()),
    }
}

fn read_primitive(
    primitive: &gltf::Primitive,
    weights: &[f32],
    buffers: &[Buffer],
    resources: &mut ModelResources,
) -> Result<RawMesh> {
    let accessors = Accessors(
        primitive.reader(|buffer| buffers.get(buffer.index()).map(|bytes| bytes.as_slice())),
    );
    let positions =
        Vec::from_iter(accessors.positions()?.into_iter().map(|point| point.map(f64::from)));
    let indices: Vec<u32> = match primitive.indices() {
        Some(_) => accessors.indices()?,
        None => (0..positions.len() as u32).collect(),
    };
    let strip = |(nth, w): (usize, &[u32])| {
        if nth % 2 == 0 { [w[0], w[1], w[2]] } else { [w[1], w[0], w[2]] }
    };
    let triangles = match primitive.mode() {
        Mode::Triangles => indices.as_chunks().0.to_vec(),
        Mode::TriangleStrip => indices.windows(3).enumerate().map(strip).collect(),
        Mode::TriangleFan => indices.windows(2).skip(1).map(|w| [indices[0], w[0], w[1]]).collect(),
        Mode::Points | Mode::Lines | Mode::LineLoop | Mode::LineStrip => Vec::new(),
    };

    let (material, base_colour_texture) = read_material(&primitive.material(), buffers, resources)?;
    let mut uvs = accessors.uvs(base_colour_texture.as_ref().map_or(0, |info| info.tex_coord()))?;
    if let Some(transform) = base_colour_texture.and_then(|info| info.texture_transform()) {
        let [du, dv] = transform.offset();
        let [su, sv] = transform.scale();
        let (sin, cos) = transform.rotation().sin_cos();
        for [u, v] in &mut uvs {
            [*u, *v] = [du + cos * su * *u + sin * sv * *v, dv - sin * su * *u + cos * sv * *v];
        }
    }
    let encode =
        |[r, g, b, a]: [f32; 4]| [to_srgb(r), to_srgb(g), to_srgb(b), a.into()].map(to_unorm8);
    let colours = accessors.colours()?.into_iter().map(encode).collect();
    let normals = accessors.normals()?;
    let targets = accessors.morph_targets(positions.len())?;
    let mut raw_mesh =
        RawMesh { positions, normals, uvs, colours, triangles, material, targets: Vec::new() };
    add_morph_targets(&mut raw_mesh, targets, weights);
    Ok(raw_mesh)
}

/// Adds morph targets to the mesh, and bakes the file's default `weights` into its vertices.
fn add_morph_targets(raw_mesh: &mut RawMesh, targets: Vec<MorphTarget>, weights: &[f32]) {
    for (nth, MorphTarget { positions, normals }) in targets.into_iter().enumerate() {
        let [positions, normals] = [positions, normals]
            .map(|deltas| deltas.into_iter().chain(std::iter::repeat([0.0; 3])));
        let target = positions.zip(normals).take(raw_mesh.positions.len());
        let target =
            Vec::from_iter(target.map(|(position, normal)| Displacement { position, normal }));
        if let Some(weight) = weights.get(nth).copied().filter(|weight| weight.is_normal()) {
            for (position, shift) in raw_mesh.positions.iter_mut().zip(&target) {
                *position = (Vector3::from(*position)
                    + (Vector3::from(shift.position) * weight).cast())
                .into();
            }
            for (normal, shift) in raw_mesh.normals.iter_mut().zip(&target) {
                *normal = (Vector3::from(*normal) + Vector3::from(shift.normal) * weight).into();
            }
        }
        raw_mesh.targets.push(target);
    }
}

fn to_srgb(linear: f32) -> f64 {
    f64::from(if linear <= 0.003_130_8 {
        linear * 12.92
    } else {
        1.055 * linear.powf(1.0 / 2.4) - 0.055
    })
}

fn read_material<'a>(
    material: &gltf::Material<'a>,
    buffers: &[Buffer],
    resources: &mut ModelResources,
) -> Result<(Material, Option<gltf::texture::Info<'a>>)> {
    // glTF's default material is fully metallic, which is not what an author who gave none intends.
    if material.index().is_none() {
        return Ok((Material::default(), None));
    }
    let pbr = material.pbr_metallic_roughness();
    let (colour, base_colour_texture, roughness, metallic) =
        match material.pbr_specular_glossiness() {
            Some(specular_glossiness) => (
                specular_glossiness.diffuse_factor(),
                specular_glossiness.diffuse_texture(),
                1.0 - specular_glossiness.glossiness_factor(),
                0.0,
            ),
            None => (
                pbr.base_color_factor(),
                pbr.base_color_texture(),
                pbr.roughness_factor(),
                pbr.metallic_factor(),
            ),
        };
    let is_metallic_roughness = material.pbr_specular_glossiness().is_none();
    let maps = [
        base_colour_texture.as_ref().map(gltf::texture::Info::texture),
        pbr.metallic_roughness_texture()
            .filter(|_| is_metallic_roughness)
            .map(|info| info.texture()),
        material.normal_texture().map(|info| info.texture()),
    ];
    let [texture, finish, relief] = maps.map(|map| match map {
        Some(map) => read_texture(&map, buffers, resources),
        None => Ok(None),
    });
    let material = Material {
        colour: Some(colour).into(),
        texture: texture?.into(),
        finish: finish?.into(),
        relief: relief?.into(),
        roughness,
        metallic,
        is_see_through: material.alpha_mode() != AlphaMode::Opaque,
    };
    Ok((material, base_colour_texture))
}

fn read_texture(
    texture: &gltf::Texture,
    buffers: &[Buffer],
    resources: &mut ModelResources,
) -> Result<Option<RArc<Texture>>> {
    let image = catch_parser_panic(|| texture.source())?;
    let source = catch_parser_panic(|| image.source())?;
    let path = match source {
        image::Source::Uri { uri, .. } => path_of(uri, resources),
        image::Source::View { .. } => None,
    };
    let name = path.map_or_else(|| format!("image {}", image.index()), String::from);
    Ok(resources.texture(&name, |resources| match source {
        image::Source::Uri { uri, .. } => {
            read_uri(uri, IMAGE_EXTENSIONS, resources).map(Cow::Owned)
        }
        image::Source::View { view, .. } => {
            let bytes = buffers[view.buffer().index()].get(view.offset()..);
            let bytes = bytes.and_then(|bytes| bytes.get(..view.length()));
            bytes.map(Cow::Borrowed).ok_or_else(|| damaged("an image lies outside its buffer"))
        }
    }))
}
