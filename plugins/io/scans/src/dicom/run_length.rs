//! Checks a run-length encoded frame. dicom-rs trusts its header, and panics if a segment is too short.

/// The header has the number of segments, and up to 15 offsets.
const HEADER_WORDS: usize = 16;

/// Whether `frame` has a segment for each byte of a sample, and each gives a byte for every pixel.
pub(super) fn is_whole(frame: &[u8], sample_bytes: usize, pixels: usize) -> bool {
    let Some(header) = frame.as_chunks().0.first_chunk::<HEADER_WORDS>() else { return false };
    let [count, offsets @ ..] = header.map(|word| u32::from_le_bytes(word) as usize);
    let Some(offsets) = offsets.get(..count).filter(|_| count >= sample_bytes) else {
        return false;
    };
    let ends = offsets.iter().skip(1).copied().chain([frame.len()]);
    offsets.iter().zip(ends).take(sample_bytes).all(|(start, end)| {
        frame.get(*start..end).is_some_and(|segment| decoded_length(segment) >= pixels)
    })
}

/// The number of bytes that a PackBits segment stands for.
fn decoded_length(mut segment: &[u8]) -> usize {
    let mut length = 0;
    while let [header, rest @ ..] = segment {
        let (stored, decoded) = match usize::from(*header) {
            literal @ 0..128 => (literal + 1, rest.len().min(literal + 1)),
            128 => (0, 0),
            run => (1, 257 - run),
        };
        length += decoded;
        segment = rest.get(stored..).unwrap_or_default();
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_that_is_short_of_its_pixels_is_noticed() {
        let mut frame = Vec::from_iter([2, 64, 66].into_iter().flat_map(u32::to_le_bytes));
        frame.resize(64, 0);
        frame.extend([0xfd, 0, 3, 1, 2, 3, 4]);
        assert!(is_whole(&frame, 2, 4));
        assert!(!is_whole(&frame, 2, 5) && !is_whole(&frame[..70], 2, 4));
        assert!(!is_whole(&frame, 4, 4) && !is_whole(&frame[..8], 1, 1));
    }
}
