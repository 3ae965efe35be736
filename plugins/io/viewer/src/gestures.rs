//! What the mouse does: on an object it moves or marks that for everyone, and elsewhere it moves the eye.

use crate::display::Display;
use crate::errands::Errand;
use crate::held::Held;
use crate::scenery::Hit;
use nalgebra::{Point2, Point3, Vector2};

/// A press that strays no more pixels than this is a click.
const SLACK: f64 = 3.0;
/// How much one click of a wheel shortens the distance.
const ZOOM_STEP: f64 = 0.88;

/// What a click does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Tool {
    #[default]
    Move,
    Pin,
    Measure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grip {
    /// Turns an object, or orbits the eye.
    Turn,
    /// Slides an object, or the eye, across the view.
    Slide,
}

enum Drag {
    /// It may yet be a click.
    Pressed(Option<Hit>),
    View,
    Object(Box<Held>, Hit),
}

#[derive(Default)]
pub(crate) struct Gestures {
    tool: Tool,
    /// In one eye's pixels, while it is over the scene or drags.
    pointer: Option<Point2<f64>>,
    /// With the pointer's place as far as the drag has been carried out.
    drag: Option<(Grip, Point2<f64>, Drag)>,
    ruler_start: Option<Hit>,
    /// Where a pin waits for its text.
    pub(crate) pin: Option<Hit>,
}

impl Gestures {
    pub(crate) fn tool(&self) -> Tool {
        self.tool
    }

    pub(crate) fn take_up(&mut self, tool: Tool) {
        (self.tool, self.ruler_start) = (tool, None);
    }

    pub(crate) fn is_dragging(&self) -> bool {
        self.drag.is_some()
    }

    /// With `spares_objects`, it moves the eye even where there is no background to take hold of.
    pub(crate) fn press(&mut self, grip: Grip, spares_objects: bool, display: &Display) {
        if let (Some(pointer), None) = (self.pointer, &self.drag) {
            self.drag = Some((
                grip,
                pointer,
                if spares_objects { Drag::View } else { Drag::Pressed(self.pick(display)) },
            ));
        }
    }

    pub(crate) fn point_at(&mut self, pointer: Option<Point2<f64>>, display: &mut Display) {
        self.pointer = pointer;
        let (Some(pointer), Some((grip, last, drag))) = (pointer, &mut self.drag) else { return };
        let step = pointer - *last;
        if let Drag::Pressed(hit) = *drag {
            if step.norm() <= SLACK {
                return;
            }
            let take = |hit| Some(Drag::Object(Held::drag(hit, display)?.into(), hit));
            *drag = hit.filter(|_| self.tool == Tool::Move).and_then(take).unwrap_or(Drag::View);
        }
        *last = pointer;
        let camera = display.guide.steer();
        match (drag, *grip) {
            (Drag::Object(held, _), _) if held.is_handle() => {
                held.slide_onto(&camera.ray(pointer));
                held.report(display);
            }
            (Drag::Object(held, hit), grip) => {
                let pose = &mut held.motion.pose;
                match grip {
                    Grip::Turn => *pose = pose.turned(camera.roll(step).into()),
                    Grip::Slide => {
                        pose.position =
                            (Point3::from(pose.position) + camera.shift(step, hit.point)).into()
                    }
                }
                held.report(display);
            }
            (_, Grip::Turn) => camera.orbit(step),
            (_, Grip::Slide) => camera.pan(step),
        }
    }

    pub(crate) fn release(&mut self, display: &mut Display) {
        match self.drag.take() {
            Some((_, _, Drag::Object(held, _))) => held.release(display),
            Some((Grip::Turn, _, Drag::Pressed(hit))) => self.click(hit, display),
            _ => {}
        }
    }

    /// Towards what is under the pointer.
    pub(crate) fn zoom(&self, steps: f64, display: &mut Display) {
        let Some(pointer) = self.pointer else { return };
        let about =
            self.pick(display).map_or(display.guide.camera.ray(pointer).at(1.0), |hit| hit.point);
        display.guide.steer().zoom(ZOOM_STEP.powf(steps), about);
    }

    /// Shows where the user is and points, to the user and to the others.
    pub(crate) fn show(&self, display: &mut Display) {
        let placed = |hit: Hit| display.scenery.follow(hit);
        let tip = match &self.drag {
            Some((_, _, Drag::Object(held, _))) if held.is_handle() => None,
            Some((_, _, Drag::Object(_, hit))) => placed(*hit),
            Some((_, _, Drag::View)) => None,
            _ => self.pick(display).map(|hit| hit.point),
        };
        display.highlights.ruler =
            self.ruler_start.and_then(placed).map(|start| [start, tip.unwrap_or(start)]);
        // From a hand below and to the right of the head, so that whoever follows sees its length.
        let (head, hand) = (display.guide.camera.presence(), Vector2::new(0.45, -0.3).push(-0.3));
        display.appear(head, tip.map(|tip| [head * Point3::from(hand), tip]));
    }

    fn pick(&self, display: &Display) -> Option<Hit> {
        display.scenery.pick(&display.guide.camera.ray(self.pointer?))
    }

    fn click(&mut self, hit: Option<Hit>, display: &mut Display) {
        match (self.tool, hit) {
            (Tool::Move, None) => display.highlights.selected = None,
            (Tool::Move, Some(hit)) if display.scenery.handle_of(hit.piece.object).is_some() => {
                Held::grab(hit, display).into_iter().for_each(|held| held.release(display));
            }
            (Tool::Move, Some(hit)) => {
                // A touch presses an object's buttons, but would also stop it, so a moving one takes two.
                let (object, now) = (hit.piece.object, display.clock.now());
                let was_selected = display.highlights.selected.replace(object) == Some(object);
                if was_selected
                    || display.scenery.motion_of(object).is_some_and(|it| it.rests_from(now))
                {
                    Held::grab(hit, display).into_iter().for_each(|held| held.release(display));
                }
            }
            (Tool::Pin, _) => self.pin = hit,
            (Tool::Measure, _) => match self.ruler_start.take().zip(hit) {
                Some((start, end)) => display.requests.ask_for(Errand::Ruler(start, end)),
                None => self.ruler_start = hit,
            },
        }
    }
}
