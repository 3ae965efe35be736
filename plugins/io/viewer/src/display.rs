//! The viewer's half on the main thread, with or without a window.

use crate::camera::Camera;
use crate::gpu::{Drawing, Gpu};
use crate::labels::Labels;
use crate::layout::{Item, Layout, Sphere};
use crate::window;
use madake_module::{Clock, Remote, Reply, Result, Waker, catch_panic};
use madake_world::{directory::ObjectId, environment::Action, viewer::Size};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};

/// From the kernel's thread.
pub(crate) enum Order {
    Show(Vec<Item>),
    Screenshot(PathBuf, Reply<()>),
    Stop,
}

/// To the kernel's thread.
pub(crate) enum Request {
    /// Send the scene again when it has changed.
    Snapshot,
    Window(bool),
    Act(ObjectId, Box<Action>),
    Warn(String),
    Quit,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) window: bool,
    pub(crate) size: Size,
}

pub(crate) struct Orders {
    sender: Sender<Order>,
    /// Set once there is a window, whose loop waits on the window system and not on the channel.
    nudge: Arc<OnceLock<Waker>>,
}

impl Orders {
    pub(crate) fn send(&self, order: Order) {
        // If the display has ended, any reply in the order answers that it has stopped.
        let _ = self.sender.send(order);
        self.nudge.get().into_iter().for_each(Waker::wake);
    }
}

#[derive(Clone)]
pub(crate) struct Requests {
    sender: Sender<Request>,
    waker: Waker,
}

impl Requests {
    pub(crate) fn send(&self, request: Request) {
        let _ = self.sender.send(request);
        self.waker.wake();
    }
}

/// The job for the main thread, and the two ways between it and the caller.
pub(crate) fn prepare(
    settings: Settings,
    clock: Clock,
    waker: Waker,
) -> (Remote<(), ()>, Orders, Receiver<Request>) {
    let ((sender, orders), (requests, requested)) = (mpsc::channel(), mpsc::channel());
    let (requests, nudge) = (Requests { sender: requests, waker }, Arc::new(OnceLock::new()));
    let (orders, outgoing) = (Mutex::new(Some(orders)), Orders { sender, nudge: nudge.clone() });
    let job = Remote::new(move |()| {
        let orders =
            orders.lock().ok().and_then(|mut it| it.take()).ok_or("the display runs once")?;
        let (items, bounds, labels, gpu) = Default::default();
        let (requests, camera) = (requests.clone(), Camera::new(settings.size));
        let display = Display {
            orders,
            requests,
            clock,
            items,
            camera,
            is_framing: true,
            bounds,
            labels,
            gpu,
            has_stopped: false,
        };
        display.run(settings, &nudge);
        Ok(())
    });
    (job, outgoing, requested)
}

pub(crate) struct Display {
    pub(crate) orders: Receiver<Order>,
    pub(crate) requests: Requests,
    pub(crate) clock: Clock,
    pub(crate) items: Vec<Item>,
    pub(crate) camera: Camera,
    /// Until the user takes over, the camera keeps the whole scene in view.
    pub(crate) is_framing: bool,
    /// Around all that has been seen of the present figures, so that a moving one does not make
    /// the view breathe.
    pub(crate) bounds: Option<Sphere>,
    labels: Labels,
    pub(crate) gpu: Option<Gpu>,
    pub(crate) has_stopped: bool,
}

impl Display {
    fn run(mut self, settings: Settings, nudge: &OnceLock<Waker>) {
        if settings.window
            && let Err(why) = window::run(&mut self, nudge)
        {
            self.requests
                .send(Request::Warn(format!("{why}; the session goes on in the terminal")));
        }
        self.requests.send(Request::Window(false));
        while !self.has_stopped
            && let Ok(order) = self.orders.recv()
        {
            // Nobody has watched the scene move, so each picture is framed afresh.
            self.bounds = None;
            self.obey(order);
        }
    }

    pub(crate) fn obey(&mut self, order: Order) {
        match order {
            Order::Show(items) => {
                let cast = |item: &Item| {
                    (item.object, item.figure.as_ref().map(|(it, _)| Arc::as_ptr(it)))
                };
                if !items.iter().map(cast).eq(self.items.iter().map(cast)) {
                    self.bounds = None;
                }
                self.items = items;
            }
            Order::Screenshot(path, reply) => {
                let saved = catch_panic(|| self.screenshot(&path)).flatten();
                reply.send(
                    saved.map_err(|why| format!("cannot save {}: {why}", path.display()).into()),
                );
            }
            Order::Stop => self.has_stopped = true,
        }
    }

    /// What to draw at this moment, relative to the eye.
    pub(crate) fn compose(&mut self) -> Vec<Drawing> {
        let layout = Layout::at(&self.items, self.clock.now());
        self.bounds = self.bounds.into_iter().chain(layout.bounds()).reduce(Sphere::with);
        if let Some(bounds) = self.bounds.filter(|_| self.is_framing) {
            self.camera.frame(bounds);
        }
        let view = self.camera.view();
        let figures = layout.0.iter().filter_map(|placed| {
            let (figure, colour) = (placed.item.figure.as_ref()?.0.clone(), placed.item.colour);
            Some(Drawing { figure, transform: view * placed.transform, colour, is_lit: true })
        });
        figures.chain(self.labels.draw(&layout, &self.camera)).collect()
    }

    fn screenshot(&mut self, path: &Path) -> Result<()> {
        let drawings = self.compose();
        let gpu = match &mut self.gpu {
            Some(gpu) => gpu,
            none => none.insert(Gpu::open(&Gpu::instance(), None, self.requests.clone())?),
        };
        let picture = gpu.photograph(&self.camera, drawings)?;
        picture.save_with_format(path, image::ImageFormat::Png).map_err(madake_module::Error::new)
    }
}
