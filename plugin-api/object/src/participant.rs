use serde::{Deserialize, Serialize};
use std::fmt;

/// One run of one participant's program.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(Serialize, Deserialize)]
#[cfg_attr(not(target_family = "wasm"), derive(abi_stable::StableAbi))]
pub struct PeerId(pub u64);

impl fmt::Display for PeerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Somebody in the session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Participant {
    /// The `from` of their messages.
    pub id: PeerId,
    /// The name that they chose.
    pub name: String,
}

impl Participant {
    /// A participant with these fields.
    pub fn new(id: PeerId, name: String) -> Self {
        Self { id, name }
    }
}
