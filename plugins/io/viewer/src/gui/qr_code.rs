//! The contents of the dialog that shows the link as a QR code.

use super::style::WARNING;
use crate::notifications::LinkCode;
use egui::{Color32, Mesh, Rect, Sense, Ui, Vec2, vec2};

/// The light border that a QR code needs, in modules.
const QUIET_ZONE: i32 = 4;
/// The code's largest side, in UI points.
const MAX_SIDE: f32 = 340.0;

pub(super) fn show(ui: &mut Ui, LinkCode { code, is_local }: &LinkCode) {
    ui.heading("Scan to join");
    if *is_local {
        ui.colored_label(
            WARNING,
            "This link works only on this computer. Host with --lan to reach other devices.",
        );
    } else {
        ui.weak("Whoever sees this code can join.");
    }
    // Each module is a whole number of pixels, so that its edges are sharp.
    let modules = (code.size() + 2 * QUIET_ZONE) as f32;
    let side = MAX_SIDE.min(ui.available_width()).min(ui.content_rect().height() - 190.0);
    let module = (side * ui.pixels_per_point() / modules).floor().max(1.0) / ui.pixels_per_point();
    let (row, _) =
        ui.allocate_exact_size(vec2(ui.available_width(), module * modules), Sense::hover());
    let square = Rect::from_center_size(row.center(), Vec2::splat(module * modules));
    let mut mesh = Mesh::default();
    mesh.add_colored_rect(square, Color32::WHITE);
    for y in 0..code.size() {
        for x in (0..code.size()).filter(|x| code.get_module(*x, y)) {
            let corner =
                square.min + vec2((x + QUIET_ZONE) as f32, (y + QUIET_ZONE) as f32) * module;
            mesh.add_colored_rect(Rect::from_min_size(corner, Vec2::splat(module)), Color32::BLACK);
        }
    }
    ui.painter().add(mesh);
}
