//! The queue of events that wait for a guest, and the effects that wait for the environment.
//!
//! A guest identifies its copies of objects by slot numbers, which count from 0 and are reused.

use crate::effect_limiter::ResourceUsage;
use crate::limits::BACKLOG;
use madake_module::{Result, abi::RVec};
use madake_object::records::{self, Event};
use madake_object::service::{PrefetchingHashMap, Progress};
use std::collections::VecDeque;
use std::sync::LazyLock;

/// The bytes that each queued event counts towards the backlog limit, besides its own length.
const EVENT_OVERHEAD: usize = 16;
/// The encoded `Destroy` event, which is recognised by its bytes so that no event needs decoding
/// here.
static DESTROY: LazyLock<Vec<u8>> = LazyLock::new(|| records::one(&Event::Destroy));

/// The state of one copy of an object in the guest.
#[derive(Default)]
pub(crate) struct CopySlot {
    pub(crate) usage: ResourceUsage,
    /// Effects that the copy produced during a call for another copy, and that the environment has
    /// yet to collect.
    pub(crate) effects: Vec<u8>,
    /// How many of the copy's events are queued or running.
    unfinished: usize,
}

/// One event in the queue. Its bytes are stored separately.
#[derive(Clone, Copy)]
pub(crate) struct QueuedEvent {
    pub(crate) slot: u32,
    length: usize,
    /// Whether the event is `Destroy`, after which its slot is free.
    is_last: bool,
}

/// One first-in, first-out queue for the events of all a guest's copies.
#[derive(Default)]
pub(crate) struct EventQueue {
    /// The slot of each copy, by the environment's id for that copy.
    slot_numbers: PrefetchingHashMap<u64, u32>,
    slots: Vec<CopySlot>,
    free_slots: Vec<u32>,
    tasks: VecDeque<QueuedEvent>,
    /// The bytes of the queued events, concatenated in the order of `tasks`.
    events: VecDeque<u8>,
}

impl EventQueue {
    /// Queues a copy's encoded events, and fails past the backlog limit. Returns the copy's slot,
    /// unless the copy has none or these events destroy it.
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
        BACKLOG.check(self.events.len() + EVENT_OVERHEAD * self.tasks.len())?;
        Ok(known)
    }

    fn allocate_slot(&mut self, copy: u64) -> u32 {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(CopySlot::default());
            self.slots.len() as u32 - 1
        });
        *self.slot_numbers.get_or_insert_with(copy, || slot)
    }

    /// Removes the oldest event from the queue, and returns it with its bytes.
    pub(crate) fn begin(&mut self) -> Option<(QueuedEvent, impl Iterator<Item = u8>)> {
        self.tasks.pop_front().map(|task| (task, self.events.drain(..task.length)))
    }

    pub(crate) fn slot_of(&mut self, task: QueuedEvent) -> &mut CopySlot {
        &mut self.slots[task.slot as usize]
    }

    /// Marks an event as handled. After `Destroy` it frees the slot, and returns the resources that
    /// the copy used.
    pub(crate) fn finish(&mut self, task: QueuedEvent) -> Option<ResourceUsage> {
        self.slot_of(task).unfinished -= 1;
        if !task.is_last {
            return None;
        }
        self.free_slots.push(task.slot);
        Some(std::mem::take(self.slot_of(task)).usage)
    }

    /// Moves a slot's buffered effects to the end of `effects`.
    pub(crate) fn collect(&mut self, slot: u32, effects: &mut RVec<u8>) {
        effects.extend_from_copy_slice(&std::mem::take(&mut self.slots[slot as usize].effects));
    }

    pub(crate) fn progress(&self, slot: Option<u32>) -> Progress {
        let is_done = slot.is_none_or(|slot| self.slots[slot as usize].unfinished == 0);
        if is_done { Progress::Done } else { Progress::Pending }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixty_four_mebibytes_of_events_may_wait_and_no_more() {
        let mut event = vec![0; (1 << 20) - EVENT_OVERHEAD];
        let length = event.len() as u32 - 4;
        event[..4].copy_from_slice(&length.to_le_bytes());
        let mut queue = EventQueue::default();
        for _ in 0..64 {
            queue.enqueue(1, &event).unwrap();
        }
        let error = queue.enqueue(1, &[0; 4]).unwrap_err();
        assert!(error.to_string().contains("bytes of events that wait for it"));
    }
}
