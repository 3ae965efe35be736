//! Keeps the scans' textures, and binds each scan for `scan.wgsl`.

use super::descriptors::{self, DEPTH_TEXELS, NEAREST_SAMPLER, SAMPLER, UNIFORM, VOLUME_TEXTURE};
use super::scan_texture::ScanTexture;
use crate::draw_list::{DrawList, ScanItem};
use crate::messages::KernelSender;
use crate::transfer_function::{TransferFunction, air_limit};
use crate::view::{Eye, RenderView};
use crate::volume::Volume;
use bytemuck::{Pod, Zeroable};
use madake_kit::to_linear;
use nalgebra::{Matrix4, Point3, Similarity3, Vector4};
use std::sync::Arc;
use wgpu::{BindGroup, BindingResource, BufferUsages, TextureView};

/// The layout must match `ScanEye` in `scan.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ScanEyeUniform {
    to_origin: [[f32; 4]; 4],
    to_direction: [[f32; 4]; 4],
    to_clip: [[f32; 4]; 4],
}

/// The layout must match `Scan` in `scan.wgsl`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ScanUniform {
    eyes: [ScanEyeUniform; 2],
    to_grid: [[f32; 4]; 4],
    to_room: [[f32; 4]; 4],
    planes: [[f32; 4]; 4],
    stop_colours: [[f32; 4]; 4],
    stop_values: [f32; 4],
    tint: [f32; 4],
    black: f32,
    white: f32,
    air: f32,
    step: f32,
}

impl ScanEyeUniform {
    fn new(eye: &Eye, to_room: &Similarity3<f64>) -> Self {
        let to_scan = to_room.inverse().to_homogeneous();
        let constant = |column: Vector4<f64>| {
            Matrix4::from_columns(&[Vector4::zeros(), Vector4::zeros(), Vector4::zeros(), column])
        };
        let mut to_ray = eye.to_ray();
        to_ray.m44 = 0.0;
        let position = constant(eye.position().to_homogeneous());
        let (to_origin, to_direction) = if eye.is_orthographic {
            let ahead = constant(eye.pose.to_matrix() * -Vector4::z());
            (position + (to_ray - ahead) * eye.position().z, ahead)
        } else {
            (position, to_ray)
        };
        Self {
            to_origin: (to_scan * to_origin).cast().into(),
            to_direction: (to_scan * to_direction).cast().into(),
            to_clip: (eye.projection() * to_room.to_homogeneous()).cast().into(),
        }
    }
}

impl ScanUniform {
    fn new(item: &ScanItem, texture: &ScanTexture, view: &RenderView) -> Self {
        let intensity = &item.scan.volume.scan.intensity;
        let to_room = view.to_room * item.to_world;
        let texel = |value: f64| (value * texture.value_scale) as f32;
        let stops = TransferFunction::of(item.scan.view.rendering, intensity)
            .map(|function| function.stops);
        let [level, window] = [item.scan.view.level, item.scan.view.window].map(f64::from);
        let [red, green, blue, _] = item.colour.unwrap_or([1.0; 4]).map(to_linear);
        Self {
            eyes: [0, view.eyes.len() - 1]
                .map(|nth| ScanEyeUniform::new(&view.eyes[nth], &to_room)),
            to_grid: texture.to_grid.cast().into(),
            to_room: to_room.isometry.rotation.to_homogeneous().cast().into(),
            planes: item
                .scan
                .planes(&item.to_world, item.cut)
                .map(|plane| plane.map_or([0.0; 4], |plane| plane.coefficients().cast().into())),
            stop_colours: stops.map_or([[0.0; 4]; 4], |stops| {
                stops.map(|stop| nalgebra::Vector3::from(stop.colour).push(stop.extinction).into())
            }),
            stop_values: stops.map_or([0.0; 4], |stops| stops.map(|stop| texel(stop.value))),
            tint: [red, green, blue, item.opacity],
            black: texel(level - window / 2.0),
            white: texel(level + window / 2.0),
            air: texel(air_limit(intensity)),
            step: item.scan.volume.ray_step() as f32,
        }
    }
}

pub(super) struct GpuScans {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pub(super) layout: wgpu::BindGroupLayout,
    linear: wgpu::Sampler,
    nearest: wgpu::Sampler,
    /// None for a scan that cannot be uploaded.
    textures: Vec<(Arc<Volume>, Option<ScanTexture>)>,
    to_kernel: KernelSender,
}

impl GpuScans {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, to_kernel: KernelSender) -> Self {
        let bindings =
            [UNIFORM, VOLUME_TEXTURE, SAMPLER, VOLUME_TEXTURE, DEPTH_TEXELS, NEAREST_SAMPLER];
        Self {
            device: device.clone(),
            queue: queue.clone(),
            layout: descriptors::layout(device, &bindings),
            linear: device.create_sampler(&descriptors::linear_sampler()),
            nearest: device.create_sampler(&Default::default()),
            textures: Vec::new(),
            to_kernel,
        }
    }

    /// Uploads the scans that are new, and frees those that are no longer drawn.
    pub(super) fn sync(&mut self, items: &[ScanItem]) {
        self.textures
            .retain(|(volume, _)| items.iter().any(|item| Arc::ptr_eq(volume, &item.scan.volume)));
        for volume in items.iter().map(|item| &item.scan.volume) {
            if self.textures.iter().all(|(known, _)| !Arc::ptr_eq(known, volume)) {
                let texture = ScanTexture::new(&self.device, &self.queue, volume);
                match &texture {
                    Ok(texture) if texture.is_reduced => self.to_kernel.warn("this device's graphics cannot hold the whole scan, so the 3D view has a smaller one"),
                    Ok(_) => {}
                    Err(why) => self.to_kernel.warn(format!("cannot show a scan: {why}")),
                }
                self.textures.push((volume.clone(), texture.ok()));
            }
        }
    }

    /// The bindings of each scan, the farthest first. Rays end at `opaque_depths`.
    pub(super) fn bind(&self, draw_list: &DrawList, opaque_depths: &TextureView) -> Vec<BindGroup> {
        let eye = draw_list.view.head() * Point3::origin();
        let distance = |item: &ScanItem| (item.to_world * item.scan.volume.centre() - eye).norm();
        let mut items = Vec::from_iter(&draw_list.scan_items);
        items.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        let bind = |item: &ScanItem| {
            let (_, texture) =
                self.textures.iter().find(|(volume, _)| Arc::ptr_eq(volume, &item.scan.volume))?;
            let texture = texture.as_ref()?;
            let uniform = ScanUniform::new(item, texture, draw_list.view);
            let buffer = descriptors::buffer(&self.device, BufferUsages::UNIFORM, &[uniform]);
            let resources = [
                buffer.as_entire_binding(),
                BindingResource::TextureView(&texture.voxels),
                BindingResource::Sampler(&self.linear),
                BindingResource::TextureView(&texture.block_maxima),
                BindingResource::TextureView(opaque_depths),
                BindingResource::Sampler(&self.nearest),
            ];
            Some(descriptors::bind(&self.device, &self.layout, resources))
        };
        items.into_iter().filter_map(bind).collect()
    }
}
