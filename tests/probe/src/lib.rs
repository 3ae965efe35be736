//! A native test module that fails in the way that the name in its manifest selects.
//!
//! The module also provides objects, and panics when one of them gets user input.

use madake_module::abi::{RSlice, RVec};
use madake_module::{Host, Module, Place, Result, Time};
use madake_object::records::{self, Event};
use madake_object::service::{Objects, ObjectsProvider, Progress, Queries};
use std::time::Duration;

struct Probe {
    host: Host<Self>,
    name: String,
}

impl Module for Probe {
    fn start(host: Host<Self>) -> Result<Self> {
        let name = String::from(host.me()?.name);
        host.offer::<Objects>()?;
        let node = host.add_callback("alarm", Place::Root, |_| panic!("in a callback"))?;
        match name.as_str() {
            "test/fails-to-start" => return Err("it has no licence".into()),
            "test/panics-at-start" => panic!("at the start"),
            "test/panics-in-callback" => host.wake(node),
            _ => host.wake_at(node, Some(host.now() + Duration::from_secs(86_400))),
        }
        Ok(Self { host, name })
    }
}

impl ObjectsProvider for Probe {
    fn handle(
        &mut self,
        _: u64,
        _: Time,
        events: RSlice<'_, u8>,
        _: &mut RVec<u8>,
        _: &Queries,
    ) -> Result<Progress> {
        assert!(
            !records::read(&events).any(|event| matches!(event, Event::Input(_))),
            "do not touch"
        );
        Ok(Progress::Done)
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        assert!(self.name != "test/panics-in-drop", "while stopping");
        self.host.info("dropped");
    }
}

madake_module::export_module!(Probe);
