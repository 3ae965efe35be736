//! One turn of the event loop: finding the callbacks that are due, and running them.

use crate::{kernel::Kernel, state::KernelState, tree::CallbackNode};
use madake_module::{NodeId, Time, Waker, kernel::Callback};
use std::{rc::Rc, task::Context, time::Duration};

/// A simulation moves its clock on after this many turns, even if a callback keeps waking itself.
const MAX_TURNS_PER_INSTANT: usize = 64;

impl Kernel {
    /// Takes in input and wakes from other threads. Returns whether a turn should run now; if not,
    /// `context` is woken when one should. The caller sees to [`next_timer`](Self::next_timer).
    pub fn poll_work(&mut self, context: &mut Context<'_>) -> bool {
        let KernelState { schedule, platform, .. } = &mut *self.state.borrow_mut();
        if let Some(platform) = platform {
            platform.poll_input(context, &mut |node| schedule.wake(node));
        }
        let was_woken = schedule.poll_remote_wakes(context);
        was_woken || schedule.has_work()
    }

    /// Whether a callback has been woken, and has not run yet.
    pub fn has_work(&self) -> bool {
        self.state.borrow().schedule.has_work()
    }

    /// When the earliest timer of a callback is due.
    pub fn next_timer(&self) -> Option<Time> {
        self.state.borrow().schedule.next_timer()
    }

    /// A waker with which any thread can make [`poll_work`](Self::poll_work) ask for a turn.
    pub fn waker(&self) -> Waker {
        self.state.borrow().schedule.waker(None)
    }

    /// Runs one turn: every callback that has been woken or whose timer is due.
    pub fn run_due(&mut self) {
        let now = self.now();
        self.state.borrow_mut().schedule.fire_timers(now);
        while let Some(node) = self.next_due() {
            self.run_subtree(node);
            let pruned = std::mem::take(&mut self.state.borrow_mut().pruned);
            drop(pruned);
            self.stop_failed();
        }
    }

    /// Moves a [`simulated`](Self::simulated) kernel's clock on to `now`, and runs all that is due.
    /// Returns when to call again, unless a module is woken before.
    pub fn advance(&mut self, now: Time) -> Option<Time> {
        self.state.borrow().now.set(now);
        self.stop_failed();
        for _ in 0..MAX_TURNS_PER_INSTANT {
            self.run_due();
            let schedule = &mut self.state.borrow_mut().schedule;
            schedule.poll_remote_wakes(&mut Context::from_waker(std::task::Waker::noop()));
            schedule.fire_timers(now);
            if !schedule.has_work() {
                return schedule.next_timer();
            }
        }
        Some(now + Duration::from_millis(1))
    }

    fn next_due(&self) -> Option<NodeId> {
        let mut state = self.state.borrow_mut();
        state.now.set(state.read_clock());
        state.schedule.pop()
    }

    /// Runs a callback between its two lists of children. Any callback may pause or prune any part of
    /// the tree, so each step looks its node up again.
    fn run_subtree(&self, id: NodeId) {
        self.run_children(id, |node| &node.before);
        let (module, callback) = {
            let mut state = self.state.borrow_mut();
            let Some(node) = state.tree.runnable(id) else { return };
            node.info.runs += 1;
            (node.info.module, node.callback.clone())
        };
        match callback.run() {
            Ok(()) => self.run_children(id, |node| &node.after),
            Err(error) => {
                self.state.borrow().failures.borrow_mut().push((module, error.to_string()))
            }
        }
    }

    fn run_children(
        &self,
        id: NodeId,
        side: impl Fn(&CallbackNode<Rc<Callback>>) -> &Rc<[NodeId]>,
    ) {
        let children = self.state.borrow_mut().tree.runnable(id).map(|node| side(node).clone());
        for child in children.as_deref().unwrap_or_default() {
            self.run_subtree(*child);
        }
    }
}
