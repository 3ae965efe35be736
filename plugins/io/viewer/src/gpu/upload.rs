//! A figure's buffers and textures on the adapter.

use super::{Drawing, PICTURE_FORMAT, describe_texture};
use bytemuck::{Pod, Zeroable};
use madake_world::models::{Material, Mesh, Model, Texture};
use madake_world::viewer::Size;
use std::collections::HashMap;
use wgpu::util::{BufferInitDescriptor, DeviceExt, TextureDataOrder};
use wgpu::{BufferUsages, TextureUsages};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Vertex {
    position: [f32; 3],
    normal: [f32; 3],
    uv: [f32; 2],
    colour: [u8; 4],
}

pub(super) const VERTEX_LAYOUT: wgpu::VertexBufferLayout = wgpu::VertexBufferLayout {
    array_stride: size_of::<Vertex>() as u64,
    step_mode: wgpu::VertexStepMode::Vertex,
    attributes: &wgpu::vertex_attr_array![0 => Float32x3, 1 => Float32x3, 2 => Float32x2, 3 => Unorm8x4],
};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Instance {
    /// The rows of the transform to the eye, but for the last.
    rows: [[f32; 4]; 3],
    colour: [f32; 4],
    has_colour: f32,
    is_lit: f32,
}

pub(super) const INSTANCE_LAYOUT: wgpu::VertexBufferLayout = wgpu::VertexBufferLayout {
    array_stride: size_of::<Instance>() as u64,
    step_mode: wgpu::VertexStepMode::Instance,
    attributes: &wgpu::vertex_attr_array![
        4 => Float32x4, 5 => Float32x4, 6 => Float32x4, 7 => Float32x4, 8 => Float32x2,
    ],
};

impl From<&Drawing> for Instance {
    fn from(drawing: &Drawing) -> Self {
        Self {
            rows: [0, 1, 2].map(|row| drawing.transform.row(row).transpose().cast().into()),
            colour: drawing.colour.unwrap_or([1.0; 4]),
            has_colour: drawing.colour.is_some().into(),
            is_lit: drawing.is_lit.into(),
        }
    }
}

pub(super) struct UploadedMesh {
    pub(super) vertices: wgpu::Buffer,
    pub(super) indices: wgpu::Buffer,
    pub(super) index_count: u32,
    pub(super) material: wgpu::BindGroup,
}

pub(super) struct Uploader {
    device: wgpu::Device,
    queue: wgpu::Queue,
    sampler: wgpu::Sampler,
    pub(super) material_layout: wgpu::BindGroupLayout,
}

pub(super) fn uniform_entry() -> wgpu::BindGroupLayoutEntry {
    let ty = wgpu::BufferBindingType::Uniform;
    layout_entry(
        0,
        wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
    )
}

/// Binds resources in order, from 0.
pub(super) fn bind<const N: usize>(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    resources: [wgpu::BindingResource; N],
) -> wgpu::BindGroup {
    let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
    let entries: Vec<_> = (0..).zip(resources).map(entry).collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}

pub(super) fn layout_entry(binding: u32, ty: wgpu::BindingType) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::VERTEX_FRAGMENT,
        ty,
        count: None,
    }
}

impl Uploader {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let texture = wgpu::BindingType::Texture {
            sample_type: wgpu::TextureSampleType::Float { filterable: true },
            view_dimension: wgpu::TextureViewDimension::D2,
            multisampled: false,
        };
        let sampler = wgpu::BindingType::Sampler(wgpu::SamplerBindingType::Filtering);
        let entries = &[uniform_entry(), layout_entry(1, texture), layout_entry(2, sampler)];
        let material_layout = device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let sampler = device.create_sampler(&wgpu::SamplerDescriptor {
            address_mode_u: wgpu::AddressMode::Repeat,
            address_mode_v: wgpu::AddressMode::Repeat,
            mag_filter: wgpu::FilterMode::Linear,
            min_filter: wgpu::FilterMode::Linear,
            mipmap_filter: wgpu::MipmapFilterMode::Linear,
            ..Default::default()
        });
        Self { device: device.clone(), queue: queue.clone(), sampler, material_layout }
    }

    pub(super) fn buffer<T: Pod>(&self, usage: BufferUsages, contents: &[T]) -> wgpu::Buffer {
        let contents = bytemuck::cast_slice(contents);
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    /// Nothing, if a mesh is more than the adapter can hold in one buffer.
    pub(super) fn model(&self, model: &Model) -> Option<Vec<UploadedMesh>> {
        let white = Texture { width: 1, height: 1, pixels: vec![255; 4].into() };
        let mut textures = HashMap::<*const Texture, _>::new();
        let upload = |Mesh { vertices, triangles, material }: &Mesh| {
            let largest = size_of_val(vertices.as_slice()).max(size_of_val(triangles.as_slice()));
            (largest as u64 <= self.device.limits().max_buffer_size).then_some(())?;
            let texture = material.texture.as_ref().map_or(&white, |texture| &**texture);
            let texture = textures.entry(texture).or_insert_with(|| self.texture(texture));
            let vertices = vertices.iter().map(|it| Vertex {
                position: it.position,
                normal: it.normal,
                uv: it.uv,
                colour: it.colour,
            });
            Some(UploadedMesh {
                vertices: self.buffer(BufferUsages::VERTEX, &vertices.collect::<Vec<_>>()),
                indices: self.buffer(BufferUsages::INDEX, triangles),
                index_count: u32::try_from(triangles.len() * 3).ok()?,
                material: self.material(material, texture),
            })
        };
        model.meshes.iter().filter(|mesh| !mesh.triangles.is_empty()).map(upload).collect()
    }

    fn material(&self, material: &Material, texture: &wgpu::TextureView) -> wgpu::BindGroup {
        let [has_colour, see_through] =
            [material.colour.is_some(), material.see_through].map(f32::from);
        let finish = [material.roughness, material.metallic, has_colour, see_through];
        let uniform =
            self.buffer(BufferUsages::UNIFORM, &[material.colour.unwrap_or([1.0; 4]), finish]);
        let resources = [
            uniform.as_entire_binding(),
            wgpu::BindingResource::TextureView(texture),
            wgpu::BindingResource::Sampler(&self.sampler),
        ];
        bind(&self.device, &self.material_layout, resources)
    }

    /// With every halving of it, starting from the first that the adapter can hold.
    fn texture(&self, texture: &Texture) -> wgpu::TextureView {
        let whole =
            image::RgbaImage::from_raw(texture.width, texture.height, texture.pixels.to_vec());
        let whole =
            whole.filter(|it| !it.is_empty()).unwrap_or_else(|| image::RgbaImage::new(1, 1));
        let halve = |level: &image::RgbaImage| {
            let [width, height] = [level.width(), level.height()].map(|side| (side / 2).max(1));
            (level.dimensions() != (1, 1)).then(|| image::imageops::thumbnail(level, width, height))
        };
        let fits = |level: &image::RgbaImage| {
            level.width().max(level.height()) <= self.device.limits().max_texture_dimension_2d
        };
        let levels: Vec<_> = std::iter::successors(Some(whole), halve).filter(fits).collect();
        let size = Size { width: levels[0].width(), height: levels[0].height() };
        let descriptor = wgpu::TextureDescriptor {
            mip_level_count: levels.len() as u32,
            ..describe_texture(size, PICTURE_FORMAT, TextureUsages::TEXTURE_BINDING)
        };
        let pixels =
            levels.iter().map(|level| level.as_raw().as_slice()).collect::<Vec<_>>().concat();
        let texture = self.device.create_texture_with_data(
            &self.queue,
            &descriptor,
            TextureDataOrder::MipMajor,
            &pixels,
        );
        texture.create_view(&Default::default())
    }
}
