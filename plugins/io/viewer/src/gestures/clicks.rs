//! What a click on the scene does, with each tool.

use super::{MouseGestures, MouseTool, PointerTargets, PressModifiers};
use crate::user_command::{TextPurpose, UserCommand};
use crate::{
    display::DisplayState, grab::GrabbedObject, mark_points::MarkPoint, pick_hit::PickHit,
};
use nalgebra::{Point3, Vector3};

impl MouseGestures {
    /// Takes a click in a pane of a scan for one on a surface.
    pub(crate) fn click_on_slice(&mut self, hit: PickHit, display: &mut DisplayState) {
        self.click(
            PressModifiers::default(),
            &PointerTargets { gizmo: None, mark: None, surface: Some(hit) },
            display,
        );
    }

    pub(super) fn click(
        &mut self,
        press: PressModifiers,
        pointed: &PointerTargets,
        display: &mut DisplayState,
    ) {
        match (self.tool, pointed.surface, &pointed.mark) {
            (MouseTool::Move, Some(hit), _) if press.extends_selection => {
                display.selection.click(hit.piece.object, true)
            }
            _ if press != PressModifiers::default() => {}
            (MouseTool::Move, _, Some(point)) => {
                let mark = point.piece().object;
                let text = display.scene.body(mark).map(|(node, _)| node.label.to_string());
                display.notifications.text_prompt =
                    Some((TextPurpose::Mark(mark), text.unwrap_or_default()));
            }
            (MouseTool::Move, Some(hit), None) => select_and_touch(hit, display),
            (MouseTool::Move, None, None) if pointed.gizmo.is_none() => display.selection.clear(),
            (MouseTool::Pivot, hit, point) => {
                display.selection.pivot = point.as_ref().map(hit_on_mark).or(hit);
                self.tool = MouseTool::Move;
            }
            (MouseTool::Pin, Some(hit), _) => {
                display.notifications.text_prompt = Some((TextPurpose::NewPin(hit), String::new()))
            }
            (MouseTool::Measure | MouseTool::Angle, Some(hit), _) => {
                let command = match (self.tool, &self.picked[..]) {
                    (MouseTool::Measure, &[start]) => UserCommand::AddRuler(start, hit),
                    (MouseTool::Angle, &[start, vertex]) => {
                        UserCommand::AddAngle([start, vertex, hit].into())
                    }
                    _ => return self.picked.push(hit),
                };
                self.picked.clear();
                display.to_kernel.send_command(command);
            }
            _ => self.picked.clear(),
        }
    }
}

fn hit_on_mark(point: &MarkPoint) -> PickHit {
    PickHit {
        piece: point.piece(),
        point: point.position,
        local: Point3::origin(),
        normal: Vector3::y(),
        model_scale: None,
    }
}

/// A touch presses an object's buttons, but also stops the object. So the first click on a moving object
/// only selects it. An object with a handle is played with, and is not selected.
fn select_and_touch(hit: PickHit, display: &mut DisplayState) {
    let object = hit.piece.object;
    let is_at_rest = display
        .scene
        .motion_of(object)
        .is_some_and(|motion| motion.rests_from(display.clock.now()));
    let has_handle = display.scene.handle_of(object).is_some();
    let touches = has_handle
        || !display.selection.is_extending && (is_at_rest || display.selection.contains(object));
    if !has_handle {
        display.selection.click(object, false);
    }
    if touches && let Some(grabbed) = GrabbedObject::grab(hit.piece, hit.point, display) {
        grabbed.release(display);
    }
}
