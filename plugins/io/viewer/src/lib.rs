//! Draws the scene in a window, a headset or a picture.
//!
//! This file, [`roster`] and [`errands`] run on the kernel's thread, and hand snapshots to the
//! [`display`] on the main thread. So a slow frame never delays a packet, and a slow network never
//! delays a frame.

mod bridge;
mod camera;
mod display;
mod errands;
mod figure;
mod geometry;
mod gestures;
mod gpu;
mod guide;
mod hands;
mod held;
mod immersion;
mod interface;
mod labels;
mod lettering;
mod notices;
mod picture;
mod primitives;
mod roster;
mod scenery;
mod settings;
mod shot;
#[cfg(test)]
mod tests;
mod throttle;
mod wardrobe;
mod window;

use bridge::{Order, Orders, Request, Requests, Shoot};
use display::Display;
use errands::Errands;
use madake_kit::{Stopwatch, StopwatchProvider, Timing};
use madake_module::abi::{ROption, RStr};
use madake_module::{Host, Module, NodeId, Place, Remote, Reply, Result};
use madake_world::environment::{Environment, Posture};
use madake_world::viewer::{Aim, Outlook, Size, Viewer, ViewerProvider};
use madake_world::{Motion, console::Console, models::Models, scene::Scene, tracking::Tracking};
use roster::Roster;
use settings::Settings;
use std::sync::Mutex;
use std::sync::mpsc::Receiver;
use std::time::Duration;
use throttle::Throttle;

/// The least time between two looks at the session for the panel.
const ROSTER_INTERVAL: Duration = Duration::from_millis(250);
/// And between two moves of the avatar.
const POSTURE_INTERVAL: Duration = Duration::from_millis(50);

struct View {
    host: Host<Self>,
    scene: Scene,
    models: Models,
    console: Console,
    /// The viewer starts first, so that it can ask about the session's bundle.
    environment: Option<Environment>,
    node: NodeId,
    orders: Orders,
    requests: Receiver<Request>,
    errands: Errands,
    /// The display takes one snapshot for each frame at most, however fast the scene changes.
    is_snapshot_wanted: bool,
    has_scene_changed: bool,
    roster: Roster,
    roll_call: Throttle,
    posture: Option<Posture>,
    posing: Throttle,
    has_window: Option<bool>,
    asking_for_window: Vec<Reply<bool>>,
}

impl Module for View {
    fn start(host: Host<Self>) -> Result<Self> {
        let (scene, console): (Scene, Console) = (host.service()?, host.service()?);
        let changed = host.add_callback("scene", Place::After(scene.node()?), |this| {
            this.has_scene_changed = true;
            Ok(())
        })?;
        let node = host.add_callback("update", Place::After(changed), Self::update)?;
        let session = host.add_callback("session", Place::Root, Self::find_session)?;
        host.watch::<Environment>(session);
        host.wake(session);
        let tools = host.add_callback("tools", Place::Root, Self::find_tools)?;
        host.watch::<Tracking>(tools);

        let (settings, clock) = (Settings::read(&host)?, host.clock());
        let ((orders, inbox), (outbox, requests)) =
            (Orders::channel(), Requests::channel(host.waker(node)));
        let ends = Mutex::new(Some((orders.clone(), inbox, outbox)));
        console.run_on_main_thread(Remote::new(move |()| {
            let ends = ends.lock().ok().and_then(|mut it| it.take());
            let (orders, inbox, requests) = ends.ok_or("the display runs once")?;
            Display::new(settings, clock, &orders, inbox, requests).run(&orders.nudge);
            Ok(())
        }))?;
        host.offer::<Viewer>()?;
        host.offer::<Stopwatch>()?;
        Ok(Self {
            models: host.service()?,
            errands: Errands::new(node, orders.clone()),
            roll_call: Throttle::new(&host, "roster", ROSTER_INTERVAL, Self::send_roster)?,
            posing: Throttle::new(&host, "posture", POSTURE_INTERVAL, Self::send_posture)?,
            host,
            scene,
            console,
            environment: None,
            node,
            orders,
            requests,
            is_snapshot_wanted: false,
            has_scene_changed: true,
            roster: Roster::default(),
            posture: None,
            has_window: None,
            asking_for_window: Vec::new(),
        })
    }
}

impl View {
    fn find_session(&mut self) -> Result<()> {
        let found = self.host.find::<Environment>();
        if let (Some(environment), None) = (&found, &self.environment) {
            self.call_roll_after(environment.node()?)?;
            self.posing.ask(&self.host);
        }
        self.environment = found;
        Ok(())
    }

    fn find_tools(&mut self) -> Result<()> {
        self.host.find::<Tracking>().map_or(Ok(()), |it| self.call_roll_after(it.node()?))
    }

    fn call_roll_after(&mut self, node: NodeId) -> Result<()> {
        self.host.add_callback("changes", Place::After(node), |this| {
            this.roll_call.ask(&this.host);
            Ok(())
        })?;
        self.roll_call.ask(&self.host);
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        while let Ok(request) = self.requests.try_recv() {
            self.handle(request)?;
        }
        self.errands.conclude(&self.host);
        if let Some(has_window) = self.has_window {
            self.asking_for_window.drain(..).for_each(|reply| reply.send(Ok(has_window)));
        }
        if self.is_snapshot_wanted {
            self.send_scene()?;
        }
        Ok(())
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Snapshot => self.is_snapshot_wanted = true,
            Request::Read(file, reply) => {
                // If the call fails, the dropped reply says so.
                let _ = self.models.read(file.files.clone(), file.path.as_rstr(), reply);
            }
            Request::Window(has_window) => {
                let orders = self.orders.clone();
                let voice = Remote::new(move |word| {
                    orders.send(Order::Word(word));
                    Ok(())
                });
                self.has_window = Some(has_window);
                self.console.attend(has_window.then_some(voice).into())?;
            }
            Request::Errand(errand) => {
                if let Some(environment) = &self.environment {
                    self.errands.run(&self.host, environment, *errand);
                }
            }
            Request::Posture(posture) => {
                self.posture = Some(*posture);
                self.posing.ask(&self.host);
            }
            Request::Warn(text) => self.host.warn(text),
            Request::Quit => self.console.quit()?,
        }
        Ok(())
    }

    fn send_scene(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_scene_changed) {
            self.is_snapshot_wanted = false;
            let mut pieces = self.scene.snapshot()?;
            if let Some(me) = roster::me(&self.host) {
                pieces.retain(|piece| piece.avatar_of.into_option() != Some(me));
            }
            self.orders.send(Order::Show(pieces));
        }
        Ok(())
    }

    fn send_posture(&mut self) -> Result<()> {
        self.environment
            .as_ref()
            .zip(self.posture)
            .map_or(Ok(()), |(it, posture)| it.set_posture(posture))
    }

    fn send_roster(&mut self) -> Result<()> {
        let (Some(environment), Some(true)) = (&self.environment, self.has_window) else {
            return Ok(());
        };
        // It fails only while the session is ending.
        if let Some(roster) =
            self.roster.renewed(&self.host, environment).ok().filter(|it| *it != self.roster)
        {
            self.roster = roster.clone();
            self.orders.send(Order::Roster(roster));
        }
        Ok(())
    }

    /// For an order that is about the scene as it is now.
    fn send_with_scene(&mut self, order: Order) -> Result<()> {
        self.has_scene_changed = true;
        self.send_scene().map(|()| self.orders.send(order))
    }
}

impl ViewerProvider for View {
    fn has_window(&mut self, reply: Reply<bool>) -> Result<()> {
        self.asking_for_window.push(reply);
        self.host.wake(self.node);
        Ok(())
    }

    fn screenshot(&mut self, path: RStr<'_>, reply: Reply<()>) -> Result<()> {
        self.send_with_scene(Order::Shoot(Shoot::Screenshot(path.as_str().into(), reply)))
    }

    fn look(&mut self, aim: ROption<Aim>, reply: Reply<Outlook>) -> Result<()> {
        self.send_scene().map(|()| self.orders.send(Order::Look(aim.into(), reply)))
    }

    fn set_head(&mut self, head: ROption<Motion>) -> Result<()> {
        if head.into_option().is_some_and(|it| !it.is_valid()) {
            return Err("a head's pose must be finite, and its rotation not zero".into());
        }
        self.orders.send(Order::Head(head.into_option().map(Box::new)));
        Ok(())
    }
}

impl StopwatchProvider for View {
    fn time_frames(
        &mut self,
        eye: Size,
        is_stereo: bool,
        frames: u32,
        reply: Reply<Timing>,
    ) -> Result<()> {
        self.send_with_scene(Order::Shoot(Shoot::Trial { eye, is_stereo, frames, reply }))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let _ = self.console.attend(ROption::RNone);
        self.orders.send(Order::Stop);
    }
}

madake_module::export_module!(View);
