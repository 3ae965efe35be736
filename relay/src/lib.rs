//! A relay's web port, and a participant's connection to it.
//!
//! The [`WebPort`] keeps the sealed bundles that a host uploads by [`HostingRequest`], serves them with the page,
//! and forwards sealed datagrams between WebSockets. It never has a session's key. A native participant
//! takes part by a [`RelayConnection`]. `docs/protocols/web-port.md` is the specification.

mod admission;
mod certificate;
mod client;
mod hosting;
mod hub;
mod limits;
mod locking;
mod member_socket;
mod metrics;
mod routes;
mod sessions;
mod web_port;

pub use admission::{Admission, SILENCE_TIMEOUT, send_message};
pub use certificate::CertificateFiles;
pub use client::{RelayConnection, RelayEvent};
pub use hosting::{HostingRequest, parse_relay_url};
pub use limits::Limits;
pub use sessions::HostCheck;
pub use web_port::{WebPort, WebPortOptions};
