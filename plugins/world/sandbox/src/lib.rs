//! Runs object modules that are WebAssembly. A guest shares the kernel's thread, so it gets a short
//! slice of each turn, and what it has not finished by then waits for the next.

mod effect_limiter;
mod event_queue;
mod guest;
mod instance_group;
mod limits;
mod wasm_instance;

use guest::{BusyGuestCount, SandboxedModule};
use instance_group::InstanceGroup;
use madake_module::{Host, Module, Result, abi::RVec, provide};
use madake_object::service::Objects;
use madake_world::sandbox::{Program, Sandbox, SandboxProvider};
use std::{rc::Rc, sync::mpsc};

struct SandboxModule {
    host: Rc<Host<Self>>,
    busy_guests: BusyGuestCount,
}

impl Module for SandboxModule {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Sandbox>()
            .map(|()| Self { host: host.into(), busy_guests: BusyGuestCount::default() })
    }
}

impl SandboxProvider for SandboxModule {
    fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects> {
        let (host, name) = (self.host.clone(), object.name.clone());
        let setting = move |key: &str| host.setting(&format!("{name}.{key}")).unwrap_or_default();
        let ((sender, instances), name) = (mpsc::channel(), object.name.to_string());
        let compile = move || _ = sender.send(InstanceGroup::new(&object, &libraries));
        // Checking a large program takes longer than a turn may, so not even unloading waits for
        // this thread. It touches nothing of the kernel's.
        std::thread::Builder::new().name("sandbox".into()).spawn(compile)?;
        Ok(provide(SandboxedModule::new(
            name,
            instances,
            Box::new(setting),
            self.busy_guests.clone(),
        )))
    }
}

madake_module::export_module!(SandboxModule);
