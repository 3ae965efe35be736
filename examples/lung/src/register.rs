//! A last-writer-wins (LWW) register: a CRDT with which any copy may change a value without asking
//! the owner.

use madake_object::PeerId;
use serde::{Deserialize, Serialize};

/// A replicated value. Of two concurrent changes, every copy keeps the one with the greater change
/// count, and breaks a tie by the greater author id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LwwRegister<T> {
    pub(crate) value: T,
    revision: (u64, Option<PeerId>),
}

impl<T> LwwRegister<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value, revision: (0, None) }
    }

    pub(crate) fn change(&mut self, value: T, author: PeerId) {
        *self = Self { value, revision: (self.revision.0.saturating_add(1), Some(author)) };
    }

    /// Adopts `other` unless it is older, and returns whether it was adopted. An equal revision is
    /// adopted too, because the time at which it was sent may be better known.
    pub(crate) fn merge(&mut self, other: Self) -> bool {
        let is_accepted = !other.is_older_than(self);
        if is_accepted {
            *self = other;
        }
        is_accepted
    }

    /// Makes the next [`merge`](Self::merge) adopt its value, however old that is.
    pub(crate) fn forget_revision(&mut self) {
        self.revision = (0, None);
    }

    pub(crate) fn is_older_than(&self, other: &Self) -> bool {
        self.revision < other.revision
    }
}
