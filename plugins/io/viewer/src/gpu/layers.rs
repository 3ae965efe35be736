//! Orders see-through surfaces for blending, by depth peeling.
//!
//! Passes that write only depth find the nearest [`LAYERS`] surfaces at each pixel. The eye's pass
//! then draws all see-through meshes once for each layer, from the back, and each fragment is kept in
//! its own layer only. The last layer also takes everything behind it, sorted mesh by mesh.

use super::batches::Batches;
use super::descriptors::{self, DEPTH_FORMAT, DEPTH_TEXELS, NEAREST_SAMPLER, UNIFORM};
use super::upload::{GpuMesh, GpuMeshCache};
use crate::view::RenderView;
use madake_world::viewer::Size;
use wgpu::{BindGroup, BindingResource, BufferUsages, Face, TextureView};

/// This must match the depth maps in `surface.wgsl`.
const LAYERS: usize = 4;

pub(super) struct DepthLayer {
    /// The layer's depth at each pixel, with the eyes side by side.
    pub(super) depths: TextureView,
    /// The bindings for finding `depths`, which have the previous layer's in place of all the others.
    pub(super) peeling: BindGroup,
    pub(super) blending: BindGroup,
}

pub(super) struct DepthLayers {
    pub(super) eye_size: Size,
    /// The layers, nearest first.
    pub(super) all: [DepthLayer; LAYERS],
}

impl DepthLayers {
    pub(super) fn layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
        descriptors::layout(
            device,
            &[&[UNIFORM][..], &[DEPTH_TEXELS; LAYERS], &[NEAREST_SAMPLER]].concat(),
        )
    }

    pub(super) fn new(
        device: &wgpu::Device,
        layout: &wgpu::BindGroupLayout,
        eye_size: Size,
        eyes: u32,
    ) -> Self {
        let size = Size { width: eye_size.width * eyes, ..eye_size };
        let depths: [_; LAYERS] =
            std::array::from_fn(|_| descriptors::render_texture(device, size, DEPTH_FORMAT));
        let sampler = device.create_sampler(&Default::default());
        let layer = |nth: usize| {
            let number = descriptors::buffer(device, BufferUsages::UNIFORM, &[nth as u32, 0, 0, 0]);
            let bind = |maps: [&TextureView; LAYERS]| {
                let resources = [number.as_entire_binding()]
                    .into_iter()
                    .chain(maps.map(BindingResource::TextureView))
                    .chain([BindingResource::Sampler(&sampler)]);
                descriptors::bind(device, layout, resources)
            };
            DepthLayer {
                depths: depths[nth].clone(),
                peeling: bind([&depths[(nth + LAYERS - 1) % LAYERS]; LAYERS]),
                blending: bind(depths.each_ref()),
            }
        };
        Self { eye_size, all: std::array::from_fn(layer) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct SeeThroughDraw<'a> {
    pub(super) mesh: &'a GpuMesh,
    pub(super) instance: u32,
    pub(super) cull: Option<Face>,
}

pub(super) struct SeeThroughDraws<'a> {
    /// A draw for each mesh, for the layers in which order does not matter.
    pub(super) unsorted: Vec<SeeThroughDraw<'a>>,
    /// The meshes' back and front faces as separate draws, farthest first.
    pub(super) sorted: Vec<SeeThroughDraw<'a>>,
}

impl<'a> SeeThroughDraws<'a> {
    pub(super) fn new(batches: &Batches, gpu_meshes: &'a GpuMeshCache, view: &RenderView) -> Self {
        let eye = view.head().isometry.translation.vector;
        let mut unsorted = Vec::new();
        let mut by_distance = Vec::new();
        for (item, instance) in &batches.transparent {
            for mesh in gpu_meshes
                .of(&item.render_model)
                .filter(|mesh| mesh.is_see_through || item.opacity < 1.0)
            {
                let draw = SeeThroughDraw {
                    mesh,
                    instance: *instance,
                    cull: mesh.cull(item.cut.is_some()),
                };
                unsorted.push(draw);
                // Back faces count as being at the far side of the bounding sphere, and front faces
                // at its near side. That orders nested shells rightly.
                let bounds = mesh.bounds.transformed(&item.transform);
                let distance = (bounds.centre.coords - eye).norm();
                if !mesh.has_faces() {
                    by_distance.push((distance, draw));
                    continue;
                } else if draw.cull.is_none() {
                    by_distance.push((
                        distance + bounds.radius,
                        SeeThroughDraw { cull: Some(Face::Front), ..draw },
                    ));
                }
                by_distance.push((
                    distance - bounds.radius,
                    SeeThroughDraw { cull: Some(Face::Back), ..draw },
                ));
            }
        }
        by_distance.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self { unsorted, sorted: by_distance.into_iter().map(|(_, draw)| draw).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unsorted.is_empty()
    }
}
