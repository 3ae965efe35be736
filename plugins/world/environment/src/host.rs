//! The kernel calls that objects need, as a trait.
//!
//! A `Host<M>` names the module's own struct as `M`. The rest of this crate uses this trait in its
//! place, and so does not depend on the struct that contains it.

use madake_module::{Host, ModuleId, NodeId, Result, Time, Waker};
use madake_object::service::Objects;
use madake_world::{models::Models, sandbox::Sandbox};

/// The part of [`Host`] that does not depend on the module's type.
pub(crate) trait KernelCalls {
    fn now(&self) -> Time;
    fn info(&self, text: String);
    fn warn(&self, text: String);
    fn wake(&self, node: NodeId);
    fn wake_at(&self, node: NodeId, time: Option<Time>);
    fn waker(&self, node: NodeId) -> Waker;
    /// Looks up the service that reads model files.
    fn models(&self) -> Result<Models>;
    /// Looks up the sandbox service that `provider` offers.
    fn sandbox_of(&self, provider: ModuleId) -> Result<Sandbox>;
    /// Looks up the object service of the native module `provider`.
    fn objects_of(&self, provider: ModuleId) -> Result<Objects>;
}

impl<M: 'static> KernelCalls for Host<M> {
    fn now(&self) -> Time {
        Host::now(self)
    }

    fn info(&self, text: String) {
        Host::info(self, text);
    }

    fn warn(&self, text: String) {
        Host::warn(self, text);
    }

    fn wake(&self, node: NodeId) {
        Host::wake(self, node);
    }

    fn wake_at(&self, node: NodeId, time: Option<Time>) {
        Host::wake_at(self, node, time);
    }

    fn waker(&self, node: NodeId) -> Waker {
        Host::waker(self, node)
    }

    fn models(&self) -> Result<Models> {
        self.service()
    }

    fn sandbox_of(&self, provider: ModuleId) -> Result<Sandbox> {
        self.service_of(provider)
    }

    fn objects_of(&self, provider: ModuleId) -> Result<Objects> {
        self.service_of(provider)
    }
}
