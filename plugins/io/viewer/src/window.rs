//! The window's event loop, which draws a frame only when something has changed.

mod event_loop;
mod input;
mod surface;

use crate::display::DisplayState;
use crate::gui::Gui;
use crate::messages::KernelMessage;
use crate::xr_session::XrSession;
use input::InputRouter;
use madake_module::{Error, Result, Waker, catch_panic};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use surface::{AcquiredFrame, WindowSurface};
use wgpu::PresentMode;
use winit::application::ApplicationHandler;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, ControlFlow};
use winit::window::WindowId;

/// The minimum time between frames. Where presenting does not wait for vsync, this keeps a moving
/// scene from occupying every core.
const MIN_FRAME_INTERVAL: Duration = Duration::from_millis(7);
/// The minimum time between the window's frames while it mirrors a headset, which has priority.
const MIN_MIRROR_FRAME_INTERVAL: Duration = Duration::from_millis(33);

/// Runs the window until the viewer stops. The error says why the window failed or could not open.
pub(crate) fn run(
    display: &mut DisplayState,
    xr_session: &mut Option<XrSession>,
    window_waker: &OnceLock<Waker>,
) -> Result<()> {
    let events = event_loop::create()?;
    let proxy = events.create_proxy();
    window_waker.get_or_init(|| Waker::new(move || _ = proxy.send_event(())));
    let mut app = WindowApp {
        display,
        xr_session,
        open: None,
        input: InputRouter::default(),
        last_frame: None,
        next_frame: None,
        failure: None,
    };
    let ended =
        catch_panic(|| events.run_app(&mut app)).and_then(|result| result.map_err(Error::new));
    app.input.gestures.release(app.display);
    ended.map_err(|why| format!("the window has failed: {why}"))?;
    app.failure.map_or(Ok(()), Err)
}

struct WindowApp<'a> {
    display: &'a mut DisplayState,
    /// The headset's session. While there is one, the window mirrors its left eye.
    xr_session: &'a mut Option<XrSession>,
    /// The GUI comes first because it owns the clipboard, which must be dropped before the window.
    open: Option<(Gui, WindowSurface)>,
    input: InputRouter,
    last_frame: Option<Instant>,
    next_frame: Option<Instant>,
    failure: Option<Error>,
}

impl WindowApp<'_> {
    fn draw(&mut self) -> Result<()> {
        let Some((gui, surface)) = &mut self.open else { return Ok(()) };
        let Some(size) = surface.size() else { return Ok(()) };
        let display = &mut *self.display;
        let gestures = &mut self.input.gestures;
        let is_mirror = self.xr_session.is_some();
        self.last_frame = Some(Instant::now());
        let frame = match surface.acquire(
            size,
            if is_mirror { PresentMode::AutoNoVsync } else { PresentMode::AutoVsync },
        )? {
            AcquiredFrame::Ready(frame) => frame,
            AcquiredFrame::TryAgain => {
                self.redraw();
                return Ok(());
            }
            AcquiredFrame::Hidden => return Ok(()),
        };
        display.settings.size = size;
        let now = display.clock.now();
        if !is_mirror {
            display.navigation.camera.size = display.settings.eye_size();
            display.navigation.camera.panel_width = gui.panel_width();
            display.advance(now);
        }
        let (overlay, changes_at) = gui.run(&surface.window, display, gestures);
        if !is_mirror {
            gestures.update_pointer(display);
            let camera = display.navigation.camera;
            let has_two_eyes = display.settings.has_two_eyes();
            display.render(
                camera.render_view(has_two_eyes, overlay.pixels_per_point.into()),
                camera.panel_width,
            )?;
            display.frames += 1;
        }
        if let Some(gpu) = &mut display.gpu {
            gpu.compose(&frame.texture, 0, display.settings.stereo.into(), Some(&overlay));
        }
        std::thread::sleep(display.settings.stall);
        surface.present(frame);
        display.to_kernel.send(KernelMessage::WantSnapshot);

        self.next_frame = changes_at;
        if display.scene.is_moving() || !display.navigation.rests_from(now) {
            self.redraw();
        }
        Ok(())
    }

    fn redraw(&mut self) {
        self.next_frame = Some(Instant::now());
    }

    fn fail(&mut self, events: &ActiveEventLoop, why: Error) {
        self.failure = Some(format!("no window, because {why}").into());
        events.exit();
    }
}

impl ApplicationHandler for WindowApp<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        if self.open.is_none() {
            match WindowSurface::open(events, self.display) {
                Ok(surface) => self.open = Some((Gui::new(&surface.window), surface)),
                Err(why) => return self.fail(events, why),
            }
            self.display.to_kernel.send(KernelMessage::HasWindow(true));
            self.redraw();
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some((gui, _)) = &self.open else { return };
        match event {
            WindowEvent::CloseRequested => self.display.to_kernel.send(KernelMessage::Quit),
            WindowEvent::Destroyed => self.fail(events, "another program has destroyed it".into()),
            WindowEvent::RedrawRequested => {
                self.draw().unwrap_or_else(|why| self.fail(events, why))
            }
            event => {
                // Shortcuts take effect during a frame, so draw one first: the click must use the
                // tool that an earlier key press selected.
                if matches!(event, WindowEvent::MouseInput { .. }) && gui.has_unread_keys() {
                    self.draw().unwrap_or_else(|why| self.fail(events, why));
                }
                let Some((gui, surface)) = &mut self.open else { return };
                let event = self.input.handle(event, gui, self.display);
                if gui.handle_event(&surface.window, &event) {
                    self.redraw();
                }
            }
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        let has_headset = self.xr_session.is_some();
        if self.display.drain_inbox() || has_headset {
            self.redraw();
        }
        if self.display.has_stopped {
            return events.exit();
        }
        XrSession::step(self.xr_session, self.display);
        let min_interval = if has_headset { MIN_MIRROR_FRAME_INTERVAL } else { MIN_FRAME_INTERVAL };
        self.next_frame = self
            .next_frame
            .map(|due| self.last_frame.map_or(due, |last| due.max(last + min_interval)));
        if self.next_frame.take_if(|due| *due <= Instant::now()).is_some()
            && let Some((_, surface)) = &self.open
        {
            surface.window.request_redraw();
        }
        let wait = self.next_frame.map_or(ControlFlow::Wait, ControlFlow::WaitUntil);
        events.set_control_flow(if has_headset { ControlFlow::Poll } else { wait });
    }
}
