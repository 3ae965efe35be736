//! What the eyes' passes draw on.

use super::pipelines::{BOTH_EYES, SAMPLES};
use super::plumbing::{self, DEPTH_FORMAT, PASSED_ON, Targets};
use madake_headset::FORMAT;
use madake_world::viewer::Size;
use wgpu::{TextureUsages, TextureView};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Format {
    pub(super) size: Size,
    pub(super) eyes: u32,
    pub(super) is_multiview: bool,
}

pub(super) struct Canvas {
    pub(super) format: Format,
    /// A layer for each eye.
    pub(super) pictures: TextureView,
    colour: TextureView,
    depth: TextureView,
    /// Of `pictures`, for each pass.
    resolved: Vec<TextureView>,
}

impl Canvas {
    pub(super) fn new(device: &wgpu::Device, format: Format) -> Self {
        let create = |texels, usage, layers, sample_count| {
            let mut descriptor = plumbing::describe_texture(format.size, texels, usage);
            (descriptor.size.depth_or_array_layers, descriptor.sample_count) =
                (layers, sample_count);
            device.create_texture(&descriptor)
        };
        let [colour, depth] = [FORMAT, DEPTH_FORMAT].map(|texels| {
            let layers = if format.is_multiview { format.eyes } else { 1 };
            create(texels, TextureUsages::RENDER_ATTACHMENT, layers, SAMPLES)
                .create_view(&Default::default())
        });
        let (texture, dimension) =
            (create(FORMAT, PASSED_ON, format.eyes, 1), Some(wgpu::TextureViewDimension::D2Array));
        let pictures =
            texture.create_view(&wgpu::TextureViewDescriptor { dimension, ..Default::default() });
        let resolved = match format.is_multiview {
            true => vec![pictures.clone()],
            false => (0..format.eyes).map(|eye| plumbing::layer(&texture, eye)).collect(),
        };
        Self { format, pictures, colour, depth, resolved }
    }

    pub(super) fn passes(&self) -> impl Iterator<Item = Targets<'_>> {
        self.resolved.iter().map(|resolved| Targets {
            colour: Some(&self.colour),
            resolved: Some(resolved),
            depth: Some(&self.depth),
            views: BOTH_EYES.filter(|_| self.format.is_multiview),
        })
    }
}
