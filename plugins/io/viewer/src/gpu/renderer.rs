//! A frame's passes: the figures as the ground and the key light see them, and then as the eyes do.

use super::batches::{Batches, Bearing};
use super::canvas::{Canvas, Format};
use super::lights::{self, Beam, Lights};
use super::pipelines::Pipelines;
use super::plumbing::{self, Targets, UNIFORM};
use super::upload::{UploadedMesh, Uploads};
use crate::bridge::Requests;
use crate::camera::Eye;
use crate::geometry::Sphere;
use crate::settings::Background;
use crate::shot::{Role, Shot};
use bytemuck::{Pod, Zeroable};
use nalgebra::{Matrix4, Point3, Vector3};
use std::collections::HashMap;
use wgpu::{BufferUsages, RenderPass, RenderPipeline};

/// As in `stage.wgsl`.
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
struct Frame {
    eyes: [EyeUniform; 2],
    to_shadow_map: [[f32; 4]; 4],
    from_ground_map: [[f32; 4]; 4],
    up: [f32; 4],
    key_light_and_texel: [f32; 4],
}

/// Each has a [`Frame`] of its own, whose first eye is the one that it draws for.
const GROUND_PASS: usize = 0;
const SHADOW_PASS: usize = 1;
const EYE_PASSES: [usize; 2] = [2, 3];

pub(super) struct Renderer {
    device: wgpu::Device,
    queue: wgpu::Queue,
    uploads: Uploads,
    lights: Lights,
    frame_layout: wgpu::BindGroupLayout,
    frames: [(wgpu::Buffer, wgpu::BindGroup); 4],
    instances: wgpu::Buffer,
    /// By whether they are for multiview.
    pipelines: HashMap<bool, Pipelines>,
    canvas: Option<Canvas>,
    /// The epoch whose shadow is on the ground.
    grounded: Option<u64>,
}

impl Renderer {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, requests: Requests) -> Self {
        let frame_layout = plumbing::layout(device, &[UNIFORM]);
        let frame = |_| {
            let buffer =
                plumbing::blank_buffer(device, BufferUsages::UNIFORM, size_of::<Frame>() as u64);
            (buffer.clone(), plumbing::bind(device, &frame_layout, [buffer.as_entire_binding()]))
        };
        Self {
            device: device.clone(),
            queue: queue.clone(),
            uploads: Uploads::new(device, queue, requests),
            lights: Lights::new(device),
            frames: std::array::from_fn(frame),
            frame_layout,
            instances: plumbing::blank_buffer(device, BufferUsages::VERTEX, 1 << 16),
            pipelines: HashMap::new(),
            canvas: None,
            grounded: None,
        }
    }

    /// The last that were drawn, for the left eye and the right.
    pub(super) fn pictures(&self) -> Option<&[wgpu::TextureView; 2]> {
        self.canvas.as_ref().map(|canvas| &canvas.pictures)
    }

    /// Returns how many triangles are in view.
    pub(super) fn draw(&mut self, shot: &Shot, has_multiview: bool) -> u64 {
        let (vantage, is_studio) = (shot.vantage, shot.background == Background::Studio);
        let format = Format {
            size: vantage.size,
            eyes: vantage.eyes.len() as u32,
            is_multiview: has_multiview && vantage.eyes.len() > 1,
        };
        let canvas = self.canvas.take().filter(|canvas| canvas.format == format);
        let canvas = canvas.unwrap_or_else(|| Canvas::new(&self.device, format));
        let layouts = [
            &self.frame_layout,
            &self.uploads.material_layout,
            &self.lights.shadow.0,
            &self.lights.ground.0,
        ];
        self.pipelines
            .entry(format.is_multiview)
            .or_insert_with(|| Pipelines::new(&self.device, format.is_multiview, layouts));

        let nothing = Sphere { centre: Point3::origin(), radius: 1.0 };
        let beam = Beam::over(
            shot.extent.map_or(nothing, |extent| extent.bounds.seen_by(&vantage.to_room)),
        );
        let ground = shot
            .extent
            .filter(|_| is_studio)
            .map(|it| vantage.to_room.to_homogeneous() * lights::ground_frame(it));
        let is_ground_stale =
            ground.is_some() && self.grounded.replace(shot.epoch) != Some(shot.epoch);
        let batches = Batches::new(
            shot,
            &beam,
            if is_ground_stale { Bearing::OverGround } else { Bearing::InBeam },
        );
        self.uploads.hold(shot.drawings.iter().map(|drawing| &drawing.figure));
        self.write_frames(shot, &beam, ground.unwrap_or_default());
        self.write_instances(bytemuck::cast_slice(&batches.instances));

        let painter = Painter {
            renderer: self,
            pipelines: &self.pipelines[&format.is_multiview],
            batches: &batches,
        };
        let mut commands = self.device.create_command_encoder(&Default::default());
        if is_ground_stale {
            painter.cast(&mut commands, &self.lights.underside, GROUND_PASS, Bearing::OverGround);
            self.lights.shade_ground(&mut commands);
        }
        painter.cast(&mut commands, &self.lights.shadow_map, SHADOW_PASS, Bearing::InBeam);
        for (targets, nth) in canvas.passes().zip(EYE_PASSES) {
            painter.show(
                &mut painter.begin(&mut commands, &targets, nth),
                is_studio,
                ground.is_some(),
            );
        }
        self.queue.submit([commands.finish()]);
        self.canvas = Some(canvas);
        batches.triangles_in_view
    }

    fn write_frames(&self, Shot { vantage, .. }: &Shot, beam: &Beam, ground: Matrix4<f64>) {
        let light = |projection: Matrix4<f64>| EyeUniform {
            projection: projection.cast().into(),
            ..Default::default()
        };
        let [left, right] =
            [0, vantage.eyes.len() - 1].map(|nth| EyeUniform::from(&vantage.eyes[nth]));
        let firsts =
            [light(ground.try_inverse().unwrap_or_default()), light(beam.projection), left, right];
        for (first, (buffer, _)) in firsts.into_iter().zip(&self.frames) {
            let frame = Frame {
                eyes: [first, right],
                to_shadow_map: beam.projection.cast().into(),
                from_ground_map: ground.cast().into(),
                up: (vantage.to_room.isometry.rotation * Vector3::<f64>::y())
                    .push(0.0)
                    .cast()
                    .into(),
                key_light_and_texel: lights::KEY_LIGHT.normalize().push(beam.texel()).cast().into(),
            };
            self.queue.write_buffer(buffer, 0, bytemuck::bytes_of(&frame));
        }
    }

    fn write_instances(&mut self, bytes: &[u8]) {
        if self.instances.size() < bytes.len() as u64 {
            self.instances = plumbing::blank_buffer(
                &self.device,
                BufferUsages::VERTEX,
                bytes.len().next_power_of_two() as u64,
            );
        }
        self.queue.write_buffer(&self.instances, 0, bytes);
    }
}

struct Painter<'a> {
    renderer: &'a Renderer,
    pipelines: &'a Pipelines,
    batches: &'a Batches<'a>,
}

impl Painter<'_> {
    fn begin<'a>(
        &self,
        commands: &'a mut wgpu::CommandEncoder,
        targets: &Targets,
        nth: usize,
    ) -> RenderPass<'a> {
        let mut pass = targets.begin(commands);
        pass.set_bind_group(0, &self.renderer.frames[nth].1, &[]);
        pass.set_vertex_buffer(1, self.renderer.instances.slice(..));
        pass
    }

    fn cast(
        &self,
        commands: &mut wgpu::CommandEncoder,
        map: &wgpu::TextureView,
        nth: usize,
        bearing: Bearing,
    ) {
        let mut pass =
            self.begin(commands, &Targets { depth: Some(map), ..Default::default() }, nth);
        for batch in self.batches.solids.iter().filter(|batch| batch.role == Role::Furniture) {
            for mesh in self.renderer.uploads.of(batch.figure).filter(|mesh| !mesh.is_see_through) {
                mesh.draw(
                    &mut pass,
                    &self.pipelines.casters[usize::from(batch.is_cut)],
                    batch.instances(bearing),
                );
            }
        }
    }

    fn show(&self, pass: &mut RenderPass, has_backdrop: bool, has_ground: bool) {
        let (Pipelines { solids, backdrop, ground, glass, overlay, .. }, uploads) =
            (self.pipelines, &self.renderer.uploads);
        pass.set_bind_group(2, &self.renderer.lights.shadow.1, &[]);
        for batch in &self.batches.solids {
            for mesh in uploads.of(batch.figure) {
                mesh.draw(
                    pass,
                    &solids[usize::from(batch.is_cut || mesh.is_see_through)],
                    batch.instances(Bearing::InView),
                );
            }
        }
        for pipeline in
            [has_backdrop.then_some(backdrop), has_ground.then_some(ground)].into_iter().flatten()
        {
            pass.set_pipeline(pipeline);
            pass.set_bind_group(1, &self.renderer.lights.ground.1, &[]);
            pass.draw(0..3, 0..1);
        }
        let mut draw = |mesh: &UploadedMesh, pipeline: &RenderPipeline, nth: u32| {
            mesh.draw(pass, pipeline, nth..nth + 1)
        };
        for (side, (drawing, nth)) in
            self.batches.glass.iter().flat_map(|it| glass.iter().map(move |side| (side, it)))
        {
            let meshes = uploads
                .of(&drawing.figure)
                .filter(|mesh| mesh.is_see_through || drawing.opacity < 1.0);
            meshes.for_each(|mesh| draw(mesh, side, *nth));
        }
        for (drawing, nth) in &self.batches.overlays {
            uploads.of(&drawing.figure).for_each(|mesh| draw(mesh, overlay, *nth));
        }
    }
}
