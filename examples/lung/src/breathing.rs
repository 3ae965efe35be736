//! All that crosses the network for the lungs: a rate, a depth and a phase.

use madake_object::{Context, Result};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

pub(crate) const RATES: RangeInclusive<u16> = 6..=40;
pub(crate) const DEPTHS: RangeInclusive<u16> = 200..=800;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Breathing {
    /// In breaths a minute.
    pub(crate) rate: u16,
    /// In millilitres.
    pub(crate) depth: u16,
    /// From 0 to 1 through a breath.
    pub(crate) phase: f64,
}

impl Breathing {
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

/// How full the lungs are at each of these phases, from 0 to 1.
pub(crate) fn waveform(context: &Context, phases: &[f32]) -> Result<Vec<f32>> {
    let request = Vec::from_iter(phases.iter().flat_map(|phase| phase.to_le_bytes()));
    let answer = context.call("example/breath", &request)?;
    Ok(answer.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}
