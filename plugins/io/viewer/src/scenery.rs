//! The scene at one instant: for drawing, for framing and for picking.

mod items;

pub(crate) use items::{Item, Look, UNTINTED, are_alike};

use crate::figure::Figure;
use crate::geometry::{Plane, Ray, Sphere, isometry};
use crate::wardrobe::Wardrobe;
use madake_kit::{NoLength, RulerEnd, has_known_unit, ruler_length};
use madake_module::Time;
use madake_world::scene::{Piece, PieceId};
use madake_world::{Axes, Motion, Part, PeerId, directory::ObjectId, units::ModelSize};
use nalgebra::{Matrix4, Point3, Similarity3, Vector3};
use std::sync::Arc;

/// A placeholder's edge: this share of the rest of the scene's radius, or alone this many metres.
const PLACEHOLDER: f64 = 0.3;
/// A longer chain of parts and anchors is taken for a loop.
const MAX_LINEAGE: usize = 8;

/// Where an item is.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    /// From its part to the world.
    pub(crate) frame: Similarity3<f64>,
    /// From its figure to the world.
    pub(crate) transform: Matrix4<f64>,
    pub(crate) bounds: Sphere,
}

#[derive(Clone, Copy)]
pub(crate) struct Hit {
    pub(crate) piece: PieceId,
    pub(crate) point: Point3<f64>,
    /// The same point and the surface's normal, relative to the part.
    pub(crate) local: Point3<f64>,
    pub(crate) normal: Vector3<f64>,
    /// Metres to the unit that the part's model had then, which may be corrected before a mark is made.
    pub(crate) model_scale: Option<f64>,
}

/// Around all that has been seen of the present objects, so that a moving one makes neither the view
/// nor the ground breathe. Avatars, styluses and marks do not count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Extent {
    pub(crate) bounds: Sphere,
    pub(crate) floor: f64,
}

#[derive(Default)]
pub(crate) struct Scenery {
    /// In the order of their ids.
    items: Vec<Item>,
    spots: Vec<Option<Spot>>,
    /// The items whose spots may be out of date.
    restless: Vec<usize>,
    pub(crate) extent: Option<Extent>,
    /// Rises whenever anything may have moved or changed.
    pub(crate) epoch: u64,
}

impl Scenery {
    /// Returns whether a model has been given another unit.
    pub(crate) fn set(&mut self, pieces: &[Piece], wardrobe: &mut Wardrobe) -> bool {
        let old = std::mem::replace(&mut self.items, items::dress(pieces, wardrobe));
        let cast = |item: &Item| {
            item.is_furniture().then(|| (item.id, std::mem::discriminant(&item.look)))
        };
        let has_new_unit = self.items.iter().any(|item| {
            let Some(size) = item.model else { return false };
            let before = old.binary_search_by_key(&item.id, |it| it.id).ok();
            before.and_then(|index| old[index].model).is_some_and(|it| it.scale != size.scale)
        });
        if has_new_unit || !old.iter().filter_map(cast).eq(self.items.iter().filter_map(cast)) {
            self.extent = None;
        }
        // A click before the next frame must find what is on the screen.
        let mut shown = old.iter().zip(&self.spots).peekable();
        let spots = self.items.iter().map(|item| {
            while shown.next_if(|(it, _)| it.id < item.id).is_some() {}
            *shown.next_if(|(it, _)| it.id == item.id)?.1
        });
        self.spots = spots.collect();
        self.stir();
        self.epoch += 1;
        has_new_unit
    }

    /// The extent is then taken afresh.
    pub(crate) fn forget_extent(&mut self) {
        self.extent = None;
        self.stir();
    }

    /// Everything is then placed anew.
    pub(crate) fn stir(&mut self) {
        self.restless = (0..self.items.len()).collect();
    }

    pub(crate) fn is_moving(&self) -> bool {
        !self.restless.is_empty()
    }

    pub(crate) fn advance(&mut self, time: Time) {
        let mut restless = std::mem::take(&mut self.restless);
        self.epoch += u64::from(!restless.is_empty());
        let is_placeholder =
            |index: &&usize| matches!(self.items[**index].look, Look::Placeholder(_));
        let (placeholders, others): (Vec<_>, Vec<_>) = restless.iter().partition(is_placeholder);
        others.into_iter().for_each(|index| self.place(index, time, 0.0));
        if !placeholders.is_empty() {
            let solid = self
                .placed()
                .filter(|(it, _)| it.is_furniture() && matches!(it.look, Look::Solid { .. }));
            let bounds = solid.map(|(_, spot)| spot.bounds).reduce(Sphere::with);
            let edge = PLACEHOLDER * bounds.map_or(1.0, |bounds| bounds.radius);
            placeholders.into_iter().for_each(|index| self.place(index, time, edge));
        }
        restless.retain(|index| !self.lineage(*index).all(|item| item.motion.rests_from(time)));
        self.restless = restless;
    }

    pub(crate) fn placed(&self) -> impl Iterator<Item = (&Item, &Spot)> {
        self.items.iter().zip(&self.spots).filter_map(|(item, spot)| Some((item, spot.as_ref()?)))
    }

    pub(crate) fn get(&self, id: PieceId) -> Option<(&Item, &Spot)> {
        self.at(self.items.binary_search_by_key(&id, |item| item.id).ok()?)
    }

    pub(crate) fn body(&self, object: ObjectId) -> Option<(&Item, &Spot)> {
        self.get(PieceId { object, part: Part::BODY })
    }

    pub(crate) fn motion_of(&self, object: ObjectId) -> Option<Motion> {
        self.body(object).map(|(item, _)| item.motion)
    }

    /// Around what can be seen of an object, or with none of all.
    pub(crate) fn bounds_of(&self, object: Option<ObjectId>) -> Option<Sphere> {
        let wanted =
            |item: &Item| item.is_furniture() && object.is_none_or(|it| it == item.id.object);
        self.placed()
            .filter(|(item, _)| wanted(item))
            .map(|(_, spot)| spot.bounds)
            .reduce(Sphere::with)
    }

    pub(crate) fn head_of(&self, peer: PeerId) -> Option<(&Item, &Spot)> {
        let mut bodies = self.placed().filter(|(item, _)| item.id.part == Part::BODY);
        bodies.find(|(item, _)| item.avatar_of == Some(peer) && item.look.figure().is_some())
    }

    /// What moves when the user takes hold of an object, if that is not its body.
    pub(crate) fn handle_of(&self, object: ObjectId) -> Option<(&Item, &Spot)> {
        self.placed().find(|(item, _)| item.id.object == object && item.is_handle)
    }

    /// The direction from which the scene asks to be seen, and what is then to be in view.
    pub(crate) fn viewpoint(&self) -> Option<(Vector3<f64>, Sphere)> {
        self.placed().find_map(|(item, Spot { frame, .. })| {
            let Look::Viewpoint(radius) = item.look else { return None };
            let view = Sphere { centre: Point3::origin(), radius }.seen_by(frame);
            Some((frame * Vector3::z(), view)).filter(|_| !item.is_personal)
        })
    }

    /// The frame of the plane that cuts an item.
    pub(crate) fn cut_of(&self, item: &Item) -> Option<&Similarity3<f64>> {
        self.at(item.cut?).map(|(_, spot)| &spot.frame)
    }

    /// A ruler's far end, and its length at the natural size of what it is attached to.
    pub(crate) fn measure(
        &self,
        ruler: &Item,
        start: &Spot,
    ) -> Option<(Point3<f64>, Result<f64, NoLength>)> {
        let Look::Ruler(part) = ruler.look else { return None };
        let (far, end) = self.get(PieceId { part, ..ruler.id })?;
        let ends = [(ruler, start), (far, end)].map(|(item, spot)| RulerEnd {
            position: spot.bounds.centre.into(),
            object: item.anchor.unwrap_or(item.id.object),
            scale: spot.frame.scaling(),
            has_known_unit: !item.is_on_unknown_unit,
        });
        Some((end.bounds.centre, ruler_length(ends)))
    }

    /// The models whose units are not known, each with whether a ruler is on it.
    pub(crate) fn unknown_units(&self) -> impl Iterator<Item = (ObjectId, ModelSize, bool)> {
        self.items.iter().filter_map(|item| {
            let size = item.model.filter(|size| !has_known_unit(*size))?;
            Some((item.id.object, size, item.has_ruler))
        })
    }

    /// Where the point of an earlier hit is in the world now.
    pub(crate) fn follow(&self, hit: Hit) -> Option<Point3<f64>> {
        let (item, spot) = self.get(hit.piece)?;
        let growth = item.model.zip(hit.model_scale).map_or(1.0, |(now, then)| now.scale / then);
        Some(spot.frame * (hit.local * growth))
    }

    /// The first surface that a ray meets. It passes through avatars, styluses, marks and what is cut away.
    pub(crate) fn pick(&self, ray: &Ray) -> Option<Hit> {
        let candidates =
            self.placed().filter(|(it, spot)| it.is_furniture() && ray.passes_through(spot.bounds));
        let hits = candidates
            .filter_map(|(item, spot)| Some((self.contact(item, spot, ray)?, item, spot)));
        let ((distance, normal), item, spot) = hits.min_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
        let (point, normal) =
            (ray.at(distance), spot.frame.inverse_transform_vector(&normal).normalize());
        Some(Hit {
            piece: item.id,
            point,
            local: spot.frame.inverse_transform_point(&point),
            normal,
            model_scale: item.model.map(|size| size.scale),
        })
    }

    fn contact(&self, item: &Item, spot: &Spot, ray: &Ray) -> Option<(f64, Vector3<f64>)> {
        let (inverse, cut) = (spot.transform.try_inverse()?, self.cut_of(item).map(Plane::of));
        let origin = inverse.transform_point(&ray.origin);
        let local = Ray { origin, direction: inverse.transform_vector(&ray.direction) };
        let span = cut.map_or(0.0..f64::INFINITY, |plane| ray.span_below(plane));
        let contact = item.look.figure()?.contact(&local, &span, &item.weights)?;
        Some(match cut.filter(|_| contact.is_from_inside && span.start > 0.0) {
            Some(plane) => (span.start, plane.normal),
            None => (contact.distance, inverse.fixed_view::<3, 3>(0, 0).tr_mul(&contact.normal)),
        })
    }

    fn at(&self, index: usize) -> Option<(&Item, &Spot)> {
        Some((&self.items[index], self.spots[index].as_ref()?))
    }

    /// An item, what it moves with, and so on.
    fn lineage(&self, index: usize) -> impl Iterator<Item = &Item> {
        std::iter::successors(Some(&self.items[index]), |item| Some(&self.items[item.parent?]))
            .take(MAX_LINEAGE)
    }

    fn place(&mut self, index: usize, time: Time, placeholder: f64) {
        let own = |Item { motion, .. }: &Item| {
            Similarity3::from_isometry(isometry(motion.at(time)), motion.scale_at(time))
        };
        let is_rooted = self.lineage(index).any(|item| item.parent.is_none());
        let frame = self.lineage(index).map(own).reduce(|inner, outer| outer * inner);
        self.spots[index] = None;
        let Some(frame) = frame.filter(|_| is_rooted) else { return };
        let item = &self.items[index];
        let transform = match item.look {
            Look::Solid { scale, offset, axes, .. } => {
                let turned =
                    if axes == Axes::YUp { frame } else { frame * isometry(axes.rotation()) };
                turned
                    .to_homogeneous()
                    .prepend_nonuniform_scaling(&Vector3::from(scale))
                    .prepend_translation(&Vector3::from(offset))
            }
            _ => frame.to_homogeneous().prepend_scaling(placeholder),
        };
        let point = Sphere { centre: Point3::origin(), radius: 0.0 };
        let bounds =
            item.look.figure().map_or(point, |it| it.bounds(&item.weights)).transformed(&transform);
        let is_finite = (bounds.centre.coords.norm_squared() + bounds.radius).is_finite();
        self.spots[index] = is_finite.then_some(Spot { frame, transform, bounds });
        if let Some(figure) =
            item.look.figure().filter(|_| is_finite && bounds.radius > 0.0 && item.is_furniture())
        {
            self.extent = Some(Extent::including(self.extent, figure, &transform, bounds));
        }
    }
}

impl Extent {
    fn including(
        old: Option<Self>,
        figure: &Arc<Figure>,
        transform: &Matrix4<f64>,
        bounds: Sphere,
    ) -> Self {
        let Self { bounds: all, mut floor } = old.unwrap_or(Self { bounds, floor: f64::MAX });
        if bounds.centre.y - bounds.radius < floor {
            let height = |point: &Point3<f64>| transform.row(1).tr_dot(&point.to_homogeneous());
            floor = figure.extremes.iter().map(height).fold(floor, f64::min);
        }
        Self { bounds: all.with(bounds), floor }
    }
}
