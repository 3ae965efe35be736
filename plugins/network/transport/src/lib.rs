//! What the transports on UDP share. It is no module: each of them links it.
//!
//! A transport is a [`Protocol`], which does no I/O, inside a [`Carrier`], which does. Those that use
//! unicast talk over [`Links`], pass on [`Parcel`]s, and remember whom to call in a [`Book`].

mod book;
mod key;
mod links;
mod module;
mod parcel;
#[cfg(feature = "pretend")]
pub mod pretend;
mod protocol;

pub use book::{Book, Contact};
pub use key::{Key, sent_from};
pub use links::{Dialect, Links, Received};
pub use module::Carrier;
pub use parcel::{Origins, Parcel, Wants};
pub use protocol::{Activity, Arrival, Beginning, Outbox, Protocol};
