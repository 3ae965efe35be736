//! The key light's shadow map and the ground's ambient occlusion map.
//!
//! The shadow map makes cavities look concave. The occlusion map shows how high objects are above
//! the ground.

use super::descriptors::{
    self, COLOUR_TEXTURE, COMPARISON_SAMPLER, DEPTH_FORMAT, DEPTH_TEXELS, DEPTH_TEXTURE,
    NEAREST_SAMPLER, PassTargets, PipelineSpec, SAMPLER,
};
use crate::geometry::Sphere;
use crate::scene_graph::SceneExtent;
use madake_world::viewer::Size;
use nalgebra::{Isometry3, Matrix4, Point3, Vector3};
use wgpu::{BindingResource, TextureFormat, TextureView};

const SHADOW_MAP_SIZE: u32 = 1024;
const GROUND_MAP_SIZE: u32 = 128;
/// The direction towards the key light in room space, over the user's left shoulder. Not
/// normalised.
pub(super) const KEY_LIGHT: Vector3<f64> = Vector3::new(-0.55, 0.65, 0.6);
/// The largest radius that the shadow map covers, in room-space metres. A larger scene gets shadows
/// only around the room's origin.
const MAX_SHADOW_RADIUS: f64 = 0.6;

/// The key light's orthographic frustum: the part of room space that the shadow map covers.
pub(super) struct ShadowFrustum {
    /// Transforms room space to the shadow map's clip space, with reversed Z as for the eyes.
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

    /// The width of one shadow map texel, in room-space metres.
    pub(super) fn texel(&self) -> f64 {
        2.0 * self.radius / f64::from(SHADOW_MAP_SIZE)
    }
}

/// The transform from the clip space of the ground's maps to world space. Depth is reversed: 1 at
/// the ground, and falling with height.
pub(super) fn ground_frame(SceneExtent { bounds, floor }: SceneExtent) -> Matrix4<f64> {
    // The ground lies slightly below `floor`, so that it does not z-fight with a face at that
    // height.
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
    /// The binding through which meshes sample the shadow map.
    pub(super) shadow: MapBinding,
    /// The binding through which the ground samples its occlusion map.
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
        let nearest_sampler = device.create_sampler(&Default::default());
        let inputs = sampled(&[DEPTH_TEXELS, NEAREST_SAMPLER], &ground_depth, &nearest_sampler);
        let layouts = &[Some(&inputs.layout)];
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
            inputs.group,
        );
        Self { shadow, ground, shadow_map, ground_depth, ground_map, occlusion }
    }

    /// Computes the ground's occlusion map from `ground_depth`, which must have been rendered
    /// first.
    pub(super) fn render_ground_occlusion(&self, commands: &mut wgpu::CommandEncoder) {
        let mut pass =
            PassTargets { colour: Some(&self.ground_map), ..Default::default() }.begin(commands);
        pass.set_pipeline(&self.occlusion.0);
        pass.set_bind_group(0, &self.occlusion.1, &[]);
        pass.draw(0..3, 0..1);
    }
}
