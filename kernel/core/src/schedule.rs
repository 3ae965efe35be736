//! Which callbacks run in this turn, and which are waiting for a later one.

use madake_module::{NodeId, Time, Waker};
use std::collections::{BTreeSet, HashMap, VecDeque};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

pub(crate) struct Schedule {
    first: Queue,
    last: Queue,
    timers: BTreeSet<(Time, NodeId)>,
    timer_of: HashMap<NodeId, Time, foldhash::fast::FixedState>,
    /// Wakes from other threads. `None` only ends the wait.
    wakes: UnboundedReceiver<Option<NodeId>>,
    waker: UnboundedSender<Option<NodeId>>,
}

/// A node is woken once in a turn at most, so one that wakes itself cannot starve the sockets.
#[derive(Default)]
struct Queue {
    due: VecDeque<NodeId>,
    done: Vec<NodeId>,
    next_turn: Vec<NodeId>,
}

impl Queue {
    fn push(&mut self, node: NodeId) {
        if self.due.contains(&node) || self.next_turn.contains(&node) {
            return;
        }
        if self.done.contains(&node) { self.next_turn.push(node) } else { self.due.push_back(node) }
    }

    fn pop(&mut self) -> Option<NodeId> {
        self.due.pop_front().inspect(|node| self.done.push(*node))
    }

    fn end_turn(&mut self) {
        self.done.clear();
        self.due.extend(self.next_turn.drain(..));
    }
}

impl Default for Schedule {
    fn default() -> Self {
        let (waker, wakes) = mpsc::unbounded_channel();
        let (first, last, timers, timer_of) = Default::default();
        Self { first, last, timers, timer_of, wakes, waker }
    }
}

impl Schedule {
    pub(crate) fn wake(&mut self, node: NodeId) {
        self.first.push(node);
    }

    pub(crate) fn wake_last(&mut self, node: NodeId) {
        self.last.push(node);
    }

    pub(crate) fn set_timer(&mut self, node: NodeId, time: Option<Time>) {
        let before = match time {
            Some(time) => self.timer_of.insert(node, time),
            None => self.timer_of.remove(&node),
        };
        if before != time {
            before.map(|time| self.timers.remove(&(time, node)));
            self.timers.extend(time.map(|time| (time, node)));
        }
    }

    pub(crate) fn waker(&self, node: Option<NodeId>) -> Waker {
        let sender = self.waker.clone();
        Waker::new(move || {
            // The kernel may have ended before the thread.
            let _ = sender.send(node);
        })
    }

    /// Takes in the wakes from other threads, and says whether there were any.
    pub(crate) fn poll_wakes(&mut self, context: &mut std::task::Context<'_>) -> bool {
        let mut woken = false;
        while let std::task::Poll::Ready(Some(node)) = self.wakes.poll_recv(context) {
            node.into_iter().for_each(|node| self.first.push(node));
            woken = true;
        }
        woken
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
        !self.first.due.is_empty() || !self.last.due.is_empty()
    }

    /// The next node to run, or none when the turn is over.
    pub(crate) fn pop(&mut self) -> Option<NodeId> {
        let node = self.first.pop().or_else(|| self.last.pop());
        if node.is_none() {
            self.first.end_turn();
            self.last.end_turn();
        }
        node
    }
}
