//! Touch gestures on the scene: one finger acts as the mouse does, and two pan and zoom.

use crate::display::DisplayState;
use crate::gestures::{MouseGestures, PressModifiers};
use crate::gui::Gui;
use nalgebra::{Point2, center};
use winit::event::{Touch, TouchPhase};

#[derive(Default)]
pub(super) struct TouchGestures {
    /// The fingers that came down on the scene, the oldest first, each with its id.
    fingers: Vec<(u64, Point2<f64>)>,
    /// Whether a second finger has come down. This lasts until all are lifted.
    is_pinching: bool,
}

impl TouchGestures {
    pub(super) fn handle(
        &mut self,
        touch: &Touch,
        gui: &Gui,
        gestures: &mut MouseGestures,
        display: &mut DisplayState,
    ) {
        let position = Point2::new(touch.location.x, touch.location.y);
        let index = self.fingers.iter().position(|(id, _)| *id == touch.id);
        match (touch.phase, index) {
            (TouchPhase::Started, None) if self.fingers.is_empty() => {
                if gui.covers(position) {
                    return;
                }
                self.fingers.push((touch.id, position));
                self.is_pinching = false;
                gestures.move_pointer(Some(position), display);
                gestures.press(PressModifiers::default(), display);
            }
            (TouchPhase::Started, None) => {
                self.fingers.push((touch.id, position));
                self.is_pinching = true;
                gestures.cancel(display);
                gestures.move_pointer(None, display);
            }
            (TouchPhase::Moved, Some(index)) if self.is_pinching => {
                self.pinch(index, position, display);
            }
            (TouchPhase::Moved, Some(index)) => {
                self.fingers[index].1 = position;
                gestures.move_pointer(Some(position), display);
            }
            (TouchPhase::Ended | TouchPhase::Cancelled, Some(index)) => {
                self.fingers.remove(index);
                if touch.phase == TouchPhase::Ended {
                    gestures.release(display);
                } else {
                    gestures.cancel(display);
                }
                gestures.move_pointer(None, display);
            }
            _ => {}
        }
    }

    /// Moves one finger, and the camera with it, so that the scene stays under the first two fingers.
    fn pinch(&mut self, index: usize, position: Point2<f64>, display: &mut DisplayState) {
        let before = std::mem::replace(&mut self.fingers[index].1, position);
        let Some(&(_, other)) =
            1_usize.checked_sub(index).and_then(|other| self.fingers.get(other))
        else {
            return;
        };
        let camera = display.navigation.take_control();
        camera.pan((position - before) / 2.0);
        // Zooming ignores the factor of two fingers at one point, which is not finite or is zero.
        let factor = (before - other).norm() / (position - other).norm();
        camera.zoom(factor, camera.ray(center(&position, &other)).at(1.0));
    }
}
