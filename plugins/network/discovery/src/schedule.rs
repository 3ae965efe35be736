//! When this participant announces its session.
//!
//! The participant that announced last goes on doing so. The others wait a little longer, each by
//! its rank, so that only one takes over when the announcer has gone.

use madake_module::Time;
use std::collections::BTreeMap;
use std::time::Duration;

/// The shortest mean interval. RFC 2974's five minutes would leave a dead session listed for an
/// hour.
const MIN_ANNOUNCE_INTERVAL: Duration = Duration::from_secs(5);
/// RFC 2974's limit for all announcements on a group together, in bytes a second.
const GROUP_BANDWIDTH_LIMIT: f64 = 500.0;
const MAX_ANNOUNCE_INTERVAL: Duration = Duration::from_secs(300);
/// How much longer a participant waits to take over than the one with the next lower id.
const TAKEOVER_DELAY_PER_RANK: Duration = Duration::from_millis(100);
/// Queries are answered no more often than this.
const MIN_QUERY_RESPONSE_INTERVAL: Duration = Duration::from_millis(250);
/// How many other sessions' announcements are counted towards the bandwidth limit.
const MAX_OTHER_ANNOUNCEMENTS: usize = 1024;

pub(crate) struct AnnounceSchedule {
    /// When the session is next to be announced, before any takeover delay.
    due: Time,
    /// When any participant last announced the session.
    last: Option<Time>,
    /// Whether the latest announcement was ours.
    is_announcer: bool,
    random: fastrand::Rng,
    /// For each other session's announcement: when it was last heard, and its size in bytes.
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

    /// Schedules the next announcement, after one of `size` bytes by us or by another participant.
    pub(crate) fn note_announced(&mut self, now: Time, size: usize, by_us: bool) {
        self.others.retain(|_, (heard, _)| now.since(*heard) < MAX_ANNOUNCE_INTERVAL);
        let bytes = size + self.others.values().map(|(_, size)| size).sum::<usize>();
        let interval = Duration::from_secs_f64(bytes as f64 / GROUP_BANDWIDTH_LIMIT);
        // RFC 2974 jitters the interval by a third either way. A listener allows for the longest.
        let thirds = if by_us { 2.0 + 2.0 * self.random.f64() } else { 4.0 };
        self.due = now
            + interval.clamp(MIN_ANNOUNCE_INTERVAL, MAX_ANNOUNCE_INTERVAL).mul_f64(thirds / 3.0);
        self.last = Some(now);
        self.is_announcer = by_us;
    }

    /// Counts any program's announcement of another session. `key` is the same for each repetition.
    pub(crate) fn note_other(&mut self, now: Time, key: u64, size: usize) {
        if self.others.len() < MAX_OTHER_ANNOUNCEMENTS || self.others.contains_key(&key) {
            self.others.insert(key, (now, size));
        }
    }

    /// Brings the next announcement forward, after a query or a mistaken deletion of the session.
    pub(crate) fn announce_soon(&mut self, now: Time) {
        self.due =
            self.due.min(self.last.map_or(now, |last| now.max(last + MIN_QUERY_RESPONSE_INTERVAL)));
    }

    /// When we are to announce. `rank` is how many participants have a lower id than ours.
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
        for key in 0..99 {
            schedule.note_other(START, key, 300);
        }
        schedule.note_announced(START, 300, true);
        assert!((40.0..=80.0).contains(&schedule.deadline(0).seconds_since(START)));
    }
}
