//! Helpers that create wgpu objects, filling in the descriptor fields that the viewer never varies.

use bytemuck::Pod;
use madake_world::viewer::Size;
use std::num::NonZeroU32;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{
    BindingType, BufferUsages, Device, LoadOp, Operations, StoreOp, TextureFormat, TextureUsages,
    TextureView, TextureViewDimension,
};

/// The format of the eye images.
pub(super) const COLOUR_FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;
pub(super) const DEPTH_FORMAT: TextureFormat = TextureFormat::Depth32Float;
/// The usage of a texture that one pass renders to and another samples.
pub(super) const RENDER_AND_SAMPLE: TextureUsages =
    TextureUsages::RENDER_ATTACHMENT.union(TextureUsages::TEXTURE_BINDING);

pub(super) const UNIFORM: BindingType = BindingType::Buffer {
    ty: wgpu::BufferBindingType::Uniform,
    has_dynamic_offset: false,
    min_binding_size: None,
};
pub(super) const SAMPLER: BindingType = BindingType::Sampler(wgpu::SamplerBindingType::Filtering);
pub(super) const COMPARISON_SAMPLER: BindingType =
    BindingType::Sampler(wgpu::SamplerBindingType::Comparison);
pub(super) const COLOUR_TEXTURE: BindingType =
    texture_binding(wgpu::TextureSampleType::Float { filterable: true });
pub(super) const DEPTH_TEXTURE: BindingType = texture_binding(wgpu::TextureSampleType::Depth);
pub(super) const NEAREST_SAMPLER: BindingType =
    BindingType::Sampler(wgpu::SamplerBindingType::NonFiltering);
/// A depth texture that is read texel by texel. WebGL2 allows that only if it is bound as colour, and
/// read through a [`NEAREST_SAMPLER`]: with `textureLoad`, every texel is zero there.
pub(super) const DEPTH_TEXELS: BindingType =
    texture_binding(wgpu::TextureSampleType::Float { filterable: false });
pub(super) const INTEGER_TEXELS: BindingType = texture_binding(wgpu::TextureSampleType::Uint);
pub(super) const VOLUME_TEXTURE: BindingType = BindingType::Texture {
    sample_type: wgpu::TextureSampleType::Float { filterable: true },
    view_dimension: TextureViewDimension::D3,
    multisampled: false,
};

const fn texture_binding(sample_type: wgpu::TextureSampleType) -> BindingType {
    BindingType::Texture {
        sample_type,
        view_dimension: TextureViewDimension::D2,
        multisampled: false,
    }
}

/// Creates a bind group layout whose bindings are numbered from 0, in the order of `types`.
pub(super) fn layout(device: &Device, types: &[BindingType]) -> wgpu::BindGroupLayout {
    let visibility = wgpu::ShaderStages::VERTEX_FRAGMENT;
    let entry =
        |(binding, &ty)| wgpu::BindGroupLayoutEntry { binding, visibility, ty, count: None };
    let entries = &Vec::from_iter((0..).zip(types).map(entry));
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries })
}

/// Creates a bind group whose bindings are numbered from 0, in the order of `resources`.
pub(super) fn bind<'a>(
    device: &Device,
    layout: &wgpu::BindGroupLayout,
    resources: impl IntoIterator<Item = wgpu::BindingResource<'a>>,
) -> wgpu::BindGroup {
    let entry = |(binding, resource)| wgpu::BindGroupEntry { binding, resource };
    let entries = &Vec::from_iter((0..).zip(resources).map(entry));
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries })
}

pub(super) fn buffer<T: Pod>(device: &Device, usage: BufferUsages, contents: &[T]) -> wgpu::Buffer {
    device.create_buffer_init(&BufferInitDescriptor {
        label: None,
        contents: bytemuck::cast_slice(contents),
        usage,
    })
}

/// Creates a buffer of `size` bytes, with `COPY_DST` added so that the queue can write to it.
pub(super) fn empty_buffer(device: &Device, usage: BufferUsages, size: u64) -> wgpu::Buffer {
    let usage = usage | BufferUsages::COPY_DST;
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

pub(super) fn linear_sampler() -> wgpu::SamplerDescriptor<'static> {
    let mag_filter = wgpu::FilterMode::Linear;
    let min_filter = wgpu::FilterMode::Linear;
    wgpu::SamplerDescriptor { mag_filter, min_filter, ..Default::default() }
}

pub(super) fn describe_texture(
    size: Size,
    format: TextureFormat,
    usage: TextureUsages,
) -> wgpu::TextureDescriptor<'static> {
    wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: size.width, height: size.height, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
    }
}

pub(super) fn render_texture(device: &Device, size: Size, format: TextureFormat) -> TextureView {
    device
        .create_texture(&describe_texture(size, format, RENDER_AND_SAMPLE))
        .create_view(&Default::default())
}

/// Creates a 2D view of one array layer, in the sRGB variant of the texture's format if there is
/// one.
pub(super) fn layer(texture: &wgpu::Texture, layer: u32) -> TextureView {
    texture.create_view(&wgpu::TextureViewDescriptor {
        format: Some(texture.format().add_srgb_suffix()),
        dimension: Some(TextureViewDimension::D2),
        base_array_layer: layer,
        array_layer_count: Some(1),
        ..Default::default()
    })
}

/// The attachments of a render pass, which the pass clears. If there is an MSAA resolve target,
/// `resolved`, the colour and depth attachments are discarded when the pass ends.
#[derive(Default)]
pub(super) struct PassTargets<'a> {
    pub(super) colour: Option<&'a TextureView>,
    pub(super) resolved: Option<&'a TextureView>,
    pub(super) depth: Option<&'a TextureView>,
    pub(super) multiview_mask: Option<NonZeroU32>,
}

impl PassTargets<'_> {
    pub(super) fn begin<'a>(&self, commands: &'a mut wgpu::CommandEncoder) -> wgpu::RenderPass<'a> {
        let store = if self.resolved.is_some() { StoreOp::Discard } else { StoreOp::Store };
        let colour = self.colour.map(|view| {
            let ops = Operations { load: LoadOp::Clear(wgpu::Color::TRANSPARENT), store };
            Some(wgpu::RenderPassColorAttachment {
                view,
                depth_slice: None,
                resolve_target: self.resolved,
                ops,
            })
        });
        let depth_ops = Some(Operations { load: LoadOp::Clear(0.0), store });
        let depth =
            |view| wgpu::RenderPassDepthStencilAttachment { view, depth_ops, stencil_ops: None };
        commands.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: colour.as_slice(),
            depth_stencil_attachment: self.depth.map(depth),
            multiview_mask: self.multiview_mask,
            ..Default::default()
        })
    }
}

/// Compiles a shader module from `prelude.wgsl` followed by `parts`.
pub(super) fn shader(device: &Device, parts: &[&str]) -> wgpu::ShaderModule {
    let source =
        wgpu::ShaderSource::Wgsl([include_str!("prelude.wgsl"), &parts.concat()].concat().into());
    device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source })
}

/// The parts of a render pipeline's descriptor that differ between the viewer's pipelines.
#[derive(Clone, Default)]
pub(super) struct PipelineSpec<'a> {
    pub(super) vertex_entry: &'a str,
    pub(super) fragment_entry: Option<&'a str>,
    pub(super) layouts: &'a [Option<&'a wgpu::BindGroupLayout>],
    pub(super) buffers: &'a [Option<wgpu::VertexBufferLayout<'a>>],
    pub(super) target: Option<wgpu::ColorTargetState>,
    /// The depth comparison, and whether depth writes are enabled.
    pub(super) depth: Option<(wgpu::CompareFunction, bool)>,
    /// The values of the shader's `override` declarations.
    pub(super) constants: &'a [(&'a str, f64)],
    pub(super) topology: wgpu::PrimitiveTopology,
    pub(super) cull: Option<wgpu::Face>,
    pub(super) multisample: wgpu::MultisampleState,
    pub(super) multiview_mask: Option<NonZeroU32>,
}

impl PipelineSpec<'_> {
    pub(super) fn create(
        self,
        device: &Device,
        module: &wgpu::ShaderModule,
    ) -> wgpu::RenderPipeline {
        let layout = wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: self.layouts,
            ..Default::default()
        };
        let targets = self.target.map(Some);
        let options =
            wgpu::PipelineCompilationOptions { constants: self.constants, ..Default::default() };
        device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: self.fragment_entry,
            layout: Some(&device.create_pipeline_layout(&layout)),
            vertex: wgpu::VertexState {
                module,
                entry_point: Some(self.vertex_entry),
                compilation_options: options.clone(),
                buffers: self.buffers,
            },
            primitive: wgpu::PrimitiveState {
                topology: self.topology,
                cull_mode: self.cull,
                ..Default::default()
            },
            depth_stencil: self.depth.map(|(test, writes)| wgpu::DepthStencilState {
                format: DEPTH_FORMAT,
                depth_write_enabled: Some(writes),
                depth_compare: Some(test),
                stencil: Default::default(),
                bias: Default::default(),
            }),
            multisample: self.multisample,
            fragment: self.fragment_entry.map(|name| wgpu::FragmentState {
                module,
                entry_point: Some(name),
                compilation_options: options.clone(),
                targets: targets.as_slice(),
            }),
            multiview_mask: self.multiview_mask,
            cache: None,
        })
    }
}
