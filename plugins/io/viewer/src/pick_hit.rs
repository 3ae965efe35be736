//! The result of picking: where a ray hits the surface of an object.

use madake_world::scene::PieceId;
use nalgebra::{Point3, Vector3};

#[derive(Clone, Copy)]
pub(crate) struct PickHit {
    pub(crate) piece: PieceId,
    /// The hit point, in world space.
    pub(crate) point: Point3<f64>,
    /// The hit point, in the part's space.
    pub(crate) local: Point3<f64>,
    /// The surface's unit normal, in the part's space.
    pub(crate) normal: Vector3<f64>,
    /// The unit of the part's model at the time of the hit, in metres. The unit may be corrected
    /// before a mark is made from the hit.
    pub(crate) model_scale: Option<f64>,
}
