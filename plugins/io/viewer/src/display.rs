//! The viewer's half on the main thread, with or without a window.

mod offscreen;

use crate::camera::Camera;
use crate::draw_list::{DrawList, RenderView};
use crate::draw_list_builder::{DrawListBuilder, Highlights};
use crate::geometry::motion_at_rest;
use crate::gpu::Gpu;
use crate::labels::LabelCache;
use crate::messages::{DisplayMessage, DisplaySender, KernelMessage, KernelSender, OffscreenJob};
use crate::navigation::{Navigation, NavigationMode};
use crate::notifications::Notifications;
use crate::settings::Settings;
use crate::xr_session::XrSession;
use crate::{
    mesh_cache::MeshCache, scene_graph, scene_graph::SceneGraph, session_summary::SessionSummary,
    window,
};
use madake_kit::Stereo;
use madake_module::abi::RVec;
use madake_module::{Clock, Result, Time, Waker};
use madake_world::viewer::{Aim, Outlook};
use madake_world::{environment::Posture, scene::Piece};
use nalgebra::{Point3, Similarity3};
use std::sync::OnceLock;
use std::sync::mpsc::Receiver;

pub(crate) struct DisplayState {
    /// With the size that the window has now.
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    pub(crate) to_kernel: KernelSender,
    pub(crate) scene: SceneGraph,
    pub(crate) summary: SessionSummary,
    pub(crate) navigation: Navigation,
    pub(crate) highlights: Highlights,
    pub(crate) notifications: Notifications,
    pub(crate) gpu: Option<Gpu>,
    pub(crate) frames: u64,
    pub(crate) has_stopped: bool,
    inbox: Receiver<DisplayMessage>,
    pieces: RVec<Piece>,
    mesh_cache: MeshCache,
    label_cache: LabelCache,
    /// What the adapter's pictures show, so that the panel can change without them.
    last_rendered: Option<(u64, RenderView, Highlights)>,
    triangles: u64,
    offscreen_jobs: Vec<OffscreenJob>,
    posture: Option<Posture>,
    is_on_screen: bool,
}

impl DisplayState {
    pub(crate) fn new(
        settings: Settings,
        clock: Clock,
        to_display: &DisplaySender,
        inbox: Receiver<DisplayMessage>,
        to_kernel: KernelSender,
    ) -> Self {
        Self {
            mesh_cache: MeshCache::new(to_kernel.clone(), to_display.clone()),
            navigation: Navigation::new(Camera::new(settings.eye_size(), settings.screen)),
            settings,
            clock,
            to_kernel,
            scene: SceneGraph::default(),
            summary: SessionSummary::default(),
            highlights: Highlights::default(),
            notifications: Notifications::default(),
            gpu: None,
            frames: 0,
            has_stopped: false,
            inbox,
            pieces: RVec::new(),
            label_cache: LabelCache::default(),
            last_rendered: None,
            triangles: 0,
            offscreen_jobs: Vec::new(),
            posture: None,
            is_on_screen: true,
        }
    }

    pub(crate) fn run(mut self, window_waker: &OnceLock<Waker>) {
        let mut xr_session =
            (self.settings.stereo == Stereo::Xr).then(|| XrSession::begin(&mut self)).flatten();
        if self.settings.window
            && let Err(why) = window::run(&mut self, &mut xr_session, window_waker)
            && !self.settings.is_optional
        {
            self.to_kernel.warn(format!("{why}; the session goes on in the terminal"));
        }
        self.to_kernel.send(KernelMessage::HasWindow(false));
        while !self.has_stopped && xr_session.is_some() {
            self.drain_inbox();
            self.notifications = Notifications::default();
            XrSession::step(&mut xr_session, &mut self);
        }
        drop(xr_session);
        self.is_on_screen = false;
        while !self.has_stopped {
            self.notifications = Notifications::default();
            let Ok(message) = self.inbox.recv() else { return };
            self.handle_message(message);
        }
    }

    /// Returns whether there is anything new to show.
    pub(crate) fn drain_inbox(&mut self) -> bool {
        let messages = Vec::from_iter(self.inbox.try_iter());
        messages
            .into_iter()
            .map(|message| self.handle_message(message))
            .fold(false, std::ops::BitOr::bitor)
    }

    fn handle_message(&mut self, message: DisplayMessage) -> bool {
        match message {
            DisplayMessage::Snapshot(pieces)
                if scene_graph::snapshots_equal(&pieces, &self.pieces) =>
            {
                if self.is_on_screen {
                    self.to_kernel.send(KernelMessage::WantSnapshot);
                }
                return false;
            }
            DisplayMessage::Snapshot(pieces) => {
                if self.scene.set(&pieces, &mut self.mesh_cache) {
                    // The view would be a thousand times too near, or too far.
                    self.frame_all();
                }
                self.pieces = pieces;
            }
            DisplayMessage::ModelLoaded(file, status) => {
                self.mesh_cache.finish_loading(&file, status);
                self.scene.set(&self.pieces, &mut self.mesh_cache);
            }
            DisplayMessage::Summary(summary) => {
                (self.summary, self.last_rendered) = (summary, None)
            }
            DisplayMessage::HeadPose(head) => self.navigation.head = head.map(|motion| *motion),
            DisplayMessage::Console(word) => self.notifications.receive(word),
            DisplayMessage::CopyToClipboard(link) => self.notifications.to_copy = Some(link),
            DisplayMessage::ModelPreview(path, size) => {
                self.notifications.preview = Some((path, size))
            }
            DisplayMessage::Look(aim, reply) => {
                reply.send(self.look(aim));
                return aim.is_some();
            }
            DisplayMessage::Offscreen(job) => self.offscreen_jobs.push(job),
            DisplayMessage::Stop => self.has_stopped = true,
        }
        if !self.mesh_cache.is_loading() {
            std::mem::take(&mut self.offscreen_jobs)
                .into_iter()
                .for_each(|job| self.run_offscreen(job));
        }
        true
    }

    fn look(&mut self, aim: Option<Aim>) -> Result<Outlook> {
        if let Some(aim) = aim {
            self.advance(self.clock.now());
            self.navigation.aim(aim, &self.scene)?;
        }
        if aim.is_some() || !self.is_on_screen {
            self.advance(self.clock.now());
        }
        if aim.is_some() {
            self.publish_posture(self.navigation.camera.avatar_head(), None);
        }
        let [eye, target] = self.navigation.camera.line_of_sight().map(Into::into);
        Ok(Outlook { eye, target, frames: self.frames, triangles: self.triangles })
    }

    pub(crate) fn advance(&mut self, time: Time) {
        if !self.is_on_screen {
            // Nobody has seen the scene move, so each picture is framed afresh.
            self.scene.reset_extent();
        }
        self.scene.advance(time);
        self.navigation.advance(&self.scene, time);
    }

    pub(crate) fn frame_all(&mut self) {
        self.scene.reset_extent();
        self.navigation.mode = NavigationMode::AutoFit;
    }

    /// Shows the others where the user is. A follower stays behind, or two could chase each other.
    pub(crate) fn publish_posture(
        &mut self,
        head: Similarity3<f64>,
        pointer: Option<[Point3<f64>; 2]>,
    ) {
        let last =
            self.posture.filter(|_| matches!(self.navigation.mode, NavigationMode::Following(_)));
        let pointer = pointer.map(|ends| ends.map(Into::into)).into();
        let posture =
            Posture { head: last.map_or(motion_at_rest(head), |last| last.head), pointer };
        if posture.head.is_valid() && self.posture.replace(posture) != Some(posture) {
            self.to_kernel.send(KernelMessage::Posture(posture.into()));
        }
    }

    /// Brings the adapter's pictures up to date. `covered` is as the camera's.
    pub(crate) fn render(&mut self, view: RenderView, panel_width: f64) -> Result<&mut Gpu> {
        let find = || Gpu::find(Gpu::instance(), None);
        let gpu = Gpu::get_or_find(&mut self.gpu, &self.settings, &self.to_kernel, find)?;
        let wanted = (self.scene.revision, view, self.highlights);
        if self.last_rendered.as_ref() != Some(&wanted) {
            let (scene, summary, primitives, view) =
                (&self.scene, &self.summary, &self.mesh_cache.primitives, &wanted.1);
            let mut builder = DrawListBuilder {
                scene,
                summary,
                primitives,
                view,
                draw_items: Vec::new(),
                labels: Vec::new(),
            };
            builder.add_scene(&self.highlights);
            let DrawListBuilder { mut draw_items, labels, .. } = builder;
            draw_items.extend(self.label_cache.lay_out(labels, view, panel_width));
            let (background, extent, revision) =
                (self.settings.background, scene.extent, scene.revision);
            self.triangles =
                gpu.render(&DrawList { view, draw_items, background, extent, revision });
            self.last_rendered = Some(wanted);
        }
        Ok(gpu)
    }
}
