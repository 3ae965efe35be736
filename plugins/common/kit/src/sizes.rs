//! Whether a model's unit can be believed, and its size in words.

use crate::Unit;
use madake_world::units::ModelSize;
use std::ops::RangeInclusive;

/// The longest edge of a model, in metres, for which an assumed unit is believed: from a screw to a
/// room. A bone whose metres are taken for millimetres falls below it, and the reverse lies above.
const PLAUSIBLE_METRES: RangeInclusive<f64> = 0.005..=10.0;
/// In metres, somewhat more than a person is tall.
const MAX_INHERITED_METRES: f64 = 2.5;
/// A size is given in metres from this many on, and in millimetres below.
const SHOW_METRES_FROM: f64 = 2.0;

fn longest(edges: [f64; 3]) -> f64 {
    edges.into_iter().fold(0.0, f64::max)
}

/// Whether a model with these edges has a likely size, at `scale` metres to its unit.
pub fn is_plausible(edges: [f64; 3], scale: f64) -> bool {
    PLAUSIBLE_METRES.contains(&(longest(edges) * scale.abs()))
}

/// Whether a model may be given another model's unit unasked. That must not make it much larger than a
/// person, or a screw of 8 mm beside a jaw in metres would be 8 m long.
pub(crate) fn may_inherit_scale(edges: [f64; 3], scale: f64) -> bool {
    is_plausible(edges, scale) && longest(edges) * scale <= MAX_INHERITED_METRES
}

/// Whether a model whose unit is in doubt takes the unit that a user has given for others.
pub fn follows_example(size: ModelSize, scale: f64) -> bool {
    scale <= size.scale || may_inherit_scale(size.edges, scale)
}

/// Whether a small model from 3D Slicer is in that program's millimetres: in metres it would be larger
/// than a person.
pub(crate) fn is_small_part(edges: [f64; 3]) -> bool {
    (MAX_INHERITED_METRES..PLAUSIBLE_METRES.start() * 1e3).contains(&longest(edges))
}

/// Whether lengths on a model may be shown.
pub fn has_known_unit(size: ModelSize) -> bool {
    size.is_unit_stated || is_plausible(size.edges, size.scale)
}

/// Such as `75 × 86 × 107 mm`, of a model with these edges at `scale` metres to its unit.
pub fn describe_size(edges: [f64; 3], scale: f64) -> String {
    let (factor, unit) =
        if longest(edges) * scale < SHOW_METRES_FROM { (scale * 1e3, "mm") } else { (scale, "m") };
    let edges = edges.map(|edge| edge * factor);
    // The longest edge gets three digits.
    let decimals = (2.0 - longest(edges).log10().floor()).clamp(0.0, 6.0) as usize;
    let [width, height, depth] = edges;
    format!("{width:.decimals$} × {height:.decimals$} × {depth:.decimals$} {unit}")
}

/// A sentence that says how large a model is, and in which unit its file was taken.
pub fn describe_model(name: &str, size: ModelSize) -> String {
    let edges = describe_size(size.edges, size.scale);
    let unit = match Unit::ALL.iter().find(|unit| unit.metres == size.scale) {
        Some(unit) => unit.name.to_owned(),
        None => format!("units of {} m", size.scale),
    };
    if has_known_unit(size) {
        format!("{name} is {edges}, with its file taken to be in {unit}")
    } else {
        format!(
            "{name} would be {edges} if its file were in {unit}; rulers on it show no length until its unit is given"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_three_digits_in_a_handy_unit() {
        let jaw = [0.0749, 0.086, 0.1069];
        assert_eq!(describe_size(jaw, 1.0), "75 × 86 × 107 mm");
        assert_eq!(describe_size(jaw, 0.001), "0.075 × 0.086 × 0.107 mm");
        assert_eq!(describe_size(jaw, 100.0), "7.5 × 8.6 × 10.7 m");
    }

    #[test]
    fn an_assumed_unit_is_believed_from_5_mm_to_10_m() {
        let verdicts = [4.9, 5.0, 10_000.0, 10_001.0].map(|mm| is_plausible([0.0, mm, 1.0], 0.001));
        assert_eq!(verdicts, [false, true, true, false]);
    }
}
