//! The key light's shadow, which is what makes a hollow look like one.

use super::describe_texture;
use super::pipelines::DEPTH_FORMAT;
use super::upload::{bind, layout_entry};
use crate::layout::Sphere;
use madake_world::viewer::Size;
use nalgebra::{Isometry3, Matrix4, Vector3};
use wgpu::{BindingResource, BindingType, TextureUsages};

const SIDE: u32 = 1024;
/// Towards the key light, relative to the eye: over the left shoulder.
pub(super) const KEY_LIGHT: Vector3<f64> = Vector3::new(-0.55, 0.65, 0.6);

/// From the eye to the light's view of `bounds`, where depth falls from 1 to 0 as it does for the eye.
pub(super) fn projection(bounds: Sphere) -> Matrix4<f64> {
    let view = Isometry3::look_at_rh(&bounds.centre, &(bounds.centre - KEY_LIGHT), &Vector3::y());
    let scale = Vector3::new(1.0, 1.0, 0.5) / bounds.radius;
    view.to_matrix().append_nonuniform_scaling(&scale).append_translation(&(Vector3::z() / 2.0))
}

/// The width of one of the map's pixels, relative to the eye.
pub(super) fn texel(bounds: Sphere) -> f64 {
    2.0 * bounds.radius / f64::from(SIDE)
}

pub(super) struct ShadowMap {
    pub(super) depth: wgpu::TextureView,
    pub(super) layout: wgpu::BindGroupLayout,
    pub(super) binding: wgpu::BindGroup,
}

impl ShadowMap {
    pub(super) fn new(device: &wgpu::Device) -> Self {
        let usage = TextureUsages::RENDER_ATTACHMENT | TextureUsages::TEXTURE_BINDING;
        let descriptor = describe_texture(Size { width: SIDE, height: SIDE }, DEPTH_FORMAT, usage);
        let depth = device.create_texture(&descriptor).create_view(&Default::default());
        let sampler = device.create_sampler(&wgpu::SamplerDescriptor {
            mag_filter: wgpu::FilterMode::Linear,
            min_filter: wgpu::FilterMode::Linear,
            compare: Some(wgpu::CompareFunction::GreaterEqual),
            ..Default::default()
        });
        let texture = BindingType::Texture {
            sample_type: wgpu::TextureSampleType::Depth,
            view_dimension: wgpu::TextureViewDimension::D2,
            multisampled: false,
        };
        let entries = &[
            layout_entry(0, texture),
            layout_entry(1, BindingType::Sampler(wgpu::SamplerBindingType::Comparison)),
        ];
        let layout = device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let binding = bind(
            device,
            &layout,
            [BindingResource::TextureView(&depth), BindingResource::Sampler(&sampler)],
        );
        Self { depth, layout, binding }
    }
}
