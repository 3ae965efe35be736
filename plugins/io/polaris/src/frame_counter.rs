//! Tells a tool's new frames from repeats, and counts those that were never seen.

/// A minute. A greater jump is the counter starting afresh.
const MAX_FRAME_GAP: u32 = 3600;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FrameCounter {
    pub(crate) delivered: u64,
    last: Option<u32>,
    /// Whether that may be no count: a first reply can say 0, and a later one something wild.
    is_last_suspect: bool,
    /// How far the counter has gone, and in how many gaps between frames.
    span: u64,
    gaps: u64,
    /// The counter may step by more than one for a frame: this divides all the gaps.
    step: u32,
}

impl FrameCounter {
    /// Returns whether the frame is new.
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

    /// Tracking has stopped, and the counter may go on from anywhere.
    pub(crate) fn interrupt(&mut self) {
        self.last = None;
    }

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
        frames.iter().for_each(|frame| _ = frame_counter.admit(*frame));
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
