//! The replicated state of the lungs: a rate, a depth and a phase. Each copy computes the animation
//! from these.

use madake_object::{Context, Result};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// The allowed breathing rates, in breaths a minute.
pub(crate) const RATES: RangeInclusive<u16> = 6..=40;
/// The allowed tidal volumes, in millilitres.
pub(crate) const DEPTHS: RangeInclusive<u16> = 200..=800;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Breathing {
    /// The breathing rate, in breaths a minute.
    pub(crate) rate: u16,
    /// The tidal volume, in millilitres.
    pub(crate) depth: u16,
    /// The position within the current breath, from 0 to 1.
    pub(crate) phase: f64,
}

impl Breathing {
    /// Returns this state with its phase advanced by `seconds`.
    pub(crate) fn after(self, seconds: f64) -> Self {
        Self { phase: (self.phase + seconds * self.per_second()).rem_euclid(1.0), ..self }
    }

    pub(crate) fn per_second(self) -> f64 {
        f64::from(self.rate) / 60.0
    }

    pub(crate) fn is_valid(self) -> bool {
        RATES.contains(&self.rate) && DEPTHS.contains(&self.depth) && self.phase.is_finite()
    }
}

/// Asks the library `example/breath` for the lungs' fullness, from 0 to 1, at each of `phases`.
pub(crate) fn waveform(context: &Context, phases: &[f32]) -> Result<Vec<f32>> {
    let request = Vec::from_iter(phases.iter().flat_map(|phase| phase.to_le_bytes()));
    let answer = context.call("example/breath", &request)?;
    Ok(answer.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}
