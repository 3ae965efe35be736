//! The service `transport/1`: unreliable datagrams to a channel or a peer, over any kind of
//! network.

use crate::{Batch, Fidelity, PeerId, cells::Cell, udp::Address};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, interface};
use serde::{Deserialize, Serialize};

/// The size limit of a datagram that a transport is asked to carry, in bytes. With the transport's
/// own header, a packet stays within the 1,200 bytes that every path carries unfragmented.
pub const MAX_DATAGRAM: usize = 1136;

/// Identifies a channel: a topic within a session's traffic, which each participant may subscribe
/// to.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct ChannelId(pub u64);

impl ChannelId {
    /// The channel for peer presence. The module `channels` reserves it for itself.
    pub const PRESENCE: Self = Self(0);
    /// The channel of the environment tier, which replicates the objects and their owners.
    pub const DIRECTORY: Self = Self(1);
    /// The channel for peer-to-peer transfer of bundles.
    pub const BLOBS: Self = Self(2);
    /// The channel for the probes that measure delays and clock offsets.
    pub const PROBES: Self = Self(3);
    /// The channel that assigns participants to relays.
    pub const PARTITION: Self = Self(7);
    /// The channel of the participants' voices, unless the world has cells.
    const VOICE: Self = Self(8);
    /// The channel on which browsers ask for gateways. It shares its multicast group with
    /// [`PRESENCE`](Self::PRESENCE), so subscribing to it costs no socket.
    pub const GATEWAYS: Self = Self(16);
    /// The channel on which participants tell each other of the session's relay. It shares that group too.
    pub const RELAY: Self = Self(32);
    /// The channel on which a participant says that it is presenting. It shares that group too.
    pub const PRESENTING: Self = Self(48);
    /// The channel on which the owner hands out roles and keys. The module `channels` reserves it for
    /// itself. It shares that group too.
    pub const ACCESS: Self = Self(64);
    /// The channel of the chat. It shares that group too.
    pub const CHAT: Self = Self(80);
    /// The first channel for third-party services. Madake never uses the channels from here up to
    /// [`FIRST_OF_CELLS`](Self::FIRST_OF_CELLS).
    pub const FIRST_FREE: Self = Self(1024);
    /// The first channel of the grid's cells, which take all higher ids, four to each cell. The
    /// channels of any 32 by 32 cells have distinct remainders when divided by this number.
    pub const FIRST_OF_CELLS: Self = Self(4096);

    /// The channel that replicates the objects and owners of `cell`.
    pub const fn directory(cell: Cell) -> Self {
        if cell.0 == Cell::WHOLE.0 { Self::DIRECTORY } else { Self(cell.0 << 2) }
    }

    /// The channel of the object tier on which the objects in `cell` send messages meant for
    /// `fidelity` and higher levels.
    pub const fn objects(cell: Cell, fidelity: Fidelity) -> Self {
        let first = if cell.0 == Cell::WHOLE.0 { 4 } else { cell.0 << 2 | 1 };
        Self(first + fidelity as u64)
    }

    /// The channel of the voices of those who are in `cell`. The channels repeat after seven cells each
    /// way, and all share one multicast group.
    pub fn voice(cell: Cell) -> Self {
        let Some([x, z]) = cell.coordinates() else { return Self::VOICE };
        let index = 7 * x.rem_euclid(7) + z.rem_euclid(7);
        Self(128 + Self::VOICE.0 + 16 * index as u64)
    }

    /// The grid cell that this channel belongs to, if any.
    pub const fn cell(self) -> Option<Cell> {
        if self.0 >= Self::FIRST_OF_CELLS.0 { Some(Cell(self.0 >> 2)) } else { None }
    }

    /// Whether this channel carries the objects' own messages (the object tier).
    pub const fn is_for_objects(self) -> bool {
        match self.cell() {
            Some(cell) => self.0 != Self::directory(cell).0,
            None => Self::PROBES.0 < self.0 && self.0 < Self::PARTITION.0,
        }
    }
}

/// The recipients of a datagram.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum Destination {
    /// Every subscriber of the channel.
    Channel(ChannelId),
    /// One peer, along the route last passed to `confirm`.
    Peer(PeerId),
}

/// The source address of a received datagram. Only the transport that produced a route interprets
/// it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Route(pub Address);

/// The parameters of the session that a transport carries. They do not let the transport decrypt
/// payloads.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Carriage {
    /// The session's id, from which transports derive addresses. The id is the same for every
    /// participant, and is not secret.
    pub environment: [u8; 16],
    /// A secret key that the participants share, for protecting the transport's own packets.
    pub key: [u8; 32],
    /// The local participant's id.
    pub me: PeerId,
    /// The addresses in the link's `via`, of participants or relays to contact first.
    pub contacts: RVec<RString>,
    /// Whether the world has cells, so that most participants never hear each other.
    pub has_cells: bool,
}

/// A participant's role in the overlay network, after Hamza-Lup's hybrid nodes. It displays as text
/// such as `passive forwarder`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Role {
    /// Whether the participant's objects have sent messages recently.
    pub is_active: bool,
    /// Whether some peers depend on this participant to forward other peers' datagrams.
    pub is_forwarder: bool,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.is_active { "active" } else { "passive" })?;
        f.write_str(if self.is_forwarder { " forwarder" } else { "" })
    }
}

/// A participant's position in a multicast tree.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct TreePlace {
    /// The participant at the root of the tree.
    pub core: PeerId,
    /// The participant's parent. None for the core, and for a participant that has lost its parent.
    pub parent: ROption<PeerId>,
    /// The number of hops to the core.
    pub depth: u32,
    /// The total delay of the hops to the core, in seconds.
    pub delay: f64,
}

/// Diagnostics of how a transport is currently carrying its session.
#[repr(C)]
#[derive(Clone, Debug, Default, StableAbi)]
pub struct Status {
    /// One word for the way that datagrams travel, such as `multicast`.
    pub path: RString,
    /// The local participant's role.
    pub role: Role,
    /// The local participant's position, if the transport uses a tree.
    pub place: ROption<TreePlace>,
    /// The peers other than its parent to which this participant sends by unicast. In a tree, these
    /// are its children.
    pub neighbours: RVec<PeerId>,
    /// The number of packets of any kind sent to the network since the start.
    pub packets_sent: u64,
    /// How many of the packets sent carried another participant's datagram.
    pub packets_forwarded: u64,
}

interface! {
    /// Carries one session's datagrams. A transport may lose, duplicate or reorder datagrams. It
    /// may also deliver datagrams that were not subscribed to, including the local participant's
    /// own.
    pub struct Transport = "transport/1";
    pub trait TransportProvider {
        /// Returns the callback that runs when datagrams have arrived.
        fn node(&mut self) -> Result<NodeId>;
        /// Starts carrying a session. This is called once, before any other method except `node`.
        fn open(&mut self, carriage: Carriage) -> Result<()>;
        /// Returns the addresses that a link should give in `via` to lead to this participant.
        fn contacts(&mut self) -> Result<RVec<RString>>;
        /// Lists the multicast groups that the session may use, in order. Empty if the transport
        /// uses no multicast.
        fn groups(&mut self) -> Result<RVec<Address>>;
        /// Subscribes to a channel's datagrams, or unsubscribes.
        fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()>;
        /// Tells the transport that a fresh, authenticated datagram from `peer` has arrived along
        /// `route`, so that the route can be used to reach `peer`.
        fn confirm(&mut self, peer: PeerId, route: Route) -> Result<()>;
        /// Tells the transport that `peer` has left.
        fn forget(&mut self, peer: PeerId) -> Result<()>;
        /// Tells the transport the heartbeat interval: the seconds for which a participant may send
        /// nothing to everyone. The interval starts at one second, and grows in a crowd. With a
        /// longer interval, a datagram may be addressed to a peer that has not been heard yet.
        fn note_beat(&mut self, seconds: f64) -> Result<()>;
        /// Tells the transport that a local object is sending messages, which makes this
        /// participant active.
        fn note_action(&mut self) -> Result<()>;
        /// Sends datagrams, each of at most [`MAX_DATAGRAM`] bytes.
        fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()>;
        /// Appends the received datagrams to `into`, each with its route.
        fn receive(&mut self, into: &mut Batch<Route>) -> Result<()>;
        /// Returns diagnostics for display to the user. No behaviour may depend on them.
        fn status(&mut self) -> Result<Status>;
    }
}
