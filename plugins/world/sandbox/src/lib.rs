//! Runs object modules that are WebAssembly. A guest shares the kernel's thread, so it gets a short
//! slice of each turn, and what it has not finished by then waits for the next.

mod copies;
mod crew;
mod guest;
mod limits;
mod machine;
mod warden;

use crew::Crew;
use guest::{Guest, Throng};
use madake_module::{Host, Module, Result, abi::RVec, provide};
use madake_object::service::Objects;
use madake_world::sandbox::{Program, Sandbox, SandboxProvider};
use std::{rc::Rc, sync::mpsc};

struct Pen {
    host: Rc<Host<Self>>,
    throng: Throng,
}

impl Module for Pen {
    fn start(host: Host<Self>) -> Result<Self> {
        host.offer::<Sandbox>().map(|()| Self { host: host.into(), throng: Throng::default() })
    }
}

impl SandboxProvider for Pen {
    fn admit(&mut self, object: Program, libraries: RVec<Program>) -> Result<Objects> {
        let (host, name) = (self.host.clone(), object.name.clone());
        let setting = move |key: &str| host.setting(&format!("{name}.{key}")).unwrap_or_default();
        let ((sender, crew), name) = (mpsc::channel(), object.name.to_string());
        let compile = move || _ = sender.send(Crew::new(&object, &libraries));
        // Checking a large program takes longer than a turn may, so not even unloading waits for
        // this thread. It touches nothing of the kernel's.
        std::thread::Builder::new().name("sandbox".into()).spawn(compile)?;
        Ok(provide(Guest::new(name, crew, Box::new(setting), self.throng.clone())))
    }
}

madake_module::export_module!(Pen);
