//! Draws the scene in a window or a picture.
//!
//! This file and [`figures`] run on the kernel's thread, and hand snapshots to the [`display`] on
//! the main thread. So a slow frame never delays a packet, and a slow network never delays a frame.

mod camera;
mod display;
mod figures;
mod gestures;
mod gpu;
mod labels;
mod layout;
mod primitives;
mod window;

use display::{Order, Orders, Request};
use figures::Figures;
use madake_module::abi::RStr;
use madake_module::{Host, Module, NodeId, Place, Reply, Result};
use madake_world::directory::ObjectId;
use madake_world::environment::{Action, Environment};
use madake_world::viewer::{Size, Viewer, ViewerProvider};
use madake_world::{console::Console, scene::Scene};
use std::path::PathBuf;
use std::sync::mpsc::Receiver;

struct View {
    host: Host<Self>,
    scene: Scene,
    console: Console,
    figures: Figures,
    node: NodeId,
    orders: Orders,
    requests: Receiver<Request>,
    /// The window takes one snapshot for each frame at most, however fast the scene changes.
    is_snapshot_wanted: bool,
    has_scene_changed: bool,
    has_window: Option<bool>,
    asking_for_window: Vec<Reply<bool>>,
    screenshots: Vec<(PathBuf, Reply<()>)>,
    /// The rest of a drag that could not begin is not worth a word each.
    is_drag_refused: bool,
}

impl Module for View {
    fn start(host: Host<Self>) -> Result<Self> {
        let (scene, console): (Scene, Console) = (host.service()?, host.service()?);
        let changed = host.add_callback("scene", Place::After(scene.node()?), |this| {
            this.has_scene_changed = true;
            Ok(())
        })?;
        let node = host.add_callback("update", Place::After(changed), Self::update)?;
        let settings = display::Settings {
            window: host.setting("viewer.window")?.unwrap_or(true),
            size: host.setting::<Size>("viewer.size")?.unwrap_or_default(),
        };
        let (job, orders, requests) = display::prepare(settings, host.clock(), host.waker(node));
        console.run_on_main_thread(job)?;
        host.offer::<Viewer>()?;
        Ok(Self {
            figures: Figures::new(host.service()?),
            host,
            scene,
            console,
            node,
            orders,
            requests,
            is_snapshot_wanted: false,
            has_scene_changed: true,
            has_window: None,
            asking_for_window: Vec::new(),
            screenshots: Vec::new(),
            is_drag_refused: false,
        })
    }
}

impl View {
    fn update(&mut self) -> Result<()> {
        while let Ok(request) = self.requests.try_recv() {
            match request {
                Request::Snapshot => self.is_snapshot_wanted = true,
                Request::Window(has_window) => self.has_window = Some(has_window),
                Request::Act(object, action) => self.act(object, *action),
                Request::Warn(text) => self.host.warn(text),
                Request::Quit => self.console.quit()?,
            }
        }
        if let Some(has_window) = self.has_window {
            self.asking_for_window.drain(..).for_each(|reply| reply.send(Ok(has_window)));
        }
        self.has_scene_changed |= self.figures.take_in(&self.host);
        if self.is_snapshot_wanted && self.has_scene_changed || !self.screenshots.is_empty() {
            let items = self.figures.dress(&self.scene.snapshot()?, &self.host, self.node);
            (self.is_snapshot_wanted, self.has_scene_changed) = (false, false);
            self.orders.send(Order::Show(items));
        }
        if !self.figures.is_reading() {
            for (path, reply) in self.screenshots.drain(..) {
                self.orders.send(Order::Screenshot(path, reply));
            }
        }
        Ok(())
    }

    fn act(&mut self, object: ObjectId, action: Action) {
        self.is_drag_refused &= !matches!(action, Action::Grab(..));
        let Some(provider) = self.host.providers::<Environment>().pop() else { return };
        if !self.is_drag_refused
            && let Err(why) =
                self.host.service_of::<Environment>(provider).and_then(|it| it.act(object, action))
        {
            self.is_drag_refused = true;
            self.host.info(format!("cannot move that: {why}"));
        }
    }
}

impl ViewerProvider for View {
    fn has_window(&mut self, reply: Reply<bool>) -> Result<()> {
        self.asking_for_window.push(reply);
        self.host.wake(self.node);
        Ok(())
    }

    fn screenshot(&mut self, path: RStr<'_>, reply: Reply<()>) -> Result<()> {
        self.screenshots.push((path.as_str().into(), reply));
        self.host.wake(self.node);
        Ok(())
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.orders.send(Order::Stop);
    }
}

madake_module::export_module!(View);
