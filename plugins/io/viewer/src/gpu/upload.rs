//! Uploads the models' meshes to the GPU, and caches them while they are in use.

use super::descriptors;
use super::materials::{MaterialUploader, UploadedTextures};
use crate::geometry::Sphere;
use crate::messages::KernelSender;
use crate::render_model::RenderModel;
use bytemuck::{Pod, Zeroable};
use madake_world::models::{AlphaMode, Elements, Mesh, Model, Vertex};
use madake_world::viewer::Size;
use nalgebra::Point3;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use wgpu::util::{DeviceExt, TextureDataOrder};
use wgpu::{BufferUsages, Face, TextureFormat, TextureUsages, TextureView};

/// The most points in one draw call. Their data fits in the smallest texture that WebGL2 must allow.
const POINTS_PER_DRAW: usize = 1 << 21;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct GpuVertex {
    position: [f32; 3],
    normal: [f32; 3],
    uv: [f32; 2],
    second_uv: [f32; 2],
    colour: [u8; 4],
}

impl GpuVertex {
    pub(super) const LAYOUT: wgpu::VertexBufferLayout<'static> = wgpu::VertexBufferLayout {
        array_stride: size_of::<Self>() as u64,
        step_mode: wgpu::VertexStepMode::Vertex,
        attributes: &wgpu::vertex_attr_array![
            0 => Float32x3, 1 => Float32x3, 2 => Float32x2, 3 => Float32x2, 4 => Unorm8x4,
        ],
    };
}

/// Two texels of `vertex_data` in `mesh.wgsl`. WebGL2 has no storage buffers.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct TexelPair {
    position: [f32; 3],
    colour: [u8; 4],
    normal: [f32; 3],
    padding: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topology {
    Triangles,
    Lines,
    Points,
}

pub(super) struct GpuMesh {
    /// The vertex buffer and the index buffer. Points have neither.
    buffers: Option<[wgpu::Buffer; 2]>,
    /// How many vertices the vertex shader runs for.
    count: u32,
    material: wgpu::BindGroup,
    is_single_sided: bool,
    pub(super) topology: Topology,
    pub(super) bounds: Sphere,
    pub(super) has_maps: bool,
    pub(super) is_see_through: bool,
    /// Whether some of the mesh's fragments may be left out of the opaque pass.
    pub(super) has_gaps: bool,
}

impl GpuMesh {
    pub(super) fn has_faces(&self) -> bool {
        self.topology == Topology::Triangles
    }

    /// The faces that are not drawn. A cut needs the back faces, to show the inside.
    pub(super) fn cull(&self, is_cut: bool) -> Option<Face> {
        (self.is_single_sided && self.has_faces() && !is_cut).then_some(Face::Back)
    }

    pub(super) fn draw(&self, pass: &mut wgpu::RenderPass, instances: Range<u32>) {
        pass.set_bind_group(1, &self.material, &[]);
        match &self.buffers {
            Some([vertices, indices]) => {
                pass.set_vertex_buffer(0, vertices.slice(..));
                pass.set_index_buffer(indices.slice(..), wgpu::IndexFormat::Uint32);
                pass.draw_indexed(0..self.count, 0, instances);
            }
            None => pass.draw(0..self.count, instances),
        }
    }
}

pub(super) struct GpuMeshCache {
    device: wgpu::Device,
    queue: wgpu::Queue,
    to_kernel: KernelSender,
    materials: MaterialUploader,
    /// The `vertex_data` of a mesh that has no morph targets.
    no_vertex_data: TextureView,
    /// Keyed by the model's address, which cannot be reused while the entry holds the model's
    /// `Arc`.
    uploaded_models: HashMap<*const RenderModel, (Arc<RenderModel>, Vec<GpuMesh>)>,
}

impl GpuMeshCache {
    pub(super) fn new(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        material_layout: &wgpu::BindGroupLayout,
        to_kernel: KernelSender,
    ) -> Self {
        Self {
            device: device.clone(),
            queue: queue.clone(),
            to_kernel,
            materials: MaterialUploader::new(device, queue, material_layout),
            no_vertex_data: upload_vertex_data(device, queue, vec![TexelPair::default()]),
            uploaded_models: HashMap::new(),
        }
    }

    /// Uploads those of `render_models` that are not cached, and evicts every model not among them.
    pub(super) fn sync<'a>(&mut self, render_models: impl Iterator<Item = &'a Arc<RenderModel>>) {
        let mut before = std::mem::take(&mut self.uploaded_models);
        let mut last = std::ptr::null();
        for render_model in render_models {
            let address = Arc::as_ptr(render_model);
            if std::mem::replace(&mut last, address) != address
                && !self.uploaded_models.contains_key(&address)
            {
                let entry = before.remove(&address).unwrap_or_else(|| {
                    (render_model.clone(), self.upload_model(&render_model.model))
                });
                self.uploaded_models.insert(address, entry);
            }
        }
    }

    pub(super) fn of(
        &self,
        render_model: &Arc<RenderModel>,
    ) -> impl Iterator<Item = &GpuMesh> + use<'_> {
        self.uploaded_models
            .get(&Arc::as_ptr(render_model))
            .into_iter()
            .flat_map(|(_, meshes)| meshes)
    }

    fn upload_model(&mut self, model: &Model) -> Vec<GpuMesh> {
        let mut textures = UploadedTextures::new();
        let mut uploaded = Vec::new();
        let mut is_too_large = false;
        for mesh in &model.meshes {
            let (topology, indices) = match &mesh.elements {
                Elements::Triangles(triangles) => (Topology::Triangles, triangles.as_flattened()),
                Elements::Lines(lines) => (Topology::Lines, lines.as_flattened()),
                Elements::Points => {
                    uploaded.extend(self.upload_points(mesh, &mut textures));
                    continue;
                }
            };
            if !self.fits(mesh, indices) {
                is_too_large = true;
            } else if !indices.is_empty() {
                uploaded.push(self.upload_indexed(mesh, topology, indices, &mut textures));
            }
        }
        if is_too_large {
            let name = model.paths.first().map_or("a mesh", |path| path.as_str());
            self.to_kernel.warn(format!(
                "{name} is too large for this graphics adapter and is not all shown; simplify it"
            ));
        }
        uploaded
    }

    fn fits(&self, mesh: &Mesh, indices: &[u32]) -> bool {
        let limits = self.device.limits();
        let texel_pairs = mesh.targets.len() * mesh.vertices.len();
        let sizes = [
            mesh.vertices.len() * size_of::<GpuVertex>(),
            size_of_val(indices),
            texel_pairs * size_of::<TexelPair>(),
        ];
        sizes.into_iter().all(|size| size as u64 <= limits.max_buffer_size.min(u32::MAX.into()))
            && 2 * texel_pairs as u64 <= u64::from(limits.max_texture_dimension_2d).pow(2)
    }

    fn upload_indexed(
        &mut self,
        mesh: &Mesh,
        topology: Topology,
        indices: &[u32],
        textures: &mut UploadedTextures,
    ) -> GpuMesh {
        let vertex = |(nth, vertex): (usize, &Vertex)| GpuVertex {
            position: vertex.position,
            normal: vertex.normal,
            uv: vertex.uv,
            second_uv: mesh.second_uvs.get(nth).copied().unwrap_or_default(),
            colour: vertex.colour,
        };
        let vertices = Vec::from_iter(mesh.vertices.iter().enumerate().map(vertex));
        let buffers = [
            descriptors::buffer(&self.device, BufferUsages::VERTEX, &vertices),
            descriptors::buffer(&self.device, BufferUsages::INDEX, indices),
        ];
        let deltas =
            (0..vertices.len()).flat_map(|nth| mesh.targets.iter().map(move |target| target[nth]));
        let deltas = deltas.map(|delta| TexelPair {
            position: delta.position,
            normal: delta.normal,
            ..Default::default()
        });
        let vertex_data = if mesh.targets.is_empty() {
            self.no_vertex_data.clone()
        } else {
            upload_vertex_data(&self.device, &self.queue, deltas.collect())
        };
        let material = &mesh.material;
        GpuMesh {
            buffers: Some(buffers),
            count: indices.len() as u32,
            material: self.materials.bind(mesh, 0.0, &vertex_data, textures),
            is_single_sided: material.is_single_sided,
            topology,
            bounds: bounds(mesh),
            has_maps: !material.maps.is_empty(),
            is_see_through: material.is_see_through(),
            has_gaps: material.is_see_through() || material.alpha_mode != AlphaMode::Opaque,
        }
    }

    fn upload_points(&mut self, mesh: &Mesh, textures: &mut UploadedTextures) -> Vec<GpuMesh> {
        let bounds = bounds(mesh);
        // The points are taken to cover a surface about as large as their bounding sphere's.
        let spacing = match mesh.vertices.len() {
            1 => f32::MAX.sqrt(),
            count => (4.0 * bounds.radius / (count as f64).sqrt()) as f32,
        };
        let upload = |points: &[Vertex]| {
            let pair = |&Vertex { position, normal, colour, .. }: &Vertex| TexelPair {
                position,
                colour,
                normal,
                padding: 0,
            };
            let vertex_data =
                upload_vertex_data(&self.device, &self.queue, points.iter().map(pair).collect());
            GpuMesh {
                buffers: None,
                count: 3 * points.len() as u32,
                material: self.materials.bind(mesh, spacing, &vertex_data, textures),
                is_single_sided: false,
                topology: Topology::Points,
                bounds,
                has_maps: false,
                is_see_through: mesh.material.is_see_through(),
                has_gaps: true,
            }
        };
        mesh.vertices.chunks(POINTS_PER_DRAW).map(upload).collect()
    }
}

fn bounds(mesh: &Mesh) -> Sphere {
    Sphere::around(mesh.vertices.iter().map(|vertex| Point3::from(vertex.position).cast()))
}

fn upload_vertex_data(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    mut pairs: Vec<TexelPair>,
) -> TextureView {
    let pairs_per_row = pairs.len().min(device.limits().max_texture_dimension_2d as usize / 2);
    pairs.resize(pairs.len().next_multiple_of(pairs_per_row), TexelPair::default());
    let size =
        Size { width: 2 * pairs_per_row as u32, height: (pairs.len() / pairs_per_row) as u32 };
    let descriptor = descriptors::describe_texture(
        size,
        TextureFormat::Rgba32Uint,
        TextureUsages::TEXTURE_BINDING,
    );
    let texture = device.create_texture_with_data(
        queue,
        &descriptor,
        TextureDataOrder::default(),
        bytemuck::cast_slice(&pairs),
    );
    texture.create_view(&Default::default())
}
