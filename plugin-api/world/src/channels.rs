//! Peers, and sealed messages between them.

use crate::{Batch, PeerId};
use abi_stable::StableAbi;
use madake_module::abi::{RSlice, RString, RVec};
use madake_module::{NodeId, Time, interface};

pub use crate::transport::ChannelId;

/// The longest unreliable message: it must fit in a datagram.
pub const MAX_UNRELIABLE: usize = 1056;
/// The longest reliable message.
pub const MAX_RELIABLE: usize = 2 << 20;

/// How a message travels.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Delivery {
    /// To every subscriber, once at most.
    Unreliable,
    /// Likewise to one subscriber.
    UnreliableTo(PeerId),
    /// To every subscriber, once and in order; or they get a [`Gap`](Event::Gap).
    Reliable,
    /// Likewise to one subscriber, in an order of its own.
    ReliableTo(PeerId),
}

/// What comes with a message.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Envelope {
    /// The sender.
    pub from: PeerId,
    /// When it was first sent, on the sender's clock. This orders one sender's messages.
    pub stamp: Time,
    /// When it came, on our clock, less any time that it waited for its turn or for a repair.
    pub arrived: Time,
    /// Whether it came reliably.
    pub is_reliable: bool,
}

/// A participant.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Peer {
    /// This run of theirs.
    pub id: PeerId,
    /// The name that they chose.
    pub name: RString,
}

/// How a peer has gone.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Parting {
    /// It has said so.
    Goodbye,
    /// It is no longer heard, and may come back.
    Silence,
    /// Likewise in a world with cells, where it has most likely moved out of range.
    Distance,
}

/// A change among the peers.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Event {
    /// A peer has proved that it is here now and holds the link, or has come back.
    PeerJoined(Peer),
    /// A peer has gone.
    PeerLeft(Peer, Parting),
    /// Reliable messages of this peer on this channel are beyond repair, or are from before we
    /// listened. Whatever the peer sends from now on will come.
    Gap(PeerId, ChannelId),
}

/// Counts since the start.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Traffic {
    /// Datagrams given to the transport.
    pub datagrams_sent: u64,
    /// Their size.
    pub bytes_sent: u64,
    /// Authentic datagrams of others.
    pub datagrams_received: u64,
    /// Their size.
    pub bytes_received: u64,
    /// Datagrams that were malformed, forged or replayed, or whose sender had not proved itself.
    pub datagrams_dropped: u64,
    /// Requests for pieces that did not come.
    pub requests_sent: u64,
    /// Pieces of reliable messages sent again.
    pub repairs_sent: u64,
    /// See [`Event::Gap`].
    pub gaps: u64,
}

interface! {
    /// The session's messages, on whichever transport.
    pub struct Channels = "channels/1";
    pub trait ChannelsProvider {
        /// Runs when messages or events have come.
        fn node(&mut self) -> Result<NodeId>;
        /// What this run of `node` has brought.
        fn events(&mut self) -> Result<RVec<Event>>;
        /// This participant, named by the setting `channels.name`.
        fn me(&mut self) -> Result<Peer>;
        /// What tells this session from all others. It is safe to show.
        fn environment(&mut self) -> Result<[u8; 16]>;
        /// The others who are present, and have not said goodbye. In a world with cells they are
        /// only those who are near, and messages may also come from others.
        fn peers(&mut self) -> Result<RVec<Peer>>;
        /// Whether the world has cells or a crowd, so that nobody should ask something of everybody.
        fn is_large(&mut self) -> Result<bool>;
        /// In a world with cells, makes us a peer of those who take any of these channels.
        fn appear_on(&mut self, channels: RSlice<'_, ChannelId>) -> Result<()>;
        /// Starts or stops taking a channel's messages. A channel has one consumer.
        fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()>;
        /// Sends a message at the end of this turn, stamped with the present time. It fails only
        /// if the message is too long.
        fn send(&mut self, channel: ChannelId, delivery: Delivery, message: RSlice<'_, u8>) -> Result<()>;
        /// How many bytes sent to `peer` alone it has not confirmed. Whoever answers requests waits
        /// while this is high: `node` runs when it falls.
        fn backlog(&mut self, channel: ChannelId, peer: PeerId) -> Result<usize>;
        /// Appends the messages that have come on a channel.
        fn receive(&mut self, channel: ChannelId, into: &mut Batch<Envelope>) -> Result<()>;
        /// What has been sent and received.
        fn traffic(&mut self) -> Result<Traffic>;
    }
}
