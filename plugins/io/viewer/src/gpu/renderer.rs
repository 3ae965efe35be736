//! Encodes a frame's passes: the ground's occlusion map, the shadow map, and then the eye images.

use super::batches::{Batches, Visibility};
use super::descriptors::{self, PassTargets, UNIFORM};
use super::eye_targets::{EyeTargetFormat, EyeTargets};
use super::pipelines::Pipelines;
use super::shadows::{self, ShadowFrustum, ShadowMaps};
use super::upload::{GpuMesh, GpuMeshCache};
use crate::draw_list::{DrawList, DrawStyle};
use crate::geometry::Sphere;
use crate::messages::KernelSender;
use crate::settings::Background;
use crate::view::Eye;
use bytemuck::{Pod, Zeroable};
use nalgebra::{Matrix4, Point3, Vector3};
use std::collections::HashMap;
use wgpu::{BufferUsages, RenderPass, RenderPipeline};

/// One eye's uniforms. The layout must match `Eye` in `background.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct EyeUniform {
    projection: [[f32; 4]; 4],
    to_ray: [[f32; 4]; 4],
    position: [f32; 4],
}

impl From<&Eye> for EyeUniform {
    fn from(eye: &Eye) -> Self {
        let position = eye.position().to_homogeneous().cast().into();
        Self {
            projection: eye.projection().cast().into(),
            to_ray: eye.to_ray().cast().into(),
            position,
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
    shadows: ShadowMaps,
    frame_layout: wgpu::BindGroupLayout,
    frame_uniforms: [(wgpu::Buffer, wgpu::BindGroup); 4],
    instances: wgpu::Buffer,
    /// The pipelines, created on first use and keyed by whether they are for multiview.
    pipelines: HashMap<bool, Pipelines>,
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
        Self {
            device: device.clone(),
            queue: queue.clone(),
            gpu_meshes: GpuMeshCache::new(device, queue, to_kernel),
            shadows: ShadowMaps::new(device),
            frame_uniforms: std::array::from_fn(frame),
            frame_layout,
            instances: descriptors::empty_buffer(device, BufferUsages::VERTEX, 1 << 16),
            pipelines: HashMap::new(),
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
        let layouts = [
            &self.frame_layout,
            &self.gpu_meshes.material_layout,
            &self.shadows.shadow.layout,
            &self.shadows.ground.layout,
        ];
        self.pipelines
            .entry(format.is_multiview)
            .or_insert_with(|| Pipelines::new(&self.device, format.is_multiview, layouts));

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
        self.write_uniforms(draw_list, &shadow_frustum, ground.unwrap_or_default());
        self.write_instances(bytemuck::cast_slice(&batches.instances));

        let encoder = PassEncoder {
            renderer: self,
            pipelines: &self.pipelines[&format.is_multiview],
            batches: &batches,
        };
        let mut commands = self.device.create_command_encoder(&Default::default());
        if is_ground_stale {
            encoder.depth_pass(
                &mut commands,
                &self.shadows.ground_depth,
                GROUND_PASS,
                Visibility::AboveGround,
            );
            self.shadows.render_ground_occlusion(&mut commands);
        }
        encoder.depth_pass(
            &mut commands,
            &self.shadows.shadow_map,
            SHADOW_PASS,
            Visibility::InShadowFrustum,
        );
        for (targets, nth) in eye_targets.passes().zip(EYE_PASSES) {
            encoder.colour_pass(
                &mut encoder.begin(&mut commands, &targets, nth),
                is_studio,
                ground.is_some(),
            );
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
        let [left, right] = [0, view.eyes.len() - 1].map(|nth| EyeUniform::from(&view.eyes[nth]));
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

struct PassEncoder<'a> {
    renderer: &'a Renderer,
    pipelines: &'a Pipelines,
    batches: &'a Batches<'a>,
}

impl PassEncoder<'_> {
    fn begin<'a>(
        &self,
        commands: &'a mut wgpu::CommandEncoder,
        targets: &PassTargets,
        nth: usize,
    ) -> RenderPass<'a> {
        let mut pass = targets.begin(commands);
        pass.set_bind_group(0, &self.renderer.frame_uniforms[nth].1, &[]);
        pass.set_vertex_buffer(1, self.renderer.instances.slice(..));
        pass
    }

    fn depth_pass(
        &self,
        commands: &mut wgpu::CommandEncoder,
        map: &wgpu::TextureView,
        nth: usize,
        visibility: Visibility,
    ) {
        let mut pass =
            self.begin(commands, &PassTargets { depth: Some(map), ..Default::default() }, nth);
        for batch in
            self.batches.opaque.iter().filter(|batch| batch.style == DrawStyle::ShadowCaster)
        {
            for mesh in
                self.renderer.gpu_meshes.of(batch.render_model).filter(|mesh| !mesh.is_see_through)
            {
                mesh.draw(
                    &mut pass,
                    &self.pipelines.shadow_casters[usize::from(batch.is_cut)],
                    batch.instances(visibility),
                );
            }
        }
    }

    fn colour_pass(&self, pass: &mut RenderPass, has_backdrop: bool, has_ground: bool) {
        let Pipelines { opaque, backdrop, ground, transparent, overlay, .. } = self.pipelines;
        let gpu_meshes = &self.renderer.gpu_meshes;
        pass.set_bind_group(2, &self.renderer.shadows.shadow.group, &[]);
        for batch in &self.batches.opaque {
            for mesh in gpu_meshes.of(batch.render_model) {
                mesh.draw(
                    pass,
                    &opaque[usize::from(batch.is_cut || mesh.is_see_through)],
                    batch.instances(Visibility::InView),
                );
            }
        }
        for pipeline in
            [has_backdrop.then_some(backdrop), has_ground.then_some(ground)].into_iter().flatten()
        {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(1, &self.renderer.shadows.ground.group, &[]);
            pass.draw(0..3, 0..1);
        }
        let mut draw = |mesh: &GpuMesh, pipeline: &RenderPipeline, nth: u32| {
            mesh.draw(pass, pipeline, nth..nth + 1)
        };
        for (side, (draw_item, nth)) in self
            .batches
            .transparent
            .iter()
            .flat_map(|item| transparent.iter().map(move |side| (side, item)))
        {
            let meshes = gpu_meshes
                .of(&draw_item.render_model)
                .filter(|mesh| mesh.is_see_through || draw_item.opacity < 1.0);
            for mesh in meshes {
                draw(mesh, side, *nth);
            }
        }
        for (draw_item, nth) in &self.batches.overlays {
            for mesh in gpu_meshes.of(&draw_item.render_model) {
                draw(mesh, overlay, *nth);
            }
        }
    }
}
