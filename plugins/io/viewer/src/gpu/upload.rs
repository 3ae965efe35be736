//! Uploads the models' buffers and textures to the GPU, and caches them while they are in use.

use super::batches::flags;
use super::descriptors::{self, COLOUR_TEXTURE, RENDER_AND_SAMPLE, SAMPLER, STORAGE, UNIFORM};
use crate::messages::KernelSender;
use crate::render_model::RenderModel;
use bytemuck::{Pod, Zeroable};
use madake_world::models::{Displacement, Mesh, Model, Texture};
use madake_world::viewer::Size;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use wgpu::util::TextureBlitter;
use wgpu::{BindingResource, BufferUsages, TextureFormat, TextureUsages, TextureView};

/// The formats of a material's maps: base colour (sRGB), metallic-roughness and normal (linear).
const MAP_FORMATS: [TextureFormat; 3] =
    [TextureFormat::Rgba8UnormSrgb, TextureFormat::Rgba8Unorm, TextureFormat::Rgba8Unorm];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct GpuVertex {
    position: [f32; 3],
    normal: [f32; 3],
    uv: [f32; 2],
    colour: [u8; 4],
}

impl GpuVertex {
    pub(super) const LAYOUT: wgpu::VertexBufferLayout<'static> = wgpu::VertexBufferLayout {
        array_stride: size_of::<Self>() as u64,
        step_mode: wgpu::VertexStepMode::Vertex,
        attributes: &wgpu::vertex_attr_array![0 => Float32x3, 1 => Float32x3, 2 => Float32x2, 3 => Unorm8x4],
    };
}

/// A material's uniforms. The layout must match `Material` in `mesh.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MaterialUniform {
    colour: [f32; 4],
    roughness: f32,
    metallic: f32,
    flags: u32,
    targets: u32,
}

pub(super) struct GpuMesh {
    vertices: wgpu::Buffer,
    indices: wgpu::Buffer,
    index_count: u32,
    material: wgpu::BindGroup,
    pub(super) is_see_through: bool,
}

impl GpuMesh {
    pub(super) fn draw(
        &self,
        pass: &mut wgpu::RenderPass,
        pipeline: &wgpu::RenderPipeline,
        instances: Range<u32>,
    ) {
        if !instances.is_empty() {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(1, &self.material, &[]);
            pass.set_vertex_buffer(0, self.vertices.slice(..));
            pass.set_index_buffer(self.indices.slice(..), wgpu::IndexFormat::Uint32);
            pass.draw_indexed(0..self.index_count, 0, instances);
        }
    }
}

pub(super) struct GpuMeshCache {
    pub(super) material_layout: wgpu::BindGroupLayout,
    device: wgpu::Device,
    queue: wgpu::Queue,
    to_kernel: KernelSender,
    sampler: wgpu::Sampler,
    /// A 1×1 texture that is bound in place of a map that a material lacks.
    blank: TextureView,
    blitters: HashMap<TextureFormat, TextureBlitter>,
    /// Keyed by the model's address, which cannot be reused while the entry holds the model's
    /// `Arc`.
    uploaded_models: HashMap<*const RenderModel, (Arc<RenderModel>, Vec<GpuMesh>)>,
}

impl GpuMeshCache {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, to_kernel: KernelSender) -> Self {
        Self {
            material_layout: descriptors::layout(
                device,
                &[UNIFORM, STORAGE, SAMPLER, COLOUR_TEXTURE, COLOUR_TEXTURE, COLOUR_TEXTURE],
            ),
            device: device.clone(),
            queue: queue.clone(),
            to_kernel,
            sampler: device.create_sampler(&wgpu::SamplerDescriptor {
                address_mode_u: wgpu::AddressMode::Repeat,
                address_mode_v: wgpu::AddressMode::Repeat,
                mipmap_filter: wgpu::MipmapFilterMode::Linear,
                ..descriptors::linear_sampler()
            }),
            blank: descriptors::render_texture(
                device,
                Size { width: 1, height: 1 },
                MAP_FORMATS[0],
            ),
            blitters: HashMap::from(MAP_FORMATS.map(|format| {
                (
                    format,
                    wgpu::util::TextureBlitterBuilder::new(device, format)
                        .sample_type(wgpu::FilterMode::Linear)
                        .build(),
                )
            })),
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

    pub(super) fn of(&self, render_model: &Arc<RenderModel>) -> impl Iterator<Item = &GpuMesh> {
        self.uploaded_models
            .get(&Arc::as_ptr(render_model))
            .into_iter()
            .flat_map(|(_, meshes)| meshes)
    }

    fn upload_model(&self, model: &Model) -> Vec<GpuMesh> {
        let limits = self.device.limits();
        let mut textures = HashMap::new();
        let fits = |mesh: &&Mesh| {
            let displacements =
                mesh.targets.len() * mesh.vertices.len() * size_of::<Displacement>();
            size_of_val(mesh.vertices.as_slice()).max(size_of_val(mesh.triangles.as_slice())) as u64
                <= limits.max_buffer_size.min(u32::MAX.into())
                && displacements as u64
                    <= limits.max_storage_buffer_binding_size.min(limits.max_buffer_size)
        };
        let (meshes, too_large): (Vec<_>, Vec<_>) =
            model.meshes.iter().filter(|mesh| !mesh.triangles.is_empty()).partition(fits);
        if !too_large.is_empty() {
            let name = model.paths.first().map_or("a mesh", |path| path.as_str());
            self.to_kernel.warn(format!(
                "{name} is too large for this graphics adapter and is not all shown; simplify it"
            ));
        }
        let upload = |mesh: &Mesh| {
            let maps =
                std::array::from_fn(|nth| match (mesh.material.maps()[nth], MAP_FORMATS[nth]) {
                    (Some(map), format) => textures
                        .entry((std::ptr::from_ref(map), format))
                        .or_insert_with(|| self.upload_texture(map, format))
                        .clone(),
                    (None, _) => self.blank.clone(),
                });
            self.upload_mesh(mesh, &maps)
        };
        meshes.into_iter().map(upload).collect()
    }

    fn upload_mesh(
        &self,
        Mesh { vertices, triangles, material, targets }: &Mesh,
        maps: &[TextureView; 3],
    ) -> GpuMesh {
        let [has_base_colour_map, has_metallic_roughness_map, has_normal_map] =
            material.maps().map(|map| map.is_some());
        let uniform = MaterialUniform {
            colour: material.colour.unwrap_or([1.0; 4]),
            roughness: material.roughness,
            metallic: material.metallic,
            flags: flags([
                material.colour.is_some(),
                material.is_see_through,
                has_base_colour_map,
                has_metallic_roughness_map,
                has_normal_map,
            ]),
            targets: targets.len() as u32,
        };
        let of_vertex = |nth| {
            targets
                .iter()
                .map(move |target| &target[nth])
                .map(|delta: &Displacement| [delta.position, delta.normal])
        };
        // A storage buffer cannot be empty, so a mesh with no morph targets gets one dummy entry.
        let displacements = Vec::from_iter(
            (0..vertices.len())
                .flat_map(of_vertex)
                .chain(targets.is_empty().then(Default::default)),
        );
        let buffers = [
            descriptors::buffer(&self.device, BufferUsages::UNIFORM, &[uniform]),
            descriptors::buffer(&self.device, BufferUsages::STORAGE, &displacements),
        ];
        let [uniform, displacements] = buffers.each_ref().map(wgpu::Buffer::as_entire_binding);
        let [base_colour_map, metallic_roughness_map, normal_map] =
            maps.each_ref().map(BindingResource::TextureView);
        let resources = [
            uniform,
            displacements,
            BindingResource::Sampler(&self.sampler),
            base_colour_map,
            metallic_roughness_map,
            normal_map,
        ];
        let vertices = vertices.iter().map(|vertex| GpuVertex {
            position: vertex.position,
            normal: vertex.normal,
            uv: vertex.uv,
            colour: vertex.colour,
        });
        GpuMesh {
            vertices: descriptors::buffer(
                &self.device,
                BufferUsages::VERTEX,
                &Vec::from_iter(vertices),
            ),
            indices: descriptors::buffer(&self.device, BufferUsages::INDEX, triangles),
            index_count: triangles.len() as u32 * 3,
            material: descriptors::bind(&self.device, &self.material_layout, resources),
            is_see_through: material.is_see_through,
        }
    }

    /// Uploads a texture with a full mipmap chain, scaled down if it exceeds the device's size
    /// limit.
    fn upload_texture(&self, texture: &Texture, format: TextureFormat) -> TextureView {
        let whole = image::ImageBuffer::<image::Rgba<u8>, _>::from_raw(
            texture.width,
            texture.height,
            texture.pixels.as_slice(),
        );
        let Some(whole) = whole.filter(|image| image.width().min(image.height()) > 0) else {
            return self.blank.clone();
        };
        let [width, height] = [whole.width(), whole.height()]
            .map(|side| side.min(self.device.limits().max_texture_dimension_2d));
        let shrunk = (whole.dimensions() != (width, height))
            .then(|| image::imageops::thumbnail(&whole, width, height));
        let uploaded = self.device.create_texture(&wgpu::TextureDescriptor {
            mip_level_count: width.max(height).ilog2() + 1,
            ..descriptors::describe_texture(
                Size { width, height },
                format,
                RENDER_AND_SAMPLE | TextureUsages::COPY_DST,
            )
        });
        let layout =
            wgpu::TexelCopyBufferLayout { bytes_per_row: Some(width * 4), ..Default::default() };
        self.queue.write_texture(
            uploaded.as_image_copy(),
            shrunk.as_deref().unwrap_or(&whole),
            layout,
            uploaded.size(),
        );

        let level = |base_mip_level| {
            uploaded.create_view(&wgpu::TextureViewDescriptor {
                base_mip_level,
                mip_level_count: Some(1),
                ..Default::default()
            })
        };
        let mut commands = self.device.create_command_encoder(&Default::default());
        for nth in 1..uploaded.mip_level_count() {
            self.blitters[&format].copy(&self.device, &mut commands, &level(nth - 1), &level(nth));
        }
        self.queue.submit([commands.finish()]);
        uploaded.create_view(&Default::default())
    }
}
