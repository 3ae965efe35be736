//! The ways in which an input is changed.

use fastrand::Rng;
use std::ops::Range;

/// Repetition stops here. It is more than a datagram holds, and deeper than a stack.
const MAX_LENGTH: usize = 1 << 16;

/// As they are written in text.
const NUMBERS: [&str; 16] = [
    "0",
    "-1",
    "255",
    "65536",
    "2147483647",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "99999999999999999999999",
    "1e38",
    "-1e308",
    "1e999",
    "1e-320",
    "nan",
    "inf",
];

/// Extreme integers, varints and floats, and awkward characters.
const PIECES: [&[u8]; 18] = [
    &[0; 8],
    &[0xFF; 2],
    &[0xFF; 4],
    &[0xFF; 8],
    &[0xFF, 0xFF, 0xFF, 0xFF, 0x0F],
    &[0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x01],
    &[0xFE, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x01],
    &f32::MAX.to_le_bytes(),
    &f32::INFINITY.to_be_bytes(),
    &f64::MAX.to_le_bytes(),
    &f64::MAX.to_be_bytes(),
    "é".as_bytes(),
    "𝄞".as_bytes(),
    "\u{feff}".as_bytes(),
    b"\r\n",
    b"../",
    b"%",
    b"\"",
];

/// Mostly a short one.
fn stretch(length: usize, random: &mut Rng) -> Range<usize> {
    let (start, longest) = (random.usize(..=length), 1 << random.u32(..9));
    start..length.min(start + random.usize(1..=longest))
}

/// The first from `start` on, or else the end.
fn number(input: &[u8], start: usize) -> Range<usize> {
    let start = start + input[start..].iter().take_while(|it| !it.is_ascii_digit()).count();
    let digits = input[start..].iter().take_while(|it| it.is_ascii_digit() || **it == b'.');
    start..start + digits.count()
}

/// Makes one change, which may take from `other`.
pub(crate) fn apply(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let (place, length) = (stretch(input.len(), random), input.len());
    let (piece, borrowed) =
        (PIECES[random.usize(..PIECES.len())], &other[stretch(other.len(), random)]);
    let (start, byte) = (place.start, input.get(place.start).copied().unwrap_or(0));
    let over = |count: usize| start..length.min(start + count);
    let (old, new) = match random.u8(..12) {
        0 => (over(1), vec![byte ^ 1 << random.u8(..8)]),
        1 => (over(1), vec![random.u8(..)]),
        2 => (over(1), vec![byte.wrapping_add_signed(random.i8(-4..=4))]),
        3 => (place, Vec::new()),
        4 => (start..length, Vec::new()),
        5 => (over(random.usize(..2)), piece.into()),
        6 => (over(piece.len()), piece.into()),
        7 => (over(0), borrowed.into()),
        8 => (place, borrowed.into()),
        9 => (over(0), input[place].repeat(1 << random.u32(..13))),
        _ => (number(input, start), NUMBERS[random.usize(..NUMBERS.len())].into()),
    };
    input.splice(old, new);
    input.truncate(MAX_LENGTH.max(length));
}
