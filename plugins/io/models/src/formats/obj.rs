use super::{damaged, text, to_byte};
use crate::{folder::Folder, surface::Surface};
use madake_kit::to_linear;
use madake_module::{Result, abi::RString};
use madake_world::models::Material;
use std::{cell::RefCell, collections::HashSet};

/// Of a group's line, in bytes. `tobj` copies the name with each change of material.
const MAX_GROUP: usize = 4096;

pub(super) fn parse(bytes: Vec<u8>, folder: &mut Folder) -> Result<Vec<Surface>> {
    let shared = RefCell::new((&mut *folder, HashSet::<RString>::new()));
    let read_materials = |path: &std::path::Path| {
        let (reference, mut shared) = (path.to_string_lossy(), shared.borrow_mut());
        let (folder, known) = &mut *shared;
        if !known.insert(folder.locate(&reference)) {
            return Ok(Default::default());
        }
        let materials = folder
            .read_as(&[".mtl"], &reference)
            .and_then(|bytes| tobj::load_mtl_buf(&mut text(&bytes).as_bytes()).map_err(damaged));
        Ok(materials.unwrap_or_else(|why| {
            folder.warnings.push(format!("its materials are left out: {why}"));
            Default::default()
        }))
    };
    let text = text(&bytes);
    check_last_line(&text)?;
    if text.lines().any(|it| it.len() > MAX_GROUP && it.trim_start().starts_with(['g', 'o'])) {
        return Err(format!("a group's name has over {MAX_GROUP} bytes; shorten it").into());
    }
    let (models, materials) =
        tobj::load_obj_buf(&mut text.as_bytes(), &tobj::GPU_LOAD_OPTIONS, read_materials)
            .map_err(damaged)?;
    let materials = materials.unwrap_or_default();
    let surface = |tobj::Model { mesh, .. }| {
        // Some scanners write colours as bytes.
        let full = if mesh.vertex_color.iter().any(|channel| *channel > 1.5) { 255.0 } else { 1.0 };
        let colour = |[r, g, b]: &[f64; 3]| [r, g, b, &full].map(|channel| to_byte(channel / full));
        let material = mesh.material_id.and_then(|index| materials.get(index));
        Surface {
            positions: mesh.positions.as_chunks().0.to_vec(),
            normals: mesh.normals.as_chunks().0.iter().map(|n| n.map(|x| x as f32)).collect(),
            uvs: mesh
                .texcoords
                .as_chunks()
                .0
                .iter()
                .map(|&[u, v]| [u as f32, 1.0 - v as f32])
                .collect(),
            colours: mesh.vertex_color.as_chunks().0.iter().map(colour).collect(),
            targets: Vec::new(),
            triangles: mesh.indices.as_chunks().0.to_vec(),
            material: material.map(|material| convert(material, folder)).unwrap_or_default(),
        }
    };
    Ok(models.into_iter().map(surface).collect())
}

/// The format has no count and no end mark, so only a cut in the middle of a face can be seen.
fn check_last_line(text: &str) -> Result<()> {
    let mut words = text.rsplit('\n').next().unwrap_or_default().split_whitespace();
    if words.next() == Some("f") && words.count() < 3 {
        return Err(damaged("it ends in the middle of a face"));
    }
    Ok(())
}

fn convert(material: &tobj::Material, folder: &mut Folder) -> Material {
    let texture = material.diffuse_texture.as_deref().and_then(|statement| {
        let has_options = statement.starts_with('-');
        folder.texture_file(if has_options { statement.rsplit(' ').next()? } else { statement })
    });
    // Exporters write a black or grey `Kd` beside a texture that is meant to replace it.
    let diffuse = if texture.is_some() { Some([1.0; 3]) } else { material.diffuse };
    let opacity = material.dissolve.filter(|opacity| *opacity > 0.0).unwrap_or(1.0) as f32;
    let colour = diffuse.map(|rgb| rgb.map(|channel| to_linear(channel as f32)));
    Material {
        colour: colour.map(|[r, g, b]| [r, g, b, opacity]).into(),
        texture: texture.into(),
        is_see_through: opacity < 1.0,
        ..Material::default()
    }
}
