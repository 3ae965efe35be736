//! The identity of the participants in a session.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Identifies a participant (a peer) for one run of their program. A restart gives a new id.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(any(not(target_family = "wasm"), feature = "kernel"), derive(abi_stable::StableAbi))]
pub struct PeerId(pub u64);

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A member of the session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Participant {
    /// The participant's id, which is also the `from` of their messages.
    pub id: PeerId,
    /// The display name that the participant chose.
    pub name: String,
}

impl Participant {
    /// Creates a participant, as a session or a test does.
    pub fn new(id: PeerId, name: String) -> Self {
        Self { id, name }
    }
}
