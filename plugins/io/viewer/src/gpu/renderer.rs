//! Two passes: the figures as the key light sees them, and then as the eye does.

use super::pipelines::{DEPTH_FORMAT, Pipelines, SAMPLES};
use super::shadow::{self, ShadowMap};
use super::upload::{Instance, UploadedMesh, Uploader, bind, uniform_entry};
use super::{Drawing, describe_texture};
use crate::camera::Camera;
use crate::display::{Request, Requests};
use crate::layout::{Figure, Sphere};
use madake_world::viewer::Size;
use nalgebra::{Point3, Vector3};
use std::collections::HashMap;
use std::sync::Arc;
use wgpu::{BufferUsages, LoadOp, Operations, StoreOp, TextureFormat, TextureUsages};

/// What it takes to draw on one size and format of target.
struct Canvas {
    size: Size,
    format: TextureFormat,
    colour: wgpu::TextureView,
    depth: wgpu::TextureView,
}

pub(super) struct Renderer {
    device: wgpu::Device,
    requests: Requests,
    uploader: Uploader,
    eye_layout: wgpu::BindGroupLayout,
    shadow: ShadowMap,
    pipelines: HashMap<TextureFormat, Pipelines>,
    canvas: Option<Canvas>,
    /// What the last frame drew, by address, which stays unique while the figure is held here.
    uploaded: HashMap<*const Figure, (Arc<Figure>, Vec<UploadedMesh>)>,
}

impl Renderer {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, requests: Requests) -> Self {
        let descriptor =
            wgpu::BindGroupLayoutDescriptor { label: None, entries: &[uniform_entry()] };
        Self {
            device: device.clone(),
            requests,
            uploader: Uploader::new(device, queue),
            eye_layout: device.create_bind_group_layout(&descriptor),
            shadow: ShadowMap::new(device),
            pipelines: HashMap::new(),
            canvas: None,
            uploaded: HashMap::new(),
        }
    }

    pub(super) fn draw(
        &mut self,
        target: &wgpu::Texture,
        format: TextureFormat,
        camera: &Camera,
        mut drawings: Vec<Drawing>,
    ) -> wgpu::CommandEncoder {
        drawings.sort_by_key(|drawing| Arc::as_ptr(&drawing.figure));
        self.upload(&drawings);
        let size = Size { width: target.width(), height: target.height() };
        let canvas = self.canvas.take().filter(|it| (it.size, it.format) == (size, format));
        let canvas = canvas.unwrap_or_else(|| self.create_canvas(size, format));
        let layouts = [&self.eye_layout, &self.uploader.material_layout, &self.shadow.layout];
        self.pipelines
            .entry(format)
            .or_insert_with(|| Pipelines::new(&self.device, format, layouts));
        let (pipelines, eye) = (&self.pipelines[&format], self.bind_eye(camera, &drawings));
        let instances: Vec<_> = drawings.iter().map(Instance::from).collect();
        let instances = self.uploader.buffer(BufferUsages::VERTEX, &instances);
        let mut commands = self.device.create_command_encoder(&Default::default());

        let mut pass = begin_pass(&mut commands, &[], &self.shadow.depth, StoreOp::Store);
        pass.set_pipeline(&pipelines.shadow);
        self.draw_figures(&mut pass, &eye, &drawings, &instances);
        drop(pass);

        let colour = wgpu::RenderPassColorAttachment {
            view: &canvas.colour,
            depth_slice: None,
            resolve_target: Some(&target.create_view(&wgpu::TextureViewDescriptor {
                format: Some(format),
                ..Default::default()
            })),
            ops: Operations { load: LoadOp::Clear(wgpu::Color::BLACK), store: StoreOp::Discard },
        };
        let mut pass = begin_pass(&mut commands, &[Some(colour)], &canvas.depth, StoreOp::Discard);
        pass.set_pipeline(&pipelines.backdrop);
        pass.draw(0..3, 0..1);
        pass.set_pipeline(&pipelines.figure);
        pass.set_bind_group(2, &self.shadow.binding, &[]);
        self.draw_figures(&mut pass, &eye, &drawings, &instances);
        drop(pass);

        self.canvas = Some(canvas);
        commands
    }

    /// Each figure once, with all its instances.
    fn draw_figures(
        &self,
        pass: &mut wgpu::RenderPass,
        eye: &wgpu::BindGroup,
        drawings: &[Drawing],
        instances: &wgpu::Buffer,
    ) {
        pass.set_bind_group(0, eye, &[]);
        let mut first = 0;
        for alike in drawings.chunk_by(|a, b| Arc::ptr_eq(&a.figure, &b.figure)) {
            let end = first + alike.len() as u32;
            pass.set_vertex_buffer(1, instances.slice(..));
            for mesh in &self.uploaded[&Arc::as_ptr(&alike[0].figure)].1 {
                pass.set_bind_group(1, &mesh.material, &[]);
                pass.set_vertex_buffer(0, mesh.vertices.slice(..));
                pass.set_index_buffer(mesh.indices.slice(..), wgpu::IndexFormat::Uint32);
                pass.draw_indexed(0..mesh.index_count, 0, first..end);
            }
            first = end;
        }
    }

    fn upload(&mut self, drawings: &[Drawing]) {
        let mut before = std::mem::take(&mut self.uploaded);
        for Drawing { figure, .. } in drawings {
            let upload = || {
                let meshes = self.uploader.model(&figure.model).unwrap_or_else(|| {
                    let why = "a model is too large for this graphics adapter and is left out; simplify it";
                    self.requests.send(Request::Warn(why.into()));
                    Vec::new()
                });
                (figure.clone(), meshes)
            };
            let entry = self.uploaded.entry(Arc::as_ptr(figure));
            entry.or_insert_with_key(|address| before.remove(address).unwrap_or_else(upload));
        }
    }

    /// The shader's `Eye`.
    fn bind_eye(&self, camera: &Camera, drawings: &[Drawing]) -> wgpu::BindGroup {
        let lit = drawings.iter().filter(|drawing| drawing.is_lit);
        let bounds =
            lit.map(|drawing| drawing.figure.bounds(&drawing.transform)).reduce(Sphere::with);
        let bounds = bounds.unwrap_or(Sphere { centre: Point3::origin(), radius: 1.0 });
        let up = camera.view().transform_vector(&Vector3::y()).normalize().push(0.0);
        let key_light = shadow::KEY_LIGHT.normalize().push(shadow::texel(bounds));
        let (projection, shadow) = (camera.projection(), shadow::projection(bounds));
        let numbers = projection.iter().chain(&shadow).chain(&up).chain(&key_light);
        let numbers: Vec<_> = numbers.map(|number| *number as f32).collect();
        let uniform = self.uploader.buffer(BufferUsages::UNIFORM, &numbers);
        bind(&self.device, &self.eye_layout, [uniform.as_entire_binding()])
    }

    fn create_canvas(&self, size: Size, format: TextureFormat) -> Canvas {
        let [colour, depth] = [format, DEPTH_FORMAT].map(|format| {
            let single = describe_texture(size, format, TextureUsages::RENDER_ATTACHMENT);
            let descriptor = wgpu::TextureDescriptor { sample_count: SAMPLES, ..single };
            self.device.create_texture(&descriptor).create_view(&Default::default())
        });
        Canvas { size, format, colour, depth }
    }
}

fn begin_pass<'a>(
    commands: &'a mut wgpu::CommandEncoder,
    color_attachments: &[Option<wgpu::RenderPassColorAttachment>],
    view: &wgpu::TextureView,
    store: StoreOp,
) -> wgpu::RenderPass<'a> {
    let depth_ops = Some(Operations { load: LoadOp::Clear(0.0), store });
    let depth_stencil_attachment =
        Some(wgpu::RenderPassDepthStencilAttachment { view, depth_ops, stencil_ops: None });
    commands.begin_render_pass(&wgpu::RenderPassDescriptor {
        color_attachments,
        depth_stencil_attachment,
        ..Default::default()
    })
}
