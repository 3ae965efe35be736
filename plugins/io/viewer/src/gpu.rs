//! The graphics adapter, and the two things that it draws on: a window and a picture.

mod pipelines;
mod renderer;
mod shadow;
mod upload;

use crate::camera::Camera;
use crate::display::{Request, Requests};
use crate::layout::Figure;
use madake_module::{Error, Result};
use madake_world::{Colour, viewer::Size};
use nalgebra::Matrix4;
use renderer::Renderer;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use wgpu::TextureUsages as Usages;

const PICTURE_FORMAT: wgpu::TextureFormat = wgpu::TextureFormat::Rgba8UnormSrgb;

/// One figure, once.
pub(crate) struct Drawing {
    pub(crate) figure: Arc<Figure>,
    /// From the figure to the eye.
    pub(crate) transform: Matrix4<f64>,
    pub(crate) colour: Option<Colour>,
    pub(crate) is_lit: bool,
}

pub(crate) struct Gpu {
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    renderer: Renderer,
}

impl Gpu {
    pub(crate) const NO_ADAPTER: &str =
        "there is no graphics adapter (install mesa-vulkan-drivers, or your card's Vulkan driver)";

    pub(crate) fn instance() -> wgpu::Instance {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        wgpu::Instance::new(descriptor.with_env())
    }

    pub(crate) fn open(
        instance: &wgpu::Instance,
        surface: Option<&wgpu::Surface>,
        requests: Requests,
    ) -> Result<Self> {
        let options =
            wgpu::RequestAdapterOptions { compatible_surface: surface, ..Default::default() };
        let adapter =
            pollster::block_on(instance.request_adapter(&options)).or(Err(Self::NO_ADAPTER))?;
        let descriptor =
            wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
        let (device, queue) =
            pollster::block_on(adapter.request_device(&descriptor)).map_err(Error::new)?;

        // By default wgpu panics. An error tends to come back with every frame, so one is told.
        let (has_told, listener) = (AtomicBool::new(false), requests.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            if !has_told.swap(true, Ordering::Relaxed) {
                let words = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
                listener.send(Request::Warn(format!("the picture may be incomplete: {words}")));
            }
        }));
        Ok(Self { renderer: Renderer::new(&device, &queue, requests), adapter, device, queue })
    }

    /// Sets a window's surface up, and returns the format in which to draw on it.
    pub(crate) fn configure(
        &self,
        surface: &wgpu::Surface,
        size: Size,
    ) -> Result<wgpu::TextureFormat> {
        let configuration = surface.get_default_config(&self.adapter, size.width, size.height);
        let mut configuration = configuration.ok_or(Self::NO_ADAPTER)?;
        let offered = surface.get_capabilities(&self.adapter).formats;
        configuration.format =
            offered.into_iter().find(|it| it.is_srgb()).unwrap_or(configuration.format);
        let format = configuration.format.add_srgb_suffix();
        configuration.view_formats.push(format);
        configuration.present_mode = wgpu::PresentMode::AutoVsync;
        surface.configure(&self.device, &configuration);
        Ok(format)
    }

    pub(crate) fn present(
        &mut self,
        frame: wgpu::SurfaceTexture,
        format: wgpu::TextureFormat,
        camera: &Camera,
        drawings: Vec<Drawing>,
    ) {
        self.queue.submit([self.renderer.draw(&frame.texture, format, camera, drawings).finish()]);
        self.queue.present(frame);
    }

    pub(crate) fn photograph(
        &mut self,
        camera: &Camera,
        drawings: Vec<Drawing>,
    ) -> Result<image::RgbaImage> {
        let Size { width, height } = camera.size;
        let usage = Usages::RENDER_ATTACHMENT | Usages::COPY_SRC;
        let texture =
            self.device.create_texture(&describe_texture(camera.size, PICTURE_FORMAT, usage));
        let row = (width * 4).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let buffer = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: u64::from(row) * u64::from(height),
            usage: wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ,
            mapped_at_creation: false,
        });
        let mut commands = self.renderer.draw(&texture, PICTURE_FORMAT, camera, drawings);
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(row), ..Default::default() };
        let destination = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout };
        commands.copy_texture_to_buffer(texture.as_image_copy(), destination, texture.size());
        self.queue.submit([commands.finish()]);

        let (sender, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
        self.device.poll(wgpu::PollType::wait_indefinitely()).map_err(Error::new)?;
        mapped.recv().map_err(Error::new)?.map_err(Error::new)?;
        let padded = buffer.get_mapped_range(..).map_err(Error::new)?;
        let rows: Vec<_> =
            padded.chunks(row as usize).map(|row| &row[..width as usize * 4]).collect();
        image::RgbaImage::from_raw(width, height, rows.concat())
            .ok_or("the picture is incomplete".into())
    }
}

fn describe_texture(
    size: Size,
    format: wgpu::TextureFormat,
    usage: Usages,
) -> wgpu::TextureDescriptor<'static> {
    wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: size.width, height: size.height, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
    }
}
