//! An example library module: computes the waveform of one breath for the objects that call it.
//!
//! A request is a list of phases, each from 0 to 1 through a breath. The answer gives the lungs'
//! fullness at each phase, from 0 to 1. All numbers are little-endian `f32`s.

use madake_object::{Library, Result};
use std::f32::consts::PI;

/// The share of a breath that is spent breathing in.
const INSPIRATION: f32 = 1.0 / 3.0;
/// The length of expiration, measured in time constants of the chest's elastic recoil.
const EXPIRATION_TIME_CONSTANTS: f32 = 6.0;

/// The lungs' fullness at `phase`: a smooth rise during inspiration, then a critically damped decay
/// as the chest springs back.
fn fullness(phase: f32) -> f32 {
    if phase < INSPIRATION {
        return (1.0 - (PI * phase / INSPIRATION).cos()) / 2.0;
    }
    let left = |time: f32| (1.0 + time) * (-time).exp();
    let time = EXPIRATION_TIME_CONSTANTS * (phase - INSPIRATION) / (1.0 - INSPIRATION);
    (left(time) - left(EXPIRATION_TIME_CONSTANTS)) / (1.0 - left(EXPIRATION_TIME_CONSTANTS))
}

struct Breath;

impl Library for Breath {
    fn call(request: &[u8]) -> Result<Vec<u8>> {
        let (phases, []) = request.as_chunks() else {
            return Err("send phases of four bytes each".into());
        };
        let answer = |phase: &[u8; 4]| fullness(f32::from_le_bytes(*phase).rem_euclid(1.0));
        Ok(phases.iter().map(answer).flat_map(f32::to_le_bytes).collect())
    }
}

madake_object::export_library!(Breath);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lungs_fill_and_empty_with_no_jump() {
        let curve = Vec::from_iter((0..=300).map(|step| fullness(step as f32 / 300.0)));
        assert_eq!(
            [curve[0], curve[100], curve[300]].map(|value| (value * 1e4).round()),
            [0.0, 1e4, 0.0]
        );
        assert!(curve.array_windows().all(|[a, b]| (a - b).abs() < 0.02));
    }

    #[test]
    fn each_phase_is_answered_and_a_truncated_request_is_refused() {
        assert_eq!(
            Breath::call([0.0f32, 2.0].map(f32::to_le_bytes).as_flattened()).unwrap(),
            [0; 8]
        );
        assert!(Breath::call(&[0; 5]).is_err());
    }
}
