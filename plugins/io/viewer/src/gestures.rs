//! Gestures of the mouse, or of one finger. On an object they move or mark it for everyone; elsewhere they move the camera.

use crate::display::DisplayState;
use crate::grab::GrabbedObject;
use crate::pick_hit::PickHit;
use crate::user_command::UserCommand;
use nalgebra::{Point2, Point3, Vector2};

/// A press is a click, and not a drag, if the pointer moves no more than this many pixels.
const CLICK_TOLERANCE: f64 = 8.0;
/// The factor by which one notch of the wheel multiplies the camera's distance.
const ZOOM_STEP: f64 = 0.88;

/// The toolbar's mode, which decides what a click does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MouseTool {
    #[default]
    Move,
    Pin,
    Measure,
    Angle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DragMode {
    /// Rotates an object, or orbits the camera.
    Rotate,
    /// Translates an object parallel to the screen, or pans the camera.
    Translate,
}

enum DragTarget {
    /// The pointer is still within [`CLICK_TOLERANCE`], so the press may be a click on this hit.
    Pressed(Option<PickHit>),
    Camera,
    Object(Box<GrabbedObject>, PickHit),
}

struct Drag {
    mode: DragMode,
    last: Point2<f64>,
    target: DragTarget,
}

#[derive(Default)]
pub(crate) struct MouseGestures {
    tool: MouseTool,
    /// The pointer's position in one eye's pixels. None unless it is over the scene or dragging.
    pointer: Option<Point2<f64>>,
    /// The drag in progress. Its `last` is the pointer position up to which it has been applied.
    drag: Option<Drag>,
    /// The points of an unfinished ruler or angle.
    picked: Vec<PickHit>,
    /// The place where the user has clicked to add a pin, until the dialog for its text opens.
    pub(crate) pending_pin: Option<PickHit>,
}

impl MouseGestures {
    pub(crate) fn tool(&self) -> MouseTool {
        self.tool
    }

    pub(crate) fn select_tool(&mut self, tool: MouseTool) {
        self.tool = tool;
        self.picked.clear();
    }

    pub(crate) fn is_dragging(&self) -> bool {
        self.drag.is_some()
    }

    /// Begins a click or a drag. With `is_camera_only`, the drag moves the camera even over an
    /// object, which the user needs when objects fill the view.
    pub(crate) fn press(&mut self, mode: DragMode, is_camera_only: bool, display: &DisplayState) {
        if let (Some(pointer), None) = (self.pointer, &self.drag) {
            let target = if is_camera_only {
                DragTarget::Camera
            } else {
                DragTarget::Pressed(self.pick(display))
            };
            self.drag = Some(Drag { mode, last: pointer, target });
        }
    }

    pub(crate) fn move_pointer(
        &mut self,
        pointer: Option<Point2<f64>>,
        display: &mut DisplayState,
    ) {
        self.pointer = pointer;
        let (Some(pointer), Some(Drag { mode, last, target })) = (pointer, &mut self.drag) else {
            return;
        };
        let step = pointer - *last;
        if let DragTarget::Pressed(hit) = *target {
            if step.norm() <= CLICK_TOLERANCE {
                return;
            }
            let take = |hit| {
                Some(DragTarget::Object(GrabbedObject::grab_for_drag(hit, display)?.into(), hit))
            };
            *target = hit
                .filter(|_| self.tool == MouseTool::Move)
                .and_then(take)
                .unwrap_or(DragTarget::Camera);
        }
        *last = pointer;
        let camera = display.navigation.take_control();
        match (target, *mode) {
            (DragTarget::Object(grabbed, _), _) if grabbed.is_handle() => {
                grabbed.slide_onto(&camera.ray(pointer));
                grabbed.send_motion(display);
            }
            (DragTarget::Object(grabbed, hit), mode) => {
                let pose = &mut grabbed.motion.pose;
                match mode {
                    DragMode::Rotate => *pose = pose.turned(camera.drag_rotation(step).into()),
                    DragMode::Translate => {
                        pose.position = (Point3::from(pose.position)
                            + camera.drag_translation(step, hit.point))
                        .into()
                    }
                }
                grabbed.send_motion(display);
            }
            (_, DragMode::Rotate) => camera.orbit(step),
            (_, DragMode::Translate) => camera.pan(step),
        }
    }

    pub(crate) fn release(&mut self, display: &mut DisplayState) {
        match self.drag.take() {
            Some(Drag { target: DragTarget::Object(grabbed, _), .. }) => grabbed.release(display),
            Some(Drag { mode: DragMode::Rotate, target: DragTarget::Pressed(hit), .. }) => {
                self.click(hit, display)
            }
            _ => {}
        }
    }

    /// Ends a press or a drag, and takes it for no click.
    pub(crate) fn cancel(&mut self, display: &mut DisplayState) {
        self.drag.take_if(|drag| matches!(drag.target, DragTarget::Pressed(_)));
        self.release(display);
    }

    /// Zooms by `steps` notches of the wheel, towards the point under the pointer.
    pub(crate) fn zoom(&self, steps: f64, display: &mut DisplayState) {
        let Some(pointer) = self.pointer else { return };
        let about = self
            .pick(display)
            .map_or(display.navigation.camera.ray(pointer).at(1.0), |hit| hit.point);
        display.navigation.take_control().zoom(ZOOM_STEP.powf(steps), about);
    }

    /// Updates the unfinished ruler or angle, and publishes the user's head pose and pointer to the others.
    pub(crate) fn update_pointer(&self, display: &mut DisplayState) {
        let placed = |hit: PickHit| display.scene.current_position(hit);
        let tip = match self.drag.as_ref().map(|drag| &drag.target) {
            Some(DragTarget::Object(grabbed, _)) if grabbed.is_handle() => None,
            Some(DragTarget::Object(_, hit)) => placed(*hit),
            Some(DragTarget::Camera) => None,
            _ => self.pick(display).map(|hit| hit.point),
        };
        let points = Vec::from_iter(self.picked.iter().copied().filter_map(placed));
        display.highlights.unfinished_lines = [0, 1].map(|nth| {
            let start = *points.get(nth)?;
            Some([start, points.get(nth + 1).copied().or(tip).unwrap_or(start)])
        });
        // The pointer starts below and to the right of the head, so that a follower does not see it
        // end on.
        let head = display.navigation.camera.avatar_head();
        let hand = Vector2::new(0.45, -0.3).push(-0.3);
        display.publish_posture(head, tip.map(|tip| [head * Point3::from(hand), tip]));
    }

    fn pick(&self, display: &DisplayState) -> Option<PickHit> {
        display.scene.pick(&display.navigation.camera.ray(self.pointer?))
    }

    fn click(&mut self, hit: Option<PickHit>, display: &mut DisplayState) {
        match (self.tool, hit) {
            (MouseTool::Move, None) => display.highlights.selected = None,
            (MouseTool::Move, Some(hit)) if display.scene.handle_of(hit.piece.object).is_some() => {
                if let Some(grabbed) = GrabbedObject::grab(hit, display) {
                    grabbed.release(display);
                }
            }
            (MouseTool::Move, Some(hit)) => {
                // A touch presses an object's buttons, but also stops the object. So the first
                // click on a moving object only selects it.
                let object = hit.piece.object;
                let now = display.clock.now();
                let was_selected = display.highlights.selected.replace(object) == Some(object);
                let is_at_rest =
                    display.scene.motion_of(object).is_some_and(|motion| motion.rests_from(now));
                if (was_selected || is_at_rest)
                    && let Some(grabbed) = GrabbedObject::grab(hit, display)
                {
                    grabbed.release(display);
                }
            }
            (MouseTool::Pin, _) => self.pending_pin = hit,
            (MouseTool::Measure | MouseTool::Angle, None) => self.picked.clear(),
            (MouseTool::Measure | MouseTool::Angle, Some(hit)) => {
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
        }
    }
}
