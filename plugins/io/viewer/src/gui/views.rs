//! The menu of standard views, and its keyboard shortcuts.

use crate::display::DisplayState;
use egui::containers::menu::MenuButton;
use egui::{Button, Key, Ui};
use madake_kit::Stereo;
use nalgebra::Vector3;

/// A view's name, and the direction towards the camera.
type StandardView = (&'static str, [f64; 3]);

/// Each key's view of any model, and of a patient.
/// A patient faces the camera of the front view, so their left is on that view's right.
const VIEWS: [(Key, [StandardView; 2]); 6] = [
    (Key::Num1, [("Front", [0.0, 0.0, 1.0]), ("Anterior", [0.0, 0.0, 1.0])]),
    (Key::Num2, [("Back", [0.0, 0.0, -1.0]), ("Posterior", [0.0, 0.0, -1.0])]),
    (Key::Num3, [("Left", [-1.0, 0.0, 0.0]), ("Patient's left", [1.0, 0.0, 0.0])]),
    (Key::Num4, [("Right", [1.0, 0.0, 0.0]), ("Patient's right", [-1.0, 0.0, 0.0])]),
    (Key::Num5, [("Top", [0.0, 1.0, 0.0]), ("Superior", [0.0, 1.0, 0.0])]),
    (Key::Num6, [("Bottom", [0.0, -1.0, 0.0]), ("Inferior", [0.0, -1.0, 0.0])]),
];
const FIT_KEY: Key = Key::F;
const PROJECTION_KEY: Key = Key::O;

pub(super) fn menu(ui: &mut Ui, takes_keys: bool, display: &mut DisplayState) {
    let is_pressed = |key: &Key| {
        takes_keys && ui.input(|input| input.key_pressed(*key) && input.modifiers.is_none())
    };
    let mut chosen =
        VIEWS.iter().map(|(key, _)| *key).chain([FIT_KEY, PROJECTION_KEY]).find(is_pressed);
    let views = |display: &DisplayState| {
        let has_patient = display.scene.has_patient();
        VIEWS.map(|(key, views)| (key, views[usize::from(has_patient)]))
    };
    MenuButton::from_button(Button::new("View").frame_when_inactive(false)).ui(ui, |ui| {
        let named = views(display).map(|(key, (name, _))| (key, name));
        for (key, name) in [(FIT_KEY, "Show everything")].into_iter().chain(named) {
            if ui.add(Button::new(name).shortcut_text(key.name())).clicked() {
                chosen = Some(key);
            }
        }
        if display.settings.stereo == Stereo::Off {
            ui.separator();
            let button =
                Button::new("Orthographic").selected(display.navigation.camera.is_orthographic);
            if ui.add(button.shortcut_text(PROJECTION_KEY.name())).clicked() {
                chosen = Some(PROJECTION_KEY);
            }
        }
    });
    let Some(chosen) = chosen else { return };
    match views(display).into_iter().find(|(key, _)| *key == chosen) {
        Some((_, (_, side))) => {
            let camera = display.navigation.take_control();
            let [eye, target] = camera.line_of_sight();
            camera.aim(target + Vector3::from(side) * (eye - target).norm(), target);
        }
        None if chosen == FIT_KEY => display.fit_all(),
        None => display.set_orthographic(!display.navigation.camera.is_orthographic),
    }
}
