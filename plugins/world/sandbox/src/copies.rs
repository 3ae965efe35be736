//! The events that wait for a guest, and the effects that wait for the session.
//!
//! A guest knows its copies only as slots, which count from 0 and are used again.

use crate::limits::BACKLOG;
use crate::warden::Holdings;
use madake_module::{Result, abi::RVec};
use madake_object::records::{self, Event};
use madake_object::service::Progress;
use std::collections::{HashMap, VecDeque};

/// What an event counts for in the backlog, beside its bytes.
const OVERHEAD: usize = 16;

#[derive(Default)]
pub(crate) struct Copy {
    pub(crate) holdings: Holdings,
    pub(crate) effects: Vec<u8>,
    unfinished: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub(crate) slot: u32,
    length: usize,
    is_last: bool,
}

#[derive(Default)]
pub(crate) struct Copies {
    slots: HashMap<u64, u32>,
    copies: Vec<Copy>,
    vacant: Vec<u32>,
    tasks: VecDeque<Task>,
    /// Of the tasks, one after another.
    events: VecDeque<u8>,
}

impl Copies {
    pub(crate) fn enqueue(&mut self, copy: u64, events: &[u8]) -> Result<()> {
        for event in records::split(events) {
            let slot = *self.slots.entry(copy).or_insert_with(|| {
                self.vacant.pop().unwrap_or_else(|| {
                    self.copies.push(Copy::default());
                    self.copies.len() as u32 - 1
                })
            });
            let is_last = matches!(records::read(event).next(), Some(Event::Destroy));
            if is_last {
                self.slots.remove(&copy);
            }
            self.copies[slot as usize].unfinished += 1;
            self.tasks.push_back(Task { slot, length: event.len(), is_last });
            self.events.extend(event);
        }
        BACKLOG.check(self.events.len() + OVERHEAD * self.tasks.len())
    }

    /// The oldest task, with its event.
    pub(crate) fn begin(&mut self) -> Option<(Task, impl Iterator<Item = u8>)> {
        self.tasks.pop_front().map(|task| (task, self.events.drain(..task.length)))
    }

    pub(crate) fn of(&mut self, task: Task) -> &mut Copy {
        &mut self.copies[task.slot as usize]
    }

    /// Returns what the copy held, if that was its end.
    pub(crate) fn finish(&mut self, task: Task) -> Option<Holdings> {
        self.of(task).unfinished -= 1;
        task.is_last.then(|| {
            self.vacant.push(task.slot);
            std::mem::take(self.of(task)).holdings
        })
    }

    pub(crate) fn collect(&mut self, copy: u64, effects: &mut RVec<u8>) -> Progress {
        let Some(slot) = self.slots.get(&copy) else { return Progress::Done };
        let copy = &mut self.copies[*slot as usize];
        effects.extend_from_copy_slice(&copy.effects);
        copy.effects.clear();
        // A mesh is rare, and must not leave its size behind in every copy.
        copy.effects.shrink_to(1024);
        if copy.unfinished == 0 { Progress::Done } else { Progress::Pending }
    }
}
