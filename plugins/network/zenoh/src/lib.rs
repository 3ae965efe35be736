//! Carries a session through Eclipse Zenoh. A participant is a client of one router, its relay, and
//! the routers pass on to each other what their clients have subscribed to.

#[cfg(feature = "engine")]
extern crate eclipse_zenoh as zenoh;

#[cfg(feature = "engine")]
mod engine;
#[cfg(any(feature = "engine", test))]
mod locator;

#[cfg(feature = "engine")]
use engine::ZenohModule;

#[cfg(not(feature = "engine"))]
struct ZenohModule;

#[cfg(not(feature = "engine"))]
impl madake_module::Module for ZenohModule {
    fn start(_: madake_module::Host<Self>) -> madake_module::Result<Self> {
        Err("this Madake was built without Zenoh; get one that has it with `cargo install --locked --path . --features zenoh`".into())
    }
}

madake_module::export_module!(ZenohModule);
