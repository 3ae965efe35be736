//! The `sandbox` module: runs object modules that are WebAssembly.
//!
//! A guest is one sandboxed module, with all its objects and libraries. It shares the kernel's
//! thread, so it gets a short time slice in each turn of the event loop, and its unfinished work
//! waits for the next turn.

mod compiler;
mod effect_limiter;
mod event_queue;
mod guest;
mod instance_group;
mod limits;
mod wasm_instance;

use guest::{BusyGuestCount, SandboxedModule};
use madake_module::{Host, Module, Result, abi::RVec, provide};
use madake_object::service::Objects;
use madake_world::sandbox::{Program, Sandbox, SandboxProvider};
use std::rc::Rc;

struct SandboxModule {
    host: Rc<Host<Self>>,
    busy_guests: BusyGuestCount,
}

impl Module for SandboxModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Sandbox>()?;
        Ok(Self { host: host.into(), busy_guests: BusyGuestCount::default() })
    }
}

impl SandboxProvider for SandboxModule {
    fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects> {
        let name = object.name.to_string();
        let host = self.host.clone();
        let prefix = name.clone();
        let setting = move |key: &str| host.setting(&format!("{prefix}.{key}")).unwrap_or_default();
        let compiled = compiler::compile(object, libraries)?;
        Ok(provide(SandboxedModule::new(
            name,
            compiled,
            Box::new(setting),
            self.busy_guests.clone(),
        )))
    }
}

madake_module::export_module!(SandboxModule);
