//! The main thread's loop in a native program, which runs the display in a window, in a headset or
//! headless.

mod event_loop;
mod xr_session;

use crate::display::DisplayState;
use crate::messages::{DisplayMessage, KernelMessage};
use crate::notifications::Notifications;
use crate::window::Window;
use madake_kit::Stereo;
use madake_module::{Error, Result, Waker, catch_panic};
use std::sync::OnceLock;
use winit::application::ApplicationHandler;
use winit::dpi::LogicalSize;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, ControlFlow};
use winit::window::{WindowAttributes, WindowId};
use xr_session::XrSession;

pub(crate) fn run(mut display: DisplayState, window_waker: &OnceLock<Waker>) {
    let wants_headset = display.settings.stereo == Stereo::Xr;
    let mut xr_session = if wants_headset { XrSession::begin(&mut display) } else { None };
    if !display.settings.window && xr_session.is_none() {
        display.to_kernel.send(KernelMessage::HasWindow(false));
        let Some(reply) = display.run_until_window_is_wanted() else { return };
        // The request is answered when it is next handled: by the window, or after that has failed.
        display.to_display.send(DisplayMessage::OpenWindow(reply));
        display.settings.window = true;
        display.settings.may_run_without_window = true;
        display.is_on_screen = true;
    }
    if display.settings.window
        && let Err(why) = run_window(&mut display, &mut xr_session, window_waker)
        && !display.settings.may_run_without_window
    {
        display.to_kernel.warn(format!("{why}; the session goes on in the terminal"));
    }
    display.to_kernel.send(KernelMessage::HasWindow(false));
    while !display.has_stopped && xr_session.is_some() {
        display.drain_inbox();
        display.notifications = Notifications::default();
        XrSession::step(&mut xr_session, &mut display);
    }
    drop(xr_session);
    display.run_headless();
}

/// Runs the window until the viewer stops. The error says why the window failed or could not open.
fn run_window(
    display: &mut DisplayState,
    xr_session: &mut Option<XrSession>,
    window_waker: &OnceLock<Waker>,
) -> Result<()> {
    let events = event_loop::create()?;
    let proxy = events.create_proxy();
    window_waker.get_or_init(|| Waker::new(move || _ = proxy.send_event(())));
    let mut app = DesktopApp { display, xr_session, window: None, failure: None };
    let ended =
        catch_panic(|| events.run_app(&mut app)).and_then(|result| result.map_err(Error::new));
    if let Some(window) = app.window {
        window.close(app.display);
    }
    ended.map_err(|why| format!("the window has failed: {why}"))?;
    app.failure.map_or(Ok(()), Err)
}

/// Ends the event loop. On Windows it would otherwise first wait for one more event.
fn exit(events: &ActiveEventLoop) {
    events.set_control_flow(ControlFlow::Poll);
    events.exit();
}

struct DesktopApp<'a> {
    display: &'a mut DisplayState,
    xr_session: &'a mut Option<XrSession>,
    window: Option<Window>,
    failure: Option<Error>,
}

impl DesktopApp<'_> {
    fn fail(&mut self, events: &ActiveEventLoop, why: Error) {
        self.failure = Some(format!("no window, because {why}").into());
        exit(events);
    }
}

impl ApplicationHandler for DesktopApp<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        if self.window.is_some() {
            return;
        }
        let [width, height] = [self.display.settings.size.width, self.display.settings.size.height]
            .map(|side| f64::from(side) / self.display.pixels_per_point);
        let attributes = WindowAttributes::default()
            .with_title("Madake")
            .with_inner_size(LogicalSize::new(width, height));
        // The desktop finds the program's menu entry and icon by this name.
        #[cfg(target_os = "linux")]
        let attributes = winit::platform::wayland::WindowAttributesExtWayland::with_name(
            attributes, "madake", "madake",
        );
        match Window::open(events, attributes, self.display) {
            Ok(window) => self.window.insert(window).is_mirror = self.xr_session.is_some(),
            Err(why) => self.fail(events, why),
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        if let Some(window) = &mut self.window
            && let Err(why) = window.handle_event(event, self.display)
        {
            self.fail(events, why);
        }
    }

    /// After the Dock's Quit, macOS ends the process as soon as this returns. So the session is left first.
    fn exiting(&mut self, _: &ActiveEventLoop) {
        if cfg!(target_os = "macos") && self.failure.is_none() && !self.display.has_stopped {
            self.display.to_kernel.send(KernelMessage::Quit);
            self.display.run_headless();
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        if self.failure.is_some() {
            return;
        }
        let needs_redraw = self.display.drain_inbox() || self.xr_session.is_some();
        if self.display.has_stopped {
            return exit(events);
        }
        XrSession::step(self.xr_session, self.display);
        if self.xr_session.is_none() && self.display.drop_lost_gpu() {
            if let Some(window) = self.window.take() {
                window.close(self.display);
            }
            self.resumed(events);
        }
        let Some(window) = &mut self.window else { return };
        if needs_redraw {
            window.redraw();
        }
        window.is_mirror = self.xr_session.is_some();
        let wait = window.schedule_frame();
        events.set_control_flow(if window.is_mirror { ControlFlow::Poll } else { wait });
    }
}
