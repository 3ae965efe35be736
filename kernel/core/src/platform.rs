//! All that the kernel needs of the system that it runs on.

use madake_module::{NodeId, Result, Time, kernel::Descriptor};
use std::task::Context;

/// A clock, and a way to learn that a descriptor has input.
pub trait Platform {
    /// The present time, on a clock that never steps.
    fn now(&self) -> Time;

    /// Starts to watch `source` for input, on behalf of the callback `node`.
    fn watch(&mut self, node: NodeId, source: Descriptor) -> Result<()>;

    /// Stops watching all descriptors of the callback `node`.
    fn unwatch(&mut self, node: NodeId);

    /// Calls `wake` for each callback whose descriptor has new input, and arranges for `context` to
    /// be woken by later input.
    fn poll_input(&mut self, context: &mut Context<'_>, wake: &mut dyn FnMut(NodeId));
}
