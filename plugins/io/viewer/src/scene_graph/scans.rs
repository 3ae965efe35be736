//! A scan in the scene graph: where it is, and where a ray meets what is shown of it.

use crate::geometry::{Plane, Ray, isometry};
use crate::transfer_function::{TransferFunction, air_limit};
use crate::volume::Volume;
use madake_world::scans::Modality;
use madake_world::{Axes, ScanView};
use nalgebra::{Point3, Similarity3, Translation3, Vector3};
use std::{ops::Range, sync::Arc};

#[derive(Clone)]
pub(crate) struct ScanNode {
    pub(crate) volume: Arc<Volume>,
    pub(crate) view: ScanView,
    /// The point at the part's origin, in LPS millimetres.
    pub(crate) centre: Vector3<f64>,
    /// Whether the session has more detail than `volume`.
    pub(crate) is_coarse: bool,
}

impl ScanNode {
    /// From the scan's LPS millimetres to the world, given its part's frame.
    pub(crate) fn to_world(&self, frame: &Similarity3<f64>) -> Similarity3<f64> {
        frame
            * Similarity3::from_isometry(isometry(Axes::Lps.rotation()), 1e-3)
            * Translation3::from(-self.centre)
    }

    /// The value at a point in LPS millimetres, as the user reads it.
    pub(crate) fn describe_value(&self, point: Point3<f64>) -> Option<String> {
        let scan = &self.volume.scan;
        let value = scan.value_at(point)?;
        let decimals = if scan.intensity.slope < 0.01 && value.abs() < 100.0 { 2 } else { 0 };
        let unit = if scan.intensity.modality == Modality::Ct { " HU" } else { "" };
        Some(format!("{}{value:.decimals$}{unit}", if self.is_coarse { "about " } else { "" }))
    }

    /// The planes on which the 3D scene has a slice, in LPS millimetres. `cut` is in the world.
    pub(crate) fn planes(
        &self,
        to_world: &Similarity3<f64>,
        cut: Option<Plane>,
    ) -> [Option<Plane>; 4] {
        let crosshair = Point3::from(self.view.crosshair).cast();
        let across =
            |axis| self.view.has_planes.then(|| Plane::through(crosshair, Vector3::ith(axis, 1.0)));
        [cut.map(|cut| cut.transformed_by(&to_world.inverse())), across(0), across(1), across(2)]
    }

    /// The distance at which a ray in the world meets a slice or the rendering, and the normal there.
    pub(super) fn intersect(
        &self,
        frame: &Similarity3<f64>,
        ray: &Ray,
        cut: Option<Plane>,
    ) -> Option<(f64, Vector3<f64>)> {
        let to_world = self.to_world(frame);
        let ray = Ray {
            origin: to_world.inverse_transform_point(&ray.origin),
            direction: to_world.inverse_transform_vector(&ray.direction),
        };
        let scan = &self.volume.scan;
        let planes = self.planes(&to_world, cut);
        let span = planes[0].map_or(0.0..f64::INFINITY, |cut| ray.span_below(cut));
        let on_plane = |(nth, plane): (usize, Option<Plane>)| {
            let plane = plane?;
            let slope = plane.normal.dot(&ray.direction);
            let distance = -plane.height_of(ray.origin) / slope;
            let is_shown = if nth == 0 { distance > 0.0 } else { span.contains(&distance) };
            let is_tissue = scan.interpolate(ray.at(distance))? > air_limit(&scan.intensity);
            (is_shown && is_tissue).then(|| (distance, plane.normal * -slope.signum()))
        };
        let hits = planes
            .into_iter()
            .enumerate()
            .filter_map(on_plane)
            .chain(self.march(&ray, span.clone()));
        let (distance, normal) = hits.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((distance, to_world * normal))
    }

    fn march(&self, ray: &Ray, span: Range<f64>) -> Option<(f64, Vector3<f64>)> {
        let scan = &self.volume.scan;
        let level = TransferFunction::of(self.view.rendering, &scan.intensity)?.surface_level();
        let value =
            |point| scan.interpolate(point).unwrap_or(scan.intensity.range[0].min(level - 1.0));
        let speed = ray.direction.norm();
        let nearest = (self.volume.centre() - ray.origin).dot(&ray.direction) / (speed * speed);
        let reach = (self.volume.bounds[1] - self.volume.centre()).norm() / speed;
        let [start, end] = [span.start.max(nearest - reach), span.end.min(nearest + reach)];
        let step = self.volume.ray_step() / speed;
        let steps = ((end - start) / step).ceil() as u32;
        let mut distances = (0..steps).map(|nth| start + step * f64::from(nth));
        let mut inside = distances.find(|distance| value(ray.at(*distance)) >= level)?;
        let mut outside = start.max(inside - step);
        for _ in 0..8 {
            let middle = inside.midpoint(outside);
            if value(ray.at(middle)) >= level { inside = middle } else { outside = middle }
        }
        let descent = Vector3::from_fn(|axis, _| {
            let offset = Vector3::ith(axis, 2.0 * self.volume.ray_step());
            value(ray.at(inside) - offset) - value(ray.at(inside) + offset)
        });
        Some((inside, descent.try_normalize(0.0).unwrap_or(-ray.direction)))
    }
}
