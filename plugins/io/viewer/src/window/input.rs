//! Routes each window event to the GUI or to the scene's mouse gestures.

use super::touch::TouchGestures;
use crate::display::DisplayState;
use crate::gestures::{DragMode, MouseGestures, PressModifiers};
use crate::gui::Gui;
use nalgebra::{Point2, Vector2};
use winit::event::{ElementState, KeyEvent, MouseButton, MouseScrollDelta, WindowEvent};
use winit::keyboard::ModifiersState;

/// The pixels of touchpad scrolling that equal one notch of a mouse wheel.
const PIXELS_PER_STEP: f64 = 50.0;

#[derive(Default)]
pub(super) struct InputRouter {
    pub(super) gestures: MouseGestures,
    modifiers: ModifiersState,
    /// The top left corner, in window pixels, of the eye viewport that the pointer is in or in
    /// which its drag began.
    eye_origin: Vector2<f64>,
    is_panel_pressed: bool,
    touches: TouchGestures,
}

impl InputRouter {
    pub(super) fn is_quit_shortcut(&self, key: &KeyEvent) -> bool {
        let modifier =
            if cfg!(target_os = "macos") { ModifiersState::SUPER } else { ModifiersState::CONTROL };
        self.modifiers.contains(modifier) && key.state.is_pressed() && key.logical_key == "q"
    }

    /// Applies an event to the scene, and returns it for the GUI, with any pointer position made
    /// relative to the eye's viewport.
    pub(super) fn handle(
        &mut self,
        mut event: WindowEvent,
        gui: &Gui,
        display: &mut DisplayState,
    ) -> WindowEvent {
        match &mut event {
            WindowEvent::CursorMoved { position, .. } => {
                let on_window = Point2::new(position.x, position.y);
                let eye = display.settings.eye_size();
                if !self.gestures.is_dragging() && !self.is_panel_pressed {
                    let eye = Vector2::new(eye.width, eye.height).cast();
                    self.eye_origin = on_window
                        .coords
                        .zip_map(&eye, |at, side| if at < side { 0.0 } else { side });
                }
                let pointer = on_window - self.eye_origin;
                position.x = pointer.x;
                position.y = pointer.y;
                let is_on_scene =
                    self.gestures.is_dragging() || !(self.is_panel_pressed || gui.covers(pointer));
                self.gestures.move_pointer(is_on_scene.then_some(pointer), display);
            }
            WindowEvent::CursorLeft { .. } if !self.gestures.is_dragging() => {
                self.gestures.move_pointer(None, display)
            }
            WindowEvent::MouseInput { state: ElementState::Released, .. }
            | WindowEvent::Focused(false) => {
                self.is_panel_pressed = false;
                self.gestures.release(display);
            }
            WindowEvent::MouseInput { button, .. } => {
                let is_rotation = *button == MouseButton::Left && !self.modifiers.shift_key();
                let is_camera_only = *button == MouseButton::Middle || self.modifiers.control_key();
                if !gui.has_dialog() {
                    let mode = if is_rotation { DragMode::Rotate } else { DragMode::Translate };
                    let has_modifier = self.modifiers.shift_key() || self.modifiers.control_key();
                    let extends_selection = *button == MouseButton::Left && has_modifier;
                    self.gestures
                        .press(PressModifiers { mode, is_camera_only, extends_selection }, display);
                }
                self.is_panel_pressed = !self.gestures.is_dragging();
            }
            WindowEvent::MouseWheel { delta: MouseScrollDelta::LineDelta(_, steps), .. } => {
                self.gestures.zoom((*steps).into(), display);
            }
            WindowEvent::MouseWheel { delta: MouseScrollDelta::PixelDelta(pixels), .. } => {
                self.gestures.zoom(pixels.y / PIXELS_PER_STEP, display);
            }
            WindowEvent::Touch(touch) => {
                self.touches.handle(touch, gui, &mut self.gestures, display)
            }
            WindowEvent::ModifiersChanged(keys) => self.modifiers = keys.state(),
            WindowEvent::DroppedFile(path) => {
                display.notifications.dropped_files.push(path.clone())
            }
            _ => {}
        }
        event
    }
}
