//! The event loop.

use crate::{Kernel, State};
use madake_module::{NodeId, Time, Waker};
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

/// Far deadlines are approached in steps, which keeps them within what a timer can express.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// So that a callback which always wakes itself does not stop a simulation's clock.
const TURNS_IN_AN_INSTANT: usize = 64;

impl Kernel {
    /// Waits until a callback is due, a [`waker`](Self::waker) is woken or `deadline` passes, and
    /// then runs all that is due.
    pub fn turn(&mut self, deadline: Option<Time>) {
        self.stop_failed();
        self.wait(deadline);
        self.run_due();
    }

    /// Moves a [`simulated`](Self::simulated) kernel's clock on to `now`, and runs all that is due.
    /// Returns when to call again, unless a module is woken before.
    pub fn advance(&mut self, now: Time) -> Option<Time> {
        self.state.borrow_mut().now = now;
        self.stop_failed();
        for _ in 0..TURNS_IN_AN_INSTANT {
            self.run_due();
            let schedule = &mut self.state.borrow_mut().schedule;
            schedule.poll_wakes(&mut Context::from_waker(std::task::Waker::noop()));
            schedule.fire_timers(now);
            if !schedule.has_work() {
                return schedule.next_timer();
            }
        }
        Some(now + Duration::from_millis(1))
    }

    fn run_due(&mut self) {
        let now = self.now();
        self.state.borrow_mut().schedule.fire_timers(now);
        while let Some(node) = self.next_due() {
            self.run(node);
            let pruned = std::mem::take(&mut self.state.borrow_mut().pruned);
            drop(pruned);
            self.stop_failed();
        }
    }

    /// Ends the wait of [`turn`](Self::turn) from any thread.
    pub fn waker(&self) -> Waker {
        self.state.borrow().schedule.waker(None)
    }

    fn wait(&self, deadline: Option<Time>) {
        let timer = self.state.borrow().schedule.next_timer();
        let patience = deadline.into_iter().chain(timer).min().map(|time| time.since(self.now()));
        let is_busy = self.state.borrow().schedule.has_work() || patience == Some(Duration::ZERO);
        let input = poll_fn(|context| {
            let State { schedule, descriptors, .. } = &mut *self.state.borrow_mut();
            descriptors.poll(context, |node| schedule.wake(node));
            let woken = schedule.poll_wakes(context);
            if woken || is_busy || schedule.has_work() { Poll::Ready(()) } else { Poll::Pending }
        });
        self.runtime.block_on(async {
            if is_busy {
                // Lets tokio ask the system for input, as it would have while we slept.
                tokio::task::yield_now().await;
            }
            let patience = patience.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
            let _ = tokio::time::timeout(patience, input).await;
        });
    }

    fn next_due(&self) -> Option<NodeId> {
        let mut state = self.state.borrow_mut();
        state.now = state.read_clock();
        state.schedule.pop()
    }

    /// Runs a subtree. Any callback may pause or prune any part of it, so each step asks again.
    fn run(&self, id: NodeId) {
        let Some(before) = self.state.borrow_mut().tree.runnable(id).map(|n| n.before.clone())
        else {
            return;
        };
        before.iter().for_each(|child| self.run(*child));

        let Some((module, callback)) = self.state.borrow_mut().tree.runnable(id).map(|node| {
            node.info.runs += 1;
            (node.info.module, node.callback.clone())
        }) else {
            return;
        };
        if let Err(error) = callback.run() {
            self.state.borrow_mut().failures.push((module, error.to_string()));
            return;
        }

        let after = self.state.borrow_mut().tree.runnable(id).map(|node| node.after.clone());
        after.iter().flat_map(|children| children.iter()).for_each(|child| self.run(*child));
    }
}
