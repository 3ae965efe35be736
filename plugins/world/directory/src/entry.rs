//! An object's directory entry, which is a state-based CRDT.
//!
//! Each field only ever grows, in a total order that all participants share. So entries can be
//! merged in any order, any number of times, with the same result.

use crate::hash::stable_hash;
use madake_module::{Result, Time};
use madake_world::directory::{
    Checkpoint, Description, Edit, Grip, MAX_NAME_BYTES, MAX_STATE, ObjectCopy, ObjectId,
    Ownership, Term, Version,
};
use madake_world::{Lag, PeerId, cells::Cell, channels::Envelope};
use serde::{Deserialize, Serialize};

const MAX_DESCRIPTION_BYTES: usize = 256 << 10;
/// A saved state remembers the edits of this many authors.
const MAX_EDITS: usize = 8;

/// Who owns an object. The greater of two claims wins: by term, and then by owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub(crate) term: Term,
    pub(crate) owner: Option<PeerId>,
    pub(crate) grip: Grip,
    /// The peer that the owner has offered to hand the object over to.
    pub(crate) offered_to: Option<PeerId>,
}

impl Claim {
    pub(crate) fn ownership(self) -> Ownership {
        let Self { term, owner, grip, offered_to } = self;
        Ownership { owner: owner.into(), grip, offered_to: offered_to.into(), term }
    }

    /// The claim that follows this one when a user acts on the object.
    pub(crate) fn taken_by(self, owner: PeerId, grip: Grip) -> Self {
        let term = Term { actions: self.term.actions.saturating_add(1), ..self.term };
        Self { term, owner: Some(owner), grip, offered_to: None }
    }

    /// The claim that follows this one in an adoption, a release or a step of a hand-over.
    pub(crate) fn passed_to(self, owner: Option<PeerId>) -> Self {
        let term = Term { adoptions: self.term.adoptions.saturating_add(1), ..self.term };
        Self { term, owner, grip: Grip::None, offered_to: None }
    }

    /// The claim for a take-over or a lapsed offer. It advances the term twice, so that it wins
    /// over an acceptance that is still in flight.
    pub(crate) fn seized_by(self, owner: PeerId) -> Self {
        self.passed_to(None).passed_to(Some(owner))
    }
}

/// An object's state as an owner saved it. The greater version wins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedState {
    pub(crate) version: Version,
    /// When the state was saved, on the clock of the participant that stores or sends this value.
    pub(crate) time: Time,
    pub(crate) lag: Lag,
    /// A version vector: the latest edit of each recent author, the oldest first.
    pub(crate) edits: Vec<Edit>,
    #[serde(with = "serde_bytes")]
    pub(crate) state: Vec<u8>,
}

impl SavedState {
    pub(crate) fn record_edit(&mut self, edit: Edit) {
        self.edits.retain(|earlier| earlier.author != edit.author);
        if self.edits.len() >= MAX_EDITS {
            self.edits.remove(0);
        }
        self.edits.push(edit);
    }

    /// Whether this state was saved with knowledge of `edit`, or the list is too short to tell.
    pub(crate) fn follows(&self, edit: Edit) -> bool {
        let is_forgotten = self.edits.len() == MAX_EDITS && self.edits[0].actions > edit.actions;
        let is_later = |known: &Edit| known.author == edit.author && known.actions >= edit.actions;
        is_forgotten || self.edits.iter().any(is_later)
    }
}

/// The cell that an object has moved to. The relocation with more `moves` wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Relocation {
    pub(crate) moves: u64,
    pub(crate) cell: Cell,
}

/// All that the directory knows of one object. A change has the same form, with only the changed
/// fields set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DirectoryEntry {
    /// Whether the entry is a tombstone, which wins over every other entry.
    pub(crate) removed: bool,
    /// `None` in a tombstone or a forwarding stub, and while a later change has overtaken the one
    /// that added the object.
    pub(crate) description: Option<Description>,
    pub(crate) claim: Claim,
    pub(crate) saved: Option<SavedState>,
    /// `None` while the object is in the cell where it was added.
    pub(crate) relocation: Option<Relocation>,
    /// Whether the object belongs to a participant, as an avatar does, and need not outlast them.
    pub(crate) is_personal: bool,
    /// How often the object has been locked or unlocked. It is locked while this is odd.
    pub(crate) lock_changes: u64,
}

impl DirectoryEntry {
    /// Whether the object has moved to another cell than `cell`.
    pub(crate) fn has_left(&self, cell: Cell) -> bool {
        self.relocation.is_some_and(|relocation| relocation.cell != cell)
    }

    /// An entry that says only which cell the object is in. It is what remains in a cell that the
    /// object has left.
    pub(crate) fn forwarding_stub(&self) -> Self {
        Self { relocation: self.relocation, is_personal: self.is_personal, ..Self::default() }
    }

    /// The entry by which `remover` removes this object. It keeps the list of edits, which shows what
    /// the remover had seen.
    pub(crate) fn tombstone(self, remover: Option<PeerId>) -> Self {
        let saved = self.saved.filter(|saved| !saved.edits.is_empty());
        Self {
            removed: true,
            claim: Claim { owner: remover, ..Claim::default() },
            saved: saved.map(|saved| SavedState { state: Vec::new(), ..saved }),
            is_personal: self.is_personal,
            ..Self::default()
        }
    }

    /// Who has removed the object, if this is a tombstone.
    pub(crate) fn remover(&self) -> Option<PeerId> {
        self.claim.owner.filter(|_| self.removed)
    }

    /// A copy of the object, if it is live.
    pub(crate) fn copy(&self, id: ObjectId, cell: Cell) -> Option<ObjectCopy> {
        Some(ObjectCopy {
            id,
            cell,
            description: self.description.clone()?,
            state: self.saved.as_ref().map(|saved| saved.state.clone()).unwrap_or_default().into(),
            is_locked: self.is_locked(),
        })
    }

    /// Whether the entry holds anything that a participant could not read in the session's bundle.
    pub(crate) fn differs_from_bundle(&self) -> bool {
        self.removed
            || self.claim != Claim::default()
            || self.edition() > Some((0, 0))
            || self.relocation.is_some()
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.lock_changes % 2 == 1
    }

    /// Whether the entry must outlast the participants who are present.
    pub(crate) fn is_lasting(&self) -> bool {
        self.differs_from_bundle() && !self.is_personal
    }

    /// Whether the object exists in this cell.
    pub(crate) fn is_live(&self) -> bool {
        self.description.is_some()
    }

    /// The rank of the description, of which the greater wins: its edition, and then a hash that
    /// decides between two concurrent upgrades.
    pub(crate) fn edition(&self) -> Option<(u32, u64)> {
        // Edition 0 is not hashed: a listed object's URLs depend on where the bundle came from.
        let rank = |description: &Description| match description.edition {
            0 => (0, 0),
            edition => (edition, stable_hash(description)),
        };
        self.description.as_ref().map(rank)
    }

    pub(crate) fn version(&self) -> Option<Version> {
        self.saved.as_ref().map(|saved| saved.version)
    }

    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        let SavedState { version, time, lag, edits, state } = self.saved.as_ref()?;
        Some(Checkpoint {
            version: *version,
            arrived: *time,
            lag: *lag,
            edits: edits.clone().into(),
            state: state.clone().into(),
        })
    }

    /// Converts a received state's time to our clock, by keeping its age at the time of sending.
    pub(crate) fn convert_time(&mut self, envelope: Envelope) {
        if let Some(saved) = &mut self.saved {
            saved.time = envelope.arrived - envelope.stamp.since(saved.time);
        }
    }

    /// The bytes of the description and of the saved state.
    pub(crate) fn sizes(&self) -> [usize; 2] {
        let measure = |description| {
            postcard::serialize_with_flavor(description, postcard::ser_flavors::Size::default())
                .ok()
        };
        [
            self.description.as_ref().and_then(measure),
            self.saved.as_ref().map(|saved| saved.state.len()),
        ]
        .map(Option::unwrap_or_default)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.is_personal |= other.is_personal;
        if self.removed || other.removed {
            let remover = self.remover().max(other.remover());
            let ours = self.saved.take().filter(|_| self.removed);
            let theirs = other.saved.filter(|_| other.removed);
            let with_edits = ours.into_iter().chain(theirs).filter(|saved| !saved.edits.is_empty());
            let saved = with_edits.max_by_key(|saved| saved.version);
            *self =
                Self { is_personal: self.is_personal, saved, ..Self::default() }.tombstone(remover);
            return;
        }
        self.relocation = self.relocation.max(other.relocation);
        if other.edition() > self.edition() {
            self.description.clone_from(&other.description);
        }
        if other.version() > self.version() {
            self.saved = other.saved;
        }
        self.lock_changes = self.lock_changes.max(other.lock_changes);
        self.claim = self.claim.max(other.claim);
    }

    /// Fails if the entry is past a size limit, or its pose is invalid.
    pub(crate) fn check(&self) -> Result<()> {
        let [description_size, state_size] = self.sizes();
        if state_size > MAX_STATE {
            return Err(format!("an object's saved state may have {MAX_STATE} bytes").into());
        }
        if self.saved.as_ref().is_some_and(|saved| saved.edits.len() > MAX_EDITS) {
            return Err(format!("a saved state may list {MAX_EDITS} edits").into());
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
