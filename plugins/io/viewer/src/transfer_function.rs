//! The presets of volume rendering: the colour and the opacity of each of a scan's values.

use madake_voxels::Intensity;
use madake_world::{Rendering, scans::Modality};

/// A value, and how a scan looks there.
#[derive(Clone, Copy)]
pub(crate) struct Stop {
    pub(crate) value: f64,
    /// In linear light.
    pub(crate) colour: [f32; 3],
    /// The optical depth of a millimetre.
    pub(crate) extinction: f32,
}

/// It is linear between its stops, clear below the first, and constant above the last.
pub(crate) struct TransferFunction {
    pub(crate) stops: [Stop; 4],
}

const BONE: [f32; 3] = [0.72, 0.65, 0.52];
const DENSE_BONE: [f32; 3] = [0.85, 0.82, 0.75];
const MUSCLE: [f32; 3] = [0.5, 0.09, 0.06];
const FAT: [f32; 3] = [0.62, 0.3, 0.16];
const SKIN: [f32; 3] = [0.68, 0.42, 0.3];

/// The value at this share of an MR's range, or else these Hounsfield units.
fn value(intensity: &Intensity, hounsfield: f64, share: f64) -> f64 {
    let [lowest, bright] = intensity.range;
    match intensity.modality {
        Modality::Ct => hounsfield,
        Modality::Mr => lowest + share * (bright - lowest),
    }
}

/// A slice in the 3D scene is clear below this value, so that its air hides nothing.
pub(crate) fn air_limit(intensity: &Intensity) -> f64 {
    value(intensity, -700.0, 0.05)
}

impl TransferFunction {
    pub(crate) fn of(rendering: Rendering, intensity: &Intensity) -> Option<Self> {
        let stops = match rendering {
            Rendering::Off => return None,
            Rendering::Bone => [
                (200.0, 0.55, FAT, 0.0),
                (250.0, 0.6, BONE, 3.0),
                (500.0, 0.7, BONE, 8.0),
                (1200.0, 0.9, DENSE_BONE, 8.0),
            ],
            Rendering::SoftTissue => [
                (-50.0, 0.2, FAT, 0.0),
                (10.0, 0.3, MUSCLE, 0.08),
                (150.0, 0.55, MUSCLE, 0.2),
                (300.0, 0.8, DENSE_BONE, 2.0),
            ],
            Rendering::Skin => [
                (-450.0, 0.12, SKIN, 0.0),
                (-350.0, 0.16, SKIN, 4.0),
                (0.0, 0.3, SKIN, 8.0),
                (500.0, 1.0, SKIN, 8.0),
            ],
        };
        let stop = |(hounsfield, share, colour, extinction)| Stop {
            value: value(intensity, hounsfield, share),
            colour,
            extinction,
        };
        Some(Self { stops: stops.map(stop) })
    }

    /// The value at which a click meets the rendering.
    pub(crate) fn surface_level(&self) -> f64 {
        self.stops[1].value
    }
}
