//! The `zenoh` transport, and the router that a relay runs.
//!
//! A participant is a client of one Eclipse Zenoh router, its relay. The routers forward to each
//! other what their clients have subscribed to.

#[cfg(feature = "engine")]
extern crate eclipse_zenoh as zenoh;

#[cfg(feature = "engine")]
mod engine;

#[cfg(feature = "engine")]
use engine::ZenohModule;

#[cfg(not(feature = "engine"))]
/// Stands in for the module in a build without Zenoh, and fails to start with an explanation.
struct ZenohModule;

#[cfg(not(feature = "engine"))]
impl madake_module::Module for ZenohModule {
    fn start(_: madake_module::Host<Self>) -> madake_module::Result<Self> {
        Err("this Madake was built without Zenoh; get one that has it with `cargo install --locked --path . --features zenoh`".into())
    }
}

madake_module::export_module!(ZenohModule);
