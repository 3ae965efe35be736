//! Converts OpenXR poses to Madake's.

use madake_world::Pose;
use openxr as xr;

pub(crate) fn from_xr(xr::Posef { position: at, orientation: turn }: xr::Posef) -> Pose {
    Pose {
        position: [at.x, at.y, at.z].map(f64::from),
        rotation: [turn.x, turn.y, turn.z, turn.w].map(f64::from),
    }
}
