//! Finds the size that a compressed frame claims for itself, before the frame is decoded.

const JPEG_START: &[u8] = &[0xff, 0xd8];
/// The markers that start a JPEG 2000 codestream and its first segment, which holds the size.
const JPEG_2000_START: &[u8] = &[0xff, 0x4f, 0xff, 0x51];

/// The columns and rows of a JPEG or JPEG 2000 codestream. None if `encoded` is neither, or gives no size.
pub(super) fn claimed_size(encoded: &[u8]) -> Option<[usize; 2]> {
    match encoded.strip_prefix(JPEG_START) {
        Some(segments) => jpeg_size(segments),
        None => jpeg_2000_size(encoded.strip_prefix(JPEG_2000_START)?),
    }
}

/// The big-endian number of `width` bytes at `offset`.
fn number_at(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    let bytes = bytes.get(offset..offset + width)?;
    Some(bytes.iter().fold(0, |number, byte| (number << 8) | usize::from(*byte)))
}

fn jpeg_size(mut rest: &[u8]) -> Option<[usize; 2]> {
    loop {
        let marker = rest.iter().position(|byte| *byte == 0xff)? + 1;
        rest = &rest[marker..];
        match *rest.first()? {
            // These are padding, or markers that have no segment.
            0 | 1 | 0xd0..=0xd9 | 0xff => {}
            // A frame header has its length, the samples' precision, the rows and the columns.
            0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf => {
                return Some([number_at(rest, 6, 2)?, number_at(rest, 4, 2)?]);
            }
            _ => rest = rest.get(1 + number_at(rest, 1, 2)?..)?,
        }
    }
}

/// After its length and capabilities, the segment has the image's far corner, and then its near one.
fn jpeg_2000_size(segment: &[u8]) -> Option<[usize; 2]> {
    let side = |offset: usize| {
        Some(number_at(segment, offset, 4)?.saturating_sub(number_at(segment, offset + 8, 4)?))
    };
    Some([side(4)?, side(8)?])
}
