//! The panel's controls for a scan. All but hiding the panes of slices change it for everyone.

use super::style::field;
use crate::transfer_function::TransferFunction;
use crate::{display::DisplayState, scene_graph::ScanNode, user_command::UserCommand};
use egui::{Button, DragValue, Grid, Slider, SliderClamping, Ui};
use madake_voxels::Intensity;
use madake_world::scans::{Modality, Threshold};
use madake_world::{Rendering, ScanAdjustment, ScanView, directory::ObjectId};

const RENDERINGS: [(Rendering, &str); 4] = [
    (Rendering::Off, "Off"),
    (Rendering::Bone, "Bone"),
    (Rendering::SoftTissue, "Soft"),
    (Rendering::Skin, "Skin"),
];
/// The usual windows and levels of a CT, in Hounsfield units.
const CT_WINDOWS: [(&str, f32, f32); 4] = [
    ("Bone", 1800.0, 400.0),
    ("Soft", 400.0, 40.0),
    ("Brain", 80.0, 40.0),
    ("Lung", 1500.0, -600.0),
];
const CT_RANGE: [f64; 2] = [-1000.0, 2000.0];
const CT_BONE_LEVEL: f64 = 300.0;

#[derive(Default)]
pub(super) struct ScanControls {
    pub(super) hides_panes: bool,
    /// The level of the next surface, once the user has chosen one for this scan and preset.
    surface_level: Option<(ObjectId, Rendering, f64)>,
    keeps_largest_only: bool,
}

impl ScanControls {
    pub(super) fn show(&mut self, ui: &mut Ui, display: &DisplayState) {
        let Some((node, _, scan)) = display.scene.scan(display.selection.primary()) else { return };
        let id = node.id.object;
        let adjust =
            |adjustment| display.to_kernel.send_command(UserCommand::AdjustScan(id, adjustment));
        let may_edit = !display.summary.is_viewer();
        let intensity = &scan.volume.scan.intensity;
        ui.separator();
        ui.strong(format!("Showing the {}", intensity.modality.name()));
        Grid::new("scan").num_columns(2).min_col_width(52.0).show(ui, |ui| {
            ui.spacing_mut().button_padding.x = 6.0;
            if may_edit {
                field(ui, "3D", |ui| rendering(ui, &scan.view, intensity.modality, &adjust));
            }
            field(ui, "Slices", |ui| {
                let panes = ui.add(Button::new("Below").selected(!self.hides_panes));
                self.hides_panes ^=
                    panes.on_hover_text("Show them below the scene, for you").clicked();
                let planes =
                    ui.add_enabled(may_edit, Button::new("In 3D").selected(scan.view.has_planes));
                if planes.on_hover_text("Show them in the scene, for everyone").clicked() {
                    adjust(ScanAdjustment::Planes(!scan.view.has_planes));
                }
            });
            if may_edit {
                window_and_level(ui, &scan.view, intensity, &adjust);
                self.surface(ui, id, scan, display);
            }
        });
    }

    /// The level starts at that of what the 3D view shows.
    fn surface(&mut self, ui: &mut Ui, id: ObjectId, scan: &ScanNode, display: &DisplayState) {
        let intensity = &scan.volume.scan.intensity;
        let rendering = scan.view.rendering;
        let is_ct = intensity.modality == Modality::Ct;
        let [lowest, bright] = intensity.range;
        let usual = match rendering {
            Rendering::Off | Rendering::Bone if is_ct => CT_BONE_LEVEL,
            _ => TransferFunction::of(rendering, intensity)
                .map_or(lowest.midpoint(bright), |function| function.surface_level()),
        };
        self.surface_level.take_if(|(scan, preset, _)| {
            *scan != id || ![*preset, Rendering::Off].contains(&rendering)
        });
        let mut level = self.surface_level.map_or(usual, |(.., level)| level);
        field(ui, "Surface", |ui| {
            let number = DragValue::new(&mut level)
                .speed((bright - lowest) / 1000.0)
                .suffix(if is_ct { " HU" } else { "" });
            if ui.add(number).changed() {
                self.surface_level = Some((id, rendering, level));
            }
            let make = ui.button("Make a model");
            if make
                .on_hover_text(
                    "Add the surface at this value as a model, which can be split and exported",
                )
                .clicked()
            {
                let threshold = Threshold { level, keeps_largest_only: self.keeps_largest_only };
                display.to_kernel.send_command(UserCommand::AddSurface(id, threshold));
            }
        });
        field(ui, "", |ui| ui.checkbox(&mut self.keeps_largest_only, "Only the largest piece"));
    }
}

fn rendering(ui: &mut Ui, view: &ScanView, modality: Modality, adjust: &impl Fn(ScanAdjustment)) {
    for (rendering, name) in RENDERINGS {
        // Bone is dark in an MR.
        let name =
            if (rendering, modality) == (Rendering::Bone, Modality::Mr) { "Bright" } else { name };
        if ui.add(Button::new(name).selected(view.rendering == rendering)).clicked() {
            adjust(ScanAdjustment::Rendering(rendering));
        }
    }
}

fn window_and_level(
    ui: &mut Ui,
    view: &ScanView,
    intensity: &Intensity,
    adjust: &impl Fn(ScanAdjustment),
) {
    let is_ct = intensity.modality == Modality::Ct;
    if is_ct {
        field(ui, "Contrast", |ui| {
            for (name, window, level) in CT_WINDOWS {
                if ui
                    .add(Button::new(name).selected([view.window, view.level] == [window, level]))
                    .clicked()
                {
                    adjust(ScanAdjustment::Window(window));
                    adjust(ScanAdjustment::Level(level));
                }
            }
        });
    }
    let [lowest, highest] =
        if is_ct { CT_RANGE } else { intensity.range }.map(|value| value as f32);
    let span = highest - lowest;
    let mut slider = |name, mut value: f32, range, adjustment: fn(f32) -> ScanAdjustment| {
        let slider = Slider::new(&mut value, range)
            .clamping(SliderClamping::Never)
            .update_while_editing(false);
        let slider = slider.max_decimals(if span > 100.0 { 0 } else { 3 });
        if field(ui, name, |ui| ui.add(slider).changed()) {
            adjust(adjustment(value));
        }
    };
    slider("Window", view.window, span / 300.0..=span * 4.0 / 3.0, ScanAdjustment::Window);
    slider("Level", view.level, lowest..=highest, ScanAdjustment::Level);
}
