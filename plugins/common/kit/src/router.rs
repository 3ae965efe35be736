//! The service `router/1`, through which `madake relay` runs a Zenoh router.

use madake_module::abi::{RString, RVec};
use madake_module::interface;

interface! {
    /// Forwards what participants send to each other. The router runs until its module stops.
    pub struct Router = "router/1";
    pub trait RouterProvider {
        /// Starts to accept participants at the addresses in `listen`, and to connect to the other
        /// relays in `connect`. Each address is a [`RelayLocator`](crate::RelayLocator).
        fn open(&mut self, listen: RVec<RString>, connect: RVec<RString>) -> Result<()>;
        /// Tells the participants what share of the relay's capacity is in use.
        fn publish_load(&mut self, load: f64) -> Result<()>;
        /// Counts the other relays that are connected.
        fn connected_relays(&mut self) -> Result<usize>;
    }
}
