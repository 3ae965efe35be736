//! What is known of one object. Each field only ever grows, in an order that everyone shares, so
//! entries can be merged in any order, any number of times, with the same result.

use crate::table::stable_hash;
use madake_module::{Result, Time};
use madake_world::directory::{Checkpoint, Description, Grip, MAX_STATE, Ownership, Term, Version};
use madake_world::{Lag, PeerId, cells::Cell};
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 200;
const MAX_DESCRIPTION_BYTES: usize = 256 << 10;

/// The greater of two claims wins: by term, and then by owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) term: Term,
    pub(crate) owner: Option<PeerId>,
    pub(crate) grip: Grip,
    pub(crate) offered_to: Option<PeerId>,
}

impl Claim {
    pub(crate) fn ownership(self) -> Ownership {
        let Self { term, owner, grip, offered_to } = self;
        Ownership { owner: owner.into(), grip, offered_to: offered_to.into(), term }
    }

    /// What follows this claim when a user acts.
    pub(crate) fn taken_by(self, owner: PeerId, grip: Grip) -> Self {
        let term = Term { actions: self.term.actions.saturating_add(1), ..self.term };
        Self { term, owner: Some(owner), grip, offered_to: None }
    }

    /// What follows it otherwise.
    pub(crate) fn passed_to(self, owner: Option<PeerId>) -> Self {
        let term = Term { adoptions: self.term.adoptions.saturating_add(1), ..self.term };
        Self { term, owner, grip: Grip::None, offered_to: None }
    }

    /// Two steps, to outweigh an acceptance that is on its way.
    pub(crate) fn seized_by(self, owner: PeerId) -> Self {
        self.passed_to(None).passed_to(Some(owner))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedState {
    pub(crate) version: Version,
    /// When it was saved, on the clock of whoever holds or sends this value.
    pub(crate) time: Time,
    pub(crate) lag: Lag,
    #[serde(with = "serde_bytes")]
    pub(crate) state: Vec<u8>,
}

/// The cell that an object has moved to. The greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Relocation {
    pub(crate) moves: u64,
    pub(crate) cell: Cell,
}

/// Also the form of a change: an entry with only the fields that changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DirectoryEntry {
    /// A tombstone: it outweighs everything else.
    pub(crate) removed: bool,
    /// Absent while news of the object has overtaken its announcement.
    pub(crate) description: Option<Description>,
    pub(crate) claim: Claim,
    pub(crate) saved: Option<SavedState>,
    /// None while it is where it was put. In a cell that it has left, little else remains.
    pub(crate) relocation: Option<Relocation>,
    /// Whether it belongs to a participant, and so need not outlast them.
    pub(crate) is_personal: bool,
}

impl DirectoryEntry {
    pub(crate) fn has_left(&self, cell: Cell) -> bool {
        self.relocation.is_some_and(|it| it.cell != cell)
    }

    /// What says no more than where it is.
    pub(crate) fn forwarding_stub(&self) -> Self {
        Self { relocation: self.relocation, is_personal: self.is_personal, ..Self::default() }
    }

    /// Whether it differs from what any participant reads in the session's bundle.
    pub(crate) fn differs_from_bundle(&self) -> bool {
        self.removed
            || self.claim != Claim::default()
            || self.edition() > Some((0, 0))
            || self.relocation.is_some()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.description.is_some()
    }

    /// The greater wins. The fingerprint decides between two upgrades made at once.
    pub(crate) fn edition(&self) -> Option<(u32, u64)> {
        // A listed object's URLs differ with where each participant got the session.
        let rank =
            |it: &Description| (it.edition, if it.edition == 0 { 0 } else { stable_hash(it) });
        self.description.as_ref().map(rank)
    }

    pub(crate) fn version(&self) -> Option<Version> {
        self.saved.as_ref().map(|saved| saved.version)
    }

    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        let SavedState { version, time, lag, state } = self.saved.as_ref()?;
        Some(Checkpoint {
            version: *version,
            arrived: *time,
            lag: *lag,
            state: state.clone().into(),
        })
    }

    /// The bytes of its description and of its saved state.
    pub(crate) fn sizes(&self) -> [usize; 2] {
        let measure =
            |it| postcard::serialize_with_flavor(it, postcard::ser_flavors::Size::default()).ok();
        [
            self.description.as_ref().and_then(measure),
            self.saved.as_ref().map(|saved| saved.state.len()),
        ]
        .map(Option::unwrap_or_default)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.is_personal |= other.is_personal;
        if self.removed || other.removed {
            *self = Self { removed: true, is_personal: self.is_personal, ..Self::default() };
            return;
        }
        self.relocation = self.relocation.max(other.relocation);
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
        let [description_size, state_size] = self.sizes();
        if state_size > MAX_STATE {
            return Err(format!("an object's saved state may have {MAX_STATE} bytes").into());
        }
        let Some(description) = &self.description else { return Ok(()) };
        if !(1..=MAX_NAME_BYTES).contains(&description.name.len()) {
            Err(format!("an object's name must have 1 to {MAX_NAME_BYTES} bytes").into())
        } else if description_size > MAX_DESCRIPTION_BYTES {
            Err(format!("an object's config and URLs may have {MAX_DESCRIPTION_BYTES} bytes")
                .into())
        } else if !description.pose.is_valid() {
            Err("an object's pose must be finite, and its rotation not zero".into())
        } else {
            Ok(())
        }
    }
}
