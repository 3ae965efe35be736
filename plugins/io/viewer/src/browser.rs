//! The display in a browser: on the page's canvas, or in a headset through WebXR.
//!
//! The page has a canvas with the id `scene`, and a hidden button with the id `headset`.

use crate::display::DisplayState;
use crate::messages::KernelMessage;
use crate::notifications::Notifications;
use crate::window::Window;
use crate::xr_controllers::ControllerInput;
use crate::xr_frame;
use gloo_events::EventListener;
use madake_headset::{HeadsetPoses, WebHeadset};
use madake_module::{Error, Result, Waker};
use madake_world::viewer::Size;
use std::{cell::RefCell, rc::Rc, sync::OnceLock};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::{HtmlCanvasElement, HtmlElement};
use winit::application::ApplicationHandler;
use winit::event::WindowEvent;
use winit::event_loop::{ActiveEventLoop, ControlFlow, EventLoop};
use winit::platform::web::{EventLoopExtWebSys, WindowAttributesExtWebSys};
use winit::window::{WindowAttributes, WindowId};

const CONTEXT_LOST: &str = "the browser has taken back its graphics memory, perhaps for a model that is too large for this device; reload the page";

struct BrowserDisplay {
    display: DisplayState,
    /// None before it has opened, and after it has failed.
    window: Option<Window>,
    /// The controllers' state, while the user is in a headset.
    controllers: Option<ControllerInput>,
}

/// The browser calls this for the canvas's events, and separately for the headset's frames.
#[derive(Clone)]
struct BrowserApp {
    state: Rc<RefCell<BrowserDisplay>>,
    canvas: HtmlCanvasElement,
    waker: Waker,
}

/// Hands the display to the browser's event loop, and returns at once.
pub(crate) fn run(display: DisplayState, window_waker: &OnceLock<Waker>) {
    let mut state = BrowserDisplay { display, window: None, controllers: None };
    let (Some(canvas), Ok(events)) = (element::<HtmlCanvasElement>("scene"), EventLoop::new())
    else {
        return state.fail("the page has no canvas".into());
    };
    let proxy = events.create_proxy();
    let waker = window_waker.get_or_init(|| Waker::new(move || _ = proxy.send_event(()))).clone();
    let app = BrowserApp { state: Rc::new(state.into()), canvas, waker };
    let state = app.state.clone();
    let on_loss = move |_: &_| state.borrow_mut().fail(CONTEXT_LOST.into());
    EventListener::once(&app.canvas, "webglcontextlost", on_loss).forget();
    spawn_local(app.clone().offer_headset());
    events.spawn_app(app);
}

fn element<T: JsCast>(id: &str) -> Option<T> {
    web_sys::window()?.document()?.get_element_by_id(id)?.dyn_into().ok()
}

impl BrowserDisplay {
    /// Gives up drawing. With no window to attend, the page itself shows the warning.
    fn fail(&mut self, why: Error) {
        if let Some(window) = self.window.take() {
            window.close(&mut self.display);
        }
        self.display.to_kernel.send(KernelMessage::HasWindow(false));
        self.display.to_kernel.warn(format!("the session cannot be shown, because {why}"));
    }

    fn draw_for_headset(&mut self, poses: &HeadsetPoses, eye: Size) -> Result<()> {
        let (Some(window), Some(controllers)) = (&mut self.window, &mut self.controllers) else {
            return Err("the headset has been left".into());
        };
        self.display.drain_inbox();
        let drawn = xr_frame::render(poses, eye, controllers, &mut self.display)
            .and_then(|gpu| window.present_eyes(eye, gpu));
        drawn.inspect_err(|why| self.display.to_kernel.warn(why))
    }

    fn leave_headset(&mut self) {
        if let Some(mut controllers) = self.controllers.take() {
            controllers.update([None; 2], &mut self.display);
        }
        if let Some(window) = &mut self.window {
            window.redraw();
        }
    }
}

impl BrowserApp {
    async fn offer_headset(self) {
        if WebHeadset::is_present().await
            && let Some(button) = element::<HtmlElement>("headset")
        {
            button.set_hidden(false);
            let on_click = move |_: &_| spawn_local(self.clone().enter_headset());
            EventListener::new(&button, "click", on_click).forget();
        }
    }

    async fn enter_headset(self) {
        let headset = match WebHeadset::connect(&self.canvas).await {
            Ok(headset) => headset,
            Err(why) => return self.state.borrow().display.to_kernel.warn(why),
        };
        self.state.borrow_mut().controllers = Some(ControllerInput::default());
        let app = self.clone();
        let on_end = move |_: &_| {
            app.state.borrow_mut().leave_headset();
            app.waker.wake();
        };
        EventListener::once(headset.events(), "end", on_end).forget();
        headset.run(move |poses, eye| self.state.borrow_mut().draw_for_headset(poses, eye));
    }
}

impl ApplicationHandler for BrowserApp {
    fn resumed(&mut self, events: &ActiveEventLoop) {
        let state = &mut *self.state.borrow_mut();
        if state.display.gpu.is_some() {
            return;
        }
        let attributes = WindowAttributes::default().with_canvas(Some(self.canvas.clone()));
        match Window::open(events, attributes, &mut state.display) {
            Ok(window) => state.window = Some(window),
            Err(why) => state.fail(why),
        }
    }

    fn window_event(&mut self, _: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        let state = &mut *self.state.borrow_mut();
        if let Some(window) = state.window.as_mut().filter(|_| state.controllers.is_none())
            && let Err(why) = window.handle_event(event, &mut state.display)
        {
            state.fail(why);
        }
    }

    fn about_to_wait(&mut self, events: &ActiveEventLoop) {
        let BrowserDisplay { display, window, controllers } = &mut *self.state.borrow_mut();
        let needs_redraw = display.drain_inbox();
        events.set_control_flow(ControlFlow::Wait);
        match window {
            _ if display.has_stopped => events.exit(),
            Some(window) if controllers.is_none() => {
                if needs_redraw {
                    window.redraw();
                }
                events.set_control_flow(window.schedule_frame());
            }
            Some(_) => {}
            None => display.notifications = Notifications::default(),
        }
    }
}
