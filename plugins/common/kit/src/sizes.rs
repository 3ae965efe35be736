//! Judges whether a model's unit is plausible, and describes a model's size for the user.

use madake_world::units::ModelSize;
use std::ops::RangeInclusive;

/// The range of a model's longest edge, in metres, for which an assumed unit is trusted: from a
/// screw to a room. A bone in metres that is read as millimetres falls below the range, and the
/// reverse mistake falls above it.
const PLAUSIBLE_METRES: RangeInclusive<f64> = 0.005..=10.0;
/// The largest that a model may become by inheriting another model's unit, in metres. It is
/// somewhat more than a person's height.
const MAX_INHERITED_METRES: f64 = 2.5;
/// A size is shown in metres from this many metres up, and in millimetres below.
const SHOW_METRES_FROM: f64 = 2.0;

fn longest(edges: [f64; 3]) -> f64 {
    edges.into_iter().fold(0.0, f64::max)
}

/// Whether a model whose bounding box has these edges is of a plausible size, at `scale` metres per
/// file unit.
pub fn is_plausible(edges: [f64; 3], scale: f64) -> bool {
    PLAUSIBLE_METRES.contains(&(longest(edges) * scale.abs()))
}

/// Whether a model may inherit another model's unit without the user being asked. It must not
/// become much larger than a person, or an 8 mm screw beside a jaw in metres would be 8 m long.
pub(crate) fn may_inherit_scale(edges: [f64; 3], scale: f64) -> bool {
    is_plausible(edges, scale) && longest(edges) * scale <= MAX_INHERITED_METRES
}

/// Whether a model whose unit is unknown should take `scale`, which the user has given for all such
/// models.
pub fn follows_example(size: ModelSize, scale: f64) -> bool {
    scale <= size.scale || may_inherit_scale(size.edges, scale)
}

/// Whether a model from 3D Slicer that is implausibly small is nevertheless in that program's
/// millimetres, because in metres it would be larger than a person.
pub(crate) fn is_small_part(edges: [f64; 3]) -> bool {
    (MAX_INHERITED_METRES..PLAUSIBLE_METRES.start() * 1e3).contains(&longest(edges))
}

/// Whether a model's unit is stated or plausible, so that lengths on the model may be shown.
pub fn has_known_unit(size: ModelSize) -> bool {
    size.is_unit_stated || is_plausible(size.edges, size.scale)
}

/// Formats the size of a bounding box with these edges, at `scale` metres per file unit, as in `75
/// × 86 × 107 mm`.
pub fn describe_size(edges: [f64; 3], scale: f64) -> String {
    let (factor, unit) =
        if longest(edges) * scale < SHOW_METRES_FROM { (scale * 1e3, "mm") } else { (scale, "m") };
    let edges = edges.map(|edge| edge * factor);
    // The longest edge gets three significant digits.
    let decimals = (2.0 - longest(edges).log10().floor()).clamp(0.0, 6.0) as usize;
    let [width, height, depth] = edges;
    format!("{width:.decimals$} × {height:.decimals$} × {depth:.decimals$} {unit}")
}

/// A sentence for the user that gives a model's size and the unit in which its file was read.
pub fn describe_model(name: &str, size: ModelSize) -> String {
    let edges = describe_size(size.edges, size.scale);
    let units = [
        (1e-6, "µm"),
        (0.001, "mm"),
        (0.01, "cm"),
        (0.0254, "inches"),
        (0.3048, "feet"),
        (1.0, "m"),
    ];
    let unit = match units.into_iter().find(|(metres, _)| *metres == size.scale) {
        Some((_, name)) => name.to_owned(),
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
