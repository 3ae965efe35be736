//! The display: the viewer's state on the main thread, with or without a window.

use crate::camera::Camera;
use crate::draw_list::DrawList;
use crate::draw_list_builder::{DrawListBuilder, Highlights};
use crate::geometry::motion_at_rest;
use crate::gpu::Gpu;
use crate::labels::LabelCache;
use crate::mesh_cache::MeshCache;
use crate::messages::{DisplayMessage, DisplaySender, KernelMessage, KernelSender, OffscreenJob};
use crate::navigation::{Navigation, NavigationMode};
use crate::notifications::Notifications;
use crate::page_dialogs::PageRequest;
use crate::scene_graph::{self, SceneGraph};
use crate::session_summary::SessionSummary;
use crate::settings::Settings;
use crate::user_command::LinkUse;
use crate::view::RenderView;
use madake_files::{FileKind, write_private_file};
use madake_kit::Timing;
use madake_module::abi::RVec;
use madake_module::{Clock, Error, Result, Time, catch_panic};
use madake_world::viewer::{Aim, Outlook, Size};
use madake_world::{environment::Posture, scene::Piece};
use nalgebra::{Point3, Similarity3};
use std::io::Cursor;
use std::path::Path;
use std::sync::mpsc::Receiver;
use web_time::Instant;

/// The frames that a benchmark does not time, because they upload the scene and compile the
/// shaders.
const WARM_UP_FRAMES: usize = 2;

#[derive(PartialEq)]
struct RenderInputs {
    scene_revision: u64,
    view: RenderView,
    highlights: Highlights,
}

pub(crate) struct DisplayState {
    /// The user's settings. `size` is updated when the window is resized.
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
    /// The inputs of the current eye images. While they are unchanged, the GUI is redrawn without
    /// rendering the scene again.
    last_rendered: Option<RenderInputs>,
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

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn run_headless(mut self) {
        self.is_on_screen = false;
        while !self.has_stopped {
            self.notifications = Notifications::default();
            let Ok(message) = self.inbox.recv() else { return };
            self.handle_message(message);
        }
    }

    /// Handles every queued message, and returns whether a redraw is needed.
    pub(crate) fn drain_inbox(&mut self) -> bool {
        let messages = Vec::from_iter(self.inbox.try_iter());
        let mut needs_redraw = false;
        for message in messages {
            needs_redraw |= self.handle_message(message);
        }
        needs_redraw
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
                    // A model's unit has changed, so the camera may be a thousand times too near or
                    // too far.
                    self.fit_all();
                }
                self.pieces = pieces;
            }
            DisplayMessage::ModelLoaded(file, model) => {
                self.mesh_cache.finish_loading(&file, model);
                self.scene.set(&self.pieces, &mut self.mesh_cache);
            }
            DisplayMessage::Summary(summary) => {
                self.summary = summary;
                self.last_rendered = None;
            }
            DisplayMessage::HeadPose(head) => self.navigation.head = head.map(|motion| *motion),
            DisplayMessage::Console(word) => self.notifications.receive(word),
            DisplayMessage::Link(link, LinkUse::Clipboard) if self.settings.is_in_page => {
                self.to_kernel.send(KernelMessage::Page(PageRequest::CopyLink(link)));
            }
            DisplayMessage::Link(link, LinkUse::Clipboard) => {
                self.notifications.to_copy = Some(link)
            }
            DisplayMessage::Link(link, LinkUse::QrCode) => self.notifications.show_qr_code(&link),
            DisplayMessage::UndoConflict(direction, why) => {
                self.notifications.undo_conflict = Some((direction, why))
            }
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
            for job in std::mem::take(&mut self.offscreen_jobs) {
                self.run_offscreen(job);
            }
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
            // With no window, nobody has watched the scene move, so its past extent is irrelevant.
            self.scene.reset_extent();
        }
        self.scene.advance(time);
        self.navigation.advance(&self.scene, time);
    }

    pub(crate) fn fit_all(&mut self) {
        self.scene.reset_extent();
        self.navigation.mode = NavigationMode::AutoFit;
    }

    /// Sends the user's head pose and pointer to their avatar, if they have changed.
    ///
    /// While the user follows another participant the avatar's head stays where it was. Otherwise
    /// two participants who followed each other would chase each other.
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

    /// Renders the eye images, unless they are up to date. `panel_width` is the width in pixels
    /// that the side panel covers at the right.
    pub(crate) fn render(&mut self, view: RenderView, panel_width: f64) -> Result<&mut Gpu> {
        let find = || Gpu::find(Gpu::instance(), None);
        let gpu = Gpu::get_or_find(&mut self.gpu, &self.settings, &self.to_kernel, find)?;
        let wanted =
            RenderInputs { scene_revision: self.scene.revision, view, highlights: self.highlights };
        if self.last_rendered.as_ref() != Some(&wanted) {
            let scene = &self.scene;
            let view = &wanted.view;
            let mut builder = DrawListBuilder {
                scene,
                summary: &self.summary,
                primitives: &self.mesh_cache.primitives,
                view,
                draw_items: Vec::new(),
                labels: Vec::new(),
            };
            builder.add_scene(&self.highlights);
            let DrawListBuilder { mut draw_items, labels, .. } = builder;
            draw_items.extend(self.label_cache.lay_out(labels, view, panel_width));
            let background = self.settings.background;
            let extent = scene.extent;
            let revision = scene.revision;
            self.triangles =
                gpu.render(&DrawList { view, draw_items, background, extent, revision });
            self.last_rendered = Some(wanted);
        }
        Ok(gpu)
    }

    fn run_offscreen(&mut self, job: OffscreenJob) {
        self.advance(self.clock.now());
        let mut camera = self.navigation.camera;
        camera.panel_width = 0.0;
        match job {
            OffscreenJob::Screenshot(_, reply) if cfg!(target_family = "wasm") => {
                reply.send(Err(
                    "a page cannot write a file; use the browser's own screenshot".into()
                ));
            }
            OffscreenJob::Screenshot(path, reply) => {
                reply.send(catch_panic(|| self.screenshot(camera, &path)).flatten());
            }
            OffscreenJob::Benchmark { eye, is_stereo, frames, reply } => {
                reply.send(
                    catch_panic(|| self.time_frames(camera, eye, is_stereo, frames)).flatten(),
                );
            }
        }
    }

    fn screenshot(&mut self, camera: Camera, path: &Path) -> Result<()> {
        FileKind::PNG.check(path).map_err(Error::new)?;
        let size = self.settings.size;
        let stereo_layout = self.settings.stereo.into();
        let image = self
            .render(camera.render_view(self.settings.has_two_eyes(), 1.0), 0.0)
            .and_then(|gpu| gpu.read_back(size, stereo_layout))
            .map_err(|why| format!("cannot save {}: {why}", path.display()))?;
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, image::ImageFormat::Png).map_err(Error::new)?;
        write_private_file(path, png.get_ref()).map_err(Error::new)
    }

    fn time_frames(
        &mut self,
        mut camera: Camera,
        eye: Size,
        is_stereo: bool,
        frames: u32,
    ) -> Result<Timing> {
        camera.size = eye;
        camera.fit(self.scene.extent.ok_or("the scene is empty")?.bounds);
        let mut cpu_times = Vec::new();
        let mut frame_times = Vec::new();
        for _ in 0..WARM_UP_FRAMES + frames.max(1) as usize {
            camera.orbit([1.0, 0.0].into());
            // Time the worst case, in which everything has moved and nothing cached can be reused.
            self.scene.mark_all_dirty();
            let began = Instant::now();
            self.scene.advance(self.clock.now());
            let gpu = self.render(camera.render_view(is_stereo, 1.0), 0.0)?;
            cpu_times.push(began.elapsed());
            gpu.finish()?;
            frame_times.push(began.elapsed());
        }
        let [preparing, seconds] = [cpu_times, frame_times].map(|mut times| {
            let timed = &mut times[WARM_UP_FRAMES..];
            timed.select_nth_unstable(timed.len() / 2).1.as_secs_f64()
        });
        let gpu = self.render(camera.render_view(is_stereo, 1.0), 0.0)?;
        let adapter = gpu.handles.adapter.get_info().name.into();
        Ok(Timing { adapter, has_multiview: gpu.has_multiview, seconds, preparing })
    }
}
