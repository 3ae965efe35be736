//! Decides which of the microphone's frames are sent, and when. It does no I/O.

use crate::message::VoiceMessage;
use crate::speakers::{ActiveSpeakers, SPEAKING_TIMEOUT};
use madake_module::Time;
use madake_sound::{CapturedFrame, VoicePacket};
use madake_world::PeerId;

/// The weight of one frame of speech in the running loudness, which so follows about a second.
const LOUDNESS_WEIGHT: f32 = 0.02;
/// One who has been crowded out tries again every so many frames, so that not all try at once.
const RETRY_FRAMES: u32 = 12;

pub(crate) struct Transmitter {
    me: PeerId,
    sequence: u32,
    /// The running mean of the speech's power, of which full scale has 1.
    power: Option<f32>,
    /// Whether the last frame of speech was not sent, because others were louder.
    is_crowded_out: bool,
    last_sent: Option<Time>,
    /// The messages that wait to share a datagram with the next.
    held: Vec<VoiceMessage>,
}

impl Transmitter {
    pub(crate) fn new(me: PeerId) -> Self {
        Self {
            me,
            sequence: 0,
            power: None,
            is_crowded_out: false,
            last_sent: None,
            held: Vec::new(),
        }
    }

    pub(crate) fn is_speaking(&self, now: Time) -> bool {
        self.last_sent.is_some_and(|time| now.since(time) < SPEAKING_TIMEOUT)
    }

    /// Forgets what has not been sent, as the microphone goes off.
    pub(crate) fn stop(&mut self) {
        self.held.clear();
    }

    /// Takes each frame of the microphone's, and returns the messages to send now.
    pub(crate) fn handle_frame(
        &mut self,
        now: Time,
        frame: CapturedFrame,
        others: &ActiveSpeakers,
    ) -> Vec<VoiceMessage> {
        self.sequence = self.sequence.wrapping_add(1);
        let mut messages = std::mem::take(&mut self.held);
        let Some(opus) = frame.opus else { return messages };
        let loudness = self.update_loudness(frame.level);
        // The ids spread the retries of those whose microphones went on together.
        let is_turn = self.sequence.wrapping_add(self.me.0 as u32).is_multiple_of(RETRY_FRAMES);
        if is_turn || !self.is_crowded_out {
            let is_carried = !self.is_crowded_out && self.is_speaking(now);
            self.is_crowded_out = !others.has_room_for(now, self.me, loudness, is_carried);
        }
        if self.is_crowded_out {
            return messages;
        }
        self.last_sent = Some(now);
        let packet =
            VoicePacket { sequence: self.sequence, ends_talkspurt: frame.ends_talkspurt, opus };
        messages.push(VoiceMessage { loudness, packet });
        if messages.len() < others.frames_per_datagram(now) {
            self.held = messages;
            return Vec::new();
        }
        messages
    }

    fn update_loudness(&mut self, level: f32) -> u8 {
        let new = 10_f32.powf(level / 10.0);
        let power = self.power.map_or(new, |old| old + (new - old) * LOUDNESS_WEIGHT);
        self.power = Some(power);
        (100.0 + 10.0 * power.log10()) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use madake_sound::FRAME_DURATION;
    use std::collections::{BTreeMap, VecDeque};

    /// Runs participants who are 60 ms apart, and whose level in each frame `level_of` gives. Returns how
    /// many frames each has sent in each second.
    fn converse(
        count: u64,
        seconds: u32,
        level_of: impl Fn(u64, u32) -> Option<f32>,
    ) -> Vec<BTreeMap<u64, u32>> {
        let mut people = Vec::from_iter(
            (0..count).map(|id| (Transmitter::new(PeerId(id)), ActiveSpeakers::default())),
        );
        let mut in_flight = VecDeque::from(vec![Vec::new(); 3]);
        let mut sent = vec![BTreeMap::new(); seconds as usize];
        for frame in 0..seconds * 50 {
            let now = Time::default() + FRAME_DURATION * frame;
            let arriving: Vec<(u64, u8)> = in_flight.pop_front().unwrap();
            let mut leaving = Vec::new();
            for (id, (transmitter, speakers)) in (0..).zip(&mut people) {
                for (from, loudness) in arriving.iter().filter(|(from, _)| *from != id) {
                    speakers.hear(now, PeerId(*from), *loudness);
                }
                let level = level_of(id, frame / 50);
                let captured = CapturedFrame {
                    level: level.unwrap_or(-100.0),
                    opus: level.map(|_| vec![]),
                    ends_talkspurt: false,
                };
                for message in transmitter.handle_frame(now, captured, speakers) {
                    leaving.push((id, message.loudness));
                    *sent[frame as usize / 50].entry(id).or_default() += 1;
                }
            }
            in_flight.push_back(leaving);
        }
        sent
    }

    #[test]
    fn of_thirty_who_speak_at_once_the_three_loudest_are_carried() {
        let sent = converse(30, 12, |id, second| match id {
            3 if second >= 4 => None,
            3 | 7 | 11 => Some(-20.0),
            20 if second >= 8 => Some(-10.0),
            _ => Some(-35.0),
        });
        let carried = |second: usize| Vec::from_iter(sent[second].keys().copied());
        assert_eq!(carried(3), [3, 7, 11]);
        // Frames leave in threes, so three seconds have a whole number of datagrams.
        let frames_of = |id| sent[1..4].iter().map(|second| second[&id]).sum::<u32>();
        assert_eq!([3, 7, 11].map(frames_of), [150; 3]);
        assert!(carried(7).len() == 3 && carried(7).contains(&7) && carried(7).contains(&11));
        assert_eq!(carried(11), [7, 11, 20]);
        assert!(sent[1..].iter().all(|second| second.values().sum::<u32>() < 200));
    }

    #[test]
    fn a_flood_of_packets_is_not_played() {
        let mut speakers = ActiveSpeakers::default();
        assert_eq!(
            (0..10_000).filter(|_| speakers.hear(Time::default(), PeerId(1), 255)).count(),
            101
        );
        assert!(speakers.hear(Time::default(), PeerId(2), 1));
    }
}
