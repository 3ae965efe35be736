//! The render pipelines for the shaders in `background.wgsl` and `mesh.wgsl`.

use super::batches::InstanceData;
use super::descriptors::{self, PipelineSpec};
use super::upload::GpuVertex;
use madake_headset::COLOUR_FORMAT;
use std::num::NonZeroU32;
use wgpu::CompareFunction::{Always, Greater, GreaterEqual};
use wgpu::{BindGroupLayout, Face, RenderPipeline};

pub(super) const MSAA_SAMPLES: u32 = 4;
pub(super) const BOTH_EYES: Option<NonZeroU32> = NonZeroU32::new(0b11);

/// WGSL that tells a vertex shader which eye it renders, in a single-view pass. [`TWO_VIEWS`] is
/// the multiview variant, which only some adapters can compile.
const ONE_VIEW: &str = "struct VertexIds { @builtin(vertex_index) vertex: u32 }
    fn view_of(ids: VertexIds) -> u32 { return 0u; }";
const TWO_VIEWS: &str =
    "struct VertexIds { @builtin(vertex_index) vertex: u32, @builtin(view_index) view: u32 }
    fn view_of(ids: VertexIds) -> u32 { return ids.view; }";

/// The scene's pipelines. In `shadow_casters` and `opaque`, index 0 is for whole meshes, and index
/// 1 is the slower variant that can discard fragments, as a cutting plane requires.
pub(super) struct Pipelines {
    pub(super) shadow_casters: [RenderPipeline; 2],
    pub(super) opaque: [RenderPipeline; 2],
    pub(super) backdrop: RenderPipeline,
    pub(super) ground: RenderPipeline,
    /// Alpha-blended pipelines, in drawing order: back faces, then front faces.
    pub(super) transparent: [RenderPipeline; 2],
    pub(super) overlay: RenderPipeline,
}

impl Pipelines {
    pub(super) fn new(
        device: &wgpu::Device,
        is_multiview: bool,
        [frame, material, shadow, ground]: [&BindGroupLayout; 4],
    ) -> Self {
        let [single, module] =
            [ONE_VIEW, if is_multiview { TWO_VIEWS } else { ONE_VIEW }].map(|ids| {
                descriptors::shader(
                    device,
                    &[ids, include_str!("background.wgsl"), include_str!("mesh.wgsl")],
                )
            });
        let create = |spec: PipelineSpec| spec.create(device, &module);
        let shadow_caster = PipelineSpec {
            vertex_entry: "vs_shadow",
            layouts: &[Some(frame), Some(material)],
            buffers: &[Some(GpuVertex::LAYOUT), Some(InstanceData::LAYOUT)],
            depth: Some((GreaterEqual, true)),
            ..Default::default()
        };
        let solid = PipelineSpec {
            vertex_entry: "vs_mesh",
            layouts: &[Some(frame), Some(material), Some(shadow)],
            target: Some(COLOUR_FORMAT.into()),
            multisample: wgpu::MultisampleState { count: MSAA_SAMPLES, ..Default::default() },
            multiview_mask: BOTH_EYES.filter(|_| is_multiview),
            ..shadow_caster.clone()
        };
        let transparent = PipelineSpec {
            fragment_entry: Some("fs_transparent"),
            target: Some(wgpu::ColorTargetState {
                blend: Some(wgpu::BlendState::ALPHA_BLENDING),
                ..COLOUR_FORMAT.into()
            }),
            depth: Some((Greater, false)),
            ..solid.clone()
        };
        let ground = PipelineSpec {
            vertex_entry: "vs_ground",
            fragment_entry: Some("fs_ground"),
            layouts: &[Some(frame), Some(ground)],
            buffers: &[],
            ..transparent.clone()
        };
        Self {
            shadow_casters: [None, Some("fs_shadow_clipped")].map(|fragment_entry| {
                PipelineSpec { fragment_entry, ..shadow_caster.clone() }.create(device, &single)
            }),
            opaque: ["fs_opaque", "fs_clipped"]
                .map(|name| create(PipelineSpec { fragment_entry: Some(name), ..solid.clone() })),
            backdrop: create(PipelineSpec {
                vertex_entry: "vs_backdrop",
                fragment_entry: Some("fs_backdrop"),
                target: Some(COLOUR_FORMAT.into()),
                depth: Some((GreaterEqual, false)),
                ..ground.clone()
            }),
            ground: create(ground),
            transparent: [Face::Front, Face::Back]
                .map(|face| create(PipelineSpec { cull: Some(face), ..transparent.clone() })),
            overlay: create(PipelineSpec {
                fragment_entry: Some("fs_overlay"),
                depth: Some((Always, false)),
                ..transparent
            }),
        }
    }
}
