//! The gizmo: arrows and rings that move the selection along or about one axis, and knobs that slide and
//! tilt a cutting plane.

use crate::display::DisplayState;
use crate::geometry::turned_about;
use crate::scene_graph::{NodeShape, marks::CutOutline};
use crate::{axes, draw_list_builder::CUT_COLOUR, grab::GrabbedObject};
use madake_world::{Colour, Pose, scene::PieceId};
use nalgebra::{Point2, Point3, Vector2, Vector3};
use std::f64::consts::TAU;

/// The sizes on the screen, in UI points.
const RING_RADIUS: f64 = 62.0;
const ARROW_ENDS: [f64; 2] = [16.0, 96.0];
const RING_SEGMENTS: usize = 48;
/// An arrow is left out if it looks shorter than this fraction of its length.
const MIN_FORESHORTENING: f64 = 0.25;

#[derive(Clone, Copy)]
pub(crate) enum Constraint {
    /// Along this unit vector.
    Slide(Vector3<f64>),
    /// About this unit vector, through this point.
    Turn(Vector3<f64>, Point3<f64>),
}

/// An arrow, a ring or a knob.
#[derive(Clone)]
pub(crate) struct GizmoPart {
    /// The body that it moves.
    body: PieceId,
    pub(crate) constraint: Constraint,
    /// Its line segments, in world space. A knob has one, of no length.
    pub(crate) segments: Vec<[Point3<f64>; 2]>,
    pub(crate) colour: Colour,
}

impl GizmoPart {
    /// Whether the two move the same body in the same way, wherever they are.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        match (self.constraint, other.constraint) {
            (Constraint::Slide(one), Constraint::Slide(two))
            | (Constraint::Turn(one, _), Constraint::Turn(two, _)) => {
                self.body == other.body && one.dot(&two) > 0.999
            }
            _ => false,
        }
    }
}

pub(crate) struct GizmoDrag {
    pub(crate) part: GizmoPart,
    grabbed: GrabbedObject,
    start_pose: Pose,
    start_pointer: Point2<f64>,
    /// The metres or radians for each pixel that the pointer moves along X and Y.
    per_pixel: Vector2<f64>,
}

/// The world point at the middle of the selection's arrows and rings, if it has any.
pub(crate) fn centre(display: &DisplayState) -> Option<Point3<f64>> {
    let DisplayState { selection, scene, summary, .. } = display;
    let object = selection.primary()?;
    let is_locked = selection.with_groups(summary).iter().any(|id| summary.is_locked(*id));
    let is_free = scene.body(object)?.0.anchor.is_none() && scene.handle_of(object).is_none();
    scene.bounds_of(Some(object))?;
    selection
        .pivot_of(object, scene, summary)
        .filter(|_| is_free && !is_locked && !summary.is_viewer())
}

/// All the parts that show now. Where two overlap, the earlier is picked.
pub(crate) fn parts(display: &DisplayState) -> Vec<GizmoPart> {
    let mut parts = Vec::new();
    if display.summary.is_viewer() {
        return parts;
    }
    for (node, placement) in display.scene.placed() {
        if matches!(node.shape, NodeShape::Cut)
            && display.summary.is_mark(node.id.object)
            && node.anchor.is_none_or(|object| display.selection.contains(object))
            && let Some(outline) = display.scene.cut_outline(node, placement)
        {
            parts.extend(knobs(node.id, &outline));
        }
    }
    if let Some(centre) = centre(display)
        && let Some((body, _)) =
            display.selection.primary().and_then(|object| display.scene.body(object))
    {
        parts.extend(arrows_and_rings(body.id, centre, display));
    }
    parts
}

/// A corner slides the plane, and the middle of a side tilts it.
fn knobs(body: PieceId, outline: &CutOutline) -> impl Iterator<Item = GizmoPart> {
    let CutOutline { middle, normal, to_sides } = *outline;
    let knob = move |point, constraint| GizmoPart {
        body,
        constraint,
        segments: vec![[point; 2]],
        colour: CUT_COLOUR,
    };
    let slides = outline.corners().map(|corner| knob(corner, Constraint::Slide(normal)));
    let tilts = to_sides
        .map(|side| knob(middle + side, Constraint::Turn(side.cross(&normal).normalize(), middle)));
    slides.into_iter().chain(tilts)
}

fn arrows_and_rings(body: PieceId, centre: Point3<f64>, display: &DisplayState) -> Vec<GizmoPart> {
    let camera = &display.navigation.camera;
    let point_size = camera.metres_per_pixel(centre) * display.pixels_per_point;
    let Some(pixel) = camera.project(centre) else { return Vec::new() };
    let to_eye = -camera.ray(pixel).direction.normalize();
    let mut arrows = Vec::new();
    let mut rings = Vec::new();
    for (index, colour) in axes::COLOURS.into_iter().enumerate() {
        let [axis, across, up] = [0, 1, 2].map(|step| Vector3::ith((index + step) % 3, 1.0));
        if axis.cross(&to_eye).norm() >= MIN_FORESHORTENING {
            let segments = vec![ARROW_ENDS.map(|points| centre + axis * points * point_size)];
            arrows.push(GizmoPart { body, constraint: Constraint::Slide(axis), segments, colour });
        }
        let spoke = |step: usize| {
            let angle = TAU * step as f64 / RING_SEGMENTS as f64;
            across * angle.cos() + up * angle.sin()
        };
        // The far half of a ring is left out, and so is one that is seen edge on, which would hide an arrow.
        let near =
            (0..RING_SEGMENTS).filter(|step| spoke(*step).dot(&to_eye) > -MIN_FORESHORTENING);
        let segments = near.map(|step| {
            [step, step + 1].map(|step| centre + spoke(step) * RING_RADIUS * point_size)
        });
        if axis.dot(&to_eye).abs() > 0.1 {
            rings.push(GizmoPart {
                body,
                constraint: Constraint::Turn(axis, centre),
                segments: segments.collect(),
                colour,
            });
        }
    }
    [arrows, rings].concat()
}

/// The part that is within `tolerance` pixels of the pointer, and its point that is nearest to that.
pub(crate) fn pick(
    pointer: Point2<f64>,
    tolerance: f64,
    display: &DisplayState,
) -> Option<(GizmoPart, Point3<f64>)> {
    let camera = &display.navigation.camera;
    let ray = camera.ray(pointer);
    parts(display).into_iter().find_map(|part| {
        let points = part.segments.iter().map(|segment| ray.nearest_on_segment(*segment));
        let distances =
            points.filter_map(|point| Some(((camera.project(point)? - pointer).norm(), point)));
        let (distance, point) = distances.min_by(|one, other| one.0.total_cmp(&other.0))?;
        (distance <= tolerance).then_some((part, point))
    })
}

impl GizmoDrag {
    /// Begins to drag a part by its world `point`, which is under the `pointer`.
    pub(crate) fn begin(
        part: GizmoPart,
        point: Point3<f64>,
        pointer: Point2<f64>,
        display: &DisplayState,
    ) -> Option<Self> {
        let camera = &display.navigation.camera;
        let velocity = match part.constraint {
            Constraint::Slide(axis) => axis,
            Constraint::Turn(axis, centre) => axis.cross(&(point - centre)),
        };
        // The pixels that the point would move for a metre or a radian: across the line of sight, and really.
        let full_speed = velocity.norm() / camera.metres_per_pixel(point);
        let on_screen =
            (camera.project(point + velocity / full_speed)? - camera.project(point)?) * full_speed;
        let per_pixel = if on_screen.norm() >= MIN_FORESHORTENING * full_speed {
            on_screen / on_screen.norm_squared()
        } else {
            // The point moves along the line of sight, so dragging down brings it nearer.
            -Vector2::y() * velocity.dot(&camera.ray(pointer).direction).signum() / full_speed
        };
        let grabbed = GrabbedObject::grab(part.body, point, display)?;
        Some(Self {
            part,
            start_pose: grabbed.motion.pose,
            grabbed,
            start_pointer: pointer,
            per_pixel,
        })
    }

    pub(crate) fn follow(&mut self, pointer: Point2<f64>, display: &DisplayState) {
        let amount = self.per_pixel.dot(&(pointer - self.start_pointer));
        self.grabbed.motion.pose = match self.part.constraint {
            Constraint::Slide(axis) => Pose::at((axis * amount).into()).then(self.start_pose),
            Constraint::Turn(axis, centre) => turned_about(self.start_pose, centre, axis * amount),
        };
        self.grabbed.send_motion(display);
    }

    pub(crate) fn release(self, display: &DisplayState) {
        self.grabbed.release(display);
    }
}
