//! Two shadows: the key light's, which makes a hollow look like one, and the sky's on the ground, which
//! shows how high things are.

use super::descriptors::{
    self, COLOUR_TEXTURE, COMPARISON_SAMPLER, DEPTH_FORMAT, DEPTH_TEXTURE, PassTargets,
    PipelineSpec, SAMPLER,
};
use crate::geometry::Sphere;
use crate::scene_graph::SceneExtent;
use madake_world::viewer::Size;
use nalgebra::{Isometry3, Matrix4, Point3, Vector3};
use wgpu::{BindingResource, TextureFormat, TextureView};

const SHADOW_MAP_SIZE: u32 = 1024;
const GROUND_MAP_SIZE: u32 = 128;
/// Towards the key light, in the room: over the left shoulder.
pub(super) const KEY_LIGHT: Vector3<f64> = Vector3::new(-0.55, 0.65, 0.6);
/// However large the scene, the key light's shadows are cast within this many metres of the room's middle.
const MAX_SHADOW_RADIUS: f64 = 0.6;

/// The part of the room in which the key light casts shadows.
pub(super) struct ShadowFrustum {
    /// To its map, where depth falls from 1 to 0 as it does for an eye.
    pub(super) projection: Matrix4<f64>,
    radius: f64,
}

impl ShadowFrustum {
    pub(super) fn over(scene: Sphere) -> Self {
        let (centre, radius) = match scene.radius < MAX_SHADOW_RADIUS {
            true => (scene.centre, scene.radius * 1.06),
            false => (Point3::origin(), MAX_SHADOW_RADIUS),
        };
        let view = Isometry3::look_at_rh(&centre, &(centre - KEY_LIGHT), &Vector3::y());
        let depth = 2.2 * (scene.radius + (scene.centre - centre).norm());
        let scale = Vector3::new(radius, radius, depth).map(f64::recip);
        Self {
            projection: view
                .to_matrix()
                .append_nonuniform_scaling(&scale)
                .append_translation(&(Vector3::z() / 2.0)),
            radius,
        }
    }

    pub(super) fn touches(&self, sphere: Sphere) -> bool {
        (self.projection * sphere.centre.to_homogeneous()).xy().norm()
            < 1.0 + sphere.radius / self.radius
    }

    /// The width of one of the map's pixels.
    pub(super) fn texel(&self) -> f64 {
        2.0 * self.radius / f64::from(SHADOW_MAP_SIZE)
    }
}

/// From the ground's map to the world. Depth is 1 on the ground, and falls as it does for an eye.
pub(super) fn ground_frame(SceneExtent { bounds, floor }: SceneExtent) -> Matrix4<f64> {
    // A little below the floor, which may be a face of something.
    let reach = 2.05 * bounds.radius;
    let floor = floor - 0.004 * bounds.radius;
    let axes = [Vector3::x(), Vector3::z(), -Vector3::y()].map(|axis| (axis * reach).push(0.0));
    let origin = Point3::new(bounds.centre.x, floor + reach, bounds.centre.z);
    Matrix4::from_columns(&[axes[0], axes[1], axes[2], origin.to_homogeneous()])
}

pub(super) struct MapBinding {
    pub(super) layout: wgpu::BindGroupLayout,
    pub(super) group: wgpu::BindGroup,
}

pub(super) struct ShadowMaps {
    /// How the figures read the key light's map, and the ground its own.
    pub(super) shadow: MapBinding,
    pub(super) ground: MapBinding,
    pub(super) shadow_map: TextureView,
    pub(super) ground_depth: TextureView,
    ground_map: TextureView,
    occlusion: (wgpu::RenderPipeline, wgpu::BindGroup),
}

impl ShadowMaps {
    pub(super) fn new(device: &wgpu::Device) -> Self {
        let square = |side, format| {
            descriptors::render_texture(device, Size { width: side, height: side }, format)
        };
        let shadow_map = square(SHADOW_MAP_SIZE, DEPTH_FORMAT);
        let ground_depth = square(2 * GROUND_MAP_SIZE, DEPTH_FORMAT);
        let ground_map = square(GROUND_MAP_SIZE, TextureFormat::R8Unorm);
        let [comparison_sampler, sampler] =
            [Some(wgpu::CompareFunction::GreaterEqual), None].map(|compare| {
                device.create_sampler(&wgpu::SamplerDescriptor {
                    compare,
                    ..descriptors::linear_sampler()
                })
            });
        let sampled = |kinds, map, sampler| {
            let layout = descriptors::layout(device, kinds);
            let resources = [BindingResource::TextureView(map), BindingResource::Sampler(sampler)];
            MapBinding { group: descriptors::bind(device, &layout, resources), layout }
        };
        let shadow =
            sampled(&[DEPTH_TEXTURE, COMPARISON_SAMPLER], &shadow_map, &comparison_sampler);
        let ground = sampled(&[COLOUR_TEXTURE, SAMPLER], &ground_map, &sampler);
        let inputs = descriptors::layout(device, &[DEPTH_TEXTURE]);
        let layouts = &[Some(&inputs)];
        let target = Some(TextureFormat::R8Unorm.into());
        let occlusion = (
            PipelineSpec {
                vertex_entry: "vs_main",
                fragment_entry: Some("fs_main"),
                layouts,
                target,
                ..Default::default()
            }
            .create(device, &descriptors::shader(device, &[include_str!("occlusion.wgsl")])),
            descriptors::bind(device, &inputs, [BindingResource::TextureView(&ground_depth)]),
        );
        Self { shadow, ground, shadow_map, ground_depth, ground_map, occlusion }
    }

    /// From `underside`.
    pub(super) fn render_ground_occlusion(&self, commands: &mut wgpu::CommandEncoder) {
        let mut pass =
            PassTargets { colour: Some(&self.ground_map), ..Default::default() }.begin(commands);
        pass.set_pipeline(&self.occlusion.0);
        pass.set_bind_group(0, &self.occlusion.1, &[]);
        pass.draw(0..3, 0..1);
    }
}
