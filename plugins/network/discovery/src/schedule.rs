//! When this participant announces its session. Whoever did last goes on; the others wait a little
//! longer, each by its rank, and so take over one at a time when that one has gone.

use madake_module::Time;
use std::collections::BTreeMap;
use std::time::Duration;

/// RFC 2974's five minutes would leave a dead session listed for an hour.
const MIN_ANNOUNCE_INTERVAL: Duration = Duration::from_secs(5);
/// RFC 2974's limit for all announcements on a group together, in bytes a second.
const GROUP_BANDWIDTH_LIMIT: f64 = 500.0;
const MAX_ANNOUNCE_INTERVAL: Duration = Duration::from_secs(300);
const TAKEOVER_DELAY_PER_RANK: Duration = Duration::from_millis(100);
/// Questions are answered no more often than this.
const MIN_QUERY_RESPONSE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_OTHER_ANNOUNCEMENTS: usize = 1024;

pub(crate) struct AnnounceSchedule {
    /// When the session is next to be announced, by the one whose turn it is.
    due: Time,
    last: Option<Time>,
    is_announcer: bool,
    random: fastrand::Rng,
    /// When each other announcement was last heard, and its size.
    others: BTreeMap<u64, (Time, usize)>,
}

impl AnnounceSchedule {
    pub(crate) fn starting_at(now: Time, seed: u64) -> Self {
        Self {
            due: now,
            last: None,
            is_announcer: false,
            random: fastrand::Rng::with_seed(seed),
            others: BTreeMap::new(),
        }
    }

    /// The session has been announced, by us or not.
    pub(crate) fn note_announced(&mut self, now: Time, size: usize, by_us: bool) {
        self.others.retain(|_, (heard, _)| now.since(*heard) < MAX_ANNOUNCE_INTERVAL);
        let bytes = size + self.others.values().map(|(_, size)| size).sum::<usize>();
        let interval = Duration::from_secs_f64(bytes as f64 / GROUP_BANDWIDTH_LIMIT);
        // RFC 2974 varies it by a third. The others allow for the longest.
        let thirds = if by_us { 2.0 + 2.0 * self.random.f64() } else { 4.0 };
        self.due = now
            + interval.clamp(MIN_ANNOUNCE_INTERVAL, MAX_ANNOUNCE_INTERVAL).mul_f64(thirds / 3.0);
        (self.last, self.is_announcer) = (Some(now), by_us);
    }

    /// Any program's announcement of another session. `key` is the same for its repetitions.
    pub(crate) fn note_other(&mut self, now: Time, key: u64, size: usize) {
        if self.others.len() < MAX_OTHER_ANNOUNCEMENTS || self.others.contains_key(&key) {
            self.others.insert(key, (now, size));
        }
    }

    /// Somebody has asked who is there, or has wrongly withdrawn the session.
    pub(crate) fn announce_soon(&mut self, now: Time) {
        self.due =
            self.due.min(self.last.map_or(now, |last| now.max(last + MIN_QUERY_RESPONSE_INTERVAL)));
    }

    /// `rank` is how many participants have a lesser id.
    pub(crate) fn deadline(&self, rank: usize) -> Time {
        self.due
            + TAKEOVER_DELAY_PER_RANK * if self.is_announcer { 0 } else { 1 + rank.min(30) as u32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time::from_nanos(0);

    #[test]
    fn the_last_announcer_goes_first_and_a_flood_of_queries_gets_few_answers() {
        let [mut speaker, mut listener] = [(); 2].map(|()| AnnounceSchedule::starting_at(START, 1));
        speaker.note_announced(START, 300, true);
        listener.note_announced(START, 300, false);
        assert!((3.3..6.7).contains(&speaker.deadline(7).seconds_since(START)));
        assert!(speaker.deadline(7) < listener.deadline(0));
        speaker.announce_soon(START);
        assert_eq!(speaker.deadline(7), START + MIN_QUERY_RESPONSE_INTERVAL);
    }

    #[test]
    fn a_crowded_group_is_used_more_rarely() {
        let mut schedule = AnnounceSchedule::starting_at(START, 1);
        (0..99).for_each(|key| schedule.note_other(START, key, 300));
        schedule.note_announced(START, 300, true);
        assert!((40.0..=80.0).contains(&schedule.deadline(0).seconds_since(START)));
    }
}
