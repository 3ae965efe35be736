//! From the scenery to drawings: the objects, the marks on them, and the people around them.

use crate::geometry::{Plane, Sphere};
use crate::labels::Label;
use crate::primitives::Primitives;
use crate::roster::Roster;
use crate::scenery::{Item, Look, Scenery, Spot};
use crate::shot::{Drawing, Role, Vantage, ball, rod};
use madake_kit::NoLength;
use madake_world::directory::{Grip, ObjectId};
use madake_world::{Colour, Part};
use nalgebra::{Point3, Vector3};

pub(crate) const PIN: Colour = [0.93, 0.24, 0.22, 1.0];
pub(crate) const RULER: Colour = [1.0, 0.8, 0.2, 1.0];
const CUT: Colour = [0.35, 0.7, 1.0, 1.0];
const STEEL: Colour = [0.8, 0.82, 0.85, 1.0];
const STALE_OPACITY: f32 = 0.5;
/// In points.
const PIN_LENGTH: f64 = 34.0;
const PIN_HEAD: f64 = 6.5;
/// Another's head is left out if it is this near, in radians, to the user's own line of sight.
const IN_THE_WAY: f64 = 0.55;
/// The parts of an avatar that go with its head are this near it, by its own scale.
const NECK: f64 = 0.2;

/// What the local user is busy with.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Highlights {
    pub(crate) selected: Option<ObjectId>,
    /// A ruler that is being laid.
    pub(crate) ruler: Option<[Point3<f64>; 2]>,
    /// From each controller to what it points at.
    pub(crate) beams: [Option<[Point3<f64>; 2]>; 2],
}

pub(crate) struct Picture<'a> {
    pub(crate) scenery: &'a Scenery,
    pub(crate) roster: &'a Roster,
    pub(crate) primitives: &'a Primitives,
    pub(crate) vantage: &'a Vantage,
    pub(crate) drawings: Vec<Drawing>,
    pub(crate) labels: Vec<Label>,
}

/// What a ruler says.
pub(crate) fn describe_length(length: Result<f64, NoLength>) -> String {
    match length {
        Ok(metres) => format!("{:.1} mm", metres * 1e3),
        Err(NoLength::UnknownUnit) => "Unit not known".into(),
        Err(NoLength::Rescaled) => "No length while resized".into(),
    }
}

impl Picture<'_> {
    pub(crate) fn paint(&mut self, highlights: &Highlights) {
        for (item, spot) in self.scenery.placed() {
            match item.look {
                Look::Pin => self.pin(item, spot),
                Look::Ruler(_) => {
                    if let Some((end, length)) = self.scenery.measure(item, spot) {
                        let text = format!("{} {}", item.label, describe_length(length));
                        self.ruler(
                            [spot.bounds.centre, end],
                            item.colour.unwrap_or(RULER),
                            text.trim(),
                        );
                    }
                }
                Look::Cut => self.outline(item, spot),
                _ if item.avatar_of.is_some() => self.avatar(item, spot),
                _ => self.thing(item, spot, highlights.selected == Some(item.id.object)),
            }
        }
        highlights.ruler.into_iter().for_each(|ends| self.ruler(ends, RULER, ""));
        for [hand, tip] in highlights.beams.into_iter().flatten() {
            let millimetre = 1e-3 / self.vantage.to_room.scaling();
            self.drawings.extend([
                Drawing::new(
                    &self.primitives.cylinder,
                    rod([hand, tip], millimetre),
                    Role::Prop,
                    CUT,
                ),
                Drawing::new(
                    &self.primitives.sphere,
                    ball(hand, 12.0 * millimetre),
                    Role::Prop,
                    STEEL,
                ),
                Drawing::new(&self.primitives.sphere, ball(tip, 3.0 * millimetre), Role::Prop, CUT),
            ]);
        }
    }

    fn figure(&mut self, item: &Item, spot: &Spot, role: Role, is_selected: bool) {
        self.drawings.extend(item.look.figure().map(|figure| Drawing {
            figure: figure.clone(),
            transform: spot.transform,
            bounds: spot.bounds,
            role,
            colour: item.colour,
            opacity: item.opacity,
            weights: item.weights,
            cut: self.scenery.cut_of(item).map(Plane::of),
            is_selected,
        }));
    }

    fn thing(&mut self, item: &Item, spot: &Spot, is_selected: bool) {
        let first = self.drawings.len();
        self.figure(
            item,
            spot,
            if item.is_text { Role::Prop } else { Role::Furniture },
            is_selected,
        );
        let is_stale = self.roster.object(item.id.object).is_some_and(|it| it.grip == Grip::Stale);
        if is_stale {
            self.drawings[first..].iter_mut().for_each(|it| it.opacity *= STALE_OPACITY);
        }
        if is_stale && item.id.part == Part::BODY {
            self.labels
                .push(Label { dot: Some(RULER), ..Label::above(spot.bounds, "Tracking lost") });
        } else if !item.label.is_empty() {
            self.labels.push(Label::above(spot.bounds, &item.label));
        }
    }

    fn avatar(&mut self, item: &Item, spot: &Spot) {
        let Some((_, head)) = self.scenery.body(item.id.object) else { return };
        let (place, own) = (head.frame * Point3::origin(), self.vantage.middle().position());
        let is_in_the_way = (self.vantage.to_room * place).coords.angle(&own.coords) < IN_THE_WAY;
        let is_of_head =
            (spot.frame * Point3::origin() - place).norm() < NECK * head.frame.scaling();
        if !(is_in_the_way && is_of_head) {
            self.figure(item, spot, Role::Prop, false);
        }
        let person = item.avatar_of.and_then(|peer| self.roster.person(peer));
        let name = person.map_or(item.label.as_str(), |it| &it.name);
        if item.id.part == Part::BODY && item.look.figure().is_some() && !name.is_empty() {
            let bounds = match is_in_the_way {
                // Somebody who shares the user's view is named at the foot of it.
                true => Sphere {
                    centre: self.vantage.to_room.inverse() * Point3::new(0.0, -1e3, 0.0),
                    radius: 0.0,
                },
                false => spot.bounds,
            };
            self.labels.push(Label {
                dot: item.colour,
                stays_in_view: true,
                ..Label::above(bounds, name)
            });
        }
    }

    fn pin(&mut self, item: &Item, spot: &Spot) {
        let (foot, up) = (spot.bounds.centre, Plane::of(&spot.frame).normal);
        let point = self.vantage.point_at(foot);
        let head = Sphere { centre: foot + up * PIN_LENGTH * point, radius: PIN_HEAD * point };
        self.drawings.extend([
            Drawing::new(
                &self.primitives.cylinder,
                rod([foot, head.centre], 1.1 * point),
                Role::Prop,
                STEEL,
            ),
            Drawing::new(
                &self.primitives.sphere,
                ball(head.centre, head.radius),
                Role::Prop,
                item.colour.unwrap_or(PIN),
            ),
        ]);
        if !item.label.is_empty() {
            let is_faint =
                up.dot(&(self.vantage.head() * Point3::origin() - foot).normalize()) < -0.3;
            self.labels.push(Label { is_faint, ..Label::above(head, &item.label) });
        }
    }

    fn ruler(&mut self, ends: [Point3<f64>; 2], colour: Colour, text: &str) {
        let middle = nalgebra::center(&ends[0], &ends[1]);
        let (point, Primitives { cylinder, sphere, .. }) =
            (self.vantage.point_at(middle), self.primitives);
        self.drawings.push(Drawing::new(cylinder, rod(ends, 1.1 * point), Role::Overlay, colour));
        self.drawings.extend(
            ends.map(|end| Drawing::new(sphere, ball(end, 3.5 * point), Role::Overlay, colour)),
        );
        if !text.is_empty() {
            self.labels.push(Label::above(Sphere { centre: middle, radius: 2.0 * point }, text));
        }
    }

    /// A square in the cutting plane, around what it cuts.
    fn outline(&mut self, item: &Item, spot: &Spot) {
        let (Some(bounds), plane) = (self.scenery.bounds_of(item.anchor), Plane::of(&spot.frame))
        else {
            return;
        };
        let middle = bounds.centre - plane.normal * plane.height_of(bounds.centre);
        let corners =
            [[-1.0, -1.0], [1.0, -1.0], [1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0]].map(|[x, z]| {
                middle
                    + spot.frame.isometry.rotation * Vector3::new(x, 0.0, z) * bounds.radius * 0.8
            });
        let (radius, colour) = (0.8 * self.vantage.point_at(middle), item.colour.unwrap_or(CUT));
        let side = |ends: &[_; 2]| {
            Drawing::new(&self.primitives.cylinder, rod(*ends, radius), Role::Prop, colour)
        };
        self.drawings.extend(corners.array_windows().map(side));
    }
}
