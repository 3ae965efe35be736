//! The GUI's theme and its small shared widgets.

use egui::{Color32, Frame, Label, Response, RichText, Sense, Sides, Stroke, TextStyle, Ui, vec2};
use madake_world::Colour;
use std::num::NonZeroUsize;

pub(super) const ACCENT: Color32 = Color32::from_rgb(38, 118, 222);
pub(super) const WARNING: Color32 = Color32::from_rgb(255, 190, 90);
pub(super) const ROW_HEIGHT: f32 = 24.0;
const BACKGROUND: Color32 = Color32::from_rgb(27, 29, 34);
const BORDER: Color32 = Color32::from_rgb(52, 55, 63);
/// How often egui may lay out one frame. A dialog with a grid in it takes several passes to settle.
const MAX_LAYOUT_PASSES: NonZeroUsize = NonZeroUsize::new(8).unwrap();

pub(super) fn apply(context: &egui::Context) {
    context.set_theme(egui::Theme::Dark);
    // egui times a click by frames, so with a limit it loses a quick click that spans a slow frame.
    context.options_mut(|options| options.input_options.max_click_duration = f64::INFINITY);
    context.options_mut(|options| options.max_passes = MAX_LAYOUT_PASSES);
    context.all_styles_mut(|style| {
        let sizes = [
            (TextStyle::Body, 14.0),
            (TextStyle::Button, 14.0),
            (TextStyle::Small, 12.0),
            (TextStyle::Heading, 19.0),
        ];
        style
            .text_styles
            .extend(sizes.map(|(kind, size)| (kind, egui::FontId::proportional(size))));
        style.interaction.selectable_labels = false;
        let spacing = &mut style.spacing;
        let visuals = &mut style.visuals;
        spacing.item_spacing = vec2(6.0, 5.0);
        spacing.button_padding = vec2(9.0, 3.0);
        spacing.interact_size = vec2(ROW_HEIGHT, ROW_HEIGHT);
        spacing.slider_width = 128.0;
        visuals.panel_fill = BACKGROUND;
        visuals.window_fill = BACKGROUND;
        visuals.window_stroke.color = BORDER;
        visuals.selection.bg_fill = Color32::from_rgb(44, 84, 140);
        visuals.selection.stroke.color = Color32::WHITE;
        visuals.weak_text_color = Some(Color32::from_gray(155));
        visuals.text_cursor.blink = false;
        let widgets = &mut visuals.widgets;
        widgets.inactive.bg_fill = BORDER;
        widgets.inactive.weak_bg_fill = BORDER;
        widgets.noninteractive.bg_stroke.color = BORDER;
        widgets.noninteractive.fg_stroke.color = Color32::from_gray(225);
        widgets.inactive.fg_stroke.color = Color32::from_gray(225);
    });
}

pub(super) fn panel() -> Frame {
    Frame::new().fill(BACKGROUND).inner_margin(12)
}

/// The frame for widgets that float over the scene.
pub(super) fn card() -> Frame {
    Frame::new().fill(BACKGROUND).stroke(Stroke::new(1.0, BORDER)).corner_radius(8).inner_margin(8)
}

pub(super) fn small_text(ui: &mut Ui, text: impl Into<String>) -> Response {
    ui.add(Label::new(RichText::new(text).small().weak()).truncate())
}

pub(super) fn primary_button(ui: &mut Ui, text: &str) -> Response {
    ui.add(egui::Button::new(RichText::new(text).color(Color32::WHITE)).fill(ACCENT))
}

/// Lays out a row with two sides. `right` is filled from right to left, and `left` is truncated to
/// the space that remains.
pub(super) fn row<L, R>(
    ui: &mut Ui,
    left: impl FnOnce(&mut Ui) -> L,
    right: impl FnOnce(&mut Ui) -> R,
) -> (L, R) {
    Sides::new().height(ROW_HEIGHT).shrink_left().truncate().show(ui, left, right)
}

/// Shows a filled circle of `colour`, or a grey ring if there is no colour.
pub(super) fn dot(ui: &mut Ui, colour: Option<Colour>, radius: f32, sense: Sense) -> Response {
    let (rect, response) = ui.allocate_exact_size(vec2(2.0 * radius, ROW_HEIGHT), sense);
    match colour.map(|colour| colour.map(|channel| (channel * 255.0) as u8)) {
        Some([red, green, blue, _]) => {
            ui.painter().circle_filled(rect.center(), radius, Color32::from_rgb(red, green, blue))
        }
        None => ui.painter().circle_stroke(rect.center(), radius - 1.0, (1.0, Color32::GRAY)),
    };
    response
}

/// Adds a row with a caption to a grid of two columns.
pub(super) fn field<T>(ui: &mut Ui, caption: &str, contents: impl FnOnce(&mut Ui) -> T) -> T {
    ui.weak(caption);
    let inner = ui.horizontal(contents).inner;
    ui.end_row();
    inner
}
