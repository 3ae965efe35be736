//! A value that anyone may change, with no owner to ask.

use madake_object::PeerId;
use serde::{Deserialize, Serialize};

/// Of two changes, all copies keep the one with the greater count, and then the greater author.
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

    /// Returns whether it has taken the other. It takes an equal one too, whose time may be better known.
    pub(crate) fn merge(&mut self, other: Self) -> bool {
        let is_accepted = !other.is_older_than(self);
        if is_accepted {
            *self = other;
        }
        is_accepted
    }

    pub(crate) fn is_older_than(&self, other: &Self) -> bool {
        self.revision < other.revision
    }
}
