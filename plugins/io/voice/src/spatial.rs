//! How loud a sound is in each ear, by where it comes from.

use madake_sound::Gains;
use madake_world::{Pose, cells::Grid, environment::Posture};

/// How much quieter a sound from one side is in the far ear, as a share of its amplitude.
const HEAD_SHADOW: f64 = 0.65;
/// A sound that is nearer than this share of the listener's viewing distance has little direction.
const NEAR_FIELD: f64 = 0.05;
/// In a world with cells, a sound begins to fade at the first distance and is gone at the second, in cell
/// widths. All that is nearer than the second is in range.
const FADE: [f64; 2] = [0.15, 0.85];

/// The gains for a sound at `position`, which give its direction alone.
pub(crate) fn pan(listener: &Posture, position: [f64; 3]) -> Gains {
    let relative = listener.head.pose.inverse().place(position);
    let rightness = relative[0] / (madake_kit::length(relative) + NEAR_FIELD * listener.head.scale);
    if !rightness.is_finite() {
        return [1.0; 2];
    }
    [rightness, -rightness].map(|away| (1.0 - HEAD_SHADOW * away.max(0.0)) as f32)
}

/// The gain for the distance of a sound at `position`. Without cells, everything is heard in full.
pub(crate) fn attenuation(grid: Option<Grid>, listener: &Posture, position: [f64; 3]) -> f32 {
    let Some(grid) = grid else { return 1.0 };
    let widths = Pose::at(listener.focus()).distance_to(Pose::at(position)) / grid.metres();
    let gain = (FADE[1] - widths) / (FADE[1] - FADE[0]);
    if gain > 0.0 { gain.min(1.0) as f32 } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_voice_comes_from_its_side_and_fades_only_among_cells() {
        let mut listener = Posture::standing([0.0; 3]);
        let [left, right] = pan(&listener, [1e6, 0.0, 0.0]);
        assert!((left - 0.35).abs() < 1e-3 && right == 1.0);
        assert_eq!(pan(&listener, [0.0; 3]), [1.0; 2]);
        assert_eq!(pan(&listener, [f64::MAX; 3]), [1.0; 2]);
        assert_eq!(attenuation(None, &listener, [1e6, 0.0, 0.0]), 1.0);
        let gains =
            [10.0, 50.0, 90.0].map(|x| attenuation(Grid::new(100.0), &listener, [x, 0.0, -1.0]));
        assert_eq!(gains, [1.0, 0.5, 0.0]);

        listener.head.pose = Pose::default().turned([0.0, std::f64::consts::PI, 0.0]);
        assert_eq!(pan(&listener, [1e6, 0.0, 0.0]), [right, left]);
    }
}
