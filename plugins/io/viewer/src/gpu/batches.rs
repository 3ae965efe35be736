//! Frustum-culls a draw list, and sorts the remaining items into instanced draw calls.

use super::shadows::ShadowFrustum;
use crate::draw_list::{DrawItem, DrawList, DrawStyle};
use crate::render_model::{RenderModel, Solidity};
use bytemuck::{Pod, Zeroable};
use madake_world::scene::Weights;
use nalgebra::Matrix4;
use std::ops::Range;
use std::sync::Arc;

/// The per-instance vertex attributes. The layout must match `Instance` in `mesh.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct InstanceData {
    /// The first three rows of the transform from model space to room space.
    rows: [[f32; 4]; 3],
    colour: [f32; 4],
    cut: [f32; 4],
    weights: Weights,
    flags: u32,
}

impl InstanceData {
    pub(super) const LAYOUT: wgpu::VertexBufferLayout<'static> = wgpu::VertexBufferLayout {
        array_stride: size_of::<Self>() as u64,
        step_mode: wgpu::VertexStepMode::Instance,
        attributes: &wgpu::vertex_attr_array![
            5 => Float32x4, 6 => Float32x4, 7 => Float32x4, 8 => Float32x4,
            9 => Float32x4, 10 => Float32x4, 11 => Float32x4, 12 => Uint32,
        ],
    };

    fn new(draw_item: &DrawItem, draw_list: &DrawList, to_room: &Matrix4<f64>) -> Self {
        let rows = (to_room * draw_item.transform).transpose().cast();
        let [red, green, blue, _] = draw_item.colour.unwrap_or([1.0; 4]);
        let is_cut_open =
            |solidity| draw_item.cut.is_some() && draw_item.render_model.solidity == solidity;
        Self {
            rows: [0, 1, 2].map(|row| rows.column(row).into()),
            colour: [red, green, blue, draw_item.opacity],
            cut: draw_item
                .cut
                .map(|plane| {
                    plane.transformed_by(&draw_list.view.to_room).coefficients().cast().into()
                })
                .unwrap_or_default(),
            weights: draw_item.weights,
            flags: flags([
                draw_item.colour.is_some(),
                draw_item.is_selected,
                is_cut_open(Solidity::Closed),
                is_cut_open(Solidity::InsideOut),
            ]),
        }
    }
}

/// Packs booleans into a bit mask, with the first in the lowest bit.
pub(super) fn flags<const N: usize>(flags: [bool; N]) -> u32 {
    flags.into_iter().rev().fold(0, |all, flag| all << 1 | u32::from(flag))
}

/// The passes that a draw item can affect. An item also belongs to the passes of every later
/// variant: an item in view is drawn into the shadow map and the ground's depth map too, if it
/// casts shadows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Visibility {
    InView,
    InShadowFrustum,
    AboveGround,
}

/// The opaque instances of one model that share a style and a pipeline, ordered by [`Visibility`].
pub(super) struct Batch<'a> {
    pub(super) render_model: &'a Arc<RenderModel>,
    pub(super) style: DrawStyle,
    pub(super) is_cut: bool,
    first: u32,
    /// The end of the instance range for each [`Visibility`]. Every range starts at `first`.
    ends: [u32; 3],
}

impl Batch<'_> {
    pub(super) fn instances(&self, visibility: Visibility) -> Range<u32> {
        self.first..self.ends[visibility as usize]
    }
}

struct OpaqueItem<'a> {
    batch_key: (*const RenderModel, DrawStyle, bool),
    visibility: Visibility,
    draw_item: &'a DrawItem,
}

#[derive(Default)]
pub(super) struct Batches<'a> {
    pub(super) instances: Vec<InstanceData>,
    pub(super) opaque: Vec<Batch<'a>>,
    /// The items that are wholly or partly see-through, each with its instance index.
    pub(super) transparent: Vec<(&'a DrawItem, u32)>,
    pub(super) overlays: Vec<(&'a DrawItem, u32)>,
    pub(super) triangles_in_view: u64,
}

impl<'a> Batches<'a> {
    /// Culls and batches `draw_list`. Opaque items whose visibility comes after `widest` are
    /// dropped, because no pass of this frame needs them.
    pub(super) fn new(
        draw_list: &'a DrawList,
        shadow_frustum: &ShadowFrustum,
        widest: Visibility,
    ) -> Self {
        let view = draw_list.view;
        let mut batches = Self::default();
        let frustum_tests = Vec::from_iter(view.eyes.iter().map(|eye| eye.frustum_test()));
        let to_room = view.to_room.to_homogeneous();
        let add = |instances: &mut Vec<_>, draw_item| {
            instances.push(InstanceData::new(draw_item, draw_list, &to_room));
            instances.len() as u32 - 1
        };
        batches.instances.reserve(draw_list.draw_items.len());
        let mut opaque = Vec::with_capacity(draw_list.draw_items.len());
        for draw_item in &draw_list.draw_items {
            let bounds = draw_item.bounds.transformed_by(&view.to_room);
            let visibility = if frustum_tests.iter().any(|is_visible| is_visible(bounds)) {
                Visibility::InView
            } else if draw_item.style != DrawStyle::ShadowCaster {
                continue;
            } else if shadow_frustum.touches(bounds) {
                Visibility::InShadowFrustum
            } else {
                Visibility::AboveGround
            };
            let is_opaque = draw_item.opacity >= 1.0 && draw_item.style != DrawStyle::Overlay;
            if is_opaque && visibility <= widest {
                opaque.push(OpaqueItem {
                    batch_key: (
                        Arc::as_ptr(&draw_item.render_model),
                        draw_item.style,
                        draw_item.cut.is_some(),
                    ),
                    visibility,
                    draw_item,
                });
            }
            if visibility == Visibility::InView {
                batches.triangles_in_view += draw_item.render_model.model.triangles() as u64;
                if draw_item.style == DrawStyle::Overlay {
                    batches.overlays.push((draw_item, add(&mut batches.instances, draw_item)));
                } else if !is_opaque
                    || draw_item
                        .render_model
                        .model
                        .meshes
                        .iter()
                        .any(|mesh| mesh.material.is_see_through())
                {
                    batches.transparent.push((draw_item, add(&mut batches.instances, draw_item)));
                }
            }
        }
        opaque.sort_by_key(|item| (item.batch_key, item.visibility));
        for group in opaque.chunk_by(|a, b| a.batch_key == b.batch_key) {
            let (_, style, is_cut) = group[0].batch_key;
            let render_model = &group[0].draw_item.render_model;
            let first = batches.instances.len() as u32;
            let ends = [Visibility::InView, Visibility::InShadowFrustum, Visibility::AboveGround]
                .map(|widest| {
                    first + group.partition_point(|item| item.visibility <= widest) as u32
                });
            for item in group {
                add(&mut batches.instances, item.draw_item);
            }
            batches.opaque.push(Batch { render_model, style, is_cut, first, ends });
        }
        batches
    }
}
