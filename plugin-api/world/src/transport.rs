//! Unreliable datagrams to a channel or a peer, by whatever means.

use crate::{Batch, Fidelity, PeerId, cells::Cell, udp::Address};
use abi_stable::StableAbi;
use madake_module::abi::{ROption, RString, RVec};
use madake_module::{NodeId, interface};
use serde::{Deserialize, Serialize};

/// The most that a transport is asked to carry in one datagram. With a header of its own, it stays
/// within the 1,200 bytes that every path carries whole.
pub const MAX_DATAGRAM: usize = 1136;

/// A part of a session's traffic that a participant can take or leave.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize, StableAbi)]
pub struct ChannelId(pub u64);

impl ChannelId {
    /// Who is present. `channels` keeps it for itself.
    pub const PRESENCE: Self = Self(0);
    /// The environment tier: which objects exist, and who owns them.
    pub const DIRECTORY: Self = Self(1);
    /// Bundles, from peer to peer.
    pub const BLOBS: Self = Self(2);
    /// Probes of delays and clocks.
    pub const PROBES: Self = Self(3);
    /// Which relay each participant is to use.
    pub const PARTITION: Self = Self(7);
    /// Madake never uses this, nor those between it and the cells'. They are for other people's services.
    pub const FIRST_FREE: Self = Self(1024);
    /// This and all above it belong to the cells of a grid, four to each. The channels of any 32 by
    /// 32 cells leave different remainders when divided by it.
    pub const FIRST_OF_CELLS: Self = Self(4096);

    /// A cell's part of the environment tier.
    pub const fn directory(cell: Cell) -> Self {
        if cell.0 == Cell::WHOLE.0 { Self::DIRECTORY } else { Self(cell.0 << 2) }
    }

    /// The object tier: what the objects in a cell send for this fidelity and the higher ones.
    pub const fn objects(cell: Cell, fidelity: Fidelity) -> Self {
        let first = if cell.0 == Cell::WHOLE.0 { 4 } else { cell.0 << 2 | 1 };
        Self(first + fidelity as u64)
    }

    /// The cell of a grid that it belongs to, if any.
    pub const fn cell(self) -> Option<Cell> {
        if self.0 >= Self::FIRST_OF_CELLS.0 { Some(Cell(self.0 >> 2)) } else { None }
    }

    /// Whether it belongs to the object tier.
    pub const fn is_for_objects(self) -> bool {
        match self.cell() {
            Some(cell) => self.0 != Self::directory(cell).0,
            None => Self::PROBES.0 < self.0 && self.0 < Self::PARTITION.0,
        }
    }
}

/// Whom a datagram is for.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, StableAbi)]
pub enum Destination {
    /// Everyone who has subscribed to the channel.
    Channel(ChannelId),
    /// One peer, along its confirmed route.
    Peer(PeerId),
}

/// Where a datagram came from. Only its transport reads it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Route(pub Address);

/// What a transport knows of the session that it carries. It cannot read the payloads.
#[repr(C)]
#[derive(Clone, StableAbi)]
pub struct Carriage {
    /// The same for every participant and safe to show: addresses derive from it.
    pub environment: [u8; 16],
    /// A secret that the participants share, for the transport's own packets.
    pub key: [u8; 32],
    /// This participant.
    pub me: PeerId,
    /// The link's `via`.
    pub contacts: RVec<RString>,
    /// Whether the world has cells, so that most participants never hear each other.
    pub has_cells: bool,
}

/// What a participant does for the others (Hamza-Lup's hybrid nodes). It reads as `passive forwarder`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct Role {
    /// Its objects have lately had something to say.
    pub is_active: bool,
    /// Some depend on it for the others' datagrams.
    pub is_forwarder: bool,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.is_active { "active" } else { "passive" })?;
        f.write_str(if self.is_forwarder { " forwarder" } else { "" })
    }
}

/// Where a participant is in a tree.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, StableAbi)]
pub struct TreePlace {
    /// The root.
    pub core: PeerId,
    /// None for the core, and for whoever has lost its parent.
    pub parent: ROption<PeerId>,
    /// The hops to the core.
    pub depth: u32,
    /// The seconds that they take together.
    pub delay: f64,
}

/// How a transport is carrying its session now.
#[repr(C)]
#[derive(Clone, Debug, Default, StableAbi)]
pub struct Status {
    /// A word for the way that datagrams take, such as `multicast`.
    pub path: RString,
    /// This participant's.
    pub role: Role,
    /// If it is in a tree.
    pub place: ROption<TreePlace>,
    /// Whom else than its parent it sends to by unicast: its children, in a tree.
    pub neighbours: RVec<PeerId>,
    /// What has gone onto the network since the start, for any reason.
    pub packets_sent: u64,
    /// Those of them that carried somebody else's datagram.
    pub packets_forwarded: u64,
}

interface! {
    /// Carries one session. It may lose, repeat or reorder datagrams, and deliver ones that nobody
    /// asked for, our own included.
    pub struct Transport = "transport/1";
    pub trait TransportProvider {
        /// Runs when datagrams have come.
        fn node(&mut self) -> Result<NodeId>;
        /// Starts carrying. It is called once, before anything else but `node`.
        fn open(&mut self, carriage: Carriage) -> Result<()>;
        /// What a link should say in `via` to lead to this participant.
        fn contacts(&mut self) -> Result<RVec<RString>>;
        /// The multicast groups that the session may use, in order, if it uses any.
        fn groups(&mut self) -> Result<RVec<Address>>;
        /// Starts or stops taking a channel's datagrams.
        fn subscribe(&mut self, channel: ChannelId, wanted: bool) -> Result<()>;
        /// A fresh, authentic datagram of `peer` has come along `route`.
        fn confirm(&mut self, peer: PeerId, route: Route) -> Result<()>;
        /// `peer` has left.
        fn forget(&mut self, peer: PeerId) -> Result<()>;
        /// From now on a participant may say nothing to everyone for so many seconds. It is one
        /// at first, and more in a crowd. A peer may then be sent to before it has been heard.
        fn note_beat(&mut self, seconds: f64) -> Result<()>;
        /// An object here has something to say.
        fn note_action(&mut self) -> Result<()>;
        /// Each has at most [`MAX_DATAGRAM`] bytes.
        fn send(&mut self, datagrams: &Batch<Destination>) -> Result<()>;
        /// Appends the datagrams that have come.
        fn receive(&mut self, into: &mut Batch<Route>) -> Result<()>;
        /// For the user to see. Nothing may depend on it.
        fn status(&mut self) -> Result<Status>;
    }
}
