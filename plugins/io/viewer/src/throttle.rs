//! A rate-limited callback, which runs as soon as it is scheduled but at most once per interval.

use madake_module::{Host, NodeId, Place, Result, Time};
use std::time::Duration;

pub(crate) struct Throttle {
    node: NodeId,
    interval: Duration,
    /// The time of the pending run, or of the last run if none is pending.
    run_time: Time,
}

impl Throttle {
    pub(crate) fn new<M: 'static>(
        host: &Host<M>,
        name: &str,
        interval: Duration,
        callback: fn(&mut M) -> Result<()>,
    ) -> Result<Self> {
        Ok(Self {
            node: host.add_callback(name, Place::Root, callback)?,
            interval,
            run_time: host.now(),
        })
    }

    pub(crate) fn schedule<M: 'static>(&mut self, host: &Host<M>) {
        if self.run_time <= host.now() {
            self.run_time = host.now().max(self.run_time + self.interval);
            host.wake_at(self.node, Some(self.run_time));
        }
    }
}
