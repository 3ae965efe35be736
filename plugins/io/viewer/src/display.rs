//! The display: the viewer's state on the main thread, with or without a window.

mod offscreen;

use crate::camera::Camera;
use crate::conversation::Conversation;
use crate::draw_list::DrawList;
use crate::draw_list_builder::{DrawListBuilder, Highlights};
use crate::geometry::motion_at_rest;
use crate::gpu::Gpu;
use crate::labels::LabelCache;
use crate::mesh_cache::MeshCache;
use crate::messages::{DisplayMessage, DisplaySender, KernelMessage, KernelSender, OffscreenJob};
use crate::navigation::{Navigation, NavigationMode};
use crate::notifications::{Invitation, InvitationStep, Notifications, RegistryListing};
use crate::page_dialogs::PageRequest;
use crate::scene_graph::{self, NodeShape, SceneGraph};
use crate::selection::Selection;
use crate::session_summary::SessionSummary;
use crate::settings::{Background, Settings};
use crate::user_command::LinkUse;
use crate::view::RenderView;
use madake_kit::{SeeThroughView, Stereo};
use madake_module::abi::RVec;
use madake_module::{Clock, Result, Time};
use madake_world::viewer::{Aim, Outlook};
use madake_world::{controls::Control, directory::ObjectId, environment::Posture, scene::Piece};
use nalgebra::{Point3, Similarity3, Vector2};
use std::sync::mpsc::Receiver;

#[derive(PartialEq)]
struct RenderInputs {
    scene_revision: u64,
    view: RenderView,
    highlights: Highlights,
    background: Background,
    is_scene_hidden: bool,
}

pub(crate) struct DisplayState {
    /// The user's settings. `size` is updated when the window is resized.
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    pub(crate) to_kernel: KernelSender,
    pub(crate) scene: SceneGraph,
    pub(crate) summary: SessionSummary,
    /// The controls of all objects, in the order of the objects' ids.
    pub(crate) controls: RVec<Control>,
    pub(crate) conversation: Conversation,
    pub(crate) navigation: Navigation,
    pub(crate) selection: Selection,
    pub(crate) highlights: Highlights,
    /// The number of pixels in a UI point.
    pub(crate) pixels_per_point: f64,
    /// Whether the page's next frame is to be a picture that the user downloads.
    pub(crate) wants_picture: bool,
    #[cfg_attr(
        target_family = "wasm",
        expect(dead_code, reason = "a page has its own file dialog")
    )]
    pub(crate) to_display: DisplaySender,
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
    pub(crate) is_on_screen: bool,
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
            mesh_cache: MeshCache::new(to_kernel.clone(), to_display.clone(), settings.max_voxels),
            navigation: Navigation::new(Camera::new(settings.eye_size(), settings.screen)),
            settings,
            clock,
            to_kernel,
            scene: SceneGraph::default(),
            summary: SessionSummary::default(),
            controls: RVec::new(),
            conversation: Conversation::default(),
            selection: Selection::default(),
            highlights: Highlights::default(),
            pixels_per_point: 1.0,
            wants_picture: false,
            to_display: to_display.clone(),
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

    /// Handles messages until the viewer stops, or until a window is asked for.
    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn run_until_window_is_wanted(&mut self) -> Option<madake_module::Reply<bool>> {
        self.is_on_screen = false;
        while !self.has_stopped {
            self.notifications = Notifications::default();
            match self.inbox.recv().ok()? {
                DisplayMessage::OpenWindow(reply) => return Some(reply),
                message => self.handle_message(message),
            };
        }
        None
    }

    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn run_headless(&mut self) {
        while let Some(reply) = self.run_until_window_is_wanted() {
            reply.send(Ok(false));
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
            DisplayMessage::VolumeLoaded(file, volume) => {
                self.mesh_cache.finish_loading_volume(&file, volume);
                self.scene.set(&self.pieces, &mut self.mesh_cache);
            }
            DisplayMessage::ChooseSeries(series, reply) => {
                self.notifications.series_choices.push_back((series, reply))
            }
            DisplayMessage::Summary(summary) => {
                self.selection.forget_removed(&summary);
                self.summary = summary;
                self.last_rendered = None;
            }
            DisplayMessage::Controls(controls) => self.controls = controls,
            DisplayMessage::RegistryListed(objects) => {
                if let Some(dialog) = &mut self.notifications.registry {
                    dialog.listing = RegistryListing::Listed(objects);
                }
            }
            DisplayMessage::Voice(status) => {
                self.highlights.speaking = status.speaking.to_vec();
                self.conversation.voice = *status;
            }
            DisplayMessage::Chat(messages, arrivals) => {
                self.conversation.update_chat(messages, arrivals)
            }
            DisplayMessage::HeadPose(head) => self.navigation.head = head.map(|motion| *motion),
            DisplayMessage::SeeThrough(view) if *view == self.navigation.see_through => {
                return false;
            }
            DisplayMessage::SeeThrough(view) => self.navigation.see_through = *view,
            DisplayMessage::OpenWindow(reply) => reply.send(Ok(self.is_on_screen)),
            DisplayMessage::Console(word) => self.notifications.receive(word),
            DisplayMessage::Link(link, LinkUse::Clipboard) if self.settings.is_in_page => {
                self.to_kernel.send(KernelMessage::Page(PageRequest::CopyLink(link)));
            }
            DisplayMessage::Link(link, LinkUse::Clipboard) => {
                self.notifications.to_copy = Some(link)
            }
            DisplayMessage::InvitationFailed(why) => match &mut self.notifications.invitation {
                Some(invitation) => invitation.step = InvitationStep::Failed(why),
                None => self.to_kernel.warn(why),
            },
            DisplayMessage::Link(link, LinkUse::Invitation) => {
                self.notifications.invitation = Some(Invitation::of(&link))
            }
            DisplayMessage::FilesChosen(purpose, paths) => {
                self.notifications.chosen_files = Some((purpose, paths))
            }
            DisplayMessage::ShowStart(recent, reply) => {
                self.notifications.start = Some((recent, reply))
            }
            DisplayMessage::WithdrawQuestion(headline) => {
                self.notifications.questions.retain(|(question, _)| question.headline != headline);
            }
            DisplayMessage::AddedByOther => self.keep_view(),
            DisplayMessage::Presenter(presenter) => {
                // A view that moves by itself makes people in a headset sick.
                let follows = presenter.is_some_and(|(_, is_me)| !is_me)
                    && self.settings.stereo != madake_kit::Stereo::Xr;
                self.navigation.set_presenter(presenter.map(|(peer, _)| peer), follows);
            }
            DisplayMessage::SetOrthographic(is_orthographic) => {
                self.set_orthographic(is_orthographic)
            }
            DisplayMessage::SetHidden(object, is_hidden) => self.set_hidden(object, is_hidden),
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

    /// Stops framing the scene automatically, once the user has something to look at.
    fn keep_view(&mut self) {
        if self.is_on_screen
            && self.navigation.mode == NavigationMode::AutoFit
            && !self.mesh_cache.is_loading()
        {
            self.advance(self.clock.now());
            let mut content = self.scene.placed().filter(|(node, _)| node.is_content()).peekable();
            if content.peek().is_some()
                && content.all(|(node, _)| matches!(node.shape, NodeShape::Solid { .. }))
            {
                self.navigation.mode = NavigationMode::Free;
            }
        }
    }

    /// Stereo needs perspective, so there this has no effect.
    pub(crate) fn set_orthographic(&mut self, is_orthographic: bool) {
        self.navigation.camera.is_orthographic =
            is_orthographic && self.settings.stereo == Stereo::Off;
    }

    /// Hides an object from this user alone, or shows it again.
    pub(crate) fn set_hidden(&mut self, object: ObjectId, is_hidden: bool) {
        if is_hidden {
            self.scene.hidden.insert(object);
        } else {
            self.scene.hidden.remove(&object);
        }
        self.scene.set(&self.pieces, &mut self.mesh_cache);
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

    /// Renders the eye images, unless they are up to date. `covered` is the pixels that the
    /// panel covers at the right and at the bottom.
    pub(crate) fn render(&mut self, view: RenderView, covered: Vector2<f64>) -> Result<&mut Gpu> {
        self.highlights.selected = self.selection.with_groups(&self.summary);
        self.render_with(view, covered, self.highlights.clone())
    }

    /// Drops the GPU if its device has been lost, as when its driver restarts. Returns whether it was.
    pub(crate) fn drop_lost_gpu(&mut self) -> bool {
        let was_lost = self.gpu.take_if(|gpu| gpu.is_lost()).is_some();
        if was_lost {
            self.last_rendered = None;
        }
        was_lost
    }

    fn render_with(
        &mut self,
        view: RenderView,
        covered: Vector2<f64>,
        highlights: Highlights,
    ) -> Result<&mut Gpu> {
        if !self.is_on_screen {
            self.drop_lost_gpu();
        }
        let find = || Gpu::find(Gpu::instance(), None);
        let gpu = Gpu::get_or_find(&mut self.gpu, &self.settings, &self.to_kernel, find)?;
        let see_through = &self.navigation.see_through;
        let wanted = RenderInputs {
            scene_revision: self.scene.revision,
            view,
            highlights,
            background: if *see_through == SeeThroughView::Off {
                self.settings.background
            } else {
                Background::Black
            },
            is_scene_hidden: matches!(see_through, SeeThroughView::Prompt(_)),
        };
        if self.last_rendered.as_ref() != Some(&wanted) {
            let scene = &self.scene;
            let view = &wanted.view;
            let mut builder = DrawListBuilder {
                scene,
                summary: &self.summary,
                primitives: &self.mesh_cache.primitives,
                view,
                draw_items: Vec::with_capacity(scene.node_count()),
                scan_items: Vec::new(),
                labels: Vec::new(),
            };
            if !wanted.is_scene_hidden {
                builder.add_scene(&wanted.highlights);
            }
            let DrawListBuilder { mut draw_items, scan_items, labels, .. } = builder;
            draw_items.extend(self.label_cache.lay_out(labels, view, covered));
            let background = wanted.background;
            let extent = scene.extent;
            let revision = scene.revision;
            self.triangles = gpu.render(&DrawList {
                view,
                draw_items,
                scan_items,
                background,
                extent,
                revision,
            });
            self.last_rendered = Some(wanted);
        }
        Ok(gpu)
    }
}
