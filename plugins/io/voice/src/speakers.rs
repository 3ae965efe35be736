//! Who is speaking, and which of them are loud enough to be carried.
//!
//! There is no server to choose, so each participant decides whether to send by what it hears of the others.

use madake_kit::LeakyBucket;
use madake_module::Time;
use madake_sound::FRAME_DURATION;
use madake_world::PeerId;
use std::collections::BTreeMap;
use std::time::Duration;

/// How many voices are sent at once.
const MAX_CARRIED: usize = 3;
/// How many are played, which leaves room for one who is taking over from another.
const MAX_PLAYED: usize = MAX_CARRIED + 1;
/// Somebody has stopped speaking when nothing has come from them for this long.
pub(crate) const SPEAKING_TIMEOUT: Duration = Duration::from_millis(250);
/// Somebody is forgotten when nothing has come from them for this long.
const MEMORY: Duration = Duration::from_secs(5);
/// How much louder than a carried voice another must be to take its place, in decibels.
const TAKEOVER_MARGIN: u8 = 6;
/// A sender is allowed twice the usual rate of packets, and this much in advance.
const MAX_BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Speaker {
    loudness: u8,
    last_heard: Time,
    rate_limit: LeakyBucket,
}

/// The other participants who have lately been heard.
#[derive(Default)]
pub(crate) struct ActiveSpeakers(BTreeMap<PeerId, Speaker>);

impl ActiveSpeakers {
    /// Notes a packet, and returns whether to play it.
    pub(crate) fn hear(&mut self, now: Time, peer: PeerId, loudness: u8) -> bool {
        self.0.retain(|_, speaker| now.since(speaker.last_heard) < MEMORY);
        let speaker = self.0.entry(peer).or_default();
        speaker.loudness = loudness;
        speaker.last_heard = now;
        speaker.rate_limit.admit(now, FRAME_DURATION / 2, MAX_BURST)
            && self.count_louder(now, peer, loudness) < MAX_PLAYED
    }

    /// Whether the local participant is among the loudest. `is_carried` says whether it has been so far.
    pub(crate) fn has_room_for(
        &self,
        now: Time,
        me: PeerId,
        loudness: u8,
        is_carried: bool,
    ) -> bool {
        let margin = if is_carried { 0 } else { TAKEOVER_MARGIN };
        self.count_louder(now, me, loudness.saturating_sub(margin)) < MAX_CARRIED
    }

    /// How many of the local participant's frames should share a datagram. Its headers are larger than a
    /// frame, so among several voices the saving is worth the delay.
    pub(crate) fn frames_per_datagram(&self, now: Time) -> usize {
        let is_full = |period| self.heard_within(now, period).count() + 1 >= MAX_CARRIED;
        if is_full(SPEAKING_TIMEOUT) {
            3
        } else if is_full(MEMORY) {
            2
        } else {
            1
        }
    }

    pub(crate) fn speaking(&self, now: Time) -> impl Iterator<Item = PeerId> {
        self.heard_within(now, SPEAKING_TIMEOUT).map(|(_, peer)| peer)
    }

    /// Of two who are equally loud, the greater id counts as the louder.
    fn count_louder(&self, now: Time, peer: PeerId, loudness: u8) -> usize {
        self.heard_within(now, SPEAKING_TIMEOUT).filter(|other| *other > (loudness, peer)).count()
    }

    fn heard_within(&self, now: Time, period: Duration) -> impl Iterator<Item = (u8, PeerId)> {
        let recent =
            self.0.iter().filter(move |(_, speaker)| now.since(speaker.last_heard) < period);
        recent.map(|(peer, speaker)| (speaker.loudness, *peer))
    }
}
