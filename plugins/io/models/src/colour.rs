//! Conversions between the ways in which files give colours and gloss.

/// The colour of what has none, in a mesh whose other parts have one.
pub(crate) const GREY: [u8; 4] = [200, 200, 200, 255];

/// Converts a colour channel in the range 0 to 1 to a byte. Values outside the range saturate.
pub(crate) fn to_unorm8(channel: f64) -> u8 {
    (channel * 255.0).round() as u8
}

/// Converts red, green and blue in the range 0 to 1 to an opaque vertex colour.
pub(crate) fn opaque([red, green, blue]: [f64; 3]) -> [u8; 4] {
    [red, green, blue, 1.0].map(to_unorm8)
}

/// Converts floating-point colours to vertex colours. Some scanners write them from 0 to 255 instead
/// of from 0 to 1.
pub(crate) fn from_either_range(colours: &[[f32; 3]]) -> Vec<[u8; 4]> {
    let is_in_bytes = colours.as_flattened().iter().any(|channel| *channel > 1.5);
    let full_scale = if is_in_bytes { 255.0 } else { 1.0 };
    colours.iter().map(|rgb| opaque(rgb.map(|channel| f64::from(channel) / full_scale))).collect()
}

pub(crate) fn to_srgb(linear: f64) -> f64 {
    if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

/// The roughness whose highlight is as wide as that of this Phong exponent.
pub(crate) fn roughness_of_phong(exponent: f64) -> f32 {
    (2.0 / (exponent.max(0.0) + 2.0)).powf(0.25) as f32
}
