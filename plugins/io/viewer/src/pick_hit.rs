//! Hits.

use madake_world::scene::PieceId;
use nalgebra::{Point3, Vector3};

#[derive(Clone, Copy)]
pub(crate) struct PickHit {
    pub(crate) piece: PieceId,
    pub(crate) point: Point3<f64>,
    /// The same point and the surface's normal, relative to the part.
    pub(crate) local: Point3<f64>,
    pub(crate) normal: Vector3<f64>,
    /// Metres to the unit that the part's model had then, which may be corrected before a mark is made.
    pub(crate) model_scale: Option<f64>,
}
