//! Renders a frame: the ground's occlusion map, the shadow map, the see-through layers' depths, and
//! then the eye images.

use super::batches::{Batches, Visibility};
use super::descriptors::{self, DEPTH_FORMAT, UNIFORM};
use super::eye_targets::{EyeTargetFormat, EyeTargets};
use super::layers::{DepthLayers, SeeThroughDraws};
use super::materials;
use super::passes::PassEncoder;
use super::pipelines::{Layouts, Pipelines};
use super::scans::GpuScans;
use super::shadows::{self, ShadowFrustum, ShadowMaps};
use super::upload::GpuMeshCache;
use crate::draw_list::DrawList;
use crate::geometry::Sphere;
use crate::messages::KernelSender;
use crate::settings::Background;
use crate::view::Eye;
use bytemuck::{Pod, Zeroable};
use madake_world::viewer::Size;
use nalgebra::{Matrix4, Point3, Vector3};
use wgpu::BufferUsages;

/// One eye's uniforms. The layout must match `Eye` in `background.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct EyeUniform {
    projection: [[f32; 4]; 4],
    to_ray: [[f32; 4]; 4],
    position: [f32; 3],
    layer_offset: f32,
}

impl EyeUniform {
    fn new(eye: &Eye, layer_offset: u32) -> Self {
        Self {
            projection: eye.projection().cast().into(),
            to_ray: eye.to_ray().cast().into(),
            position: eye.position().cast().into(),
            layer_offset: layer_offset as f32,
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct FrameUniform {
    eyes: [EyeUniform; 2],
    to_shadow_map: [[f32; 4]; 4],
    from_ground_map: [[f32; 4]; 4],
    up: [f32; 4],
    key_light_and_texel: [f32; 4],
    viewport: [f32; 2],
    pixel_size: f32,
    pixels_per_point: f32,
}

/// The ground pass's index in `Renderer::frame_uniforms`. Each pass has its own [`FrameUniform`],
/// whose first eye is the viewpoint of that pass.
const GROUND_PASS: usize = 0;
const SHADOW_PASS: usize = 1;
const EYE_PASSES: [usize; 2] = [2, 3];

pub(super) struct Renderer {
    device: wgpu::Device,
    queue: wgpu::Queue,
    gpu_meshes: GpuMeshCache,
    gpu_scans: GpuScans,
    shadows: ShadowMaps,
    frame_uniforms: [(wgpu::Buffer, wgpu::BindGroup); 4],
    instances: wgpu::Buffer,
    pipelines: Pipelines,
    eye_targets: Option<EyeTargets>,
    /// The scene revision for which the ground's occlusion map was last rendered.
    ground_revision: Option<u64>,
}

impl Renderer {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, to_kernel: KernelSender) -> Self {
        let frame_layout = descriptors::layout(device, &[UNIFORM]);
        let frame = |_| {
            let buffer = descriptors::empty_buffer(
                device,
                BufferUsages::UNIFORM,
                size_of::<FrameUniform>() as u64,
            );
            (buffer.clone(), descriptors::bind(device, &frame_layout, [buffer.as_entire_binding()]))
        };
        let frame_uniforms = std::array::from_fn(frame);
        let shadows = ShadowMaps::new(device);
        let gpu_scans = GpuScans::new(device, queue, to_kernel.clone());
        let layouts = Layouts {
            frame: frame_layout,
            material: materials::layout(device),
            shadow: shadows.shadow.layout.clone(),
            ground: shadows.ground.layout.clone(),
            layers: DepthLayers::layout(device),
            scan: gpu_scans.layout.clone(),
        };
        Self {
            device: device.clone(),
            queue: queue.clone(),
            gpu_meshes: GpuMeshCache::new(device, queue, &layouts.material, to_kernel),
            gpu_scans,
            shadows,
            frame_uniforms,
            instances: descriptors::empty_buffer(device, BufferUsages::VERTEX, 1 << 16),
            pipelines: Pipelines::new(device, layouts),
            eye_targets: None,
            ground_revision: None,
        }
    }

    /// The last rendered images of the left and the right eye. None before the first frame.
    pub(super) fn eye_images(&self) -> Option<&[wgpu::TextureView; 2]> {
        self.eye_targets.as_ref().map(|eye_targets| &eye_targets.eye_images)
    }

    /// Renders the eye images, and returns the number of triangles that passed frustum culling.
    pub(super) fn draw(&mut self, draw_list: &DrawList, has_multiview: bool) -> u64 {
        let view = draw_list.view;
        let is_studio = draw_list.background == Background::Studio;
        let format = EyeTargetFormat {
            size: view.size,
            eyes: view.eyes.len() as u32,
            is_multiview: has_multiview && view.eyes.len() > 1,
        };
        let eye_targets =
            self.eye_targets.take().filter(|eye_targets| eye_targets.format == format);
        let eye_targets = eye_targets.unwrap_or_else(|| EyeTargets::new(&self.device, format));
        let nothing = Sphere { centre: Point3::origin(), radius: 1.0 };
        let shadow_frustum = ShadowFrustum::over(
            draw_list.extent.map_or(nothing, |extent| extent.bounds.transformed_by(&view.to_room)),
        );
        let ground = draw_list
            .extent
            .filter(|_| is_studio)
            .map(|extent| view.to_room.to_homogeneous() * shadows::ground_frame(extent));
        let is_ground_stale = ground.is_some()
            && self.ground_revision.replace(draw_list.revision) != Some(draw_list.revision);
        let batches = Batches::new(
            draw_list,
            &shadow_frustum,
            if is_ground_stale { Visibility::AboveGround } else { Visibility::InShadowFrustum },
        );
        self.gpu_meshes.sync(draw_list.draw_items.iter().map(|draw_item| &draw_item.render_model));
        self.gpu_scans.sync(&draw_list.scan_items);
        self.write_uniforms(draw_list, &shadow_frustum, ground.unwrap_or_default());
        self.write_instances(bytemuck::cast_slice(&batches.instances));

        let encoder = PassEncoder {
            pipelines: &self.pipelines,
            gpu_meshes: &self.gpu_meshes,
            shadows: &self.shadows,
            instances: &self.instances,
            batches: &batches,
            see_through: SeeThroughDraws::new(&batches, &self.gpu_meshes, view),
            is_multiview: format.is_multiview,
        };
        let frame = |nth: usize| &self.frame_uniforms[nth].1;
        let mut commands = self.device.create_command_encoder(&Default::default());
        if is_ground_stale {
            encoder.ground_pass(&mut commands, frame(GROUND_PASS));
        }
        encoder.shadow_pass(&mut commands, frame(SHADOW_PASS));
        let create = || {
            DepthLayers::new(&self.device, &self.pipelines.layouts.layers, format.size, format.eyes)
        };
        let layers =
            (!encoder.see_through.is_empty()).then(|| eye_targets.layers.get_or_init(create));
        if let Some(layers) = layers {
            encoder.peel(&mut commands, layers, &EYE_PASSES.map(frame)[..view.eyes.len()]);
        }
        let mut scans = Vec::new();
        if !draw_list.scan_items.is_empty() {
            let size = Size { width: format.size.width * format.eyes, ..format.size };
            let depths = eye_targets
                .opaque_depths
                .get_or_init(|| descriptors::render_texture(&self.device, size, DEPTH_FORMAT));
            let layers = eye_targets.layers.get_or_init(create);
            encoder.find_opaque_depths(
                &mut commands,
                depths,
                layers,
                &EYE_PASSES.map(frame)[..view.eyes.len()],
            );
            scans = self.gpu_scans.bind(draw_list, depths);
        }
        for (targets, nth) in eye_targets.passes().zip(EYE_PASSES) {
            let mut pass = encoder.begin(&mut commands, &targets, frame(nth));
            encoder.draw_opaque(&mut pass);
            encoder.draw_background(&mut pass, is_studio, ground.is_some());
            encoder.draw_scans(&mut pass, &scans);
            if let Some(layers) = layers {
                encoder.draw_see_through(&mut pass, layers);
            }
            encoder.draw_overlays(&mut pass);
        }
        self.queue.submit([commands.finish()]);
        self.eye_targets = Some(eye_targets);
        batches.triangles_in_view
    }

    fn write_uniforms(
        &self,
        DrawList { view, .. }: &DrawList,
        shadow_frustum: &ShadowFrustum,
        ground: Matrix4<f64>,
    ) {
        let light = |projection: Matrix4<f64>| EyeUniform {
            projection: projection.cast().into(),
            ..Default::default()
        };
        let [left, right] = [0, view.eyes.len() - 1]
            .map(|nth| EyeUniform::new(&view.eyes[nth], nth as u32 * view.size.width));
        let first_eyes = [
            light(ground.try_inverse().unwrap_or_default()),
            light(shadow_frustum.projection),
            left,
            right,
        ];
        for (first, (buffer, _)) in first_eyes.into_iter().zip(&self.frame_uniforms) {
            let frame = FrameUniform {
                eyes: [first, right],
                to_shadow_map: shadow_frustum.projection.cast().into(),
                from_ground_map: ground.cast().into(),
                up: (view.to_room.isometry.rotation * Vector3::<f64>::y()).push(0.0).cast().into(),
                key_light_and_texel: shadows::KEY_LIGHT
                    .normalize()
                    .push(shadow_frustum.texel())
                    .cast()
                    .into(),
                viewport: [view.size.width, view.size.height].map(|side| side as f32),
                pixel_size: view.pixel_size()[1] as f32,
                pixels_per_point: view.pixels_per_point as f32,
            };
            self.queue.write_buffer(buffer, 0, bytemuck::bytes_of(&frame));
        }
    }

    fn write_instances(&mut self, bytes: &[u8]) {
        if self.instances.size() < bytes.len() as u64 {
            self.instances = descriptors::empty_buffer(
                &self.device,
                BufferUsages::VERTEX,
                bytes.len().next_power_of_two() as u64,
            );
        }
        self.queue.write_buffer(&self.instances, 0, bytes);
    }
}
