//! Parsers for the options that take a decimal number, whose range clap cannot check by itself.

use std::ops::RangeInclusive;

/// The number in `text`, if it is one and lies in `range`. NaN lies in no range.
pub(crate) fn parse_in_range(text: &str, range: &RangeInclusive<f64>) -> Option<f64> {
    text.parse().ok().filter(|number| range.contains(number))
}

/// Parses a tolerance or an amount of noise, in millimetres or in degrees.
pub(crate) fn parse_millimetres_or_degrees(text: &str) -> Result<f64, &'static str> {
    parse_in_range(text, &(0.0..=1000.0)).ok_or("give a number from 0 to 1,000")
}
