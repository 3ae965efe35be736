//! Arranges the eyes' pictures on a window, a headset or a screenshot.

use super::plumbing::{self, PICTURE, Recipe, SAMPLER, Targets};
use madake_kit::Stereo;
use madake_world::viewer::Size;
use std::collections::HashMap;
use wgpu::{BindingResource, TextureFormat, TextureView};

/// egui blends in sRGB numbers.
const OVERLAY_FORMAT: TextureFormat = TextureFormat::Rgba8Unorm;
/// As in `composer.wgsl`.
const ANAGLYPH: u32 = 2;
const WITH_OVERLAY: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrangement {
    Only(u32),
    SideBySide,
    TopBottom,
    Anaglyph,
}

impl From<Stereo> for Arrangement {
    fn from(stereo: Stereo) -> Self {
        match stereo {
            Stereo::Off | Stereo::Xr => Self::Only(0),
            Stereo::SideBySide => Self::SideBySide,
            Stereo::TopBottom => Self::TopBottom,
            Stereo::Anaglyph => Self::Anaglyph,
        }
    }
}

impl Arrangement {
    /// One eye's share of a target.
    pub(crate) fn share_of(self, Size { width, height }: Size) -> Size {
        match self {
            Self::SideBySide => Size { width: (width / 2).max(1), height },
            Self::TopBottom => Size { width, height: (height / 2).max(1) },
            Self::Only(_) | Self::Anaglyph => Size { width, height },
        }
    }
}

/// The panel and the dialogs, over one eye's share. Both eyes see them in the plane of the screen.
pub(crate) struct Overlay {
    pub(crate) size: Size,
    pub(crate) pixels_per_point: f32,
    pub(crate) shapes: Vec<egui::ClippedPrimitive>,
    pub(crate) textures: egui::TexturesDelta,
}

impl Drop for Overlay {
    fn drop(&mut self) {
        // egui asserts that somebody has seen to them.
        self.textures.clear();
    }
}

pub(super) struct Composer {
    device: wgpu::Device,
    queue: wgpu::Queue,
    layout: wgpu::BindGroupLayout,
    sampler: wgpu::Sampler,
    pipelines: HashMap<TextureFormat, wgpu::RenderPipeline>,
    painter: egui_wgpu::Renderer,
    overlay: (Size, TextureView),
    /// Behind the dialogs until a headset has asked for its first frame.
    blank: TextureView,
}

impl Composer {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let dot = Size { width: 1, height: 1 };
        Self {
            device: device.clone(),
            queue: queue.clone(),
            layout: plumbing::layout(device, &[PICTURE, PICTURE, PICTURE, SAMPLER]),
            sampler: device.create_sampler(&plumbing::smooth_sampler()),
            pipelines: HashMap::new(),
            painter: egui_wgpu::Renderer::new(device, OVERLAY_FORMAT, Default::default()),
            overlay: (dot, plumbing::passed_on(device, dot, OVERLAY_FORMAT)),
            blank: plumbing::passed_on(device, dot, OVERLAY_FORMAT),
        }
    }

    pub(super) fn compose(
        &mut self,
        eyes: Option<&[TextureView; 2]>,
        target: &wgpu::Texture,
        layer: u32,
        arrangement: Arrangement,
        overlay: Option<&Overlay>,
    ) {
        let mut commands = self.device.create_command_encoder(&Default::default());
        overlay.into_iter().for_each(|overlay| self.paint(&mut commands, overlay));
        let pipeline =
            self.pipelines.entry(target.format().add_srgb_suffix()).or_insert_with_key(|format| {
                let (layouts, target) = (&[Some(&self.layout)], Some((*format).into()));
                Recipe {
                    place: "place",
                    shade: Some("shade"),
                    layouts,
                    target,
                    ..Default::default()
                }
                .create(
                    &self.device,
                    &plumbing::shader(&self.device, &[include_str!("composer.wgsl")]),
                )
            });
        let [left, right] = eyes.map_or([&self.blank; 2], <[_; 2]>::each_ref);
        let [left, right, panel] = [left, right, &self.overlay.1].map(BindingResource::TextureView);
        let inputs = plumbing::bind(
            &self.device,
            &self.layout,
            [left, right, panel, BindingResource::Sampler(&self.sampler)],
        );

        let whole = Size { width: target.width(), height: target.height() };
        let share = arrangement.share_of(whole);
        let second = [whole.width - share.width, whole.height - share.height];
        let panes = match arrangement {
            Arrangement::Only(eye) => vec![(eye, [0, 0])],
            Arrangement::Anaglyph => vec![(ANAGLYPH, [0, 0])],
            Arrangement::SideBySide | Arrangement::TopBottom => vec![(0, [0, 0]), (1, second)],
        };
        let mut pass =
            Targets { colour: Some(&plumbing::layer(target, layer)), ..Default::default() }
                .begin(&mut commands);
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &inputs, &[]);
        for (what, [left, top]) in panes {
            let order = what | overlay.map_or(0, |_| WITH_OVERLAY);
            pass.set_viewport(
                left as f32,
                top as f32,
                share.width as f32,
                share.height as f32,
                0.0,
                1.0,
            );
            pass.draw(0..3, order..order + 1);
        }
        drop(pass);
        self.queue.submit([commands.finish()]);
        overlay
            .iter()
            .flat_map(|it| &it.textures.free)
            .for_each(|id| self.painter.free_texture(id));
    }

    fn paint(&mut self, commands: &mut wgpu::CommandEncoder, overlay: &Overlay) {
        let (device, queue, painter, size) =
            (&self.device, &self.queue, &mut self.painter, overlay.size);
        if self.overlay.0 != size {
            self.overlay = (size, plumbing::passed_on(device, size, OVERLAY_FORMAT));
        }
        for (id, changes) in &overlay.textures.set {
            changes.iter().for_each(|change| painter.update_texture(device, queue, *id, change));
        }
        let screen = egui_wgpu::ScreenDescriptor {
            size_in_pixels: [size.width, size.height],
            pixels_per_point: overlay.pixels_per_point,
        };
        painter.update_buffers(device, queue, commands, &overlay.shapes, &screen);
        let pass = Targets { colour: Some(&self.overlay.1), ..Default::default() }.begin(commands);
        painter.render(&mut pass.forget_lifetime(), &overlay.shapes, &screen);
    }
}
