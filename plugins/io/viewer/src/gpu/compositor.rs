//! Composites the eye images and the GUI onto a window, a headset's swapchain or a screenshot.

use super::descriptors::{self, COLOUR_TEXTURE, PassTargets, PipelineSpec, SAMPLER, UNIFORM};
use crate::stereo_layout::StereoLayout;
use madake_world::viewer::Size;
use std::collections::HashMap;
use wgpu::{BindingResource, TextureFormat, TextureView};

/// The format of the GUI's texture. It is not an sRGB format, because egui blends in gamma space.
const OVERLAY_FORMAT: TextureFormat = TextureFormat::Rgba8Unorm;
/// A mode bit that is passed as the instance index. This bit and [`WITH_OVERLAY`] must match
/// `compositor.wgsl`.
const ANAGLYPH: u32 = 2;
const WITH_OVERLAY: u32 = 4;

/// One frame of the tessellated GUI, the size of one eye's viewport. Both eyes get the same image,
/// so the GUI appears in the plane of the screen.
pub(crate) struct GuiOverlay {
    pub(crate) size: Size,
    /// If only one eye is to see the GUI, its index.
    pub(crate) only_eye: Option<u32>,
    pub(crate) pixels_per_point: f32,
    pub(crate) shapes: Vec<egui::ClippedPrimitive>,
    pub(crate) textures: egui::TexturesDelta,
}

impl Drop for GuiOverlay {
    fn drop(&mut self) {
        // egui asserts that texture deltas are not dropped unhandled.
        self.textures.clear();
    }
}

pub(super) struct Compositor {
    device: wgpu::Device,
    queue: wgpu::Queue,
    layout: wgpu::BindGroupLayout,
    sampler: wgpu::Sampler,
    pipelines: HashMap<TextureFormat, wgpu::RenderPipeline>,
    egui_renderer: egui_wgpu::Renderer,
    overlay: (Size, TextureView),
    /// A 1×1 texture that replaces the eye images until there are any, as when the window shows a
    /// dialog before a headset's first frame.
    blank: TextureView,
    /// A uniform with the radial distortion of the left and the right eye image.
    distortion: wgpu::Buffer,
}

impl Compositor {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let one_pixel = Size { width: 1, height: 1 };
        Self {
            device: device.clone(),
            queue: queue.clone(),
            layout: descriptors::layout(
                device,
                &[COLOUR_TEXTURE, COLOUR_TEXTURE, COLOUR_TEXTURE, SAMPLER, UNIFORM],
            ),
            sampler: device.create_sampler(&descriptors::linear_sampler()),
            pipelines: HashMap::new(),
            egui_renderer: egui_wgpu::Renderer::new(device, OVERLAY_FORMAT, Default::default()),
            overlay: (one_pixel, descriptors::render_texture(device, one_pixel, OVERLAY_FORMAT)),
            blank: descriptors::render_texture(device, one_pixel, OVERLAY_FORMAT),
            distortion: descriptors::empty_buffer(
                device,
                wgpu::BufferUsages::UNIFORM,
                size_of::<[f32; 4]>() as u64,
            ),
        }
    }

    pub(super) fn set_distortion(&self, [left, right]: [f64; 2]) {
        self.queue.write_buffer(
            &self.distortion,
            0,
            bytemuck::bytes_of(&[left as f32, right as f32]),
        );
    }

    pub(super) fn compose(
        &mut self,
        eyes: Option<&[TextureView; 2]>,
        target: &wgpu::Texture,
        layer: u32,
        stereo_layout: StereoLayout,
        overlay: Option<&GuiOverlay>,
    ) {
        let mut commands = self.device.create_command_encoder(&Default::default());
        if let Some(overlay) = overlay {
            self.render_overlay(&mut commands, overlay);
        }
        let pipeline =
            self.pipelines.entry(target.format().add_srgb_suffix()).or_insert_with_key(|format| {
                let layouts = &[Some(&self.layout)];
                let target = Some((*format).into());
                PipelineSpec {
                    vertex_entry: "vs_main",
                    fragment_entry: Some("fs_main"),
                    layouts,
                    target,
                    ..Default::default()
                }
                .create(
                    &self.device,
                    &descriptors::shader(&self.device, &[include_str!("compositor.wgsl")]),
                )
            });
        let [left, right] = eyes.map_or([&self.blank; 2], <[_; 2]>::each_ref);
        let [left, right, panel] = [left, right, &self.overlay.1].map(BindingResource::TextureView);
        let inputs = descriptors::bind(
            &self.device,
            &self.layout,
            [
                left,
                right,
                panel,
                BindingResource::Sampler(&self.sampler),
                self.distortion.as_entire_binding(),
            ],
        );

        let whole = Size { width: target.width(), height: target.height() };
        let share = stereo_layout.eye_viewport(whole);
        let second = [whole.width - share.width, whole.height - share.height];
        let viewports = match stereo_layout {
            StereoLayout::SingleEye(eye) => vec![(eye, [0, 0])],
            StereoLayout::Anaglyph => vec![(ANAGLYPH, [0, 0])],
            StereoLayout::SideBySide | StereoLayout::TopBottom => vec![(0, [0, 0]), (1, second)],
        };
        let mut pass =
            PassTargets { colour: Some(&descriptors::layer(target, layer)), ..Default::default() }
                .begin(&mut commands);
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &inputs, &[]);
        for (what, [left, top]) in viewports {
            let has_overlay =
                overlay.is_some_and(|overlay| overlay.only_eye.is_none_or(|eye| eye == what));
            let mode = if has_overlay { what | WITH_OVERLAY } else { what };
            pass.set_viewport(
                left as f32,
                top as f32,
                share.width as f32,
                share.height as f32,
                0.0,
                1.0,
            );
            pass.draw(0..3, mode..mode + 1);
        }
        drop(pass);
        self.queue.submit([commands.finish()]);
        for id in overlay.iter().flat_map(|overlay| &overlay.textures.free) {
            self.egui_renderer.free_texture(id);
        }
    }

    fn render_overlay(&mut self, commands: &mut wgpu::CommandEncoder, overlay: &GuiOverlay) {
        let device = &self.device;
        let queue = &self.queue;
        let egui_renderer = &mut self.egui_renderer;
        let size = overlay.size;
        if self.overlay.0 != size {
            self.overlay = (size, descriptors::render_texture(device, size, OVERLAY_FORMAT));
        }
        for (id, changes) in &overlay.textures.set {
            for change in changes {
                egui_renderer.update_texture(device, queue, *id, change);
            }
        }
        let screen = egui_wgpu::ScreenDescriptor {
            size_in_pixels: [size.width, size.height],
            pixels_per_point: overlay.pixels_per_point,
        };
        egui_renderer.update_buffers(device, queue, commands, &overlay.shapes, &screen);
        let pass =
            PassTargets { colour: Some(&self.overlay.1), ..Default::default() }.begin(commands);
        egui_renderer.render(&mut pass.forget_lifetime(), &overlay.shapes, &screen);
    }
}
