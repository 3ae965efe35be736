//! The `viewer` module: renders the scene to a window, a headset or a screenshot.
//!
//! This file, [`session_summary`] and [`command_runner`] run on the kernel's thread, and send
//! snapshots to the [`display`] on the main thread. So a slow frame never delays a packet, and a
//! slow network never delays a frame. A browser has one thread, on which the two take turns.

mod axes;
#[cfg(target_family = "wasm")]
mod browser;
mod calibrated_eyes;
mod camera;
mod command_runner;
mod conversation;
#[cfg(not(target_family = "wasm"))]
mod desktop;
mod displacement;
mod display;
mod draw_list;
mod draw_list_builder;
#[cfg(not(target_family = "wasm"))]
mod file_dialog;
mod fonts;
mod geometry;
mod gestures;
mod gizmo;
mod gpu;
mod grab;
mod gui;
mod labels;
mod mark_configs;
mod mark_points;
mod mesh_cache;
mod messages;
mod navigation;
mod new_object;
mod notifications;
mod page_dialogs;
mod pick_hit;
mod presenter_channel;
mod presenting;
mod primitives;
mod render_model;
mod scan_imports;
mod scene_graph;
mod selection;
mod session_summary;
mod settings;
mod slice_plane;
mod stereo_layout;
#[cfg(test)]
mod tests;
mod text_raster;
mod throttle;
mod transfer_function;
mod user_command;
mod view;
mod volume;
mod window;
mod xr_controllers;
mod xr_frame;

#[cfg(target_family = "wasm")]
use browser as main_loop;
use command_runner::CommandRunner;
#[cfg(not(target_family = "wasm"))]
use desktop as main_loop;
use display::DisplayState;
use madake_kit::{
    DisplayLayout, RecentSession, SeeThroughDisplay, SeeThroughDisplayProvider, SeeThroughView,
    StartChoice, Stereo, Stopwatch, StopwatchProvider, Timing, ViewerUi, ViewerUiProvider,
};
use madake_module::abi::{ROption, RStr, RVec};
use madake_module::{Host, Module, NodeId, Place, Remote, Reply, Result};
use madake_world::channels::Channels;
use madake_world::directory::{Directory, ObjectId};
use madake_world::environment::{Environment, Event, Posture};
use madake_world::viewer::{Aim, Outlook, Size, Viewer, ViewerProvider};
use madake_world::{Motion, console::Console, models::Models, scene::Scene, tracking::Tracking};
use madake_world::{chat::Chat, controls::Controls, voice::Voice};
use madake_world::{roles::Roles, scans::Series};
use messages::{DisplayMessage, DisplaySender, KernelMessage, KernelSender, OffscreenJob};
use page_dialogs::PageDialogs;
use presenter_channel::PresenterChannel;
use session_summary::SessionSummary;
use settings::Settings;
use std::sync::Mutex;
use std::sync::mpsc::Receiver;
use std::time::Duration;
use throttle::Throttle;

/// The minimum interval between refreshes of the session summary that the panel shows.
const SUMMARY_INTERVAL: Duration = Duration::from_millis(250);
/// The minimum interval between updates of the user's avatar.
const POSTURE_INTERVAL: Duration = Duration::from_millis(50);

struct ViewerModule {
    host: Host<Self>,
    scene: Scene,
    models: Models,
    console: Console,
    /// None until the session begins. The viewer starts first, so that it can ask whether to trust
    /// the session's bundle.
    environment: Option<Environment>,
    node: NodeId,
    to_display: DisplaySender,
    inbox: Receiver<KernelMessage>,
    commands: CommandRunner,
    /// None until the session begins.
    presenter_channel: Option<PresenterChannel>,
    /// None except in a browser.
    page: Option<PageDialogs>,
    /// Whether the display has asked for a snapshot. It asks at most once a frame, however fast the
    /// scene changes.
    is_snapshot_wanted: bool,
    has_scene_changed: bool,
    summary: SessionSummary,
    summary_throttle: Throttle,
    /// The revision of the objects' controls that the display has.
    controls_revision: u64,
    posture: Option<Posture>,
    posture_throttle: Throttle,
    /// The user's settings, with the window's present size.
    settings: Settings,
    has_window: Option<bool>,
    has_window_replies: Vec<Reply<bool>>,
}

impl Module for ViewerModule {
    fn start(host: Host<Self>) -> Result<Self> {
        let scene: Scene = host.service()?;
        let console: Console = host.service()?;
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
        let chat = host.add_callback("chat", Place::Root, Self::find_chat)?;
        host.watch::<Chat>(chat);
        host.wake(chat);
        let voice = host.add_callback("voice", Place::Root, Self::find_voice)?;
        host.watch::<Voice>(voice);
        host.wake(voice);

        let settings = Settings::read(&host)?;
        let clock = host.clock();
        let (to_display, display_inbox) = DisplaySender::channel();
        let (to_kernel, inbox) = KernelSender::channel(host.waker(node));
        let ends = Mutex::new(Some((to_display.clone(), display_inbox, to_kernel)));
        console.run_on_main_thread(Remote::new(move |()| {
            let ends = ends.lock().ok().and_then(|mut slot| slot.take());
            let (to_display, display_inbox, to_kernel) = ends.ok_or("the display runs once")?;
            let display = DisplayState::new(settings, clock, &to_display, display_inbox, to_kernel);
            main_loop::run(display, &to_display.window_waker);
            Ok(())
        }))?;
        host.offer::<Viewer>()?;
        host.offer::<ViewerUi>()?;
        host.offer::<SeeThroughDisplay>()?;
        host.offer::<Stopwatch>()?;
        Ok(Self {
            models: host.service()?,
            commands: CommandRunner::new(node, to_display.clone()),
            page: host.find().map(|page| PageDialogs::new(page, node)),
            summary_throttle: Throttle::new(&host, "roster", SUMMARY_INTERVAL, Self::send_summary)?,
            posture_throttle: Throttle::new(
                &host,
                "posture",
                POSTURE_INTERVAL,
                Self::send_posture,
            )?,
            host,
            scene,
            console,
            environment: None,
            presenter_channel: None,
            node,
            to_display,
            inbox,
            is_snapshot_wanted: false,
            has_scene_changed: true,
            summary: SessionSummary::default(),
            controls_revision: 0,
            posture: None,
            settings,
            has_window: None,
            has_window_replies: Vec::new(),
        })
    }
}

impl ViewerModule {
    fn find_session(&mut self) -> Result<()> {
        let found = self.host.find::<Environment>();
        if let (Some(environment), None) = (&found, &self.environment) {
            self.refresh_summary_after(environment.node()?)?;
            self.host.add_callback(
                "additions",
                Place::After(environment.node()?),
                Self::report_additions,
            )?;
            let controls = self.host.add_callback(
                "controls",
                Place::After(environment.node()?),
                Self::send_controls,
            )?;
            self.host.wake(controls);
            self.posture_throttle.schedule(&self.host);
            let roles: Roles = session_summary::service(&self.host)?;
            self.refresh_summary_after(roles.node()?)?;
            let channels: Channels = session_summary::service(&self.host)?;
            let timer = self.host.add_callback(
                "presenter",
                Place::After(channels.node()?),
                Self::update_presenter,
            )?;
            self.presenter_channel = Some(PresenterChannel::new(channels, roles, timer)?);
        }
        self.environment = found;
        Ok(())
    }

    fn update_presenter(&mut self) -> Result<()> {
        if let Some(channel) = &mut self.presenter_channel {
            // This fails only while the session is ending.
            let _ = channel.update(&self.host, self.commands.is_dragging(), &self.to_display);
        }
        Ok(())
    }

    /// Tells the display when another participant has added a shared object that is no mark.
    fn report_additions(&mut self) -> Result<()> {
        let (Some(environment), Some(true)) = (&self.environment, self.has_window) else {
            return Ok(());
        };
        let events = environment.events()?;
        if !environment.has_joined()?
            || events.iter().any(|event| matches!(event, Event::Joined(_)))
        {
            return Ok(());
        }
        for event in events {
            let Event::Added(id, _) = event else { continue };
            let directory: Directory = session_summary::service(&self.host)?;
            let is_content = directory.description(id)?.into_option().is_some_and(|description| {
                description.belongs_to.is_none()
                    && description.module.name != session_summary::MARKS_MODULE
            });
            if is_content
                && directory.ownership(id)?.owner.into_option()
                    != session_summary::local_peer(&self.host)
            {
                self.to_display.send(DisplayMessage::AddedByOther);
                break;
            }
        }
        Ok(())
    }

    fn find_tools(&mut self) -> Result<()> {
        match self.host.find::<Tracking>() {
            Some(tracking) => self.refresh_summary_after(tracking.node()?),
            None => Ok(()),
        }
    }

    fn find_chat(&mut self) -> Result<()> {
        let Some(chat) = self.host.find::<Chat>() else { return Ok(()) };
        self.to_display.send(DisplayMessage::Chat(chat.messages()?, Vec::new()));
        self.host.add_callback("messages", Place::After(chat.node()?), move |this| {
            let events = chat.events()?;
            if !events.is_empty() && this.has_window != Some(false) {
                let me = session_summary::local_peer(&this.host);
                let arrivals = events
                    .into_iter()
                    .filter(|event| !event.is_history && Some(event.message.author) != me);
                this.to_display.send(DisplayMessage::Chat(
                    chat.messages()?,
                    arrivals.map(|event| event.message).collect(),
                ));
            }
            Ok(())
        })?;
        Ok(())
    }

    fn find_voice(&mut self) -> Result<()> {
        let Some(voice) = self.host.find::<Voice>() else { return Ok(()) };
        let node = self.host.add_callback("status", Place::After(voice.node()?), move |this| {
            this.to_display.send(DisplayMessage::Voice(voice.status()?.into()));
            Ok(())
        })?;
        self.host.wake(node);
        Ok(())
    }

    fn refresh_summary_after(&mut self, node: NodeId) -> Result<()> {
        self.host.add_callback("changes", Place::After(node), |this| {
            this.summary_throttle.schedule(&this.host);
            Ok(())
        })?;
        self.summary_throttle.schedule(&self.host);
        Ok(())
    }

    fn update(&mut self) -> Result<()> {
        while let Ok(message) = self.inbox.try_recv() {
            self.handle(message)?;
        }
        for command in
            self.page.as_mut().map(PageDialogs::take_commands).transpose()?.unwrap_or_default()
        {
            self.handle(KernelMessage::Command(command.into()))?;
        }
        self.commands.report_finished(&self.host);
        if let Some(has_window) = self.has_window {
            for reply in self.has_window_replies.drain(..) {
                reply.send(Ok(has_window));
            }
        }
        if self.is_snapshot_wanted {
            self.send_scene()?;
        }
        Ok(())
    }

    fn handle(&mut self, message: KernelMessage) -> Result<()> {
        match message {
            KernelMessage::WantSnapshot => self.is_snapshot_wanted = true,
            KernelMessage::ReadModel(file, reply) => {
                // If the call fails, dropping `reply` reports the failure to the display.
                let _ = self.models.read(file.files.clone(), file.path.as_rstr(), reply);
            }
            KernelMessage::HasWindow(has_window) => {
                let to_display = self.to_display.clone();
                let forward_to_display = Remote::new(move |word| {
                    to_display.send(DisplayMessage::Console(word));
                    Ok(())
                });
                self.has_window = Some(has_window);
                self.console.attend(has_window.then_some(forward_to_display).into())?;
            }
            KernelMessage::Resized(size) => self.settings.size = size,
            // These fail only if the calibration has just ended.
            KernelMessage::CaptureAlignment => {
                _ = self.host.find::<Tracking>().map(|tracking| tracking.capture())
            }
            KernelMessage::CancelAlignment => {
                _ = self.host.find::<Tracking>().map(|tracking| tracking.cancel())
            }
            KernelMessage::Command(command) => {
                if let Some(environment) = &self.environment {
                    self.commands.run(&self.host, environment, *command);
                }
            }
            KernelMessage::Page(request) => {
                if let Some(page) = &mut self.page {
                    page.handle(&self.host, request)?;
                }
            }
            KernelMessage::Posture(posture) => {
                self.posture = Some(*posture);
                self.posture_throttle.schedule(&self.host);
            }
            KernelMessage::Present(is_presenting) => {
                if let Err(why) = self.present(is_presenting) {
                    self.host.warn(why);
                }
            }
            KernelMessage::Warn(text) => self.host.warn(text),
            KernelMessage::Quit => self.console.quit()?,
        }
        Ok(())
    }

    fn send_scene(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_scene_changed) {
            self.is_snapshot_wanted = false;
            let mut pieces = self.scene.snapshot()?;
            if let Some(me) = session_summary::local_peer(&self.host) {
                pieces.retain(|piece| piece.avatar_of.into_option() != Some(me));
            }
            self.to_display.send(DisplayMessage::Snapshot(pieces));
        }
        Ok(())
    }

    fn send_controls(&mut self) -> Result<()> {
        let Some(controls) =
            self.host.find::<Controls>().filter(|_| self.has_window != Some(false))
        else {
            return Ok(());
        };
        let revision = controls.revision()?;
        if std::mem::replace(&mut self.controls_revision, revision) != revision {
            self.to_display.send(DisplayMessage::Controls(controls.list()?));
        }
        Ok(())
    }

    fn send_posture(&mut self) -> Result<()> {
        match (&self.environment, self.posture) {
            (Some(environment), Some(posture)) => environment.set_posture(posture),
            _ => Ok(()),
        }
    }

    fn send_summary(&mut self) -> Result<()> {
        let (Some(environment), Some(true)) = (&self.environment, self.has_window) else {
            return Ok(());
        };
        // A refresh fails only while the session is ending.
        if let Ok(summary) = self.summary.refreshed(&self.host, environment)
            && summary != self.summary
        {
            self.summary = summary.clone();
            self.to_display.send(DisplayMessage::Summary(summary));
        }
        Ok(())
    }

    /// Sends a fresh snapshot and then `message`, so that the display handles the message against
    /// the current scene.
    fn send_with_scene(&mut self, message: DisplayMessage) -> Result<()> {
        self.has_scene_changed = true;
        self.send_scene()?;
        self.to_display.send(message);
        Ok(())
    }
}

impl ViewerProvider for ViewerModule {
    fn has_window(&mut self, reply: Reply<bool>) -> Result<()> {
        self.has_window_replies.push(reply);
        self.host.wake(self.node);
        Ok(())
    }

    fn screenshot(&mut self, path: RStr<'_>, reply: Reply<()>) -> Result<()> {
        self.send_with_scene(DisplayMessage::Offscreen(OffscreenJob::Screenshot(
            path.as_str().into(),
            reply,
        )))
    }

    fn look(&mut self, aim: ROption<Aim>, reply: Reply<Outlook>) -> Result<()> {
        self.send_scene()?;
        self.to_display.send(DisplayMessage::Look(aim.into(), reply));
        Ok(())
    }

    fn set_head(&mut self, head: ROption<Motion>) -> Result<()> {
        if head.into_option().is_some_and(|motion| !motion.is_valid()) {
            return Err("a head's pose must be finite, and its rotation not zero".into());
        }
        self.to_display.send(DisplayMessage::HeadPose(head.into_option().map(Box::new)));
        Ok(())
    }
}

impl ViewerUiProvider for ViewerModule {
    fn show_start(&mut self, recent: RVec<RecentSession>, reply: Reply<StartChoice>) -> Result<()> {
        self.to_display.send(DisplayMessage::ShowStart(recent, reply));
        Ok(())
    }

    fn choose_series(&mut self, series: RVec<Series>, reply: Reply<u32>) -> Result<()> {
        self.to_display.send(DisplayMessage::ChooseSeries(series, reply));
        Ok(())
    }

    fn withdraw_question(&mut self, headline: RStr<'_>) -> Result<()> {
        self.to_display.send(DisplayMessage::WithdrawQuestion(headline.into()));
        Ok(())
    }

    fn set_orthographic(&mut self, is_orthographic: bool) -> Result<()> {
        self.to_display.send(DisplayMessage::SetOrthographic(is_orthographic));
        Ok(())
    }

    fn present(&mut self, is_presenting: bool) -> Result<()> {
        self.find_session()?;
        let session = self.presenter_channel.as_mut().zip(self.environment.as_ref());
        let (channel, environment) = session.ok_or("the session has not begun")?;
        channel.present(&self.host, environment, is_presenting)
    }

    fn set_hidden(&mut self, object: ObjectId, is_hidden: bool) -> Result<()> {
        self.to_display.send(DisplayMessage::SetHidden(object, is_hidden));
        Ok(())
    }
}

impl SeeThroughDisplayProvider for ViewerModule {
    fn open_window(&mut self, reply: Reply<bool>) -> Result<()> {
        self.to_display.send(DisplayMessage::OpenWindow(reply));
        Ok(())
    }

    fn layout(&mut self) -> Result<DisplayLayout> {
        if let stereo @ (Stereo::Anaglyph | Stereo::Xr) = self.settings.stereo {
            return Err(format!("a see-through display cannot use {stereo}; set viewer.stereo to off, side-by-side or top-bottom").into());
        }
        let Size { width, height } = self.settings.eye_size();
        Ok(DisplayLayout { is_stereo: self.settings.has_two_eyes(), pixels: [width, height] })
    }

    fn show(&mut self, view: SeeThroughView) -> Result<()> {
        self.to_display.send(DisplayMessage::SeeThrough(view.into()));
        Ok(())
    }
}

impl StopwatchProvider for ViewerModule {
    fn time_frames(
        &mut self,
        eye: Size,
        is_stereo: bool,
        frames: u32,
        reply: Reply<Timing>,
    ) -> Result<()> {
        self.send_with_scene(DisplayMessage::Offscreen(OffscreenJob::Benchmark {
            eye,
            is_stereo,
            frames,
            reply,
        }))
    }
}

impl Drop for ViewerModule {
    fn drop(&mut self) {
        let _ = self.console.attend(ROption::RNone);
        self.to_display.send(DisplayMessage::Stop);
    }
}

madake_module::export_module!(ViewerModule);
