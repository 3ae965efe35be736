mod size;

use super::{damaged, to_byte, without_mark};
use crate::{folder::Folder, surface::Surface};
use base64::Engine;
use gltf::{Document, Gltf, Node, buffer, image, material::AlphaMode, mesh::Mode};
use madake_module::{Result, abi::RString};
use madake_world::MAX_WEIGHTS;
use madake_world::models::{Displacement, Material};
use nalgebra::{Matrix4, Vector3};
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};
use std::{borrow::Cow, rc::Rc};

const BUFFERS: &[&str] = &[".bin", ".glbin", ".glbuf"];
const IMAGES: &[&str] = &[".png", ".jpg", ".jpeg"];

/// Those that name one file share its bytes.
type Buffer = Rc<Vec<u8>>;

pub(super) fn parse(bytes: Vec<u8>, folder: &mut Folder) -> Result<Vec<Surface>> {
    let Gltf { document, blob } = open(without_mark(&bytes))?;
    let (buffers, nodes) = (read_buffers(&document, blob, folder)?, walk(&document, folder)?);
    let largest = buffers.iter().map(|buffer| buffer.len()).max().unwrap_or(0);
    size::check(&document, nodes.iter().filter_map(|(node, _)| node.mesh()), largest)?;

    let mut surfaces = Vec::new();
    for (node, transform) in nodes {
        let Some(mesh) = node.mesh() else { continue };
        let weights = node.weights().or(mesh.weights()).unwrap_or_default();
        for primitive in mesh.primitives() {
            let mut surface = surface(&primitive, &buffers, folder)?;
            morph(&mut surface, &primitive, &buffers, weights);
            // A skinned mesh is already where its joints put it at rest.
            surface.place(&if node.skin().is_some() { Matrix4::identity() } else { transform });
            surfaces.push(surface);
        }
    }
    Ok(surfaces)
}

fn read_buffers(
    document: &Document,
    mut blob: Option<Vec<u8>>,
    folder: &mut Folder,
) -> Result<Vec<Buffer>> {
    let (mut buffers, mut files) = (Vec::new(), HashMap::<RString, Buffer>::new());
    for buffer in document.buffers() {
        let bytes = match buffer.source() {
            buffer::Source::Bin => Rc::new(blob.take().unwrap_or_default()),
            buffer::Source::Uri(uri) => {
                let path = path_of(uri, folder);
                let bytes = match path.as_ref().and_then(|path| files.get(path)) {
                    Some(known) => known.clone(),
                    None => Rc::new(read_uri(uri, BUFFERS, folder)?),
                };
                files.extend(path.map(|path| (path, bytes.clone())));
                bytes
            }
        };
        if bytes.len() < buffer.length() {
            let (found, wanted) = (bytes.len(), buffer.length());
            return Err(damaged(format!("a buffer of {wanted} bytes has only {found}")));
        }
        buffers.push(bytes);
    }
    Ok(buffers)
}

/// The scene's nodes and where they are. Those that name modules are settled instead.
fn walk<'a>(document: &'a Document, folder: &mut Folder) -> Result<Vec<(Node<'a>, Matrix4<f64>)>> {
    let scene = document.default_scene().or_else(|| document.scenes().next());
    let roots = scene.iter().flat_map(gltf::Scene::nodes);
    let mut to_visit: Vec<_> = roots.map(|node| (node, Matrix4::identity())).collect();
    let (mut nodes, mut visited) = (Vec::new(), HashSet::new());
    while let Some((node, parent)) = to_visit.pop() {
        if !visited.insert(node.index()) {
            return Err(damaged("its nodes contain each other, or one has two parents"));
        }
        let transform = parent * Matrix4::from(node.transform().matrix()).cast::<f64>();
        if let Some((source, config)) = module_of(&node)? {
            folder.settle(node.name().unwrap_or_default(), &source, config, &transform)?;
        } else {
            to_visit.extend(node.children().map(|child| (child, transform)));
            nodes.push((node, transform));
        }
    }
    Ok(nodes)
}

fn open(bytes: &[u8]) -> Result<Gltf> {
    let unchecked = Gltf::from_slice_without_validation(bytes).map_err(damaged)?;
    let is_compression =
        |name: &&str| ["draco", "meshopt", "quantization"].iter().any(|it| name.contains(it));
    if let Some(name) = unchecked.extensions_required().find(is_compression) {
        return Err(format!("it is compressed with {name}; export it without compression").into());
    }
    // Other extensions change the look at most.
    let mut json = unchecked.document.into_json();
    json.extensions_required.clear();
    Ok(Gltf { document: Document::from_json(json).map_err(damaged)?, blob: unchecked.blob })
}

/// The source and the config that a node's `extras` give.
fn module_of(node: &Node) -> Result<Option<(String, Map<String, Value>)>> {
    let extras = node.extras().as_ref().and_then(|it| serde_json::from_str(it.get()).ok());
    let extras: Value = extras.unwrap_or_default();
    let config = match &extras["madake_config"] {
        Value::Null => Ok(Map::new()),
        // Modellers' custom properties are flat.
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

/// What a URI holds itself, in base64.
fn embedded(uri: &str) -> Option<&str> {
    Some(uri.strip_prefix("data:")?.split_once(";base64,")?.1)
}

fn unescape(uri: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(uri).decode_utf8_lossy()
}

fn path_of(uri: &str, folder: &Folder) -> Option<RString> {
    embedded(uri).is_none().then(|| folder.locate(&unescape(uri)))
}

fn read_uri(uri: &str, extensions: &[&str], folder: &mut Folder) -> Result<Vec<u8>> {
    match embedded(uri) {
        Some(encoded) => base64::prelude::BASE64_STANDARD.decode(encoded).map_err(damaged),
        None => Ok(folder.read_as(extensions, &unescape(uri))?.into()),
    }
}

fn surface(
    primitive: &gltf::Primitive,
    buffers: &[Buffer],
    folder: &mut Folder,
) -> Result<Surface> {
    let reader = primitive.reader(|buffer| buffers.get(buffer.index()).map(|it| it.as_slice()));
    let outside = || damaged("a mesh lies outside its buffer");
    let positions: Vec<_> =
        reader.read_positions().ok_or_else(outside)?.map(|p| p.map(f64::from)).collect();
    let indices: Vec<u32> = match primitive.indices() {
        Some(_) => reader.read_indices().ok_or_else(outside)?.into_u32().collect(),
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

    let (material, picture) = material(&primitive.material(), buffers, folder);
    let uvs = reader.read_tex_coords(picture.as_ref().map_or(0, |picture| picture.tex_coord()));
    let mut uvs: Vec<_> = uvs.into_iter().flat_map(|uvs| uvs.into_f32()).collect();
    if let Some(transform) = picture.and_then(|picture| picture.texture_transform()) {
        let ([du, dv], [su, sv]) = (transform.offset(), transform.scale());
        let (sin, cos) = transform.rotation().sin_cos();
        for [u, v] in &mut uvs {
            [*u, *v] = [du + cos * su * *u + sin * sv * *v, dv - sin * su * *u + cos * sv * *v];
        }
    }
    let colours = reader.read_colors(0).into_iter().flat_map(|colours| colours.into_rgba_f32());
    let colours =
        colours.map(|[r, g, b, a]| [to_srgb(r), to_srgb(g), to_srgb(b), a.into()].map(to_byte));
    let normals = reader.read_normals().into_iter().flatten().collect();
    let (colours, targets) = (colours.collect(), Vec::new());
    Ok(Surface { positions, normals, uvs, colours, triangles, material, targets })
}

/// Reads the first morph targets, and deforms the surface by the file's own `weights`.
fn morph(surface: &mut Surface, primitive: &gltf::Primitive, buffers: &[Buffer], weights: &[f32]) {
    let reader = primitive.reader(|buffer| buffers.get(buffer.index()).map(|it| it.as_slice()));
    for (nth, (positions, normals, _)) in reader.read_morph_targets().take(MAX_WEIGHTS).enumerate()
    {
        let [positions, normals] = [positions, normals]
            .map(|it| it.into_iter().flatten().chain(std::iter::repeat([0.0; 3])));
        let target = positions.zip(normals).take(surface.positions.len());
        let target =
            Vec::from_iter(target.map(|(position, normal)| Displacement { position, normal }));
        if let Some(weight) = weights.get(nth).copied().filter(|it| it.is_normal()) {
            for (position, shift) in surface.positions.iter_mut().zip(&target) {
                *position = (Vector3::from(*position)
                    + (Vector3::from(shift.position) * weight).cast())
                .into();
            }
            for (normal, shift) in surface.normals.iter_mut().zip(&target) {
                *normal = (Vector3::from(*normal) + Vector3::from(shift.normal) * weight).into();
            }
        }
        surface.targets.push(target);
    }
}

fn to_srgb(linear: f32) -> f64 {
    f64::from(if linear <= 0.003_130_8 {
        linear * 12.92
    } else {
        1.055 * linear.powf(1.0 / 2.4) - 0.055
    })
}

fn material<'a>(
    material: &gltf::Material<'a>,
    buffers: &[Buffer],
    folder: &mut Folder,
) -> (Material, Option<gltf::texture::Info<'a>>) {
    // The format's default is bare metal, which no one who left it out meant.
    if material.index().is_none() {
        return (Material::default(), None);
    }
    let pbr = material.pbr_metallic_roughness();
    let (colour, picture, roughness, metallic) = match material.pbr_specular_glossiness() {
        Some(old) => {
            (old.diffuse_factor(), old.diffuse_texture(), 1.0 - old.glossiness_factor(), 0.0)
        }
        None => (
            pbr.base_color_factor(),
            pbr.base_color_texture(),
            pbr.roughness_factor(),
            pbr.metallic_factor(),
        ),
    };
    let is_metal_or_not = material.pbr_specular_glossiness().is_none();
    let maps = [
        picture.as_ref().map(gltf::texture::Info::texture),
        pbr.metallic_roughness_texture().filter(|_| is_metal_or_not).map(|it| it.texture()),
        material.normal_texture().map(|it| it.texture()),
    ];
    let mut read = |texture: gltf::Texture| {
        let image = texture.source();
        let path = match image.source() {
            image::Source::Uri { uri, .. } => path_of(uri, folder),
            image::Source::View { .. } => None,
        };
        let name = path.map_or_else(|| format!("image {}", image.index()), String::from);
        folder.texture(&name, |folder| match image.source() {
            image::Source::Uri { uri, .. } => read_uri(uri, IMAGES, folder).map(Cow::Owned),
            image::Source::View { view, .. } => {
                let bytes = buffers[view.buffer().index()].get(view.offset()..);
                let bytes = bytes.and_then(|bytes| bytes.get(..view.length()));
                bytes.map(Cow::Borrowed).ok_or_else(|| damaged("an image lies outside its buffer"))
            }
        })
    };
    let [texture, finish, relief] = maps.map(|map| map.and_then(&mut read).into());
    let (colour, is_see_through) =
        (Some(colour).into(), material.alpha_mode() != AlphaMode::Opaque);
    (Material { colour, texture, finish, relief, roughness, metallic, is_see_through }, picture)
}
