//! Voice activity detection: tells speech from the pauses, in which nothing is sent.

use std::collections::VecDeque;

/// The noise floor is the lowest level of this many frames.
const FLOOR_FRAMES: usize = 150;
/// Speech is this far above the noise floor, in decibels.
const MARGIN: f32 = 10.0;
/// Whatever the noise floor, less than this is never speech, in dBFS.
const MIN_THRESHOLD: f32 = -60.0;
/// Whatever the noise floor, more than this is always speech, in dBFS.
const MAX_THRESHOLD: f32 = -38.0;
/// A talkspurt lasts this many frames beyond its last speech, so that word endings are not clipped.
const HANGOVER_FRAMES: u32 = 15;

#[derive(Default)]
pub(crate) struct VoiceActivityDetector {
    levels: VecDeque<f32>,
    frames_left: u32,
}

impl VoiceActivityDetector {
    /// Takes a frame's level, in dBFS. Returns how many frames the talkspurt has left, with this
    /// one, unless more speech comes.
    pub(crate) fn frames_left(&mut self, level: f32) -> u32 {
        if self.levels.len() == FLOOR_FRAMES {
            self.levels.pop_front();
        }
        self.levels.push_back(level);
        let floor = self.levels.iter().copied().fold(level, f32::min);
        let is_speech = level > (floor + MARGIN).clamp(MIN_THRESHOLD, MAX_THRESHOLD);
        self.frames_left =
            if is_speech { HANGOVER_FRAMES } else { self.frames_left.saturating_sub(1) };
        self.frames_left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_noise_is_a_pause_and_quiet_speech_in_a_quiet_room_is_not() {
        for (noise, speech) in [(-100.0, -55.0), (-45.0, -30.0)] {
            let mut detector = VoiceActivityDetector::default();
            let levels = [[noise; 200], [speech; 200], [noise; 200]].concat();
            let frames_left =
                Vec::from_iter(levels.iter().map(|level| detector.frames_left(*level)));
            assert!(frames_left[..200].iter().all(|left| *left == 0));
            assert!(frames_left[200..340].iter().all(|left| *left == HANGOVER_FRAMES));
            assert!(frames_left[420..].iter().all(|left| *left == 0));
        }
    }
}
