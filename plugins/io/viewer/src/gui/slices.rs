//! The strip of panes below the scene: a scan's axial, coronal and sagittal slices, and the one on its
//! cutting plane.

use super::slice_pane::{SlicePane, SliceSource};
use super::style::{self, ROW_HEIGHT};
use crate::{
    display::DisplayState, geometry::Plane, gestures::MouseGestures, slice_plane::SlicePlane,
};
use egui::{Panel, Rect, Ui, UiBuilder, vec2};

/// Each pane's name, and the LPS axis that its slice crosses.
const PANES: [(&str, Option<usize>); 4] =
    [("Axial", Some(2)), ("Coronal", Some(1)), ("Sagittal", Some(0)), ("Cut", None)];
/// The strip's greatest share of the scene's height, and its share while one pane is enlarged.
const MAX_HEIGHT: f32 = 0.42;
const ENLARGED_HEIGHT: f32 = 0.76;
/// In UI points.
const GAP: f32 = 4.0;

#[derive(Default)]
pub(super) struct Slices {
    panes: [SlicePane; 4],
    /// The index of the pane that has the strip to itself.
    enlarged: Option<usize>,
}

impl Slices {
    pub(super) fn show(
        &mut self,
        ui: &mut Ui,
        display: &mut DisplayState,
        gestures: &mut MouseGestures,
    ) {
        let Some((node, placement, scan)) = display.scene.scan(display.selection.primary()) else {
            *self = Self::default();
            return;
        };
        let source = SliceSource { piece: node.id, frame: placement.frame, scan: scan.clone() };
        let to_scan = scan.to_world(&placement.frame).inverse();
        let cut = display.scene.cut_of(node).map(|cut| Plane::of(cut).transformed_by(&to_scan));
        let count = if cut.is_some() { 4 } else { 3 };
        self.enlarged.take_if(|nth| *nth >= count);
        let shown = self.enlarged.map_or(0..count, |nth| nth..nth + 1);

        let room = ui.available_size();
        let height = match self.enlarged {
            Some(_) => (room.y * ENLARGED_HEIGHT).min(room.x + ROW_HEIGHT),
            None => (room.y * MAX_HEIGHT).min(room.x / count as f32 + ROW_HEIGHT),
        };
        let panel = Panel::bottom("slices").exact_size(height.round()).resizable(false);
        panel.frame(style::panel().inner_margin(GAP)).show(ui, |ui| {
            let strip = ui.available_rect_before_wrap();
            let pitch = (strip.width() + GAP) / shown.len() as f32;
            for (place, nth) in shown.enumerate() {
                let (name, axis) = PANES[nth];
                let volume = &source.scan.volume;
                let plane = axis.map(|axis| SlicePlane::across(axis, &source.scan.view, volume));
                let Some(plane) = plane.or(cut.map(|cut| SlicePlane::of(cut, volume))) else {
                    continue;
                };
                let rect = Rect::from_min_size(
                    strip.min + vec2(pitch * place as f32, 0.0),
                    vec2(pitch - GAP, strip.height()),
                );
                let ui = &mut ui.new_child(UiBuilder::new().max_rect(rect).id_salt(name));
                let pane = &mut self.panes[nth];
                pane.show(ui, name, plane, &source, display, gestures);
                if pane.show_footer(ui, axis, self.enlarged.is_some(), &source, display) {
                    self.enlarged = self.enlarged.xor(Some(nth));
                    ui.request_repaint();
                }
            }
        });
    }
}
