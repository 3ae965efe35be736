//! The multisampled attachments and resolve targets of the passes that render the eye images.

use super::descriptors::COLOUR_FORMAT;
use super::descriptors::{self, DEPTH_FORMAT, PassTargets, RENDER_AND_SAMPLE};
use super::layers::DepthLayers;
use super::pipelines::{BOTH_EYES, MSAA_SAMPLES};
use madake_world::viewer::Size;
use std::cell::OnceCell;
use wgpu::{TextureUsages, TextureView};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EyeTargetFormat {
    pub(super) size: Size,
    pub(super) eyes: u32,
    pub(super) is_multiview: bool,
}

pub(super) struct EyeTargets {
    pub(super) format: EyeTargetFormat,
    /// The resolved images of the left and the right eye. In mono, both view the same texture.
    pub(super) eye_images: [TextureView; 2],
    /// Created when something see-through is first drawn.
    pub(super) layers: OnceCell<DepthLayers>,
    /// The depths of the opaque meshes, with the eyes side by side. Created when a scan is first drawn.
    pub(super) opaque_depths: OnceCell<TextureView>,
    colour: TextureView,
    depth: TextureView,
    /// The resolve target of each pass: one for each eye, or one with two layers for multiview.
    resolved: Vec<TextureView>,
}

impl EyeTargets {
    pub(super) fn new(device: &wgpu::Device, format: EyeTargetFormat) -> Self {
        let create = |texels, usage, layers, sample_count| {
            let mut descriptor = descriptors::describe_texture(format.size, texels, usage);
            descriptor.size.depth_or_array_layers = layers;
            descriptor.sample_count = sample_count;
            device.create_texture(&descriptor)
        };
        let layers = if format.is_multiview { format.eyes } else { 1 };
        let whole = |texture: &wgpu::Texture| texture.create_view(&Default::default());
        let [colour, depth] = [COLOUR_FORMAT, DEPTH_FORMAT].map(|texels| {
            whole(&create(texels, TextureUsages::RENDER_ATTACHMENT, layers, MSAA_SAMPLES))
        });
        // Each pass gets its own texture, because some drivers can resolve only to layer 0.
        let textures = Vec::from_iter(
            (0..format.eyes / layers).map(|_| create(COLOUR_FORMAT, RENDER_AND_SAMPLE, layers, 1)),
        );
        let eye_images = [0, format.eyes - 1]
            .map(|eye| descriptors::layer(&textures[(eye / layers) as usize], eye % layers));
        let resolved = textures.iter().map(whole).collect();
        Self {
            format,
            eye_images,
            layers: OnceCell::new(),
            opaque_depths: OnceCell::new(),
            colour,
            depth,
            resolved,
        }
    }

    pub(super) fn passes(&self) -> impl Iterator<Item = PassTargets<'_>> {
        self.resolved.iter().map(|resolved| PassTargets {
            colour: Some(&self.colour),
            resolved: Some(resolved),
            depth: Some(&self.depth),
            multiview_mask: BOTH_EYES.filter(|_| self.format.is_multiview),
        })
    }
}
