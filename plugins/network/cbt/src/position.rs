//! Where a node is, and the order that rules out loops.
//!
//! A node takes a parent only if the parent's [`TreeLabel`] is greater than its own, and its label then
//! stays below the parent's. A label never falls while its node has children. So labels rise along
//! every chain of parents, whatever is lost or late, and no chain can come back to its start.

use madake_world::{PeerId, udp::Address};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::time::Duration;

/// Those of the node that founded a tree hold for all of it, and pass to its later cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TreeLimits {
    pub(crate) depth: u8,
    /// The dissertation's MaxValue.
    pub(crate) delay: Duration,
}

/// How many cores a tree has had in succession.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CoreTerm(u32);

impl CoreTerm {
    /// That of a node that has found nobody.
    pub(crate) const ALONE: Self = Self(0);
    pub(crate) const HOST: Self = Self(1);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// A node's claim to be the core. When two trees meet, the greater claim takes both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CoreClaim {
    pub(crate) term: CoreTerm,
    /// Whether the tree has had an active node. Until then, the first one takes over.
    pub(crate) has_acted: bool,
    pub(crate) peer: PeerId,
    pub(crate) limits: TreeLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TreeLabel {
    pub(crate) core: CoreClaim,
    /// The core's clock, as last heard. It stops in a branch that is cut off, so that any node
    /// outside the branch soon has a greater label.
    pub(crate) core_clock: u32,
    pub(crate) depth: Reverse<u8>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TreePosition {
    pub(crate) label: TreeLabel,
    /// Accumulated on the way to the core.
    pub(crate) delay: Duration,
    /// None at the core, which does not know how others reach it.
    pub(crate) core_address: Option<Address>,
    /// Whether every node on the way is thought to have a parent.
    pub(crate) is_rooted: bool,
}

impl TreePosition {
    pub(crate) fn of_core(core: CoreClaim) -> Self {
        let label = TreeLabel { core, core_clock: 0, depth: Reverse(0) };
        Self { label, delay: Duration::ZERO, core_address: None, is_rooted: true }
    }

    /// That of a child, which reaches this node at `address`.
    pub(crate) fn below(self, address: Address, round_trip: Duration) -> Self {
        Self {
            label: TreeLabel { depth: Reverse(self.depth().saturating_add(1)), ..self.label },
            delay: self.delay.saturating_add(round_trip / 2),
            core_address: self.core_address.or(Some(address)),
            ..self
        }
    }

    pub(crate) fn core(self) -> CoreClaim {
        self.label.core
    }

    pub(crate) fn depth(self) -> u8 {
        self.label.depth.0
    }

    /// Why a node here may not forward, if it may not.
    pub(crate) fn exceeded_limit(self) -> Option<JoinRefusal> {
        let limits = self.core().limits;
        let is_too_deep = self.depth() >= limits.depth;
        is_too_deep
            .then_some(JoinRefusal::TooDeep)
            .or((self.delay > limits.delay).then_some(JoinRefusal::TooFar))
    }
}

/// Tells which of two nodes should stay in a tree when one of them is enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GatewayRank {
    /// Of the tree.
    pub core: CoreClaim,
    pub(crate) depth: Reverse<u8>,
    pub(crate) peer: PeerId,
}

/// Why a node does not take a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum JoinRefusal {
    Full,
    TooDeep,
    TooFar,
}

impl JoinRefusal {
    pub(crate) fn explain(self) -> &'static str {
        match self {
            Self::Full => "have all the children that they allow; they can raise cbt.children",
            Self::TooDeep => "are full, or as deep in it as allowed; the host can raise cbt.depth",
            Self::TooFar => "are full, or too far from its core; the host can raise cbt.max_delay",
        }
    }
}
