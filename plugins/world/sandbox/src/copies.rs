//! The events that wait for a guest, and the effects that wait for the session.
//!
//! A guest knows its copies only as slots, which count from 0 and are used again.

use crate::limits::BACKLOG;
use crate::warden::Holdings;
use madake_module::{Result, abi::RVec};
use madake_object::records::{self, Event};
use madake_object::service::{Progress, Rota};
use std::collections::VecDeque;
use std::sync::LazyLock;

/// What an event counts for in the backlog, beside its bytes.
const OVERHEAD: usize = 16;
static DESTROY: LazyLock<Vec<u8>> = LazyLock::new(|| records::one(&Event::Destroy));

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
    slots: Rota<u64, u32>,
    copies: Vec<Copy>,
    vacant: Vec<u32>,
    tasks: VecDeque<Task>,
    /// Of the tasks, one after another.
    events: VecDeque<u8>,
}

impl Copies {
    /// Returns the copy's slot, unless it has none or these events are its end.
    pub(crate) fn enqueue(&mut self, copy: u64, events: &[u8]) -> Result<Option<u32>> {
        let mut known = self.slots.get_mut(copy).copied();
        for event in records::split(events) {
            let slot = *known.get_or_insert_with(|| self.seat(copy));
            let is_last = event == *DESTROY;
            if is_last {
                self.slots.remove(copy);
                known = None;
            }
            self.copies[slot as usize].unfinished += 1;
            self.tasks.push_back(Task { slot, length: event.len(), is_last });
            self.events.extend(event);
        }
        BACKLOG.check(self.events.len() + OVERHEAD * self.tasks.len()).map(|()| known)
    }

    fn seat(&mut self, copy: u64) -> u32 {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.copies.push(Copy::default());
            self.copies.len() as u32 - 1
        });
        *self.slots.get_or_insert_with(copy, || slot)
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

    /// Hands over the effects that have had to wait.
    pub(crate) fn collect(&mut self, slot: u32, effects: &mut RVec<u8>) {
        effects.extend_from_copy_slice(&std::mem::take(&mut self.copies[slot as usize].effects));
    }

    pub(crate) fn progress(&self, slot: Option<u32>) -> Progress {
        let is_done = slot.is_none_or(|slot| self.copies[slot as usize].unfinished == 0);
        if is_done { Progress::Done } else { Progress::Pending }
    }
}
