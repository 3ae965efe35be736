//! One pass: a backdrop, and then each figure with all its instances.

use super::upload::{UploadedMesh, Uploader, VERTEX_LAYOUT, uniform_entry};
use super::{Drawing, describe_texture};
use crate::camera::Camera;
use crate::display::{Request, Requests};
use crate::layout::Figure;
use bytemuck::{Pod, Zeroable};
use madake_world::viewer::Size;
use nalgebra::Vector3;
use std::collections::HashMap;
use std::sync::Arc;
use wgpu::{BufferUsages, TextureFormat, TextureUsages};

const SAMPLES: u32 = 4;
const DEPTH_FORMAT: TextureFormat = TextureFormat::Depth32Float;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Instance {
    /// The rows of the transform to the eye, but for the last.
    rows: [[f32; 4]; 3],
    colour: [f32; 4],
    has_colour: f32,
    is_lit: f32,
}

const INSTANCE_LAYOUT: wgpu::VertexBufferLayout = wgpu::VertexBufferLayout {
    array_stride: size_of::<Instance>() as u64,
    step_mode: wgpu::VertexStepMode::Instance,
    attributes: &wgpu::vertex_attr_array![4 => Float32x4, 5 => Float32x4, 6 => Float32x4, 7 => Float32x4, 8 => Float32x2],
};

impl From<&Drawing> for Instance {
    fn from(drawing: &Drawing) -> Self {
        Self {
            rows: [0, 1, 2].map(|row| drawing.transform.row(row).transpose().cast().into()),
            colour: drawing.colour.unwrap_or([1.0; 4]),
            has_colour: drawing.colour.is_some().into(),
            is_lit: drawing.is_lit.into(),
        }
    }
}

/// The multisampled colour and depth for one size and format of target.
struct Canvas {
    shape: (Size, TextureFormat),
    colour: wgpu::TextureView,
    depth: wgpu::TextureView,
}

pub(super) struct Renderer {
    device: wgpu::Device,
    requests: Requests,
    uploader: Uploader,
    eye_layout: wgpu::BindGroupLayout,
    /// For the backdrop and for figures.
    pipelines: HashMap<TextureFormat, [wgpu::RenderPipeline; 2]>,
    canvas: Option<Canvas>,
    /// What the last frame drew, by address, which stays unique while the figure is held here.
    uploaded: HashMap<*const Figure, (Arc<Figure>, Vec<UploadedMesh>)>,
}

impl Renderer {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, requests: Requests) -> Self {
        let descriptor =
            wgpu::BindGroupLayoutDescriptor { label: None, entries: &[uniform_entry()] };
        let (eye_layout, uploader) =
            (device.create_bind_group_layout(&descriptor), Uploader::new(device, queue));
        let (pipelines, canvas, uploaded) = Default::default();
        Self { device: device.clone(), requests, uploader, eye_layout, pipelines, canvas, uploaded }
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
        let shape = (Size { width: target.width(), height: target.height() }, format);
        let canvas = self
            .canvas
            .take()
            .filter(|it| it.shape == shape)
            .unwrap_or_else(|| self.create_canvas(shape));
        let pipelines =
            self.pipelines.remove(&format).unwrap_or_else(|| self.create_pipelines(format));
        let instances = self
            .uploader
            .buffer(BufferUsages::VERTEX, &drawings.iter().map(Instance::from).collect::<Vec<_>>());
        let target = target.create_view(&wgpu::TextureViewDescriptor {
            format: Some(format),
            ..Default::default()
        });

        let mut commands = self.device.create_command_encoder(&Default::default());
        let store = wgpu::StoreOp::Discard;
        let mut pass = commands.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[Some(wgpu::RenderPassColorAttachment {
                view: &canvas.colour,
                depth_slice: None,
                resolve_target: Some(&target),
                ops: wgpu::Operations { load: wgpu::LoadOp::Clear(wgpu::Color::BLACK), store },
            })],
            depth_stencil_attachment: Some(wgpu::RenderPassDepthStencilAttachment {
                view: &canvas.depth,
                depth_ops: Some(wgpu::Operations { load: wgpu::LoadOp::Clear(0.0), store }),
                stencil_ops: None,
            }),
            ..Default::default()
        });
        let [backdrop, figures] = &pipelines;
        pass.set_pipeline(backdrop);
        pass.draw(0..3, 0..1);
        pass.set_pipeline(figures);
        pass.set_bind_group(0, &self.bind_eye(camera), &[]);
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
        drop(pass);
        self.canvas = Some(canvas);
        self.pipelines.insert(format, pipelines);
        commands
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

    fn bind_eye(&self, camera: &Camera) -> wgpu::BindGroup {
        let up = camera.view().transform_vector(&Vector3::y()).normalize().push(0.0);
        let numbers: Vec<_> = camera.projection().iter().chain(&up).map(|it| *it as f32).collect();
        let uniform = self.uploader.buffer(BufferUsages::UNIFORM, &numbers);
        let entries = &[wgpu::BindGroupEntry { binding: 0, resource: uniform.as_entire_binding() }];
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.eye_layout,
            entries,
        })
    }

    fn create_canvas(&self, shape @ (size, format): (Size, TextureFormat)) -> Canvas {
        let [colour, depth] = [format, DEPTH_FORMAT].map(|format| {
            let single = describe_texture(size, format, TextureUsages::RENDER_ATTACHMENT);
            let descriptor = wgpu::TextureDescriptor { sample_count: SAMPLES, ..single };
            self.device.create_texture(&descriptor).create_view(&Default::default())
        });
        Canvas { shape, colour, depth }
    }

    fn create_pipelines(&self, format: TextureFormat) -> [wgpu::RenderPipeline; 2] {
        let module = &self.device.create_shader_module(wgpu::include_wgsl!("shader.wgsl"));
        let create = |name: &str, bind_group_layouts: &[_], buffers: &[_]| {
            let layout =
                wgpu::PipelineLayoutDescriptor { bind_group_layouts, ..Default::default() };
            let (vertex, fragment) = (format!("place_{name}"), format!("shade_{name}"));
            // Opacity becomes coverage, which needs no sorting; the target stays opaque.
            let write_mask =
                if buffers.is_empty() { wgpu::ColorWrites::ALL } else { wgpu::ColorWrites::COLOR };
            self.device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
                label: Some(name),
                layout: Some(&self.device.create_pipeline_layout(&layout)),
                vertex: wgpu::VertexState {
                    module,
                    entry_point: Some(&vertex),
                    compilation_options: Default::default(),
                    buffers,
                },
                primitive: wgpu::PrimitiveState::default(),
                depth_stencil: Some(wgpu::DepthStencilState {
                    format: DEPTH_FORMAT,
                    depth_write_enabled: Some(true),
                    depth_compare: Some(wgpu::CompareFunction::GreaterEqual),
                    stencil: Default::default(),
                    bias: Default::default(),
                }),
                multisample: wgpu::MultisampleState {
                    count: SAMPLES,
                    mask: !0,
                    alpha_to_coverage_enabled: true,
                },
                fragment: Some(wgpu::FragmentState {
                    module,
                    entry_point: Some(&fragment),
                    compilation_options: Default::default(),
                    targets: &[Some(wgpu::ColorTargetState { format, blend: None, write_mask })],
                }),
                multiview_mask: None,
                cache: None,
            })
        };
        let layouts = [Some(&self.eye_layout), Some(&self.uploader.material_layout)];
        [
            create("backdrop", &[], &[]),
            create("figure", &layouts, &[Some(VERTEX_LAYOUT), Some(INSTANCE_LAYOUT)]),
        ]
    }
}
