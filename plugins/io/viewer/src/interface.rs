//! The panel, the tools and the dialogs, in egui.

mod adding;
mod dialogs;
mod inspector;
mod marks;
mod panel;
mod style;
mod toasts;
mod toolbar;
mod tools;
mod units;

use crate::{display::Display, gestures::Gestures, gpu::Overlay};
use dialogs::Dialogs;
use egui::{Order, Rect, ViewportId};
use inspector::Inspector;
use madake_module::Level;
use nalgebra::Point2;
use std::time::Instant;
use winit::{event::WindowEvent, window::Window};

/// In points: the panel's width, and that of the least picture in which it starts open.
const PANEL: f32 = 288.0;
const ROOMY: f32 = 800.0;

pub(crate) struct Interface {
    input: egui_winit::State,
    dialogs: Dialogs,
    inspector: Inspector,
    /// The user's choice.
    wants_panel: Option<bool>,
    /// The part of the picture that the panel leaves free.
    scene: Rect,
    has_panel: bool,
    has_dialog: bool,
}

impl Interface {
    pub(crate) fn new(window: &Window) -> Self {
        let context = egui::Context::default();
        style::apply(&context);
        let input = egui_winit::State::new(context, ViewportId::ROOT, window, None, None, None);
        let (dialogs, inspector, wants_panel, has_panel, has_dialog) = Default::default();
        Self {
            input,
            dialogs,
            inspector,
            wants_panel,
            scene: Rect::EVERYTHING,
            has_panel,
            has_dialog,
        }
    }

    /// Returns whether it calls for a new frame.
    pub(crate) fn take_in(&mut self, window: &Window, event: &WindowEvent) -> bool {
        self.input.on_window_event(window, event).repaint
    }

    pub(crate) fn has_unread_keys(&self) -> bool {
        let mut events = self.input.egui_input().events.iter();
        events.any(|event| matches!(event, egui::Event::Key { pressed: true, .. }))
    }

    pub(crate) fn has_dialog(&self) -> bool {
        self.has_dialog
    }

    /// Whether this pixel is the interface's, and not the scene's.
    pub(crate) fn covers(&self, pixel: Point2<f64>) -> bool {
        let context = self.input.egui_ctx();
        let point = egui::pos2(pixel.x as f32, pixel.y as f32) / context.pixels_per_point();
        let is_on_widget =
            context.layer_id_at(point).is_some_and(|layer| layer.order != Order::Background);
        self.has_dialog || is_on_widget || !self.scene.contains(point)
    }

    /// How many pixels the panel hides at the right.
    pub(crate) fn covered(&self) -> f64 {
        if self.has_panel { (PANEL * self.input.egui_ctx().pixels_per_point()).into() } else { 0.0 }
    }

    /// Acts on the input since the last call. Also returns when it will next change by itself.
    pub(crate) fn run(
        &mut self,
        window: &Window,
        display: &mut Display,
        gestures: &mut Gestures,
    ) -> (Overlay, Option<Instant>) {
        let (context, size, now) =
            (self.input.egui_ctx().clone(), display.settings.eye_size(), Instant::now());
        let mut input = self.input.take_egui_input(window);
        let points = egui::vec2(size.width as f32, size.height as f32)
            / egui_winit::pixels_per_point(&context, window);
        input.screen_rect = Some(Rect::from_min_size(egui::Pos2::ZERO, points));
        if let Some(link) = display.notices.to_copy.take() {
            self.input.set_clipboard_text(link);
            display.notices.note(Level::Info, "Copied. Whoever has the link can join.");
        }
        let expiry = display.notices.expire(now);
        let output = context.run_ui(input, |ui| self.show(ui, display, gestures));
        self.input.handle_platform_output(window, output.platform_output);
        let delay = output.viewport_output.get(&ViewportId::ROOT).map(|it| it.repaint_delay);
        let overlay = Overlay {
            size,
            pixels_per_point: output.pixels_per_point,
            shapes: context.tessellate(output.shapes, output.pixels_per_point),
            textures: output.textures_delta,
        };
        (overlay, delay.and_then(|delay| now.checked_add(delay)).into_iter().chain(expiry).min())
    }

    fn show(&mut self, ui: &mut egui::Ui, display: &mut Display, gestures: &mut Gestures) {
        let is_in_session = !display.roster.people.is_empty();
        let has_panel = is_in_session && self.wants_panel.unwrap_or(ui.available_width() >= ROOMY);
        if std::mem::replace(&mut self.has_panel, has_panel) != has_panel {
            ui.request_repaint();
        }
        if has_panel {
            let panel = egui::Panel::right("panel")
                .resizable(false)
                .exact_size(PANEL)
                .frame(style::panel());
            panel.show(ui, |ui| panel::show(ui, display, &mut self.inspector, &mut self.dialogs));
        }
        self.scene = ui.available_rect_before_wrap();
        self.has_dialog = self.dialogs.show(ui, display, gestures);
        if is_in_session {
            let takes_keys = !self.has_dialog && !ui.egui_wants_keyboard_input();
            if toolbar::show(ui, self.scene, has_panel, takes_keys, display, gestures) {
                self.wants_panel = Some(!has_panel);
            }
            tools::guide(ui, self.scene, takes_keys, display);
            if !self.has_dialog && display.roster.guidance.is_none() {
                units::question(ui, self.scene, display, gestures);
            }
        }
        toasts::show(ui, self.scene, display, self.has_dialog);
    }
}
