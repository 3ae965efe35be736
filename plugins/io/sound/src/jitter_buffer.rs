//! The adaptive jitter buffer: chooses when each frame of one voice is played.
//!
//! Time is counted in the blocks that the output has taken. Frame `n` is played at block
//! `2 n + offset`, and a packet's *transit* is the least offset at which it would have been in time.
//! So the network's jitter, the sound card's bursts and the drift between two cards' clocks are all
//! one quantity. The offset follows the recent transits, and changes in pauses where it can.

use crate::format::{BLOCKS_PER_FRAME, VoicePacket};
use std::collections::{BTreeMap, VecDeque};

/// The transits that count are those of this many packets, and of this many blocks.
const HISTORY_PACKETS: usize = 250;
const HISTORY_BLOCKS: i64 = 1000;
/// With fewer transits than this, the offset is not lowered.
const MIN_HISTORY_PACKETS: usize = 100;
/// The share of packets that should be in time, in percent.
const IN_TIME_PERCENT: usize = 97;
/// How long the first packet waits, in blocks, since nothing is known of the jitter yet.
const INITIAL_MARGIN: i64 = 2;
/// A packet that is earlier or later than this many blocks starts the buffer anew.
const MAX_DEVIATION: i64 = 50;
/// A talkspurt is taken to have ended after this many missing frames.
const MAX_CONCEALED_FRAMES: u32 = 5;
/// Above this share of missing frames, each frame waits for the next, which can repair it.
const HIGH_LOSS: f32 = 0.02;
/// The weight of one frame in the running share of missing frames.
const LOSS_WEIGHT: f32 = 0.005;
/// A frame is skipped in mid-word only when the excess delay, in blocks, summed over the frames that
/// have found no quiet moment, reaches this.
const MAX_SUMMED_EXCESS: i64 = 200;

/// What to play for the next frame's time.
#[derive(Debug, PartialEq)]
pub(crate) enum Playout {
    Silence,
    /// This Opus packet.
    Frame(Vec<u8>),
    /// These two Opus packets in the time of one, to catch up.
    Merged(Vec<u8>, Vec<u8>),
    /// The missing frame, from the forward error correction in this Opus packet that follows it.
    Recovered(Vec<u8>),
    /// A guess at the missing frame, by packet loss concealment.
    Concealed,
}

struct Arrival {
    block: i64,
    transit: i64,
}

#[derive(Default)]
pub(crate) struct JitterBuffer {
    packets: BTreeMap<i64, VoicePacket>,
    arrivals: VecDeque<Arrival>,
    offset: i64,
    last_played: Option<i64>,
    /// How many more missing frames may be concealed. It is 0 between talkspurts.
    concealments_left: u32,
    loss: f32,
    summed_excess: i64,
}

impl JitterBuffer {
    /// `now` is the next block that the output will take.
    pub(crate) fn insert(&mut self, now: i64, packet: VoicePacket) {
        let sequence = i64::from(packet.sequence);
        let transit = now - sequence * BLOCKS_PER_FRAME;
        if self.is_stale(now) || (transit - self.offset).abs() > MAX_DEVIATION {
            *self = Self { offset: transit + INITIAL_MARGIN, ..Self::default() };
        }
        self.arrivals.push_back(Arrival { block: now, transit });
        self.arrivals.retain(|arrival| now - arrival.block < HISTORY_BLOCKS);
        if self.arrivals.len() > HISTORY_PACKETS {
            self.arrivals.pop_front();
        }
        if Some(sequence) <= self.last_played {
            return;
        }
        if self.packets.is_empty() && self.concealments_left == 0 {
            self.offset = self.offset_for_talkspurt().max(transit);
        }
        // A late packet with none behind it is still played, which lengthens the delay.
        while self.packets.is_empty() && self.offset < transit {
            self.offset += BLOCKS_PER_FRAME;
        }
        if transit <= self.offset {
            self.packets.insert(sequence, packet);
        }
    }

    /// Whether nothing has come for so long that nothing is known of the path.
    pub(crate) fn is_stale(&self, now: i64) -> bool {
        self.arrivals.back().is_none_or(|arrival| now - arrival.block >= HISTORY_BLOCKS)
    }

    /// Returns what to play, if a frame begins at the block `now`. Call this for every block.
    /// `is_quiet` says whether the last frame was so quiet that a skip would not be heard.
    pub(crate) fn poll(&mut self, now: i64, is_quiet: bool) -> Option<Playout> {
        if (now - self.offset) % BLOCKS_PER_FRAME != 0 {
            return None;
        }
        let due = (now - self.offset) / BLOCKS_PER_FRAME;
        self.packets.retain(|sequence, _| *sequence >= due);
        let Some(packet) = self.take(due) else { return Some(self.replace_missing(due)) };
        self.loss -= self.loss * LOSS_WEIGHT;
        if self.should_skip(is_quiet)
            && let Some(next) = self.take(due + 1)
        {
            self.offset -= BLOCKS_PER_FRAME;
            self.summed_excess = 0;
            return Some(Playout::Merged(packet, next));
        }
        Some(Playout::Frame(packet))
    }

    fn take(&mut self, sequence: i64) -> Option<Vec<u8>> {
        let packet = self.packets.remove(&sequence)?;
        self.last_played = Some(sequence);
        self.concealments_left = if packet.ends_talkspurt { 0 } else { MAX_CONCEALED_FRAMES };
        Some(packet.opus)
    }

    fn replace_missing(&mut self, sequence: i64) -> Playout {
        if self.concealments_left == 0 {
            return Playout::Silence;
        }
        self.concealments_left -= 1;
        self.loss += (1.0 - self.loss) * LOSS_WEIGHT;
        if let Some(next) = self.packets.get(&(sequence + 1)) {
            return Playout::Recovered(next.opus.clone());
        }
        // The concealment is put in before the frame, so that later ones can wait for their repair.
        if self.needed_offset().is_some_and(|needed| self.offset + 1 < needed + self.fec_margin()) {
            self.offset += BLOCKS_PER_FRAME;
        }
        Playout::Concealed
    }

    fn should_skip(&mut self, is_quiet: bool) -> bool {
        let excess =
            self.needed_offset().map_or(0, |needed| self.offset - needed - self.fec_margin());
        if excess < BLOCKS_PER_FRAME {
            self.summed_excess = 0;
            return false;
        }
        self.summed_excess += excess;
        is_quiet || self.summed_excess >= MAX_SUMMED_EXCESS
    }

    /// The offset stays as it is unless that makes packets late, or adds needless delay.
    fn offset_for_talkspurt(&self) -> i64 {
        let Some(needed) = self.needed_offset() else { return self.offset };
        let best = needed + self.fec_margin();
        let is_near = self.offset >= needed && (best - 1..=best).contains(&self.offset);
        if is_near { self.offset } else { best }
    }

    /// The least offset at which enough of the recent packets would have been in time.
    fn needed_offset(&self) -> Option<i64> {
        if self.arrivals.len() < MIN_HISTORY_PACKETS {
            return None;
        }
        let mut transits = Vec::from_iter(self.arrivals.iter().map(|arrival| arrival.transit));
        let rank = transits.len() * IN_TIME_PERCENT / 100;
        Some(*transits.select_nth_unstable(rank).1)
    }

    fn fec_margin(&self) -> i64 {
        if self.loss > HIGH_LOSS { BLOCKS_PER_FRAME } else { 0 }
    }
}

#[cfg(test)]
mod tests;
