//! The ways in which `stage.wgsl` and `figure.wgsl` draw.

use super::batches::Instance;
use super::plumbing::{self, Recipe};
use super::upload::Vertex;
use madake_headset::FORMAT;
use std::num::NonZeroU32;
use wgpu::CompareFunction::{Always, Greater, GreaterEqual};
use wgpu::{BindGroupLayout, Face, RenderPipeline};

pub(super) const SAMPLES: u32 = 4;
pub(super) const BOTH_EYES: Option<NonZeroU32> = NonZeroU32::new(0b11);

/// How a vertex shader learns its eye. Only some adapters can compile the second.
const ONE_VIEW: &str = "struct Call { @builtin(vertex_index) corner: u32 }
    fn view_of(call: Call) -> u32 { return 0u; }";
const TWO_VIEWS: &str =
    "struct Call { @builtin(vertex_index) corner: u32, @builtin(view_index) view: u32 }
    fn view_of(call: Call) -> u32 { return call.view; }";

/// Each pair is for whole figures and for carved ones, which cost more.
pub(super) struct Pipelines {
    pub(super) casters: [RenderPipeline; 2],
    pub(super) solids: [RenderPipeline; 2],
    pub(super) backdrop: RenderPipeline,
    pub(super) ground: RenderPipeline,
    /// The far side, and then the near.
    pub(super) glass: [RenderPipeline; 2],
    pub(super) overlay: RenderPipeline,
}

impl Pipelines {
    pub(super) fn new(
        device: &wgpu::Device,
        is_multiview: bool,
        [frame, material, shadow, ground]: [&BindGroupLayout; 4],
    ) -> Self {
        let [single, module] =
            [ONE_VIEW, if is_multiview { TWO_VIEWS } else { ONE_VIEW }].map(|call| {
                plumbing::shader(
                    device,
                    &[call, include_str!("stage.wgsl"), include_str!("figure.wgsl")],
                )
            });
        let create = |recipe: Recipe| recipe.create(device, &module);
        let caster = Recipe {
            place: "place_caster",
            layouts: &[Some(frame), Some(material)],
            buffers: &[Some(Vertex::LAYOUT), Some(Instance::LAYOUT)],
            depth: Some((GreaterEqual, true)),
            ..Default::default()
        };
        let solid = Recipe {
            place: "place_figure",
            layouts: &[Some(frame), Some(material), Some(shadow)],
            target: Some(FORMAT.into()),
            multisample: wgpu::MultisampleState { count: SAMPLES, ..Default::default() },
            views: BOTH_EYES.filter(|_| is_multiview),
            ..caster.clone()
        };
        let glass = Recipe {
            shade: Some("shade_glass"),
            target: Some(wgpu::ColorTargetState {
                blend: Some(wgpu::BlendState::ALPHA_BLENDING),
                ..FORMAT.into()
            }),
            depth: Some((Greater, false)),
            ..solid.clone()
        };
        let ground = Recipe {
            place: "place_ground",
            shade: Some("shade_ground"),
            layouts: &[Some(frame), Some(ground)],
            buffers: &[],
            ..glass.clone()
        };
        Self {
            casters: [None, Some("carve_caster")]
                .map(|shade| Recipe { shade, ..caster.clone() }.create(device, &single)),
            solids: ["shade_solid", "shade_carved"]
                .map(|name| create(Recipe { shade: Some(name), ..solid.clone() })),
            backdrop: create(Recipe {
                place: "place_backdrop",
                shade: Some("shade_backdrop"),
                target: Some(FORMAT.into()),
                depth: Some((GreaterEqual, false)),
                ..ground.clone()
            }),
            ground: create(ground),
            glass: [Face::Front, Face::Back]
                .map(|face| create(Recipe { cull: Some(face), ..glass.clone() })),
            overlay: create(Recipe {
                shade: Some("shade_overlay"),
                depth: Some((Always, false)),
                ..glass
            }),
        }
    }
}
