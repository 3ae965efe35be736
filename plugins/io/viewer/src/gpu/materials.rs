//! Uploads materials and their texture maps, and binds them for the meshes' shaders.

use super::batches::flags;
use super::descriptors::{
    self, COLOUR_TEXTURE, INTEGER_TEXELS, RENDER_AND_SAMPLE, SAMPLER, UNIFORM,
};
use bytemuck::{Pod, Zeroable};
use madake_world::models::{AlphaMode, MapRole, Material, Mesh, Texture, TextureMap, Wrap};
use madake_world::viewer::Size;
use std::collections::HashMap;
use wgpu::util::{TextureBlitter, TextureBlitterBuilder};
use wgpu::{
    AddressMode, BindingResource, BufferUsages, FilterMode, TextureFormat, TextureUsages,
    TextureView,
};

const SRGB: TextureFormat = TextureFormat::Rgba8UnormSrgb;
const LINEAR: TextureFormat = TextureFormat::Rgba8Unorm;

/// A material's maps and their formats, in the order of the bindings in `surface.wgsl`.
const MAPS: [(MapRole, TextureFormat); 7] = [
    (MapRole::BaseColour, SRGB),
    (MapRole::MetallicRoughness, LINEAR),
    (MapRole::Normal, LINEAR),
    (MapRole::Emission, SRGB),
    (MapRole::Occlusion, LINEAR),
    (MapRole::Opacity, LINEAR),
    (MapRole::Transmission, LINEAR),
];

/// The layout must match `MapPlacement` in `mesh.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct MapPlacement {
    first_row: [f32; 3],
    flags: u32,
    second_row: [f32; 3],
    strength: f32,
}

/// The layout must match `Material` in `mesh.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MaterialUniform {
    colour: [f32; 4],
    emission: [f32; 3],
    alpha_cutoff: f32,
    roughness: f32,
    metallic: f32,
    transmission: f32,
    flags: u32,
    targets: u32,
    point_spacing: f32,
    padding: [u32; 2],
    maps: [MapPlacement; MAPS.len()],
}

impl MaterialUniform {
    fn new(mesh: &Mesh, point_spacing: f32) -> Self {
        let Mesh { material, targets, .. } = mesh;
        let cutoff =
            if let AlphaMode::Mask(cutoff) = material.alpha_mode { Some(cutoff) } else { None };
        let placement = |map: &TextureMap| MapPlacement {
            first_row: map.transform[0],
            flags: flags([true, map.uses_second_uvs]),
            second_row: map.transform[1],
            strength: map.strength,
        };
        Self {
            colour: material.colour.unwrap_or([1.0; 4]),
            emission: material.emission,
            alpha_cutoff: cutoff.unwrap_or_default(),
            roughness: material.roughness,
            metallic: material.metallic,
            transmission: material.transmission,
            flags: flags([
                material.colour.is_some(),
                material.alpha_mode == AlphaMode::Blend,
                cutoff.is_some(),
                material.is_unlit,
                material.map(MapRole::Opacity).is_some_and(|map| map.texture.has_alpha),
                !mesh.triangles().is_empty(),
            ]),
            targets: targets.len() as u32,
            point_spacing,
            padding: [0; 2],
            maps: MAPS.map(|(role, _)| material.map(role).map(placement).unwrap_or_default()),
        }
    }
}

pub(super) fn layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
    let maps = [[COLOUR_TEXTURE, SAMPLER]; MAPS.len()];
    descriptors::layout(device, &[&[UNIFORM, INTEGER_TEXELS], maps.as_flattened()].concat())
}

/// The textures of one model that have been uploaded, by their address and their format.
pub(super) type UploadedTextures = HashMap<(*const Texture, TextureFormat), TextureView>;

pub(super) struct MaterialUploader {
    device: wgpu::Device,
    queue: wgpu::Queue,
    layout: wgpu::BindGroupLayout,
    /// The samplers so far, by their wrap modes and by whether they are pixelated.
    samplers: HashMap<([Wrap; 2], bool), wgpu::Sampler>,
    /// A 1×1 texture that is bound in place of a map that a material lacks.
    blank: TextureView,
    blitters: HashMap<TextureFormat, TextureBlitter>,
}

impl MaterialUploader {
    pub(super) fn new(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        layout: &wgpu::BindGroupLayout,
    ) -> Self {
        let blitter = |format| {
            TextureBlitterBuilder::new(device, format).sample_type(FilterMode::Linear).build()
        };
        Self {
            device: device.clone(),
            queue: queue.clone(),
            layout: layout.clone(),
            samplers: HashMap::new(),
            blank: descriptors::render_texture(device, Size { width: 1, height: 1 }, SRGB),
            blitters: HashMap::from([SRGB, LINEAR].map(|format| (format, blitter(format)))),
        }
    }

    /// Binds a mesh's material, and its `vertex_data` as `mesh.wgsl` describes that.
    pub(super) fn bind(
        &mut self,
        mesh: &Mesh,
        point_spacing: f32,
        vertex_data: &TextureView,
        textures: &mut UploadedTextures,
    ) -> wgpu::BindGroup {
        let uniform = MaterialUniform::new(mesh, point_spacing);
        let uniform = descriptors::buffer(&self.device, BufferUsages::UNIFORM, &[uniform]);
        let maps = self.maps(&mesh.material, textures);
        let mut resources =
            vec![uniform.as_entire_binding(), BindingResource::TextureView(vertex_data)];
        for (texture, sampler) in &maps {
            resources
                .extend([BindingResource::TextureView(texture), BindingResource::Sampler(sampler)]);
        }
        descriptors::bind(&self.device, &self.layout, resources)
    }

    fn maps(
        &mut self,
        material: &Material,
        textures: &mut UploadedTextures,
    ) -> [(TextureView, wgpu::Sampler); MAPS.len()] {
        MAPS.map(|(role, format)| match material.map(role) {
            Some(map) => {
                let entry = textures.entry((&raw const *map.texture, format));
                let texture = entry.or_insert_with(|| self.upload_texture(&map.texture, format));
                (texture.clone(), self.sampler(map.wrap, map.is_pixelated))
            }
            None => (self.blank.clone(), self.sampler([Wrap::Repeat; 2], false)),
        })
    }

    fn sampler(&mut self, wrap: [Wrap; 2], is_pixelated: bool) -> wgpu::Sampler {
        let [address_mode_u, address_mode_v] = wrap.map(|wrap| match wrap {
            Wrap::Repeat => AddressMode::Repeat,
            Wrap::Mirror => AddressMode::MirrorRepeat,
            Wrap::Clamp => AddressMode::ClampToEdge,
        });
        let descriptor = wgpu::SamplerDescriptor {
            address_mode_u,
            address_mode_v,
            mag_filter: if is_pixelated { FilterMode::Nearest } else { FilterMode::Linear },
            mipmap_filter: wgpu::MipmapFilterMode::Linear,
            ..descriptors::linear_sampler()
        };
        self.samplers
            .entry((wrap, is_pixelated))
            .or_insert_with(|| self.device.create_sampler(&descriptor))
            .clone()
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
