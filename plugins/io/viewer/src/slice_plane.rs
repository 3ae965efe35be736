//! A flat view through a scan, as a pane shows it. Lengths are LPS millimetres.

use crate::geometry::Plane;
use crate::volume::Volume;
use madake_world::ScanView;
use nalgebra::{Point3, Vector2, Vector3};

/// The letters of the positive and the negative direction of each LPS axis.
const LETTERS: [[&str; 2]; 3] = [["L", "R"], ["P", "A"], ["S", "I"]];

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SlicePlane {
    /// The point in the middle of the pane.
    pub(crate) centre: Point3<f64>,
    pub(crate) right: Vector3<f64>,
    pub(crate) up: Vector3<f64>,
}

/// The letter of the patient's side that a direction mostly points to.
pub(crate) fn letter_of(direction: Vector3<f64>) -> &'static str {
    let axis = direction.iamax();
    LETTERS[axis][usize::from(direction[axis] < 0.0)]
}

impl SlicePlane {
    /// The sagittal, coronal or axial slice.
    pub(crate) fn across(axis: usize, view: &ScanView, volume: &Volume) -> Self {
        Self::of(
            Plane::through(Point3::from(view.crosshair).cast(), Vector3::ith(axis, 1.0)),
            volume,
        )
    }

    /// A plane as radiologists look at it: from the patient's left, from the front, or from the feet.
    pub(crate) fn of(plane: Plane, volume: &Volume) -> Self {
        let axis = plane.normal.iamax();
        let towards_viewer = if axis == 0 { 1.0 } else { -1.0 };
        let normal = plane.normal * (plane.normal[axis].signum() * towards_viewer);
        let upwards = if axis == 2 { -Vector3::y() } else { Vector3::z() };
        let right = upwards.cross(&normal).normalize();
        let centre = volume.centre() - plane.normal * plane.height_of(volume.centre());
        Self { centre, right, up: normal.cross(&right) }
    }

    /// It points at the viewer.
    pub(crate) fn normal(&self) -> Vector3<f64> {
        self.right.cross(&self.up)
    }

    /// The point that is `offset` to the right of the centre and above it.
    pub(crate) fn point(&self, offset: Vector2<f64>) -> Point3<f64> {
        self.centre + self.right * offset.x + self.up * offset.y
    }

    /// How far a point is to the right of the centre, above it, and in front of the plane.
    pub(crate) fn offset_of(&self, point: Point3<f64>) -> Vector3<f64> {
        Vector3::from(
            [self.right, self.up, self.normal()].map(|axis| axis.dot(&(point - self.centre))),
        )
    }

    /// The width and the height that the scan can take up.
    pub(crate) fn extent(&self, volume: &Volume) -> Vector2<f64> {
        let edges = volume.bounds[1] - volume.bounds[0];
        Vector2::from([self.right, self.up].map(|axis| axis.abs().dot(&edges)))
    }

    /// The distance from one of the scan's voxels to the next, through this plane.
    pub(crate) fn thickness(&self, volume: &Volume) -> f64 {
        let geometry = &volume.scan.geometry;
        let [across, down] = geometry.steps();
        let axes = [across, down, across.cross(&down)];
        let alignment = Vector3::from(axes.map(|axis| axis.normalize().dot(&self.normal())));
        geometry.spacing()[alignment.iamax()]
    }

    /// The grey of each pixel of a picture that covers `extent`, in rows from the top.
    pub(crate) fn greys(
        &self,
        volume: &Volume,
        [window, level]: [f32; 2],
        extent: Vector2<f64>,
        [width, height]: [usize; 2],
    ) -> Vec<u8> {
        let mut greys = Vec::with_capacity(width * height);
        for row in 0..height {
            for column in 0..width {
                let share = Vector2::new(
                    (column as f64 + 0.5) / width as f64 - 0.5,
                    0.5 - (row as f64 + 0.5) / height as f64,
                );
                let value = volume.scan.interpolate(self.point(share.component_mul(&extent)));
                greys
                    .push(value.map_or(0, |value| {
                        (((value as f32 - level) / window + 0.5) * 255.0) as u8
                    }));
            }
        }
        greys
    }
}
