//! Validates the parsers' output, and converts it to meshes that are safe to draw.

use crate::bounds::Bounds;
use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, RawModel, too_many_elements};
use crate::resources::ModelResources;
use crate::{normals, polygon};
use madake_module::{Result, abi::RVec};
use madake_world::models::{Displacement, Elements, Material, Mesh, Model, Vertex};
use nalgebra::Vector3;

/// The normal of a vertex that is not lit.
const NO_NORMAL: [f32; 3] = [0.0, 1.0, 0.0];

/// Returns a model that has only its meshes, its bounds and its centres.
pub(crate) fn assemble(raw_model: RawModel, resources: &mut ModelResources) -> Result<Model> {
    let mut raw_meshes = raw_model.meshes;
    let elements: usize = raw_meshes.iter().map(RawMesh::element_count).sum();
    if elements > MAX_ELEMENTS
        || raw_meshes.iter().any(|raw_mesh| raw_mesh.positions.len() > 3 * MAX_ELEMENTS)
    {
        return Err(too_many_elements());
    }
    madake_kit::check_room_for_elements(elements)?;
    let mut dropped = 0;
    for raw_mesh in &mut raw_meshes {
        raw_mesh.check_indices()?;
        if raw_mesh.has_unclipped_face {
            resources.doubt_shape(polygon::too_many_corners())?;
        }
        dropped += drop_non_finite_elements(raw_mesh);
    }
    if dropped > 0 {
        resources.warn(format!(
            "{dropped} triangles, lines or points are left out: their coordinates are not numbers"
        ));
    }
    let mut surface_bounds = Bounds::EMPTY;
    for raw_mesh in &raw_meshes {
        surface_bounds.include(raw_mesh, raw_mesh.triangles.as_flattened());
    }
    let mut bounds = surface_bounds;
    if surface_bounds.is_empty() || !raw_model.is_bounded_by_surfaces {
        for raw_mesh in &raw_meshes {
            bounds.include(raw_mesh, raw_mesh.lines.as_flattened());
            bounds.include(raw_mesh, &raw_mesh.points);
        }
    }
    let Some(centre) = surface_bounds.centre().or(bounds.centre()) else {
        return Ok(Model::default());
    };
    let default_centre = raw_model.default_centre.unwrap_or(centre);
    let mut meshes = RVec::new();
    for raw_mesh in raw_meshes {
        let is_plain = raw_mesh.material.maps.is_empty() && raw_mesh.targets.is_empty();
        if !raw_mesh.points.is_empty() && !is_plain {
            resources.leave_out("textures and morph targets on points");
        }
        add_meshes(raw_mesh, centre, &mut meshes);
    }
    Ok(Model {
        meshes,
        min: bounds.min,
        max: bounds.max,
        centre,
        default_centre,
        ..Model::default()
    })
}

/// Removes the elements that have a coordinate that is not finite as an `f32`, and counts them.
fn drop_non_finite_elements(raw_mesh: &mut RawMesh) -> usize {
    if raw_mesh.positions.as_flattened().iter().all(|x| (*x as f32).is_finite()) {
        return 0;
    }
    let before = raw_mesh.element_count();
    let RawMesh { positions, triangles, lines, points, .. } = raw_mesh;
    let is_finite =
        |index: &u32| positions[*index as usize].iter().all(|x| (*x as f32).is_finite());
    triangles.retain(|triangle| triangle.iter().all(is_finite));
    lines.retain(|line| line.iter().all(is_finite));
    points.retain(is_finite);
    before - raw_mesh.element_count()
}

fn finite(number: f32) -> f32 {
    if number.is_finite() { number } else { 0.0 }
}

/// Whether the file gives a usable normal for each of these vertices.
fn has_normals(raw_mesh: &RawMesh, indices: &[u32]) -> bool {
    let is_usable = |normal: &[f32; 3]| normal.iter().all(|x| x.is_finite()) && *normal != [0.0; 3];
    indices.iter().all(|index| raw_mesh.normals.get(*index as usize).is_some_and(is_usable))
}

/// Normalises in double precision, because a normal's squared length may overflow an `f32`.
fn unit_normal(normal: [f32; 3]) -> [f32; 3] {
    Vector3::from(normal).cast::<f64>().normalize().cast::<f32>().into()
}

/// Adds a mesh for each kind of element that `raw_mesh` has.
fn add_meshes(mut raw_mesh: RawMesh, centre: [f64; 3], meshes: &mut RVec<Mesh>) {
    drop_incomplete_attributes(&mut raw_mesh);
    sanitise_material(&mut raw_mesh);
    let mut triangles = std::mem::take(&mut raw_mesh.triangles);
    let mut lines = std::mem::take(&mut raw_mesh.lines);
    let source = VertexSource { raw_mesh: &raw_mesh, centre };
    let given_normal = |index: u32| unit_normal(raw_mesh.normals[index as usize]);

    if !triangles.is_empty() {
        let (originals, normals) = if has_normals(&raw_mesh, triangles.as_flattened()) {
            let originals = compact(triangles.as_flattened_mut(), raw_mesh.positions.len());
            let normals = originals.iter().map(|index| given_normal(*index)).collect();
            (originals, normals)
        } else {
            normals::generate(&raw_mesh, &mut triangles)
        };
        meshes.push(source.mesh(
            &originals,
            |nth| normals[nth],
            Elements::Triangles(triangles.into()),
        ));
    }
    if !lines.is_empty() {
        let originals = compact(lines.as_flattened_mut(), raw_mesh.positions.len());
        let mut mesh = source.mesh(&originals, |_| NO_NORMAL, Elements::Lines(lines.into()));
        mesh.material.is_unlit = true;
        meshes.push(mesh);
    }
    if !raw_mesh.points.is_empty() {
        let points = &raw_mesh.points;
        // A scan's colours include the lighting in which it was made.
        let is_lit = raw_mesh.colours.is_empty() && has_normals(&raw_mesh, points);
        let normal = |nth: usize| if is_lit { given_normal(points[nth]) } else { NO_NORMAL };
        let mut mesh = source.mesh(points, normal, Elements::Points);
        mesh.material.is_unlit |= !is_lit;
        mesh.material.maps.clear();
        mesh.targets.clear();
        meshes.push(mesh);
    }
}

fn drop_incomplete_attributes(raw_mesh: &mut RawMesh) {
    fn keep_if_complete<T>(values: &mut Vec<T>, count: usize) {
        if values.len() != count {
            values.clear();
        }
    }
    let count = raw_mesh.positions.len();
    keep_if_complete(&mut raw_mesh.normals, count);
    keep_if_complete(&mut raw_mesh.uvs, count);
    keep_if_complete(&mut raw_mesh.second_uvs, count);
    keep_if_complete(&mut raw_mesh.colours, count);
}

fn sanitise_material(RawMesh { material, colours, .. }: &mut RawMesh) {
    let Material { colour, emission, roughness, metallic, transmission, maps, .. } = material;
    if !colours.is_empty() || !maps.is_empty() {
        colour.get_or_insert([1.0; 4]);
    }
    let fraction = |number: f32| finite(number).clamp(0.0, 1.0);
    *colour = colour.map(|colour| colour.map(fraction));
    *emission = emission.map(|channel| finite(channel).clamp(0.0, 1e3));
    for share in [roughness, metallic, transmission] {
        *share = fraction(*share);
    }
    for map in maps {
        map.strength = finite(map.strength);
        map.transform = map.transform.map(|row| row.map(finite));
    }
}

/// Renumbers `indices`, which are below `count`, to skip the vertices that they do not use. Returns
/// the old index for each new one.
fn compact(indices: &mut [u32], count: usize) -> Vec<u32> {
    let mut originals = Vec::new();
    let mut renumbered = vec![None; count];
    for index in indices {
        *index = *renumbered[*index as usize].get_or_insert_with(|| {
            originals.push(*index);
            originals.len() as u32 - 1
        });
    }
    originals
}

struct VertexSource<'a> {
    raw_mesh: &'a RawMesh,
    centre: [f64; 3],
}

impl VertexSource<'_> {
    /// Builds a mesh whose vertex `n` is the raw mesh's vertex `originals[n]`, with `normal(n)`.
    fn mesh(
        &self,
        originals: &[u32],
        normal: impl Fn(usize) -> [f32; 3],
        elements: Elements,
    ) -> Mesh {
        let RawMesh { positions, uvs, second_uvs, colours, material, targets, .. } = self.raw_mesh;
        let indices = originals.iter().map(|index| *index as usize);
        let vertex = |(nth, index): (usize, usize)| Vertex {
            position: std::array::from_fn(|axis| {
                finite((positions[index][axis] - self.centre[axis]) as f32)
            }),
            normal: normal(nth),
            uv: uvs.get(index).map_or([0.0; 2], |uv| uv.map(finite)),
            colour: colours.get(index).copied().unwrap_or([255; 4]),
        };
        let displacement = |Displacement { position, normal }| Displacement {
            position: position.map(finite),
            normal: normal.map(finite),
        };
        let target = |target: &Vec<Displacement>| {
            indices.clone().map(|index| displacement(target[index])).collect()
        };
        Mesh {
            vertices: Vec::from_iter(indices.clone().enumerate().map(vertex)).into(),
            second_uvs: indices
                .clone()
                .map_while(|index| Some(second_uvs.get(index)?.map(finite)))
                .collect(),
            elements,
            material: material.clone(),
            targets: targets.iter().map(target).collect(),
        }
    }
}
