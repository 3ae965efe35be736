//! When each object is next to be looked at.

use madake_module::Time;
use madake_world::directory::ObjectId;
use smallvec::SmallVec;
use std::collections::BTreeMap;

pub(crate) fn earliest<const N: usize>(times: [Option<Time>; N]) -> Option<Time> {
    times.iter().flatten().copied().reduce(Time::min)
}

/// Objects that tick in step share an entry. Nothing is taken back: the caller ignores an alarm that
/// it has since moved, and makes all anew when those are many.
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

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    pub(crate) fn next(&self) -> Option<Time> {
        self.by_time.first_key_value().map(|(time, _)| *time)
    }

    /// In the order of their times, and then of their ids.
    pub(crate) fn take_due(&mut self, now: Time) -> Vec<(Time, ObjectId)> {
        let mut due = Vec::new();
        while let Some(entry) = self.by_time.first_entry().filter(|it| *it.key() <= now) {
            let (time, mut ids) = entry.remove_entry();
            ids.sort_unstable();
            due.extend(ids.into_iter().map(|id| (time, id)));
        }
        self.count -= due.len();
        due
    }
}
