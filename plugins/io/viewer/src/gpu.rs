//! The GPU back end: renders an image for each eye, then composites the images onto a target.

mod batches;
mod compositor;
mod descriptors;
mod eye_targets;
mod layers;
mod materials;
mod passes;
mod pipelines;
mod renderer;
mod scan_texture;
mod scans;
mod shadows;
#[cfg(test)]
mod tests;
mod upload;

pub(crate) use compositor::GuiOverlay;

use crate::draw_list::DrawList;
use crate::messages::KernelSender;
use crate::settings::Settings;
use crate::stereo_layout::StereoLayout;
use compositor::Compositor;
use descriptors::COLOUR_FORMAT;
use madake_headset::GpuHandles;
use madake_module::{Error, Result};
use madake_world::viewer::Size;
use renderer::Renderer;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use wgpu::{DeviceType, Features, TextureUsages as Usages};

/// The features needed to render both eyes, with MSAA, in one pass.
const MULTIVIEW: Features = Features::MULTIVIEW.union(Features::MULTISAMPLE_ARRAY);

pub(crate) struct Gpu {
    renderer: Renderer,
    compositor: Compositor,
    pub(crate) handles: GpuHandles,
    pub(crate) has_multiview: bool,
    is_lost: Arc<AtomicBool>,
}

impl Gpu {
    pub(crate) fn no_adapter() -> String {
        if cfg!(target_family = "wasm") {
            "this browser has no WebGL2; turn on its hardware acceleration, or try another browser"
                .into()
        } else {
            format!("there is no graphics adapter ({})", madake_kit::remedies::GRAPHICS)
        }
    }

    /// On Windows, Direct3D 12 serves only where Vulkan has no adapter, since it is the less tested.
    pub(crate) fn instance() -> wgpu::Instance {
        let with_backends = |backends| {
            let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
            descriptor.flags = wgpu::InstanceFlags::empty();
            descriptor.backends = backends;
            wgpu::Instance::new(descriptor.with_env())
        };
        let has_adapter = |instance: &wgpu::Instance| {
            !pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all())).is_empty()
        };
        let prefers_vulkan = cfg!(windows) && wgpu::Backends::from_env().is_none();
        let vulkan = prefers_vulkan.then(|| with_backends(wgpu::Backends::VULKAN));
        vulkan.filter(has_adapter).unwrap_or_else(|| with_backends(wgpu::Backends::all()))
    }

    /// Requests only what WebGL2 has, so that the same renderer can run in a browser. The exceptions
    /// are the sizes of textures and buffers, and whichever [`MULTIVIEW`] features the adapter has.
    pub(crate) fn device_descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
        let required_features = adapter.features() & MULTIVIEW;
        let offered = adapter.limits();
        let required_limits = wgpu::Limits {
            max_buffer_size: offered.max_buffer_size,
            max_multiview_view_count: offered.max_multiview_view_count,
            ..wgpu::Limits::downlevel_webgl2_defaults().using_resolution(offered)
        };
        wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() }
    }

    pub(crate) fn find(
        instance: wgpu::Instance,
        surface: Option<&wgpu::Surface>,
    ) -> Result<GpuHandles> {
        let power_preference =
            wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let options = wgpu::RequestAdapterOptions {
            compatible_surface: surface,
            power_preference,
            ..Default::default()
        };
        let adapter = pollster::block_on(instance.request_adapter(&options))
            .map_err(|_| Self::no_adapter())?;
        let (device, queue) =
            pollster::block_on(adapter.request_device(&Self::device_descriptor(&adapter)))
                .map_err(Error::new)?;
        Ok(GpuHandles { instance, adapter, device, queue })
    }

    pub(crate) fn new(
        handles: GpuHandles,
        multiview: Option<bool>,
        to_kernel: &KernelSender,
    ) -> Self {
        let GpuHandles { adapter, device, queue, .. } = &handles;
        // On a software adapter multiview saves nothing, and Mesa 22.3's software driver sends
        // clipped triangles to the wrong eye.
        let wants_multiview =
            multiview.unwrap_or(adapter.get_info().device_type != DeviceType::Cpu);
        // wgpu's default handler panics. An error tends to recur on every frame, so only the first
        // is reported.
        let has_warned = AtomicBool::new(false);
        let listener = to_kernel.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            if !has_warned.swap(true, Ordering::Relaxed) {
                let words = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
                listener.warn(format!("the picture may be incomplete: {words}"));
            }
        }));
        let is_lost = Arc::<AtomicBool>::default();
        let flag = is_lost.clone();
        device.set_device_lost_callback(move |_, _| flag.store(true, Ordering::Relaxed));
        Self {
            is_lost,
            renderer: Renderer::new(device, queue, to_kernel.clone()),
            compositor: Compositor::new(device, queue),
            has_multiview: wants_multiview && device.features().contains(MULTIVIEW),
            handles,
        }
    }

    /// Returns the GPU in `slot`. If the slot is empty, first fills it from `find`'s handles.
    pub(crate) fn get_or_find<'a>(
        slot: &'a mut Option<Self>,
        settings: &Settings,
        to_kernel: &KernelSender,
        find: impl FnOnce() -> Result<GpuHandles>,
    ) -> Result<&'a mut Self> {
        Ok(match slot {
            Some(gpu) => gpu,
            none => none.insert(Self::new(find()?, settings.multiview, to_kernel)),
        })
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }

    /// Renders the eye images, and returns the number of triangles that passed frustum culling.
    pub(crate) fn render(&mut self, draw_list: &DrawList) -> u64 {
        self.compositor.set_distortion(draw_list.view.distortion);
        self.renderer.draw(draw_list, self.has_multiview)
    }

    /// Composites the last rendered eye images onto a layer of `target`, with the GUI over each.
    pub(crate) fn compose(
        &mut self,
        target: &wgpu::Texture,
        layer: u32,
        stereo_layout: StereoLayout,
        overlay: Option<&GuiOverlay>,
    ) {
        self.compositor.compose(self.renderer.eye_images(), target, layer, stereo_layout, overlay);
    }

    /// Blocks until the GPU has finished all submitted work.
    pub(crate) fn finish(&self) -> Result<()> {
        self.handles.device.poll(wgpu::PollType::wait_indefinitely()).map_err(Error::new)?;
        Ok(())
    }

    /// Composites the last rendered eye images, without the GUI, and copies the result to the CPU.
    pub(crate) fn read_back(
        &mut self,
        size: Size,
        stereo_layout: StereoLayout,
    ) -> Result<image::RgbaImage> {
        let Size { width, height } = size;
        let usage = Usages::RENDER_ATTACHMENT | Usages::COPY_SRC;
        let texture = self.handles.device.create_texture(&descriptors::describe_texture(
            size,
            COLOUR_FORMAT,
            usage,
        ));
        self.compose(&texture, 0, stereo_layout, None);

        let GpuHandles { device, queue, .. } = &self.handles;
        let row = (width * 4).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let usage = wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ;
        let buffer = descriptors::empty_buffer(device, usage, u64::from(row) * u64::from(height));
        let mut commands = device.create_command_encoder(&Default::default());
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(row), ..Default::default() };
        let destination = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout };
        commands.copy_texture_to_buffer(texture.as_image_copy(), destination, texture.size());
        queue.submit([commands.finish()]);

        let (sender, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        self.finish()?;
        mapped.recv().map_err(Error::new)?.map_err(Error::new)?;
        let padded = buffer.get_mapped_range(..).map_err(Error::new)?;
        let rows =
            Vec::from_iter(padded.chunks(row as usize).map(|row| &row[..width as usize * 4]));
        image::RgbaImage::from_raw(width, height, rows.concat())
            .ok_or("the picture is incomplete".into())
    }
}
