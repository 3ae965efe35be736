//! Ownership transfer: a user claims an object, its owner hands it over, or its owner leaves and
//! another participant adopts the orphan.

use super::state::ReplicaState;
use crate::entry::{Claim, DirectoryEntry};
use madake_module::{Result, Time};
use madake_world::PeerId;
use madake_world::directory::{Grip, ObjectId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// After an owner has been absent for this long, any participant may adopt its objects. An owner
/// that we have merely not met yet has this long to become a peer.
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(3);
/// A participant waits this much longer to adopt for each peer with a lower id, so that two seldom
/// adopt the same object.
const ADOPTION_DELAY_PER_RANK: Duration = Duration::from_millis(400);
/// Ranks above this wait no longer to adopt.
const MAX_RANK: usize = 8;

/// A hand-over that we have offered.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PendingOffer {
    lapse: Time,
    id: ObjectId,
    claim: Claim,
}

/// In both collections of owners, `None` stands for the objects that have no owner.
pub(super) struct OwnershipTracker {
    /// The objects whose modules run in this process. We adopt and accept no others.
    running: BTreeSet<ObjectId>,
    /// The owners whose objects the peer with the lowest id adopts at once: those seen to leave.
    departed_owners: BTreeSet<Option<PeerId>>,
    /// When we adopt each absent owner's objects, whatever our rank.
    adoption_deadlines: BTreeMap<Option<PeerId>, Time>,
    /// Our offers, in the order in which they lapse.
    offers: BTreeSet<PendingOffer>,
}

/// Takes an object for a user's action.
pub(super) fn claim(state: &mut ReplicaState, id: ObjectId, grip: Grip) -> Result<()> {
    let old = takeable_claim(state, id)?;
    publish_claim(state, id, old.taken_by(state.me, grip));
    Ok(())
}

/// Takes an object as if its owner had left. This counts as no user's action, so a peer that does
/// it because it is cut off does not override the others' work.
pub(super) fn take_over(state: &mut ReplicaState, id: ObjectId) -> Result<()> {
    let old = takeable_claim(state, id)?;
    publish_claim(state, id, old.seized_by(state.me));
    Ok(())
}

impl OwnershipTracker {
    pub(super) fn new() -> Self {
        Self {
            running: BTreeSet::new(),
            // The objects that the bundle lists start with no owner.
            departed_owners: [None].into(),
            adoption_deadlines: BTreeMap::new(),
            offers: BTreeSet::new(),
        }
    }

    pub(super) fn handle_peer_joined(&mut self, peer: PeerId) {
        self.departed_owners.remove(&Some(peer));
        self.adoption_deadlines.remove(&Some(peer));
    }

    pub(super) fn handle_peer_left(&mut self, peer: PeerId) {
        self.departed_owners.insert(Some(peer));
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        let lapse = self.offers.first().map(|offer| offer.lapse);
        self.adoption_deadlines.values().copied().chain(lapse).min()
    }

    /// Offers an object of ours to `peer`. We stay its owner unless `peer` accepts before `lapse`.
    pub(super) fn offer(
        &mut self,
        state: &mut ReplicaState,
        id: ObjectId,
        peer: PeerId,
        lapse: Time,
    ) -> Result<()> {
        let old = state.entry(id)?.claim;
        if old.owner != Some(state.me) || peer == state.me {
            return Err("only an object's owner can pass it on, and only to somebody else".into());
        }
        if !may_own(state, id, peer) {
            return Err("an avatar stays with its participant".into());
        }
        let claim = Claim { offered_to: Some(peer), ..old.passed_to(old.owner) };
        self.offers.insert(PendingOffer { lapse, id, claim });
        publish_claim(state, id, claim);
        Ok(())
    }

    /// Records whether an object's module runs here. We give up an object of ours that does not
    /// run, and may adopt or accept one that does.
    pub(super) fn set_running(
        &mut self,
        state: &mut ReplicaState,
        now: Time,
        id: ObjectId,
        is_running: bool,
    ) {
        let is_running = is_running && may_own(state, id, state.me);
        if is_running {
            self.running.insert(id);
        } else {
            self.running.remove(&id);
        }
        let Some(claim) = claim_to(state, id) else { return };
        match claim.owner {
            Some(owner) if !is_running && owner == state.me => {
                publish_claim(state, id, claim.passed_to(None));
            }
            None if is_running && state.has_joined() && state.rank(MAX_RANK) == 0 => {
                adopt(state, id, claim);
            }
            _ => self.review_claim(state, now, id),
        }
    }

    /// Finds the objects that a change of roles has left with no owner who may run them.
    pub(super) fn review_rights(&mut self, state: &mut ReplicaState, now: Time) {
        for id in Vec::from_iter(self.running.iter().copied()) {
            self.review_claim(state, now, id);
        }
    }

    pub(super) fn stop_running(&mut self, id: ObjectId) -> bool {
        self.running.remove(&id)
    }

    /// For an object that runs here: accepts an offer to us, or schedules its adoption if its owner
    /// is absent.
    pub(super) fn review_claim(&mut self, state: &mut ReplicaState, now: Time, id: ObjectId) {
        let Some(claim) = claim_to(state, id).filter(|_| self.running.contains(&id)) else {
            return;
        };
        if claim.offered_to == Some(state.me) {
            adopt(state, id, claim);
        } else if !is_present(state, claim.owner) {
            if claim.owner.is_none() {
                self.departed_owners.insert(None);
            }
            self.schedule_adoption(state, now, claim.owner);
        }
    }

    /// Withdraws our offers that have lapsed, and adopts the orphans that are due.
    pub(super) fn handle_time(&mut self, state: &mut ReplicaState, now: Time) {
        while self.offers.first().is_some_and(|offer| offer.lapse <= now)
            && let Some(PendingOffer { id, claim, .. }) = self.offers.pop_first()
        {
            if claim_to(state, id) == Some(claim) {
                publish_claim(state, id, claim.seized_by(state.me));
            }
        }
        self.adopt_orphans(state, now);
    }

    /// The present peer with the lowest id adopts at once, which needs no election. Any orphan that
    /// it leaves, because it cannot run the object or has left too, the others adopt a little later.
    fn adopt_orphans(&mut self, state: &mut ReplicaState, now: Time) {
        let due = self.adoption_deadlines.extract_if(.., |_, deadline| *deadline <= now);
        let mut absent_owners = BTreeSet::from_iter(due.map(|(owner, _)| owner));
        for owner in std::mem::take(&mut self.departed_owners) {
            self.schedule_adoption(state, now, owner);
            if state.rank(MAX_RANK) == 0 {
                absent_owners.insert(owner);
            }
        }
        if absent_owners.is_empty() {
            return;
        }
        for &id in &self.running {
            if let Some(claim) = claim_to(state, id)
                && absent_owners.contains(&claim.owner)
                && !is_present(state, claim.owner)
            {
                adopt(state, id, claim);
            }
        }
    }

    fn schedule_adoption(&mut self, state: &ReplicaState, now: Time, owner: Option<PeerId>) {
        let delay = ADOPTION_TIMEOUT + ADOPTION_DELAY_PER_RANK * state.rank(MAX_RANK) as u32;
        self.adoption_deadlines.entry(owner).or_insert(now + delay);
    }
}

/// An object's present claim, or the reason why we may not take the object.
fn takeable_claim(state: &ReplicaState, id: ObjectId) -> Result<Claim> {
    let old = state.entry(id)?.claim;
    state.expect_permission(id)?;
    if !may_own(state, id, state.me) {
        return Err("it is somebody else's avatar or tool, which only they can move".into());
    }
    if old.grip != Grip::None && old.owner != Some(state.me) && is_present(state, old.owner) {
        return Err("somebody else is holding it; try again when they let go".into());
    }
    Ok(old)
}

/// A peer who has been made a viewer counts as absent, so that the editors adopt its objects.
fn is_present(state: &ReplicaState, owner: Option<PeerId>) -> bool {
    owner.is_some_and(|owner| {
        owner == state.me || state.present.contains(&owner) && !state.demoted.contains(&owner)
    })
}

/// False if the object is personal, such as an avatar, and belongs to somebody other than `peer`.
fn may_own(state: &ReplicaState, id: ObjectId, peer: PeerId) -> bool {
    let description = state.entry(id).ok().and_then(|entry| entry.description.as_ref());
    let belongs_to = description.and_then(|description| description.belongs_to.into_option());
    belongs_to.is_none_or(|participant| participant == peer)
}

fn claim_to(state: &ReplicaState, id: ObjectId) -> Option<Claim> {
    state.entry(id).ok().map(|entry| entry.claim)
}

/// Makes us the owner of an orphan, or of an object that was offered to us.
fn adopt(state: &mut ReplicaState, id: ObjectId, old: Claim) {
    publish_claim(state, id, old.passed_to(Some(state.me)));
}

fn publish_claim(state: &mut ReplicaState, id: ObjectId, claim: Claim) {
    // This fails only for a viewer, which leaves the object to the editors.
    let _ = state.publish(id, DirectoryEntry { claim, ..state.empty_change(id) });
}
