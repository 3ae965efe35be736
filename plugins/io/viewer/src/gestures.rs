//! Gestures of the mouse, or of one finger. On an object they move or mark it for everyone; elsewhere they move the camera.

mod clicks;

use crate::display::DisplayState;
use crate::geometry::turned_about;
use crate::gizmo::{self, GizmoDrag, GizmoPart};
use crate::mark_points::{self, MarkPoint};
use crate::{grab::GrabbedObject, pick_hit::PickHit, user_command::UserCommand};
use madake_world::{MAX_POLYLINE_POINTS, directory::ObjectId};
use nalgebra::{Point2, Point3, Vector2};

/// A press is a click, and not a drag, if the pointer moves no more than this many UI points.
const CLICK_TOLERANCE: f64 = 8.0;
/// How near the pointer must be to a part of the gizmo or to a mark's point, in UI points.
const PICK_TOLERANCE: f64 = 10.0;
/// A drag that begins this near to a part of the gizmo, in UI points, was probably meant for that part.
const NEAR_MISS_DISTANCE: f64 = 40.0;
/// The distance between the points of a drawing, in UI points.
const DRAWING_STEP: f64 = 4.0;
/// The factor by which one notch of the wheel multiplies the camera's distance.
const ZOOM_STEP: f64 = 0.88;

/// The mode that decides what a click or a drag does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MouseTool {
    #[default]
    Move,
    Pin,
    Measure,
    Angle,
    Draw,
    /// The next click chooses the selection's pivot.
    Pivot,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum DragMode {
    /// Rotates an object, or orbits the camera.
    #[default]
    Rotate,
    /// Translates an object parallel to the screen, or pans the camera.
    Translate,
}

/// What the button and the modifier keys say about a press. The default is a plain one.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct PressModifiers {
    pub(crate) mode: DragMode,
    /// Whether a drag moves the camera even over an object, which the user needs when objects fill the view.
    pub(crate) is_camera_only: bool,
    /// Whether a click adds an object to the selection, or takes it out.
    pub(crate) extends_selection: bool,
}

/// What is under the pointer.
struct PointerTargets {
    gizmo: Option<(GizmoPart, Point3<f64>)>,
    mark: Option<MarkPoint>,
    surface: Option<PickHit>,
}

enum DragTarget {
    /// The pointer is still within [`CLICK_TOLERANCE`], so the press may be a click.
    Pressed(PointerTargets),
    Camera,
    /// An object, the point by which it is held, and the world point that it turns about.
    Object(GrabbedObject, PickHit, Point3<f64>),
    Gizmo(GizmoDrag),
    /// A mark's point, its offset from the pointer in pixels, and where it would go now.
    MarkPoint(MarkPoint, Vector2<f64>, Option<PickHit>),
    Drawing(Vec<PickHit>),
}

struct Drag {
    press: PressModifiers,
    /// The pointer's position up to which the drag has been applied.
    last: Point2<f64>,
    target: DragTarget,
}

#[derive(Default)]
pub(crate) struct MouseGestures {
    tool: MouseTool,
    /// The pointer's position in one eye's pixels. None unless it is over the scene or dragging.
    pointer: Option<Point2<f64>>,
    drag: Option<Drag>,
    /// The points of an unfinished ruler or angle.
    picked: Vec<PickHit>,
}

fn pick_surface(pointer: Point2<f64>, display: &DisplayState) -> Option<PickHit> {
    display.scene.pick(&display.navigation.camera.ray(pointer))
}

/// A scan is what models are fitted to, so only the gizmo and typed numbers move it.
fn is_on_scan(hit: &PickHit, display: &DisplayState) -> bool {
    display.scene.get(hit.piece).is_some_and(|(node, _)| node.scan.is_some())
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

    /// The object that the user is dragging freely, and the point by which they hold it.
    pub(crate) fn dragged_object(&self) -> Option<(ObjectId, PickHit)> {
        match &self.drag.as_ref()?.target {
            DragTarget::Object(grabbed, hit, _) if !grabbed.is_handle() => {
                Some((grabbed.object(), *hit))
            }
            _ => None,
        }
    }

    /// The value of the scan that is under the pointer, as the user reads it.
    pub(crate) fn pointed_value(&self, display: &DisplayState) -> Option<String> {
        display.scene.scan(None).filter(|_| self.drag.is_none())?;
        let hit = pick_surface(self.pointer?, display)?;
        let (node, placement) = display.scene.get(hit.piece)?;
        let scan = node.scan.as_ref()?;
        scan.describe_value(scan.to_world(&placement.frame).inverse_transform_point(&hit.point))
    }

    /// The part of the gizmo that is being dragged, or else the one under the pointer.
    pub(crate) fn active_gizmo_part(&self, display: &DisplayState) -> Option<GizmoPart> {
        match self.drag.as_ref().map(|drag| &drag.target) {
            Some(DragTarget::Gizmo(drag)) => Some(drag.part.clone()),
            Some(DragTarget::Pressed(_)) | None => {
                gizmo::pick(self.pointer?, PICK_TOLERANCE * display.pixels_per_point, display)
                    .map(|(part, _)| part)
            }
            Some(_) => None,
        }
    }

    /// Begins a click or a drag.
    pub(crate) fn press(&mut self, press: PressModifiers, display: &DisplayState) {
        let (Some(pointer), None) = (self.pointer, &self.drag) else { return };
        let tolerance = PICK_TOLERANCE * display.pixels_per_point;
        let surface = pick_surface(pointer, display);
        let is_plain = press == PressModifiers::default();
        let picks_gizmo = is_plain && self.tool == MouseTool::Move;
        let picks_marks = is_plain
            && !display.summary.is_viewer()
            && matches!(self.tool, MouseTool::Move | MouseTool::Pivot);
        let pointed = PointerTargets {
            gizmo: picks_gizmo.then(|| gizmo::pick(pointer, tolerance, display)).flatten(),
            mark: picks_marks
                .then(|| mark_points::pick(pointer, tolerance, surface, display))
                .flatten(),
            surface,
        };
        self.drag = Some(Drag { press, last: pointer, target: DragTarget::Pressed(pointed) });
    }

    pub(crate) fn move_pointer(
        &mut self,
        pointer: Option<Point2<f64>>,
        display: &mut DisplayState,
    ) {
        self.pointer = pointer;
        let (Some(pointer), Some(drag)) = (pointer, &mut self.drag) else { return };
        if let DragTarget::Pressed(pointed) = &drag.target {
            if (pointer - drag.last).norm() <= CLICK_TOLERANCE * display.pixels_per_point {
                return;
            }
            drag.target =
                drag.choose_target(pointed, self.tool, display).unwrap_or(DragTarget::Camera);
        }
        drag.follow(pointer, display);
    }

    pub(crate) fn release(&mut self, display: &mut DisplayState) {
        let Some(Drag { press, target, .. }) = self.drag.take() else { return };
        match target {
            DragTarget::Pressed(pointed) => self.click(press, &pointed, display),
            DragTarget::Object(grabbed, ..) => grabbed.release(display),
            DragTarget::Gizmo(drag) => drag.release(display),
            DragTarget::MarkPoint(point, _, Some(hit)) => {
                display.to_kernel.send_command(UserCommand::MoveMarkPoint(point.piece(), hit))
            }
            DragTarget::Drawing(hits) if hits.len() > 1 => {
                display.to_kernel.send_command(UserCommand::AddDrawing(hits))
            }
            _ => {}
        }
    }

    /// Ends a press or a drag, and takes it for no click and no change of a mark.
    pub(crate) fn cancel(&mut self, display: &mut DisplayState) {
        self.drag
            .take_if(|drag| !matches!(drag.target, DragTarget::Object(..) | DragTarget::Gizmo(_)));
        self.release(display);
    }

    /// Zooms by `steps` notches of the wheel, towards the point under the pointer.
    pub(crate) fn zoom(&self, steps: f64, display: &mut DisplayState) {
        let Some(pointer) = self.pointer else { return };
        let about = pick_surface(pointer, display)
            .map_or(display.navigation.camera.ray(pointer).at(1.0), |hit| hit.point);
        display.navigation.take_control().zoom(ZOOM_STEP.powf(steps), about);
    }

    /// Updates the unfinished marks, and publishes the user's head pose and pointer to the others.
    pub(crate) fn update_pointer(&self, display: &mut DisplayState) {
        let placed = |hit: &PickHit| display.scene.current_position(*hit);
        let mut ruler = Vec::from_iter(self.picked.iter().filter_map(placed));
        let mut drawing = Vec::new();
        let tip = match self.drag.as_ref().map(|drag| &drag.target) {
            Some(DragTarget::Object(grabbed, hit, _)) => {
                placed(hit).filter(|_| !grabbed.is_handle())
            }
            Some(DragTarget::Camera | DragTarget::Gizmo(_)) => None,
            Some(DragTarget::MarkPoint(_, _, hit)) => hit.as_ref().and_then(placed),
            Some(DragTarget::Drawing(hits)) => {
                drawing.extend(hits.iter().filter_map(placed));
                drawing.last().copied()
            }
            _ => {
                self.pointer.and_then(|pointer| pick_surface(pointer, display)).map(|hit| hit.point)
            }
        };
        if let Some(&last) = ruler.last() {
            ruler.push(tip.unwrap_or(last));
        } else if let (Some(Drag { target: DragTarget::MarkPoint(point, ..), .. }), Some(tip)) =
            (&self.drag, tip)
        {
            ruler = point.preview(tip, display);
        }
        display.highlights.unfinished_ruler = ruler;
        display.highlights.unfinished_drawing = drawing;
        // The pointer starts below and to the right of the head, so that a follower does not see it
        // end on.
        let head = display.navigation.camera.avatar_head();
        let hand = Vector2::new(0.45, -0.3).push(-0.3);
        display.publish_posture(head, tip.map(|tip| [head * Point3::from(hand), tip]));
    }
}

impl Drag {
    /// What the press takes hold of, now that it has become a drag. None leaves it to the camera.
    fn choose_target(
        &self,
        pointed: &PointerTargets,
        tool: MouseTool,
        display: &DisplayState,
    ) -> Option<DragTarget> {
        match (tool, pointed) {
            _ if self.press.is_camera_only => None,
            (MouseTool::Draw, _) if self.press.mode == DragMode::Rotate => {
                Some(DragTarget::Drawing(vec![pointed.surface?]))
            }
            (MouseTool::Move, PointerTargets { mark: Some(point), .. }) => {
                let offset = display.navigation.camera.project(point.position)? - self.last;
                Some(DragTarget::MarkPoint(point.clone(), offset, None))
            }
            (MouseTool::Move, PointerTargets { gizmo: Some((part, point)), .. }) => {
                GizmoDrag::begin(part.clone(), *point, self.last, display).map(DragTarget::Gizmo)
            }
            (MouseTool::Move, PointerTargets { surface: Some(hit), .. })
                if self.has_missed_gizmo(hit.piece.object, display) || is_on_scan(hit, display) =>
            {
                None
            }
            (MouseTool::Move, PointerTargets { surface: Some(hit), .. }) => {
                let pivot = display.selection.pivot_of(
                    hit.piece.object,
                    &display.scene,
                    &display.summary,
                )?;
                Some(DragTarget::Object(GrabbedObject::grab_for_drag(*hit, display)?, *hit, pivot))
            }
            _ => None,
        }
    }

    /// Whether the press was meant for the gizmo, and has hit an unselected `object` behind it.
    fn has_missed_gizmo(&self, object: ObjectId, display: &DisplayState) -> bool {
        !display.selection.with_groups(&display.summary).contains(&object)
            && gizmo::pick(self.last, NEAR_MISS_DISTANCE * display.pixels_per_point, display)
                .is_some()
    }

    fn follow(&mut self, pointer: Point2<f64>, display: &mut DisplayState) {
        let step = pointer - self.last;
        let camera = display.navigation.take_control();
        match (&mut self.target, self.press.mode) {
            (DragTarget::Object(grabbed, ..), _) if grabbed.is_handle() => {
                grabbed.slide_onto(&camera.ray(pointer));
                grabbed.send_motion(display);
            }
            (DragTarget::Object(grabbed, hit, pivot), mode) => {
                let pose = &mut grabbed.motion.pose;
                match mode {
                    DragMode::Rotate => {
                        *pose = turned_about(*pose, *pivot, camera.drag_rotation(step))
                    }
                    DragMode::Translate => {
                        pose.position = (Point3::from(pose.position)
                            + camera.drag_translation(step, hit.point))
                        .into()
                    }
                }
                grabbed.send_motion(display);
            }
            (DragTarget::Gizmo(drag), _) => drag.follow(pointer, display),
            (DragTarget::MarkPoint(_, offset, hit), _) => {
                *hit = pick_surface(pointer + *offset, display).or(*hit)
            }
            (DragTarget::Drawing(hits), _) => {
                // The pointer's path is followed in even steps, so that the line stays on the surface.
                let spacing = DRAWING_STEP * display.pixels_per_point;
                while (pointer - self.last).norm() >= spacing && hits.len() < MAX_POLYLINE_POINTS {
                    self.last += (pointer - self.last).normalize() * spacing;
                    let piece = hits[0].piece;
                    hits.extend(pick_surface(self.last, display).filter(|hit| hit.piece == piece));
                }
                return;
            }
            (_, DragMode::Rotate) => camera.orbit(step),
            (_, DragMode::Translate) => camera.pan(step),
        }
        self.last = pointer;
    }
}
