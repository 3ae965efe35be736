//! Which callbacks run in this turn, and which are waiting for a later one.

use madake_module::{NodeId, Time, Waker};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Context;

#[derive(Default)]
pub(crate) struct Schedule {
    normal: RunQueue,
    /// The callbacks that run when `normal` is empty, such as those that flush what a turn has sent.
    end_of_turn: RunQueue,
    timers: BTreeSet<(Time, NodeId)>,
    timer_of: HashMap<NodeId, Time, foldhash::fast::FixedState>,
    remote_wakes: Arc<Mutex<RemoteWakes>>,
}

/// The wakes that other threads have made since the kernel last looked.
#[derive(Default)]
struct RemoteWakes {
    /// The callbacks to run. `None` asks for a turn, with no callback.
    nodes: Vec<Option<NodeId>>,
    /// The task that is waiting for the kernel to have work.
    waiting: Option<std::task::Waker>,
}

/// Woken callbacks, in order. Each runs at most once in a turn, so a callback that wakes itself cannot
/// starve the sockets.
#[derive(Default)]
struct RunQueue {
    due: VecDeque<NodeId>,
    /// The callbacks that have run in this turn.
    done: Vec<NodeId>,
    next_turn: Vec<NodeId>,
}

impl RunQueue {
    fn push(&mut self, node: NodeId) {
        if self.due.contains(&node) || self.next_turn.contains(&node) {
            return;
        }
        if self.done.contains(&node) { self.next_turn.push(node) } else { self.due.push_back(node) }
    }

    fn pop(&mut self) -> Option<NodeId> {
        let node = self.due.pop_front()?;
        self.done.push(node);
        Some(node)
    }

    fn end_turn(&mut self) {
        self.done.clear();
        self.due.extend(self.next_turn.drain(..));
    }
}

impl Schedule {
    pub(crate) fn wake(&mut self, node: NodeId) {
        self.normal.push(node);
    }

    pub(crate) fn wake_last(&mut self, node: NodeId) {
        self.end_of_turn.push(node);
    }

    pub(crate) fn set_timer(&mut self, node: NodeId, time: Option<Time>) {
        let before = match time {
            Some(time) => self.timer_of.insert(node, time),
            None => self.timer_of.remove(&node),
        };
        if before == time {
            return;
        }
        if let Some(before) = before {
            self.timers.remove(&(before, node));
        }
        if let Some(time) = time {
            self.timers.insert((time, node));
        }
    }

    /// A waker with which any thread can wake `node`, or with `None` only ask for a turn.
    pub(crate) fn waker(&self, node: Option<NodeId>) -> Waker {
        let remote_wakes = Arc::downgrade(&self.remote_wakes);
        Waker::new(move || {
            // The kernel may have ended before the thread.
            let Some(remote_wakes) = remote_wakes.upgrade() else { return };
            let mut wakes = remote_wakes.lock().unwrap_or_else(PoisonError::into_inner);
            wakes.nodes.push(node);
            let waiting = wakes.waiting.take();
            drop(wakes);
            if let Some(task) = waiting {
                task.wake();
            }
        })
    }

    /// Takes in the wakes from other threads, and returns whether there were any. The next such wake
    /// wakes `context`.
    pub(crate) fn poll_remote_wakes(&mut self, context: &mut Context<'_>) -> bool {
        let mut wakes = self.remote_wakes.lock().unwrap_or_else(PoisonError::into_inner);
        wakes.waiting = Some(context.waker().clone());
        let was_woken = !wakes.nodes.is_empty();
        for node in wakes.nodes.drain(..).flatten() {
            self.normal.push(node);
        }
        was_woken
    }

    pub(crate) fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub(crate) fn fire_timers(&mut self, now: Time) {
        while let Some(&(_, node)) = self.timers.first().filter(|(time, _)| *time <= now) {
            self.set_timer(node, None);
            self.wake(node);
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.normal.due.is_empty() || !self.end_of_turn.due.is_empty()
    }

    /// The next node to run, or none when the turn is over.
    pub(crate) fn pop(&mut self) -> Option<NodeId> {
        let node = self.normal.pop().or_else(|| self.end_of_turn.pop());
        if node.is_none() {
            self.normal.end_turn();
            self.end_of_turn.end_turn();
        }
        node
    }
}
