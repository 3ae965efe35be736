//! Follows a tool's frame numbers, to tell new frames from repeats and to count the frames that
//! polling has skipped.

/// The greatest plausible jump in frame numbers: one minute at 60 Hz. A greater jump means that the
/// device's counter has restarted.
const MAX_FRAME_GAP: u32 = 3600;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FrameCounter {
    pub(crate) delivered: u64,
    last: Option<u32>,
    /// Whether `last` may be no real frame number: a first reply can carry 0, and a later reply a
    /// wild value.
    is_last_suspect: bool,
    /// The sum of the differences between consecutive frame numbers that were received.
    span: u64,
    /// How many differences `span` sums.
    gaps: u64,
    /// By how much the frame number rises for each frame, which may be more than 1: the greatest
    /// common divisor of all the differences.
    step: u32,
}

impl FrameCounter {
    /// Counts `frame`, and returns whether it is new rather than a repeat.
    pub(crate) fn admit(&mut self, frame: u32) -> bool {
        let last = self.last.replace(frame);
        if last == Some(frame) {
            return false;
        }
        let gap = last.filter(|_| !self.is_last_suspect).map(|last| frame.wrapping_sub(last));
        self.is_last_suspect = gap.map_or(frame == 0, |gap| gap > MAX_FRAME_GAP);
        if let Some(gap @ ..=MAX_FRAME_GAP) = gap {
            self.span += u64::from(gap);
            self.gaps += 1;
            self.step = greatest_common_divisor(self.step, gap);
        }
        self.delivered += 1;
        true
    }

    /// Notes that tracking has stopped. The frame numbers may resume from any value.
    pub(crate) fn interrupt(&mut self) {
        self.last = None;
    }

    /// How many frames the device measured that were never received.
    pub(crate) fn skipped(&self) -> u64 {
        self.span.checked_div(self.step.into()).map_or(0, |frames| frames - self.gaps)
    }
}

fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if a == 0 { b } else { greatest_common_divisor(b % a, a) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(frames: &[u32]) -> (u64, u64) {
        let mut frame_counter = FrameCounter::default();
        for frame in frames {
            frame_counter.admit(*frame);
        }
        (frame_counter.delivered, frame_counter.skipped())
    }

    #[test]
    fn only_frames_that_the_device_measured_count_as_skipped() {
        assert_eq!(counts(&[0, 0, 296, 298, 298, 299, 303]), (5, 4));
        assert_eq!(counts(&[3, 6, 9, 15]), (4, 1));
        assert_eq!(counts(&[7, 8, 4_294_967_170, 9, 10]), (5, 0));
        assert_eq!(counts(&[u32::MAX - 1, u32::MAX, 1]), (3, 1));
    }
}
