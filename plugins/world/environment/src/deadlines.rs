//! A queue of the times at which objects next need attention.

use madake_module::Time;
use madake_world::directory::ObjectId;
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// The earliest of the times that are set.
pub(crate) fn earliest<const N: usize>(times: [Option<Time>; N]) -> Option<Time> {
    times.iter().flatten().copied().reduce(Time::min)
}

/// Objects ordered by deadline. Objects whose timers tick in step share one map entry.
///
/// Deletion is lazy: the caller ignores a deadline that it has since moved, and rebuilds the queue
/// when there are many stale deadlines.
#[derive(Default)]
pub(crate) struct DeadlineQueue {
    by_time: BTreeMap<Time, SmallVec<[ObjectId; 2]>>,
    count: usize,
}

impl DeadlineQueue {
    pub(crate) fn add(&mut self, time: Time, id: ObjectId) {
        self.by_time.entry(time).or_default().push(id);
        self.count += 1;
    }

    /// The number of queued deadlines, including stale ones.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.by_time.first_key_value().map(|(time, _)| *time)
    }

    /// Removes and returns the deadlines up to `now`, sorted by time and then by id.
    pub(crate) fn take_due(&mut self, now: Time) -> Vec<(Time, ObjectId)> {
        let mut due = Vec::new();
        while let Some(entry) = self.by_time.first_entry().filter(|entry| *entry.key() <= now) {
            let (time, mut ids) = entry.remove_entry();
            ids.sort_unstable();
            due.extend(ids.into_iter().map(|id| (time, id)));
        }
        self.count -= due.len();
        due
    }
}
