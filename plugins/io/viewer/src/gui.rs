//! The egui interface over the scene: the side panel, the toolbar, dialogs and toasts.

mod chat;
mod cutting;
mod dialogs;
mod files;
mod inspector;
mod invitation;
mod mark_list;
mod marks;
mod modal;
mod model_preview;
mod movement;
mod object_controls;
mod overlay;
mod panel;
mod people;
mod presenter;
mod question;
mod registry_dialog;
mod scan_controls;
mod see_through_prompt;
mod series_dialog;
mod slice_marks;
mod slice_pane;
mod slices;
mod sound_options;
mod start;
mod style;
mod talk_bar;
mod toasts;
mod toolbar;
mod tracked_tools;
mod units;
mod views;

use crate::display::DisplayState;
use crate::gestures::MouseGestures;
use crate::gpu::GuiOverlay;
use crate::notifications::describe_copied;
use crate::user_command::UserCommand;
use dialogs::Dialogs;
use egui::{Order, Rect, ViewportId};
use inspector::Inspector;
use madake_kit::SeeThroughView;
use madake_module::Level;
use nalgebra::{Point2, Vector2};
use scan_controls::ScanControls;
use slices::Slices;
use talk_bar::TalkBar;
use web_time::Instant;
use winit::{event::WindowEvent, window::Window};

/// The side panel's width, in UI points.
const PANEL_WIDTH: f32 = 288.0;
/// The narrowest view in which the panel is open by default, in UI points.
const MIN_WIDTH_FOR_PANEL: f32 = 800.0;
/// In a view that is narrower than this, in UI points, the panel is a sheet below the scene.
const MIN_WIDTH_FOR_SIDE_PANEL: f32 = 600.0;
/// The sheet's share of the view's height.
const SHEET_HEIGHT: f32 = 0.42;

pub(crate) struct Gui {
    input: egui_winit::State,
    dialogs: Dialogs,
    inspector: Inspector,
    scan_controls: ScanControls,
    slices: Slices,
    talk_bar: TalkBar,
    /// Whether the user has opened or closed the panel. None leaves that to the window's width.
    wants_panel: Option<bool>,
    /// The part of the view that the panel does not cover, in UI points.
    scene_rect: Rect,
    /// What the panel covers at the right and at the bottom, in UI points.
    covered: egui::Vec2,
    has_dialog: bool,
    /// Whether the window is on a see-through display. A drag there could move the model to which the view is
    /// fixed, unseen by the wearer, so the mouse does not reach the scene.
    is_see_through: bool,
    /// Whether a pointer button was down in the last frame.
    is_in_gesture: bool,
}

impl Gui {
    pub(crate) fn new(window: &Window) -> Self {
        let context = egui::Context::default();
        style::apply(&context);
        crate::fonts::install(&context);
        let input = egui_winit::State::new(context, ViewportId::ROOT, window, None, None, None);
        Self {
            input,
            dialogs: Dialogs::default(),
            inspector: Inspector::default(),
            scan_controls: ScanControls::default(),
            slices: Slices::default(),
            talk_bar: TalkBar::default(),
            wants_panel: None,
            scene_rect: Rect::EVERYTHING,
            covered: egui::Vec2::ZERO,
            has_dialog: false,
            is_see_through: false,
            is_in_gesture: false,
        }
    }

    /// Passes a window event to egui, and returns whether a redraw is needed.
    pub(crate) fn handle_event(
        &mut self,
        window: &Window,
        event: &WindowEvent,
        display: &mut DisplayState,
    ) -> bool {
        // A hidden window draws no frame that could notice that the key has been released.
        if matches!(event, WindowEvent::Focused(false) | WindowEvent::Occluded(true)) {
            talk_bar::set_pushed(false, display);
        }
        self.input.on_window_event(window, event).repaint
    }

    pub(crate) fn has_unread_keys(&self) -> bool {
        let mut events = self.input.egui_input().events.iter();
        events.any(|event| matches!(event, egui::Event::Key { pressed: true, .. }))
    }

    pub(crate) fn has_unread_clicks(&self) -> bool {
        let mut events = self.input.egui_input().events.iter();
        events.any(|event| matches!(event, egui::Event::PointerButton { pressed: false, .. }))
    }

    pub(crate) fn pixels_per_point(&self) -> f64 {
        self.input.egui_ctx().pixels_per_point().into()
    }

    pub(crate) fn has_dialog(&self) -> bool {
        self.has_dialog
    }

    /// Whether pointer input at this pixel goes to the GUI instead of the scene.
    pub(crate) fn covers(&self, pixel: Point2<f64>) -> bool {
        let context = self.input.egui_ctx();
        let point = egui::pos2(pixel.x as f32, pixel.y as f32) / context.pixels_per_point();
        let is_on_widget =
            context.layer_id_at(point).is_some_and(|layer| layer.order != Order::Background);
        self.has_dialog || self.is_see_through || is_on_widget || !self.scene_rect.contains(point)
    }

    /// The pixels that the panel covers at the right and at the bottom.
    pub(crate) fn covered(&self) -> Vector2<f64> {
        (Vector2::new(self.covered.x, self.covered.y) * self.input.egui_ctx().pixels_per_point())
            .cast()
    }

    /// Runs one GUI frame on the input since the last call. Returns the overlay to draw, and when
    /// the GUI next needs a redraw even without input.
    pub(crate) fn run(
        &mut self,
        window: &Window,
        display: &mut DisplayState,
        gestures: &mut MouseGestures,
    ) -> (GuiOverlay, Option<Instant>) {
        let context = self.input.egui_ctx().clone();
        let size = display.settings.eye_size();
        let now = Instant::now();
        let mut input = self.input.take_egui_input(window);
        let points = egui::vec2(size.width as f32, size.height as f32)
            / egui_winit::pixels_per_point(&context, window);
        input.screen_rect = Some(Rect::from_min_size(egui::Pos2::ZERO, points));
        if let Some(link) = display.notifications.to_copy.take() {
            display.notifications.toast(Level::Info, &describe_copied(&link));
            self.input.set_clipboard_text(link);
        }
        let expiry = display.notifications.expire(now);
        let output = context.run_ui(input, |ui| self.show(ui, display, gestures));
        self.input.handle_platform_output(window, output.platform_output);
        let delay =
            output.viewport_output.get(&ViewportId::ROOT).map(|viewport| viewport.repaint_delay);
        let only_eye = match &display.navigation.see_through {
            SeeThroughView::Prompt(prompt) => prompt.cross.map(|cross| cross.eye).into(),
            _ => None,
        };
        let overlay = GuiOverlay {
            size,
            only_eye,
            pixels_per_point: output.pixels_per_point,
            shapes: context.tessellate(output.shapes, output.pixels_per_point),
            textures: output.textures_delta,
        };
        (overlay, delay.and_then(|delay| now.checked_add(delay)).into_iter().chain(expiry).min())
    }

    fn show(
        &mut self,
        ui: &mut egui::Ui,
        display: &mut DisplayState,
        gestures: &mut MouseGestures,
    ) {
        self.is_see_through = display.navigation.see_through != SeeThroughView::Off;
        if let SeeThroughView::Prompt(prompt) = &display.navigation.see_through {
            see_through_prompt::show(ui, prompt, !self.has_dialog, display);
            if prompt.cross.is_some() {
                self.has_dialog = self.dialogs.show(ui, display);
                return;
            }
        }
        let is_in_session = !display.summary.participants.is_empty();
        // A field may take its last keys and lose the focus in one frame.
        let was_typing = ui.egui_wants_keyboard_input();
        let is_pressed = is_in_session && ui.input(|input| input.pointer.any_down());
        if is_pressed && !self.is_in_gesture {
            display.to_kernel.send_command(UserCommand::SetGesture(true));
        }
        // On a see-through display, the panel would hide the real world.
        let has_room = ui.available_width() >= MIN_WIDTH_FOR_PANEL && !self.is_see_through;
        let has_panel = is_in_session && self.wants_panel.unwrap_or(has_room);
        let whole = ui.available_size();
        if has_panel {
            let is_sheet = whole.x < MIN_WIDTH_FOR_SIDE_PANEL;
            let panel = if is_sheet {
                egui::Panel::bottom("sheet").exact_size((whole.y * SHEET_HEIGHT).round())
            } else {
                egui::Panel::right("panel").exact_size(PANEL_WIDTH)
            };
            panel.resizable(false).frame(style::panel()).show(ui, |ui| {
                panel::show(
                    ui,
                    is_sheet,
                    display,
                    gestures,
                    &mut self.inspector,
                    &mut self.scan_controls,
                    &mut self.dialogs.files,
                )
            });
        }
        if is_in_session && !self.scan_controls.hides_panes {
            self.slices.show(ui, display, gestures);
        }
        self.scene_rect = ui.available_rect_before_wrap();
        let covered = whole - self.scene_rect.size();
        if std::mem::replace(&mut self.covered, covered) != covered {
            ui.request_repaint();
        }
        self.has_dialog = self.dialogs.show(ui, display);
        if is_in_session {
            if !self.is_see_through {
                overlay::show(ui, self.scene_rect, display, gestures);
            }
            let is_typing =
                was_typing || ui.egui_wants_keyboard_input() || self.talk_bar.awaits_text();
            let takes_keys = !self.has_dialog && !is_typing;
            let toolbar =
                toolbar::show(ui, self.scene_rect, has_panel, takes_keys, display, gestures);
            if toolbar.inner {
                self.wants_panel = Some(!has_panel);
            }
            self.talk_bar.show(ui, self.scene_rect, toolbar.response.rect, takes_keys, display);
            presenter::show(
                ui,
                toolbar.response.rect.left_bottom() + egui::vec2(0.0, 4.0),
                display,
            );
            tracked_tools::calibration_prompt(ui, self.scene_rect, takes_keys, display);
            if !self.has_dialog
                && display.summary.guidance.is_none()
                && !display.summary.is_viewer()
            {
                units::question(ui, self.scene_rect, display, gestures);
            }
        }
        toasts::show(ui, self.scene_rect, display, self.has_dialog);
        // A gesture ends after the widgets, so that it includes what they do on the release.
        if std::mem::replace(&mut self.is_in_gesture, is_pressed) && !is_pressed {
            display.to_kernel.send_command(UserCommand::SetGesture(false));
        }
    }
}
