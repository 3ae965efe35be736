//! The fuzzer's mutation operators: bit flips, deletion, truncation, splicing, repetition and
//! boundary values.

use fastrand::Rng;
use std::ops::Range;

/// A mutation grows an input to at most this many bytes. That is more than a datagram holds, and
/// enough nesting to overflow the stack of a recursive parser.
const MAX_LENGTH: usize = 1 << 16;

/// Boundary values in decimal notation, which replace a number in a text format.
const EXTREME_NUMBERS: [&str; 16] = [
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

/// Byte strings that often break parsers: extreme integers, varints and floats, multi-byte
/// characters and metacharacters.
const INTERESTING_BYTES: [&[u8]; 18] = [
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

/// A random range within `0..length`. Short ranges are the most likely.
fn random_range(length: usize, random: &mut Rng) -> Range<usize> {
    let start = random.usize(..=length);
    let longest = 1 << random.u32(..9);
    start..length.min(start + random.usize(1..=longest))
}

/// The range of the first decimal number at or after `start`, or the empty range at the end of
/// `input` if there is none.
fn next_number(input: &[u8], start: usize) -> Range<usize> {
    let start = start + input[start..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
    let digits = input[start..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.');
    start..start + digits.count()
}

/// Applies one random mutation to `input`. A splice copies bytes from `other`.
pub(crate) fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let length = input.len();
    let range = random_range(length, random);
    let interesting = INTERESTING_BYTES[random.usize(..INTERESTING_BYTES.len())];
    let spliced = &other[random_range(other.len(), random)];
    let start = range.start;
    let byte = input.get(start).copied().unwrap_or(0);
    let next_bytes = |count: usize| start..length.min(start + count);
    let (old, new) = match random.u8(..12) {
        0 => (next_bytes(1), vec![byte ^ 1 << random.u8(..8)]),
        1 => (next_bytes(1), vec![random.u8(..)]),
        2 => (next_bytes(1), vec![byte.wrapping_add_signed(random.i8(-4..=4))]),
        3 => (range, Vec::new()),
        4 => (start..length, Vec::new()),
        5 => (next_bytes(random.usize(..2)), interesting.into()),
        6 => (next_bytes(interesting.len()), interesting.into()),
        7 => (next_bytes(0), spliced.into()),
        8 => (range, spliced.into()),
        9 => (next_bytes(0), input[range].repeat(1 << random.u32(..13))),
        _ => (
            next_number(input, start),
            EXTREME_NUMBERS[random.usize(..EXTREME_NUMBERS.len())].into(),
        ),
    };
    input.splice(old, new);
    input.truncate(MAX_LENGTH.max(length));
}
