//! The window's swapchain, which is reconfigured on a resize and recreated if it is lost.

use crate::display::DisplayState;
use crate::gpu::Gpu;
use madake_headset::GpuHandles;
use madake_module::{Error, Result};
use madake_world::viewer::Size;
use std::sync::Arc;
use wgpu::{CurrentSurfaceTexture as Acquired, PresentMode};
use winit::dpi::PhysicalSize;
use winit::event_loop::ActiveEventLoop;
use winit::window::{Window, WindowAttributes};

pub(super) enum AcquiredFrame {
    Ready(wgpu::SurfaceTexture),
    TryAgain,
    /// The window is occluded. The window system sends an event when it is visible again.
    Hidden,
}

pub(super) struct WindowSurface {
    pub(super) window: Arc<Window>,
    surface: wgpu::Surface<'static>,
    handles: GpuHandles,
    configured: Option<(Size, PresentMode)>,
}

impl WindowSurface {
    /// Opens the window. Also selects the display's GPU, unless a headset has already done so.
    pub(super) fn open(
        events: &ActiveEventLoop,
        attributes: WindowAttributes,
        display: &mut DisplayState,
    ) -> Result<Self> {
        let window = Arc::new(events.create_window(attributes).map_err(Error::new)?);
        let instance =
            display.gpu.as_ref().map_or_else(Gpu::instance, |gpu| gpu.handles.instance.clone());
        let surface = instance.create_surface(window.clone()).map_err(|_| Gpu::no_adapter())?;
        let find = || Gpu::find(instance, Some(&surface));
        let gpu = Gpu::get_or_find(&mut display.gpu, &display.settings, &display.to_kernel, find)?;
        Ok(Self { window, surface, handles: gpu.handles.clone(), configured: None })
    }

    /// The window's size in pixels, clamped to the GPU's texture limit. None while it is minimised.
    pub(super) fn size(&self) -> Option<Size> {
        let size = physical_size(&self.window);
        let limit = self.handles.device.limits().max_texture_dimension_2d;
        let size = Size { width: size.width.min(limit), height: size.height.min(limit) };
        (size.width > 0 && size.height > 0 && self.window.is_minimized() != Some(true))
            .then_some(size)
    }

    pub(super) fn acquire(&mut self, size: Size, mode: PresentMode) -> Result<AcquiredFrame> {
        if self.configured.replace((size, mode)) != Some((size, mode)) {
            self.configure(size, mode)?;
        }
        match self.surface.get_current_texture() {
            Acquired::Success(frame) | Acquired::Suboptimal(frame) => {
                return Ok(AcquiredFrame::Ready(frame));
            }
            Acquired::Occluded => return Ok(AcquiredFrame::Hidden),
            Acquired::Timeout => {}
            Acquired::Outdated => self.configured = None,
            Acquired::Lost => {
                self.surface = self
                    .handles
                    .instance
                    .create_surface(self.window.clone())
                    .map_err(Error::new)?;
                self.configured = None;
            }
            Acquired::Validation => return Err("the graphics driver refuses to draw in it".into()),
        }
        Ok(AcquiredFrame::TryAgain)
    }

    pub(super) fn present(&self, frame: wgpu::SurfaceTexture) {
        // On Wayland this holds back the frames of a hidden window, whose `present` would block.
        self.window.pre_present_notify();
        self.handles.queue.present(frame);
    }

    fn configure(&self, size: Size, mode: PresentMode) -> Result<()> {
        let GpuHandles { adapter, device, .. } = &self.handles;
        let mut wanted = self
            .surface
            .get_default_config(adapter, size.width, size.height)
            .ok_or_else(Gpu::no_adapter)?;
        let offered = self.surface.get_capabilities(adapter).formats;
        wanted.format =
            offered.into_iter().find(|format| format.is_srgb()).unwrap_or(wanted.format);
        if !wanted.format.is_srgb() {
            wanted.view_formats.push(wanted.format.add_srgb_suffix());
        }
        wanted.present_mode = mode;
        self.surface.configure(device, &wanted);
        Ok(())
    }
}

#[cfg(not(target_family = "wasm"))]
fn physical_size(window: &Window) -> PhysicalSize<u32> {
    window.inner_size()
}

/// While a browser's developer tools emulate a phone, winit's size is that on the real screen. So this
/// scales the canvas's own size, unless winit's differs only by being rounded more exactly.
#[cfg(target_family = "wasm")]
fn physical_size(window: &Window) -> PhysicalSize<u32> {
    use winit::{dpi::LogicalSize, platform::web::WindowExtWebSys};
    let exact = window.inner_size();
    let Some(canvas) = window.canvas() else { return exact };
    let scale = window.scale_factor();
    let scaled: PhysicalSize<u32> =
        LogicalSize::new(canvas.client_width(), canvas.client_height()).to_physical(scale);
    if f64::from(scaled.width.abs_diff(exact.width)) <= scale.ceil() { exact } else { scaled }
}

/// The canvas's picture as a PNG file. It is blank unless it has been presented in the present task.
#[cfg(target_family = "wasm")]
pub(super) fn canvas_as_png(window: &Window) -> Option<Vec<u8>> {
    use winit::platform::web::WindowExtWebSys;
    let url = window.canvas()?.to_data_url().ok()?;
    let bytes = web_sys::window()?.atob(url.split_once(',')?.1).ok()?;
    Some(bytes.chars().map(|byte| byte as u8).collect())
}
