//! The events that wait for a guest, and the effects that wait for the session.
//!
//! A guest knows its copies only as slots, which count from 0 and are used again.

use crate::effect_limiter::ResourceUsage;
use crate::limits::BACKLOG;
use madake_module::{Result, abi::RVec};
use madake_object::records::{self, Event};
use madake_object::service::{Progress, Rota};
use std::collections::VecDeque;
use std::sync::LazyLock;

/// What an event counts for in the backlog, beside its bytes.
const EVENT_OVERHEAD: usize = 16;
static DESTROY: LazyLock<Vec<u8>> = LazyLock::new(|| records::one(&Event::Destroy));

#[derive(Default)]
pub(crate) struct CopySlot {
    pub(crate) usage: ResourceUsage,
    pub(crate) effects: Vec<u8>,
    unfinished: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct QueuedEvent {
    pub(crate) slot: u32,
    length: usize,
    is_last: bool,
}

#[derive(Default)]
pub(crate) struct EventQueue {
    slot_numbers: Rota<u64, u32>,
    slots: Vec<CopySlot>,
    free_slots: Vec<u32>,
    tasks: VecDeque<QueuedEvent>,
    /// Of the tasks, one after another.
    events: VecDeque<u8>,
}

impl EventQueue {
    /// Returns the copy's slot, unless it has none or these events are its end.
    pub(crate) fn enqueue(&mut self, copy: u64, events: &[u8]) -> Result<Option<u32>> {
        let mut known = self.slot_numbers.get_mut(copy).copied();
        for event in records::split(events) {
            let slot = *known.get_or_insert_with(|| self.allocate_slot(copy));
            let is_last = event == *DESTROY;
            if is_last {
                self.slot_numbers.remove(copy);
                known = None;
            }
            self.slots[slot as usize].unfinished += 1;
            self.tasks.push_back(QueuedEvent { slot, length: event.len(), is_last });
            self.events.extend(event);
        }
        BACKLOG.check(self.events.len() + EVENT_OVERHEAD * self.tasks.len()).map(|()| known)
    }

    fn allocate_slot(&mut self, copy: u64) -> u32 {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(CopySlot::default());
            self.slots.len() as u32 - 1
        });
        *self.slot_numbers.get_or_insert_with(copy, || slot)
    }

    /// The oldest task, with its event.
    pub(crate) fn begin(&mut self) -> Option<(QueuedEvent, impl Iterator<Item = u8>)> {
        self.tasks.pop_front().map(|task| (task, self.events.drain(..task.length)))
    }

    pub(crate) fn slot_of(&mut self, task: QueuedEvent) -> &mut CopySlot {
        &mut self.slots[task.slot as usize]
    }

    /// Returns what the copy held, if that was its end.
    pub(crate) fn finish(&mut self, task: QueuedEvent) -> Option<ResourceUsage> {
        self.slot_of(task).unfinished -= 1;
        task.is_last.then(|| {
            self.free_slots.push(task.slot);
            std::mem::take(self.slot_of(task)).usage
        })
    }

    /// Hands over the effects that have had to wait.
    pub(crate) fn collect(&mut self, slot: u32, effects: &mut RVec<u8>) {
        effects.extend_from_copy_slice(&std::mem::take(&mut self.slots[slot as usize].effects));
    }

    pub(crate) fn progress(&self, slot: Option<u32>) -> Progress {
        let is_done = slot.is_none_or(|slot| self.slots[slot as usize].unfinished == 0);
        if is_done { Progress::Done } else { Progress::Pending }
    }
}
