//! A node's position in a tree, and the ordering of labels that prevents routing loops.
//!
//! A node takes a parent only if the parent's [`TreeLabel`] is greater than its own, and its label
//! then stays below the parent's. A label never decreases while its node has children. So labels
//! increase along every chain of parents, whatever is lost or late, and no chain can be a cycle.
//!
//! The order of the fields in these types is both their wire format and their order of comparison.

use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::time::Duration;

/// How far from the core a node may be and still have children. The limits of the node that founds
/// a tree hold for the whole tree, and pass to its later cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TreeLimits {
    /// The greatest depth of any node, in hops from the core.
    pub(crate) depth: u8,
    /// The greatest one-way delay from a forwarder to the core. Hamza-Lup calls this MaxValue.
    pub(crate) delay: Duration,
}

/// The election term of a core, which goes up by one each time that a lost core is succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CoreTerm(u32);

impl CoreTerm {
    /// The term of a tree founded by a node that joined no other. Any real session outranks it.
    pub(crate) const ALONE: Self = Self(0);
    /// The term of the tree that a session's host founds.
    pub(crate) const HOST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// A node's claim to be the core, which also identifies its tree. When two trees meet, both merge
/// under the greater claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CoreClaim {
    pub(crate) term: CoreTerm,
    /// Whether an active node has taken over as the core. Only the first active node does so.
    pub(crate) has_acted: bool,
    pub(crate) peer: PeerId,
    pub(crate) limits: TreeLimits,
}

/// The value that orders nodes for loop freedom: a parent's label is greater than its child's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TreeLabel {
    pub(crate) core: CoreClaim,
    /// The core's clock as last heard, in ticks of 100 ms. It stops advancing in a subtree that is
    /// cut off, so that every node outside that subtree soon has a greater label.
    pub(crate) core_clock: u32,
    pub(crate) depth: Reverse<u8>,
}

/// What a node advertises about its place in a tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TreePosition {
    pub(crate) label: TreeLabel,
    /// The one-way delay to the core, summed over the hops.
    pub(crate) delay: Duration,
    /// The core's address. It is `None` at the core itself, which does not know how others reach it.
    pub(crate) core_address: Option<Address>,
    /// Whether the path to the core is believed to be unbroken.
    pub(crate) is_rooted: bool,
}

impl TreePosition {
    pub(crate) fn of_core(core: CoreClaim) -> Self {
        let label = TreeLabel { core, core_clock: 0, depth: Reverse(0) };
        Self { label, delay: Duration::ZERO, core_address: None, is_rooted: true }
    }

    /// The position of a child of this node, which reaches this node at `parent_address`.
    pub(crate) fn child_position(self, parent_address: Address, round_trip: Duration) -> Self {
        Self {
            label: TreeLabel { depth: Reverse(self.depth().saturating_add(1)), ..self.label },
            delay: self.delay.saturating_add(round_trip / 2),
            core_address: self.core_address.or(Some(parent_address)),
            ..self
        }
    }

    pub(crate) fn core(self) -> CoreClaim {
        self.label.core
    }

    pub(crate) fn depth(self) -> u8 {
        self.label.depth.0
    }

    /// The tree limit that forbids a node at this position to have children, if any.
    pub(crate) fn exceeded_limit(self) -> Option<JoinRefusal> {
        let limits = self.core().limits;
        if self.depth() >= limits.depth {
            Some(JoinRefusal::TooDeep)
        } else if self.delay > limits.delay {
            Some(JoinRefusal::TooFar)
        } else {
            None
        }
    }
}

/// Decides which of two border nodes between one LAN and one tree stays in the tree: the greater rank,
/// which is the one nearer the core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BorderRank {
    /// Identifies the tree that the border node is in.
    pub core: CoreClaim,
    pub(crate) depth: Reverse<u8>,
    pub(crate) peer: PeerId,
}

/// Why a node does not accept another child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum JoinRefusal {
    /// The node has `cbt.children` children.
    Full,
    /// The node is at the tree's depth limit.
    TooDeep,
    /// The node's delay to the core is over the tree's limit.
    TooFar,
}

impl JoinRefusal {
    /// The end of a warning that begins "The participants in reach".
    pub(crate) fn warning_clause(self) -> &'static str {
        match self {
            Self::Full => "have all the children that they allow; they can raise cbt.children",
            Self::TooDeep => "are full, or as deep in it as allowed; the host can raise cbt.depth",
            Self::TooFar => "are full, or too far from its core; the host can raise cbt.max_delay",
        }
    }
}
