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
    /// The left eye's and the right's, which may be the same.
    pub(super) pictures: [TextureView; 2],
    colour: TextureView,
    depth: TextureView,
    /// For each pass, what holds its `pictures`.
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
        let layers = if format.is_multiview { format.eyes } else { 1 };
        let whole = |texture: &wgpu::Texture| texture.create_view(&Default::default());
        let [colour, depth] = [FORMAT, DEPTH_FORMAT].map(|texels| {
            whole(&create(texels, TextureUsages::RENDER_ATTACHMENT, layers, SAMPLES))
        });
        // Each pass has a texture to itself, because some drivers resolve only to a first layer.
        let textures =
            Vec::from_iter((0..format.eyes / layers).map(|_| create(FORMAT, PASSED_ON, layers, 1)));
        let pictures = [0, format.eyes - 1]
            .map(|eye| plumbing::layer(&textures[(eye / layers) as usize], eye % layers));
        let resolved = textures.iter().map(whole).collect();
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
