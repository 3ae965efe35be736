//! The library that the transports share. It is not a module: each transport links it in.
//!
//! A transport over UDP is a sans-I/O [`TransportProtocol`] inside a [`TransportDriver`], which owns
//! the sockets and the timer. The unicast transports authenticate their peers with [`UnicastLinks`],
//! forward [`RoutedPacket`]s, and redial lost peers from an [`AddressBook`].
//!
//! `docs/protocols/transports.md` specifies the wire formats.

mod activity;
mod address_book;
mod channel_filter;
mod driver;
mod handshake;
mod links;
mod log_throttle;
mod packet_key;
mod protocol;
mod routed_packet;
#[cfg(feature = "testing")]
pub mod testing;

pub use activity::ActivityTimer;
pub use address_book::{AddressBook, PeerAddress};
pub use channel_filter::ChannelFilter;
pub use driver::TransportDriver;
pub use handshake::ProtocolVersion;
pub use links::{ReceiveOutcome, UnicastLinks};
pub use log_throttle::LogThrottle;
pub use packet_key::{PacketKey, source_context};
pub use protocol::{Outbox, PacketSource, TransportParams, TransportProtocol};
pub use routed_packet::{OriginTable, RoutedPacket};
