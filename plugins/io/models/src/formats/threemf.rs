//! Reads the build of a 3MF file, with its unit, colours and textures.

mod package;
mod part;

use crate::errors::{damaged, no_such_vertex};
use crate::raw_mesh::{MAX_ELEMENTS, RawMesh, RawModel, too_many_elements};
use crate::resources::ModelResources;
use madake_files::decode_text;
use madake_module::Result;
use madake_world::Axes;
use madake_world::models::{AlphaMode, MapRole, TextureMap};
use nalgebra::Matrix4;
use package::{Package, part_name};
use part::{ModelPart, Object, Properties, PropertyGroup, Reference};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

/// The deepest nesting of components.
const MAX_DEPTH: usize = 200;
/// The most uses of objects. A few components can expand to any number.
const MAX_USES: usize = 1_000_000;

pub(super) fn parse(bytes: &[u8], resources: &mut ModelResources) -> Result<RawModel> {
    let mut package = Package::open(bytes)?;
    let path = part_name(&package.root_part(&mut resources.decompression)?);
    let mut reader = BuildReader {
        package,
        resources,
        parts: HashMap::new(),
        copies: BTreeMap::new(),
        uses: 0,
        triangles: 0,
    };
    let root = reader.part(&path)?;
    for item in &root.build {
        reader.visit(item, &path, &Matrix4::identity(), 0)?;
    }
    madake_kit::check_room_for_elements(reader.triangles)?;
    let mut meshes = Vec::new();
    for ((path, id), transforms) in std::mem::take(&mut reader.copies) {
        let part = reader.part(&path)?;
        for original in reader.meshes_of(&part, &part.objects[&id])? {
            let mut all = RawMesh { material: original.material.clone(), ..RawMesh::default() };
            for transform in &transforms {
                let mut copy = original.clone();
                copy.apply_transform(transform);
                all.append(copy);
            }
            meshes.push(all);
        }
    }
    Ok(RawModel { meshes, unit: Some(root.unit), axes: Some(Axes::ZUp), ..RawModel::default() })
}

struct BuildReader<'a, 'f> {
    package: Package<'a>,
    resources: &'a mut ModelResources<'f>,
    /// The model parts that have been parsed, by their part names.
    parts: HashMap<String, Rc<ModelPart>>,
    /// The transforms with which each object is built, by the object's part name and id.
    copies: BTreeMap<(String, u32), Vec<Matrix4<f64>>>,
    uses: usize,
    triangles: usize,
}

impl BuildReader<'_, '_> {
    fn part(&mut self, path: &str) -> Result<Rc<ModelPart>> {
        if let Some(known) = self.parts.get(&part_name(path)) {
            return Ok(known.clone());
        }
        let bytes = self.package.read(path, &mut self.resources.decompression)?;
        let part = Rc::new(ModelPart::parse(&decode_text(&bytes), self.resources)?);
        self.parts.insert(part_name(path), part.clone());
        Ok(part)
    }

    /// Records a use of an object and of its components. `path` is the part that has `reference`.
    fn visit(
        &mut self,
        reference: &Reference,
        path: &str,
        parent: &Matrix4<f64>,
        depth: usize,
    ) -> Result<()> {
        let path = reference.part.as_deref().unwrap_or(path);
        let part = self.part(path)?;
        let id = reference.object;
        let object =
            part.objects.get(&id).ok_or_else(|| damaged(format!("it lacks the object {id}")))?;
        self.uses += 1;
        self.triangles += object.triangles.len().max(object.positions.len() / 3);
        if depth > MAX_DEPTH {
            return Err(format!(
                "its components are nested more than {MAX_DEPTH} deep; simplify it"
            )
            .into());
        } else if self.uses > MAX_USES {
            return Err(format!("it has more than {MAX_USES} components; simplify it").into());
        } else if self.triangles > MAX_ELEMENTS {
            return Err(too_many_elements());
        }
        let transform = parent * reference.transform;
        self.copies.entry((part_name(path), id)).or_default().push(transform);
        for component in &object.components {
            self.visit(component, path, &transform, depth + 1)?;
        }
        Ok(())
    }

    /// An object's triangles, in a mesh for each property group that they use.
    fn meshes_of(&mut self, part: &ModelPart, object: &Object) -> Result<Vec<RawMesh>> {
        let mut plain = RawMesh { positions: object.positions.clone(), ..RawMesh::default() };
        let mut by_group = BTreeMap::<u32, RawMesh>::new();
        for (corners, properties) in &object.triangles {
            let Some((id, group, indices)) = properties.and_then(|given| resolve(part, given))
            else {
                plain.triangles.push(*corners);
                continue;
            };
            let raw_mesh = by_group.entry(id).or_default();
            let first = raw_mesh.positions.len() as u32;
            for (corner, index) in corners.iter().zip(indices) {
                raw_mesh
                    .positions
                    .push(*object.positions.get(*corner as usize).ok_or_else(no_such_vertex)?);
                raw_mesh.colours.extend(group.colours.get(index as usize));
                raw_mesh.uvs.extend(group.uvs.get(index as usize));
            }
            raw_mesh.triangles.push([first, first + 1, first + 2]);
        }
        plain.check_indices()?;
        for (id, raw_mesh) in &mut by_group {
            if raw_mesh.colours.iter().any(|[.., alpha]| *alpha < 255) {
                raw_mesh.material.alpha_mode = AlphaMode::Blend;
            }
            raw_mesh.material.maps.extend(self.texture_map(part, &part.groups[id]));
        }
        Ok(by_group.into_values().chain((!plain.triangles.is_empty()).then_some(plain)).collect())
    }

    fn texture_map(&mut self, part: &ModelPart, group: &PropertyGroup) -> Option<TextureMap> {
        let resource = part.textures.get(&group.texture?)?;
        let texture = self.resources.texture(&part_name(&resource.path), |resources| {
            self.package.read(&resource.path, &mut resources.decompression).map(Into::into)
        })?;
        let map = TextureMap::new(MapRole::BaseColour, texture);
        Some(TextureMap { wrap: resource.wrap, is_pixelated: resource.is_pixelated, ..map })
    }
}

/// Finds a triangle's property group, or the group of its lowest layer, with the id and the indices.
fn resolve(part: &ModelPart, (id, indices): Properties) -> Option<(u32, &PropertyGroup, [u32; 3])> {
    let group = part.groups.get(&id)?;
    let Some((base, base_indices)) = &group.base_layer else { return Some((id, group, indices)) };
    let indices = indices.map(|index| base_indices.get(index as usize).copied().unwrap_or(0));
    Some((*base, part.groups.get(base)?, indices))
}
