//! The three ways in which `shader.wgsl` draws.

use super::upload::{INSTANCE_LAYOUT, VERTEX_LAYOUT};
use wgpu::{BindGroupLayout, ColorWrites, RenderPipeline, TextureFormat};

pub(super) const SAMPLES: u32 = 4;
pub(super) const DEPTH_FORMAT: TextureFormat = TextureFormat::Depth32Float;

/// For one format of target.
pub(super) struct Pipelines {
    pub(super) shadow: RenderPipeline,
    pub(super) backdrop: RenderPipeline,
    pub(super) figure: RenderPipeline,
}

impl Pipelines {
    /// `layouts` are those of the eye, a material and the shadow map.
    pub(super) fn new(
        device: &wgpu::Device,
        format: TextureFormat,
        layouts: [&BindGroupLayout; 3],
    ) -> Self {
        let module = &device.create_shader_module(wgpu::include_wgsl!("shader.wgsl"));
        let create =
            |name: &str, bind_group_layouts: &[_], buffers: &[_], writes: Option<ColorWrites>| {
                let layout =
                    wgpu::PipelineLayoutDescriptor { bind_group_layouts, ..Default::default() };
                let (vertex, fragment) = (format!("place_{name}"), format!("shade_{name}"));
                let targets = &[writes.map(|write_mask| wgpu::ColorTargetState {
                    format,
                    blend: None,
                    write_mask,
                })];
                // Opacity becomes coverage, which needs no sorting.
                let multisample = wgpu::MultisampleState {
                    count: SAMPLES,
                    mask: !0,
                    alpha_to_coverage_enabled: true,
                };
                device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
                    label: Some(name),
                    layout: Some(&device.create_pipeline_layout(&layout)),
                    vertex: wgpu::VertexState {
                        module,
                        entry_point: Some(&vertex),
                        compilation_options: Default::default(),
                        buffers,
                    },
                    primitive: wgpu::PrimitiveState::default(),
                    depth_stencil: Some(wgpu::DepthStencilState {
                        format: DEPTH_FORMAT,
                        depth_write_enabled: Some(true),
                        depth_compare: Some(wgpu::CompareFunction::GreaterEqual),
                        stencil: Default::default(),
                        bias: Default::default(),
                    }),
                    multisample: writes.map(|_| multisample).unwrap_or_default(),
                    fragment: writes.map(|_| wgpu::FragmentState {
                        module,
                        entry_point: Some(&fragment),
                        compilation_options: Default::default(),
                        targets,
                    }),
                    multiview_mask: None,
                    cache: None,
                })
            };
        let (layouts, buffers) = (layouts.map(Some), [Some(VERTEX_LAYOUT), Some(INSTANCE_LAYOUT)]);
        Self {
            shadow: create("shadow", &layouts[..2], &buffers, None),
            backdrop: create("backdrop", &[], &[], Some(ColorWrites::ALL)),
            figure: create("figure", &layouts, &buffers, Some(ColorWrites::COLOR)),
        }
    }
}
