//! The panel's list of pins, rulers, angles and drawings.

use super::style::{DOT_RADIUS, dot, list, name, row};
use crate::display::DisplayState;
use crate::draw_list_builder::{
    DRAWING_COLOUR, PIN_COLOUR, RULER_COLOUR, describe_angle, describe_length,
};
use crate::scene_graph::{NodePlacement, NodeShape, SceneGraph, SceneNode};
use crate::user_command::{TextPurpose, UserCommand};
use egui::{Button, RichText, Sense, Ui};
use madake_kit::{NoLength, name_order, polyline_length};
use madake_world::Colour;

/// A listed mark's default colour, and what its kind is called. None for any other node.
fn kind_of(node: &SceneNode) -> Option<(Colour, &'static str)> {
    match node.shape {
        NodeShape::Pin => Some((PIN_COLOUR, "Pin")),
        NodeShape::Ruler(_) => Some((RULER_COLOUR, "Ruler")),
        NodeShape::Angle(..) => Some((RULER_COLOUR, "Angle")),
        NodeShape::Polyline(_) => Some((DRAWING_COLOUR, "Drawing")),
        _ => None,
    }
}

fn reading_of(scene: &SceneGraph, node: &SceneNode, placement: &NodePlacement) -> Option<String> {
    match &node.shape {
        NodeShape::Polyline(_) if node.is_on_unknown_unit => {
            Some(describe_length(Err(NoLength::UnknownUnit)))
        }
        NodeShape::Polyline(points) => Some(describe_length(Ok(polyline_length(points)))),
        NodeShape::Angle(..) => scene.angle_points(node).map(describe_angle),
        _ => scene.measure(node, placement).map(|(_, length)| describe_length(length)),
    }
}

pub(super) fn show(
    ui: &mut Ui,
    DisplayState { scene, to_kernel, summary, notifications, .. }: &mut DisplayState,
) {
    let all = scene.placed().filter(|(node, _)| summary.is_mark(node.id.object));
    let mut marks =
        Vec::from_iter(all.filter_map(|(node, placement)| Some((node, placement, kind_of(node)?))));
    marks.sort_by_cached_key(|(node, ..)| name_order(&summary.marks[&node.id.object]));
    list(ui, "Marks", marks.len(), true, |ui, nth| {
        let (node, placement, (colour, kind)) = marks[nth];
        let id = node.id.object;
        let left = |ui: &mut Ui| {
            dot(ui, node.colour.or(Some(colour)), DOT_RADIUS, Sense::hover());
            name(ui, if node.label.is_empty() { kind } else { &node.label }, true);
        };
        row(ui, left, |ui| {
            if summary.is_viewer() {
                ui.label(reading_of(scene, node, placement).unwrap_or_default());
                return;
            }
            ui.spacing_mut().button_padding.x = 4.0;
            if ui
                .add(Button::new("×").frame_when_inactive(false))
                .on_hover_text("Remove it, for everyone")
                .clicked()
            {
                to_kernel.send_command(UserCommand::Remove(id));
            }
            if ui
                .add(Button::new(RichText::new("Rename").small().weak()).frame_when_inactive(false))
                .clicked()
            {
                notifications.text_prompt = Some((TextPurpose::Mark(id), node.label.to_string()));
            }
            ui.label(reading_of(scene, node, placement).unwrap_or_default());
        });
    });
}
