//! Leaves out what cannot be seen, and orders the rest into few calls.

use super::lights::Beam;
use crate::figure::{Closure, Figure};
use crate::shot::{Drawing, Role, Shot};
use bytemuck::{Pod, Zeroable};
use madake_world::scene::Weights;
use nalgebra::Matrix4;
use std::ops::Range;
use std::sync::Arc;

/// As in `figure.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Instance {
    /// Of the transform to the room, but for the last.
    rows: [[f32; 4]; 3],
    colour: [f32; 4],
    cut: [f32; 4],
    weights: Weights,
    flags: u32,
}

impl Instance {
    pub(super) const LAYOUT: wgpu::VertexBufferLayout<'static> = wgpu::VertexBufferLayout {
        array_stride: size_of::<Self>() as u64,
        step_mode: wgpu::VertexStepMode::Instance,
        attributes: &wgpu::vertex_attr_array![
            4 => Float32x4, 5 => Float32x4, 6 => Float32x4, 7 => Float32x4,
            8 => Float32x4, 9 => Float32x4, 10 => Float32x4, 11 => Uint32,
        ],
    };

    fn new(drawing: &Drawing, shot: &Shot, to_room: &Matrix4<f64>) -> Self {
        let (rows, [red, green, blue, _]) =
            ((to_room * drawing.transform).transpose().cast(), drawing.colour.unwrap_or([1.0; 4]));
        let is_cut_open = |closure| drawing.cut.is_some() && drawing.figure.closure == closure;
        Self {
            rows: [0, 1, 2].map(|row| rows.column(row).into()),
            colour: [red, green, blue, drawing.opacity],
            cut: drawing
                .cut
                .map(|it| it.seen_by(&shot.vantage.to_room).coefficients().cast().into())
                .unwrap_or_default(),
            weights: drawing.weights,
            flags: flags([
                drawing.colour.is_some(),
                drawing.is_selected,
                is_cut_open(Closure::Closed),
                is_cut_open(Closure::InsideOut),
            ]),
        }
    }
}

/// The first is the lowest bit.
pub(super) fn flags<const N: usize>(flags: [bool; N]) -> u32 {
    flags.into_iter().rev().fold(0, |all, flag| all << 1 | u32::from(flag))
}

/// Where a drawing makes a difference. Each includes those after it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Bearing {
    InView,
    InBeam,
    OverGround,
}

/// Opaque instances of one figure.
pub(super) struct Batch<'a> {
    pub(super) figure: &'a Arc<Figure>,
    pub(super) role: Role,
    pub(super) is_cut: bool,
    first: u32,
    /// For each [`Bearing`].
    ends: [u32; 3],
}

impl Batch<'_> {
    pub(super) fn instances(&self, bearing: Bearing) -> Range<u32> {
        self.first..self.ends[bearing as usize]
    }
}

#[derive(Default)]
pub(super) struct Batches<'a> {
    pub(super) instances: Vec<Instance>,
    pub(super) solids: Vec<Batch<'a>>,
    /// Each with its instance, the farthest first.
    pub(super) glass: Vec<(&'a Drawing, u32)>,
    pub(super) overlays: Vec<(&'a Drawing, u32)>,
    pub(super) triangles_in_view: u64,
}

impl<'a> Batches<'a> {
    /// `widest` is the last bearing that this frame needs.
    pub(super) fn new(shot: &'a Shot, beam: &Beam, widest: Bearing) -> Self {
        let (vantage, mut batches) = (shot.vantage, Self::default());
        let (fields, to_room) = (
            Vec::from_iter(vantage.eyes.iter().map(|eye| eye.field())),
            vantage.to_room.to_homogeneous(),
        );
        let add = |instances: &mut Vec<_>, drawing| {
            instances.push(Instance::new(drawing, shot, &to_room));
            instances.len() as u32 - 1
        };
        batches.instances.reserve(shot.drawings.len());
        let mut opaque = Vec::with_capacity(shot.drawings.len());
        for drawing in &shot.drawings {
            let bounds = drawing.bounds.seen_by(&vantage.to_room);
            let bearing = match () {
                () if fields.iter().any(|sees| sees(bounds)) => Bearing::InView,
                () if drawing.role != Role::Furniture => continue,
                () if beam.touches(bounds) => Bearing::InBeam,
                () => Bearing::OverGround,
            };
            let is_opaque = drawing.opacity >= 1.0 && drawing.role != Role::Overlay;
            if is_opaque && bearing <= widest {
                opaque.push((
                    (Arc::as_ptr(&drawing.figure), drawing.role, drawing.cut.is_some()),
                    bearing,
                    drawing,
                ));
            }
            if bearing == Bearing::InView {
                batches.triangles_in_view += drawing.figure.model.triangles() as u64;
                if drawing.role == Role::Overlay {
                    batches.overlays.push((drawing, add(&mut batches.instances, drawing)));
                } else if !is_opaque
                    || drawing.figure.model.meshes.iter().any(|it| it.material.is_see_through)
                {
                    batches.glass.push((drawing, add(&mut batches.instances, drawing)));
                }
            }
        }
        // By their near sides, so that of two that are nested the inner comes first.
        let eye = vantage.head().isometry.translation.vector;
        let nearness = |it: &Drawing| it.bounds.radius - (it.bounds.centre.coords - eye).norm();
        batches.glass.sort_by(|a, b| nearness(a.0).total_cmp(&nearness(b.0)));

        opaque.sort_by_key(|(kind, bearing, _)| (*kind, *bearing));
        for alike in opaque.chunk_by(|a, b| a.0 == b.0) {
            let (((_, role, is_cut), _, Drawing { figure, .. }), first) =
                (alike[0], batches.instances.len() as u32);
            let ends = [Bearing::InView, Bearing::InBeam, Bearing::OverGround]
                .map(|bearing| first + alike.partition_point(|it| it.1 <= bearing) as u32);
            alike.iter().for_each(|(.., drawing)| _ = add(&mut batches.instances, drawing));
            batches.solids.push(Batch { figure, role, is_cut, first, ends });
        }
        batches
    }
}
