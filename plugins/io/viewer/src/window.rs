//! The window's loop. It draws a frame only when something has changed.

mod input;
mod pane;

use crate::bridge::Request;
use crate::{display::Display, immersion::Immersion, interface::Interface};
use input::Input;
use madake_module::{Error, Result, Waker, catch_panic};
use pane::{Pane, Sheet};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use wgpu::PresentMode;
use winit::application::ApplicationHandler;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoop};
use winit::window::WindowId;

/// Where presenting does not wait for the screen, this keeps a moving scene from taking every core.
const SHORTEST_FRAME: Duration = Duration::from_millis(7);
/// The same beside a headset, whose frames matter more.
const SHORTEST_MIRRORED_FRAME: Duration = Duration::from_millis(33);

/// Shows the window until the viewer stops, or says why there can be none.
pub(crate) fn run(
    display: &mut Display,
    immersion: &mut Option<Immersion>,
    nudge: &OnceLock<Waker>,
) -> Result<()> {
    let no_display =
        "no window, because there is no display (to make one on a server, install xvfb)";
    let no_library = |why| {
        format!(
            "no window, because a library is missing (install libxkbcommon-x11-0, libxcursor1 and libxi6): {why}"
        )
    };
    // winit panics when it cannot load its keyboard library.
    let events = catch_panic(EventLoop::new).map_err(no_library)?.map_err(|why| {
        let why = why.to_string();
        if why.contains(".so") { no_library(Error::new(why)) } else { no_display.to_owned() }
    })?;
    let proxy = events.create_proxy();
    nudge.get_or_init(|| Waker::new(move || _ = proxy.send_event(())));
    let (shown, input, last_frame, failure) = Default::default();
    let mut app = App { display, immersion, shown, input, last_frame, next_frame: None, failure };
    let ended = catch_panic(|| events.run_app(&mut app)).and_then(|it| it.map_err(Error::new));
    app.input.gestures.release(app.display);
    ended.map_err(|why| format!("the window has failed: {why}"))?;
    app.failure.map_or(Ok(()), Err)
}

struct App<'a> {
    display: &'a mut Display,
    /// With one, the window mirrors its left eye.
    immersion: &'a mut Option<Immersion>,
    /// The interface holds the clipboard, which must go before the window.
    shown: Option<(Interface, Pane)>,
    input: Input,
    last_frame: Option<Instant>,
    next_frame: Option<Instant>,
    failure: Option<Error>,
}

impl App<'_> {
    fn draw(&mut self) -> Result<()> {
        let Some((interface, pane)) = &mut self.shown else { return Ok(()) };
        let Some(size) = pane.size() else { return Ok(()) };
        let (display, gestures, is_mirror) =
            (&mut *self.display, &mut self.input.gestures, self.immersion.is_some());
        self.last_frame = Some(Instant::now());
        let sheet = match pane.acquire(
            size,
            if is_mirror { PresentMode::AutoNoVsync } else { PresentMode::AutoVsync },
        )? {
            Sheet::Ready(sheet) => sheet,
            Sheet::TryAgain => {
                self.redraw();
                return Ok(());
            }
            Sheet::Hidden => return Ok(()),
        };
        display.settings.size = size;
        let now = display.clock.now();
        if !is_mirror {
            (display.guide.camera.size, display.guide.camera.covered) =
                (display.settings.eye_size(), interface.covered());
            display.advance(now);
        }
        let (overlay, changes_at) = interface.run(&pane.window, display, gestures);
        if !is_mirror {
            gestures.show(display);
            let (camera, has_two_eyes) = (display.guide.camera, display.settings.has_two_eyes());
            display.render(
                camera.vantage(has_two_eyes, overlay.pixels_per_point.into()),
                camera.covered,
            )?;
            display.frames += 1;
        }
        if let Some(gpu) = &mut display.gpu {
            gpu.compose(&sheet.texture, 0, display.settings.stereo.into(), Some(&overlay));
        }
        std::thread::sleep(display.settings.stall);
        pane.present(sheet);
        display.requests.send(Request::Snapshot);

        self.next_frame = changes_at;
        if display.scenery.is_moving() || !display.guide.rests_from(now) {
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

impl ApplicationHandler for App<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        if self.shown.is_none() {
            match Pane::open(events, self.display) {
                Ok(pane) => self.shown = Some((Interface::new(&pane.window), pane)),
                Err(why) => return self.fail(events, why),
            }
            self.display.requests.send(Request::Window(true));
            self.redraw();
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let Some((interface, _)) = &self.shown else { return };
        match event {
            WindowEvent::CloseRequested => self.display.requests.send(Request::Quit),
            WindowEvent::Destroyed => self.fail(events, "another program has destroyed it".into()),
            WindowEvent::RedrawRequested => {
                self.draw().unwrap_or_else(|why| self.fail(events, why))
            }
            event => {
                // Keys take effect in a frame, and a click must find the tool that they chose.
                if matches!(event, WindowEvent::MouseInput { .. }) && interface.has_unread_keys() {
                    self.draw().unwrap_or_else(|why| self.fail(events, why));
                }
                let Some((interface, pane)) = &mut self.shown else { return };
                let event = self.input.handle(event, interface, self.display);
                if interface.take_in(&pane.window, &event) {
                    self.redraw();
                }
            }
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        let is_immersed = self.immersion.is_some();
        if self.display.obey_waiting() || is_immersed {
            self.redraw();
        }
        if self.display.has_stopped {
            return events.exit();
        }
        Immersion::step(self.immersion, self.display);
        let shortest = if is_immersed { SHORTEST_MIRRORED_FRAME } else { SHORTEST_FRAME };
        self.next_frame =
            self.next_frame.map(|due| self.last_frame.map_or(due, |last| due.max(last + shortest)));
        if self.next_frame.take_if(|due| *due <= Instant::now()).is_some() {
            self.shown.iter().for_each(|(_, pane)| pane.window.request_redraw());
        }
        let rest = self.next_frame.map_or(ControlFlow::Wait, ControlFlow::WaitUntil);
        events.set_control_flow(if is_immersed { ControlFlow::Poll } else { rest });
    }
}
