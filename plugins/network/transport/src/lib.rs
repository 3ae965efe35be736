//! What the transports on UDP share. It is no module: each of them links it.
//!
//! A transport is a [`TransportProtocol`], which does no I/O, inside a [`TransportDriver`], which does. Those that use
//! unicast talk over [`UnicastLinks`], pass on [`RoutedPacket`]s, and remember whom to call in a [`AddressBook`].

mod address_book;
mod driver;
mod links;
mod packet_key;
mod protocol;
mod routed_packet;
#[cfg(feature = "testing")]
pub mod testing;

pub use address_book::{AddressBook, PeerAddress};
pub use driver::TransportDriver;
pub use links::{ProtocolVersion, ReceiveOutcome, UnicastLinks};
pub use packet_key::{PacketKey, source_context};
pub use protocol::{ActivityTimer, Outbox, PacketSource, TransportParams, TransportProtocol};
pub use routed_packet::{ChannelFilter, OriginTable, RoutedPacket};
