//! The scene's render pipelines, each of which is created when it is first used.

use super::batches::InstanceData;
use super::descriptors::COLOUR_FORMAT;
use super::descriptors::{self, PipelineSpec};
use super::upload::{GpuVertex, Topology};
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::num::NonZeroU32;
use wgpu::CompareFunction::{Always, Greater, GreaterEqual};
use wgpu::{BindGroupLayout, BlendState, Face, PrimitiveTopology, RenderPipeline};

pub(super) const MSAA_SAMPLES: u32 = 4;
pub(super) const BOTH_EYES: Option<NonZeroU32> = NonZeroU32::new(0b11);

/// WGSL that tells a vertex shader which eye it renders, in a single-view pass. [`TWO_VIEWS`] is
/// the multiview variant, which only some adapters can compile.
const ONE_VIEW: &str = "struct VertexIds { @builtin(vertex_index) vertex: u32 }
    fn view_of(ids: VertexIds) -> u32 { return 0u; }";
const TWO_VIEWS: &str =
    "struct VertexIds { @builtin(vertex_index) vertex: u32, @builtin(view_index) view: u32 }
    fn view_of(ids: VertexIds) -> u32 { return ids.view; }";

/// The parts of the shader module that all these pipelines share.
pub(super) fn scene_shader(is_multiview: bool) -> [&'static str; 6] {
    [
        if is_multiview { TWO_VIEWS } else { ONE_VIEW },
        include_str!("background.wgsl"),
        include_str!("lighting.wgsl"),
        include_str!("mesh.wgsl"),
        include_str!("surface.wgsl"),
        include_str!("scan.wgsl"),
    ]
}

/// What a mesh is drawn for. The clipped stages are slower, and can discard fragments.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum MeshStage {
    Shadow,
    ClippedShadow,
    Opaque,
    Clipped,
    Peel,
    SeeThrough,
    Overlay,
}

impl MeshStage {
    pub(super) fn is_shadow(self) -> bool {
        matches!(self, Self::Shadow | Self::ClippedShadow)
    }

    fn fragment_entry(self) -> Option<&'static str> {
        Some(match self {
            Self::Shadow => return None,
            Self::ClippedShadow => "fs_shadow_clipped",
            Self::Opaque => "fs_opaque",
            Self::Clipped => "fs_clipped",
            Self::Peel => "fs_peel",
            Self::SeeThrough => "fs_see_through",
            Self::Overlay => "fs_overlay",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct MeshPipeline {
    pub(super) stage: MeshStage,
    pub(super) topology: Topology,
    pub(super) cull: Option<Face>,
    pub(super) has_maps: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PipelineKey {
    Backdrop,
    Ground,
    Scan,
    Mesh(MeshPipeline),
}

pub(super) struct Layouts {
    pub(super) frame: BindGroupLayout,
    pub(super) material: BindGroupLayout,
    pub(super) shadow: BindGroupLayout,
    pub(super) ground: BindGroupLayout,
    pub(super) layers: BindGroupLayout,
    pub(super) scan: BindGroupLayout,
}

pub(super) struct Pipelines {
    device: wgpu::Device,
    pub(super) layouts: Layouts,
    /// The shader module for a single view, and the one for multiview.
    modules: [OnceCell<wgpu::ShaderModule>; 2],
    /// The pipelines so far, by their key and by whether they are for a multiview frame.
    created: RefCell<HashMap<(PipelineKey, bool), RenderPipeline>>,
}

impl Pipelines {
    pub(super) fn new(device: &wgpu::Device, layouts: Layouts) -> Self {
        Self {
            device: device.clone(),
            layouts,
            modules: Default::default(),
            created: RefCell::default(),
        }
    }

    pub(super) fn get(&self, key: PipelineKey, is_multiview: bool) -> RenderPipeline {
        let create = || {
            let in_eye_pass = PipelineSpec {
                target: Some(COLOUR_FORMAT.into()),
                multisample: wgpu::MultisampleState { count: MSAA_SAMPLES, ..Default::default() },
                multiview_mask: BOTH_EYES.filter(|_| is_multiview),
                ..Default::default()
            };
            match key {
                PipelineKey::Mesh(mesh) => self.create_for_mesh(mesh, in_eye_pass),
                PipelineKey::Scan => self.create(PipelineSpec {
                    vertex_entry: "vs_scan",
                    fragment_entry: Some("fs_scan"),
                    layouts: &[Some(&self.layouts.frame), Some(&self.layouts.scan)],
                    target: blended(BlendState::PREMULTIPLIED_ALPHA_BLENDING),
                    depth: Some((Always, true)),
                    ..in_eye_pass
                }),
                _ => self.create_for_background(key == PipelineKey::Ground, in_eye_pass),
            }
        };
        self.created.borrow_mut().entry((key, is_multiview)).or_insert_with(create).clone()
    }

    fn create(&self, spec: PipelineSpec) -> RenderPipeline {
        let is_multiview = spec.multiview_mask.is_some();
        let compile = || descriptors::shader(&self.device, &scene_shader(is_multiview));
        spec.create(&self.device, self.modules[usize::from(is_multiview)].get_or_init(compile))
    }

    fn create_for_background(&self, is_ground: bool, in_eye_pass: PipelineSpec) -> RenderPipeline {
        let layouts = &[Some(&self.layouts.frame), Some(&self.layouts.ground)];
        self.create(if is_ground {
            PipelineSpec {
                vertex_entry: "vs_ground",
                fragment_entry: Some("fs_ground"),
                layouts,
                target: blended(BlendState::ALPHA_BLENDING),
                depth: Some((Greater, false)),
                ..in_eye_pass
            }
        } else {
            PipelineSpec {
                vertex_entry: "vs_backdrop",
                fragment_entry: Some("fs_backdrop"),
                layouts,
                depth: Some((GreaterEqual, false)),
                ..in_eye_pass
            }
        })
    }

    fn create_for_mesh(&self, key: MeshPipeline, in_eye_pass: PipelineSpec) -> RenderPipeline {
        let MeshPipeline { stage, topology, cull, has_maps } = key;
        let Layouts { frame, material, shadow, layers, .. } = &self.layouts;
        let writes_depth = Some((GreaterEqual, true));
        let (layouts, for_stage) = match stage {
            MeshStage::Shadow | MeshStage::ClippedShadow => (
                vec![Some(frame), Some(material)],
                PipelineSpec { depth: writes_depth, ..Default::default() },
            ),
            MeshStage::Peel => (
                vec![Some(frame), Some(material), None, Some(layers)],
                PipelineSpec { depth: writes_depth, ..Default::default() },
            ),
            MeshStage::Opaque | MeshStage::Clipped => (
                vec![Some(frame), Some(material), Some(shadow)],
                PipelineSpec { depth: writes_depth, ..in_eye_pass },
            ),
            MeshStage::SeeThrough => {
                let target = blended(BlendState::PREMULTIPLIED_ALPHA_BLENDING);
                (
                    vec![Some(frame), Some(material), Some(shadow), Some(layers)],
                    PipelineSpec { target, depth: Some((GreaterEqual, false)), ..in_eye_pass },
                )
            }
            MeshStage::Overlay => {
                let target = blended(BlendState::ALPHA_BLENDING);
                (
                    vec![Some(frame), Some(material)],
                    PipelineSpec { target, depth: Some((Always, false)), ..in_eye_pass },
                )
            }
        };
        let is_points = topology == Topology::Points;
        self.create(PipelineSpec {
            vertex_entry: match topology {
                _ if stage.is_shadow() => "vs_shadow",
                Topology::Points => "vs_point",
                Topology::Triangles | Topology::Lines => "vs_mesh",
            },
            fragment_entry: stage.fragment_entry(),
            layouts: &layouts,
            buffers: &[(!is_points).then_some(GpuVertex::LAYOUT), Some(InstanceData::LAYOUT)],
            constants: &[("IS_POINTS", is_points.into()), ("HAS_MAPS", has_maps.into())],
            topology: match topology {
                Topology::Lines => PrimitiveTopology::LineList,
                Topology::Triangles | Topology::Points => PrimitiveTopology::TriangleList,
            },
            cull,
            ..for_stage
        })
    }
}

fn blended(blend: BlendState) -> Option<wgpu::ColorTargetState> {
    Some(wgpu::ColorTargetState { blend: Some(blend), ..COLOUR_FORMAT.into() })
}
