//! The protocol by which a browser, which has no UDP, takes part through a native participant.
//!
//! For each browser, the gateway runs one more instance of the session's transport. The browser
//! makes that transport's calls through a WebSocket. It seals its own datagrams, and never names an
//! address. A relay's web port speaks the same protocol. `docs/protocols/gateway.md` is the specification.

mod forwarder;
mod message;
#[cfg(test)]
mod tests;

pub use forwarder::Forwarder;
pub use message::{
    Arrival, CALLS_PER_MESSAGE, CLIENT_KEEPALIVE_INTERVAL, Call, ConnectionId, DiscoveryMessage,
    GatewayMessage, Hello, KEEPALIVE_INTERVAL, MAX_MESSAGE_BYTES, MAX_SUBSCRIPTIONS, PATH,
    RelayAnnouncement, RouteId, VERSION, admission_key, proof, relay_folder,
};
