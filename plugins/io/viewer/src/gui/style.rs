//! The GUI's theme and its small shared widgets.

use crate::{axes, fonts::visual_order, labels::SPEAKING_COLOUR};
use egui::{
    Button, CollapsingHeader, Color32, Frame, Label, Response, RichText, ScrollArea, Sense, Sides,
    Stroke, TextStyle, Ui, vec2,
};
use madake_world::Colour;
use nalgebra::Vector3;
use std::num::NonZeroUsize;

pub(super) const ACCENT: Color32 = Color32::from_rgb(38, 118, 222);
pub(super) const WARNING: Color32 = Color32::from_rgb(255, 190, 90);
pub(super) const SPEAKING: Color32 =
    Color32::from_rgb(SPEAKING_COLOUR[0], SPEAKING_COLOUR[1], SPEAKING_COLOUR[2]);
pub(super) const ROW_HEIGHT: f32 = 24.0;
/// The height of a list in rows, beyond which the list gets its own scroll bar.
const MAX_ROWS: f32 = 8.5;
pub(super) const DOT_RADIUS: f32 = 5.0;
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
        // A dialog that grew by steps would move its buttons in every frame.
        style.animation_time = 0.0;
        let spacing = &mut style.spacing;
        let visuals = &mut style.visuals;
        spacing.item_spacing = vec2(6.0, 5.0);
        spacing.button_padding = vec2(9.0, 3.0);
        spacing.interact_size = vec2(ROW_HEIGHT, ROW_HEIGHT);
        spacing.slider_width = 118.0;
        spacing.scroll.floating_allocated_width = 6.0;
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

/// An opaque colour for egui.
pub(super) fn to_color(colour: Colour) -> Color32 {
    let [red, green, blue, _] = colour.map(|channel| (channel * 255.0) as u8);
    Color32::from_rgb(red, green, blue)
}

/// Shows a user's text, cut off at the room that there is.
pub(super) fn name(ui: &mut Ui, text: &str, is_ok: bool) -> Response {
    let text = RichText::new(visual_order(text));
    ui.add(Label::new(if is_ok { text } else { text.color(WARNING) }).truncate())
}

/// Shows a filled circle of `colour`, or a grey ring if there is no colour.
pub(super) fn dot(ui: &mut Ui, colour: Option<Colour>, radius: f32, sense: Sense) -> Response {
    let (rect, response) = ui.allocate_exact_size(vec2(2.0 * radius, ROW_HEIGHT), sense);
    match colour {
        Some(colour) => ui.painter().circle_filled(rect.center(), radius, to_color(colour)),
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

/// Shows a collapsible list, unless it is empty. `make_row` is called only for the visible rows.
pub(super) fn list(
    ui: &mut Ui,
    title: &str,
    count: usize,
    starts_open: bool,
    mut make_row: impl FnMut(&mut Ui, usize),
) {
    if count > 0 {
        ui.separator();
        let header = CollapsingHeader::new(RichText::new(format!("{title} ({count})")).strong());
        header.id_salt(title).default_open(starts_open).show_unindented(ui, |ui| {
            let area = ScrollArea::vertical()
                .id_salt(title)
                .min_scrolled_height(MAX_ROWS * ROW_HEIGHT)
                .max_height(MAX_ROWS * ROW_HEIGHT);
            area.show_rows(ui, ROW_HEIGHT, count, |ui, rows| {
                for nth in rows {
                    ui.push_id(nth, |ui| make_row(ui, nth));
                }
            });
        });
    }
}

/// Shows the button Off and one for each axis, and returns the clicked choice: `Some(None)` for Off, or
/// else an axis. Clicking the current axis reverses it.
pub(super) fn axis_buttons(
    ui: &mut Ui,
    current: Option<Vector3<f64>>,
    has_patient: bool,
) -> Option<Option<Vector3<f64>>> {
    ui.spacing_mut().button_padding.x = 6.0;
    let mut chosen =
        ui.add(Button::new("Off").selected(current.is_none())).clicked().then_some(None);
    for (index, letters) in axes::letters(has_patient).into_iter().enumerate() {
        let axis = Vector3::ith(index, 1.0);
        let along = current.filter(|current| current.dot(&axis).abs() > 0.999);
        if ui
            .add(Button::new(letters.concat()).selected(along.is_some()))
            .on_hover_text("Press again for the other way")
            .clicked()
        {
            chosen = Some(Some(along.map_or(axis, |current| -current)));
        }
    }
    chosen
}

/// Whether a field that shows one decimal has only read back its own rounding of `exact`, as it does
/// when it loses the focus.
pub(super) fn is_as_shown(value: f64, exact: f64) -> bool {
    format!("{exact:.1}").parse() == Ok(value)
}
