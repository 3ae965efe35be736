//! Turns the scene graph into draw items and labels: objects, marks, avatars and controller rays.

use crate::draw_list::{DrawItem, DrawStyle, ScanItem, cylinder_between, sphere_at};
use crate::geometry::{Plane, Sphere};
use crate::labels::Label;
use crate::primitives::Primitives;
use crate::scene_graph::{NodePlacement, NodeShape, SceneGraph, SceneNode};
use crate::session_summary::SessionSummary;
use crate::view::RenderView;
use madake_kit::{NoLength, angle_degrees};
use madake_world::directory::{Grip, ObjectId};
use madake_world::{Colour, Part, PeerId};
use nalgebra::Point3;

pub(crate) const PIN_COLOUR: Colour = [0.93, 0.24, 0.22, 1.0];
pub(crate) const RULER_COLOUR: Colour = [1.0, 0.8, 0.2, 1.0];
pub(crate) const DRAWING_COLOUR: Colour = [0.55, 0.2, 0.9, 1.0];
pub(crate) const CUT_COLOUR: Colour = [0.35, 0.7, 1.0, 1.0];
const STEEL_COLOUR: Colour = [0.8, 0.82, 0.85, 1.0];
const STALE_OPACITY: f32 = 0.5;
/// The length of a pin, in UI points.
pub(crate) const PIN_LENGTH: f64 = 34.0;
/// The radius of a pin's head, in UI points.
const PIN_HEAD_RADIUS: f64 = 6.5;
/// Another participant's head is hidden if it is within this angle of the user's own eyes, as seen
/// from the camera's target, because it would block the view. In radians.
const AVATAR_HIDING_ANGLE: f64 = 0.55;
/// An avatar's parts count as its head within this distance of its body, in units of the body's
/// scale.
const HEAD_RADIUS: f64 = 0.2;

/// Feedback that only the local user sees: the selection, unfinished marks and controller rays.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Highlights {
    /// The selected objects, and those that move with them.
    pub(crate) selected: Vec<ObjectId>,
    pub(crate) speaking: Vec<PeerId>,
    /// The points of the ruler or the angle that the user is placing or changing, in world space.
    pub(crate) unfinished_ruler: Vec<Point3<f64>>,
    /// The points of the line that the user is drawing, in world space.
    pub(crate) unfinished_drawing: Vec<Point3<f64>>,
    /// For each controller, its position and the end of its ray, in world space.
    pub(crate) controller_rays: [Option<[Point3<f64>; 2]>; 2],
}

pub(crate) struct DrawListBuilder<'a> {
    pub(crate) scene: &'a SceneGraph,
    pub(crate) summary: &'a SessionSummary,
    pub(crate) primitives: &'a Primitives,
    pub(crate) view: &'a RenderView,
    pub(crate) draw_items: Vec<DrawItem>,
    pub(crate) scan_items: Vec<ScanItem>,
    pub(crate) labels: Vec<Label>,
}

/// The text of a ruler's label: its length in millimetres, or why it has none.
pub(crate) fn describe_length(length: Result<f64, NoLength>) -> String {
    match length {
        Ok(metres) => format!("{:.1} mm", metres * 1e3),
        Err(NoLength::UnknownUnit) => "Unit not known".into(),
        Err(NoLength::Rescaled) => "No length while resized".into(),
    }
}

pub(crate) fn describe_angle(points: [Point3<f64>; 3]) -> String {
    angle_degrees(points.map(Into::into))
        .map_or("No angle".into(), |degrees| format!("{degrees:.1}°"))
}

impl DrawListBuilder<'_> {
    pub(crate) fn add_scene(&mut self, highlights: &Highlights) {
        for (node, placement) in self.scene.placed() {
            match &node.shape {
                NodeShape::Pin => self.add_pin(node, placement),
                NodeShape::Ruler(_) => {
                    if let Some((end, length)) = self.scene.measure(node, placement) {
                        let text = format!("{} {}", node.label, describe_length(length));
                        self.add_ruler(
                            [placement.bounds.centre, end],
                            node.colour.unwrap_or(RULER_COLOUR),
                            text.trim(),
                        );
                    }
                }
                NodeShape::Angle(..) => self.add_angle(node),
                NodeShape::Polyline(points) => {
                    let points = Vec::from_iter(
                        points.iter().map(|point| placement.frame * Point3::from(*point).cast()),
                    );
                    self.add_drawing(&points, node.colour.unwrap_or(DRAWING_COLOUR), &node.label);
                }
                NodeShape::Cut => self.add_cut_outline(node, placement),
                NodeShape::Solid { .. } if let Some(scan) = &node.scan => {
                    self.scan_items.push(ScanItem {
                        scan: scan.clone(),
                        to_world: scan.to_world(&placement.frame),
                        cut: self.scene.cut_of(node).map(Plane::of),
                        colour: node.colour,
                        opacity: node.opacity,
                    })
                }
                _ if let Some(peer) = node.avatar_of => {
                    self.add_avatar(node, placement, highlights.speaking.contains(&peer))
                }
                _ => {
                    self.add_object(node, placement, highlights.selected.contains(&node.id.object))
                }
            }
        }
        for ends in highlights.unfinished_ruler.array_windows() {
            self.add_ruler(*ends, RULER_COLOUR, "");
        }
        self.add_drawing(&highlights.unfinished_drawing, DRAWING_COLOUR, "");
        for [controller, tip] in highlights.controller_rays.into_iter().flatten() {
            let millimetre = 1e-3 / self.view.to_room.scaling();
            self.draw_items.extend([
                DrawItem::new(
                    &self.primitives.cylinder,
                    cylinder_between([controller, tip], millimetre),
                    DrawStyle::Lit,
                    CUT_COLOUR,
                ),
                DrawItem::new(
                    &self.primitives.sphere,
                    sphere_at(controller, 12.0 * millimetre),
                    DrawStyle::Lit,
                    STEEL_COLOUR,
                ),
                DrawItem::new(
                    &self.primitives.sphere,
                    sphere_at(tip, 3.0 * millimetre),
                    DrawStyle::Lit,
                    CUT_COLOUR,
                ),
            ]);
        }
    }

    fn add_mesh(
        &mut self,
        node: &SceneNode,
        placement: &NodePlacement,
        style: DrawStyle,
        is_selected: bool,
    ) {
        self.draw_items.extend(node.shape.render_model().map(|render_model| DrawItem {
            render_model: render_model.clone(),
            transform: placement.transform,
            bounds: placement.bounds,
            style,
            colour: node.colour,
            opacity: node.opacity,
            weights: node.weights,
            cut: self.scene.cut_of(node).map(Plane::of),
            is_selected,
        }));
    }

    fn add_object(&mut self, node: &SceneNode, placement: &NodePlacement, is_selected: bool) {
        let first = self.draw_items.len();
        self.add_mesh(
            node,
            placement,
            if node.is_text { DrawStyle::Lit } else { DrawStyle::ShadowCaster },
            is_selected,
        );
        let is_stale =
            self.summary.object(node.id.object).is_some_and(|row| row.grip == Grip::Stale);
        if is_stale {
            for item in &mut self.draw_items[first..] {
                item.opacity *= STALE_OPACITY;
            }
        }
        if is_stale && node.id.part == Part::BODY {
            self.labels.push(Label {
                dot: Some(RULER_COLOUR),
                ..Label::above(placement.bounds, "Tracking lost")
            });
        } else if !node.label.is_empty() {
            self.labels.push(Label::above(placement.bounds, &node.label));
        }
    }

    fn add_avatar(&mut self, node: &SceneNode, placement: &NodePlacement, is_speaking: bool) {
        let Some((_, head)) = self.scene.body(node.id.object) else { return };
        let place = head.frame * Point3::origin();
        let own = self.view.centre_eye().position();
        let is_in_the_way =
            (self.view.to_room * place).coords.angle(&own.coords) < AVATAR_HIDING_ANGLE;
        let is_part_of_head = (placement.frame * Point3::origin() - place).norm()
            < HEAD_RADIUS * head.frame.scaling();
        if !(is_in_the_way && is_part_of_head) {
            self.add_mesh(node, placement, DrawStyle::Lit, false);
        }
        let participant = node.avatar_of.and_then(|peer| self.summary.participant(peer));
        let name = participant.map_or(node.label.as_str(), |row| &row.name);
        if node.id.part == Part::BODY && node.shape.render_model().is_some() && !name.is_empty() {
            let bounds = match is_in_the_way {
                // The name of a participant who shares the user's viewpoint goes at the bottom
                // edge.
                true => Sphere {
                    centre: self.view.to_room.inverse() * Point3::new(0.0, -1e3, 0.0),
                    radius: 0.0,
                },
                false => placement.bounds,
            };
            self.labels.push(Label {
                dot: node.colour,
                stays_in_view: true,
                is_speaking,
                ..Label::above(bounds, name)
            });
        }
    }

    fn add_pin(&mut self, node: &SceneNode, placement: &NodePlacement) {
        let foot = placement.bounds.centre;
        let up = Plane::of(&placement.frame).normal;
        let point = self.view.point_size_at(foot);
        let head =
            Sphere { centre: foot + up * PIN_LENGTH * point, radius: PIN_HEAD_RADIUS * point };
        self.draw_items.extend([
            DrawItem::new(
                &self.primitives.cylinder,
                cylinder_between([foot, head.centre], 1.1 * point),
                DrawStyle::Lit,
                STEEL_COLOUR,
            ),
            DrawItem::new(
                &self.primitives.sphere,
                sphere_at(head.centre, head.radius),
                DrawStyle::Lit,
                node.colour.unwrap_or(PIN_COLOUR),
            ),
        ]);
        if !node.label.is_empty() {
            let is_faint = up.dot(&(self.view.head() * Point3::origin() - foot).normalize()) < -0.3;
            self.labels.push(Label { is_faint, ..Label::above(head, &node.label) });
        }
    }

    fn add_ruler(&mut self, ends: [Point3<f64>; 2], colour: Colour, text: &str) {
        let middle = nalgebra::center(&ends[0], &ends[1]);
        let point = self.view.point_size_at(middle);
        let Primitives { cylinder, sphere, .. } = self.primitives;
        self.draw_items.push(DrawItem::new(
            cylinder,
            cylinder_between(ends, 1.1 * point),
            DrawStyle::Overlay,
            colour,
        ));
        self.draw_items.extend(ends.map(|end| {
            DrawItem::new(sphere, sphere_at(end, 3.5 * point), DrawStyle::Overlay, colour)
        }));
        if !text.is_empty() {
            self.labels.push(Label::above(Sphere { centre: middle, radius: 2.0 * point }, text));
        }
    }

    fn add_angle(&mut self, node: &SceneNode) {
        let Some(points) = self.scene.angle_points(node) else { return };
        for ends in points.array_windows() {
            self.add_ruler(*ends, node.colour.unwrap_or(RULER_COLOUR), "");
        }
        let text = format!("{} {}", node.label, describe_angle(points));
        let vertex = Sphere { centre: points[1], radius: 6.0 * self.view.point_size_at(points[1]) };
        self.labels.push(Label::above(vertex, text.trim()));
    }

    fn add_drawing(&mut self, points: &[Point3<f64>], colour: Colour, text: &str) {
        let Some(&middle) = points.get(points.len() / 2) else { return };
        let radius = 1.8 * self.view.point_size_at(middle);
        self.add_lines(points, radius, colour);
        if !text.is_empty() {
            self.labels.push(Label::above(Sphere { centre: middle, radius }, text));
        }
    }

    fn add_cut_outline(&mut self, node: &SceneNode, placement: &NodePlacement) {
        let Some(outline) = self.scene.cut_outline(node, placement) else { return };
        let [a, b, c, d] = outline.corners();
        let radius = 0.8 * self.view.point_size_at(outline.middle);
        self.add_lines(&[a, b, c, d, a], radius, node.colour.unwrap_or(CUT_COLOUR));
    }

    /// Joins `points` by cylinders, which what is in front of them hides.
    fn add_lines(&mut self, points: &[Point3<f64>], radius: f64, colour: Colour) {
        let cylinder = &self.primitives.cylinder;
        let segment = |ends: &[_; 2]| {
            DrawItem::new(cylinder, cylinder_between(*ends, radius), DrawStyle::Lit, colour)
        };
        self.draw_items.extend(points.array_windows().map(segment));
    }
}
