//! The event loop.

use crate::{Kernel, State, tree::Node};
use madake_module::{NodeId, Time, Waker, kernel::Callback};
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::{pin::Pin, rc::Rc, time::Duration};
use tokio::time::Sleep;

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
        self.state.borrow().now.set(now);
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

    fn wait(&mut self, deadline: Option<Time>) {
        let (now, timer) = (self.now(), self.state.borrow().schedule.next_timer());
        let until = deadline.into_iter().chain(timer).fold(now + LONGEST_WAIT, Time::min);
        let is_busy = self.state.borrow().schedule.has_work() || until <= now;
        let input = poll_fn(|context| {
            let State { schedule, descriptors, .. } = &mut *self.state.borrow_mut();
            descriptors.poll(context, |node| schedule.wake(node));
            let woken = schedule.poll_wakes(context);
            if woken || is_busy || schedule.has_work() {
                return Poll::Ready(());
            }
            self.alarm.poll(context, now, until)
        });
        self.runtime.block_on(async {
            if is_busy {
                // Lets tokio ask the system for input, as it would have while we slept.
                tokio::task::yield_now().await;
            }
            input.await;
        });
    }

    fn next_due(&self) -> Option<NodeId> {
        let mut state = self.state.borrow_mut();
        state.now.set(state.read_clock());
        state.schedule.pop()
    }

    /// Runs a subtree. Any callback may pause or prune any part of it, so each step asks again.
    fn run(&self, id: NodeId) {
        self.run_children(id, |node| &node.before);
        let Some((module, callback)) = self.state.borrow_mut().tree.runnable(id).map(|node| {
            node.info.runs += 1;
            (node.info.module, node.callback.clone())
        }) else {
            return;
        };
        match callback.run() {
            Ok(()) => self.run_children(id, |node| &node.after),
            Err(error) => {
                self.state.borrow().failures.borrow_mut().push((module, error.to_string()))
            }
        }
    }

    fn run_children(&self, id: NodeId, side: impl Fn(&Node<Rc<Callback>>) -> &Rc<[NodeId]>) {
        let children = self.state.borrow_mut().tree.runnable(id).map(|node| side(node).clone());
        children.as_deref().unwrap_or_default().iter().for_each(|child| self.run(*child));
    }
}

/// One timer for all waits: most end early by input, and the next has the same deadline.
#[derive(Default)]
pub(crate) struct Alarm(Option<(Time, Pin<Box<Sleep>>)>);

impl Alarm {
    fn poll(&mut self, context: &mut Context<'_>, now: Time, until: Time) -> Poll<()> {
        self.0.take_if(|(time, _)| *time != until);
        let set = || (until, Box::pin(tokio::time::sleep(until.since(now))));
        ready!(self.0.get_or_insert_with(set).1.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(())
    }
}
