//! Reads Wavefront OBJ files and their MTL materials.

use crate::encoding::{decode_text, to_unorm8};
use crate::errors::{catch_parser_panic, damaged};
use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use madake_kit::to_linear;
use madake_module::{Result, abi::RString};
use madake_world::models::Material;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;

/// The longest `g` or `o` line, in bytes. `tobj` copies the group's name at each change of
/// material, so a long name could exhaust memory.
const MAX_GROUP_LINE_BYTES: usize = 4096;

pub(super) fn parse(bytes: Vec<u8>, resources: &mut ModelResources) -> Result<Vec<RawMesh>> {
    let shared = RefCell::new((&mut *resources, HashSet::<RString>::new()));
    let read_materials = |path: &Path| {
        let reference = path.to_string_lossy();
        let mut shared = shared.borrow_mut();
        let (resources, known) = &mut *shared;
        if !known.insert(resources.locate(&reference)) {
            return Ok(Default::default());
        }
        let materials = resources.read_with_extension(&[".mtl"], &reference).and_then(|bytes| {
            let text = decode_text(&bytes);
            // `tobj` panics on a colour with fewer than three numbers.
            catch_parser_panic(|| tobj::load_mtl_buf(&mut text.as_bytes()))?.map_err(damaged)
        });
        Ok(materials.unwrap_or_else(|why| {
            resources.warnings.push(format!("its materials are left out: {why}"));
            Default::default()
        }))
    };
    let text = decode_text(&bytes);
    check_last_line(&text)?;
    if text
        .lines()
        .any(|line| line.len() > MAX_GROUP_LINE_BYTES && line.trim_start().starts_with(['g', 'o']))
    {
        return Err(
            format!("a group's name has over {MAX_GROUP_LINE_BYTES} bytes; shorten it").into()
        );
    }
    let (models, materials) = load_obj(&text, read_materials)?;
    let raw_mesh = |tobj::Model { mesh, .. }| {
        // Some scanners write colours from 0 to 255 instead of from 0 to 1.
        let full_scale =
            if mesh.vertex_color.iter().any(|channel| *channel > 1.5) { 255.0 } else { 1.0 };
        let colour = |[r, g, b]: &[f64; 3]| {
            [r, g, b, &full_scale].map(|channel| to_unorm8(channel / full_scale))
        };
        let material = mesh.material_id.and_then(|index| materials.get(index));
        RawMesh {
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
            material: material
                .map(|material| convert_material(material, resources))
                .unwrap_or_default(),
        }
    };
    Ok(models.into_iter().map(raw_mesh).collect())
}

/// Runs `tobj`, which can panic on a huge index, and reports such a panic as a damaged file.
///
/// `tobj` calls `read_materials` for each `mtllib` line. That callback is our code, so a panic in
/// it is carried past [`catch_parser_panic`] and resumed.
fn load_obj(
    text: &str,
    read_materials: impl Fn(&Path) -> tobj::MTLLoadResult,
) -> Result<(Vec<tobj::Model>, Vec<tobj::Material>)> {
    let callback_panic = Cell::new(None);
    let callback = |path: &Path| {
        catch_unwind(AssertUnwindSafe(|| read_materials(path))).unwrap_or_else(|panic| {
            callback_panic.set(Some(panic));
            Err(tobj::LoadError::GenericFailure)
        })
    };
    let loaded = catch_parser_panic(|| {
        tobj::load_obj_buf(&mut text.as_bytes(), &tobj::GPU_LOAD_OPTIONS, callback)
    });
    if let Some(panic) = callback_panic.take() {
        resume_unwind(panic);
    }
    let (models, materials) = loaded?.map_err(damaged)?;
    Ok((models, materials.unwrap_or_default()))
}

/// Fails if the file ends in the middle of a face. OBJ has no count and no end marker, so other
/// truncations go undetected.
fn check_last_line(text: &str) -> Result<()> {
    let mut words = text.rsplit('\n').next().unwrap_or_default().split_whitespace();
    if words.next() == Some("f") && words.count() < 3 {
        return Err(damaged("it ends in the middle of a face"));
    }
    Ok(())
}

fn convert_material(material: &tobj::Material, resources: &mut ModelResources) -> Material {
    let texture = material.diffuse_texture.as_deref().and_then(|statement| {
        let has_options = statement.starts_with('-');
        resources.texture_file(if has_options { statement.rsplit(' ').next()? } else { statement })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_tobj_is_an_error() {
        let text = "v 0 0 0\nvn 0 0 1\nf 1//1 1//1 1//9223372036854775807\n";
        assert!(load_obj(text, |_| Ok(Default::default())).is_err());
    }

    #[test]
    #[should_panic = "in our callback"]
    fn a_panic_in_the_material_callback_is_not_caught() {
        let _ = load_obj("mtllib a.mtl\n", |_| panic!("in our callback"));
    }
}
