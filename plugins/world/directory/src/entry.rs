//! What is known of one object. Each field only ever grows, in an order that everyone shares, so
//! entries can be merged in any order, any number of times, with the same result.

use crate::table::fingerprint;
use madake_module::{Result, Time};
use madake_world::PeerId;
use madake_world::directory::{Checkpoint, Description, MAX_STATE, Ownership};
use serde::{Deserialize, Serialize};

const MAX_NAME: usize = 200;
const MAX_DESCRIPTION: usize = 256 << 10;

/// The greater of two claims wins. Users' actions count first, so a peer that sat idle and cut
/// off, adopting everything, never overwrites the others' work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) actions: u64,
    pub(crate) adoptions: u64,
    pub(crate) owner: Option<PeerId>,
    pub(crate) held: bool,
}

impl Claim {
    pub(crate) fn ownership(self) -> Ownership {
        Ownership { owner: self.owner.into(), held: self.held }
    }
}

/// The greater of two versions of a saved state wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Version {
    /// The author's claim, when it saved.
    pub(crate) claim: Claim,
    /// When it saved, on its own clock.
    pub(crate) stamp: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub(crate) version: Version,
    /// When it was saved, on the clock of whoever holds or sends this value.
    pub(crate) time: Time,
    pub(crate) state: Vec<u8>,
}

/// Also the form of a change: an entry with only the fields that changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// A tombstone: it outweighs everything else.
    pub(crate) removed: bool,
    /// Absent while news of the object has overtaken its announcement.
    pub(crate) description: Option<Description>,
    pub(crate) claim: Claim,
    pub(crate) saved: Option<Saved>,
}

impl Entry {
    pub(crate) fn is_live(&self) -> bool {
        self.description.is_some()
    }

    /// The greater wins. The fingerprint decides between two upgrades made at once.
    pub(crate) fn edition(&self) -> Option<(u32, u64)> {
        // A listed object's URLs differ with where each participant got the session.
        let rank =
            |it: &Description| (it.edition, if it.edition == 0 { 0 } else { fingerprint(it) });
        self.description.as_ref().map(rank)
    }

    pub(crate) fn version(&self) -> Option<Version> {
        self.saved.as_ref().map(|saved| saved.version)
    }

    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        let Saved { version, time, state } = self.saved.as_ref()?;
        let (author, state) = (version.claim.owner?, state.clone().into());
        Some(Checkpoint { author, stamp: version.stamp, saved: *time, state })
    }

    pub(crate) fn merge(&mut self, other: Self) {
        if self.removed || other.removed {
            *self = Self { removed: true, ..Self::default() };
            return;
        }
        if other.edition() > self.edition() {
            self.description.clone_from(&other.description);
        }
        if other.version() > self.version() {
            self.saved = other.saved;
        }
        self.claim = self.claim.max(other.claim);
    }

    /// Refuses what is past a limit, or could not be shown.
    pub(crate) fn check(&self) -> Result<()> {
        if self.saved.as_ref().is_some_and(|saved| saved.state.len() > MAX_STATE) {
            return Err(format!("an object's saved state may have {MAX_STATE} bytes").into());
        }
        let Some(description) = &self.description else { return Ok(()) };
        if !(1..=MAX_NAME).contains(&description.name.len()) {
            Err(format!("an object's name must have 1 to {MAX_NAME} bytes").into())
        } else if !postcard::to_stdvec(description).is_ok_and(|all| all.len() <= MAX_DESCRIPTION) {
            Err(format!("an object's config and URLs may have {MAX_DESCRIPTION} bytes").into())
        } else if !description.pose.is_valid() {
            Err("an object's pose must be finite, and its rotation not zero".into())
        } else {
            Ok(())
        }
    }
}
