//! The service `channels/1`: peer presence, and encrypted publish-subscribe messaging, reliable or
//! unreliable.

use crate::{Batch, PeerId};
use abi_stable::StableAbi;
use madake_module::abi::{RSlice, RString, RVec};
use madake_module::{NodeId, Time, interface};

pub use crate::transport::ChannelId;

/// The size limit of an unreliable message, in bytes, set so that it fits in one datagram.
pub const MAX_UNRELIABLE: usize = 1056;
/// The size limit of a reliable message, in bytes.
pub const MAX_RELIABLE: usize = 2 << 20;

/// The recipients and the delivery guarantee of a message.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Delivery {
    /// Delivers to every subscriber at most once. The message may be lost.
    Unreliable,
    /// Delivers to one subscriber at most once. The message may be lost.
    UnreliableTo(PeerId),
    /// Delivers to every subscriber exactly once and in order, or else reports a
    /// [`Gap`](Event::Gap) to that subscriber.
    Reliable,
    /// Delivers reliably to one subscriber, in a stream that is ordered separately from `Reliable`
    /// messages.
    ReliableTo(PeerId),
}

/// The metadata of a received message.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Envelope {
    /// The peer that sent the message.
    pub from: PeerId,
    /// When the message was first sent, on the sender's clock. Stamps order one sender's messages.
    pub stamp: Time,
    /// When the message arrived, on the local clock, less any time that it spent queued or waiting
    /// for retransmission.
    pub arrived: Time,
    /// Whether the message was sent reliably.
    pub is_reliable: bool,
}

/// A participant in the session.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub struct Peer {
    /// The participant's id, which is new for each run of their program.
    pub id: PeerId,
    /// The display name that the participant chose.
    pub name: RString,
}

/// The reason why a peer is no longer present.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub enum Parting {
    /// The peer announced that it was leaving.
    Goodbye,
    /// The peer timed out, and may come back.
    Silence,
    /// The peer timed out in a world with cells, where it has most likely moved out of range. It
    /// may come back.
    Distance,
}

/// A change in a peer's presence, or a loss in its reliable stream.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
pub enum Event {
    /// A peer has proved that it is live and holds the session's link, or has come back after a
    /// timeout.
    PeerJoined(Peer),
    /// A peer has left or timed out.
    PeerLeft(Peer, Parting),
    /// Some of this peer's reliable messages on this channel are lost for good: they can no longer
    /// be retransmitted, or predate the local subscription. Its later messages will be delivered.
    Gap(PeerId, ChannelId),
}

/// Traffic counters, totalled since the module started.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Traffic {
    /// The number of datagrams passed to the transport.
    pub datagrams_sent: u64,
    /// The total size of the datagrams sent, in bytes.
    pub bytes_sent: u64,
    /// The number of authentic datagrams received from other peers.
    pub datagrams_received: u64,
    /// The total size of the authentic datagrams received, in bytes.
    pub bytes_received: u64,
    /// The number of datagrams dropped as malformed, forged or replayed, or because their sender
    /// had not yet proved itself.
    pub datagrams_dropped: u64,
    /// The number of NACKs sent: requests to retransmit missing segments.
    pub requests_sent: u64,
    /// The number of segments of reliable messages that were retransmitted.
    pub repairs_sent: u64,
    /// The number of [`Event::Gap`]s reported.
    pub gaps: u64,
}

interface! {
    /// Sends and receives the session's messages, over whichever transport is in use.
    pub struct Channels = "channels/1";
    pub trait ChannelsProvider {
        /// Returns the callback that runs when messages or events have arrived. For the objects'
        /// messages, see [`ObjectTraffic`].
        fn node(&mut self) -> Result<NodeId>;
        /// Returns the events of the current run of `node`.
        fn events(&mut self) -> Result<RVec<Event>>;
        /// Returns the local participant, whose name is the setting `channels.name`.
        fn me(&mut self) -> Result<Peer>;
        /// Returns the session's unique id. The id is not secret.
        fn environment(&mut self) -> Result<[u8; 16]>;
        /// Lists the other participants who are present and have not said goodbye. In a world with
        /// cells the list holds only nearby peers, and messages may also come from others.
        fn peers(&mut self) -> Result<RVec<Peer>>;
        /// Whether the world has cells or a crowd. If so, avoid any request that every peer
        /// answers.
        fn is_large(&mut self) -> Result<bool>;
        /// In a world with cells, makes this participant present to the subscribers of any of these
        /// channels.
        fn appear_on(&mut self, channels: RSlice<'_, ChannelId>) -> Result<()>;
        /// Subscribes to a channel, or unsubscribes. Each channel may have only one local consumer.
        fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()>;
        /// Queues a message, stamped with the current time, to be sent at the end of this turn.
        /// Fails only if the message is too long.
        fn send(&mut self, channel: ChannelId, delivery: Delivery, message: RSlice<'_, u8>) -> Result<()>;
        /// Returns how many bytes sent to `peer` alone are still unacknowledged. For backpressure,
        /// stop answering requests while this is high: `node` runs when it falls.
        fn backlog(&mut self, channel: ChannelId, peer: PeerId) -> Result<usize>;
        /// Appends the messages received on `channel` to `into`.
        fn receive(&mut self, channel: ChannelId, into: &mut Batch<Envelope>) -> Result<()>;
        /// Returns the traffic counters.
        fn traffic(&mut self) -> Result<Traffic>;
    }
}

interface! {
    /// Announces the datagrams of the objects' channels. They are most of a session's traffic and
    /// concern one consumer, so by themselves they do not run [`Channels::node`].
    pub struct ObjectTraffic = "object-traffic/1";
    pub trait ObjectTrafficProvider {
        /// Sets the callback that is woken when only the objects' channels have had datagrams. When
        /// others have too, [`Channels::node`] runs instead, so `reader` must also come after that.
        fn set_reader(&mut self, reader: NodeId) -> Result<()>;
    }
}
