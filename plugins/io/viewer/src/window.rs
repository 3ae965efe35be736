//! The window, and the user's hand in it.

use crate::display::{Display, Request};
use crate::gestures::{Gestures, Grip};
use crate::{gpu::Gpu, layout::Layout};
use madake_module::{Error, Result, Waker, catch_panic};
use madake_world::{directory::ObjectId, environment::Action, viewer::Size};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use wgpu::CurrentSurfaceTexture as Acquired;
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::event::{ElementState, MouseButton, MouseScrollDelta, WindowEvent};
use winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoop};
use winit::window::{Window, WindowId};

/// A touchpad's pixels to one click of a wheel.
const PIXELS_PER_STEP: f64 = 50.0;
/// Where presenting does not wait for the screen, this keeps a moving scene from taking every core.
const SHORTEST_FRAME: Duration = Duration::from_millis(7);

/// Shows the window until the viewer stops, or says why there can be none.
pub(crate) fn run(display: &mut Display, nudge: &OnceLock<Waker>) -> Result<()> {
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
    let (pane, gestures, is_shift_down, next_frame, failure) = Default::default();
    let mut app = App { display, pane, gestures, is_shift_down, next_frame, failure };
    let ended = catch_panic(|| events.run_app(&mut app)).and_then(|it| it.map_err(Error::new));
    app.release();
    ended.map_err(|why| format!("the window has failed: {why}"))?;
    app.failure.map_or(Ok(()), Err)
}

struct Pane {
    window: Arc<Window>,
    instance: wgpu::Instance,
    surface: wgpu::Surface<'static>,
    /// The size and format that the surface is set up for.
    configured: Option<(Size, wgpu::TextureFormat)>,
}

struct App<'a> {
    display: &'a mut Display,
    pane: Option<Pane>,
    gestures: Gestures,
    is_shift_down: bool,
    /// Set while something moves. A still scene draws no frames.
    next_frame: Option<Instant>,
    failure: Option<Error>,
}

impl App<'_> {
    fn open(&mut self, events: &ActiveEventLoop) -> Result<Pane> {
        let Size { width, height } = self.display.camera.size;
        let attributes = Window::default_attributes().with_title("Madake");
        let attributes = attributes.with_inner_size(PhysicalSize::new(width, height));
        let window = Arc::new(events.create_window(attributes).map_err(Error::new)?);
        let instance = Gpu::instance();
        let surface = instance.create_surface(window.clone()).map_err(|_| Gpu::NO_ADAPTER)?;
        self.display.gpu =
            Some(Gpu::open(&instance, Some(&surface), self.display.requests.clone())?);
        Ok(Pane { window, instance, surface, configured: None })
    }

    fn draw(&mut self) -> Result<()> {
        let Some(pane) = &mut self.pane else { return Ok(()) };
        let PhysicalSize { width, height } = pane.window.inner_size();
        if width == 0 || height == 0 {
            return Ok(());
        }
        let (size, began) = (Size { width, height }, Instant::now());
        self.display.camera.size = size;
        let shown = self.display.clock.now();
        let drawings = self.display.compose();
        let Some(gpu) = &mut self.display.gpu else { return Ok(()) };
        let format = match pane.configured {
            Some((configured, format)) if configured == size => format,
            _ => pane.configured.insert((size, gpu.configure(&pane.surface, size)?)).1,
        };
        let mut is_stale = true;
        match pane.surface.get_current_texture() {
            Acquired::Success(frame) | Acquired::Suboptimal(frame) => {
                gpu.present(frame, format, &self.display.camera, drawings);
                is_stale = !self.display.items.iter().all(|item| item.rests_from(shown));
            }
            Acquired::Occluded => is_stale = false,
            Acquired::Timeout => {}
            Acquired::Outdated => pane.configured = None,
            Acquired::Lost => {
                pane.surface =
                    pane.instance.create_surface(pane.window.clone()).map_err(Error::new)?;
                pane.configured = None;
            }
            Acquired::Validation => return Err("the graphics driver refuses to draw in it".into()),
        }
        self.next_frame = is_stale.then_some(began + SHORTEST_FRAME);
        self.display.requests.send(Request::Snapshot);
        Ok(())
    }

    fn redraw(&self) {
        self.pane.iter().for_each(|pane| pane.window.request_redraw());
    }

    fn act(&self, action: Option<(ObjectId, Action)>) {
        if let Some((object, action)) = action {
            self.display.requests.send(Request::Act(object, action.into()));
        }
    }

    fn release(&mut self) {
        let action = self.gestures.release();
        self.act(action);
    }

    fn fail(&mut self, events: &ActiveEventLoop, why: Error) {
        self.failure = Some(format!("no window, because {why}").into());
        events.exit();
    }

    fn handle_input(&mut self, event: WindowEvent) {
        let Display { camera, items, clock, is_framing, bounds, .. } = &mut *self.display;
        let now = clock.now();
        let action = match event {
            WindowEvent::MouseInput { state: ElementState::Released, .. }
            | WindowEvent::Focused(false) => self.gestures.release(),
            WindowEvent::MouseInput { button, .. } if !self.gestures.is_dragging() => {
                let is_turn = button == MouseButton::Left && !self.is_shift_down;
                let grip = if is_turn { Grip::Turn } else { Grip::Slide };
                self.gestures.press(grip, camera, &Layout::at(items, now), now)
            }
            WindowEvent::CursorMoved { position, .. } => {
                let action = self.gestures.point_at([position.x, position.y].into(), camera, now);
                if !self.gestures.is_dragging() {
                    return;
                }
                *is_framing = false;
                action
            }
            WindowEvent::MouseWheel { delta, .. } => {
                *is_framing = false;
                camera.zoom(match delta {
                    MouseScrollDelta::LineDelta(_, steps) => steps.into(),
                    MouseScrollDelta::PixelDelta(pixels) => pixels.y / PIXELS_PER_STEP,
                });
                None
            }
            WindowEvent::KeyboardInput { event, .. }
                if matches!(event.text.as_deref(), Some("f" | "F")) =>
            {
                (*is_framing, *bounds) = (true, None);
                None
            }
            WindowEvent::ModifiersChanged(keys) => {
                return self.is_shift_down = keys.state().shift_key();
            }
            _ => return,
        };
        self.act(action);
        self.redraw();
    }
}

impl ApplicationHandler for App<'_> {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        if self.pane.is_none() {
            match self.open(events) {
                Ok(pane) => self.pane = Some(pane),
                Err(why) => return self.fail(events, why),
            }
            self.display.requests.send(Request::Window(true));
            self.redraw();
        }
    }

    fn window_event(&mut self, events: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match event {
            WindowEvent::CloseRequested => self.display.requests.send(Request::Quit),
            WindowEvent::Resized(_) | WindowEvent::Occluded(false) => self.redraw(),
            WindowEvent::RedrawRequested => {
                self.draw().unwrap_or_else(|why| self.fail(events, why))
            }
            input => self.handle_input(input),
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        while let Ok(order) = self.display.orders.try_recv() {
            self.display.obey(order);
            self.redraw();
        }
        if self.display.has_stopped {
            events.exit();
        }
        if self.next_frame.take_if(|due| *due <= Instant::now()).is_some() {
            self.redraw();
        }
        events.set_control_flow(self.next_frame.map_or(ControlFlow::Wait, ControlFlow::WaitUntil));
    }
}
