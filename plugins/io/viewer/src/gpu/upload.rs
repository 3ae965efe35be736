//! The figures' buffers and textures on the adapter.

use super::batches::flags;
use super::plumbing::{self, PASSED_ON, PICTURE, SAMPLER, STORAGE, UNIFORM};
use crate::bridge::Requests;
use crate::figure::Figure;
use bytemuck::{Pod, Zeroable};
use madake_world::models::{Displacement, Mesh, Model, Texture};
use madake_world::viewer::Size;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use wgpu::util::TextureBlitter;
use wgpu::{BindingResource, BufferUsages, TextureFormat, TextureUsages, TextureView};

/// Of a material's maps: colours, and then numbers.
const MAP_FORMATS: [TextureFormat; 3] =
    [TextureFormat::Rgba8UnormSrgb, TextureFormat::Rgba8Unorm, TextureFormat::Rgba8Unorm];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Vertex {
    position: [f32; 3],
    normal: [f32; 3],
    uv: [f32; 2],
    colour: [u8; 4],
}

impl Vertex {
    pub(super) const LAYOUT: wgpu::VertexBufferLayout<'static> = wgpu::VertexBufferLayout {
        array_stride: size_of::<Self>() as u64,
        step_mode: wgpu::VertexStepMode::Vertex,
        attributes: &wgpu::vertex_attr_array![0 => Float32x3, 1 => Float32x3, 2 => Float32x2, 3 => Unorm8x4],
    };
}

/// As in `figure.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Material {
    colour: [f32; 4],
    roughness: f32,
    metallic: f32,
    flags: u32,
    targets: u32,
}

pub(super) struct UploadedMesh {
    vertices: wgpu::Buffer,
    indices: wgpu::Buffer,
    index_count: u32,
    material: wgpu::BindGroup,
    pub(super) is_see_through: bool,
}

impl UploadedMesh {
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

pub(super) struct Uploads {
    pub(super) material_layout: wgpu::BindGroupLayout,
    device: wgpu::Device,
    queue: wgpu::Queue,
    requests: Requests,
    sampler: wgpu::Sampler,
    /// Bound in place of a map that a material lacks.
    blank: TextureView,
    blitters: HashMap<TextureFormat, TextureBlitter>,
    /// By address, which stays unique while the figure is held here.
    held: HashMap<*const Figure, (Arc<Figure>, Vec<UploadedMesh>)>,
}

impl Uploads {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, requests: Requests) -> Self {
        Self {
            material_layout: plumbing::layout(
                device,
                &[UNIFORM, STORAGE, SAMPLER, PICTURE, PICTURE, PICTURE],
            ),
            device: device.clone(),
            queue: queue.clone(),
            requests,
            sampler: device.create_sampler(&wgpu::SamplerDescriptor {
                address_mode_u: wgpu::AddressMode::Repeat,
                address_mode_v: wgpu::AddressMode::Repeat,
                mipmap_filter: wgpu::MipmapFilterMode::Linear,
                ..plumbing::smooth_sampler()
            }),
            blank: plumbing::passed_on(device, Size { width: 1, height: 1 }, MAP_FORMATS[0]),
            blitters: HashMap::from(MAP_FORMATS.map(|format| {
                (
                    format,
                    wgpu::util::TextureBlitterBuilder::new(device, format)
                        .sample_type(wgpu::FilterMode::Linear)
                        .build(),
                )
            })),
            held: HashMap::new(),
        }
    }

    /// Uploads what is new among these, and frees all others.
    pub(super) fn hold<'a>(&mut self, figures: impl Iterator<Item = &'a Arc<Figure>>) {
        let (mut before, mut last) = (std::mem::take(&mut self.held), std::ptr::null());
        for figure in figures {
            let address = Arc::as_ptr(figure);
            if std::mem::replace(&mut last, address) != address && !self.held.contains_key(&address)
            {
                let entry = before
                    .remove(&address)
                    .unwrap_or_else(|| (figure.clone(), self.model(&figure.model)));
                self.held.insert(address, entry);
            }
        }
    }

    pub(super) fn of(&self, figure: &Arc<Figure>) -> impl Iterator<Item = &UploadedMesh> {
        self.held.get(&Arc::as_ptr(figure)).into_iter().flat_map(|(_, meshes)| meshes)
    }

    fn model(&self, model: &Model) -> Vec<UploadedMesh> {
        let (limits, mut textures) = (self.device.limits(), HashMap::new());
        let fits = |mesh: &&Mesh| {
            let displacements =
                mesh.targets.len() * mesh.vertices.len() * size_of::<Displacement>();
            size_of_val(mesh.vertices.as_slice()).max(size_of_val(mesh.triangles.as_slice())) as u64
                <= limits.max_buffer_size.min(u32::MAX.into())
                && displacements as u64
                    <= limits.max_storage_buffer_binding_size.min(limits.max_buffer_size)
        };
        let (meshes, too_large): (Vec<_>, Vec<_>) =
            model.meshes.iter().filter(|it| !it.triangles.is_empty()).partition(fits);
        if !too_large.is_empty() {
            let name = model.paths.first().map_or("a mesh", |path| path.as_str());
            self.requests.warn(format!(
                "{name} is too large for this graphics adapter and is not all shown; simplify it"
            ));
        }
        let upload = |mesh: &Mesh| {
            let maps =
                std::array::from_fn(|nth| match (mesh.material.maps()[nth], MAP_FORMATS[nth]) {
                    (Some(map), format) => textures
                        .entry((std::ptr::from_ref(map), format))
                        .or_insert_with(|| self.texture(map, format))
                        .clone(),
                    (None, _) => self.blank.clone(),
                });
            self.mesh(mesh, &maps)
        };
        meshes.into_iter().map(upload).collect()
    }

    fn mesh(
        &self,
        Mesh { vertices, triangles, material, targets }: &Mesh,
        maps: &[TextureView; 3],
    ) -> UploadedMesh {
        let [has_picture, has_finish, has_relief] = material.maps().map(|map| map.is_some());
        let uniform = Material {
            colour: material.colour.unwrap_or([1.0; 4]),
            roughness: material.roughness,
            metallic: material.metallic,
            flags: flags([
                material.colour.is_some(),
                material.is_see_through,
                has_picture,
                has_finish,
                has_relief,
            ]),
            targets: targets.len() as u32,
        };
        let of_vertex = |nth| {
            targets
                .iter()
                .map(move |target| &target[nth])
                .map(|it: &Displacement| [it.position, it.normal])
        };
        // A buffer cannot be empty.
        let displacements = Vec::from_iter(
            (0..vertices.len())
                .flat_map(of_vertex)
                .chain(targets.is_empty().then(Default::default)),
        );
        let buffers = [
            plumbing::buffer(&self.device, BufferUsages::UNIFORM, &[uniform]),
            plumbing::buffer(&self.device, BufferUsages::STORAGE, &displacements),
        ];
        let [uniform, displacements] = buffers.each_ref().map(wgpu::Buffer::as_entire_binding);
        let [picture, finish, relief] = maps.each_ref().map(BindingResource::TextureView);
        let resources = [
            uniform,
            displacements,
            BindingResource::Sampler(&self.sampler),
            picture,
            finish,
            relief,
        ];
        let vertices = vertices.iter().map(|it| Vertex {
            position: it.position,
            normal: it.normal,
            uv: it.uv,
            colour: it.colour,
        });
        UploadedMesh {
            vertices: plumbing::buffer(
                &self.device,
                BufferUsages::VERTEX,
                &Vec::from_iter(vertices),
            ),
            indices: plumbing::buffer(&self.device, BufferUsages::INDEX, triangles),
            index_count: triangles.len() as u32 * 3,
            material: plumbing::bind(&self.device, &self.material_layout, resources),
            is_see_through: material.is_see_through,
        }
    }

    /// Shrunk to what the adapter can hold, and with every halving of that.
    fn texture(&self, texture: &Texture, format: TextureFormat) -> TextureView {
        let whole = image::ImageBuffer::<image::Rgba<u8>, _>::from_raw(
            texture.width,
            texture.height,
            texture.pixels.as_slice(),
        );
        let Some(whole) = whole.filter(|it| it.width().min(it.height()) > 0) else {
            return self.blank.clone();
        };
        let [width, height] = [whole.width(), whole.height()]
            .map(|side| side.min(self.device.limits().max_texture_dimension_2d));
        let shrunk = (whole.dimensions() != (width, height))
            .then(|| image::imageops::thumbnail(&whole, width, height));
        let uploaded = self.device.create_texture(&wgpu::TextureDescriptor {
            mip_level_count: width.max(height).ilog2() + 1,
            ..plumbing::describe_texture(
                Size { width, height },
                format,
                PASSED_ON | TextureUsages::COPY_DST,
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
