//! The controls that objects offer, at the top of the panel.

use super::style::{field, name};
use crate::user_command::{TextPurpose, UserCommand};
use crate::{display::DisplayState, fonts::visual_order};
use egui::{Button, Checkbox, CollapsingHeader, ComboBox, Grid, RichText, SliderClamping, Ui};
use madake_world::controls::{Control, ControlKind, ControlValue, Slider};

/// The most objects whose controls are shown, besides the selected one's.
const MAX_OBJECTS: usize = 6;
const CAPTION_CHARACTERS: usize = 14;
const SLIDER_WIDTH: f32 = 96.0;

pub(super) fn show(ui: &mut Ui, display: &mut DisplayState) {
    let all = std::mem::take(&mut display.controls);
    for (nth, controls) in all.chunk_by(|one, next| one.object == next.object).enumerate() {
        let id = controls[0].object;
        let is_shown = nth < MAX_OBJECTS || display.selection.primary() == Some(id);
        let Some(object) = display.summary.object(id).filter(|_| is_shown) else { continue };
        ui.separator();
        let title = RichText::new(visual_order(&format!("{:.28}", object.name))).strong();
        CollapsingHeader::new(title).id_salt(id).default_open(true).show_unindented(ui, |ui| {
            Grid::new("controls").num_columns(2).min_col_width(52.0).show(ui, |ui| {
                ui.spacing_mut().slider_width = SLIDER_WIDTH;
                for control in controls {
                    row(ui, control, display);
                }
            });
        });
    }
    display.controls = all;
}

fn row(ui: &mut Ui, control: &Control, display: &mut DisplayState) {
    let caption = match control.kind {
        ControlKind::Button => String::new(),
        _ => format!("{:.CAPTION_CHARACTERS$}", control.name.as_str()),
    };
    let value = field(ui, &visual_order(&caption), |ui| {
        if display.summary.is_viewer() && !matches!(control.kind, ControlKind::Readout(_)) {
            ui.disable();
        }
        ui.push_id(control.name.as_str(), |ui| widget(ui, control, display)).inner
    });
    if let Some(value) = value {
        display.to_kernel.send_command(UserCommand::SetControl(
            control.object,
            control.name.clone(),
            value,
        ));
    }
}

/// Returns the value that the user has given.
fn widget(ui: &mut Ui, control: &Control, display: &mut DisplayState) -> Option<ControlValue> {
    match &control.kind {
        ControlKind::Button => ui
            .add(Button::new(visual_order(&control.name)).truncate())
            .clicked()
            .then_some(ControlValue::Pressed),
        &ControlKind::Switch(mut is_on) => {
            let is_changed = ui.add(Checkbox::without_text(&mut is_on)).changed();
            is_changed.then_some(ControlValue::Switch(is_on))
        }
        ControlKind::Slider(slider) => slide(ui, slider).map(ControlValue::Number),
        ControlKind::Choice(chosen, options) => {
            let menu =
                ComboBox::from_id_salt("choice").selected_text(visual_order(chosen)).truncate();
            let mut clicked = None;
            menu.show_ui(ui, |ui| {
                for option in options {
                    if ui.selectable_label(option == chosen, visual_order(option)).clicked() {
                        clicked = Some(ControlValue::Text(option.clone()));
                    }
                }
            });
            clicked
        }
        ControlKind::Text(text) => {
            let shown = if text.is_empty() { "…".into() } else { visual_order(text) };
            if ui.add(Button::new(shown).truncate()).on_hover_text("Change it").clicked() {
                let purpose = TextPurpose::Control(control.object, control.name.clone());
                display.notifications.text_prompt = Some((purpose, text.to_string()));
            }
            None
        }
        ControlKind::Readout(text) => {
            name(ui, text, true);
            None
        }
    }
}

fn slide(ui: &mut Ui, slider: &Slider) -> Option<f64> {
    let mut value = slider.value;
    let mut widget = egui::Slider::new(&mut value, slider.min..=slider.max)
        .clamping(SliderClamping::Edits)
        .update_while_editing(false)
        .step_by(slider.step)
        .suffix(format!(" {:.8}", slider.unit.as_str()).trim_end());
    if slider.step > 0.0 && slider.step.fract() == 0.0 && slider.min.fract() == 0.0 {
        widget = widget.fixed_decimals(0);
    }
    let is_changed = ui.add(widget).changed();
    is_changed.then_some(value.clamp(slider.min, slider.max))
}
