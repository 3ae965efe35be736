//! A window on the desktop, or a canvas in a page. It draws a frame only when something has changed.

mod input;
mod surface;
mod touch;

use crate::display::DisplayState;
use crate::gui::Gui;
use crate::messages::KernelMessage;
use input::InputRouter;
use madake_module::Result;
use surface::{AcquiredFrame, WindowSurface};
use web_time::{Duration, Instant};
use wgpu::PresentMode;
use winit::event::{Touch, TouchPhase, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow};
use winit::keyboard::NamedKey;
use winit::window::{Fullscreen, WindowAttributes};

/// The minimum time between frames. Where presenting does not wait for vsync, this keeps a moving
/// scene from occupying every core.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(7);
/// The minimum time between the window's frames while it mirrors a headset, which has priority.
const MIN_MIRROR_FRAME_INTERVAL: Duration = Duration::from_millis(33);

pub(crate) struct Window {
    /// The GUI comes first because it owns the clipboard, which must be dropped before the window.
    gui: Gui,
    surface: WindowSurface,
    input: InputRouter,
    /// Whether the window shows the left eye of a headset, and renders nothing of its own.
    pub(crate) is_mirror: bool,
    last_frame: Option<Instant>,
    next_frame: Option<Instant>,
}

impl Window {
    pub(crate) fn open(
        events: &ActiveEventLoop,
        attributes: WindowAttributes,
        display: &mut DisplayState,
    ) -> Result<Self> {
        let surface = WindowSurface::open(events, attributes, display)?;
        display.to_kernel.send(KernelMessage::HasWindow(true));
        Ok(Self {
            gui: Gui::new(&surface.window),
            surface,
            input: InputRouter::default(),
            is_mirror: false,
            last_frame: None,
            next_frame: Some(Instant::now()),
        })
    }

    /// Lets go of whatever the user is dragging.
    pub(crate) fn close(mut self, display: &mut DisplayState) {
        self.input.gestures.cancel(display);
        // On Windows, only a running event loop would destroy it.
        self.surface.window.set_visible(false);
    }

    /// After an error, the window is of no more use.
    pub(crate) fn handle_event(
        &mut self,
        event: WindowEvent,
        display: &mut DisplayState,
    ) -> Result<()> {
        match event {
            WindowEvent::CloseRequested => display.to_kernel.send(KernelMessage::Quit),
            WindowEvent::KeyboardInput { event, .. }
                if self.input.is_quit_shortcut(&event) && !display.settings.is_in_page =>
            {
                display.to_kernel.send(KernelMessage::Quit)
            }
            WindowEvent::KeyboardInput { event, .. }
                if event.logical_key == NamedKey::F11 && !display.settings.is_in_page =>
            {
                if event.state.is_pressed() && !event.repeat {
                    let window = &self.surface.window;
                    window.set_fullscreen(
                        window.fullscreen().is_none().then_some(Fullscreen::Borderless(None)),
                    );
                }
            }
            WindowEvent::Destroyed => return Err("another program has destroyed it".into()),
            WindowEvent::RedrawRequested => self.draw(display)?,
            event => {
                // Shortcuts and buttons take effect during a frame, so draw one first. A press must use
                // the tool that an earlier key has selected, and egui takes a click to be where the
                // pointer was last.
                let must_draw = match event {
                    WindowEvent::MouseInput { .. } => self.gui.has_unread_keys(),
                    WindowEvent::CursorMoved { .. }
                    | WindowEvent::Touch(Touch { phase: TouchPhase::Started, .. }) => {
                        self.gui.has_unread_clicks()
                    }
                    _ => false,
                };
                if must_draw {
                    self.draw(display)?;
                }
                let event = self.input.handle(event, &self.gui, display);
                if self.gui.handle_event(&self.surface.window, &event, display) {
                    self.redraw();
                }
            }
        }
        Ok(())
    }

    pub(crate) fn redraw(&mut self) {
        self.next_frame = Some(Instant::now());
    }

    /// Asks for a frame if one is due. Returns how long the event loop may then wait.
    pub(crate) fn schedule_frame(&mut self) -> ControlFlow {
        let min_interval =
            if self.is_mirror { MIN_MIRROR_FRAME_INTERVAL } else { MIN_FRAME_INTERVAL };
        self.next_frame = self
            .next_frame
            .map(|due| self.last_frame.map_or(due, |last| due.max(last + min_interval)));
        if self.next_frame.take_if(|due| *due <= Instant::now()).is_some() {
            self.surface.window.request_redraw();
        }
        self.next_frame.map_or(ControlFlow::Wait, ControlFlow::WaitUntil)
    }

    /// Fills the canvas with the two eyes' last images, side by side, each of the size `eye`.
    #[cfg(target_family = "wasm")]
    pub(crate) fn present_eyes(
        &mut self,
        eye: madake_world::viewer::Size,
        gpu: &mut crate::gpu::Gpu,
    ) -> Result<()> {
        let both = madake_world::viewer::Size { width: 2 * eye.width, ..eye };
        if let AcquiredFrame::Ready(frame) = self.surface.acquire(both, PresentMode::AutoVsync)? {
            gpu.compose(&frame.texture, 0, crate::stereo_layout::StereoLayout::SideBySide, None);
            self.surface.present(frame);
        }
        Ok(())
    }

    /// WebGL cannot wait for a texture to be read back, so this draws one frame with no GUI, and takes that.
    #[cfg(target_family = "wasm")]
    fn download_picture(
        &mut self,
        frame: wgpu::SurfaceTexture,
        display: &mut DisplayState,
    ) -> Result<()> {
        let layout = display.settings.stereo.into();
        display.render_picture()?.compose(&frame.texture, 0, layout, None);
        self.surface.present(frame);
        match surface::canvas_as_png(&self.surface.window) {
            Some(png) => display
                .to_kernel
                .send(KernelMessage::Page(crate::page_dialogs::PageRequest::DownloadPicture(png))),
            None => display
                .to_kernel
                .warn("the browser has refused the picture; use its own screenshot"),
        }
        self.redraw();
        Ok(())
    }

    fn draw(&mut self, display: &mut DisplayState) -> Result<()> {
        let Some(size) = self.surface.size() else { return Ok(()) };
        self.last_frame = Some(Instant::now());
        let mode = if self.is_mirror { PresentMode::AutoNoVsync } else { PresentMode::AutoVsync };
        let frame = match self.surface.acquire(size, mode)? {
            AcquiredFrame::Ready(frame) => frame,
            AcquiredFrame::TryAgain => {
                self.redraw();
                return Ok(());
            }
            AcquiredFrame::Hidden => return Ok(()),
        };
        if std::mem::replace(&mut display.settings.size, size) != size {
            display.to_kernel.send(KernelMessage::Resized(size));
        }
        let now = display.clock.now();
        if !self.is_mirror {
            display.navigation.camera.size = display.settings.eye_size();
            display.navigation.camera.covered = self.gui.covered();
            display.advance(now);
        }
        #[cfg(target_family = "wasm")]
        if std::mem::take(&mut display.wants_picture) {
            return self.download_picture(frame, display);
        }
        display.pixels_per_point = self.gui.pixels_per_point();
        let gestures = &mut self.input.gestures;
        let (overlay, changes_at) = self.gui.run(&self.surface.window, display, gestures);
        if !self.is_mirror {
            gestures.update_pointer(display);
            let camera = display.navigation.camera;
            let has_two_eyes = display.settings.has_two_eyes();
            display.render(
                camera.render_view(has_two_eyes, overlay.pixels_per_point.into()),
                camera.covered,
            )?;
            display.frames += 1;
        }
        if let Some(gpu) = &mut display.gpu {
            gpu.compose(&frame.texture, 0, display.settings.stereo.into(), Some(&overlay));
        }
        if !display.settings.stall.is_zero() {
            std::thread::sleep(display.settings.stall);
        }
        self.surface.present(frame);
        display.to_kernel.send(KernelMessage::WantSnapshot);

        self.next_frame = changes_at;
        if display.scene.is_moving() || display.wants_picture || !display.navigation.rests_from(now)
        {
            self.redraw();
        }
        Ok(())
    }
}
