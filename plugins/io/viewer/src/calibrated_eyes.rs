//! The eyes behind a see-through display, in room space.

use crate::{geometry::isometry, view::Eye};
use madake_kit::{CalibratedEye, TrackedEyes};
use nalgebra::{Similarity3, Translation3};

/// Room space is fixed to the display. A virtual eye midway between the two looks at its origin, as a desktop
/// user looks at the screen.
#[derive(Clone, Copy)]
pub(crate) struct CalibratedEyes {
    pub(crate) to_world: Similarity3<f64>,
    /// The left and the right eye, which are the same if there is one image. Each is wide enough for all that
    /// its distortion brings into view.
    pub(crate) eyes: [Eye; 2],
    pub(crate) distortion: [f64; 2],
}

impl CalibratedEyes {
    /// Puts the virtual eye at `screen_distance` from the room's origin. None if there are no eyes.
    pub(crate) fn new(tracked: &TrackedEyes, screen_distance: f64) -> Option<Self> {
        let [left, right] = [*tracked.eyes.first()?, *tracked.eyes.last()?];
        let between = isometry(left.pose).try_lerp_slerp(&isometry(right.pose), 0.5, 0.0);
        let room =
            between.unwrap_or(isometry(left.pose)) * Translation3::new(0.0, 0.0, -screen_distance);
        let in_room = |eye: CalibratedEye| {
            // `compositor.wgsl` undoes the same overscan.
            let overscan = 1.0 + eye.distortion.max(0.0);
            let [left, right, bottom, top] = eye.fov_tangents;
            let widen = |edge: f64, opposite: f64| {
                edge.midpoint(opposite) + (edge - opposite) / 2.0 * overscan
            };
            Eye {
                pose: room.inverse() * isometry(eye.pose),
                fov_tangents: [
                    widen(left, right),
                    widen(right, left),
                    widen(bottom, top),
                    widen(top, bottom),
                ],
                is_orthographic: false,
            }
        };
        Some(Self {
            to_world: Similarity3::from_isometry(isometry(tracked.pose), tracked.scale) * room,
            eyes: [left, right].map(in_room),
            distortion: [left.distortion, right.distortion],
        })
    }
}
