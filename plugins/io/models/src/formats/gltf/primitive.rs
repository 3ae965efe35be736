//! Reads a glTF primitive's geometry, from accessors or from Draco data.

use super::accessors::{AccessorData, ElementSelection};
use super::buffers::Buffers;
use super::document::{Draco, Primitive, get};
use super::limits;
use super::materials::read_material;
use super::skins::Influences;
use crate::colour::{to_srgb, to_unorm8};
use crate::errors::{catch_decoder_panic, damaged, no_such_vertex};
use crate::polygon;
use crate::raw_mesh::RawMesh;
use crate::resources::ModelResources;
use crate::scalar::to_index;
use draco_core::{DataType, DecodeLimits, DecoderBuffer, MeshDecoder};
use madake_module::Result;
use madake_world::MAX_WEIGHTS;
use madake_world::models::Displacement;
use std::collections::HashMap;

const POINTS: u32 = 0;
const LINES: u32 = 1;
const LINE_LOOP: u32 = 2;
const LINE_STRIP: u32 = 3;
const TRIANGLES: u32 = 4;
const TRIANGLE_STRIP: u32 = 5;
const TRIANGLE_FAN: u32 = 6;

pub(super) struct PrimitiveReader<'a> {
    buffers: &'a Buffers<'a>,
    primitive: &'a Primitive,
    draco: Option<(&'a Draco, draco_core::Mesh)>,
    /// The elements of the attributes' accessors that become vertices.
    vertices: ElementSelection,
    /// The indices into `vertices`, if the primitive has an accessor of them and no Draco data.
    indices: Vec<u32>,
}

/// Selects the vertices that `indices` use, of `count`, and renumbers `indices` to match. The time
/// does not depend on `count`, since thousands of primitives may share one long accessor.
fn select_vertices(indices: &mut [u32], count: usize) -> Result<ElementSelection> {
    if indices.iter().any(|index| *index as usize >= count) {
        return Err(no_such_vertex());
    } else if count <= indices.len() {
        return Ok(ElementSelection::First(count));
    }
    let mut used = Vec::new();
    let mut renumbered = HashMap::new();
    for index in indices {
        *index = *renumbered.entry(*index).or_insert_with(|| {
            used.push(*index);
            used.len() as u32 - 1
        });
    }
    Ok(ElementSelection::Listed(used))
}

impl<'a> PrimitiveReader<'a> {
    pub(super) fn new(
        buffers: &'a Buffers,
        primitive: &'a Primitive,
        resources: &mut ModelResources,
    ) -> Result<Self> {
        let positions = primitive.attributes.get("POSITION");
        let count = positions.map_or(Ok(0), |index| buffers.count(*index))?;
        let mut reader = Self {
            buffers,
            primitive,
            draco: None,
            vertices: ElementSelection::First(count),
            indices: Vec::new(),
        };
        if let Some(draco) = &primitive.extensions.draco {
            // Compression can split vertices, so the accessors' counts need not be exact.
            let most = 2 * limits::corner_count(buffers.document, primitive) + 1024;
            let limits = DecodeLimits::default().with_max_points(most).with_max_faces(most);
            let mut source =
                DecoderBuffer::new(buffers.view(draco.buffer_view, resources)?).with_limits(limits);
            let mut mesh = draco_core::Mesh::new();
            catch_decoder_panic(|| MeshDecoder::new().decode(&mut source, &mut mesh))?
                .map_err(damaged)?;
            reader.vertices = ElementSelection::First(mesh.num_points());
            reader.draco = Some((draco, mesh));
        } else if let Some(index) = primitive.indices.filter(|_| positions.is_some()) {
            let values = buffers.accessor(
                index,
                &ElementSelection::First(buffers.count(index)?),
                resources,
            )?;
            reader.indices = values.elements().map(|[index]| to_index(index)).collect();
            reader.vertices = select_vertices(&mut reader.indices, count)?;
        }
        Ok(reader)
    }

    /// Reads the positions, the morph targets and the elements, whose indices are in range.
    pub(super) fn shape(&self, resources: &mut ModelResources) -> Result<RawMesh> {
        let Some(positions) = self.attribute("POSITION", resources)? else {
            resources.leave_out("primitives that have no positions");
            return Ok(RawMesh::default());
        };
        let mut raw_mesh =
            RawMesh { positions: positions.elements().collect(), ..RawMesh::default() };
        raw_mesh.targets = self.morph_targets(raw_mesh.positions.len(), resources)?;
        self.add_elements(&mut raw_mesh)?;
        raw_mesh.check_indices()?;
        Ok(raw_mesh)
    }

    /// Reads the shape, the other attributes and the material.
    pub(super) fn read(&self, resources: &mut ModelResources) -> Result<RawMesh> {
        let shape = self.shape(resources)?;
        if shape.positions.is_empty() {
            return Ok(shape);
        }
        let (material, uv_sets) = read_material(self.buffers, self.primitive, resources)?;
        let mut raw_mesh = RawMesh { material, ..shape };
        if let Some(normals) = self.attribute("NORMAL", resources)? {
            raw_mesh.normals = normals.to_f32();
        }
        for (set, uvs) in uv_sets.iter().zip([&mut raw_mesh.uvs, &mut raw_mesh.second_uvs]) {
            if let Some(values) = self.attribute(&format!("TEXCOORD_{set}"), resources)? {
                *uvs = values.to_f32();
            }
        }
        if let Some(colours) = self.attribute("COLOR_0", resources)? {
            let encode =
                |[r, g, b, a]: [f64; 4]| [to_srgb(r), to_srgb(g), to_srgb(b), a].map(to_unorm8);
            raw_mesh.colours = colours.elements().map(encode).collect();
        }
        Ok(raw_mesh)
    }

    pub(super) fn influences(&self, resources: &mut ModelResources) -> Result<Influences> {
        let mut sets = Vec::new();
        while let Some(joints) = self.attribute(&format!("JOINTS_{}", sets.len()), resources)?
            && let Some(weights) = self.attribute(&format!("WEIGHTS_{}", sets.len()), resources)?
            && sets.len() < Influences::MAX_SETS
        {
            sets.push([joints.to_f32(), weights.to_f32()]);
        }
        Ok(Influences { sets })
    }

    fn attribute(
        &self,
        name: &str,
        resources: &mut ModelResources,
    ) -> Result<Option<AccessorData>> {
        let Some(index) = self.primitive.attributes.get(name) else { return Ok(None) };
        let accessor = get(&self.buffers.document.accessors, *index, "accessor")?;
        let compressed =
            self.draco.as_ref().and_then(|(draco, mesh)| Some((draco.attributes.get(name)?, mesh)));
        let (mut values, is_raw_integers) = match compressed {
            None if !self.vertices.is_within(accessor.count) => {
                resources.leave_out(&format!("{name}, which has too few values"));
                return Ok(None);
            }
            None => {
                (self.buffers.accessor(*index, &self.vertices, resources)?, !accessor.normalized)
            }
            Some((id, mesh)) => {
                let attribute = mesh.attribute_by_unique_id(*id as u32);
                let attribute =
                    attribute.ok_or_else(|| damaged(format!("its Draco data lacks {name}")))?;
                let components = accessor.components()?;
                let numbers =
                    catch_decoder_panic(|| attribute.read_f32s(mesh.num_points(), components))?;
                let numbers = numbers.into_iter().map(f64::from).collect();
                (AccessorData { numbers, components }, attribute.data_type() != DataType::Float32)
            }
        };
        // Colours are always normalised, but some exporters do not say so.
        if is_raw_integers && (accessor.normalized || name == "COLOR_0") {
            values.normalise(accessor.scalar()?);
        }
        Ok(Some(values))
    }

    fn morph_targets(
        &self,
        count: usize,
        resources: &mut ModelResources,
    ) -> Result<Vec<Vec<Displacement>>> {
        if self.primitive.targets.len() > MAX_WEIGHTS {
            resources.leave_out(&format!("morph targets after the first {MAX_WEIGHTS}"));
        }
        let mut targets = Vec::new();
        for attributes in self.primitive.targets.iter().take(MAX_WEIGHTS) {
            let mut deltas = |name: &str| {
                let given = match attributes.get(name) {
                    None => Vec::new(),
                    Some(index) if self.vertices.is_within(self.buffers.count(*index)?) => {
                        self.buffers.accessor(*index, &self.vertices, resources)?.to_f32()
                    }
                    Some(_) => {
                        resources.leave_out("morph targets that have too few values");
                        Vec::new()
                    }
                };
                Result::<_>::Ok(given.into_iter().chain(std::iter::repeat([0.0; 3])))
            };
            let target = deltas("POSITION")?.zip(deltas("NORMAL")?).take(count);
            targets
                .push(target.map(|(position, normal)| Displacement { position, normal }).collect());
        }
        Ok(targets)
    }

    fn add_elements(&self, raw_mesh: &mut RawMesh) -> Result<()> {
        if let Some((_, mesh)) = &self.draco {
            raw_mesh.triangles =
                mesh.faces().iter().map(|face| face.map(|point| point.0)).collect();
            if raw_mesh.triangles.is_empty() {
                raw_mesh.make_point_cloud();
            }
            return Ok(());
        }
        let mut indices: Vec<u32> = match self.primitive.indices {
            Some(_) => self.indices.clone(),
            None => (0..raw_mesh.positions.len() as u32).collect(),
        };
        match self.primitive.mode.unwrap_or(TRIANGLES) {
            POINTS => raw_mesh.points = indices,
            LINES => raw_mesh.lines = indices.as_chunks().0.to_vec(),
            mode @ (LINE_LOOP | LINE_STRIP) => {
                indices.extend(indices.first().copied().filter(|_| mode == LINE_LOOP));
                raw_mesh.lines = polygon::polyline(&indices).collect();
            }
            TRIANGLES => raw_mesh.triangles = indices.as_chunks().0.to_vec(),
            TRIANGLE_STRIP => raw_mesh.triangles = polygon::strip(&indices).collect(),
            TRIANGLE_FAN => {
                let edges = polygon::polyline(&indices).skip(1);
                raw_mesh.triangles = edges.map(|[b, c]| [indices[0], b, c]).collect();
            }
            mode => return Err(damaged(format!("a primitive has the mode {mode}"))),
        }
        Ok(())
    }
}
