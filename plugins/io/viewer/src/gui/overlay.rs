//! What is painted over the scene: the gizmo, the readout of a movement, the orientation marker and the scale bar.

use super::{movement, style::to_color};
use crate::gestures::{MouseGestures, MouseTool};
use crate::gizmo::{self, Constraint, GizmoPart};
use crate::{axes, display::DisplayState, settings::Background};
use egui::{
    Align2, Color32, CursorIcon, FontId, Painter, Pos2, Rect, Shape, Stroke, Ui, Vec2, pos2, vec2,
};
use madake_kit::Stereo;
use nalgebra::{Point3, Vector3};

const TEXT: Color32 = Color32::from_rgb(200, 210, 225);
const SHADE: Color32 = Color32::from_rgba_premultiplied(12, 13, 16, 200);
/// The sizes are in UI points.
const MARKER_RADIUS: f32 = 28.0;
const MARGIN: f32 = 22.0;
const MAX_BAR_LENGTH: f64 = 120.0;
const READOUT_OFFSET: f32 = 112.0;

pub(super) fn show(ui: &Ui, scene_rect: Rect, display: &DisplayState, gestures: &MouseGestures) {
    // The mirror of a headset is not seen through the camera.
    if display.settings.stereo == Stereo::Xr {
        return;
    }
    let painter = ui.painter_at(scene_rect);
    let marker = scene_rect.right_bottom() - Vec2::splat(MARGIN + MARKER_RADIUS);
    if display.scene.viewpoint().is_none() && display.settings.background == Background::Studio {
        orientation_marker(&painter, marker, display);
        if display.scene.is_true_to_scale() {
            let mut end = marker + vec2(-MARKER_RADIUS - MARGIN - 8.0, MARKER_RADIUS);
            // The names of participants who are out of view are in the middle of the bottom edge.
            if end.x - (MAX_BAR_LENGTH as f32) < scene_rect.center().x + MARGIN {
                end.x = scene_rect.left() + MARGIN / 2.0 + MAX_BAR_LENGTH as f32;
            }
            scale_bar(&painter, end, display);
        }
    }
    if let Some((value, pointer)) = gestures.pointed_value(display).zip(ui.pointer_hover_pos()) {
        let galley = painter.layout_no_wrap(value, FontId::proportional(12.0), Color32::WHITE);
        let rect = Rect::from_min_size(pointer + vec2(18.0, 16.0), galley.size());
        painter.rect_filled(rect.expand2(vec2(6.0, 2.0)), 8, SHADE);
        painter.galley(rect.min, galley, Color32::WHITE);
    }
    let centre = gizmo::centre(display).and_then(|centre| to_screen(centre, display));
    if gestures.tool() == MouseTool::Move {
        let active = gestures.active_gizmo_part(display);
        let parts = gizmo::parts(display);
        for part in parts.iter().rev() {
            let is_active = active.as_ref().is_some_and(|active| active.is_like(part));
            gizmo_part(&painter, part, is_active, display);
        }
        if active.is_some() {
            ui.set_cursor_icon(CursorIcon::Grab);
        }
        if let Some(centre) = centre {
            painter.circle(centre, 3.5, Color32::WHITE, Stroke::new(1.0, SHADE));
        }
    }
    let dragged = gestures.dragged_object().and_then(|(object, hit)| {
        Some((object, to_screen(display.scene.current_position(hit)?, display)?))
    });
    if let Some((object, position)) = dragged.or(display.selection.primary().zip(centre))
        && let Some(text) = movement::describe(object, display)
    {
        let galley = painter.layout_no_wrap(
            format!("Moved {text}"),
            FontId::proportional(14.0),
            Color32::WHITE,
        );
        let above_scale_bar = scene_rect.bottom() - MARGIN - MARKER_RADIUS - 8.0;
        let centre = pos2(position.x, above_scale_bar.min(position.y + READOUT_OFFSET));
        let rect = Align2::CENTER_CENTER.anchor_size(centre, galley.size());
        painter.rect_filled(rect.expand2(vec2(9.0, 4.0)), 12, SHADE);
        painter.galley(rect.min, galley, Color32::WHITE);
    }
}

fn to_screen(point: Point3<f64>, display: &DisplayState) -> Option<Pos2> {
    let position = display.navigation.camera.project(point)? / display.pixels_per_point;
    Some(pos2(position.x as f32, position.y as f32))
}

fn gizmo_part(painter: &Painter, part: &GizmoPart, is_active: bool, display: &DisplayState) {
    let colour = if is_active { Color32::WHITE } else { to_color(part.colour) };
    let outline = Stroke::new(1.0, SHADE);
    for [from, to] in &part.segments {
        let Some((start, end)) = to_screen(*from, display).zip(to_screen(*to, display)) else {
            continue;
        };
        match part.constraint {
            Constraint::Slide(_) if from == to => {
                painter.rect(
                    Rect::from_center_size(end, Vec2::splat(12.0)),
                    2,
                    colour,
                    outline,
                    egui::StrokeKind::Outside,
                );
            }
            Constraint::Turn(..) if from == to => _ = painter.circle(end, 6.5, colour, outline),
            Constraint::Slide(_) => {
                let along = (end - start).normalized();
                let base = end - along * 14.0;
                painter.line_segment([start, base], Stroke::new(3.0, colour));
                painter.add(Shape::convex_polygon(
                    vec![end, base - along.rot90() * 6.0, base + along.rot90() * 6.0],
                    colour,
                    Stroke::NONE,
                ));
            }
            Constraint::Turn(..) => {
                _ = painter.line_segment([start, end], Stroke::new(2.5, colour))
            }
        }
    }
}

fn orientation_marker(painter: &Painter, centre: Pos2, display: &DisplayState) {
    let rotation = display.navigation.camera.to_room().isometry.rotation;
    let mut ends = Vec::new();
    for (axis, letters) in axes::letters(display.scene.has_patient()).into_iter().enumerate() {
        for (sign, letter) in
            [1.0, -1.0].into_iter().zip(letters).filter(|(_, letter)| !letter.is_empty())
        {
            ends.push((
                (rotation * Vector3::ith(axis, sign)).cast::<f32>(),
                letter,
                to_color(axes::COLOURS[axis]),
            ));
        }
    }
    ends.sort_by(|one, other| one.0.z.total_cmp(&other.0.z));
    for (direction, letter, colour) in ends {
        let end = centre + vec2(direction.x, -direction.y) * MARKER_RADIUS;
        let colour =
            if direction.z < -0.01 { colour.lerp_to_gamma(Color32::BLACK, 0.4) } else { colour };
        painter.line_segment([centre, end], Stroke::new(1.5, colour));
        painter.circle(end, 9.0, Color32::from_rgb(24, 27, 34), Stroke::new(1.5, colour));
        painter.text(end, Align2::CENTER_CENTER, letter, FontId::proportional(12.0), TEXT);
    }
}

/// In perspective the bar holds only at the depth of the point that the camera looks at.
fn scale_bar(painter: &Painter, right: Pos2, display: &DisplayState) {
    let camera = &display.navigation.camera;
    let metres_per_point =
        camera.metres_per_pixel(camera.line_of_sight()[1]) * display.pixels_per_point;
    let longest = MAX_BAR_LENGTH * metres_per_point;
    let power = 10_f64.powf(longest.log10().floor());
    let metres = [5.0, 2.0]
        .map(|digit| digit * power)
        .into_iter()
        .find(|metres| *metres <= longest)
        .unwrap_or(power);
    let left = right - vec2((metres / metres_per_point) as f32, 0.0);
    let tick = vec2(0.0, -5.0);
    painter.line(vec![left + tick, left, right, right + tick], Stroke::new(1.5, TEXT));
    let (number, unit) = if metres < 1.0 { (metres * 1e3, "mm") } else { (metres, "m") };
    let text =
        format!("{}{} {unit}", if camera.is_orthographic { "" } else { "about " }, number as f32);
    painter.text(
        left.lerp(right, 0.5) + tick,
        Align2::CENTER_BOTTOM,
        text,
        FontId::proportional(12.0),
        TEXT,
    );
}
